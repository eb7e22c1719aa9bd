"""Giving a scan its DICOM norm, where no role will: to read it from Python, thin it or pack it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.detect import find_raw_series
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.raw_set import suited


def with_own_norm(emission: SeriesHeader, series: Sequence[SeriesHeader]) -> SeriesHeader:
    """`emission` with its scanner's only norm among `series`, or of several the last one before it."""
    # A container is no raw file, and takes a norm only through a role.
    if SeriesKind.NORM not in emission.needs or (own := identify(emission.files[0])) is None:
        return emission
    norms = _wrapped_norms(series) or _wrapped_norms(find_raw_series(emission.files[0].parent.iterdir()))
    if damaged := next((one.problem for one in norms if one.problem), None):
        raise InputError(damaged)
    norms = [one for one in norms if suited(own, [_opened(one)])]
    if len(norms) > 1:
        distinct = {
            _digest(one): one for one in sorted(norms, key=lambda one: one.acquired or datetime.max, reverse=True)
        }
        norms = list(distinct.values())
    if len(norms) > 1:
        earlier = [one for one in norms if one.acquired and emission.acquired and one.acquired <= emission.acquired]
        latest = max((one.acquired or datetime.min for one in earlier), default=None)
        if len(chosen := [one for one in earlier if one.acquired == latest]) != 1 or not emission.is_wrapped:
            first, second = (one.files[0].name for one in norms[:2])
            raise InputError(f"{first} and {second} could both correct this scan. Keep only one.")
        norms = chosen
    return replace(emission, files=emission.files + norms[0].files) if norms else emission


def _wrapped_norms(series: Sequence[SeriesHeader]) -> list[SeriesHeader]:
    return [one for one in series if one.kind is SeriesKind.NORM and one.is_wrapped]


def _opened(norm: SeriesHeader) -> RawFile:
    file = identify(norm.files[0])
    assert file is not None
    return file


def _digest(norm: SeriesHeader) -> bytes:
    """A scanner exports the day's norm again with every scan."""
    return hashlib.sha256(_opened(norm).payload.map("u1").data).digest()

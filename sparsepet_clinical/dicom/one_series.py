"""Choosing and reading the one image that a user means, among all that a folder holds."""

from pathlib import Path

from sparsepet_clinical.dicom.diffusion import fit_diffusion
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.read import read_suv, read_volume
from sparsepet_clinical.dicom.scan import Found
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume

MAX_LISTED = 8
_FITTED = (SeriesKind.FA, SeriesKind.MD)


def read_one(
    found: Found, source: Path, *, suv: bool, kind: SeriesKind | None, number: str | None, option: str
) -> tuple[SeriesHeader, Volume]:
    """FA and MD may be fitted to a DWI series. `number` may be a UID, and `option` is how the user gives it."""
    header = _choose(found, source, suv, kind, number, option)
    if kind in _FITTED and header.kind is SeriesKind.DWI:
        return header, getattr(fit_diffusion(header), str(kind))
    return header, read_suv(header) if suv else read_volume(header)


def _choose(
    found: Found, source: Path, suv: bool, kind: SeriesKind | None, wanted: str | None, option: str
) -> SeriesHeader:
    what = "PET" if suv else f"{kind.upper()}{' or DWI' * (kind in _FITTED)}" if kind else "PET or MR image"
    suitable = [
        header
        for header in found.series
        if (header.modality in (("PT",) if suv else ("PT", "MR")) or header.kind is kind)
        and header.kind not in (SeriesKind.RAW_EMISSION, SeriesKind.NORM)
        and (kind in (None, header.kind) or (kind in _FITTED and header.kind is SeriesKind.DWI))
        and wanted in (None, header.series_uid, str(header.series_number))
    ]
    if suv:
        # Uncorrected PET and screen shots have no SUV, so they are no rivals to a series that may have one.
        suitable = [header for header in suitable if header.kind is SeriesKind.PET] or suitable
    if not suitable and found.unreadable:
        raise InputError(found.unreadable[0].reason)
    if not suitable:
        which = f" numbered {wanted}" if wanted else ""
        raise InputError(f"{source} holds no {what} series{which}. `inspect` lists what is there.")
    if len(suitable) > 1:
        numbers = {header.series_number for header in suitable} - {None}
        listed = ", ".join(
            f"{header.series_number if len(numbers) == len(suitable) else header.series_uid} ({header.kind})"
            + (f" {header.description!r}" if header.description else "")
            for header in suitable[:MAX_LISTED]
        )
        raise InputError(f"{source} holds {len(suitable)} {what} series, such as {listed}. Choose one with {option}.")
    return suitable[0]

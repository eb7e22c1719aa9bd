"""Turning a series into the arrays that a plugin sees."""

from pathlib import Path

from sparsepet_clinical.dicom.diffusion import fit_diffusion
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.pipeline.load_raw import load_acquisition, raw_identity_of
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.plugin.result import Input


def load_input(header: SeriesHeader, scratch: Path, progress: Progress) -> Input:
    """A container is unpacked under `scratch`, which must outlive the result."""
    if header.problem:
        raise InputError(header.problem)
    if header.kind is SeriesKind.RAW_EMISSION:
        return Input(header, load_acquisition(header, scratch, progress))
    progress("Reading images", 0, 1)
    if header.kind is SeriesKind.DWI:
        maps = fit_diffusion(header)
        return Input(header, maps.fa, {SeriesKind.FA: maps.fa, SeriesKind.MD: maps.md})
    return Input(header, read_volume(header))


def source_of(primary: Input) -> SeriesHeader | RawSource:
    """What the output takes its identity, times and dose from."""
    if isinstance(primary.data, Volume):
        return primary.header
    return RawSource(primary.data.info, raw_identity_of(primary.header))

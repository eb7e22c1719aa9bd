"""Turning a job's series into the arrays that a plugin sees, and remembering what its output inherits from them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsepet_clinical.dicom.diffusion import fit_diffusion
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.pipeline import load_raw
from sparsepet_clinical.pipeline.choice import CAME_WITH_SCAN, age_fault
from sparsepet_clinical.pipeline.maps import joined, load_map
from sparsepet_clinical.pipeline.slots import filling
from sparsepet_clinical.plugin.contract import Plugin, Progress, Role, Settings
from sparsepet_clinical.plugin.result import Bed, Input, Orientation
from sparsepet_clinical.tomography.scan_info import ScanInfo

if TYPE_CHECKING:
    from sparsepet_clinical.tomography.acquisition import Acquisition


def load_input(header: SeriesHeader, scratch: Path, progress: Progress, *, as_attenuation: bool = False) -> Input:
    """A container is unpacked under `scratch`, which must outlive the result."""
    if header.problem:
        raise InputError(header.problem)
    if header.kind is SeriesKind.RAW_EMISSION:
        return Input(header, load_raw.load_acquisition(header, scratch, progress))
    if header.kind is SeriesKind.NORM:
        return Input(header, load_raw.load_norm(header, scratch, progress))
    progress("Reading images", 0, 1)
    if header.kind is SeriesKind.DWI:
        maps = fit_diffusion(header)
        return Input(header, maps.fa, {SeriesKind.FA: maps.fa, SeriesKind.MD: maps.md})
    return Input(header, load_map(header) if as_attenuation else read_volume(header))


class Loaded:
    """A job's inputs by role. The beds of a scan are read when the plugin asks, and only their headers are kept.

    What is `given` in memory is copied in place of reading the header's files.
    """

    def __init__(
        self,
        plugin: Plugin,
        settings: Settings,
        headers: Mapping[str, SeriesHeader],
        scratch: Path,
        progress: Progress,
        given: Mapping[SeriesHeader, Any] | None = None,
    ) -> None:
        self._given = given or {}
        self._headers, self._scratch, self._progress = headers, scratch, progress
        self._max_ages = {role.name: role.max_age(settings) for role in plugin.roles if role.max_age}
        self._scans: dict[SeriesHeader, ScanInfo] = {}
        self.warnings: list[str] = []
        """What reading has shown so far."""
        filled = ((role, filling(role.name, headers)) for role in plugin.roles)
        self.inputs = {role.name: self._input(role, series) for role, series in filled if series}
        self.primary = self.inputs[plugin.roles[0].name]

    def orientation(self, claimed: Orientation | None) -> Orientation | None:
        """That of the output, given what the plugin says. Nothing verifies an image that came in unverified."""
        if any(header.unverified for header in self._headers.values()):
            return Orientation.UNVERIFIED
        if self.primary.header.kind is not SeriesKind.RAW_EMISSION:
            return claimed if claimed is Orientation.UNVERIFIED else None
        return claimed or (Orientation.UNVERIFIED if self._first_scan().vendor else None)

    def source(self, orientation: Orientation | None) -> SeriesHeader | RawSource:
        """What the output takes its identity, times, dose and frame of reference from."""
        header = self.primary.header
        is_array = header in self._given and not header.series_uid
        if header.kind is not SeriesKind.RAW_EMISSION:
            return RawSource(ScanInfo()) if is_array else header
        # The hardware's map, or one of another study, was moved to fit and still names the frame that it came from.
        maps = (one for one in self._headers.values() if one.kind in (SeriesKind.ATTENUATION_MAP, SeriesKind.CT))
        placed = [header, *(one for one in maps if header.study_uid in ("", one.study_uid))]
        frames = [one.frame_of_reference_uid for one in placed if orientation is Orientation.CALIBRATED]
        identity = None if is_array else load_raw.raw_source(header).identity
        return RawSource(self._first_scan(), identity, next(filter(None, frames), ""), n_beds=len(self.primary.beds))

    def _input(self, role: Role, series: Sequence[SeriesHeader]) -> Input:
        first = series[0]
        if first.kind is SeriesKind.RAW_EMISSION:
            beds = tuple(Bed(header, partial(self._load_bed, header)) for header in series)
            return Input(first, beds if role.all_beds else beds[0].load())
        loaded = [self._load(header, as_attenuation=role.as_attenuation) for header in series]
        pieces = tuple(one.data for one in loaded if isinstance(one.data, Volume))
        return Input(first, joined(pieces)) if len(pieces) > 1 else loaded[0]

    def _load(self, header: SeriesHeader, *, as_attenuation: bool = False) -> Input:
        if header in self._given:
            return Input(header, deepcopy(self._given[header]))
        return load_input(header, self._scratch, self._progress, as_attenuation=as_attenuation)

    def _load_bed(self, header: SeriesHeader) -> "Acquisition":
        scan = self._load(header).beds[0].load()
        self._scans[header] = scan.info
        max_age = self._max_ages.get("norm")
        if scan.norm and max_age and not self.warnings:
            fault = age_fault("norm", scan.norm.acquired, scan.info.start, max_age)
            self.warnings += [f"{fault}. {CAME_WITH_SCAN}"] if fault else []
        return scan

    def _first_scan(self) -> ScanInfo:
        if self.primary.header not in self._scans:
            self._load_bed(self.primary.header)
        return self._scans[self.primary.header]

"""The phantom scans in an input, each with its norm and a first image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.scan import Found
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import resample
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.pipeline.gather import series_label
from sparsepet_clinical.pipeline.load import Loaded
from sparsepet_clinical.pipeline.maps import read_attenuation_map
from sparsepet_clinical.pipeline.match import match
from sparsepet_clinical.plugin.contract import CONTRACT_VERSION, Hook, Plugin, Progress
from sparsepet_clinical.plugin.raw_roles import RAW_ROLES
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from sparsepet_clinical.tomography.dead_crystals import layout_of
from sparsepet_clinical.tomography.device import choose_device
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import image_grid
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.norm import Norm
from sparsepet_clinical.tomography.osem import osem
from sparsepet_clinical.tomography.projector import Projector
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from sparsepet_clinical.tomography.sparse_scan import SparseScan, resolve_scan

_PIXEL_MM = 4.0
_VIEWS_IN_SUBSET = 16
_SURVEY_UPDATES = 28
_MAX_SCANS = 8

# A phantom's map is not the study's, which MR made without the phantom's wall.
_LOADER = Plugin(
    name="calibrate",
    version="1",
    contract_version=CONTRACT_VERSION,
    summary="",
    roles=tuple(role for role in RAW_ROLES if role.name != "mu-map"),
    run=Hook("", CalibrateSettings),
)
# Each bed position is a scan of its own here.
_GATHERER = replace(_LOADER, roles=(replace(RAW_ROLES[0], all_beds=False), *_LOADER.roles[1:]))


@dataclass(frozen=True, eq=False, kw_only=True)
class PhantomScan:
    """It holds no sinogram: `load` reads the scan anew, with its norm. Its images are in the scanner's axes."""

    label: str
    header: SeriesHeader
    info: ScanInfo
    geometry: SinogramGeometry
    layout: Layout
    load: Callable[[], Acquisition]
    survey: Volume
    """Without attenuation or scatter correction, unless the scan's own factors hold them."""
    lacks_attenuation: bool
    hardware_map: Volume | None
    """In the patient's coordinates."""
    device: torch.device
    warnings: tuple[str, ...]

    def position(self, settings: CalibrateSettings) -> PatientPosition:
        if (position := self.info.position_or(settings.position)) is None:
            raise InputError(f"{self.label} does not state how the phantom lay. Set position as on the console.")
        return position

    def through(self, mu_map: Volume, progress: Progress) -> Volume:
        """The survey again, corrected for attenuation alone."""
        scan = _resolved(self.load(), self.layout)
        projector = projector_for(scan.geometry, self.device)
        mu = torch.from_numpy(resample(mu_map, self.survey).values).to(self.device)
        survival = projector.project(mu).neg_().exp_().cpu().numpy()
        additive = None if scan.additive is None else scan.additive / survival
        scan = replace(scan, additive=additive, weights=np.multiply(survival, scan.weights, out=survival))
        return reconstruct(scan, projector, _SURVEY_UPDATES, partial(progress, "Reconstructing with attenuation"))


def read_scans(found: Found, settings: CalibrateSettings, scratch: Path, progress: Progress) -> list[PhantomScan]:
    """Every raw emission scan, the earliest first."""
    matches = match(_GATHERER, found.series, settings, found.origin)
    if not 0 < len(matches) <= _MAX_SCANS:
        damaged = f" {found.unreadable[0].reason}" if found.unreadable else ""
        raise InputError(f"INPUT holds {len(matches)} raw PET scans, and calibrate takes 1 to {_MAX_SCANS}.{damaged}")
    for each in matches:
        if each.blocked:
            raise InputError(f"{series_label(found, each.primary)}: {each.blocked}")
    device, scans = choose_device(settings.device), []
    named_map = settings.hardware_map and read_attenuation_map(settings.hardware_map, hardware=True)
    for number, each in enumerate(matches, start=1):
        loaded = Loaded(_LOADER, settings, each.inputs, scratch, progress)
        norm, hardware = (
            loaded.inputs[role].data if role in loaded.inputs else None for role in ("norm", "hardware-map")
        )
        load = partial(_with_norm, loaded.primary.beds[0].load, norm if isinstance(norm, Norm) else None)
        scan = load()
        layout, _ = layout_of(scan, settings.layout)
        projector = projector_for(scan.geometry, device)
        stage = partial(progress, f"Reconstructing scan {number} of {len(matches)}")
        scans.append(
            PhantomScan(
                label=series_label(found, each.primary),
                header=each.primary,
                info=scan.info,
                geometry=scan.geometry,
                layout=layout,
                load=load,
                survey=reconstruct(_resolved(scan, layout), projector, _SURVEY_UPDATES, stage),
                lacks_attenuation=scan.factors is None or bool(scan.corrections and "ATTN" not in scan.corrections),
                hardware_map=named_map or (hardware if isinstance(hardware, Volume) else None),
                device=device,
                warnings=(*each.warnings, *loaded.warnings),
            )
        )
        del scan
        if not scans[-1].survey.values.any():
            raise InputError(f"{scans[-1].label} holds no counts.")
    return sorted(scans, key=lambda scan: str(scan.info.start))


def series_of(found: Found, *kinds: SeriesKind) -> Sequence[SeriesHeader]:
    """Those of the first of `kinds` that there is any of. An image of ours would only confirm itself."""
    foreign = [header for header in found.series if not header.made_by]
    return next(filter(None, ([header for header in foreign if header.kind is kind] for kind in kinds)), [])


def projector_for(geometry: SinogramGeometry, device: torch.device) -> Projector:
    grid = image_grid(geometry, pixel_mm=_PIXEL_MM)
    return Projector(geometry, grid, max(geometry.n_views // _VIEWS_IN_SUBSET, 1), device)


def reconstruct(scan: SparseScan, projector: Projector, n_updates: int, progress: Callable[[int, int], None]) -> Volume:
    iterations = -(-n_updates // projector.n_subsets)
    image = osem(projector, scan.prompts, scan.weights, scan.additive, iterations=iterations, progress=progress)
    return projector.grid.volume(image.cpu().numpy(), Units.PROPORTIONAL_COUNTS)


def _with_norm(load: Callable[[], Acquisition], norm: Norm | None) -> Acquisition:
    scan = load()
    return replace(scan, norm=scan.norm or norm)


def _resolved(scan: Acquisition, layout: Layout) -> SparseScan:
    return resolve_scan(with_detector_terms(scan, layout, overwrite=True), layout)

"""One bed position: find the layout, correct, restore what is missing where the model applies, reconstruct, check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_sinogram.checks.corrections import correction_findings
from sparsepet_sinogram.checks.findings import Findings
from sparsepet_sinogram.checks.held_out import Fill
from sparsepet_sinogram.checks.report import Report
from sparsepet_sinogram.interpolate import interpolate
from sparsepet_sinogram.model import PaperRestorer, Restorer, load_restorer
from sparsepet_sinogram.reconstruction import Reconstruction, measured_slices
from sparsepet_sinogram.restore import MEASURED_STAGE, Guide, make_guide
from sparsepet_sinogram.settings import RunSettings
from sparsepet_sinogram.terms import Terms


@dataclass(frozen=True, eq=False, kw_only=True)
class BedImages:
    """What is kept of a bed, which is no sinogram. The volumes are in the scanner's axes."""

    info: api.ScanInfo
    conditions: api.Conditions
    plain: api.Volume
    restored: api.Volume | None
    sensitivity: NDArray[np.float32]
    """Each slice's, on the measured lines."""
    method: str
    model: api.Model | None
    details: dict[str, str | float | bool]
    report: Report


def reconstruct_bed(
    acquisition: api.Acquisition, settings: RunSettings, progress: Progress, *, overwrite: bool
) -> BedImages:
    """With `overwrite`, the corrections take the place of the acquisition's own terms."""
    device = api.choose_device(settings.device)
    reconstruction = Reconstruction.of(acquisition.geometry, settings)

    progress("Checking the layout", 0, 1)
    layout, source = api.layout_of(acquisition, settings.layout)
    corrected = api.correct(acquisition, layout, device, progress, overwrite=overwrite)
    acquisition, scan = corrected.acquisition, corrected.scan
    findings = Findings(acquisition, scan, layout, source != "data", reconstruction, progress)
    report = findings.report
    correction_findings(corrected, report)
    fill, restorer = _method(scan, settings, report)
    details: dict[str, str | float | bool] = {
        "scanner": scan.geometry.scanner.name,
        "layout": layout.name,
        "layout_from": source,
        "reconstruction": reconstruction.method,
        "device": device.type,
        "network_ran": restorer is not None,
    }
    if restorer is not None:
        details["network_device"] = restorer.device

    guide = None if fill is None else make_guide(scan, device, progress)
    if guide is not None and reconstruction.is_usual:
        projector, plain, sensitivity = guide.projector, guide.image, _by_slice(guide.sensitivity)
    else:
        projector = reconstruction.projector(device)
        plain, sensitivity = _measured(scan, reconstruction, projector, progress)
    slices, restored = measured_slices(plain), None

    if fill is None or guide is None:
        findings.check_plain(projector, plain, slices)
    else:
        terms = fill(scan, guide, progress, None)
        restored = reconstruction.unfiltered(projector, terms, "Reconstructing the restored sinogram", progress)
        full_ring_terms = terms[1:]
        # Each check makes a sinogram of its own, in the memory that the last step gave up.
        del terms
        findings.check_held_out(full_ring_terms, fill, guide)
        del full_ring_terms
        findings.check_restored(projector, plain, restored, slices)

    return BedImages(
        info=acquisition.info,
        conditions=api.conditions_of(corrected),
        plain=reconstruction.volume(plain, slices),
        restored=None if restored is None else reconstruction.volume(restored, slices),
        sensitivity=sensitivity[slices],
        method=reconstruction.method,
        model=None if restorer is None else restorer.model,
        details=details,
        report=report,
    )


def _measured(
    scan: api.SparseScan, reconstruction: Reconstruction, projector: api.Projector, progress: Progress
) -> tuple[Tensor, NDArray[np.float32]]:
    """The unfiltered image of the measured lines, and each slice's sensitivity."""
    sensitivities = api.subset_sensitivities(projector, scan.weights, reconstruction.psf_mm)
    terms = scan.prompts, scan.weights, scan.additive
    image = reconstruction.unfiltered(projector, terms, MEASURED_STAGE, progress, sensitivities)
    return image, np.sum([_by_slice(each) for each in sensitivities], axis=0)


def _by_slice(sensitivity: Tensor) -> NDArray[np.float32]:
    return sensitivity.sum(dim=(1, 2)).cpu().numpy()


def _method(scan: api.SparseScan, settings: RunSettings, report: Report) -> tuple[Fill | None, Restorer | None]:
    """What fills the missing lines, if anything is to, and the model that it runs."""
    if settings.restore == "none":
        return None, None
    if scan.fraction.min() == 1:
        report.notes.append("No line is missing, so the network did not run.")
        return None, None
    if settings.restore == "interpolate":
        return _interpolate, None
    restorer = load_restorer(settings.model, settings.device)
    if settings.preset == "paper" and not isinstance(restorer, PaperRestorer):
        raise InputError("preset=paper needs model=DIR, a model that was trained with that preset. None is shipped.")
    objection = restorer.objection(scan)
    if objection is not None and not settings.force_network:
        report.warnings.append(f"Reconstructed without the network, because {objection}.")
        return None, None
    if objection is not None:
        report.warnings.append(f"The network was forced to run, although {objection}.")
    return restorer.restore, restorer


def _interpolate(scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None) -> Terms:
    return interpolate(scan, guide.projector.device, progress, planes)

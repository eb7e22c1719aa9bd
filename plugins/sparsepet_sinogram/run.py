"""The plugin's job: find the layout, restore what is missing where the model applies, reconstruct, and check."""

from collections.abc import Mapping, Sequence
from functools import partial

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Image, Input, InputError, Progress, Purpose, Result
from sparsepet_sinogram.checks.findings import Findings
from sparsepet_sinogram.checks.held_out import Fill
from sparsepet_sinogram.interpolate import interpolate
from sparsepet_sinogram.model import PaperRestorer, Restorer, load_restorer
from sparsepet_sinogram.reconstruction import Reconstruction, measured_slices
from sparsepet_sinogram.restore import MEASURED_STAGE, Guide, make_guide
from sparsepet_sinogram.settings import RunSettings
from sparsepet_sinogram.terms import Terms


def run(inputs: Mapping[str, Input], settings: RunSettings, progress: Progress) -> Result:
    acquisition = inputs["emission"].data
    assert isinstance(acquisition, api.Acquisition)
    device = api.choose_device(settings.device)
    reconstruction = Reconstruction.of(acquisition.geometry, settings)
    position, position_warnings = _position(acquisition, settings)

    progress("Checking the layout", 0, 1)
    layout, source = _layout(acquisition, settings)
    scan = api.resolve_scan(acquisition, layout)
    findings = Findings(acquisition, scan, layout, source != "data", reconstruction, progress)
    fill, restorer, notes, model_warnings = _method(scan, settings)
    details: dict[str, str | float | bool] = {
        "scanner": scan.geometry.scanner.name,
        "layout": layout.name,
        "layout_from": source,
        "position": position.value,
        "reconstruction": reconstruction.method,
        "device": device.type,
        "network_ran": restorer is not None,
    }
    if restorer is not None:
        details["network_device"] = restorer.device

    guide = None if fill is None else make_guide(scan, device, progress)
    if guide is not None and reconstruction.is_usual:
        projector, plain = guide.projector, guide.image
    else:
        projector = reconstruction.projector(device)
        plain = reconstruction.unfiltered(
            projector, (scan.prompts, scan.weights, scan.additive), MEASURED_STAGE, progress
        )
    slices = measured_slices(plain)
    series = partial(Image, corrections=acquisition.corrections)
    images = [
        series(
            name="no-network",
            volume=reconstruction.volume(plain, slices, position),
            purpose=Purpose.RESULT if fill is None else Purpose.FALLBACK,
            description="PET OSEM, no network",
            method=reconstruction.method,
        )
    ]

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
        findings.check_restored(projector, plain, restored, slices, position)
        result = series(
            name="restored",
            volume=reconstruction.volume(restored, slices, position),
            purpose=Purpose.RESULT,
            description="PET U-Net restored" if restorer else "PET interpolated",
            method=f"{'U-Net' if restorer else 'Interpolation'}, {reconstruction.method}",
            learned=restorer is not None,
        )
        images.insert(0, result)

    return Result(
        images=tuple(images),
        metrics=findings.metrics,
        figures=findings.figures,
        significance=findings.significance,
        model=None if restorer is None else restorer.model,
        details=details,
        notes=(*scan.notes, *notes, *findings.notes),
        warnings=(*position_warnings, *findings.warnings, *_correction_warnings(acquisition), *model_warnings),
    )


def _layout(acquisition: api.Acquisition, settings: RunSettings) -> tuple[api.Layout, str]:
    """The layout, and where it came from."""
    if settings.layout.strip().lower() != "auto":
        return api.parse_layout(settings.layout, acquisition.geometry.scanner), "setting"
    if acquisition.layout is not None:
        return acquisition.layout, "record"
    return api.find_layout(acquisition), "data"


def _position(acquisition: api.Acquisition, settings: RunSettings) -> tuple[api.PatientPosition, list[str]]:
    stated = acquisition.info.position
    if stated and settings.position and stated != settings.position:
        raise InputError(f"The data gives the patient's position as {stated}, but the setting is {settings.position}.")
    if position := stated or settings.position:
        return api.PatientPosition(position), []
    return api.PatientPosition.HFS, [
        "The data does not state the patient's position, so left and right are unverified: HFS was assumed. "
        "Set position."
    ]


def _method(scan: api.SparseScan, settings: RunSettings) -> tuple[Fill | None, Restorer | None, list[str], list[str]]:
    """What fills the missing lines, if anything is to, and the model that it runs; then notes and warnings."""
    if settings.restore == "none":
        return None, None, [], []
    if scan.fraction.min() == 1:
        return None, None, ["No line is missing, so the network did not run."], []
    if settings.restore == "interpolate":
        return _interpolate, None, [], []
    restorer = load_restorer(settings.model, settings.device)
    if settings.preset == "paper" and not isinstance(restorer, PaperRestorer):
        raise InputError("preset=paper needs model=DIR, a model that was trained with that preset. None is shipped.")
    objection = restorer.objection(scan)
    if objection is None:
        return restorer.restore, restorer, [], []
    if settings.force_network:
        return restorer.restore, restorer, [], [f"The network was forced to run, although {objection}."]
    return None, None, [], [f"Reconstructed without the network, because {objection}."]


def _interpolate(scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None) -> Terms:
    return interpolate(scan, guide.projector.device, progress, planes)


def _correction_warnings(acquisition: api.Acquisition) -> list[str]:
    lacking = []
    if acquisition.factors is None:
        lacking += ["detector efficiency", "attenuation"]
    elif acquisition.corrections and "ATTN" not in acquisition.corrections:
        lacking.append("attenuation")
    if acquisition.additive is None:
        lacking += ["scatter", "randoms"]
    return [f"The image is not corrected for: {', '.join(lacking)}."] if lacking else []

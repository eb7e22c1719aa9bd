"""The plugin's job: find the layout, restore what is missing where the model applies, and reconstruct."""

from collections.abc import Mapping

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Image, Input, InputError, Progress, Purpose, Result
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.metrics import restoration_metrics, scan_metrics
from sparsepet_sinogram.model import Restorer, load_restorer
from sparsepet_sinogram.reconstruction import Reconstruction, measured_slices
from sparsepet_sinogram.restore import MEASURED_STAGE, make_guide, restore
from sparsepet_sinogram.settings import RunSettings


def run(inputs: Mapping[str, Input], settings: RunSettings, progress: Progress) -> Result:
    acquisition = inputs["emission"].data
    assert isinstance(acquisition, api.Acquisition)
    device = api.choose_device(settings.device)
    reconstruction = Reconstruction.of(acquisition.geometry, settings)
    position, position_warnings = _position(acquisition, settings)

    progress("Checking the layout", 0, 1)
    layout, source = _layout(acquisition, settings)
    scan = api.resolve_scan(acquisition, layout)
    metrics = scan_metrics(scan, None if source == "data" else api.silent_share(acquisition, layout))
    layout_warnings = []
    if source != "data" and not api.explains_counts(acquisition, layout):
        layout_warnings.append("The counts are more uneven than the layout explains, so more crystals may be missing.")
    restorer, notes, model_warnings = _restorer(scan, settings)
    details: dict[str, str | float | bool] = {
        "scanner": scan.geometry.scanner.name,
        "layout": layout.name,
        "layout_from": source,
        "position": position.value,
        "reconstruction": reconstruction.method,
        "device": device.type,
        "network_ran": restorer is not None,
    }

    guide = None if restorer is None else make_guide(scan, device, progress)
    if guide is not None and reconstruction.is_usual:
        projector, plain = guide.projector, guide.image
    else:
        projector = reconstruction.projector(device)
        plain = reconstruction.unfiltered(
            projector, (scan.prompts, scan.weights, scan.additive), MEASURED_STAGE, progress
        )
    slices = measured_slices(plain)
    images = [
        Image(
            name="no-network",
            volume=reconstruction.volume(plain, slices, position),
            purpose=Purpose.RESULT if restorer is None else Purpose.FALLBACK,
            description="PET OSEM, no network",
            method=reconstruction.method,
            corrections=acquisition.corrections,
        )
    ]

    if restorer is not None and guide is not None:
        terms = restore(scan, guide, restorer.guide_network, restorer.sinogram_network, progress)
        restored = reconstruction.unfiltered(projector, terms, "Reconstructing the restored sinogram", progress)
        sensitivity = api.regridded(guide.sensitivity, guide.projector.grid, reconstruction.grid)
        prompts_per_subset = float(scan.prompts.sum()) / reconstruction.subsets
        metrics += restoration_metrics(restored, plain, sensitivity, reconstruction.grid, prompts_per_subset)
        details["network_device"] = restorer.sinogram_network.session.device
        result = Image(
            name="restored",
            volume=reconstruction.volume(restored, slices, position),
            purpose=Purpose.RESULT,
            description="PET U-Net restored",
            method=f"U-Net, {reconstruction.method}",
            learned=True,
            corrections=acquisition.corrections,
        )
        images.insert(0, result)
        notes.append("Restoration lowers the uptake of lesions under about 17 mm. Read those in the no-network image.")

    return Result(
        images=tuple(images),
        metrics=tuple(metrics),
        model=None if restorer is None else restorer.model,
        details=details,
        notes=(*scan.notes, *notes),
        warnings=(*position_warnings, *layout_warnings, *_correction_warnings(acquisition), *model_warnings),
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


def _restorer(scan: api.SparseScan, settings: RunSettings) -> tuple[Restorer | None, list[str], list[str]]:
    """The model if it is to run, then notes and warnings."""
    if settings.restore == "none":
        return None, [], []
    if scan.fraction.min() == 1:
        return None, ["No line is missing, so the network did not run."], []
    restorer = load_restorer(settings.model, settings.device)
    objection = restorer.coverage.objection(Coverage.of(scan))
    if objection is None:
        return restorer, [], []
    if settings.force_network:
        return restorer, [], [f"The network was forced to run, although {objection}."]
    return None, [], [f"Reconstructed without the network, because {objection}."]


def _correction_warnings(acquisition: api.Acquisition) -> list[str]:
    lacking = []
    if acquisition.factors is None:
        lacking += ["detector efficiency", "attenuation"]
    elif acquisition.corrections and "ATTN" not in acquisition.corrections:
        lacking.append("attenuation")
    if acquisition.additive is None:
        lacking += ["scatter", "randoms"]
    return [f"The image is not corrected for: {', '.join(lacking)}."] if lacking else []

"""The plugin's declaration."""

from pathlib import Path

from sparsepet_clinical import api
from sparsepet_clinical.plugin import CONTRACT_VERSION, RAW_ROLES, Hook, Plugin
from sparsepet_sinogram.checks.names import METRIC_NAMES
from sparsepet_sinogram.settings import EvaluateSettings, RunSettings, SimulateSettings, TrainSettings

NAME = "sparse-sinogram"


def model_folder(chosen: Path | None) -> Path:
    return chosen or api.SHIPPED_MODELS / NAME


def _depends_on(settings: RunSettings) -> list[Path]:
    model = [model_folder(settings.model)] if settings.restore == "unet" else []
    mask = [path for path in [Path(settings.layout)] if path.is_file()]
    return model + mask + [path for path in (settings.calibration, settings.mu_map, settings.hardware_map) if path]


PLUGIN = Plugin(
    name=NAME,
    version="3",
    contract_version=CONTRACT_VERSION,
    summary="Restores the sinograms of a scanner with missing detectors, and reconstructs them with OSEM.",
    roles=RAW_ROLES,
    run=Hook("sparsepet_sinogram.run:run", RunSettings),
    depends_on=_depends_on,
    metric_names=METRIC_NAMES,
    simulate=Hook("sparsepet_sinogram.simulate:simulate", SimulateSettings),
    train=Hook("sparsepet_sinogram.train:train", TrainSettings),
    export_onnx=Hook("sparsepet_sinogram.export:export"),
    evaluate=Hook("sparsepet_sinogram.evaluate:evaluate", EvaluateSettings),
    example=Hook("sparsepet_sinogram.simulate:example"),
)

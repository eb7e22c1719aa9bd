"""The plugin's declaration."""

from functools import partial

from sparsepet_clinical.plugin import CONTRACT_VERSION, Hook, Plugin, Role, SeriesHeader, SeriesKind
from sparsepet_lowdose.checks.names import METRIC_NAMES
from sparsepet_lowdose.settings import NAME, EvaluateSettings, RunSettings, SimulateSettings, TrainSettings

_OPTIONAL = {
    SeriesKind.T1: "a T1-weighted MR image",
    SeriesKind.FA: "a map of fractional anisotropy",
    SeriesKind.MD: "a map of mean diffusivity",
    SeriesKind.DWI: "a diffusion-weighted series",
}


def _pet_objection(header: SeriesHeader) -> str | None:
    if header.kind is SeriesKind.PET_UNCORRECTED:
        return "it is PET without attenuation correction"
    return None if header.kind is SeriesKind.PET else "it is not a PET image"


def _mr_objection(kind: SeriesKind, header: SeriesHeader) -> str | None:
    return None if header.kind is kind else f"it is not {_OPTIONAL[kind]}"


PLUGIN = Plugin(
    name=NAME,
    version="2",
    contract_version=CONTRACT_VERSION,
    summary="Predicts standard-dose brain PET from low-dose PET, with T1, FA and MD where there are any.",
    roles=(
        Role("pet", _pet_objection),
        # DWI only stands in for FA and MD, and a job that lacks those waits for them.
        *(
            Role(kind.value, partial(_mr_objection, kind), required=False, awaited=kind is not SeriesKind.DWI)
            for kind in _OPTIONAL
        ),
    ),
    run=Hook("sparsepet_lowdose.run:run", RunSettings),
    depends_on=lambda settings: [settings.model_folder],
    metric_names=METRIC_NAMES,
    simulate=Hook("sparsepet_lowdose.simulate:simulate", SimulateSettings),
    train=Hook("sparsepet_lowdose.train:train", TrainSettings),
    evaluate=Hook("sparsepet_lowdose.evaluate:evaluate", EvaluateSettings),
    example=Hook("sparsepet_lowdose.example:example"),
)

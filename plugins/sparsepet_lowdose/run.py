"""The plugin's `run`: one study in, one predicted standard-dose series out."""

from collections.abc import Mapping

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import Image, Input, InputError, Progress, Purpose, Result, SeriesHeader
from sparsepet_lowdose.figures import pet_over_mr
from sparsepet_lowdose.metrics import assess
from sparsepet_lowdose.model import warm_model
from sparsepet_lowdose.properties import tracer_key
from sparsepet_lowdose.restore import align, on_pet_grid, predict_default, predict_paper
from sparsepet_lowdose.settings import RunSettings
from sparsepet_lowdose.study import MR_CHANNELS, Study


def run(inputs: Mapping[str, Input], settings: RunSettings, progress: Progress) -> Result:
    model = warm_model(settings.model_folder)
    pet = inputs["pet"].header
    warnings = _check_tracer(pet, model.properties.tracer)
    volumes = {role: given.data for role, given in inputs.items() if isinstance(given.data, Volume)}
    # The scanner's own maps come before those fitted here.
    fitted = {kind.value: volume for kind, volume in inputs["dwi"].maps.items()} if "dwi" in inputs else {}
    mr = {channel: (fitted | volumes)[channel] for channel in MR_CHANNELS if channel in fitted | volumes}
    aligned = align(Study(volumes["pet"], mr), model, progress)

    used = list(aligned.usable)
    progress("Predicting", 0, 1)
    if settings.preset == "paper":
        used = [channel for channel in used if channel in model.properties.channels]
        for done, prediction in enumerate(predict_paper(aligned, model), 1):  # noqa: B007
            progress("Predicting", done, model.properties.paper_layers)
        warnings.append("preset=paper has no data-consistency step, and takes contrast from lesions.")
    else:
        prediction = predict_default(aligned, model)
    output = on_pet_grid(prediction, aligned)
    progress("Predicting", 1, 1)

    sources = " + ".join(["PET", *(name.upper() + ("" if name in volumes else " from DWI") for name in used)])
    suv = api.suv_scale(pet)
    same_frame = [channel for channel in mr if _in_frame_of(pet, inputs[channel if channel in volumes else "dwi"])]
    found = assess(aligned, prediction, output, model.properties, suv_factor=suv.factor, same_frame=same_frame)
    notes = [f"Predicted from {sources}." if used else "Predicted from PET alone, which gains less than with MR."]
    notes += [found.note] if suv.factor else [found.note, f"The hot regions are not in SUV: {suv.reason}."]
    registered = {channel: scan.image for channel, scan in aligned.anatomy.items()}
    image = Image(
        name="standard-dose",
        volume=output,
        purpose=Purpose.RESULT,
        description="Predicted standard dose",
        method=f"m-SR {settings.preset}: {sources}",
        learned=True,
    )
    return Result(
        images=(image,),
        metrics=found.metrics,
        significance=found.significance,
        figures={"PET outline on the registered MR": pet_over_mr(aligned.brain.capped, registered)} if mr else {},
        model=model.record,
        details={"inputs_used": sources, "device": "cpu"},
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _in_frame_of(pet: SeriesHeader, mr: Input) -> bool:
    return bool(pet.frame_of_reference_uid) and mr.header.frame_of_reference_uid == pet.frame_of_reference_uid


def _check_tracer(header: SeriesHeader, trained: str) -> list[str]:
    stated = header.tracer
    if tracer_key(trained) == "fdg" and header.radionuclide not in ("", "F-18"):
        raise InputError(f"The PET's radionuclide is {header.radionuclide}, but the model is for {trained}.")
    if not tracer_key(stated):
        return [f"The PET does not name its tracer. The model is for {trained} only."]
    if tracer_key(stated) != tracer_key(trained):
        raise InputError(
            f"The PET's tracer is {stated!r}, but the model is for {trained}. Train one for it with `train low-dose`."
        )
    return []

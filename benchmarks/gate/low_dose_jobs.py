"""One scan's sound and spoiled jobs, each through the plugin's `run` and the gate."""

from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

from benchmarks.gate.low_dose_scans import Scan, Stages
from benchmarks.gate.tally import SOUND, Trial, judged
from sparsepet_clinical.plugin import Input, Result, SeriesHeader, SeriesKind, no_progress
from sparsepet_lowdose.checks.change import on_grid_of
from sparsepet_lowdose.declaration import PLUGIN
from sparsepet_lowdose.lesions import Sphere, uptake_gain
from sparsepet_lowdose.restore import on_pet_grid
from sparsepet_lowdose.settings import RunSettings

ERASES, INVENTS = "erases a lesion", "invents a lesion"
_SPILL_MM = 10
"""How far beyond a lesion its uptake shows. Lesions lie twice as far apart."""


def trials_of(scan: Scan) -> Iterator[Trial]:
    def trial(kind: str, stages: Stages, **more: str | float) -> Trial:
        conditions = {"head": scan.head, "dose": scan.dose, "mr": "+".join(stages.study.mr), **more}
        return judged(kind, lambda: run_with(stages), conditions)

    healthy, lesioned = scan.healthy, scan.lesioned
    yield trial(SOUND, healthy, n_lesions=0)
    yield trial(SOUND, lesioned, n_lesions=len(scan.lesions))
    for lesion in scan.lesions:
        kept = abs(lesion.mean(lesioned.output) - lesion.mean(healthy.output)) / healthy.aligned.brain.scale
        name = lesion_name(lesion.ratio, lesion.diameter_mm)
        for kind, stages in (
            (ERASES, grafted(lesioned, healthy, lesion)),
            (INVENTS, grafted(healthy, lesioned, lesion)),
        ):
            yield trial(kind, stages, lesion=name, diameter_mm=lesion.diameter_mm, change=100 * kept)
    yield trial("scales by +10 %", scaled(healthy, 1.1))
    yield trial("scales by -10 %", scaled(lesioned, 0.9))
    for kind, anatomy in scan.wrong_mr.items():
        yield trial(kind, replace(lesioned, aligned=replace(lesioned.aligned, anatomy=anatomy)))


def lesion_name(ratio: float, diameter_mm: float) -> str:
    return f"{ratio:g}:1, {diameter_mm:2g} mm"


def grafted(stages: Stages, twin: Stages, lesion: Sphere) -> Stages:
    """Around the lesion, the image is the one predicted from the twin scan, which has the same noise."""
    own = stages.output
    share = uptake_gain(own, [Sphere(2, lesion.diameter_mm + 2 * _SPILL_MM, lesion.centre_mm)]) - 1
    # Each twin has its own outline, and a change beyond this one's would give the fault away.
    share *= on_grid_of(own, stages.aligned.brain.support, stages.aligned.brain)
    return replace(stages, output=replace(own, values=own.values + share * (twin.output.values - own.values)))


def scaled(stages: Stages, factor: float) -> Stages:
    """Only the prediction is scaled, so the rim fades into the input and what was given back stays."""
    prediction = replace(stages.prediction, image=factor * stages.prediction.image)
    return replace(stages, prediction=prediction, output=on_pet_grid(prediction, stages.aligned))


def run_with(stages: Stages) -> Result:
    """The plugin's run, with its costly stages answering from `stages`. QA is told nothing else."""
    inputs = {
        role: Input(
            SeriesHeader(kind=SeriesKind(role), files=(), modality="", tracer="FDG", frame_of_reference_uid="1"), image
        )
        for role, image in {"pet": stages.study.low, **stages.study.mr}.items()
    }
    with patch.multiple(
        "sparsepet_lowdose.run",
        align=lambda *_: stages.aligned,
        predict_default=lambda *_: stages.prediction,
        on_pet_grid=lambda *_: stages.output,
    ):
        return PLUGIN.run(inputs, RunSettings(), no_progress)

"""`evaluate low-dose`: score a model on a test set, or a cohort by leaving each subject out in turn."""

import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_lowdose.checkpoint import Checkpoint
from sparsepet_lowdose.cohort import read_cohort
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.scoring import Row, score_subject
from sparsepet_lowdose.settings import EvaluateSettings, RunSettings, TrainSettings
from sparsepet_lowdose.summary import write_summary
from sparsepet_lowdose.train import check_size, fit_model, naming, prepare_cohort


def evaluate(inputs: Sequence[Path], out: Path, settings: EvaluateSettings, progress: Progress) -> str:
    subjects, given = read_cohort(inputs), None
    if not settings.leave_one_out:
        given = LowDoseModel(RunSettings(model=settings.model).model_folder)
    elif settings.model:
        raise InputError("leave_one_out trains its own models. Set either it or model.")
    else:
        check_size(subjects, 3)
    purpose = f"evaluate {settings.model_dump_json()} {given and given.record.sha256}"
    checkpoint = Checkpoint(out, subjects, purpose)
    prepared = cache(partial(prepare_cohort, subjects, checkpoint, progress))

    def without(number: int, folder: Path) -> LowDoseModel:
        template, stacks = prepared()
        others = {name: np.delete(stack, number, axis=0) for name, stack in stacks.items()}
        simulated = [subject.simulated for at, subject in enumerate(subjects) if at != number]
        training = TrainSettings(paper_layers=settings.paper_layers if settings.ablations else 0)
        fit_model(template, others, simulated, folder, training, checkpoint, f"fold-{number}-", progress)
        return LowDoseModel(folder)

    def scored(number: int) -> dict[str, str]:
        with tempfile.TemporaryDirectory(dir=checkpoint.folder) as folder:
            model = given or without(number, Path(folder))
            with naming(subjects[number]):
                return {"rows": json.dumps(list(score_subject(subjects[number], model, settings.ablations)))}

    tables: dict[str, list[Row]] = defaultdict(list)
    for number, subject in enumerate(subjects):
        progress("Scoring subjects", number, len(subjects))
        for table, row in json.loads(checkpoint.step(f"scores-{number}", partial(scored, number))["rows"].item()):
            tables[table].append({"subject": subject.label} | row)
    progress("Scoring subjects", len(subjects), len(subjects))
    model = f"the model {given.record.manifest.name}" if given else "leave-one-out models"
    n_simulated = sum(subject.simulated for subject in subjects)
    headline = write_summary(tables, f"{len(subjects)} subjects ({n_simulated} simulated), with {model}", out)
    shutil.rmtree(checkpoint.folder)
    return headline

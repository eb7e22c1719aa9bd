"""How often the gate fails spoiled low-dose jobs and passes sound ones. The same command resumes a study."""

import argparse
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.gate.low_dose_jobs import lesion_name, trials_of
from benchmarks.gate.low_dose_scans import SCANS_PER_HEAD, TARGET_LESION, Cohort
from benchmarks.gate.tally import Trial, detection_table, outcome_table, resumed, shortfalls
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.settings import RunSettings


def study(cohort: Cohort, folder: Path) -> list[Trial]:
    model = LowDoseModel(RunSettings().model_folder)
    names = "+".join(path.name.split(".")[0] if path else "made-up" for path in cohort.heads)
    return resumed(
        folder / f"seed-{cohort.seed}-{zlib.crc32(names.encode()):08x}",
        map(str, range(SCANS_PER_HEAD * len(cohort.heads))),
        lambda case: trials_of(cohort.scan(int(case), model)),
    )


def scored(trials: Sequence[Trial]) -> list[Trial]:
    """Lesions of the other sizes belong to the detection table only."""
    target = lesion_name(*TARGET_LESION)
    return [trial for trial in trials if trial.conditions.get("lesion", target) == target]


def _on_the_lesion(trial: Trial) -> Trial:
    """A job that fails only on its MR would have failed unspoiled too, and has detected nothing."""
    seen = any(reason.startswith("local_difference") and "fail limit" in reason for reason in trial.reasons)
    return replace(trial, outcome="fail" if seen else "pass")


def summary(trials: Sequence[Trial]) -> str:
    lesions = [_on_the_lesion(trial) for trial in trials if "lesion" in trial.conditions]
    promised = [
        trial.outcome == "fail"
        for trial in lesions
        if float(trial.conditions["diameter_mm"]) >= 10
        and float(trial.conditions["change"]) >= trial.metrics["unseen_change"]
    ]
    promise = (
        f"Changes of 10 mm or more that were over the job's unseen_change: {sum(promised)}/{len(promised)} failed."
    )
    return "\n\n".join([outcome_table(scored(trials)), detection_table(lesions, "lesion", "dose"), promise])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heads", type=Path, nargs="*", help="label maps of heads that the model never saw")
    parser.add_argument("--made-up", type=int, default=4, help="how many made-up heads to add")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    cohort = Cohort((*arguments.heads, *[None] * arguments.made_up), arguments.seed)
    if len(cohort.heads) < 2:
        parser.error("it takes two heads, to give one the other's MR")
    trials = study(cohort, arguments.out)
    print(summary(trials))
    sys.exit("\n".join(shortfalls(scored(trials))) or None)


if __name__ == "__main__":
    main()

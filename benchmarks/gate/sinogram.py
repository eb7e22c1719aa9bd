"""How often the gate fails spoiled sparse-sinogram jobs, and passes sound ones.

python -m benchmarks.gate.sinogram OUT [ANATOMY...]
"""

import argparse
from pathlib import Path

from benchmarks.gate.sinogram_cases import SWEPT_MILLIONS_PER_MM, Cases
from benchmarks.gate.tally import REFUSED, detection_table, outcome_table, resumed, shortfalls
from sparsepet_sinogram.anatomy import find_anatomies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="keeps the finished cases; empty it after a change to model or checks")
    parser.add_argument("anatomy", type=Path, nargs="*", help="images, as for `evaluate`, for a third of the scans")
    parser.add_argument("--seed", type=int, default=3, help="the limits were set on seeds 0 and 1")
    parser.add_argument("--scans", type=int, default=100, help="sound jobs, most of which are then spoiled in two ways")
    parser.add_argument("--layouts", type=int, default=56, help="jobs with a wrong layout")
    parser.add_argument("--sweep", type=int, default=3, help="scans at each count level, for detection against size")
    options = parser.parse_args()
    cases, folder = Cases(options.seed, find_anatomies(options.anatomy)), options.out / f"seed-{options.seed}"

    models, layouts, sweep = (
        resumed(folder, (f"{part}-{index}" for index in range(n_cases)), cases.run)
        for part, n_cases in (
            ("model", options.scans),
            ("layout", options.layouts),
            ("sweep", options.sweep * len(SWEPT_MILLIONS_PER_MM)),
        )
    )
    missed = shortfalls(models + layouts)
    print(
        outcome_table(models + layouts),
        detection_table([trial for trial in layouts if trial.outcome != REFUSED], "mistake", "sinogram"),
        detection_table(sweep, "mm", "M/mm"),
        "\n".join(missed) or "Every target is met.",
        sep="\n\n",
    )
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())

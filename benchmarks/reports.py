"""How long the reports add to a job: `python -m benchmarks.reports INPUT...`, with any input of `process`."""

import sys
import tempfile
import time
from pathlib import Path

from sparsepet_clinical.pipeline.batch import Batch, process_each


def main() -> None:
    """From the start of the reports until the job's folder, images and all, is synced."""
    began: dict[str, tuple[float, float]] = {}

    def progress(stage: str, done: int, total: int, /) -> None:
        began[stage.rpartition("] ")[2]] = time.perf_counter(), time.process_time()

    with tempfile.TemporaryDirectory() as out:
        for outcome in process_each(Batch(paths=list(map(Path, sys.argv[1:])), out=Path(out)), progress):
            if outcome.error:
                sys.exit(outcome.error)
            wall, cpu = began["Writing reports"]
            print(f"{outcome.plugin}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


if __name__ == "__main__":
    main()

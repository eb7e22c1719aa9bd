"""Timing, and the rows that a benchmark adds to the table of speeds."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

COMMAND = Path(sys.executable).with_name("sparsepet-clinical")
ROWS_VARIABLE = "SPARSEPET_BENCHMARK_ROWS"


@dataclass(frozen=True)
class Row:
    """`stopped` means that the peer had not finished after `peer_seconds`."""

    work: str
    seconds: float
    peak_gb: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    stopped: bool = False
    note: str = ""

    @property
    def cells(self) -> tuple[str, ...]:
        against = ""
        if self.peer_seconds is not None:
            ratio, over = self.peer_seconds / self.seconds, "over " if self.stopped else ""
            against = f"{self.peer}, {over}{_duration(self.peer_seconds)}: **{over}{_rounded(ratio)}x**"
        memory = "" if self.peak_gb is None else f"{_rounded(self.peak_gb)} GB"
        return self.work, _duration(self.seconds), memory, against, self.note


def report(row: Row) -> None:
    """Print it, and pass it on to `python -m benchmarks` if that is what runs this benchmark."""
    print("; ".join(filter(None, row.cells)).replace("**", ""), flush=True)
    if path := os.environ.get(ROWS_VARIABLE):
        with Path(path).open("a") as file:
            print(json.dumps(asdict(row)), file=file)


def median_seconds(tasks: Sequence[Callable[[], object]], n_repeats: int = 1) -> list[float]:
    """The tasks take turns, so that a busy moment slows them alike."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(n_repeats):
        for task, own in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def time_command(
    command: Sequence[str | Path], statuses: Collection[int] = (0,), **options: Any
) -> tuple[float, float]:
    """The seconds from its start to its exit, and its peak memory in GB. `options` are those of `Popen`."""
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as child:
        while child.poll() is None:
            peak = max(peak, peak_gb(child.pid))
            time.sleep(0.01)
    if child.returncode not in statuses:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - start, peak


def peak_gb(pid: int | str = "self") -> float:
    """The most that has been resident. It is from Linux's /proc, since a child's rusage starts at its parent's size."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) * 1024 / 1e9 for line in lines if line.startswith("VmHWM")), default=0)


def peers() -> Path | None:
    """The conda prefix that holds STIR and parallelproj. Without it, only our side is timed."""
    return Path(prefix) if (prefix := os.environ.get("SPARSEPET_PEERS")) else None


def _duration(seconds: float) -> str:
    return f"{_rounded(1000 * seconds)} ms" if seconds < 0.2 else f"{_rounded(seconds)} s"


def _rounded(value: float) -> str:
    return f"{value:,.{0 if value >= 20 else 1 if value >= 2 else 2}f}"

"""A batch of 1,000 small studies.

A toy plugin scales a series of six slices, so the time is that of the pipeline: headers, hashes, DICOM and reports.
`process` is killed after a tenth of the studies and run again, here and on a Dask cluster of two workers on loopback.
Memory is resident memory, on the cluster with the scheduler's and the workers'.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil
import typer

from benchmarks.measure import COMMAND, Row, report
from tests.support.cluster import dask_cluster
from tests.support.dicom_files import pet_slices, save
from tests.support.tiny_plugin import install


@dataclass(frozen=True)
class Run:
    """One `process`. After each job that it ran, `memory_mb` and `times_s` have an entry."""

    n_skipped: int
    memory_mb: list[float]
    times_s: list[float]
    status: int

    def growth_mb(self) -> float:
        """From the second fifth of the jobs to the last, so that loading does not count."""
        fifth = len(self.memory_mb) // 5
        return median(self.memory_mb[-fifth:]) - median(self.memory_mb[fifth : 2 * fifth])


def write_studies(folder: Path, n_studies: int) -> None:
    for number in range(n_studies):
        slices = pet_slices(NumberOfSlices=6, PatientID=f"P{number}", StudyInstanceUID=f"1.2.{number}")
        save(slices, folder / f"{number:05}")


def run_batch(inputs: Path, out: Path, options: Sequence[str], others: Sequence[int], kill_after: int = 0) -> Run:
    """`others` are further processes whose memory counts, with their children's."""
    n_skipped, memory_mb, times_s, start = 0, list[float](), list[float](), time.perf_counter()
    command: list[str | Path] = [COMMAND, "process", inputs, "--out", out, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as batch:
        for line in (line for line in batch.stdout or () if ", QA " in line):
            if "(skipped" in line:
                n_skipped += 1
                continue
            memory_mb.append(resident_mb([batch.pid, *others]))
            times_s.append(time.perf_counter() - start)
            if len(times_s) == kill_after:
                batch.kill()
                break
    return Run(n_skipped, memory_mb, times_s, batch.returncode)


def resident_mb(pids: Iterable[int]) -> float:
    n_bytes = 0
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            n_bytes += sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
    return n_bytes / 1e6


def interrupted_and_resumed(inputs: Path, out: Path, options: Sequence[str] = (), others: Sequence[int] = ()) -> Run:
    """The second run. It must skip what the first finished, do the rest, and leave nothing else behind."""
    n_studies = len(list(inputs.iterdir()))
    first = run_batch(inputs, out, options, others, kill_after=n_studies // 10)
    n_finished = len(list(out.glob("tiny-*")))
    second = run_batch(inputs, out, options, others)
    found = {
        "status": (second.status, 0),
        "interrupted": (len(first.times_s) <= n_finished < n_studies, True),
        "skipped": (second.n_skipped, n_finished),
        "run": (len(second.times_s), n_studies - n_finished),
        "entries": (len(list(out.iterdir())), n_studies + 1),
        "rows": (len((out / "batch.csv").read_bytes().splitlines()), n_studies + 1),
    }
    if wrong := {name: pair for name, pair in found.items() if pair[0] != pair[1]}:
        raise RuntimeError(f"The batch did not resume rightly. Found and expected: {wrong}")
    return second


def row(where: str, run: Run) -> Row:
    n_jobs, fifth = len(run.times_s), len(run.times_s) // 5
    early_ms, late_ms = (1000 * (run.times_s[end] - run.times_s[end - fifth]) / fifth for end in (2 * fifth, -1))
    note = f"From early to late: memory {run.growth_mb():+.0f} MB, and {early_ms:.0f} to {late_ms:.0f} ms a study"
    work = f"{where}: {run.n_skipped:,} skipped, {n_jobs:,} run"
    return Row(work, run.times_s[-1], max(run.memory_mb) / 1000, note=note)


def main(studies: int = 1000, local: bool = True, cluster: bool = True) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= install(folder / "site")
        write_studies(folder / "in", studies)
        if local:
            report(row("Here", interrupted_and_resumed(folder / "in", folder / "local")))
        if cluster:
            with dask_cluster(folder / "dask") as dask:
                for worker in ("one", "two"):
                    dask.start_worker(worker)
                dask.await_workers("one", "two")
                pids = [process.pid for process in dask.processes.values()]
                run = interrupted_and_resumed(folder / "in", folder / "remote", dask.options(), pids)
                report(row("On the cluster", run))


if __name__ == "__main__":
    typer.run(main)

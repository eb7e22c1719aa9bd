"""What the node adds to a job.

Each plugin's demo study is sent to a running node with default settings, and timed from the answer to its last object
until a PACS on loopback has the whole result. The MR series, which state no count, have come `quiet_s` before the PET.
It is set against `process` on the same files, and against the bare job in a process that has run one already.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing import get_context
from pathlib import Path

import typer

from benchmarks.measure import COMMAND, Row, report, time_command
from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.node.acceptance import accept
from sparsepet_clinical.node.states import JobState
from sparsepet_clinical.node.status import read_jobs
from sparsepet_clinical.pipeline.batch import process
from sparsepet_clinical.pipeline.match import match
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.plugin.discovery import find_plugin

PLUGINS = ("low-dose", "sparse-sinogram")
_QUIET_S = 1
"""Shorter than the default only to save time: it has passed before the clock starts."""


def write_studies(name: str, folders: list[Path]) -> None:
    from sparsepet_clinical.demo.study import write_study

    hook = find_plugin(name).example
    assert hook is not None
    example = hook(False, no_progress)
    for folder in folders:
        folder.mkdir(parents=True)
        write_study(folder, f"{name} {folder.name}", example, no_progress)


def bare_job(study: Path, out: Path) -> float:
    start = time.perf_counter()
    [outcome] = process(study, out)
    if outcome.error:
        raise RuntimeError(outcome.error)
    return time.perf_counter() - start


@contextmanager
def serving(folder: Path, pacs: StandInPacs, name: str) -> Iterator[Destination]:
    folder.mkdir()
    (folder / "node.toml").write_text(f'port = 0\npage.port = 0\nquiet_s = {_QUIET_S}\nsend_to = ["{pacs.address}"]\n')
    log = folder.with_suffix(".log")
    with log.open("w") as file, subprocess.Popen([COMMAND, "serve", folder], stderr=file) as node:
        try:
            wait_until(lambda: "Listening as" in log.read_text() or node.poll() is not None)
            accept(folder, name, operator="benchmark", sha256=None)
            port = log.read_text().partition("Listening as")[2].splitlines()[0].rpartition(":")[2]
            yield Destination("SPARSEPET", "127.0.0.1", int(port))
        finally:
            node.terminate()


def through_node(study: Path, name: str, folder: Path, node: Destination, pacs: StandInPacs) -> float:
    """The end is read from the last file's time, so that looking for it takes nothing from the job."""
    [one] = match(find_plugin(name), scan([study], study).series)
    client, n_jobs = StoreClient("SCANNER", node), len(read_jobs(folder))
    if others := [path for header in one.inputs.values() if header is not one.primary for path in header.files]:
        client.send(others, no_progress)
        time.sleep(_QUIET_S + 1)
    pacs.received.clear()
    client.send(one.primary.files, no_progress)
    start = time.time()

    def is_delivered() -> bool:
        jobs = read_jobs(folder)[n_jobs:]
        if failed := [job.reason for job in jobs if job.state in (JobState.FAILED, JobState.HELD)]:
            raise RuntimeError(failed[0])
        return any(job.state is JobState.DONE and all(each.delivered for each in job.deliveries) for job in jobs)

    wait_until(is_delivered)
    return max(path.stat().st_mtime for path in pacs.received) - start


def wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(1)


def measure(name: str, folder: Path, warm: Executor, n_repeats: int) -> None:
    studies = [folder / "in" / str(number) for number in range(n_repeats + 1)]
    warm.submit(write_studies, name, studies).result()
    rounds = []
    with closing(StandInPacs(folder / "pacs")) as pacs, serving(folder / "node", pacs, name) as node:
        for study in studies:
            bare_s = warm.submit(bare_job, study, folder / "bare").result()
            command_s, _ = time_command([COMMAND, "process", study, "--out", folder / "out"], stderr=subprocess.DEVNULL)
            rounds.append((through_node(study, name, folder / "node", node, pacs), command_s, bare_s))
    node_s, command_s, bare_s = map(statistics.median, zip(*rounds[1:], strict=True))
    note = f"The bare job takes {bare_s:.2f} s, so the node adds {100 * (node_s / bare_s - 1):.0f} %"
    report(Row(f"{name}, the node's first job", rounds[0][0], peer="`process`", peer_seconds=command_s))
    report(Row(f"{name}, a later job", node_s, peer="`process`", peer_seconds=command_s, note=note))


def main(plugin: list[str] | None = None, repeats: int = 3) -> None:
    for name in plugin or PLUGINS:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as warm:
            measure(name, Path(folder), warm, repeats)


if __name__ == "__main__":
    typer.run(main)

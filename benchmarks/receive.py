"""Receiving

DCMTK's `storescu` sends over loopback, with TCP_NODELAY on for all. Orthanc runs with syncing on, no compression, no
plugins and its largest PDU. Times are medians of 5 turns each. The slices are a real PET, and the raw objects made-up
bytes. The full node's ledger holds 100,000 instances, whose files are empty.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measure import COMMAND, Row, median_seconds, peak_gb, report
from benchmarks.receive_inputs import LargeObject, Slices, fill_ledger, write_raw_series
from sparsepet_clinical.node.status import read_jobs, read_summary
from tests.support.namespace import private_network
from tests.support.node import eventually
from tests.support.servers import dcmtk, orthanc
from tests.support.toy_site import write_distribution

N_REPEATS = 5
N_SENDERS = 16
ORTHANC = {"SyncStorageArea": True, "StorageCompression": False, "MaximumPduLength": 131072, "Plugins": []}


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def receive(self, files: Sequence[Path]) -> None:
        dcmtk("storescu", "127.0.0.1", self.port, *files)

    def rest(self) -> None:
        """Wait until it and its workers are idle, so that they do not slow another's turn."""
        while True:
            processes = [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]
            before = [process.cpu_times() for process in processes]
            time.sleep(0.1)
            if before == [process.cpu_times() for process in processes]:
                return


@contextmanager
def node(folder: Path, more_toml: str = "optional_wait_s = 1e6", **environment: str) -> Iterator[Server]:
    """`serve` with its status page, and with defaults but for the waits. Jobs wait, or they would take the cores."""
    folder.mkdir(exist_ok=True)
    (folder / "node.toml").write_text(f"port = 0\nquiet_s = 1\ndrain_s = 0\n{more_toml}\n[page]\nport = 0\n")
    log = folder.with_suffix(".log")
    with log.open("w") as sink:
        process = subprocess.Popen([COMMAND, "serve", folder], stderr=sink, env=os.environ | environment)
    with process:
        try:
            [port] = eventually(
                lambda: re.findall(r"Listening as \S+ on \S+:(\d+)", log.read_text()), 600, log.read_text
            )
            yield Server(int(port), process.pid)
        finally:
            process.terminate()


def take_turns(servers: Sequence[Server], write: Callable[[], Sequence[Path]]) -> list[float]:
    """Each server's median time. They get the same files, in turns, after one round to warm up."""
    runs: dict[Server, list[float]] = {server: [] for server in servers}
    for repeat in range(N_REPEATS + 1):
        files = write()
        for server in servers[:: (-1) ** repeat]:
            runs[server] += median_seconds([partial(server.receive, files)])
            server.rest()
    return [statistics.median(own[1:]) for own in runs.values()]


def speed(scratch: Path, slices: Slices) -> None:
    with node(scratch / "node") as ours, orthanc(scratch / "orthanc", **ORTHANC) as peer:
        ours.rest()
        for work, write in (
            ("267 slices", partial(slices.write, scratch / "slices")),
            ("One object of 300 MB", LargeObject(scratch / "large", 300_000_000).write),
        ):
            ours_s, peer_s = take_turns([ours, Server(peer.port, peer.process.pid)], write)
            report(Row(work, ours_s, peak_gb(ours.pid), "Orthanc", peer_s))
        n_stored = (read_summary(scratch / "node").n_instances, peer.rest("/statistics")["CountInstances"])
    assert n_stored == ((N_REPEATS + 1) * 268,) * 2, n_stored


def load(scratch: Path, slices: Slices) -> None:
    folder, raw = scratch / "full", write_raw_series(scratch, 6 * N_SENDERS, 32_000_000)
    fill_ledger(folder, raw[0], 400, 250)
    with node(folder) as full, node(scratch / "empty") as empty:
        full.rest()
        eventually(lambda: not read_summary(folder).n_receiving, 600)
        images = slices.write(scratch / "slices")
        batches = [[*raw[index::N_SENDERS], *images[index::N_SENDERS]] for index in range(N_SENDERS)]
        loads = {
            f"The full node: {N_SENDERS} senders share a 3 GB raw series and 267 slices": batches,
            "The full node: one object of 3 GB": [write_raw_series(scratch, 1, 3_000_000_000)],
        }
        for work, senders in loads.items():
            start = time.perf_counter()
            with ThreadPoolExecutor(N_SENDERS) as pool:
                list(pool.map(full.receive, senders))
            report(Row(work, time.perf_counter() - start, peak_gb(full.pid)))
        assert read_summary(folder).n_instances == 100_000 + sum(map(len, batches)) + 1
        full.rest()
        full_s, empty_s = take_turns([full, empty], partial(slices.write, scratch / "slices"))
        note = f"{full_s / empty_s:.2f} of an empty node's time"
        report(Row("The full node: 267 slices after that", full_s, peak_gb(full.pid), note=note))


def start(scratch: Path, slices: Slices) -> None:
    """The tests' plugin makes a file when its own code begins, which is after the series has been loaded."""
    write_distribution(scratch / "site", "toys", {"toy": "tests.support.toy_plugins:TOY"})
    write_distribution(scratch / "site", "sparsepet_clinical", {})
    folder, latch = scratch / "node", scratch / "latch"
    settings = f'optional_wait_s = 0\n[plugins.toy]\nlatch = "{latch}"\nfault = "raise"'
    delays = []
    with node(folder, settings, PYTHONPATH=os.pathsep.join([str(scratch / "site"), str(Path.cwd())])) as server:
        for _ in range(N_REPEATS):
            files = slices.write(scratch / "slices")
            server.rest()
            server.receive(files)
            sent = time.perf_counter()
            eventually(lambda: read_jobs(folder, states=("running",)))
            delays.append(time.perf_counter() - sent)
            eventually(latch.exists)
            latch.unlink()
            eventually(lambda: not read_jobs(folder, states=("running",)))
    report(Row("From the last slice until its job runs", max(delays), note=f"The worst of {N_REPEATS}"))


def main() -> None:
    data = os.environ.get("SPARSEPET_TEST_DATA") or sys.exit("Set SPARSEPET_TEST_DATA to the public test data.")
    parts = {part.__name__: part for part in (speed, load, start)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"The parts are {', '.join(parts)}.")
    slices = Slices(Path(data, "pet/sarcoma/STS_001_wholebody_bqml.zip"))
    with private_network():
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as scratch:
                parts[name](Path(scratch), slices)


if __name__ == "__main__":
    main()

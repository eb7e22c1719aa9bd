"""Receiving beside Orthanc, empty and under load, and how soon a counted series starts its job.

Run as root, or under `unshare -rn`, as `python -m benchmarks.receive [speed] [load] [start]`, with SPARSEPET_TEST_DATA
naming the public test data. It needs DCMTK, Orthanc and 12 GB under TMPDIR, which must be on a real disk.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.receive_inputs import LargeObject, Slices, fill_ledger, write_raw_series
from sparsepet_clinical.node.status import read_jobs, read_summary
from tests.support.namespace import private_network
from tests.support.node import COMMAND, eventually
from tests.support.servers import dcmtk, orthanc
from tests.support.toy_site import write_distribution

N_REPEATS = 5
N_SENDERS = 16
ORTHANC = {"SyncStorageArea": True, "StorageCompression": False, "MaximumPduLength": 131072, "Plugins": []}
AS_QUICK = 1.2
"""The most that a full node may take, as a multiple of an empty one's time."""


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def receive(self, files: Sequence[Path]) -> None:
        dcmtk("storescu", "127.0.0.1", self.port, *files)

    def cpu_s(self) -> float:
        return sum(psutil.Process(self.pid).cpu_times()[:2])

    def peak_mb(self) -> float:
        [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(peak_kib) * 1024 / 1e6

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


def take_turns(title: str, servers: Mapping[str, Server], write: Callable[[], Sequence[Path]]) -> list[float]:
    """Each server's median time. They get the same files, in turns, after one round to warm up."""
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
    for repeat in range(N_REPEATS + 1):
        files = write()
        for name, server in list(servers.items())[:: (-1) ** repeat]:
            start_cpu_s, start = server.cpu_s(), time.perf_counter()
            server.receive(files)
            wall_s = time.perf_counter() - start
            server.rest()
            runs[name] += [(wall_s, server.cpu_s() - start_cpu_s)] if repeat else []
    print(f"\n{title}: median of {N_REPEATS}")
    medians = []
    for name, own in runs.items():
        walls, cpus = zip(*own, strict=True)
        medians.append(statistics.median(walls))
        spread = f"{min(walls):.2f} to {max(walls):.2f}"
        print(f"  {name:8} {medians[-1]:5.2f} s ({spread}); its CPU {statistics.median(cpus):.2f} s")
    return medians


def judge(words: str, is_met: bool) -> bool:
    print(f"  {'met' if is_met else 'MISSED'}: {words}", flush=True)
    return is_met


def speed(scratch: Path, slices: Slices) -> list[bool]:
    with node(scratch / "node") as ours, orthanc(scratch / "orthanc", **ORTHANC) as peer:
        servers = {"Node": ours, "Orthanc": Server(peer.port, peer.process.pid)}
        ours.rest()
        ours_s, peer_s = take_turns("267 slices", servers, partial(slices.write, scratch / "slices"))
        met = [judge(f"{ours_s / peer_s:.2f} of Orthanc's time, for at most 1.5", ours_s <= 1.5 * peer_s)]
        ours_s, peer_s = take_turns("300 MB object", servers, LargeObject(scratch / "large", 300_000_000).write)
        met += [judge(f"{peer_s / ours_s:.2f} times as fast as Orthanc, for at least 2", peer_s >= 2 * ours_s)]
        print(f"  Peak memory: node {ours.peak_mb():.0f} MB, Orthanc {servers['Orthanc'].peak_mb():.0f} MB")
        n_stored = (read_summary(scratch / "node").n_instances, peer.rest("/statistics")["CountInstances"])
    assert n_stored == ((N_REPEATS + 1) * 268,) * 2, n_stored
    return met


def load(scratch: Path, slices: Slices) -> list[bool]:
    folder, raw = scratch / "full", write_raw_series(scratch, 6 * N_SENDERS, 32_000_000)
    fill_ledger(folder, raw[0], 400, 250)
    with node(folder) as full, node(scratch / "empty") as empty:
        full.rest()
        eventually(lambda: not read_summary(folder).n_receiving, 600)
        print(f"\nA ledger of {read_summary(folder).n_instances:,} instances: peak memory {full.peak_mb():.0f} MB")
        images = slices.write(scratch / "slices")
        batches = [[*raw[index::N_SENDERS], *images[index::N_SENDERS]] for index in range(N_SENDERS)]
        loads = {
            f"{N_SENDERS} senders at once, sharing a 3 GB raw series and 267 slices": batches,
            "One object of 3 GB": [write_raw_series(scratch, 1, 3_000_000_000)],
        }
        for title, senders in loads.items():
            start = time.perf_counter()
            with ThreadPoolExecutor(N_SENDERS) as pool:
                list(pool.map(full.receive, senders))
            print(f"{title}: {time.perf_counter() - start:.1f} s, peak memory {full.peak_mb():.0f} MB")
        assert read_summary(folder).n_instances == 100_000 + sum(map(len, batches)) + 1
        full.rest()
        servers = {"Full": full, "Empty": empty}
        full_s, empty_s = take_turns("267 slices after that", servers, partial(slices.write, scratch / "slices"))
        return [
            judge(
                f"{full_s / empty_s:.2f} of the empty node's time, for at most {AS_QUICK}", full_s <= AS_QUICK * empty_s
            ),
            judge(f"peak memory {full.peak_mb():.0f} MB, for under 500", full.peak_mb() < 500),
        ]


def start(scratch: Path, slices: Slices) -> list[bool]:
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
            running_s = time.perf_counter() - sent
            eventually(latch.exists)
            delays.append((running_s, time.perf_counter() - sent))
            latch.unlink()
            eventually(lambda: not read_jobs(folder, states=("running",)))
    running, begun = zip(*delays, strict=True)
    print("\nFrom the end of storescu, for each of a new node's first jobs")
    for title, own in (("the job is running", running), ("the plugin has its volume", begun)):
        print(f"  {title}: {', '.join(f'{delay:.2f}' for delay in own)} s")
    return [judge(f"running after {max(running):.2f} s at worst, for under 1", max(running) < 1)]


def main() -> None:
    data = os.environ.get("SPARSEPET_TEST_DATA") or sys.exit("Set SPARSEPET_TEST_DATA to the public test data.")
    parts = {part.__name__: part for part in (speed, load, start)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"The parts are {', '.join(parts)}.")
    slices, met = Slices(Path(data, "pet/sarcoma/STS_001_wholebody_bqml.zip")), []
    with private_network():
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as scratch:
                met += parts[name](Path(scratch), slices)
    if not all(met):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()

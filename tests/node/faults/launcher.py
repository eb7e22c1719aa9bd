"""Runs the real command line in forks of itself, so that a restart costs no imports, and has each fork killed.

For each JSON line on stdin it prints the fork's process ID and then its exit code.
"""

import ctypes
import gc
import json
import multiprocessing
import os
import random
import signal
import struct
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_SHORTEST_S, _LONGEST_S = 0.0003, 1.0
_MOST_COMMITS = 20
_PRELOADED = ("sparsepet_clinical.node.node", "sparsepet_clinical.pipeline.run", "tests.node.faults.noisy_plugin")


def kill_in(seconds):
    """The kernel's timer sends the signal, so it comes at any instruction, and not only when Python switches."""
    libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
    event = struct.pack("Pii48x", 0, signal.SIGKILL, 0)
    delay = struct.pack("4l", 0, 0, int(seconds), int(seconds % 1 * 1e9))
    assert libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    assert libc.timer_settime(timer, 0, delay, None) == 0


def at_random(commit, seed):
    """A random time after a random commit or after the start, so that few kills find the node idle."""
    rng = random.Random(seed)
    delay_s = _SHORTEST_S * (_LONGEST_S / _SHORTEST_S) ** rng.random()
    n_commits = rng.randrange(_MOST_COMMITS)
    countdown = iter(range(n_commits, 0, -1))
    if not n_commits:
        kill_in(delay_s)

    def counting(ledger, db):
        commit(ledger, db)
        if next(countdown, None) == 1:
            kill_in(delay_s)

    return counting


def at_each_change(commit, visited):
    """Just before, and just after, each kind of commit that `visited` does not list yet.

    A kind is the code that commits with what it records, so a transaction that is added later is covered unasked.
    """

    def kill_once(point):
        if point not in visited.read_text().splitlines():
            with visited.open("a") as file:
                file.write(f"{point}\n")
            os.kill(os.getpid(), signal.SIGKILL)

    def killing(ledger, db):
        frames = traceback.extract_stack()[:-1]
        caller = next(one for one in reversed(frames) if Path(one.filename).stem not in ("ledger", "contextlib"))
        actions = ", ".join(sorted({event.action for event in db.events}))
        kind = f"{Path(caller.filename).name}:{caller.lineno} {actions}"
        kill_once(f"before {kind}")
        commit(ledger, db)
        kill_once(f"after {kind}")

    return killing


def fork_workers():
    """The one change to the node: its worker is forked with its imports done, where it would be spawned."""
    from sparsepet_clinical.pipeline import child, job_process

    def serve_tasks(*own):
        os.setpgid(0, 0)
        for descriptor in list(Path("/proc/self/fd").iterdir()):
            with suppress(OSError):
                name = descriptor.readlink().name  # A spawned worker has neither the lock nor the lifeline's far end.
                if int(descriptor.name) not in (0, 1, 2, *own) and name.startswith(("node.lock", "pipe:")):
                    os.close(int(descriptor.name))
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        child.serve_tasks(*own, preloads=True)

    class Fork:
        def __init__(self, descriptors, preloads):
            self._process = multiprocessing.get_context("fork").Process(target=serve_tasks, args=descriptors)
            self._process.start()
            self.pid = self._process.pid
            os.setpgid(self.pid, self.pid)

        def poll(self):
            return self._process.exitcode

        def wait(self, timeout=None):
            self._process.join(timeout)

        returncode = property(poll)

    job_process.launch = Fork


def main():
    for module in _PRELOADED:
        import_module(module)
    fork_workers()
    gc.freeze()
    from sparsepet_clinical.cli.main import app
    from sparsepet_clinical.node.ledger import Ledger

    for line in sys.stdin:
        order = json.loads(line)
        if pid := os.fork():
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
            continue
        os.dup2(2, 1)
        if "seed" in order:
            Ledger.commit = at_random(Ledger.commit, order["seed"])
        if "visited" in order:
            Ledger.commit = at_each_change(Ledger.commit, Path(order["visited"]))
        app(order["arguments"])


if __name__ == "__main__":
    main()

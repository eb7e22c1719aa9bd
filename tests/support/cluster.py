"""A real Dask scheduler and workers, each a process of its own with every port on loopback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support import tiny_plugin
from tests.support.namespace import private_network
from tests.support.node import eventually

_DASK = [sys.executable, "-P", "-m", "dask"]
_NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_QUIET = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "false", "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms"}


class DaskCluster:
    """With an `identity`, all of it speaks TLS. Each process logs to a file in `folder`."""

    def __init__(self, folder, identity=None):
        folder.mkdir(parents=True)
        self.folder, self.processes, self.address = folder, {}, None
        self.settings, self._tls, self.host = {}, [], ["--host", "127.0.0.1"]
        if identity:
            self.settings = {"certificate": identity.certificate, "key": identity.key, "ca": identity.ca}
            self._tls = ["--tls-cert", identity.certificate, "--tls-key", identity.key, "--tls-ca-file", identity.ca]

    def start_scheduler(self):
        """On the port that it had before, if it has run."""
        port, file = self.address.rpartition(":")[2] if self.address else "0", self.folder / "scheduler.json"
        file.unlink(missing_ok=True)
        self._start("scheduler", [*_DASK, "scheduler", "--port", port, "--scheduler-file", file], {})
        eventually(lambda: file.exists() and file.read_text().endswith("}"), context=self.logs)
        self.address = json.loads(file.read_text())["address"]

    def start_worker(self, name, *options, prefix=(), **environment):
        command = [*prefix, *_DASK, "worker", self.address, "--name", name, "--nthreads", "1", "--nworkers", "1"]
        self._start(name, [*command, "--local-directory", self.folder, *(options or ["--no-nanny"])], environment)

    def await_workers(self, *names):
        for name in names:
            log = self.folder / f"{name}.log"
            eventually(lambda log=log: "Registered to" in log.read_text(), context=self.logs)

    def kill(self, *names):
        for process in map(self.processes.pop, names):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def owner_of(self, pid):
        """The name of the worker whose job process it is."""
        parents = {parent.pid for parent in psutil.Process(pid).parents()}
        return next(name for name, process in self.processes.items() if process.pid in parents)

    def logs(self):
        return "\n".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def options(self, **more):
        """For `process`."""
        pairs = (["--cluster", f"{key}={value}"] for key, value in (self.settings | more).items())
        return ["--scheduler", self.address, *(word for pair in pairs for word in pair)]

    def _start(self, name, command, environment):
        with Path(self.folder, f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [*command, *self.host, *_NO_DASHBOARD, *self._tls],
                cwd=self.folder,
                env=os.environ | _QUIET | environment,
                stdout=log,
                stderr=log,
                process_group=0,
            )


@contextmanager
def dask_cluster(folder, identity=None):
    cluster = DaskCluster(folder, identity)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        cluster.kill(*cluster.processes)


@pytest.fixture
def tiny_site(tmp_path_factory, monkeypatch):
    """Only the tiny plugin is installed, and the test has a network of its own."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", tiny_plugin.install(site)["PYTHONPATH"])
    monkeypatch.syspath_prepend(site)
    with private_network():
        yield site


def blind_to(folder):
    """A `prefix` for a worker that finds `folder` empty, as one on another machine would."""
    return ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', folder]


def read_only(folder):
    """A `prefix` for a worker that may only read `folder`."""
    return ["unshare", "-m", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', folder]


def held_at(latch, n_runs=1):
    """The job processes that wait at the tiny plugin's latch, oldest first, once there have been so many."""
    eventually(lambda: len(list(latch.iterdir())) >= n_runs, 120)
    return [int(path.name) for path in sorted(latch.iterdir(), key=lambda path: path.stat().st_mtime_ns)]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

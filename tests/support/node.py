"""A real `serve` process on loopback, with a stand-in PACS."""

import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.node.status import read_jobs
from sparsepet_clinical.plugin.contract import no_progress

COMMAND = str(Path(sys.executable).with_name("sparsepet-clinical"))


def eventually(find, timeout_s=60, context=lambda: ""):
    """The first true value of `find()`. Another process gives no event to wait on."""
    start = time.monotonic()
    while not (found := find()):
        waited_s = time.monotonic() - start
        assert waited_s < timeout_s, f"Timed out. {context()}"
        time.sleep(min(0.03 + waited_s / 30, 0.5))  # Looking takes CPU from what is awaited.
    return found


class ServedNode:
    def __init__(self, folder, pacs):
        self.folder, self.pacs = folder, pacs
        self.process = self.port = None
        self._log = folder.with_suffix(".log")

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen([COMMAND, "serve", self.folder], stdout=log, stderr=log)
        eventually(lambda: "Listening" in self.log() or self.process.poll() is not None, context=self.log)
        listening = re.search(r"Listening as \S+ on 127.0.0.1:(\d+)", self.log())
        assert listening, self.log()
        self.port = int(listening[1])

    def stop(self, signal):
        self.process.send_signal(signal)
        return self.process.wait(30)

    def log(self):
        return self._log.read_text()

    def send(self, files, ae_title="SCANNER"):
        StoreClient(ae_title, Destination("SPARSEPET", "127.0.0.1", self.port)).send(files, no_progress)

    def wait_for_jobs(self, n_jobs=1, timeout_s=60):
        """The jobs, once there are that many and all have ended and been delivered."""

        def ended():
            jobs = read_jobs(self.folder)
            delivered = all(delivery.delivered for job in jobs for delivery in job.deliveries if not delivery.withdrawn)
            over = all(job.state in ("done", "held", "failed", "superseded", "cancelled") for job in jobs)
            return jobs if len(jobs) >= n_jobs and over and delivered else None

        return eventually(ended, timeout_s, lambda: f"{read_jobs(self.folder)}\n{self.log()}")


@contextmanager
def serving(tmp_path, more_toml="", files=None):
    """A node that has no waits and delivers to `node.pacs`. `more_toml` ends its node.toml; `files` lie beside."""
    with closing(StandInPacs(tmp_path / "pacs")) as pacs:
        node = ServedNode(tmp_path / "node", pacs)
        node.folder.mkdir()
        for name, text in (files or {}).items():
            (node.folder / name).parent.mkdir(exist_ok=True)
            (node.folder / name).write_text(text)
        settings = f'port = 0\nsend_to = ["{pacs.address}"]\nquiet_s = 0.5\noptional_wait_s = 0\nretry_s = 0.1\n'
        (node.folder / "node.toml").write_text(settings + more_toml)
        try:
            node.start()
            yield node
        finally:
            if node.process:
                node.process.terminate()
                try:
                    node.process.wait(30)
                finally:
                    node.process.kill()
                    node.process.wait()

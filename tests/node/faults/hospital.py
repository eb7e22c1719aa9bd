"""A scanner, a node that may die at any moment, and PACS that remember all they get; and the promises to check."""

import json
import os
import re
import select
import signal
import sqlite3
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from functools import cache

from pydicom import dcmread

from sparsepet_clinical.node.status import read_jobs
from tests.support.namespace import is_listening
from tests.support.node import eventually
from tests.support.servers import dcmtk
from tests.support.toy_site import save_pet

PORT = 11112
N_SLICES = 6

_CONFIG = """
send_to = {send_to}
quiet_s = 0.3
optional_wait_s = 0
retry_s = 0.1
job_attempts = 1000
drain_s = 0
page.enabled = false
{more}
[[routes]]
plugin = "noisy"
headers = {{ SeriesDescription = "too hot" }}
settings = {{ gain = 4 }}
[[routes]]
plugin = "noisy"
"""

_read = cache(dcmread)


class Launcher:
    """The other end of launcher.py."""

    def __init__(self, log):
        with log.open("a") as file:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.node.faults.launcher"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                bufsize=0,
                env=os.environ | {"OMP_NUM_THREADS": "1"},  # Only a process without threads forks safely.
            )
        self.pid = None

    def start(self, *arguments, **plan):
        self._process.stdin.write(json.dumps({"arguments": list(map(str, arguments)), **plan}).encode() + b"\n")
        self.pid = int(self._process.stdout.readline())

    def ended(self, patience_s=0):
        """The exit code, once."""
        if not select.select([self._process.stdout], [], [], patience_s)[0]:
            return None
        self.pid = None
        return int(self._process.stdout.readline())

    def kill(self):
        if self.pid and self.ended() is None:
            os.kill(self.pid, signal.SIGKILL)
            self.ended(60)

    def close(self):
        self.kill()
        self._process.communicate()


class Hospital:
    """`plan` gives the launcher's orders for each life. An acknowledged object is never sent again."""

    def __init__(self, scratch, folder, pacs):
        self.scratch, self.folder, self.pacs = scratch, folder, pacs
        self.plan = dict
        self.n_kills, self._heard = 0, None
        self.unsent, self.acknowledged = [], []
        self.n_results = {}
        """For each study, how many results the PACS is to have in the end."""
        self.node = Launcher(scratch / "log")

    def log(self):
        return (self.scratch / "log").read_text()

    def scan(self, n_results=1, **attributes):
        """A new study's UID and files."""
        study_uid = f"1.2.3.{len(self.n_results) + 1}"
        self.n_results[study_uid] = n_results
        return study_uid, save_pet(self.scratch / study_uid, StudyInstanceUID=study_uid, **attributes)

    def try_to_send(self, files, port=PORT):
        """DCMTK's account of it. What it does not show as acknowledged stays in `unsent`."""
        sent = dcmtk("storescu", "-v", "-R", "127.0.0.1", port, *files, check=False)
        account = sent.stdout + sent.stderr
        parts = re.split(r"Sending file: (.*)", account)
        stored = {name for name, rest in zip(parts[1::2], parts[2::2], strict=True) if "Response (Success)" in rest}
        self.acknowledged += [path for path in files if str(path) in stored]
        self.unsent = [path for path in dict.fromkeys([*self.unsent, *files]) if str(path) not in stored]
        return account

    def until(self, find):
        """Keep the node running and the scanner sending until all is acknowledged and `find()` is true."""

        def step():
            if self.node.pid and (code := self.node.ended()) is not None:
                assert code == -signal.SIGKILL, self.log()[-6000:]
                self.n_kills += 1
                self.check_nothing_is_lost()
            if not self.node.pid:
                self.node.start("serve", self.folder, **self.plan())
            if self._heard != self.node.pid and not is_listening(PORT):
                return None
            self._heard = self.node.pid
            if self.unsent:
                self.try_to_send(self.unsent)
            return not self.unsent and find()

        return eventually(step, 300, lambda: f"{read_jobs(self.folder)}\n{self.log()[-6000:]}")

    def deliver(self, files):
        self.unsent += files
        self.until(lambda: True)

    def jobs(self):
        return read_jobs(self.folder, limit=5)

    def job(self, study_uid, *states):
        """The study's newest job, once it is in one of the states and the PACS have all that it lets out."""

        def find():
            jobs = [job for job in self.jobs() if job.inputs[0].study_uid == study_uid]
            if not jobs or jobs[-1].state not in states:
                return None
            owed = [one for one in jobs[-1].deliveries if not one.delivered or one.commitment == "requested"]
            return None if owed else jobs[-1]

        return self.until(find)

    def operate(self, action, job, *options):
        """An operator's command, under the same plan as the node, repeated for as long as it still applies."""
        self.node.kill()
        while action in read_jobs(self.folder, job.id)[0].can:
            self.node.start("jobs", action, self.folder, job.id, *options, **self.plan())
            assert self.node.ended(60) in (0, -signal.SIGKILL), self.log()[-6000:]

    def check_nothing_is_lost(self):
        """Each acknowledged object is in the spool with its content, and in the ledger."""
        if not self.acknowledged:
            return
        with closing(sqlite3.connect(f"file:{self.folder / 'ledger.sqlite'}?mode=ro", uri=True)) as db:
            listed = dict(db.execute("SELECT sop_instance_uid, sha256 FROM instances"))
        for path in self.acknowledged:
            sent = _read(path)
            assert sent.SOPInstanceUID in listed, f"{path} was acknowledged, and is not in the ledger"
            kept = self.folder / "spool" / f"{listed[sent.SOPInstanceUID]}.dcm"
            assert kept.exists(), f"{path} was acknowledged, and is not in the spool"
            assert _is_same(path, kept, kept.stat().st_mtime_ns), f"{path} was acknowledged, and has changed"

    def check_one_result_each(self):
        """A key has one job and one folder, and every copy that the PACS ever got is the object in that folder."""
        jobs = [job for job in read_jobs(self.folder) if job.key]
        assert len({job.key for job in jobs}) == len(jobs), "a key has two jobs"
        assert {str(path) for path in self.folder.glob("jobs/[!.]*")} == {job.folder for job in jobs}
        published = {one.SOPInstanceUID: one for one in map(dcmread, self.folder.glob("jobs/[!.]*/*/*.dcm"))}
        slices = defaultdict(set)
        for copy in map(_read, self.pacs.files()):
            assert copy == published.get(copy.SOPInstanceUID), "the PACS has an object of a second result"
            if "Scaled" in copy.SeriesDescription:
                slices[copy.StudyInstanceUID, copy.SeriesInstanceUID].add(copy.SOPInstanceUID)
        assert {len(uids) for uids in slices.values()} <= {N_SLICES}, "the PACS has a part of a result"
        assert Counter(study for study, _ in slices) == +Counter(self.n_results), "the PACS has other results"

    def check(self):
        self.check_nothing_is_lost()
        self.check_one_result_each()


@cache
def _is_same(sent, kept, version):
    return _read(sent) == dcmread(kept)


@contextmanager
def hospital_at(scratch, pacs, send_to=None, more_toml=""):
    """`pacs` is a storescp that keeps every copy under a name of its own."""
    folder = scratch / "node"
    folder.mkdir(exist_ok=True)
    send_to = json.dumps([one.address for one in send_to or [pacs]])
    (folder / "node.toml").write_text(_CONFIG.format(send_to=send_to, more=more_toml))
    hospital = Hospital(scratch, folder, pacs)
    with closing(hospital.node):
        yield hospital

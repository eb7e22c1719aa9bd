"""A node's parts with no sockets, threads or worker process, and a clock that the test moves."""

import shutil
from collections import defaultdict

from pydicom import dcmread

from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.node.catalogue import Catalogue
from sparsepet_clinical.node.config import load_config
from sparsepet_clinical.node.delivery import Courier
from sparsepet_clinical.node.intake import Intake
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.recovery import reconcile
from sparsepet_clinical.node.retention import Sweeper
from sparsepet_clinical.node.runner import Runner
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.node.status import read_jobs
from sparsepet_clinical.pipeline.failure import failure_of
from sparsepet_clinical.pipeline.run import run_job
from sparsepet_clinical.plugin.discovery import Installed
from tests.support.toy_plugins import TOY, TOY_RAW
from tests.support.wire import store_file

PACS = "PACS@pacs.invalid:104"
SEND = f'send_to = ["{PACS}"]\n'
REPORTS = {"report"}


class InlineWorker:
    """`meanwhile` is called between a job's run and its publication."""

    def __init__(self):
        self.n_runs, self.meanwhile = 0, lambda: None

    def run(self, job, out, progress, is_wanted):
        self.n_runs += 1
        try:
            run_job(job, out, progress)
            self.meanwhile()
        except Exception as error:
            return failure_of(error)
        return None

    def keep_warm(self):
        pass


class Inbox:
    """Stands for a destination's client. `refusal` gives the error for a series' first data set, or None."""

    def __init__(self):
        self.offered, self.stored, self.refusal = [], [], lambda dataset: None

    def send(self, files, progress):
        first = dcmread(files[0])
        self.offered.append(b"".join(path.read_bytes() for path in files))
        if error := self.refusal(first):
            raise error
        self.stored.append(first)

    def go_down(self):
        self.refusal = lambda dataset: PeerError("It does not answer.")

    def come_up(self):
        self.refusal = lambda dataset: None

    def kinds(self):
        """Which of the toy's images and of the reports it has."""
        names = ("Plain", "Scaled", "Extra")
        return {next((name for name in names if name in one.SeriesDescription), "report") for one in self.stored}


class Bench:
    """The fixture `bench` makes its couriers deliver to `inboxes`."""

    def __init__(self, folder):
        self.folder, self.now, self.ledger = folder, 0.0, None
        self.inboxes, self.worker = defaultdict(Inbox), InlineWorker()
        self.pacs = self.inboxes[PACS]

    def restart(self, toml=None, plugins=(TOY, TOY_RAW)):
        self.close()
        self.folder.mkdir(exist_ok=True)
        if toml is not None:
            (self.folder / "node.toml").write_text("limits.reserve_mb = 0\n" + toml)
        self.config, self.installed = load_config(self.folder), Installed({one.name: one for one in plugins}, {})
        self.ledger = Ledger(self.folder)
        self.spool = Spool(self.folder, Catalogue(self.ledger), self.config.limits)
        reconcile(self.config, self.ledger, self.spool)
        self.intake = Intake(self.config, plugins, self.ledger, self.spool, self.clock)
        self.runner = Runner(self.config, self.installed, self.ledger, self.spool, self.worker)
        self.couriers = [Courier(self.config, to, self.ledger, self.clock) for to in self.config.destinations]
        self.sweeper = Sweeper(self.config.retention, self.ledger, self.spool, self.clock)

    def lose_ledger(self, *, with_receipts=False):
        self.close()
        (self.folder / "ledger.sqlite").unlink()
        if with_receipts:
            shutil.rmtree(self.folder / "receipts")

    def close(self):
        if self.ledger:
            self.ledger.close()

    def clock(self):
        return self.now

    def receive(self, files, sender="A@127.0.0.1", called="SPARSEPET"):
        for path in files:
            store_file(self.spool, path, sender, called)
        return self.after(0)

    def after(self, seconds):
        """The state and the roles of each job."""
        self.now += seconds
        self.intake.step()
        return [(job.state, *(one.role for one in job.inputs)) for job in self.jobs()]

    def work(self):
        """Let every wait pass, run what is ready and deliver what is due. Gives the jobs' states."""
        self.after(0)
        self.after(1000)
        while self.runner.step() == 0:
            pass
        for courier in self.couriers:
            while courier.step() == 0:
                pass
        return [job.state for job in self.jobs()]

    def sweep(self, seconds):
        """Let the node run for so long."""
        end = self.now + seconds
        while self.now < end:
            self.now += self.sweeper.step()

    def jobs(self):
        return read_jobs(self.folder)

    def write(self, statement):
        with self.ledger.transaction() as db:
            db.execute(statement)

from contextlib import closing

import pytest
from pydicom import dcmread
from pynetdicom.dsutils import split_dataset

from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.intake import Intake
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.spool import Announced, Spool
from sparsepet_clinical.node.status import read_jobs
from tests.support.toy_plugins import TOY, TOY_RAW


class Bench:
    """A node's ledger, spool and intake, with no sockets or threads and a clock that the test moves."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.now = folder, 0.0
        self.ledger = Ledger(folder)
        self.restart()

    def restart(self, plugins=(TOY, TOY_RAW), **settings):
        self.spool = Spool(self.folder, self.ledger)
        config = NodeConfig(quiet_s=10, optional_wait_s=60, **settings)
        self.intake = Intake(config, plugins, self.ledger, self.spool, lambda: self.now)

    def receive(self, files):
        for path in files:
            dataset, (_, offset), data = dcmread(path), split_dataset(path), path.read_bytes()
            self.spool.store(
                data[:offset], data[offset:], Announced(dataset.SOPClassUID, dataset.SOPInstanceUID, "A@h")
            )
        return self.after(0)

    def after(self, seconds):
        """The state and the roles of each job."""
        self.now += seconds
        self.intake.step()
        return [(job.state, *(one.role for one in job.inputs)) for job in self.jobs()]

    def jobs(self):
        return read_jobs(self.folder)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path / "node")
    with closing(bench.ledger):
        yield bench

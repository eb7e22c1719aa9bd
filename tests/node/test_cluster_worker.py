"""A real node whose jobs run on a real scheduler and worker."""

import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from pydicom import dcmread

from sparsepet_clinical.node.status import read_jobs
from sparsepet_clinical.qa.record import read_record
from tests.support.cli import run
from tests.support.cluster import blind_to, dask_cluster, has_ended, held_at, tiny_site  # noqa: F401
from tests.support.node import eventually, serving
from tests.support.toy_site import save_pet

pytestmark = pytest.mark.usefixtures("tiny_site")

PATIENT = {"PatientName": "Quixote^Alonso", "PatientID": "MRN4711"}


@pytest.fixture
def shared():
    """On another filesystem than the node's folder, as shared storage is."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        yield Path(name)


def test_progress_cancel_and_retry_work_and_a_lost_scheduler_loses_nothing(tmp_path, shared):
    (latch := tmp_path / "latch").mkdir()
    with dask_cluster(tmp_path / "dask") as cluster:
        settings = f"""scheduler = "{cluster.address}"
            job_attempts = 1
            cluster.shared = "{shared}"
            plugins.tiny = {{ latch = "{latch}", gain = "models/gain" }}
        """
        with serving(tmp_path, settings, files={"models/gain": "1.25"}) as node:

            def reason():
                return "".join(job.reason for job in read_jobs(node.folder)[:1])

            node.send(save_pet(tmp_path / "pet", **PATIENT))
            eventually(lambda: "has no workers" in reason(), context=reason)
            # The worker cannot see the node's folder, and so neither its ledger.
            hidden = blind_to(node.folder)
            cluster.start_worker("first", prefix=hidden)
            [pid] = held_at(latch)
            eventually(lambda: reason() == "Scaling: 1 of 2", context=reason)

            run("jobs", "cancel", node.folder, 1)
            eventually(lambda: has_ended(pid) and not any(shared.iterdir()))
            run("jobs", "retry", node.folder, 1)
            pid = held_at(latch, 2)[-1]

            cluster.processes["scheduler"].terminate()  # It sends its workers away first, which looks like a crash.
            eventually(lambda: has_ended(pid) and "No scheduler answers" in reason(), context=reason)
            cluster.kill("scheduler")
            shutil.rmtree(latch)
            cluster.start_scheduler()
            cluster.start_worker("second", prefix=hidden)
            [job] = node.wait_for_jobs(1, 120)
            assert (job.state, read_record(Path(job.folder)).metrics[0].value) == ("done", 1.25)
            assert sorted(dcmread(path).Modality for path in node.pacs.received).count("PT") == 6

            node.send(save_pet(tmp_path / "bad", SeriesDescription="poison", StudyInstanceUID="1.2.9", **PATIENT))
            assert node.wait_for_jobs(2)[1].reason.endswith("cannot read ***^***")
            assert node.stop(signal.SIGTERM) == 0
    assert "Jobs wait. No scheduler answers" in node.log()
    assert not any(word in node.log() + cluster.logs() for word in ("Quixote", "MRN4711", "withheld"))
    assert list(shared.iterdir()) == []

import itertools
import os
import time
from contextlib import closing

import pytest

from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.worker import Worker
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.progress_file import ProgressFile
from sparsepet_clinical.qa.record import read_record
from tests.support.dicom_files import only_series
from tests.support.toy_plugins import TOY, ToySettings
from tests.support.toy_site import save_pet

pytestmark = pytest.mark.usefixtures("toy_site")


def test_a_hang_or_a_hog_costs_only_its_job_and_a_sound_worker_stays_warm(tmp_path, monkeypatch):
    save_pet(tmp_path / "pet")
    inputs, latch = {"pet": only_series(tmp_path / "pet")}, tmp_path / "latch"
    monotonic, days = time.monotonic, itertools.count()
    monkeypatch.setattr(time, "time", lambda: 2e9 + 86_400 * next(days))  # The wall clock counts for nothing.
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 600 * latch.exists())

    def run(**settings):
        job = make_job(TOY, ToySettings(**settings), inputs)
        failure = worker.run(job, tmp_path / "out", ProgressFile(tmp_path), lambda: True)
        return failure.reason if failure else read_record(tmp_path / "out" / job.name).details["pid"]

    with closing(Worker(NodeConfig(job_limit_s=500, job_memory_mb=550), tmp_path)) as worker:
        assert "longer than job_limit_s, 500 s" in run(latch=latch)
        with pytest.raises(ProcessLookupError):
            os.kill(int(latch.read_text()), 0)
        first = run(gain=1.1)
        assert "ValueError" in run(fault="raise")
        assert run(gain=1.2) == first != os.getpid()
        [temporary] = tmp_path.glob(".partial-worker-*")
        assert "more memory than job_memory_mb, 550 MB" in run(fault="hog")
        assert not temporary.exists()


def test_a_job_that_the_node_can_no_longer_watch_is_stopped(tmp_path):
    save_pet(tmp_path / "pet")
    latch = tmp_path / "latch"
    job = make_job(TOY, ToySettings(latch=latch), {"pet": only_series(tmp_path / "pet")})
    with closing(Worker(NodeConfig(), tmp_path)) as worker:
        with pytest.raises(ZeroDivisionError):
            worker.run(job, tmp_path / "out", ProgressFile(tmp_path), lambda: 1 / (not latch.exists()))
        with pytest.raises(ProcessLookupError):
            os.kill(int(latch.read_text()), 0)

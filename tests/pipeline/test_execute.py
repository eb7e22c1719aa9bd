"""The short form of benchmarks/batch.py, and what a batch holds on to."""

import gc

import pytest

from benchmarks.batch import interrupted_and_resumed, write_studies
from sparsepet_clinical.pipeline.batch import Batch, process_each
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.qa.record import QaRecord
from tests.support.cluster import dask_cluster, tiny_site  # noqa: F401

pytestmark = pytest.mark.usefixtures("tiny_site")


def test_a_killed_batch_resumes_in_flat_memory_here_and_on_a_cluster(tmp_path):
    write_studies(tmp_path / "in", 20)
    with dask_cluster(tmp_path / "dask") as cluster:
        cluster.start_worker("one")
        assert interrupted_and_resumed(tmp_path / "in", tmp_path / "local").growth_mb() < 15
        cluster.await_workers("one")
        pids = [process.pid for process in cluster.processes.values()]
        assert interrupted_and_resumed(tmp_path / "in", tmp_path / "remote", cluster.options(), pids).growth_mb() < 15
    assert (tmp_path / "local/batch.csv").read_bytes() == (tmp_path / "remote/batch.csv").read_bytes()

    def n_records():
        gc.collect()
        return sum(type(one) is QaRecord for one in gc.get_objects())

    before = n_records()
    outcomes = process_each(Batch(paths=[tmp_path / "in"], out=tmp_path / "local"), no_progress)
    assert all(next(outcomes).skipped for _ in range(19))
    assert n_records() <= before + 1
    outcomes.close()

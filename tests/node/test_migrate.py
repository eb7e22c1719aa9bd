"""The folder in node-0.1.0.tar.xz was written by release 0.1.0's `init` and `serve`, with a toy plugin and model.

Its jobs are: held by QA; done and delivered; done and owed to a dead PACS; short of a slice; failed by a conflict.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from sparsepet_clinical.node.folder import sole_use
from sparsepet_clinical.node.status import read_audit, read_summary, read_untaken
from tests.support.cli import error_of, run

RELEASED_KEYS = {"id", "plugin", "state", "verdict", "reason", "key", "folder", "created", "updated"}


@pytest.fixture
def released(bench):
    bench.close()
    shutil.rmtree(bench.folder)
    with tarfile.open(Path(__file__).with_name("node-0.1.0.tar.xz")) as archive:
        archive.extractall(bench.folder.parent, filter="data")
    with (bench.folder / "node.toml").open("a") as file:
        file.write("[limits]\nreserve_mb = 0\n")
    return bench.inboxes["PACS@127.0.0.1:11104"]


def test_a_released_node_opens_whole_and_goes_on(bench, released, tmp_path):
    with sole_use(bench.folder):
        assert "Another node is running" in error_of("jobs", "list", bench.folder)
    listed = json.loads(run("jobs", "list", bench.folder, "--json").stdout)
    assert [job["state"] for job in listed] == ["held", "done", "done", "waiting", "waiting"]
    assert set(listed[1]) > RELEASED_KEYS
    assert [(one["role"], one["study_uid"], one["n_instances"], one["n_expected"]) for one in listed[1]["inputs"]] == [
        ("pet", "1.2.2", 3, 3),
        ("t1", "1.2.2", 3, None),
    ]
    assert listed[1]["deliveries"][0].items() >= {"delivered": True, "n_attempts": 1, "reason": ""}.items()

    bench.restart()
    spooled = shutil.copytree(bench.folder / "spool", tmp_path / "again")
    assert read_summary(bench.folder).n_bytes == sum(path.stat().st_size for path in spooled.iterdir())
    assert (bench.work(), released.kinds()) == (["held", "done", "held", "waiting", "waiting"], {"Plain"})
    assert [job.held_for for job in bench.jobs()] == [["qa", "model"], [], ["model"], [], ["conflict"]]
    assert "it is not pet" in read_untaken(bench.folder)[0].reason
    assert {entry.actor for entry in read_audit(bench.folder, 1000)} > {"SCANNER@127.0.0.1", "PACS@127.0.0.1:11104"}

    bench.receive(sorted(spooled.iterdir()))
    run("accept", bench.folder, "toy")
    run("jobs", "release", bench.folder, 1, "--reason", "Looked at")
    run("jobs", "choose", bench.folder, 5, "--keep", "last")
    assert (bench.work(), bench.worker.n_runs) == (["done", "done", "done", "waiting", "done"], 1)
    assert sorted(one.StudyInstanceUID for one in released.stored) == ["1.2.1"] + ["1.2.3"] * 2 + ["1.2.5"] * 5


def test_a_released_folder_that_has_lost_its_ledger_keeps_its_results(bench, released):
    (bench.folder / "ledger.sqlite").unlink()
    bench.restart()
    assert (bench.work(), bench.worker.n_runs) == (["held"] * 3 + ["waiting"] * 2, 0)
    assert released.kinds() == {"Plain"}

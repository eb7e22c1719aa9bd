import errno
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from pydicom import dcmread

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node import attempts, recovery, states
from sparsepet_clinical.node.folder import network_filesystem
from sparsepet_clinical.node.states import JobState
from tests.support.bench import PACS, SEND
from tests.support.cli import error_of, run
from tests.support.dicom_files import change, pet_slices, save
from tests.support.toy_plugins import toy_model
from tests.support.toy_site import save_pet, save_t1

CHANGED = f"{SEND}[plugins.toy]\ngain = 1.2"


class Killed(BaseException):
    pass


def raising(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize("with_receipts", [False, True])
def test_a_lost_ledger_is_rebuilt_without_second_results_or_releases(bench, tmp_path, with_receipts):
    slices = pet_slices(NumberOfSlices=6)
    bench.receive(save(slices, tmp_path / "done") + save_t1(tmp_path / "t1"))
    bench.work()
    bench.restart(f"{SEND}[plugins.toy]\ngain = 4")
    bench.receive(save(change(slices, PatientID="P2"), tmp_path / "same UIDs"))
    bench.work()
    bench.restart(f"{SEND}[plugins.toy]\nmodel = '{toy_model(tmp_path / 'model')}'")
    bench.receive(save_pet(tmp_path / "unaccepted", StudyInstanceUID="1.3"))
    bench.work()
    bench.receive(save_pet(tmp_path / "not yet run", StudyInstanceUID="1.4"))
    before, sent = bench.jobs()[:3], list(bench.pacs.offered)
    bench.lose_ledger(with_receipts=with_receipts)
    assert run("jobs", "list", bench.folder).exit_code == 0
    bench.restart(CHANGED)
    bench.restart()
    assert (sorted(bench.work()), bench.worker.n_runs) == (["done", "done", "held", "held"], 4)
    assert {(job.key, job.state, *job.held_for) for job in before} < {
        (job.key, job.state, *job.held_for) for job in bench.jobs()
    }
    again = bench.pacs.offered[len(sent) :]
    assert (len(again), len(set(again) - set(sent))) == (5 + len(sent) * with_receipts, 5)


def test_a_lost_ledger_revives_nothing_that_was_cancelled_or_superseded(bench, tmp_path):
    bench.pacs.go_down()
    pet = save_pet(tmp_path / "late", NumberOfSlices=None)
    for part in (pet[:5], pet[5:]):
        bench.receive(part)
        bench.work()
    bench.receive(save_pet(tmp_path / "cancelled", StudyInstanceUID="1.2"))
    run("jobs", "cancel", bench.folder, 3)
    bench.lose_ledger()
    bench.pacs.come_up()
    bench.restart(CHANGED)
    assert (sorted(bench.work()), bench.worker.n_runs) == (["cancelled", "done", "superseded"], 2)
    assert len(bench.pacs.stored) == 5


def test_a_lost_ledger_asks_again_about_a_conflict_and_the_same_choice_runs_nothing(bench, tmp_path):
    slices = pet_slices(NumberOfSlices=6)
    bench.receive(save(slices, tmp_path / "a") + save(change(slices, PatientWeight=80), tmp_path / "b"))
    bench.work()
    run("jobs", "choose", bench.folder, 1, "--keep", "last")
    bench.work()
    bench.lose_ledger()
    bench.restart(CHANGED)
    assert bench.work() == ["done", "waiting"]
    run("jobs", "choose", bench.folder, 2, "--keep", "last")
    assert (bench.work(), bench.worker.n_runs) == (["done", "superseded"], 1)


def test_a_kill_between_publishing_and_recording_gives_one_result(bench, tmp_path, monkeypatch):
    bench.receive(save_pet(tmp_path / "pet"))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(attempts, "succeed", raising(Killed))
        bench.work()
    bench.restart(CHANGED)
    assert (bench.work(), bench.worker.n_runs, len(list(bench.folder.glob("jobs/*")))) == (["done"], 1, 1)


def test_kills_of_the_node_are_bounded_but_a_full_disk_is_not_the_jobs_fault(bench, tmp_path, monkeypatch):
    bench.restart(f"{SEND}job_attempts = 2")
    bench.receive(save_pet(tmp_path / "pet"))
    bench.worker.meanwhile = raising(OSError(errno.ENOSPC, "No space left"))
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=4096))
        for _ in range(2):
            assert (bench.work(), bench.jobs()[0].n_attempts, bench.worker.n_runs) == (["queued"], 0, 1)
    bench.worker.meanwhile = raising(Killed)
    for _ in range(2):
        bench.restart()
        with pytest.raises(Killed):
            bench.work()
    bench.restart()
    assert bench.work() == ["failed"]
    assert bench.jobs()[0].reason == "The node stopped while it ran. It was tried 2 times."
    assert list(bench.folder.glob("jobs/*")) == []


def test_a_job_too_large_for_the_disk_fails_and_lets_the_next_run(bench, tmp_path):
    bench.restart(SEND)
    bench.receive(save_pet(tmp_path / "large"))
    bench.worker.meanwhile = raising(OSError(errno.ENOSPC, "No space left"))
    assert (bench.work(), bench.worker.n_runs) == (["failed"], 3)
    assert bench.jobs()[0].reason.endswith("the job needs more room than there is. It was tried 3 times.")
    bench.worker.meanwhile = lambda: None
    bench.receive(save_pet(tmp_path / "small"))
    assert bench.work() == ["failed", "done"]


def test_a_result_waits_for_a_ledger_that_cannot_be_written(bench, tmp_path, monkeypatch):
    bench.receive(save_pet(tmp_path / "pet"))
    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
        patch.setattr(attempts, "let_out", raising(sqlite3.OperationalError("database or disk is full")))
        bench.work()
    assert (bench.work(), bench.worker.n_runs, len(bench.pacs.stored)) == (["done"], 1, 5)


def test_a_missing_object_is_reported_and_sending_it_again_mends_the_job(bench, tmp_path, caplog):
    pet = save_pet(tmp_path / "pet")
    bench.receive(pet)
    [[lost, _]] = bench.ledger.rows("SELECT sha256, max(sop_instance_uid) FROM instances")
    bench.spool.path(lost).unlink()
    bench.restart()
    assert "1 objects are missing" in caplog.text
    assert bench.work() == ["failed"]
    for path in sorted(pet, key=lambda path: dcmread(path).SOPInstanceUID):  # The node looks before the last is back.
        bench.receive([path])
    assert (bench.work()[-1], len(bench.pacs.stored)) == ("done", 5)


def test_a_job_cannot_skip_a_state(bench, tmp_path):
    bench.receive(save_pet(tmp_path / "pet"))
    with pytest.raises(ValueError, match="from waiting to done"), bench.ledger.transaction() as db:
        states.move(db, 1, JobState.DONE)


def test_a_damaged_or_newer_ledger_is_refused_and_left_as_it_is(bench):
    bench.close()
    path = bench.folder / "ledger.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "format version 99" in error_of("jobs", "list", bench.folder)
    path.write_bytes(b"junk" * 2000)
    with pytest.raises(InputError, match="Move it away, and `serve` rebuilds it"):
        bench.restart()
    assert path.read_bytes() == b"junk" * 2000


def test_a_network_filesystem_is_refused(tmp_path, monkeypatch):
    mounts = [("/", "ext4"), (tmp_path / "a", "autofs"), (tmp_path / "a", "nfs4"), (tmp_path / "a/local", "xfs")]
    listed = [SimpleNamespace(mountpoint=str(point), fstype=kind) for point, kind in mounts]
    (tmp_path / "link").symlink_to(tmp_path / "a")
    assert network_filesystem(tmp_path) is None
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    found = [network_filesystem(tmp_path / name) for name in ("a/node", "link", "a/local", "ab")]
    assert found == ["nfs4", "nfs4", None, None]
    assert "network filesystem (nfs4)" in error_of("init", tmp_path / "a/node")


def test_a_rebuild_that_is_cut_short_forgets_no_cancellation(bench, tmp_path, monkeypatch):
    bench.restart(f"{SEND}routes = [{{plugin = 'toy', called = 'QA', settings.gain = 4}}, {{plugin = 'toy'}}]")
    pet = save_pet(tmp_path / "pet")
    bench.receive(pet, called="QA")
    bench.work()
    bench.receive(pet)
    run("jobs", "cancel", bench.folder, 2)
    bench.lose_ledger()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(recovery, "redirect_unlisted", raising(Killed))
        bench.restart()
    bench.restart()
    assert [job.state for job in bench.jobs()] == ["held", "cancelled"]


def test_a_rebuild_does_not_redo_a_job_for_one_of_two_equal_series(bench, tmp_path):
    bench.restart(f"{SEND}[plugins.toy]\ngain = 4")
    bench.receive(save_t1(tmp_path / "t1") + save_t1(tmp_path / "equal"))
    bench.after(10)
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.lose_ledger()
    bench.restart()
    assert (bench.work(), bench.worker.n_runs) == (["held"], 1)


def test_a_result_that_was_lost_with_the_ledger_does_not_pass_for_delivered(bench, tmp_path):
    bench.restart(f'send_to = ["{PACS}", "OTHER@other.invalid:104"]')
    bench.pacs.go_down()
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.lose_ledger()
    shutil.rmtree(bench.folder / "jobs")
    bench.restart()
    bench.work()
    outcomes = {one.destination == PACS: (one.delivered, bool(one.reason)) for one in bench.jobs()[0].deliveries}
    assert outcomes == {True: (False, True), False: (True, False)}

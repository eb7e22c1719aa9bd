"""Holds, and what operators do about them."""

import json
import os
from dataclasses import replace

import pytest

from sparsepet_clinical.models.manifest import file_sha256
from sparsepet_clinical.node.status import read_audit, read_awaited_models
from tests.support import toy_plugins
from tests.support.bench import SEND
from tests.support.cli import error_of, run
from tests.support.dicom_files import change, mr_slices, pet_slices, save
from tests.support.toy_plugins import toy_model
from tests.support.toy_site import save_pet

ALL = {"Plain", "Scaled", "Extra", "report"}
UNLEARNED = {"Plain", "report"}


def learned(model, gain=1):
    return f"{SEND}[plugins.toy]\nmodel = '{model}'\ngain = {gain}"


def test_a_learned_image_waits_for_that_very_model_to_be_accepted(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "physicist")
    old, new = toy_model(tmp_path / "old"), toy_model(tmp_path / "new", "2")
    sha256 = file_sha256(old / "manifest.json")
    assert "uses no model" in error_of("accept", bench.folder, "toy")
    bench.restart(learned(old))
    bench.receive(save_pet(tmp_path / "pet"))
    assert (bench.work(), bench.pacs.kinds()) == (["held"], UNLEARNED)
    assert [(one.sha256, one.n_jobs) for one in read_awaited_models(bench.folder)] == [(sha256, 1)]
    assert "run `accept` for toy" in error_of("jobs", "release", bench.folder, 1, "--reason", "Fine")
    run("jobs", "retry", bench.folder, 1)
    bench.restart(learned(new))
    assert f"--sha256 {sha256[:12]}" in run("accept", bench.folder, "toy").stdout
    assert (bench.work(), bench.pacs.kinds()) == (["held"], UNLEARNED)
    assert "Say which" in error_of("accept", bench.folder, "toy", "--sha256", "")
    bench.pacs.stored.clear()
    run("accept", bench.folder, "toy", "--sha256", sha256[:12].upper())
    assert (bench.work(), bench.pacs.kinds(), bench.worker.n_runs) == (["done"], ALL - UNLEARNED, 1)
    bench.receive(save_pet(tmp_path / "next"))
    assert bench.work() == ["done", "done"]
    entry = [entry for entry in read_audit(bench.folder) if entry.action == "accept"][-1]
    assert (entry.actor, entry.detail) == ("physicist", f"model {sha256} of toy")


@pytest.mark.parametrize("order", [1, -1])
def test_an_image_that_failed_qa_needs_both_a_release_and_an_accepted_model(bench, tmp_path, order, caplog):
    caplog.set_level("INFO")
    bench.restart(learned(toy_model(tmp_path / "model"), gain=4))
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    assert bench.jobs()[0].held_for == ["qa", "model"]
    assert "needs a reason" in error_of("jobs", "release", bench.folder, 1, "--reason", " ")
    commands = [("accept", bench.folder, "toy"), ("jobs", "release", bench.folder, 1, "--reason", "Quixote moved")]
    first, second = commands[::order]
    assert run(*first).exit_code == 0
    assert (bench.work(), bench.pacs.kinds()) == (["held"], UNLEARNED)
    run(*second)
    assert (bench.work(), bench.pacs.kinds(), len(bench.pacs.stored)) == (["done"], ALL, 5)
    assert "Quixote moved" in run("jobs", "show", bench.folder, 1).stdout
    assert "Quixote" not in caplog.text
    assert json.loads(next(bench.folder.glob("jobs/*/qa.json")).read_text())["release"]["reason"] == "Quixote moved"
    assert "is done" in error_of("jobs", "release", bench.folder, 1, "--reason", "Again")
    assert "delivered already" in error_of("jobs", "cancel", bench.folder, 1)


def test_a_plugins_warning_reaches_neither_log_nor_audit_trail(bench, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    plain = toy_plugins.run_images
    monkeypatch.setattr(
        toy_plugins, "run_images", lambda *given: replace(plain(*given), warnings=("Quixote.s is odd",))
    )
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    assert ("Quixote" in bench.jobs()[0].reason, "Verdict: warn" in caplog.text) == (True, True)
    assert "Quixote" not in caplog.text + str(read_audit(bench.folder))


def test_the_sites_limits_decide_the_verdict(bench, tmp_path):
    bench.restart(f"{SEND}[qa.toy]\ngain = {{ fail_above = 0.5 }}")
    bench.receive(save_pet(tmp_path / "pet"))
    assert (bench.work(), bench.pacs.kinds()) == (["held"], UNLEARNED)


def test_a_failed_job_is_retried_under_the_mended_settings(bench, tmp_path):
    bench.restart(f"{SEND}[plugins.toy]\nfault = 'raise'")
    bench.receive(save_pet(tmp_path / "pet"))
    assert bench.work() == bench.work() == ["failed"]
    bench.restart(SEND)
    run("jobs", "retry", bench.folder, 1)
    assert (bench.work(), bench.worker.n_runs) == (["done"], 2)
    assert "has no job 7" in error_of("jobs", "retry", bench.folder, 7)


def test_a_cancelled_job_stays_so_whatever_else_comes_until_it_is_retried(bench, tmp_path):
    pet = save_pet(tmp_path / "pet")
    bench.receive(pet)
    run("jobs", "cancel", bench.folder, 1, "--reason", "Wrong\npatient")
    bench.receive(pet + save(mr_slices(SeriesDescription="t1_mprage"), tmp_path / "t1"))
    assert (bench.work(), bench.worker.n_runs) == (["cancelled"], 0)
    assert "is cancelled already" in error_of("jobs", "cancel", bench.folder, 1)
    run("jobs", "retry", bench.folder, 1)
    bench.pacs.go_down()
    assert (bench.work(), len(bench.jobs()[0].inputs)) == (["done"], 2)
    run("jobs", "cancel", bench.folder, 1)
    bench.pacs.come_up()
    assert (bench.work(), bench.pacs.stored) == (["cancelled"], [])
    run("jobs", "retry", bench.folder, 1)
    assert (bench.work(), bench.pacs.kinds(), bench.worker.n_runs) == (["done"], ALL, 1)


@pytest.mark.parametrize(("keep", "weight"), [("first", 70), ("last", 80)])
def test_a_conflict_holds_the_job_until_an_operator_chooses(bench, tmp_path, keep, weight):
    slices = pet_slices(NumberOfSlices=6)
    files = save(slices, tmp_path / "a") + save(change(slices, PatientWeight=80), tmp_path / "b")
    bench.receive(files)
    assert bench.work() == ["waiting"]
    shown = run("jobs", "show", bench.folder, 1).stdout
    assert "in 6 instances. In one of them: PatientWeight is 70.0 in the first and 80.0 in the last" in shown
    run("jobs", "choose", bench.folder, 1, "--keep", keep)
    bench.receive(files)
    assert (bench.work(), {one.PatientWeight for one in bench.pacs.stored}) == (["done"], {weight})
    assert len(list(bench.folder.glob("spool/*"))) == 12
    assert "no conflicting copies" in error_of("jobs", "choose", bench.folder, 1, "--keep", keep)


def test_a_conflict_in_an_optional_series_holds_the_job_too(bench, tmp_path):
    t1 = mr_slices(SeriesDescription="t1_mprage")
    bench.receive(save(t1, tmp_path / "a") + save(change(t1, EchoTime=3), tmp_path / "b") + save_pet(tmp_path / "pet"))
    assert bench.work() == ["waiting"]
    assert "in its t1 series" in bench.jobs()[0].reason


@pytest.mark.parametrize(("keep", "states"), [("first", ["done", "superseded"]), ("last", ["superseded", "done"])])
def test_a_conflict_stops_a_result_that_has_not_gone_out(bench, tmp_path, keep, states):
    slices = pet_slices(NumberOfSlices=6)
    bench.pacs.go_down()
    bench.receive(save(slices, tmp_path / "a"))
    bench.work()
    bench.receive(save(change(slices, PatientWeight=80), tmp_path / "b"))
    bench.pacs.come_up()
    assert (bench.work(), bench.pacs.stored) == (["done", "waiting"], [])
    assert "`jobs choose`" in bench.jobs()[0].reason
    run("jobs", "choose", bench.folder, 2, "--keep", keep)
    assert bench.work() == states
    assert [one.PatientWeight for one in bench.pacs.stored] == [70 if keep == "first" else 80] * 5


def test_root_may_look_at_another_users_node_but_leaves_no_file_that_it_could_not_read(bench, tmp_path, monkeypatch):
    bench.receive(save_pet(tmp_path / "pet"))
    if os.geteuid() == 0:
        os.chown(bench.folder / "ledger.sqlite", 4711, 4711)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert "sudo -u" in error_of("jobs", "cancel", bench.folder, 1)
    assert (bench.after(0), (bench.folder / "receipts").exists()) == ([("waiting", "pet")], False)

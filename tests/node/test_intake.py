import json
import time
from dataclasses import replace

from pydicom import dcmread, uid

from sparsepet_clinical.dicom.raw_pack import write_container
from sparsepet_clinical.plugin import Role, Scope, SeriesKind
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.tomography.scan_info import ScanInfo
from tests.support.cli import run
from tests.support.dicom_files import add_private, change, item, mr_slices, pet_slices, save
from tests.support.toy_plugins import TOY, takes
from tests.support.toy_site import save_pet, save_t1


def test_a_job_waits_for_optional_series_and_then_goes_without(bench, tmp_path):
    assert bench.receive(save_pet(tmp_path / "pet")) == [("waiting", "pet")]
    assert bench.jobs()[0].reason == "Waiting a while for optional series: t1."
    assert bench.intake.step() == 60
    assert bench.after(59) == [("waiting", "pet")]
    assert bench.after(1) == [("queued", "pet")]
    assert bench.intake.step() is None


def test_a_study_in_pieces_twice_and_across_a_restart_is_one_job(bench, tmp_path):
    pet, t1 = save_pet(tmp_path / "pet"), save_t1(tmp_path / "t1")
    bench.receive(pet[:2])
    assert bench.after(500) == [("waiting", "pet")]
    bench.receive(t1[3:])
    bench.restart()
    bench.receive(pet[1:] + t1[:3])
    assert bench.after(9) == [("waiting", "pet")]
    assert bench.after(1) == [("queued", "pet", "t1")]
    bench.write("UPDATE jobs SET state = 'done'")
    bench.receive(pet + t1)
    assert bench.after(500) == [("done", "pet", "t1")]
    assert len(list(bench.folder.glob("spool/*"))) == 12


def test_the_wait_for_optional_series_survives_a_restart(bench, tmp_path):
    bench.receive(save_pet(tmp_path / "pet"))
    bench.restart()
    assert bench.after(0) == [("waiting", "pet")]
    assert bench.after(60) == [("queued", "pet")]


def test_a_series_without_a_count_needs_a_quiet_time_that_each_instance_restarts(bench, tmp_path):
    pet = save_pet(tmp_path / "pet", NumberOfSlices=None)
    bench.receive(pet[:3])
    assert bench.after(9) == []
    bench.receive(pet[3:])
    assert bench.after(9) == []
    assert bench.after(1) == [("waiting", "pet")]


def test_a_late_series_makes_a_second_job_but_an_unrelated_one_does_not(bench, tmp_path):
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.receive(save_t1(tmp_path / "other", PatientID="P2"))
    assert bench.after(100) == [("done", "pet")]
    bench.receive(save_t1(tmp_path / "t1"))
    assert bench.after(10) == [("done", "pet"), ("queued", "pet", "t1")]


def test_two_patients_under_the_same_uids_never_mix(bench, tmp_path):
    slices = pet_slices(NumberOfSlices=6)
    first, second = save(slices, tmp_path / "a"), save(change(slices, PatientID="P2"), tmp_path / "b")
    bench.receive([path for pair in zip(first, second, strict=True) for path in pair])
    bench.receive(save_t1(tmp_path / "t1", PatientID="P2"))
    assert bench.after(60) == [("queued", "pet"), ("queued", "pet", "t1")]


def test_an_incomplete_container_shows_what_it_waits_for(bench, tmp_path):
    (tmp_path / "data").write_bytes(bytes(range(200)))
    identity = item(PatientID="1")
    chunks = write_container([tmp_path / "data"], tmp_path / "in", identity, ScanInfo(), no_progress, chunk_bytes=120)
    bench.receive(chunks[::2])
    assert bench.after(1) == bench.after(1e6) == [("waiting", "raw")]
    assert "missing chunk 2 (of 3)" in bench.jobs()[0].reason
    assert bench.receive(chunks) == [("queued", "raw")]


def test_a_copy_without_vrs_is_a_duplicate_but_other_content_is_kept_and_stops_the_job(bench, tmp_path):
    slices = add_private(pet_slices(NumberOfSlices=6), "MAKER", 0x00111001, "DS", "1.5")
    bench.receive(save(slices, tmp_path / "a"))
    assert bench.receive(save(slices, tmp_path / "b", uid.ImplicitVRLittleEndian)) == [("waiting", "pet")]
    assert len(list(bench.folder.glob("spool/*"))) == 6
    bench.receive(save(change(slices, PatientWeight=80), tmp_path / "c")[:1])
    assert bench.work() == ["waiting"]
    assert "Different objects came under one instance UID" in bench.jobs()[0].reason
    assert len(list(bench.folder.glob("spool/*"))) == 7


def test_a_scanner_series_from_another_study_releases_a_waiting_job(bench, tmp_path):
    bench.restart(plugins=[replace(TOY, roles=(TOY.roles[0], Role("norm", takes(SeriesKind.T1), scope=Scope.SCANNER)))])
    scanner = {"Manufacturer": "M", "ManufacturerModelName": "N", "DeviceSerialNumber": "7"}
    bench.receive(save_pet(tmp_path / "pet", **scanner))
    assert bench.after(100) == [("waiting", "pet")]
    daily = {"PatientID": "QC", "StudyInstanceUID": "1.2.9", "SeriesDate": "20250301", "SeriesTime": "060000"}
    bench.receive(save_t1(tmp_path / "norm", **scanner, **daily))
    assert bench.after(10) == [("queued", "pet", "norm")]


def test_the_sites_series_kinds_are_applied(bench, tmp_path):
    bench.restart('series_kinds = { "*mprage" = "other" }')
    bench.receive(save_pet(tmp_path / "pet") + save_t1(tmp_path / "t1"))
    assert bench.after(60) == [("queued", "pet")]


def test_a_plugin_whose_objection_raises_holds_up_no_other(bench, tmp_path):
    faulty = (Role("pet", lambda header: 1 / 0), Role("norm", lambda header: 1 / 0, scope=Scope.SCANNER))
    bench.restart(plugins=[replace(TOY, name="faulty", roles=faulty), TOY])
    assert bench.receive(save_pet(tmp_path / "pet")) == [("waiting", "pet")]


def test_starting_removes_the_nodes_own_drafts_and_nothing_of_the_users(bench, tmp_path):
    theirs = save_pet(bench.folder / "incoming")
    (bench.folder / "incoming/.partial-cut").touch()
    bench.restart()
    assert sorted((bench.folder / "incoming").iterdir()) == sorted(theirs)


def test_a_series_past_its_count_gets_the_whole_quiet_time(bench, tmp_path):
    """Some scanners count the slices of one bed."""
    pet = save_pet(tmp_path / "pet", NumberOfSlices=2)
    bench.receive(pet[:3])
    assert bench.after(9) == []
    bench.receive(pet[3:])
    assert bench.after(10) == [("waiting", "pet")]


def test_a_conflict_in_a_series_without_a_count_holds_its_job(bench, tmp_path):
    slices = pet_slices(NumberOfSlices=None)
    bench.receive(save(slices, tmp_path / "a") + save(change(slices, PatientWeight=80), tmp_path / "b"))
    assert bench.work() == ["waiting"]
    assert bench.jobs()[0].held_for == ["conflict"]


def test_a_failed_job_runs_again_when_its_series_is_sent_again(bench, tmp_path):
    slices = pet_slices(NumberOfSlices=6)
    bench.receive(save(slices, tmp_path / "a"))
    bench.after(60)
    for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian):
        bench.write("UPDATE jobs SET state = 'failed', n_attempts = 3")
        bench.receive(save(slices, tmp_path / syntax, syntax))
        assert bench.after(60) == [("queued", "pet")]
        assert bench.ledger.rows("SELECT n_attempts FROM jobs")[0][0] == 0


def test_a_series_that_is_sent_again_meets_the_present_plugins_and_series_kinds(bench, tmp_path):
    files = save_pet(tmp_path / "pet") + save(mr_slices(SeriesDescription="House anatomy"), tmp_path / "mr")
    bench.restart(plugins=())
    bench.receive(files)
    assert bench.after(60) == []
    bench.restart('series_kinds = { "house*" = "t1" }')
    bench.receive(files)
    assert bench.after(10) == [("queued", "pet", "t1")]


def test_a_counted_series_is_queued_by_its_last_slice_with_no_time_passing(bench, tmp_path):
    bench.receive(save_t1(tmp_path / "t1"))
    bench.after(10)
    pet = save_pet(tmp_path / "pet")
    assert bench.receive(pet[:-1]) == []
    assert bench.receive(pet[-1:]) == [("queued", "pet", "t1")]


def test_a_jump_of_the_wall_clock_completes_nothing(bench, tmp_path, monkeypatch):
    bench.receive(save_pet(tmp_path / "pet", NumberOfSlices=None))
    monkeypatch.setattr(time, "time", lambda: 4e9)
    bench.write("UPDATE instances SET received = '1999-01-01 00:00:00'")
    bench.restart()
    assert bench.after(0) == bench.after(9) == []


def test_a_series_that_nothing_takes_is_listed_with_the_reason_until_a_job_has_it(bench, tmp_path):
    bench.receive(save_t1(tmp_path / "t1") + save(mr_slices(SeriesDescription="scout"), tmp_path / "scout"))
    assert "not yet known to be complete" in run("jobs", "list", bench.folder).stdout
    bench.after(10)
    t1, scout = json.loads(run("jobs", "untaken", bench.folder, "--json").stdout)
    assert "toy: it suits the role t1, but no job of a pet series of its patient and study" in t1["reason"]
    assert scout["reason"] == "toy: it is not pet. toy-raw: it is not raw-emission."
    assert (scout["senders"], scout["n_instances"]) == (["A@127.0.0.1"], 6)
    bench.receive(save_pet(tmp_path / "pet"))
    listed = run("jobs", "list", bench.folder).stdout
    assert (scout["series_uid"] in listed, t1["series_uid"] in listed) == (True, False)


def test_a_sender_that_starts_again_from_the_first_slice_keeps_the_series_open(bench, tmp_path):
    pet = save_pet(tmp_path / "pet", NumberOfSlices=None)
    bench.receive(pet[:3])
    for path in sorted(pet[:3], key=lambda path: dcmread(path).SOPInstanceUID):
        assert bench.after(9) == []
        bench.receive([path])

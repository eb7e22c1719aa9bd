import pytest

from sparsepet_clinical.node import actions
from sparsepet_clinical.qa.record import read_record
from tests.support.bench import SEND
from tests.support.dicom_files import mr_slices, save
from tests.support.whole_body import STACK, cylinder, install_stack, map_slices, packed, write_bed, write_norm

CALIBRATED = SEND + "commitment = false\nplugins.stack.calibrated = true\n"
QUALITY_CONTROL = {"PatientID": "QC", "StudyInstanceUID": "1.9"}


@pytest.fixture
def node(bench, toy_site):
    install_stack(toy_site)
    bench.restart(CALIBRATED, [STACK])
    return bench


@pytest.fixture
def bed(tmp_path):
    return lambda number: packed(write_bed(tmp_path / f"b{number}", number))


@pytest.fixture
def norm(tmp_path):
    return lambda days: packed(write_norm(tmp_path / f"n{days}", days), **QUALITY_CONTROL)


def test_a_scan_says_what_it_waits_for_and_a_late_map_or_norm_replaces_its_result(node, bed, norm, tmp_path):
    assert node.receive(bed(0)) == [("waiting", "emission")]
    assert node.jobs()[0].reason == "Waiting a while for optional series: further bed positions, norm, mu-map."
    assert node.work() == ["done"]
    node.receive(save(map_slices(), tmp_path / "map"))
    assert node.work() == ["done", "done"]
    node.receive(norm(2))
    assert node.work() == ["done"] * 3
    node.receive(norm(1))
    assert node.work() == ["done"] * 3
    assert [(job.replaces, job.replaced_by) for job in node.jobs()] == [(None, 2), (1, 3), (2, None)]
    details = read_record(node.folder / node.jobs()[2].folder).details
    assert (details["norm"], details["mu-map"]) == ("Norm", "Volume")

    node.restart("retention.days = 0.001\n" + CALIBRATED, [STACK])
    node.sweep(400)
    assert node.jobs() == []
    assert node.receive(bed(5)) == [("waiting", "emission", "norm")]


def test_a_norm_that_is_too_old_is_named_until_the_setting_allows_it(node, bed, norm):
    node.receive(norm(45) + bed(0))
    assert node.work() == ["waiting"]
    assert "The norm of 2025-01-15 was measured 45.0 days before the scan" in node.jobs()[0].reason
    node.restart(CALIBRATED + "plugins.stack.norm_max_age_days = 50\n", [STACK])
    assert node.work() == ["done"]


def test_a_missing_bed_is_awaited_until_a_release_and_any_late_bed_replaces_the_result(node, bed):
    node.receive(bed(4) + bed(1) + bed(2))
    assert node.work() == ["waiting"]
    assert "the bed at 45 mm is missing" in node.jobs()[0].reason
    actions.release(node.folder, 1, operator="me", reason="The scanner lost it")
    node.restart(plugins=[STACK])
    assert node.work() == ["done"]
    assert "the bed at 45 mm is missing" in node.pacs.stored[0].ImageComments
    node.receive(bed(0) + bed(3))
    assert node.work() == ["done", "done"]
    first, second = node.jobs()
    assert (first.replaced_by, second.replaces, second.verdict, len(second.inputs)) == (2, 1, "pass", 5)
    node.lose_ledger()
    node.restart(plugins=[STACK])
    assert (node.work(), node.worker.n_runs) == (["done", "done"], 2)


def test_beds_that_come_last_first_make_one_job(node, bed):
    for number in (2, 1, 0):
        node.receive(bed(number))
    assert node.after(0) == [("waiting", "emission", "emission.2", "emission.3")]


def test_nothing_of_an_unverified_job_leaves_until_it_is_released(node, bed):
    node.restart(SEND, [STACK])
    node.receive(bed(0))
    assert node.work() == ["held"]
    actions.retry(node.folder, 1, operator="me")
    node.work()
    node.lose_ledger()
    node.restart(plugins=[STACK])
    assert (node.work(), node.pacs.offered) == (["held"], [])
    [job] = node.jobs()
    assert (job.verdict, job.held_for, job.deliveries[0].delivered) == ("warn", ["orientation"], False)
    assert "orientation is unverified" in job.reason
    actions.release(node.folder, job.id, operator="me", reason="Compared with the console")
    assert node.work() == ["done"]
    assert node.pacs.kinds() == {"Plain", "Scaled", "report"}
    assert node.jobs()[0].reason.startswith("Released by me.")


def test_a_norm_that_another_study_brings_later_repeats_no_job(node, bed, norm, tmp_path):
    node.receive(norm(2) + bed(0))
    assert node.work() == ["done"]
    node.receive(norm(1))
    node.receive(save(mr_slices(cylinder(100)), tmp_path / "mr"))
    assert (node.work(), node.worker.n_runs) == (["done"], 1)

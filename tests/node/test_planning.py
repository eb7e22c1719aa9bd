"""Late instances, and routes."""

from pathlib import Path

from sparsepet_clinical.node.status import read_untaken
from sparsepet_clinical.qa.record import read_record
from tests.support.bench import PACS, SEND
from tests.support.cli import error_of
from tests.support.toy_site import save_pet, save_t1

RESEARCH = "RESEARCH@research.invalid:104"
ROUTES = f"""{SEND}
    [plugins.toy]
    gain = 1.1
    [[routes]]
    name = "research"
    plugin = "toy"
    called = "STRONG"
    settings = {{ gain = 1.4 }}
    send_to = ["{RESEARCH}"]
    [[routes]]
    plugin = "toy"
    sender = "A@localhost"
    headers = {{ StationName = "petmr\u00a0*" }}
"""


def record_of(job):
    return read_record(Path(job.folder))


def test_a_late_instance_after_delivery_makes_a_series_that_replaces_the_first(bench, tmp_path):
    pet = save_pet(tmp_path / "pet", NumberOfSlices=None)
    bench.receive(pet[:5])
    bench.work()
    bench.receive(pet[5:])
    assert bench.work() == ["done", "done"]
    first, second = bench.jobs()
    assert (first.replaced_by, second.replaces) == (2, 1)
    assert record_of(second).replaces == record_of(first).result.series_uid
    assert len({one.SeriesInstanceUID for one in bench.pacs.stored}) == 10
    assert "replaced by job 2" in error_of("jobs", "retry", bench.folder, 1)


def test_a_late_instance_supersedes_a_running_job_which_then_publishes_nothing(bench, tmp_path):
    pet = save_pet(tmp_path / "pet", NumberOfSlices=None)
    bench.receive(pet[:5])
    bench.worker.meanwhile = lambda: (bench.receive(pet[5:]), bench.after(1000))
    assert bench.work() == ["superseded", "done"]
    assert list((bench.folder / "jobs").iterdir()) == [Path(bench.jobs()[1].folder)]
    assert (record_of(bench.jobs()[1]).replaces, len(bench.pacs.stored)) == ("", 5)


def test_a_result_whose_series_is_growing_is_never_sent(bench, tmp_path):
    pet = save_pet(tmp_path / "pet", NumberOfSlices=None)
    bench.receive(pet[:5])
    bench.worker.meanwhile = lambda: bench.receive(pet[5:])
    assert (bench.work(), bench.pacs.stored) == (["done"], [])
    bench.worker.meanwhile = lambda: None
    assert bench.work() == ["superseded", "done"]
    assert (record_of(bench.jobs()[1]).replaces, len(bench.pacs.stored)) == ("", 5)


def test_a_result_is_not_replaced_by_one_made_from_less(bench, tmp_path):
    bench.receive(save_t1(tmp_path / "t1") + save_pet(tmp_path / "pet"))
    bench.work()
    bench.receive(save_t1(tmp_path / "equal"))
    assert bench.work() == ["done"]


def test_routes_give_settings_and_destinations_and_leave_out_what_fits_none(bench, tmp_path):
    bench.restart(ROUTES)
    pet = save_pet(tmp_path / "pet", StationName="PETMR 1")
    bench.receive(save_pet(tmp_path / "elsewhere", StationName="CT"))
    bench.receive(pet, sender="A@192.0.2.1")
    assert bench.work() == []
    assert ["no route fits" in one.reason for one in read_untaken(bench.folder)] == [True, True]
    bench.receive(pet)
    bench.receive(pet, called="STRONG")
    bench.receive(pet, called="ANY")
    assert bench.work() == ["done", "done"]
    taken = [(job.route, record_of(job).settings["gain"], job.deliveries[0].destination) for job in bench.jobs()]
    assert taken == [("routes.1", 1.1, PACS), ("research", 1.4, RESEARCH)]
    assert [(job.replaces, len(job.deliveries)) for job in bench.jobs()] == [(None, 1)] * 2
    bench.lose_ledger()
    bench.restart()
    assert (bench.work(), bench.worker.n_runs) == (["done", "done"], 2)


def test_new_routes_or_settings_do_not_redo_a_finished_job(bench, tmp_path):
    pet = save_pet(tmp_path / "pet")
    bench.receive(pet, called="STRONG")
    bench.work()
    bench.restart(ROUTES)
    bench.receive(pet, called="STRONG")
    assert (bench.work(), bench.inboxes[RESEARCH].stored) == (["done"], [])

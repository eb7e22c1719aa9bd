"""Late instances, and routes."""

from dataclasses import replace
from pathlib import Path

import pytest

from sparsepet_clinical.network import access
from sparsepet_clinical.node.status import read_untaken
from sparsepet_clinical.plugin import Role, Scope, SeriesKind
from sparsepet_clinical.qa.record import read_record
from tests.support.bench import PACS, SEND
from tests.support.cli import error_of, run
from tests.support.toy_plugins import TOY, takes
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


def test_a_result_is_not_sent_once_late_instances_show_that_its_series_does_not_suit(bench, tmp_path):
    short = Role("pet", lambda header: "it is too long" if len(header.files) > 5 else None)
    bench.restart(plugins=[replace(TOY, roles=(short,))])
    pet = save_pet(tmp_path / "pet", NumberOfSlices=None)
    bench.receive(pet[:5])
    bench.worker.meanwhile = lambda: bench.receive(pet[5:])
    bench.work()
    assert (bench.work(), bench.pacs.stored) == (["superseded"], [])
    assert read_untaken(bench.folder)[0].reason == "toy: it is too long."


@pytest.mark.parametrize("scope", list(Scope))
def test_a_result_is_not_sent_once_another_of_its_series_proves_incomplete(bench, tmp_path, scope):
    bench.restart(plugins=[replace(TOY, roles=(TOY.roles[0], Role("t1", takes(SeriesKind.T1), False, scope)))])
    scanner = {"Manufacturer": "M", "ManufacturerModelName": "N", "DeviceSerialNumber": "7"}
    daily = {"StudyInstanceUID": "1.2.9", "SeriesDate": "20250301", "SeriesTime": "060000"}
    t1 = save_t1(tmp_path / "t1", **scanner, **(daily if scope is Scope.SCANNER else {}))
    bench.receive(t1[:4] + save_pet(tmp_path / "pet", **scanner))
    bench.pacs.go_down()
    assert (bench.work(), len(bench.jobs()[0].inputs)) == (["done"], 2)
    bench.receive(t1[5:])
    bench.pacs.come_up()
    assert bench.work() == ["superseded", "done"]
    assert (len(bench.jobs()[1].inputs), len(bench.pacs.stored)) == (1, 5)


def test_two_routes_that_become_one_keep_both_their_results(bench, tmp_path):
    bench.restart(ROUTES)
    bench.inboxes[RESEARCH].go_down()
    pet = save_pet(tmp_path / "pet", StationName="PETMR 1")
    bench.receive(pet, called="STRONG")
    bench.receive(pet)
    bench.work()
    bench.restart(f'send_to = ["{PACS}", "{RESEARCH}"]')
    bench.inboxes[RESEARCH].come_up()
    bench.receive(pet)
    assert (bench.work(), len(bench.inboxes[RESEARCH].stored)) == (["done", "done"], 5)


def test_a_job_whose_route_or_plugin_has_gone_says_so_and_waits_for_its_return(bench, tmp_path):
    bench.receive(save_pet(tmp_path / "pet"))
    bench.restart(ROUTES)
    assert bench.work() == ["waiting"]
    assert "No route fits" in bench.jobs()[0].reason
    bench.restart(SEND, plugins=())
    run("jobs", "retry", bench.folder, 1)
    assert bench.work() == ["waiting"]
    assert "plugin is missing" in bench.jobs()[0].reason
    bench.restart()
    assert bench.work() == ["done"]


def test_an_outage_of_dns_does_not_move_a_job_to_another_route(bench, tmp_path, monkeypatch):
    bench.restart(f"{SEND}routes = [{{plugin = 'toy', sender = 'A@localhost', send_to = []}}, {{plugin = 'toy'}}]")
    bench.receive(save_pet(tmp_path / "pet"))
    monkeypatch.setattr(access, "addresses_of", lambda host: set())
    assert (bench.work(), bench.pacs.stored) == (["done"], [])

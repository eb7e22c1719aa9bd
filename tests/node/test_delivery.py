import shutil

from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.node.status import read_audit
from tests.support.bench import PACS, SEND
from tests.support.cli import run
from tests.support.toy_site import save_pet

ALL = {"Plain", "Scaled", "Extra", "report"}
OTHER = "OTHER@other.invalid:104"


def test_a_delivery_backs_off_for_days_with_the_same_bytes_and_holds_up_no_other_destination(bench, tmp_path):
    bench.restart(f'send_to = ["{PACS}", "{OTHER}"]\nretry_s = 100')
    bench.pacs.go_down()
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    assert bench.inboxes[OTHER].kinds() == ALL
    pauses = []
    while len(pauses) < 50:
        if pause_s := bench.couriers[0].step():
            pauses.append(pause_s)
            bench.now += pause_s
    assert pauses == [100, 200, 400] + [600] * 47
    bench.write("UPDATE deliveries SET n_failures = 5000 WHERE NOT delivered")
    assert bench.couriers[0].step() == 600
    assert "does not answer" in run("jobs", "list", bench.folder).stdout
    bench.pacs.come_up()
    run("jobs", "retry", bench.folder, 1)
    assert bench.couriers[0].step() == 0
    assert set(bench.pacs.offered) == set(bench.inboxes[OTHER].offered)
    assert (len(bench.pacs.stored), len(bench.inboxes[OTHER].stored), bench.worker.n_runs) == (5, 5, 1)
    assert [(one.delivered, one.reason) for one in bench.jobs()[0].deliveries] == [(True, "")] * 2
    to_pacs = [entry.action for entry in read_audit(bench.folder) if entry.actor == PACS]
    assert to_pacs == ["delivery failed", "delivered"]


def test_a_pacs_that_refuses_one_series_gets_the_others_once(bench, tmp_path):
    bench.pacs.refusal = lambda one: (
        PeerError("No, thanks.", lasting=True) if "Plain" in one.SeriesDescription else None
    )
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.work()
    assert (bench.pacs.kinds(), len(bench.pacs.stored)) == (ALL - {"Plain"}, 4)
    assert [(one.delivered, one.reason) for one in bench.jobs()[0].deliveries] == [(False, "No, thanks.")]


def test_what_was_owed_to_a_mistyped_destination_goes_to_the_corrected_one_and_no_later_one(bench, tmp_path):
    bench.pacs.go_down()
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.restart(f'send_to = ["{OTHER}"]')
    bench.work()
    bench.restart(f'send_to = ["{OTHER}", "LATER@later.invalid:104"]')
    bench.work()
    assert bench.inboxes[OTHER].kinds() == ALL
    reasons = {one.destination: one.reason for one in bench.jobs()[0].deliveries}
    assert reasons == {PACS: "Its destination is no longer in send_to.", OTHER: ""}


def test_a_result_without_a_destination_is_sent_only_when_an_operator_asks(bench, tmp_path):
    bench.restart("")
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    assert "nowhere to go" in run("jobs", "retry", bench.folder, 1).stderr
    bench.restart(SEND)
    bench.work()
    assert not bench.pacs.stored
    run("jobs", "retry", bench.folder, 1)
    assert (bench.work(), bench.pacs.kinds(), bench.worker.n_runs) == (["done"], ALL, 1)


def test_a_result_that_has_lost_a_slice_or_a_series_is_not_sent_in_part(bench, tmp_path):
    bench.pacs.go_down()
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.pacs.come_up()
    [image] = bench.folder.glob("jobs/*/image")
    for lose in (max(image.iterdir()).unlink, lambda: shutil.rmtree(image)):
        lose()
        bench.now += 1000
        bench.couriers[0].step()
        bench.work()
        assert not bench.pacs.stored
        assert "has lost" in bench.jobs()[0].deliveries[0].reason

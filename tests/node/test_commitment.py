import pytest
from pydicom import dcmread

from sparsepet_clinical.network.commitment import Commitment, CommitmentClient, NotOfferedError
from sparsepet_clinical.node.commitment import MAX_REQUESTS, Committer, take_answer
from tests.support.toy_site import save_pet


@pytest.fixture
def asked(bench, tmp_path, monkeypatch):
    """The answers that a faithful PACS would give, to the requests that `bench.committer` makes of a silent one."""
    answers = []

    def request(self, files, transaction_uid, wait_s):
        answers.append(Commitment(transaction_uid, frozenset(dcmread(path).SOPInstanceUID for path in files), {}))

    monkeypatch.setattr(CommitmentClient, "request", request)
    bench.receive(save_pet(tmp_path / "pet"))
    bench.work()
    bench.committer = Committer(bench.config, bench.config.send_to[0], bench.ledger, bench.clock)
    return answers


def state(bench):
    [delivery] = bench.jobs()[0].deliveries
    return delivery.delivered, delivery.commitment


def test_what_a_pacs_does_not_commit_to_is_sent_again_after_a_pause(bench, asked):
    assert (bench.committer.step(), bench.committer.step()) == (0, 60)
    [whole] = asked
    assert whole.committed == {dcmread(path).SOPInstanceUID for path in bench.folder.glob("jobs/*/*/*.dcm")}
    take_answer(bench.ledger, Commitment("1.2.3.1", frozenset(), {}))
    assert state(bench) == (True, "requested")
    take_answer(bench.ledger, Commitment(whole.transaction_uid, frozenset(sorted(whole.committed)[1:]), {}))
    assert (state(bench), bench.couriers[0].step()) == ((False, "failed"), 5)
    bench.work()
    assert bench.pacs.offered[:5] == bench.pacs.offered[5:]
    take_answer(bench.ledger, whole)  # It spoke of the first sending.
    assert state(bench) == (True, "requested")
    bench.committer.step()
    take_answer(bench.ledger, asked[-1])
    assert (state(bench), bench.committer.step()) == ((True, "committed"), None)


def test_a_silent_pacs_is_asked_a_bounded_number_of_times_and_may_answer_late(bench, asked):
    while (delay_s := bench.committer.step()) is not None:
        bench.now += delay_s
    assert (len({one.transaction_uid for one in asked}), state(bench)) == (MAX_REQUESTS, (True, "unanswered"))
    take_answer(bench.ledger, asked[0])
    assert state(bench) == (True, "committed")


def test_a_pacs_without_commitment_is_asked_once(bench, asked, monkeypatch):
    def request(*arguments):
        raise NotOfferedError("No.")

    monkeypatch.setattr(CommitmentClient, "request", request)
    assert (bench.committer.step(), bench.committer.step(), state(bench)) == (0, None, (True, "not offered"))

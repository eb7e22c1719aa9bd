import queue
import threading

import pytest
from pydicom import dcmread, uid
from pynetdicom import evt
from pynetdicom.pdu import P_DATA_TF

from sparsepet_clinical.network.commitment import COMMITMENT_CLASS, Commitment, CommitmentClient, NotOfferedError
from sparsepet_clinical.network.peer import Destination, Sender
from tests.support.namespace import private_network
from tests.support.servers import orthanc
from tests.support.toy_site import save_pet
from tests.support.wire import listener, pynetdicom_peer


def test_orthanc_reports_on_a_new_association(tmp_path):
    files, reports = save_pet(tmp_path), queue.Queue()
    uids = [dcmread(path).SOPInstanceUID for path in files]
    with (
        private_network(),
        listener(tmp_path / "node", on_commitment=lambda *report: reports.put(report)) as node,
        orthanc(tmp_path / "orthanc") as pacs,
    ):
        pacs.know("NODE", node.port)
        pacs.upload(files[1:])
        assert CommitmentClient("NODE", Destination.parse(pacs.address)).request(files, "1.2.3", wait_s=0.1) is None
        report = reports.get(timeout=60)
    assert report == (Commitment("1.2.3", frozenset(uids[1:]), {uids[0]: 0x0112}), Sender("ORTHANC", "127.0.0.1"))


def test_a_report_on_the_same_association_is_returned_and_acknowledged(tmp_path):
    files, asked, statuses = save_pet(tmp_path), [], queue.Queue()

    def report(association, information):
        status, _ = association.send_n_event_report(information, 1, COMMITMENT_CLASS, f"{COMMITMENT_CLASS}.1")
        statuses.put(status.get("Status"))

    def after_the_response(event):
        if asked and isinstance(event.pdu, P_DATA_TF):
            threading.Thread(target=report, args=(event.assoc, asked.pop())).start()

    handlers = {
        evt.EVT_N_ACTION: lambda event: asked.append(event.action_information) or (0, None),
        evt.EVT_PDU_SENT: after_the_response,
    }
    with pynetdicom_peer([COMMITMENT_CLASS], handlers) as peer:
        answer = CommitmentClient("NODE", peer).request(files, "1.2.3", wait_s=60)
        assert statuses.get(timeout=60) == 0
    assert answer == Commitment("1.2.3", frozenset(dcmread(path).SOPInstanceUID for path in files), {})


def test_a_peer_without_commitment_is_told_from_one_that_fails(tmp_path):
    with pynetdicom_peer([uid.RawDataStorage], {}) as peer, pytest.raises(NotOfferedError):
        CommitmentClient("NODE", peer).request(save_pet(tmp_path), "1.2.3")
    with (
        pynetdicom_peer([COMMITMENT_CLASS], {evt.EVT_N_ACTION: lambda event: (0x0213, None)}) as peer,
        pytest.raises(ConnectionError, match="0x0213") as failure,
    ):
        CommitmentClient("NODE", peer).request(save_pet(tmp_path), "1.2.3")
    assert not failure.value.lasting

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network import access, door
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.incoming import PRIVATE_CLASSES
from sparsepet_clinical.network.peer import Sender
from sparsepet_clinical.network.receive import Receiver
from sparsepet_clinical.network.settings import Limits
from tests.support.dicom_files import save
from tests.support.node import eventually
from tests.support.servers import dcmtk
from tests.support.toy_site import save_pet
from tests.support.wire import listener, raw_object, send

PET = uid.PositronEmissionTomographyImageStorage


def test_a_sender_needs_both_its_title_and_its_address(tmp_path):
    files = save_pet(tmp_path)
    with listener(tmp_path / "node", [Sender("SCANNER", "localhost"), Sender("FAR", "127.0.0.2")]) as node:
        for title in ("STRANGER", "FAR", "scanner", "FAR"):
            with pytest.raises(PeerError, match=f"rejected .* allows {title}") as failure:
                send(files, node.port, title)
            assert failure.value.lasting
        assert not node.files()
        assert dcmtk("echoscu", "127.0.0.1", node.port, "-aet", "STRANGER", check=False).returncode == 1
        dcmtk("echoscu", "127.0.0.1", node.port, "-aet", "SCANNER")
        dcmtk("storescu", "127.0.0.1", node.port, "-aet", "SCANNER", "-aec", "LOWDOSE", *files)
    assert [(one.sender, one.called) for one in node.arrivals] == [("SCANNER@127.0.0.1", "LOWDOSE")] * 6
    assert node.refusals == [
        f"{title}@127.0.0.1: it is not an allowed sender" for title in ("STRANGER", "FAR", "scanner")
    ]


def test_a_sender_whose_host_cannot_be_looked_up_is_told_to_try_later(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "addresses_of", lambda host: set())
    with (
        listener(tmp_path / "node", [Sender("SCANNER", "localhost")]) as node,
        pytest.raises(PeerError, match="for now"),
    ):
        send(save_pet(tmp_path), node.port)
    assert "cannot be looked up" in node.refusals[0]
    assert not node.files()


def test_vendors_raw_classes_are_taken(tmp_path):
    datasets = [raw_object(b"raw!", sop_class) for sop_class in PRIVATE_CLASSES]
    with listener(tmp_path / "node") as node:
        dcmtk("dcmsend", "--no-uid-checks", "127.0.0.1", node.port, *save(datasets, tmp_path))
    assert [dcmread(one.path) for one in node.arrivals] == datasets


def test_each_context_gets_the_best_syntax_and_pet_is_never_lossy(tmp_path):
    offers = [
        (PET, [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.ExplicitVRLittleEndian]),
        (PET, [uid.JPEGLSLossless, uid.ExplicitVRLittleEndian]),
        (PET, [uid.JPEG2000, uid.JPEGExtended12Bit]),
        (uid.SecondaryCaptureImageStorage, [uid.JPEGBaseline8Bit]),
        (uid.SecondaryCaptureImageStorage, [uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian]),
        ("1.2.3.4", [uid.ImplicitVRLittleEndian]),
    ]
    entity = AE()
    for offer in offers:
        entity.add_requested_context(*offer)
    with listener(tmp_path) as node:
        association = entity.associate("127.0.0.1", node.port)
        association.release()
    assert {context.context_id: context.transfer_syntax[0] for context in association.accepted_contexts} == {
        1: uid.ExplicitVRLittleEndian,
        3: uid.JPEGLSLossless,
        7: uid.JPEGBaseline8Bit,
        9: uid.ImplicitVRLittleEndian,
    }
    assert [context.result for context in association.rejected_contexts] == [4, 3]


def test_an_association_past_the_limit_is_told_to_try_later(tmp_path):
    files, entity = save_pet(tmp_path), AE()
    entity.add_requested_context(PET)
    with listener(tmp_path / "node", limits=Limits(max_associations=1)) as node:
        association = entity.associate("127.0.0.1", node.port)
        with pytest.raises(PeerError, match="for now") as failure:
            send(files, node.port)
        association.release()
        send(files, node.port)
    assert not failure.value.lasting
    assert len(node.arrivals) == 6


def test_silent_connections_keep_no_sender_out(tmp_path, monkeypatch):
    monkeypatch.setattr(door, "_MAX_UNADMITTED", 4)
    with listener(tmp_path / "node", limits=Limits(max_associations=1)) as node, ExitStack() as stack:
        address = ("127.0.0.1", node.port)
        silent = [stack.enter_context(socket.create_connection(address, 30, ("127.0.0.2", 0))) for _ in range(8)]
        send(save_pet(tmp_path), node.port)
        assert silent[0].recv(1) == b""
    assert len(node.arrivals) == 6


def test_what_is_not_dicom_is_aborted_and_reported(tmp_path):
    with listener(tmp_path) as node, socket.create_connection(("127.0.0.1", node.port), 30) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert browser.recv(1) == b"\x07"
        assert "not the expected DICOM" in eventually(lambda: node.refusals)[0]
        with pytest.raises(InputError, match=r"cannot be opened: Address already in use. Choose"):
            Receiver("NODE", node.port, (), print)


def test_closing_still_answers_the_object_in_hand(tmp_path):
    in_hand, may_finish = threading.Event(), threading.Event()

    def store(announced, blocks):
        list(blocks)
        in_hand.set()
        may_finish.wait(30)

    with closing(Receiver("NODE", 0, (), store)) as receiver, ThreadPoolExecutor() as pool:
        sending = pool.submit(send, save_pet(tmp_path)[:1], receiver.port)
        assert in_hand.wait(30)
        stopping = pool.submit(receiver.close)
        with pytest.raises(TimeoutError):
            stopping.result(0.2)
        may_finish.set()
        assert sending.exception(30) is None

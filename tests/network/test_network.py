import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.dsutils import encode

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import Destination, Sender
from sparsepet_clinical.network.receive import Receiver, listening_address
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.tools import system_tool
from tests.support.toy_site import save_pet


def send(files, port, ae_title="SCANNER"):
    StoreClient(ae_title, Destination("NODE", "127.0.0.1", port)).send(files, no_progress)


@pytest.mark.parametrize("text", ["", "A", "A@h", "@h:1", "A@:1", "A@h:0", "A@h:65536", "A\\B@h:1", "A" * 17 + "@h:1"])
def test_a_malformed_destination_is_refused(text):
    with pytest.raises(InputError):
        Destination.parse(text)


def test_peers_are_read_as_users_type_them():
    assert Destination.parse(" MY PACS@pacs-1.example:104 ") == Destination("MY PACS", "pacs-1.example", 104)
    assert Sender.parse("A@B@192.0.2.7") == Sender("A@B", "192.0.2.7")


def test_only_a_sender_on_another_machine_opens_the_node_to_the_network():
    assert listening_address([]) == "127.0.0.1"
    assert listening_address([Sender("A", "localhost"), Sender("B", "127.0.0.2")]) == "127.0.0.1"
    assert listening_address([Sender("A", "192.0.2.7")]) == "0.0.0.0"


def test_a_sender_needs_both_its_title_and_its_address(tmp_path):
    files, stored = save_pet(tmp_path), []
    allow = [Sender("SCANNER", "localhost"), Sender("FAR", "127.0.0.2")]
    with closing(Receiver("NODE", 0, allow, lambda event: stored.append(event) or 0)) as receiver:
        for title in ("STRANGER", "FAR"):
            with pytest.raises(ConnectionError, match=f"rejected .* allows {title}"):
                send(files, receiver.port, title)
        assert not stored
        echo = [system_tool("echoscu"), "127.0.0.1", str(receiver.port), "-aet"]
        assert subprocess.run([*echo, "STRANGER"], capture_output=True).returncode == 1
        assert subprocess.run([*echo, "SCANNER"], capture_output=True).returncode == 0
        send(files, receiver.port)
    assert len(stored) == 6


def test_connections_have_no_delay_large_pdus_and_explicit_vrs(tmp_path):
    seen = set()

    def on_store(event):
        no_delay = event.assoc.dul.socket.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        seen.add((bool(no_delay), event.assoc.acceptor.maximum_length, event.context.transfer_syntax))
        return 0xB000

    with closing(Receiver("NODE", 0, (), on_store)) as receiver:
        send(save_pet(tmp_path), receiver.port)
    assert seen == {(True, 2**20, uid.ExplicitVRLittleEndian)}


def test_a_peer_that_knows_only_implicit_vrs_is_served(tmp_path):
    entity, stored = AE(), []
    entity.add_supported_context(uid.PositronEmissionTomographyImageStorage, uid.ImplicitVRLittleEndian)
    handlers = [(evt.EVT_C_STORE, lambda event: stored.append(event.dataset.PatientID) or 0)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        send(save_pet(tmp_path), server.server_address[1])
    finally:
        entity.shutdown()
    assert stored == ["P1"] * 6


def test_a_compressed_object_travels_as_it_is(tmp_path):
    path, stored = save_pet(tmp_path)[0], []
    dataset = dcmread(path)
    dataset.compress(uid.RLELossless)
    dataset.save_as(path)
    with closing(Receiver("NODE", 0, (), lambda event: stored.append(event.dataset.PixelData) or 0)) as receiver:
        send([path], receiver.port)
        subprocess.run([system_tool("storescu"), "-xr", "127.0.0.1", str(receiver.port), path], check=True)
    assert stored == [dataset.PixelData] * 2


def test_files_with_stale_or_no_file_meta_are_sent_under_their_own_uids(tmp_path):
    files, announced = save_pet(tmp_path)[:3], []
    stale, bare, _ = datasets = list(map(dcmread, files))
    stale.SOPInstanceUID = "1.2.3"
    stale.save_as(files[0])
    files[1].write_bytes(encode(bare, True, True))

    def on_store(event):
        announced.append((event.request.AffectedSOPInstanceUID, event.dataset.PixelData))
        return 0

    with closing(Receiver("NODE", 0, (), on_store)) as receiver:
        send(files, receiver.port)
    assert announced == [(dataset.SOPInstanceUID, dataset.PixelData) for dataset in datasets]


def test_failures_name_their_cause(tmp_path):
    files = save_pet(tmp_path)
    with closing(Receiver("NODE", 0, (), lambda event: 0xA700)) as receiver:
        with pytest.raises(ConnectionError, match=r"0xA700 .* 0 of 6"):
            send(files, receiver.port)
        with pytest.raises(InputError, match="cannot be opened"):
            Receiver("NODE", receiver.port, (), lambda event: 0)
        files[3].write_bytes(files[3].read_bytes()[:-10])
        with pytest.raises(InputError, match="nothing was sent"):
            send(files, receiver.port)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="does not answer"):
            send(files[:1], closed.getsockname()[1])


def test_a_transfer_to_a_stalled_peer_can_be_cut_off(tmp_path):
    stalled, released = threading.Event(), threading.Event()

    def stall(event):
        stalled.set()
        released.wait(30)
        return 0

    with closing(Receiver("NODE", 0, (), stall)) as receiver, ThreadPoolExecutor() as pool:
        client = StoreClient("SCANNER", Destination("NODE", "127.0.0.1", receiver.port))
        sending = pool.submit(client.send, save_pet(tmp_path), no_progress)
        assert stalled.wait(30)
        client.hang_up()
        error = sending.exception(10)
        released.set()
    assert "closed the connection" in str(error)

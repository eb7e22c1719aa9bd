import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydicom import dcmread, uid
from pynetdicom import evt
from pynetdicom.dsutils import encode, split_dataset

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.encoding import file_header
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.receive import Receiver
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.dicom_files import pet_slices, save
from tests.support.namespace import private_network
from tests.support.servers import storescp
from tests.support.toy_site import save_pet
from tests.support.wire import at, listener, pynetdicom_peer, raw_object, send

PET = uid.PositronEmissionTomographyImageStorage


def data_set_of(path):
    return path.read_bytes()[split_dataset(path)[1] :]


def test_dcmtk_gets_the_bytes_of_the_files(tmp_path):
    compressed = pet_slices()[0]
    files = save([compressed, raw_object(bytes(range(256)) * 9000)], tmp_path / "out")
    compressed.compress(uid.RLELossless, generate_instance_uid=False)
    compressed.save_as(files[0], enforce_file_format=True)
    files += save(pet_slices()[:1], tmp_path / "implicit", uid.ImplicitVRLittleEndian)
    with private_network(), storescp(tmp_path / "scp", "--max-pdu", "4096") as peer:
        StoreClient("A", at(peer.port)).echo()
        send(files, peer.port)
    assert set(map(data_set_of, peer.files())) == set(map(data_set_of, files))


@pytest.mark.parametrize("warning", [0xB000, 0x0107])
def test_a_peer_that_knows_only_implicit_vrs_and_warns_is_served(tmp_path, warning):
    stored = []
    handlers = {evt.EVT_C_STORE: lambda event: stored.append(event.dataset.PatientID) or warning}
    with pynetdicom_peer([PET], handlers, uid.ImplicitVRLittleEndian, max_pdu_bytes=0) as peer:
        send(save_pet(tmp_path), peer.port)
    assert stored == ["P1"] * 6


def test_files_with_stale_or_no_file_meta_are_sent_under_their_own_uids(tmp_path):
    files = save_pet(tmp_path)[:3]
    stale, bare, _ = datasets = list(map(dcmread, files))
    stale.SOPInstanceUID = "1.2.3"
    stale.save_as(files[0])
    files[1].write_bytes(encode(bare, True, True))
    with listener(tmp_path / "node") as node:
        send(files, node.port)
    assert [dcmread(arrival.path) for arrival in node.arrivals] == datasets


@pytest.mark.parametrize("taken", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_a_file_that_names_no_syntax_or_the_wrong_one_goes_in_the_syntax_that_was_agreed(tmp_path, taken):
    path, got = save_pet(tmp_path)[0], []
    dataset = dcmread(path)
    uids = (dataset.SOPClassUID, dataset.SOPInstanceUID)
    contents = [
        encode(dataset, False, True),
        file_header(*uids, uid.ImplicitVRLittleEndian) + encode(dataset, False, True),
        file_header(*uids, uid.ExplicitVRLittleEndian) + encode(dataset, True, True),
    ]
    handlers = {evt.EVT_C_STORE: lambda event: got.append(event.request.DataSet.getvalue()) or 0}
    with pynetdicom_peer([PET], handlers, taken) as peer:
        for content in contents:
            path.write_bytes(content)
            send([path], peer.port)
    assert got == [encode(dataset, taken.is_implicit_VR, True)] * 3


@pytest.mark.parametrize(
    ("status", "lasting", "n_tried"), [(0xA700, False, 1), (0x0110, False, 1), (0xA900, True, 6), (0xC000, True, 6)]
)
def test_a_status_is_lasting_or_passing(tmp_path, status, lasting, n_tried):
    tried = []
    with (
        pynetdicom_peer([PET], {evt.EVT_C_STORE: lambda event: tried.append(1) or status}) as peer,
        pytest.raises(PeerError, match=rf"0x{status:04X} .* 0 of 6") as failure,
    ):
        send(save_pet(tmp_path), peer.port)
    assert (failure.value.lasting, len(tried)) == (lasting, n_tried)


def test_a_class_that_the_peer_lacks_does_not_hold_back_the_rest(tmp_path):
    files, released = save([raw_object(b"12"), *pet_slices()], tmp_path), threading.Event()
    handlers = {evt.EVT_C_STORE: lambda event: 0, evt.EVT_RELEASED: lambda event: released.set()}
    with pynetdicom_peer([PET], handlers) as peer:
        with pytest.raises(PeerError, match=r"does not take Raw Data Storage.* 6 of 7") as failure:
            send(files, peer.port)
        assert released.wait(30)
    assert failure.value.lasting


def test_a_closed_port_is_a_passing_failure_and_a_damaged_file_is_never_sent(tmp_path):
    files = save_pet(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(PeerError, match="does not answer") as failure:
            send(files, closed.getsockname()[1])
        assert not failure.value.lasting
        files[3].write_bytes(files[3].read_bytes()[:-10])
        with pytest.raises(InputError, match="nothing was sent"):
            send(files, closed.getsockname()[1])


def test_a_silent_peer_times_out(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(PeerError, match="stalled") as failure:
        send(save_pet(tmp_path), silent.getsockname()[1], stall_s=0.2)
    assert not failure.value.lasting


def test_a_transfer_to_a_stalled_peer_can_be_cut_off(tmp_path):
    stalled, released = threading.Event(), threading.Event()

    def stall(announced, blocks):
        stalled.set()
        released.wait(30)

    with closing(Receiver("NODE", 0, (), stall)) as receiver, ThreadPoolExecutor() as pool:
        client = StoreClient("SCANNER", at(receiver.port))
        sending = pool.submit(client.send, save_pet(tmp_path), no_progress)
        assert stalled.wait(30)
        client.hang_up()
        error = sending.exception(10)
        released.set()
    assert "closed the connection" in str(error)

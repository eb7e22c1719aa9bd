import errno
import io
import os
import socket
import sqlite3
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE
from pynetdicom.dsutils import encode

from sparsepet_clinical.network import door
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.link import Link, Pdu
from sparsepet_clinical.network.negotiation import Context, Terms, encode_terms
from sparsepet_clinical.network.settings import Limits
from tests.support.dicom_files import change, pet_slices, save
from tests.support.node import eventually
from tests.support.servers import dcmtk
from tests.support.toy_site import save_pet
from tests.support.wire import listener, raw_object, send


@pytest.fixture
def dataset(tmp_path):
    return dcmread(save_pet(tmp_path / "pet")[0])


def status_of(node, dataset):
    entity = AE()
    entity.add_requested_context(dataset.SOPClassUID)
    association = entity.associate("127.0.0.1", node.port)
    status = association.send_c_store(dataset).Status
    association.release()
    return status


@contextmanager
def begun_store(node):
    """A link on which a C-STORE's command has gone, and whose data set is the test's to send."""
    with socket.create_connection(("127.0.0.1", node.port), 30) as connection:
        link, context = Link(connection), Context(1, uid.RawDataStorage, (uid.ExplicitVRLittleEndian,))
        link.write_pdu(Pdu.REQUEST, encode_terms(Terms("NODE", "A", (context,)), answer=False))
        link.read_pdu(Pdu.ACCEPT)
        command = {"CommandField": 1, "AffectedSOPClassUID": uid.RawDataStorage, "AffectedSOPInstanceUID": "1.2"}
        yield link, lambda data: link.send(1, command, data)


class Unfinished(io.RawIOBase):
    """A data set of `n_reads` fragments, after which its sender gives up."""

    def __init__(self, n_reads):
        self.n_reads = n_reads

    def read(self, n_bytes):
        self.n_reads -= 1
        if self.n_reads < 0:
            raise EOFError
        return bytes(n_bytes)


def test_file_sync_rename_folder_sync_and_commit_come_in_that_order_before_the_reply(tmp_path, dataset, monkeypatch):
    steps, fsync, replace = [], os.fsync, Path.replace

    def traced_fsync(descriptor):
        fsync(descriptor)
        is_folder = os.fstat(descriptor).st_ino == (tmp_path / "spool").stat().st_ino
        steps.append("sync folder" if is_folder else f"sync {os.fstat(descriptor).st_size} bytes")

    @contextmanager
    def traced_transaction():
        yield
        steps.append("commit")

    with listener(tmp_path) as node:
        monkeypatch.setattr(os, "fsync", traced_fsync)
        monkeypatch.setattr(Path, "replace", lambda path, target: steps.append("rename") or replace(path, target))
        node.catalogue.transaction = traced_transaction
        assert status_of(node, dataset) == 0
        [stored] = node.files()
        assert steps == [f"sync {stored.stat().st_size} bytes", "rename", "sync folder", "commit"]
    assert dcmread(stored) == dataset
    assert stored.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("code", "status"), [(errno.ENOSPC, 0xA700), (errno.EIO, 0x0110)])
def test_what_cannot_be_synced_is_not_acknowledged(tmp_path, dataset, monkeypatch, code, status):
    def fail(descriptor):
        raise OSError(code, os.strerror(code))

    with listener(tmp_path) as node:
        monkeypatch.setattr(os, "fsync", fail)
        assert status_of(node, dataset) == status
    assert not node.files()


def test_what_the_ledger_has_no_room_for_is_not_acknowledged(tmp_path, dataset):
    def fill(*_):
        with suppress(sqlite3.ProgrammingError), sqlite3.connect(":memory:") as db:
            db.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (x)")

    with listener(tmp_path) as node:
        node.catalogue.record = fill
        assert status_of(node, dataset) == 0xA700
    assert not node.files()


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize(
    ("keyword", "value"), [("SeriesInstanceUID", "../../up"), ("StudyInstanceUID", ""), ("PixelData", b"..")]
)
def test_an_unusable_object_is_refused_and_leaves_nothing(tmp_path, dataset, keyword, value):
    setattr(dataset, keyword, value)
    with listener(tmp_path) as node:
        assert status_of(node, dataset) == 0xC000
    assert not node.files()


def test_an_object_that_contradicts_its_request_is_refused(tmp_path):
    with listener(tmp_path) as node, begun_store(node) as (link, store):
        store(io.BytesIO(encode(raw_object(b"12"), False, True)))
        assert link.receive().status == 0xA900
    assert not node.files()


def test_below_the_reserve_the_sender_is_told_to_try_later(tmp_path, dataset):
    with listener(tmp_path, limits=Limits(reserve_mb=1e12)) as node:
        assert status_of(node, dataset) == 0xA700
    assert not node.files()


def test_an_oversized_object_is_refused_and_the_next_is_taken(tmp_path):
    files = save([raw_object(bytes(3_000_000)), raw_object(bytes(1_900_000))], tmp_path / "raw")
    with listener(tmp_path, limits=Limits(max_object_mb=2)) as node, pytest.raises(PeerError, match=r"0xC000.* 1 of 2"):
        send(files, node.port)
    assert len(node.files()) == 1
    assert "limits.max_object_mb" in node.refusals[0]


def test_a_refused_object_that_never_ends_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(door, "DRAIN_S", 0)
    monkeypatch.setattr(door, "_LINGER_S", 0.01)
    with listener(tmp_path, limits=Limits(max_object_mb=2)) as node, begun_store(node) as (_, store):
        with pytest.raises(ConnectionError):
            store(Unfinished(10**6))
        assert not node.files()


@pytest.mark.parametrize("how", ["aborted", "dropped", "stalled"])
def test_an_unfinished_transfer_leaves_nothing(tmp_path, how):
    with (
        listener(tmp_path, limits=Limits(stall_s=2 if how == "stalled" else 60)) as node,
        begun_store(node) as (link, store),
    ):
        with suppress(EOFError):
            store(Unfinished(4))
        if how != "stalled":
            eventually(lambda: any(path.stat().st_size > 2_000_000 for path in node.files()))
            link.abort() if how == "aborted" else link.connection.close()
        assert ("stalled" if how == "stalled" else "cut off") in eventually(lambda: node.refusals)[0]
        assert not node.files()


def test_sixteen_senders_of_the_same_and_their_own_objects_lose_and_repeat_nothing(tmp_path):
    shared = save_pet(tmp_path / "shared")
    batches = [[*shared, *save([raw_object(bytes(1_500_000))], tmp_path / str(index))] for index in range(16)]
    with listener(tmp_path / "node") as node, ThreadPoolExecutor(16) as pool:
        list(pool.map(send, batches, [node.port] * 16))
    assert (len(node.arrivals), len(node.files()), len(node.catalogue.duplicates)) == (22, 22, 15 * 6)
    assert all(map(node.spool.is_intact, node.spool.digests()))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_sending_and_receiving_take_flat_memory(tmp_path, syntax):
    files = save([raw_object(bytes(40_000_000))], tmp_path / "raw", syntax)
    with listener(tmp_path) as node:
        tracemalloc.start()
        if syntax.is_deflated:
            dcmtk("storescu", "-xd", "-R", "127.0.0.1", node.port, *files)
        else:
            send(files, node.port)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert node.arrivals[0].n_bytes > 40_000_000 > 4 * peak


def test_a_duplicate_in_any_syntax_is_harmless_and_a_correction_is_kept_beside_the_first(tmp_path):
    [dataset] = pet_slices()[:1]
    [original] = save([dataset], tmp_path / "pet")
    with listener(tmp_path) as node:
        for convert, offer in [
            ("dcmconv +te", "-xe"),
            ("dcmconv +tb", "-xb"),
            ("dcmcjpeg", "-xs"),
            ("dcmcjpls", "-xt"),
        ]:
            dcmtk(*convert.split(), original, tmp_path / "recoded")
            dcmtk("storescu", offer, "127.0.0.1", node.port, tmp_path / "recoded")
        for offer in ("-xi", "-xd"):
            dcmtk("storescu", offer, "127.0.0.1", node.port, original)
        assert node.catalogue.duplicates == [node.arrivals[0].sha256] * 5
        send(save(change([dataset], PatientWeight=80), tmp_path / "corrected"), node.port)
    assert [dcmread(one.path).PatientWeight for one in node.arrivals] == [70, 80]
    assert len(node.files()) == 2

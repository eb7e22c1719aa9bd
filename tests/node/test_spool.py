import hashlib
import os
import random
import zlib
from datetime import UTC, datetime

import pytest
from pydicom import dcmread, uid
from pynetdicom.dsutils import encode, split_dataset

from sparsepet_clinical.dicom import parse
from sparsepet_clinical.dicom.raw_archive import write_archive
from sparsepet_clinical.dicom.raw_container import ChunkInfo, add_chunk
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import RefusedError
from sparsepet_clinical.network.incoming import Announced
from sparsepet_clinical.network.peer import Sender
from sparsepet_clinical.network.settings import Limits
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.dicom_files import item, save
from tests.support.tools import dciodvfy_errors
from tests.support.toy_site import save_pet
from tests.support.wire import MemoryCatalogue, raw_object, store_file


@pytest.fixture
def catalogue():
    return MemoryCatalogue()


@pytest.fixture
def spool(tmp_path, catalogue):
    return Spool(tmp_path, catalogue, Limits(max_unpacked_mb=5))


def announce(dataset, syntax=uid.ExplicitVRLittleEndian):
    return Announced(dataset.SOPClassUID, dataset.SOPInstanceUID, syntax, Sender("A", "h"), "NODE")


def test_a_file_alone_tells_all_that_the_catalogue_was_told(tmp_path, spool, catalogue):
    source = save_pet(tmp_path / "pet")[0]
    store_file(spool, source, 'A "1"@h', "LOW DOSE")
    store_file(spool, source, "B@h", "OTHER")
    [arrival] = catalogue.arrivals
    assert spool.digests() == {hashlib.sha256(source.read_bytes()[split_dataset(source)[1] :]).hexdigest()}
    assert spool.describe(arrival.sha256) == arrival
    assert (arrival.sender, arrival.called) == ('A "1"@h', "LOW DOSE")
    assert dciodvfy_errors(arrival.path) == dciodvfy_errors(source)


def test_a_rename_that_a_kill_left_unsynced_is_synced_at_the_next_start(tmp_path, catalogue, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    Spool(tmp_path, catalogue)
    assert (tmp_path / "spool").stat().st_ino in synced


def test_a_file_that_names_no_origin_is_dated_by_the_file_system(tmp_path, spool):
    path = save_pet(tmp_path / "pet")[0].rename(spool.path("0" * 64))
    os.utime(path, (0, 86400))
    arrival = spool.describe("0" * 64)
    assert (arrival.sender, arrival.called, arrival.received) == ("", "", datetime(1970, 1, 2, tzinfo=UTC))
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="truncated"):
        spool.describe("0" * 64)


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: os.truncate(path, 900)])
def test_a_duplicate_mends_a_lost_or_damaged_file(tmp_path, spool, catalogue, harm):
    source = save_pet(tmp_path / "pet")[0]
    store_file(spool, source)
    [arrival] = catalogue.arrivals
    harm(arrival.path)
    store_file(spool, source)
    assert catalogue.duplicates == [arrival.sha256]
    assert dcmread(arrival.path) == dcmread(source)


def test_a_copy_is_kept_if_its_twin_is_removed_while_they_are_compared(tmp_path, spool, catalogue):
    dataset = raw_object(b"12")
    store_file(spool, *save([dataset], tmp_path / "explicit"))
    first = catalogue.arrivals.pop()
    answers = iter([[first.sha256], []])
    catalogue.known = lambda db, instance: next(answers)
    store_file(spool, *save([dataset], tmp_path / "implicit", uid.ImplicitVRLittleEndian))
    assert not catalogue.duplicates
    assert spool.is_intact(catalogue.arrivals[0].sha256)


def test_a_data_set_cannot_add_to_the_file_meta(spool):
    dataset = raw_object(b"12")
    data = b"\x02\x00\x02\x01OB\0\0\x02\0\0\0{}" + encode(dataset, False, True)
    with pytest.raises(RefusedError, match="begins with file meta"):
        spool.store(announce(dataset), [b"", data[:1], data[1:]])


def test_inflating_stops_at_the_limit(spool):
    dataset, deflater, n_read = raw_object(b""), zlib.compressobj(wbits=-15), 0

    def endless():
        nonlocal n_read
        while n_read := n_read + 1:
            yield deflater.compress(bytes(1_000_000)) + deflater.flush(zlib.Z_SYNC_FLUSH)

    with pytest.raises(RefusedError, match="max_unpacked_mb"):
        spool.store(announce(dataset, uid.DeflatedExplicitVRLittleEndian), endless())
    assert n_read == 6


def test_deflated_data_come_whole_however_they_are_cut_and_never_if_they_stop_early(spool):
    rng, dataset = random.Random(0), raw_object(bytes(3_000_000))
    plain = encode(dataset, False, True)
    packed, announced = zlib.compress(plain, wbits=-15), announce(dataset, uid.DeflatedExplicitVRLittleEndian)
    for cut in rng.sample(range(len(packed)), 5):
        spool.store(announced, [packed[:cut], packed[cut:], b"\0"])
        with pytest.raises(RefusedError, match="cut short"):
            spool.store(announced, [packed[:cut]])
    assert spool.digests() == {hashlib.sha256(plain).hexdigest()}


@pytest.mark.parametrize("n_bytes", [2, 4_000_000])
def test_pixels_that_would_unpack_past_the_limit_are_refused_at_their_header(spool, n_bytes):
    dataset = raw_object(bytes(n_bytes), Rows=1000, Columns=1000, NumberOfFrames=3, BitsAllocated=16)
    data = encode(dataset, False, True)
    blocks = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
    with pytest.raises(RefusedError, match="max_unpacked_mb"):
        spool.store(announce(dataset, uid.RLELossless), blocks)
    assert len(list(blocks)) == n_bytes >> 20


@pytest.mark.parametrize(("n_file_bytes", "index", "n_chunks"), [(6_000_000, 1, 1), (6_000_000, 2, 2), (2, 1, 10**5)])
def test_a_container_that_would_unpack_past_the_limit_is_refused(tmp_path, spool, n_file_bytes, index, n_chunks):
    (tmp_path / "raw").write_bytes(bytes(n_file_bytes))
    write_archive([tmp_path / "raw"], tmp_path / "zip", no_progress)
    payload, dataset = (tmp_path / "zip").read_bytes()[1000 * (index - 1) :], raw_object(b"")
    info = ChunkInfo(index=index, n_chunks=n_chunks, n_bytes=len(payload), sha256="", archive_sha256="")
    add_chunk(dataset, info, payload)
    with pytest.raises(RefusedError, match="max_unpacked_mb"):
        store_file(spool, *save([dataset], tmp_path / "chunks"))
    assert not spool.digests()


def test_a_header_that_would_fill_the_memory_is_refused(tmp_path, spool, monkeypatch):
    monkeypatch.setattr(parse, "MAX_HEADER_BYTES", 50_000)
    dataset = raw_object(b"", ContentSequence=[item() for _ in range(1000)])
    dataset["ContentSequence"].is_undefined_length = True
    with pytest.raises(RefusedError, match="in memory"):
        store_file(spool, *save([dataset], tmp_path / "many"))

import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid

from sparsepet_clinical.dicom import raw_archive
from sparsepet_clinical.dicom.raw_archive import extract_archive
from sparsepet_clinical.dicom.raw_pack import write_container
from sparsepet_clinical.dicom.raw_unpack import unpack_container
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.tomography.scan_info import ScanInfo
from tests.support.dicom_files import item, only_series
from tests.support.tools import dciodvfy_errors

DESCRIPTOR, PAYLOAD = 0x7FE11001, 0x7FE11002
NOISE = np.random.default_rng(0).bytes(3000)


def packed(folder, contents, chunk_bytes=1001):
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    files = [folder / name for name in contents]
    identity = item(PatientID="1")
    return write_container(files, folder / "packed", identity, ScanInfo(), no_progress, chunk_bytes=chunk_bytes)


def unpacked(chunks, folder):
    (folder / "unpacked").mkdir()
    return {path.name: path.read_bytes() for path in unpack_container(chunks, folder / "unpacked", no_progress)}


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, b"data")
    return buffer


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.dictionaries(st.sampled_from(["a.hs", "b c.s", "ü.n", "..x"]), st.binary(max_size=300), min_size=1),
    st.integers(150, 900),
)
def test_files_come_back_from_chunks_in_any_order_and_without_vrs(tmp_path_factory, contents, chunk_bytes):
    folder = tmp_path_factory.mktemp("case")
    chunks = packed(folder, contents, chunk_bytes)
    for path in chunks:
        dataset = dcmread(path)
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        dataset.save_as(path, implicit_vr=True)
    assert unpacked(chunks[::-1], folder) == contents


def test_the_payloads_join_into_a_plain_zip_that_stores_what_does_not_deflate(tmp_path):
    chunks = packed(tmp_path, {"dense": NOISE, "sparse": bytes(3000)}, chunk_bytes=1000)
    with zipfile.ZipFile(io.BytesIO(b"".join(dcmread(path)[PAYLOAD].value for path in chunks))) as archive:
        assert [member.compress_type for member in archive.infolist()] == [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]
        assert archive.read("dense") == NOISE


def test_a_chunk_is_valid_dicom(tmp_path):
    assert dciodvfy_errors(packed(tmp_path, {"a": NOISE})[0]) == []


def test_a_missing_chunk_is_named_from_the_headers_and_when_unpacking(tmp_path):
    chunks = packed(tmp_path, {"a": NOISE})
    chunks.pop(1).unlink()
    header = only_series(tmp_path / "packed")
    assert (header.kind, header.n_expected) == ("raw-emission", 4)
    assert "missing chunk 2 (of 4)" in header.problem
    with pytest.raises(InputError, match="missing chunk 2"):
        unpacked(chunks, tmp_path)


@pytest.mark.parametrize(
    ("tag", "spoil", "cause"),
    [
        (PAYLOAD, lambda value: value[::-1], "Chunk 2 of 4 .* checksum"),
        (PAYLOAD, lambda value: value[:10], "checksum"),
        (DESCRIPTOR, lambda value: value.replace(b'version":1', b'version":2'), "later release"),
        (DESCRIPTOR, lambda value: value.replace(b'"n_chunks":4', b'"n_chunks":5'), "different archives"),
        (DESCRIPTOR, lambda value: value[:20], "damaged descriptor"),
    ],
)
def test_a_spoiled_chunk_is_refused(tmp_path, tag, spoil, cause):
    chunks = packed(tmp_path, {"a": NOISE})
    dataset = dcmread(chunks[1])
    dataset[tag].value = spoil(dataset[tag].value)
    dataset.save_as(chunks[1])
    with pytest.raises(InputError, match=cause):
        unpacked(chunks, tmp_path)


@pytest.mark.parametrize("name", ["../up", "{tmp}/up", "sub/file", "..\\up", "C:up", "..", "a\nb", "x" * 300])
def test_no_name_leaves_the_folder(tmp_path, name):
    (tmp_path / "inside").mkdir()
    with pytest.raises(InputError, match="bare names"):
        extract_archive(zipped("first", name.format(tmp=tmp_path)), tmp_path / "inside")
    assert [path.name for path in tmp_path.rglob("*")] == ["inside"]


def test_an_archive_that_is_too_large_or_no_zip_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is not a zip"):
        extract_archive(io.BytesIO(NOISE), tmp_path)
    monkeypatch.setattr(raw_archive, "MAX_UNPACKED_BYTES", 7)
    with pytest.raises(InputError, match="at most"):
        extract_archive(zipped("a", "b"), tmp_path)
    assert not list(tmp_path.iterdir())


def test_memory_follows_the_chunk_and_not_the_scan(tmp_path):
    (tmp_path / "big").write_bytes(np.random.default_rng(0).bytes(40_000_000))
    (tmp_path / "unpacked").mkdir()
    tracemalloc.start()
    try:
        chunks = write_container(
            [tmp_path / "big"], tmp_path / "packed", item(), ScanInfo(), no_progress, chunk_bytes=1_000_000
        )
        [path] = unpack_container(chunks, tmp_path / "unpacked", no_progress)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert path.stat().st_size == 40_000_000
    assert peak < 10_000_000

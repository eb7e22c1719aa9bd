import math
import tracemalloc
from dataclasses import replace
from datetime import timedelta

import h5py
import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge import listmode
from sparsepet_clinical.raw.ge.read import read_rdf
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.tomography.geometry import GEOMETRIES
from tests.support import rdf

SMALL = rdf.ge_geometry()
COUNTS = np.random.default_rng(1).poisson(2, SMALL.shape)
BRIEF = replace(rdf.INFO, duration_s=0.02)
# A record; its two crystals in GE's numbers, each with its ring; STIR's segment, axial position, view and bin.
VECTORS = [
    ("85fe00380000", (0, 0), (224, 0), (0, 0, 223, 0)),
    ("85fec76f843d", (447, 7), (246, 4), (1, 9, 213, -23)),
    ("85fe4747c422", (139, 4), (285, 7), (-1, 9, 123, 78)),
    ("85feac210016", (134, 44), (88, 0), (22, 0, 0, -178)),
    ("85fe55349420", (130, 20), (209, 21), (0, 41, 166, 145)),
    ("85fe5e47c23b", (239, 2), (285, 30), (-14, 4, 73, 178)),
]


def read(tmp_path, window_s=None, geometry=SMALL, **contents):
    return read_rdf(Payload.whole(rdf.write_list(tmp_path / "LIST0000.BLF", geometry, **contents)), window_s)


def test_the_signa_test_vectors_decode_as_listed(tmp_path):
    records = rdf.time_records(0).tobytes() + bytes.fromhex("".join(vector[0] for vector in VECTORS))
    scan = read(tmp_path, geometry=GEOMETRIES["signa"], records=records, info=BRIEF)
    assert scan.geometry == GEOMETRIES["signa"]
    for _, *ends, (segment, axial, view, step) in VECTORS:
        planes = scan.geometry.segment_planes[2 * abs(segment) - (segment < 0)]
        assert scan.prompts[planes.start + axial, view, 178 + step] == 1
        assert [scan.crystal_counts[ring, 447 - crystal] for crystal, ring in ends] == [1, 1]
    assert scan.crystal_counts.sum() == 12


@pytest.mark.parametrize("chunk_bytes", [1, 7, 50, 1 << 20])
def test_records_of_every_length_may_straddle_chunks(tmp_path, monkeypatch, chunk_bytes):
    counts = COUNTS * (np.random.default_rng(2).random(SMALL.shape) < 0.02)
    # Longer records of both kinds, filled with words that would pass for events.
    fillers = [[], [2 | 2 << 3, 5, 5, 5], [3 | 15 << 3, *[5] * 7], [1 | 3 << 3, 5, 5]]
    words = []
    for number, record in enumerate(rdf.list_records(SMALL, counts, 0.02).tolist()):
        longer = [record[0] ^ 3, *record[1:], 5]
        words += (longer if number % 5 == 4 else record) + fillers[number % 4]
    monkeypatch.setattr(listmode, "CHUNK_BYTES", chunk_bytes)
    assert np.array_equal(read(tmp_path, records=np.array(words, "<u2"), info=BRIEF).prompts, counts)


def test_a_list_in_deflated_chunks_inside_another_file_reads_alike(tmp_path):
    path = rdf.write_list(tmp_path / "list", SMALL, COUNTS)
    with h5py.File(path, "r+") as file:
        stream = file.pop("ListData/listData")[()]
        file.create_dataset("ListData/listData", data=stream.view("i1"), chunks=(1001,), compression="gzip")
    (tmp_path / "wrapped").write_bytes(b"x" * 333 + path.read_bytes() + b"tail")
    assert np.array_equal(read_rdf(Payload(tmp_path / "wrapped", 333, path.stat().st_size)).prompts, COUNTS)


def test_windows_share_out_the_events_the_time_and_the_randoms(tmp_path):
    singles = np.arange(1, 11)[:, None, None] * np.random.default_rng(3).integers(900, 1100, (4, 32))
    whole, early, late = (read(tmp_path, w, counts=COUNTS, singles=singles) for w in (None, (0, 2.5), (2.5, 10)))
    assert np.array_equal(early.prompts + late.prompts, COUNTS)
    assert np.array_equal(early.crystal_counts + late.crystal_counts, whole.crystal_counts)
    assert early.prompts.sum() == COUNTS.sum() // 4
    assert (late.info.start, late.info.duration_s) == (rdf.INFO.start + timedelta(seconds=2.5), 7.5)
    assert early.singles_hz == pytest.approx(singles[0] * (1 + 2 + 3 / 2) / 2.5)
    assert whole.crystal_randoms**2 == pytest.approx(rdf.WINDOW_S * (singles**2).sum(axis=0))
    assert early.crystal_randoms**2 + late.crystal_randoms**2 == pytest.approx(whole.crystal_randoms**2)


@pytest.mark.parametrize("window_s", [(-1, 2), (3, 3), (5, 11), (10, 10.01), (0, math.nan)])
def test_a_window_outside_the_scan_is_refused(tmp_path, window_s):
    with pytest.raises(InputError, match="time window"):
        read(tmp_path, window_s, counts=COUNTS)


def test_the_clock_may_wrap(tmp_path, monkeypatch):
    monkeypatch.setattr(rdf, "FIRST_MS", 2**32 - 4000)
    scan = read(tmp_path, (5, 10), counts=COUNTS)
    assert scan.prompts.sum() == COUNTS.sum() - COUNTS.sum() // 2


def test_padding_after_the_end_mark_is_skipped(tmp_path):
    records = rdf.list_records(SMALL, COUNTS, 10).tobytes() + bytes([1 | 14 << 3]) + bytes(100)
    assert np.array_equal(read(tmp_path, records=records).prompts, COUNTS)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda stream: stream[:-1], "middle of a record"),
        (lambda stream: stream[: len(stream) // 600 * 582], r"events for 9\.\d+ s, but its header promises 10 s"),
        (lambda stream: stream[:60] + bytes(6) + stream[60:], "no valid length at byte 60 "),
        (lambda stream: stream[:60] + bytes([5, 0, 4, 0, 0, 0]) + stream[60:], "unknown crystal at byte 60 "),
        (lambda stream: stream[:60] + bytes([5, 0, 0, 0, 0, 8]) + stream[60:], "unknown crystal at byte 60 "),
        (lambda stream: stream[6:12], "no time marks"),
        (lambda stream: rdf.time_records([0, 10_000]).tobytes(), "no prompts"),
    ],
)
def test_a_damaged_list_is_refused(tmp_path, spoil, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, records=spoil(rdf.list_records(SMALL, COUNTS, 10).tobytes()))


def test_memory_does_not_grow_with_the_list(tmp_path):
    records = rdf.list_records(SMALL, COUNTS, 10)
    read(tmp_path, records=records)
    path = rdf.write_list(tmp_path / "long", SMALL, records=np.repeat(records, 500, axis=0))
    tracemalloc.start()
    scan = read_rdf(Payload.whole(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(scan.prompts, 500 * COUNTS)
    assert peak < path.stat().st_size / 8


def test_fuzzed_records_are_binned_or_refused(tmp_path):
    rng, stream = np.random.default_rng(4), rdf.list_records(SMALL, COUNTS, 10).tobytes()
    path = rdf.write_list(tmp_path / "list", SMALL, records=stream)
    with h5py.File(path) as file:
        offset = file["ListData/listData"].id.get_offset()
    clean, n_refused = np.fromfile(path, np.uint8), 0
    for _ in range(60):
        spoilt = clean.copy()
        spoilt[offset + rng.integers(len(stream))] ^= 1 << int(rng.integers(8))
        spoilt.tofile(path)
        try:
            scan = read_rdf(Payload.whole(path))
        except InputError:
            n_refused += 1
        else:
            assert np.abs(scan.prompts - COUNTS).sum() <= 6
            assert scan.crystal_counts.sum() == 2 * scan.prompts.sum()
    assert 0 < n_refused < 60

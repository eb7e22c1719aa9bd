import re
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from benchmarks import list_mode
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.siemens import listmode
from sparsepet_clinical.raw.siemens.listmode import read_listmode
from tests.support import mmr
from tests.support.scans import edit_header, mmr_list

EVENTS = mmr.random_addresses(2000, np.random.default_rng(0))
BED = 0xC4000000


def read(tmp_path, words, window_s=None, **info):
    return read_listmode(read_header(mmr.write_words(tmp_path / "a.l", words, replace(mmr.INFO, **info))), window_s)


def with_tags(words, tags_by_ms):
    at = [np.flatnonzero(words == mmr.TIME + ms)[0] + 1 for ms in tags_by_ms]
    return np.insert(words, at, list(tags_by_ms.values()))


def test_the_real_list_gives_the_published_values(test_data, tmp_path):
    scan = read_listmode(read_header(mmr_list(test_data, tmp_path / "scan") / "scan.hdr"))
    by_segment = [scan.prompts[planes].sum() for planes in scan.geometry.segment_planes]
    assert by_segment == [29119, 28054, 28007, 25486, 25268, 21075, 21009, 14358, 14136, 6169, 6200]
    assert scan.crystal_counts.sum() == 2 * (218_881 + 35_320)
    assert not scan.crystal_counts[:, ::9].any()
    values, (first, second) = scan.crystal_randoms, mmr.SPAN_1.crystal_pairs()
    per_line = (values.T @ (mmr.SPAN_1.plane_of_rings >= 0) @ values)[first, second]
    assert per_line.sum() == pytest.approx(35_320, rel=1e-4)
    assert scan.singles_hz is None
    times = {"start": datetime(2017, 3, 27, 17, 0, 35), "injection": datetime(2017, 3, 27, 16, 7), "duration_s": 0.613}
    assert scan.info == replace(mmr.INFO, injected_bq=4.65e7, **times)


def test_the_list_as_published_is_refused_as_truncated(test_data):
    with pytest.raises(InputError, match="holds 1,019,264 bytes but its header promises 1,325,028,424"):
        read_listmode(read_header(test_data / "raw" / "mmr-listmode-short" / "PET_ACQ_small.l.hdr.STIR"))


def test_the_real_lists_first_word_names_its_crystals(tmp_path):
    scan = read(tmp_path, [0x48111AB2], duration_s=1)
    assert np.argwhere(scan.crystal_counts).tolist() == [[15, 327], [29, 33]]
    assert scan.crystal_randoms is None


def test_stir_bins_a_generated_list_to_the_same_sinogram(peers, tmp_path):
    assert "Every bin is equal" in list_mode.compare(tmp_path, 0.001, peers).note


@pytest.mark.parametrize("n_chunk_words", [1 << 20, 997])
@pytest.mark.parametrize("window_s", [None, (0, 2.5), (2.5, 7), (7, 10)])
def test_a_window_has_exactly_its_events_times_and_singles(tmp_path, monkeypatch, window_s, n_chunk_words):
    monkeypatch.setattr(listmode, "_CHUNK_WORDS", n_chunk_words)
    words = mmr.list_words(EVENTS, EVENTS[:500], bucket_hz=lambda time_s: 8000 * time_s)
    scan = read(tmp_path, words, window_s)
    start_s, stop_s = window_s or (0, 10)
    time_ms = np.cumsum(words >> 29 == 0b100) - 1
    inside = words[(time_ms >= 1000 * start_s) & (time_ms < 1000 * stop_s)]
    bins, counts = np.unique(mmr.bins_of(inside[inside >> 30 == 1] - mmr.PROMPT), return_counts=True)
    np.testing.assert_array_equal(scan.prompts.flat[bins], counts)
    assert scan.crystal_counts.sum() == 2 * np.count_nonzero(inside < mmr.TIME)
    assert (scan.info.start, scan.info.duration_s) == (mmr.INFO.start + timedelta(seconds=start_s), stop_s - start_s)
    polls_s = [time_s for time_s in (1, 3, 5, 7, 9) if start_s <= time_s < stop_s]
    assert scan.singles_hz.sum() == pytest.approx(224 * 8000 * np.mean(polls_s))


@pytest.mark.parametrize(("window_s", "poll_s"), [((0, 0.5), 1), ((3.5, 4.5), 3)])
def test_a_window_between_polls_takes_a_neighbouring_one(tmp_path, window_s, poll_s):
    scan = read(tmp_path, mmr.list_words(EVENTS, bucket_hz=lambda time_s: 8000 * time_s), window_s)
    assert scan.singles_hz.sum() == pytest.approx(224 * 8000 * poll_s)


def test_a_buckets_singles_lie_on_its_two_blocks(tmp_path):
    rates = np.where(np.arange(224) == 28 + 27, 12_800, 0)
    singles_hz = read(tmp_path, mmr.list_words(EVENTS, bucket_hz=rates)).singles_hz
    assert singles_hz[8:16, 487:].sum() == singles_hz.sum() == 12_800


def test_lost_events_lower_the_kept_fraction_and_other_tags_change_nothing(tmp_path):
    tenth = 104_858
    tags = {5: 0xBC000000, 6: 0xBC000000 + tenth, 7: 0xB8000000 + tenth, 8: 0xE0000001, 9: 0xFFFF0000, 10: 0xA7F80001}
    scan = read(tmp_path, with_tags(mmr.list_words(EVENTS), tags))
    assert scan.info.kept_fraction == pytest.approx(0.95 * 0.9, rel=1e-5)
    assert (scan.singles_hz, scan.crystal_counts.sum()) == (None, 2 * len(EVENTS))


def test_the_duration_is_the_time_tags_and_not_the_headers(tmp_path):
    assert read(tmp_path, mmr.list_words(EVENTS, duration_s=9.25)).info.duration_s == 9.25


def test_a_bed_that_moves_is_refused_from_then_on(tmp_path):
    at_minus_5_mm = BED + (1 << 20) - 500
    words = with_tags(mmr.list_words(EVENTS), {0: at_minus_5_mm, 100: at_minus_5_mm + 2, 6000: BED + 19_500})
    assert read(tmp_path, words, (0, 5)).info.duration_s == 5
    for window_s in (None, (7, 10)):
        with pytest.raises(InputError, match="The bed moves by 200 mm"):
            read(tmp_path, words, window_s)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (np.tile(mmr.list_words(EVENTS), 2), "jumps from 9.999 s to 0.000 s"),
        (np.delete(mmr.list_words(EVENTS), slice(2000, 8000)), "The clock in a.l jumps"),
        (np.append(mmr.list_words(EVENTS), 0x7FFFFFFF), "events outside the sinogram"),
        (mmr.list_words(EVENTS, duration_s=1), "ends after 1.0 s but its header promises 10 s"),
        (mmr.list_words(EVENTS[:0], EVENTS), "holds no prompts"),
        ([], "ends after 0.0 s"),
    ],
)
def test_a_damaged_list_is_refused(tmp_path, words, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, words)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("originating system", 1208, "unknown scanner '1208'"),
        ("LM event and tag words format (bits)", 64, "in the 32-bit format"),
        ("axial compression", 11, "'axial compression' as 11"),
        ("end horizontal bed position (mm)", 400, "a bed that moves"),
    ],
)
def test_a_header_that_disagrees_is_refused(tmp_path, key, value, cause):
    edit_header(header := mmr.write_list(tmp_path / "a.l", EVENTS), key, value)
    with pytest.raises(InputError, match=re.escape(cause)):
        listmode.check_listmode(read_header(header))


def test_checking_headers_loads_nothing_heavy(tmp_path):
    code = """
import sys, pathlib
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.siemens import listmode, norm, sinogram
for check, path in zip((listmode.check_listmode, norm.check_norm, sinogram.check_sinogram), sys.argv[1:]):
    check(read_header(pathlib.Path(path)))
print(sorted({"numba", "torch", "scipy"} & set(sys.modules)))
"""
    list_and_norm = mmr.write_list(tmp_path / "a.l", EVENTS), mmr.write_norm(tmp_path / "a.n")
    command = [sys.executable, "-c", code, *list_and_norm, mmr.write_sinogram(tmp_path / "a.s", EVENTS[:9])]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"

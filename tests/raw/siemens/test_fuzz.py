"""Damaged input gives an InputError or a sound result, and never another error."""

from contextlib import suppress

import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import parse_header, read_header
from sparsepet_clinical.raw.siemens.buckets import crystal_singles
from sparsepet_clinical.raw.siemens.listmode import check_listmode, read_listmode, word_chunks
from sparsepet_clinical.raw.siemens.norm import read_norm
from sparsepet_clinical.raw.siemens.sinogram import check_sinogram
from sparsepet_clinical.raw.siemens.tags import Frame, tag_positions
from sparsepet_clinical.raw.study_keys import scan_info
from tests.support import mmr

EVENTS = mmr.random_addresses(6, np.random.default_rng(0))
VALUES = ["", "0", "-1", "1e300", "1e18", "0.5", "nan", "{1,2}", "x", "é\0", "9999:12:31", "0001:01:01", "23:59:60.x"]


def read_tags(header):
    frame = Frame(header)
    for words in word_chunks(header):
        frame.select(words, tag_positions(words))
    assert frame.timed(scan_info(header)).duration_s > 0
    assert np.isfinite(frame.singles_hz).all()


@pytest.mark.parametrize(
    ("write", "readers"),
    [
        (lambda path: mmr.write_list(path, EVENTS, bucket_hz=800), (check_listmode, read_tags)),
        (lambda path: mmr.write_sinogram(path, EVENTS, EVENTS), (check_sinogram, scan_info)),
        (mmr.write_norm, (read_norm,)),
    ],
)
def test_any_value_of_any_key(tmp_path, write, readers):
    path = write(tmp_path / "data")
    lines = path.read_text().splitlines()
    for index, line in enumerate(lines):
        for value in VALUES:
            text = "\n".join([*lines[:index], f"{line.partition(':=')[0]}:={value}", *lines[index + 1 :]])
            with suppress(InputError):
                for read in readers:
                    read(parse_header(path, text))


def test_any_words(tmp_path):
    rng, n_read = np.random.default_rng(1), 0
    for _ in range(30):
        words = mmr.list_words(EVENTS, bucket_hz=800)
        at = rng.integers(len(words), size=3)
        words[at] = rng.integers(1 << 32, size=3) | rng.choice([0, 0xA0000000, 0xC0000000], 3)
        with suppress(InputError):
            scan = read_listmode(read_header(mmr.write_words(tmp_path / "a.l", words)))
            assert scan.crystal_counts.sum() == 2 * np.count_nonzero(words < mmr.TIME)
            assert 9.99 < scan.info.duration_s <= 10
            assert 0 < scan.info.kept_fraction <= 1
            n_read += 1
    assert 5 < n_read < 30


def test_any_bytes_in_a_norm(tmp_path):
    rng, header = np.random.default_rng(2), read_header(mmr.write_norm(tmp_path / "a.n"))
    sound, n_read = np.fromfile(tmp_path / "a.n", "<u4"), 0
    for _ in range(100):
        words = sound.copy()
        words[rng.integers(rng.choice([0, 79_000, 79_877]), 80_005)] = rng.integers(1 << 32)
        words.tofile(tmp_path / "a.n")
        with suppress(InputError):
            norm = read_norm(header)
            assert np.isfinite(norm.crystals * norm.live_share(crystal_singles(np.full(224, 2e4)))).all()
            n_read += 1
    assert 10 < n_read < 100

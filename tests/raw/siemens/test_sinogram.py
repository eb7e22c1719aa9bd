import re
import shutil
from datetime import datetime

import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.siemens.listmode import read_listmode
from sparsepet_clinical.raw.siemens.sinogram import check_sinogram, payload_bytes, read_sinogram
from sparsepet_clinical.raw.study_keys import scan_info
from tests.support import mmr
from tests.support.scans import edit_header

PROMPTS, DELAYEDS = (mmr.random_addresses(n, np.random.default_rng(n)) for n in (5000, 3000))


def total_randoms(values):
    return (values.T @ (mmr.SPAN_1.plane_of_rings >= 0) @ values)[mmr.SPAN_1.crystal_pairs()].sum()


@pytest.mark.parametrize("span", [1, 11])
def test_a_sinogram_reads_as_the_list_of_its_events_does(tmp_path, span):
    rates = 8 * np.arange(1000, 1224)
    listed = read_listmode(read_header(mmr.write_list(tmp_path / "a.l", PROMPTS, DELAYEDS, bucket_hz=rates)))
    scan = read_sinogram(
        read_header(mmr.write_sinogram(tmp_path / "a.s", PROMPTS, DELAYEDS, span=span, bucket_hz=rates))
    )
    assert np.array_equal(scan.prompts, listed.prompts)
    assert np.array_equal(scan.singles_hz, listed.singles_hz)
    assert scan.info == listed.info
    assert total_randoms(scan.crystal_randoms) == pytest.approx(len(DELAYEDS), rel=1e-3)
    if span == 1:
        assert np.array_equal(scan.crystal_counts, listed.crystal_counts)
        np.testing.assert_allclose(scan.crystal_randoms, listed.crystal_randoms)


def test_the_real_headers_are_accepted_or_refused_as_compressed(test_data, tmp_path):
    header = read_header(
        shutil.copyfile(test_data / "raw/headers/mMR_sinogram_uncompressed.s.hdr", tmp_path / "a.s.hdr")
    )
    assert payload_bytes(header) == 1_416_135_168
    with (tmp_path / "a.s").open("wb") as file:
        file.truncate(1_416_135_168)
    check_sinogram(header)
    info = scan_info(header)
    assert (info.start, info.duration_s, info.bed_mm) == (datetime(2013, 10, 7, 15, 43, 32), 60, -56)
    with pytest.raises(InputError, match=r"is compressed with Siemens' own codec.*Export the scan as list mode"):
        check_sinogram(read_header(test_data / "raw/headers/mMR_sinogram_compressed.s.hdr"))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("scan data type description [1]", "net trues", "not as net trues"),
        ("data offset in bytes [2]", 73_129_037, "compressed or damaged"),
        ("applied corrections", "{normalization}", "already corrected"),
        ("method of random correction", "delayed", "already corrected"),
        ("total number of data sets", 6, "several frames, gates or beds"),
        ("axial compression", 3, "only 1 and 11"),
        ("matrix size [1]", 400, "'matrix size [1]' as 400"),
        ("bucket singles rate [7]", "", "lacks the singles rates"),
        ("total prompts", 900, "holds 50 counts where its header gives 'total prompts' as 900"),
    ],
)
def test_a_header_that_disagrees_is_refused(tmp_path, key, value, cause):
    edit_header(header := mmr.write_sinogram(tmp_path / "a.s", PROMPTS[:50], DELAYEDS[:9], bucket_hz=800), key, value)
    with pytest.raises(InputError, match=re.escape(cause)):
        read_sinogram(read_header(header))


def test_lost_events_lower_the_kept_fraction_and_negative_counts_are_refused(tmp_path):
    edit_header(header := mmr.write_sinogram(tmp_path / "a.s", PROMPTS[:50]), "PDR loss fraction", 0.8)
    scan = read_sinogram(read_header(header))
    assert (scan.info.kept_fraction, scan.crystal_randoms, scan.singles_hz) == (0.8, None, None)
    np.memmap(tmp_path / "a.s", "<i2", "r+")[5] = -1
    with pytest.raises(InputError, match="negative"):
        read_sinogram(read_header(header))

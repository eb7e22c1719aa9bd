import re
import shutil
from datetime import datetime

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.mmr_listmode import event_crystals
from tests.support.scans import edit_header, mmr_list


@pytest.fixture
def folder(test_data, tmp_path):
    return mmr_list(test_data, tmp_path / "scan")


def test_the_real_list_and_norm_give_the_published_values(folder):
    scan = api.read_acquisition(folder)
    by_segment = [scan.prompts[planes].sum() for planes in scan.geometry.segment_planes]
    assert by_segment == [29119, 28054, 28007, 25486, 25268, 21075, 21009, 14358, 14136, 6169, 6200]
    assert scan.crystal_counts.sum() == 2 * (218_881 + 35_320)
    assert not scan.crystal_counts[:, ::9].any()
    assert scan.factors.sum(dtype=float) == pytest.approx(367_676_109, rel=1e-6)
    assert scan.factors[[63, 300, 63], [10, 200, 0], [150, 250, 172]] == pytest.approx(
        [5.476613, 6.413349, 0], rel=1e-6
    )
    assert (scan.info.position, scan.info.start, scan.info.injected_bq) == (
        "HFS",
        datetime(2017, 3, 27, 17, 0, 35),
        4.65e7,
    )


def test_the_first_word_names_its_crystals(folder):
    ends = event_crystals(np.array([0x48111AB2], np.uint32), read_header(folder / "scan.hdr"))
    assert [divmod(end[0], 504) for end in ends] == [(29, 33), (15, 327)]


def test_the_list_as_published_is_refused_as_truncated(test_data):
    with pytest.raises(api.InputError, match="holds 1,019,264 bytes but its header promises 1,325,028,424"):
        api.read_acquisition(test_data / "raw" / "mmr-listmode-short")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("image duration (sec)", 900, "ends after 0.6 s but its header promises 900 s"),
        ("originating system", 1208, "unknown scanner '1208'"),
        ("LM event and tag words format (bits)", 64, "64-bit list mode"),
        ("axial compression", 11, "'axial compression' as 11"),
    ],
)
def test_a_header_that_disagrees_is_refused(folder, key, value, cause):
    edit_header(folder / "scan.hdr", key, value)
    with pytest.raises(api.InputError, match=re.escape(cause)):
        api.read_acquisition(folder)


def test_damaged_files_and_two_norms_are_refused(folder):
    np.memmap(folder / "norm.n", "<f4", "r+")[50_000] = np.nan
    with pytest.raises(api.InputError, match="norm with negative, NaN"):
        api.read_acquisition(folder)
    np.memmap(folder / "small_listmode_file.l", "<u4", "r+")[9] = 0x7FFFFFFF
    with pytest.raises(api.InputError, match="events outside the sinogram"):
        api.read_acquisition(folder)
    shutil.copy(folder / "norm.n.hdr", folder / "older.n.hdr")
    with pytest.raises(api.InputError, match="could both correct this scan"):
        api.read_acquisition(folder)

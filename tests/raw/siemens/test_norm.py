from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.siemens.buckets import crystal_singles
from sparsepet_clinical.raw.siemens.norm import read_norm
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from sparsepet_clinical.tomography.geometry import Segment
from tests.support import mmr


@pytest.fixture
def norm(test_data):
    return read_norm(read_header(test_data / "raw" / "mmr-nema-norm-mumap" / "norm.n.hdr"))


def test_the_real_norm_gives_the_published_values(norm):
    scan = Acquisition(geometry=mmr.SPAN_11, prompts=np.zeros(mmr.SPAN_11.shape, np.float32), norm=norm)
    factors = with_detector_terms(scan).factors
    assert factors.sum(dtype=float) == pytest.approx(367_676_109, rel=1e-6)
    assert factors[[63, 300, 63], [10, 200, 0], [150, 250, 172]] == pytest.approx([5.476613, 6.413349, 0], rel=1e-6)
    assert (norm.acquired, norm.quantification) == (datetime(2017, 8, 9, 7, 23, 33), 1.98459e7)


def test_another_span_takes_the_factors_of_the_planes_that_hold_its_rings(norm):
    oblique = norm.geometric(replace(mmr.SPAN_11, segments=(Segment(-7, -7),)))
    central = norm.geometric(replace(mmr.SPAN_11, segments=mmr.SPAN_11.segments[:2]))
    np.testing.assert_allclose(oblique[3], central[mmr.SPAN_11.plane_of_rings[10, 3]], rtol=1e-6)
    with pytest.raises(InputError, match="252 views of 344 bins"):
        norm.geometric(replace(mmr.SPAN_11, n_views=126))


def test_dead_time_follows_each_buckets_own_rate(norm):
    rates = np.zeros(224)
    rates[29] = 100_000
    live = norm.live_share(crystal_singles(rates))
    np.testing.assert_allclose(live[8:16, 19:37], np.exp(-1.1160431e-6 * 50_000), rtol=1e-6)
    assert np.count_nonzero(live != 1) == 8 * 18


@pytest.mark.parametrize("value", [np.nan, -1, 1e20])
def test_a_damaged_norm_is_refused(tmp_path, value):
    header = mmr.write_norm(tmp_path / "a.n")
    np.memmap(tmp_path / "a.n", "<f4", "r+")[50_000] = value
    with pytest.raises(InputError, match="Export it again"):
        read_norm(read_header(header))

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_sinogram.stitch import Stitcher

N_SLICES, SLICE_MM = 21, 3.0
TRIANGLE = np.minimum(np.arange(1, N_SLICES + 1), np.arange(N_SLICES, 0, -1)).astype(np.float32)


def bed(start_mm, profile=np.ones_like, gain=1.0):
    affine = np.diag([4.0, 4.0, SLICE_MM, 1])
    affine[2, 3] = start_mm
    values = gain * profile(start_mm + SLICE_MM * np.arange(N_SLICES))
    return api.Volume((values[:, None, None] * np.ones((8, 8))).astype(np.float32), affine, api.Units.BQ_PER_ML)


def z_mm(volume):
    return volume.affine[2, 3] + SLICE_MM * np.arange(len(volume.values))


def test_one_bed_is_unchanged():
    only = bed(-30, lambda z: z + 100)
    joined = Stitcher([only], [TRIANGLE]).joined([only])
    np.testing.assert_array_equal(joined.values, only.values)
    np.testing.assert_array_equal(joined.affine, only.affine)


@pytest.mark.parametrize("step_mm", [45.0, -45.0, 43.5, -46.1])
def test_a_spot_in_an_overlap_keeps_its_place_and_height(step_mm):
    def spot(z):
        return 1 + 3 * np.exp(-0.5 * ((z - 30 - step_mm / 2) / 5) ** 2)

    beds = [bed(n * step_mm, spot) for n in range(3)]
    stitcher = Stitcher(beds, [TRIANGLE] * 3)
    joined = stitcher.joined(beds)
    np.testing.assert_allclose(joined.values[:, 4, 4], spot(z_mm(joined)), rtol=0.01)
    assert stitcher.gap_mm == 0
    assert max(stitcher.disagreements(beds)) < 0.01


def test_an_overlap_follows_the_counts_of_each_bed():
    beds = [bed(0), bed(45, gain=2)]
    stitcher = Stitcher(beds, [TRIANGLE, 3 * TRIANGLE])
    # Slice 17 is the first bed's fourth from its end, and the second's third.
    assert stitcher.joined(beds).values[17, 0, 0] == pytest.approx((4 * 1 + 9 * 2) / 13)
    assert stitcher.heaviest == [0] * 16 + [1] * 20
    assert stitcher.disagreements(beds) == [pytest.approx(2 / 3)]


def test_a_gap_is_measured_and_left_empty():
    beds = [bed(0), bed(93)]
    stitcher = Stitcher(beds, [TRIANGLE] * 2)
    assert stitcher.gap_mm == 30
    assert stitcher.joined(beds).values[:, 0, 0].tolist() == [1] * 21 + [0] * 10 + [1] * 21
    assert stitcher.disagreements(beds) == []


def test_the_strongest_score_keeps_its_sign():
    beds = [bed(0, gain=2), bed(45, gain=-5), bed(90)]
    scores = Stitcher(beds, [TRIANGLE] * 3).strongest([*beds[:2], None])
    assert scores.values[:, 0, 0].tolist() == [2] * 15 + [-5] * 21 + [0] * 15


def test_absurd_table_readings_are_refused():
    with pytest.raises(api.InputError, match="table's readings"):
        Stitcher([bed(0), bed(1e9)], [TRIANGLE] * 2)

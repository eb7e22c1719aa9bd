from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.geometry import GEOMETRIES, Segment
from tests.support.scans import small_geometry


@pytest.mark.parametrize(
    ("name", "shape", "n_ring_pairs"),
    [("signa", (1981, 224, 357), 45 * 45), ("mmr", (837, 252, 344), 4084), ("mmr-span1", (4084, 252, 344), 4084)],
)
def test_built_in_sinograms_have_the_vendors_shapes(name, shape, n_ring_pairs):
    geometry = GEOMETRIES[name]
    assert geometry.shape == shape
    assert len(geometry.pairs_per_plane) == shape[0]
    assert geometry.pairs_per_plane.min() == 1
    assert geometry.pairs_per_plane.sum() == n_ring_pairs


@pytest.mark.parametrize(
    ("second", "first", "ring_differences", "axial", "view", "step"),
    [
        ((0, 447), (0, 223), (-1, 1), 0, 223, 0),
        ((7, 0), (4, 201), (2, 3), 9, 213, -23),
        ((4, 308), (7, 162), (-3, -2), 9, 123, 78),
        ((44, 313), (0, 359), (44, 44), 0, 0, -178),
        ((2, 208), (30, 162), (-29, -28), 4, 73, 178),
    ],
)
def test_signa_pairs_fall_in_the_bins_where_stir_puts_them(second, first, ring_differences, axial, view, step):
    signa = GEOMETRIES["signa"]
    planes = signa.segment_planes[signa.segments.index(ring_differences)]
    assert signa.plane_of_rings[first[0], second[0]] == planes.start + axial
    assert [ends[view, 178 + step] for ends in signa.crystal_pairs()] == [first[1], second[1]]


def test_lines_lie_at_their_bins_distance_from_the_axis():
    for arc_corrected, expected_mm in ((False, 200 * np.sin(np.pi * 20 / 144)), (True, 80)):
        a, b = small_geometry(arc_corrected=arc_corrected).line_ends_mm()[:, :, 37 + 20]
        distance = np.abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / np.linalg.norm(a - b, axis=1)
        np.testing.assert_allclose(distance, expected_mm)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_views": 50}, "views do not divide"),
        ({"n_bins": 144}, "radial bins do not fit"),
        ({"segments": (Segment(-1, 1), Segment(1, 2))}, "overlap"),
        ({"segments": (Segment(12, 12),)}, "do not fit 12 rings"),
        ({"segments": (Segment(2, 1),)}, "overlap"),
        ({"n_bins": 10**9}, "past the limit"),
    ],
)
def test_impossible_sampling_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(small_geometry(), **change)

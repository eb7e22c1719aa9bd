import math
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.integrate import quad

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.read import read_rdf
from sparsepet_clinical.raw.payload import Payload
from tests.support import rdf


@pytest.mark.parametrize(("n_rings", "n_tof", "mean"), [(4, 1, 500), (5, 27, 3), (4, 27, 5000), (2, 300, 70_000)])
def test_the_counts_come_back(tmp_path, n_rings, n_tof, mean):
    geometry = rdf.ge_geometry(n_rings)
    counts = np.random.default_rng(0).poisson(mean, geometry.shape)
    payload = Payload.whole(rdf.write_sinogram(tmp_path / "rdf.0.0", geometry, counts, n_tof=n_tof))
    scan = read_rdf(payload)
    assert scan.geometry == geometry
    assert np.array_equal(scan.prompts, counts)
    assert scan.singles_hz is scan.crystal_randoms is None
    with pytest.raises(InputError, match="needs list mode"):
        read_rdf(payload, (0, 1))


def test_randoms_from_one_sample_of_singles_allow_for_decay(tmp_path):
    geometry, info = rdf.ge_geometry(), replace(rdf.INFO, duration_s=300.0, half_life_s=122.24)
    singles = np.random.default_rng(0).integers(1e5, 1e6, (4, 32))
    path = rdf.write_sinogram(tmp_path / "rdf", geometry, np.ones(geometry.shape), info=info, singles=singles)
    scan = read_rdf(Payload.whole(path))
    left, left_squared = (quad(lambda t, n=n: 0.5 ** (n * t / 122.24), 0, 300)[0] for n in (1, 2))
    assert scan.singles_hz == pytest.approx(singles / 300)
    assert scan.crystal_randoms == pytest.approx(singles / left * math.sqrt(rdf.WINDOW_S * left_squared))


def test_a_real_view_has_the_counts_that_our_planes_sum(test_data):
    """It is the central segment of a Discovery MI with 36 rings."""
    with h5py.File(test_data / "raw/ge-dmi-one-view/rdf.4.1") as file:
        counts = file["emission/view11"][()].sum(axis=0)
    geometry = rdf.ge_geometry(36, 544, 415)
    n_pairs = geometry.pairs_per_plane[geometry.segment_planes[0]]
    assert counts.shape == (len(n_pairs), geometry.n_bins)
    assert counts[n_pairs == 2].mean() / counts[n_pairs == 1].mean() == pytest.approx(2, rel=0.05)

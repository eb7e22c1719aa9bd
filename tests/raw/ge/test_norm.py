from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.norm import read_rdf_norm
from sparsepet_clinical.raw.payload import Payload
from tests.support import rdf

GEOMETRY = rdf.ge_geometry(5, 80, 41)
RNG = np.random.default_rng(0)
CRYSTALS = RNG.uniform(0.5, 1.5, (5, 80)) * (RNG.random((5, 80)) > 0.1)
GEOMETRIC = RNG.uniform(0.5, 1.5, (GEOMETRY.n_planes, 16, 41))


def written(path, *arguments, geometry=GEOMETRY, **options):
    return Payload.whole(rdf.write_norm(path, geometry, *arguments, **options))


@pytest.mark.parametrize("geometric", [GEOMETRIC, GEOMETRIC[0]])
def test_the_factors_come_back(tmp_path, geometric):
    norm = read_rdf_norm(written(tmp_path / "norm3d", CRYSTALS, geometric=geometric))
    assert (norm.scanner, norm.acquired) == (GEOMETRY.scanner, datetime(2024, 5, 1, 7))
    np.testing.assert_allclose(norm.crystals, CRYSTALS, 1e-6)
    expected = np.broadcast_to(np.tile(geometric, (3, 1))[..., 8:, :], GEOMETRY.shape)
    np.testing.assert_allclose(norm.geometric(GEOMETRY), expected, 2e-4)


def test_it_serves_a_narrower_sinogram_with_its_segments_in_another_order(tmp_path):
    norm = read_rdf_norm(written(tmp_path / "norm3d", CRYSTALS, geometric=GEOMETRIC))
    other = replace(GEOMETRY, segments=GEOMETRY.segments[2::-2], n_bins=20)
    expected = np.concatenate([norm.geometric(GEOMETRY)[planes] for planes in GEOMETRY.segment_planes[2::-2]])
    np.testing.assert_allclose(norm.geometric(other), expected[..., 10:30], 1e-6)
    for unfit in (replace(GEOMETRY, n_views=20), replace(GEOMETRY, n_bins=43), rdf.ge_geometry(4, 80, 41)):
        with pytest.raises(InputError, match="norm is for sinograms of shape"):
            norm.geometric(unfit)


def test_the_geometric_factors_may_come_in_a_file_of_their_own(tmp_path):
    bare, geometric = written(tmp_path / "norm3d", CRYSTALS, geometric=None), written(tmp_path / "geo3d", geometric=2)
    np.testing.assert_allclose(read_rdf_norm(bare, geometric).geometric(GEOMETRY), 2, 3e-4)
    with pytest.raises(InputError, match="lacks the geometric factors"):
        read_rdf_norm(bare)
    with pytest.raises(InputError, match="geometric calibration, not a norm"):
        read_rdf_norm(geometric)
    with pytest.raises(InputError, match="another kind of scanner"):
        read_rdf_norm(bare, written(tmp_path / "other", geometry=rdf.ge_geometry()))
    with pytest.raises(InputError, match="all zero"):
        read_rdf_norm(written(tmp_path / "zeros", 0 * CRYSTALS))

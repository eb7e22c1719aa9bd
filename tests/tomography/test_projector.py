import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.parallelproj import Parallelproj
from sparsepet_clinical import api
from tests.support.scans import DEVICES, small_geometry


def adjoint_error(projector, subset):
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(projector.grid.shape, generator=generator).to(projector.device)
    projection = projector.forward(image, subset)
    # Noise alone has a product near zero, and a positive sinogram would hide misplaced weights.
    sinogram = projection + projection.std() * torch.randn(projection.shape, generator=generator).to(projector.device)
    left, right = (projection.double() * sinogram).sum(), (projector.back(sinogram, subset).double() * image).sum()
    return abs(float(left / right) - 1)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    geometry=st.builds(
        small_geometry,
        span=st.sampled_from([1, 2, 3, 7]),
        mashing=st.sampled_from([1, 2, 3]),
        arc_corrected=st.booleans(),
        n_rings=st.integers(4, 9),
        view_offset_deg=st.floats(-10, 10),
    ),
    matrix=st.integers(9, 60),
    n_subsets=st.integers(1, 7),
)
def test_back_is_the_adjoint_of_forward(device, geometry, matrix, n_subsets):
    projector = api.Projector(geometry, api.image_grid(geometry, matrix), n_subsets, device)
    assert adjoint_error(projector, n_subsets - 1) < 1e-4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"span": 3, "mashing": 2}, {"arc_corrected": True}])
def test_a_cylinder_projects_to_its_chords(device, options):
    geometry = small_geometry(**options)
    grid = api.image_grid(geometry, pixel_mm=2)
    _, y, x = np.meshgrid(*grid.axes_mm, indexing="ij")
    cylinder = torch.from_numpy(np.clip((100 - np.hypot(x, y)) / 2 + 0.5, 0, 1)).float().to(device)
    sinogram = api.Projector(geometry, grid, 5, device).project(cylinder).cpu().numpy()

    distance = 200 * np.sin(geometry.half_angles)
    inner = np.abs(distance) < 80
    chord = 2 * np.sqrt(100**2 - distance[inner] ** 2)
    slope = 11 * 8 / (2 * np.sqrt(200**2 - distance[inner] ** 2))
    np.testing.assert_allclose(sinogram[geometry.plane_of_rings[0, 0]][:, inner] / chord, 1, atol=0.005)
    steepest = sinogram[geometry.plane_of_rings[0, 11]][:, inner]
    np.testing.assert_allclose(steepest / (chord * np.hypot(1, slope)), 1, atol=0.005)


@pytest.mark.parametrize("name", ["signa", "mmr", "demo"])
def test_clinical_scanners_match_parallelproj_and_their_adjoint(peers, name):
    geometry = api.GEOMETRIES[name]
    grid, n_subsets = api.image_grid(geometry), geometry.n_views // 2
    image = api.body_phantom(grid, np.random.default_rng(3), lesion_diameters_mm=(10, 13, 17, 22) * 3).activity
    projector, peer = (
        api.Projector(geometry, grid, n_subsets),
        Parallelproj(peers, geometry, grid, slice(7, None, n_subsets)),
    )
    expected = peer.as_sinogram(peer.forward(image))
    assert np.linalg.norm(projector.forward(torch.from_numpy(image), 7).numpy() - expected) < 0.005 * np.linalg.norm(
        expected
    )
    assert adjoint_error(projector, 7) < 1e-4


def test_wrong_shapes_and_subsets_are_named():
    geometry = small_geometry()
    with pytest.raises(api.InputError, match=r"73 subsets .* 72 views"):
        api.Projector(geometry, api.image_grid(geometry), 73)
    with pytest.raises(ValueError, match=r"shape \(2, 2, 2\)"):
        api.Projector(geometry, api.image_grid(geometry, 20)).forward(torch.zeros(2, 2, 2))

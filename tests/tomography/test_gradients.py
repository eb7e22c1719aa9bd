import warnings
from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from sparsepet_clinical import api
from tests.support.scans import DEVICES, small_geometry


def tiny_projector(device="cpu"):
    scanner = api.Scanner(name="Tiny", n_rings=2, n_crystals=8, inner_radius_mm=3.0, ring_pitch_mm=2.0)
    geometry = api.SinogramGeometry(scanner, api.spanned_segments(1, 1), 4, 3)
    return api.Projector(geometry, api.ImageGrid(3, 1.0, 3, 1.0), 3, device)


def noise(shape, device="cpu"):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(device)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["forward", "back", "project", "back_project"])
def test_first_and_second_derivatives_match_finite_differences(name, device):
    projector = tiny_projector(device)
    shape = {"back": projector.subset_shape(1), "back_project": projector.geometry.shape}.get(name, (3, 3, 3))
    linear = partial(getattr(projector, name), **({} if "project" in name else {"subset": 1}))
    values = noise(shape, device).double().requires_grad_()
    # Central differences of a quadratic are exact, so a large step leaves only float32's rounding.
    options = {"eps": 0.5, "atol": 1e-4, "rtol": 1e-4, "nondet_tol": 1e-5}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Forward mode makes torch call its own torch.jit.script.
        assert gradcheck(lambda x: linear(x).double() ** 2, values, check_forward_ad=True, **options)
    assert gradgradcheck(lambda x: linear(x).double() ** 2, values, **options)


def test_a_poisson_likelihood_has_its_textbook_gradient_and_curvature(two_threads):
    geometry = small_geometry(span=3, mashing=2)
    projector = api.Projector(geometry, api.image_grid(geometry, 31), 2)
    image, counts = noise(projector.grid.shape).requires_grad_(), 100 * noise(geometry.shape)

    def likelihood(image):
        mean = projector.project(image).add_(1)
        return (counts * mean.log() - mean).sum()

    [gradient] = torch.autograd.grad(likelihood(image), image, create_graph=True)
    [curvature] = torch.autograd.grad(gradient.sum(), image)
    mean = projector.project(image.detach()) + 1
    by_subsets = sum(projector.back((counts / mean - 1)[:, k::2], k) for k in range(2))
    torch.testing.assert_close(gradient, by_subsets, rtol=1e-4, atol=0.05)
    torch.testing.assert_close(torch.func.grad(likelihood)(image), gradient)
    expected = -projector.back_project(counts / mean**2 * projector.project(torch.ones_like(image)))
    torch.testing.assert_close(curvature, expected, rtol=1e-4, atol=0.05)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_graph_is_built_where_none_is_wanted(mode, two_threads):
    projector = tiny_projector()
    image = noise((3, 3, 3)).requires_grad_()
    with mode():
        quiet = projector.back(projector.forward(image))
    plain, tracked = (projector.back(projector.forward(each)) for each in (image.detach(), image))
    assert [each.requires_grad for each in (quiet, plain, tracked)] == [False, False, True]
    assert torch.equal(quiet, tracked)
    assert torch.equal(plain, tracked)


def test_a_projection_into_a_given_tensor_keeps_its_gradient():
    projector, image = tiny_projector(), noise((3, 3, 3)).requires_grad_()
    out = torch.zeros(projector.subset_shape(0))
    projector.forward(image, out=out)
    out.sum().backward()
    assert torch.equal(image.grad, projector.back(torch.ones_like(out)))


def test_what_has_no_gradient_says_so():
    projector = tiny_projector()
    ones = torch.ones(projector.geometry.shape)
    with pytest.raises(ValueError, match="Detach prompts"):
        api.osem(projector, ones.clone().requires_grad_(), ones, iterations=1)
    with pytest.raises(ValueError, match="no gradient"):
        projector.round_trip(noise((3, 3, 3)).requires_grad_(), 0, lambda piece, _: piece)

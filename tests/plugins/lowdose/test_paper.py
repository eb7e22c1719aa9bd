"""`preset=paper` against algorithm 1 written out plainly, with SPAMS for its solver."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.plain_msr import PlainCoder, spams_weights
from sparsepet_lowdose.coding import Coding, predict
from sparsepet_lowdose.paper import Coder, train_layers

SHAPE = (6, 5, 5)


def patches(image):
    padded = np.pad(image, 2).astype(float)
    return np.array([padded[z : z + 5, y : y + 5, x : x + 5].ravel() for z, y, x in np.ndindex(image.shape)])


def plain_mapping(sources, targets):
    """Equation 3: the mean over nodes plus 0.8 times the mean over every edge."""
    a, s = (np.concatenate([patches(image) for image in images]) for images in (sources, targets))
    left, right = a.T @ a / len(a), a.T @ s / len(a)
    for node, target in zip(a, s, strict=True):
        left += 0.8 * (a - node).T @ (a - node) / len(a) ** 2
        right += 0.8 * (a - node).T @ (s - target) / len(a) ** 2
    matrix = np.linalg.solve(left, right)
    return lambda image: (patches(image) @ matrix)[:, 62].reshape(SHAPE)


def plain_sr(features, subjects, standard):
    coder = PlainCoder(features, subjects, standard)
    return np.reshape([coder.predict(*voxel) for voxel in np.ndindex(SHAPE)], SHAPE)


def plain_msr(low, standard, mr, n_layers):
    """The last subject is the test subject. Yields its prediction from each layer."""
    mapped = np.array([list(map(plain_mapping(images[:-1], standard), images)) for images in mr])
    columns = mapped[:, :-1].reshape(len(mr), -1).T
    free = np.linalg.lstsq(columns[:, :-1] - columns[:, -1:], standard.ravel() - columns[:, -1])[0]
    fused = np.tensordot([*free, 1 - free.sum()], mapped, 1)
    for layer in range(n_layers):
        features = np.stack([fused, list(map(plain_mapping(low[:-1], standard), low))], axis=1)
        low = [
            plain_sr(features[i], np.delete(features[:-1], i, 0), np.delete(standard, i, 0))
            for i in range(len(standard) if layer + 1 < n_layers else 0)
        ] + [plain_sr(features[-1], features[:-1], standard)]
        yield low[-1]


def smooth_images(rng, n, shape):
    return 1 + 3 * ndimage.gaussian_filter(rng.normal(size=(n, *shape)), (0, 1, 1, 1)).astype(np.float32)


def test_three_layers_agree_with_the_plain_reference():
    rng = np.random.default_rng(0)
    truth = smooth_images(rng, 3, SHAPE)
    standard, low, *mr = (
        (image + rng.normal(0, noise, truth.shape)).astype(np.float32)
        for image, noise in ((truth, 0.05), (truth, 0.1), (2 - 0.5 * truth, 0.1), (truth**2, 0.3), (0.3 * truth, 0.1))
    )
    named, masks = dict(zip(("t1", "fa", "md"), mr, strict=True)), np.ones((2, *SHAPE), bool)
    layers = train_layers(low[:2], standard[:2], {name: images[:2] for name, images in named.items()}, masks, 3)
    coder, image = Coder(layers, list(named)), low[2]
    for layer, expected in enumerate(plain_msr(low, standard[:2], mr, 3)):
        image, _ = coder.run_layer(layer, image, {name: images[2] for name, images in named.items()}, masks[0])
        np.testing.assert_allclose(image, expected, atol=0.01)
        assert np.abs(image - expected).mean() < 1e-3


@pytest.fixture(scope="module")
def images():
    rng = np.random.default_rng(1)
    return smooth_images(rng, 8, (19, 20, 21)).reshape(4, 2, 19, 20, 21), smooth_images(rng, 3, (19, 20, 21))


@pytest.mark.parametrize("stride", [1, 2, 3, 6])
def test_every_tile_and_stride_selects_as_numpy_does(images, stride):
    features, standard = images
    where = np.zeros(standard.shape[1:], bool)
    where[::6, ::6, ::6] = True
    image, _ = predict(features[0], features[1:], standard, where, Coding(stride=stride))
    plain = PlainCoder(features[0], features[1:], standard)
    np.testing.assert_allclose(image[where], [plain.predict(*voxel) for voxel in np.argwhere(where)], atol=3e-3)
    assert not image[~where].any()


def test_without_selection_every_patch_of_the_window_is_an_atom(images):
    features, standard = images
    where = np.zeros(standard.shape[1:], bool)
    where[9, 9, 9] = True
    image, _ = predict(features[0], features[1:], standard, where, Coding(window=3, n_atoms=None))
    places = list(np.ndindex(3, 3, 3, 3))
    atoms = np.array(
        [features[1 + n, :, 6 + z : 11 + z, 6 + y : 11 + y, 6 + x : 11 + x].ravel() for n, z, y, x in places]
    )
    weights = spams_weights(atoms, features[0, :, 7:12, 7:12, 7:12].ravel())
    assert image[9, 9, 9] == pytest.approx(weights @ standard[:, 8:11, 8:11, 8:11].ravel(), abs=1e-3)


def test_whole_patches_give_back_a_subject_that_is_in_the_dictionary(images):
    features, standard = images
    coding = replace(Coding(), window=3, n_atoms=20, lambda_1=0, stride=3, whole_patches=True)
    image, _ = predict(features[2], features[1:], standard, np.ones(standard.shape[1:], bool), coding)
    np.testing.assert_allclose(image, standard[1], atol=0.02)

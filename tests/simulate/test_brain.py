import numpy as np
import pytest

from sparsepet_clinical import api


@pytest.fixture(scope="module")
def labels():
    return api.made_up_head(np.random.default_rng(0), voxel_mm=2)


def test_tissues_have_their_usual_contrast(labels):
    rng = np.random.default_rng(1)
    images = (api.fdg_activity(labels, rng), *api.mr_images(labels, rng))
    uptake, t1, fa, md = (
        {label: np.median(image.values[labels.values == label]) for label in (2, 3, 4)} for image in images
    )
    assert 3 < uptake[3] / uptake[2] < 5
    assert t1[4] < t1[3] < t1[2]
    assert fa[3] < 0.3 < fa[2]
    assert 0.6e-3 < md[2] < 0.9e-3 < 2.5e-3 < md[4]


def test_a_heads_attenuation_can_serve_as_a_map(labels, tmp_path):
    api.write_nifti(api.attenuation_per_mm(labels), tmp_path / "head.nii")
    assert api.read_attenuation_map(tmp_path / "head.nii").values.max() == pytest.approx(0.0151)


def test_atrophy_turns_only_grey_matter_into_fluid(labels):
    changed = api.atrophied(labels, 1, np.random.default_rng(0)).values != labels.values
    assert changed.sum() > 1000
    assert set(np.unique(labels.values[changed])) <= {3, 42, 17, 53}
    np.testing.assert_array_equal(api.atrophied(labels, 0, np.random.default_rng(0)).values, labels.values)


def test_an_image_is_not_taken_for_a_label_map(labels):
    with pytest.raises(api.InputError, match="not a FreeSurfer label map"):
        api.check_labels(api.smoothed(labels, 3), "x.nii")


def test_paired_prompts_are_poisson_and_share_their_noise():
    rng, mean = np.random.default_rng(0), np.full((3, 100_000), 10, np.float32)
    prompts, new_mean = rng.poisson(mean).astype(np.float32), mean * np.float32([[0.7], [1], [2]])
    paired = api.paired_prompts(prompts, mean, new_mean, rng)
    np.testing.assert_allclose([paired.mean(axis=1), paired.var(axis=1)], [[7, 10, 20]] * 2, rtol=0.02)
    np.testing.assert_array_equal(np.sign(paired - prompts).mean(axis=1).round(), [-1, 0, 1])
    np.testing.assert_array_equal(paired[1], prompts[1])

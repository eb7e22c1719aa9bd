from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_clinical.qa.verdict import judge
from sparsepet_lowdose.anatomy import align_mr
from sparsepet_lowdose.brain import find_brain
from sparsepet_lowdose.lesions import parenchyma, place_spheres
from sparsepet_lowdose.metrics import assess
from sparsepet_lowdose.paired import Pair
from sparsepet_lowdose.restore import align, on_pet_grid, predict_default
from sparsepet_lowdose.study import Study


def restored(aligned, model):
    return on_pet_grid(predict_default(aligned, model), aligned)


def movement(degrees, shift_mm):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift_mm
    return transform


@pytest.fixture(scope="module")
def brain(subject, study):
    return parenchyma(api.resample(subject.labels, study.low, "nearest"))


def test_it_beats_every_gaussian_with_mr_and_without(aligned, output, model, noise_free, brain):
    alone = restored(replace(aligned, anatomy={}), model)
    filtered = [api.smoothed(aligned.low, fwhm_mm) for fwhm_mm in (3, 4, 5, 6)]
    with_mr, without, *gaussian = (api.nmse(v.values, noise_free.values, brain) for v in (output, alone, *filtered))
    assert with_mr < 0.7 * min(gaussian)
    assert with_mr < without < min(gaussian)


def test_the_scale_is_kept_and_the_rest_of_the_head_is_the_input(subject, study, output, brain):
    assert output.values[brain].mean() == pytest.approx(study.low.values[brain].mean(), rel=0.01)
    outside = ndimage.distance_transform_edt(~brain, output.spacing_mm) > 20
    np.testing.assert_array_equal(output.values[outside], study.low.values[outside])


def test_the_noise_is_estimated_from_one_image(aligned, noise_free):
    noise = aligned.brain.pet.values - aligned.brain.sample(noise_free)
    assert aligned.noise.deviation() == pytest.approx(noise[aligned.brain.interior].std(), rel=0.2)


def test_lesions_that_mr_does_not_show_are_kept(subject, study, output, noise_free, model):
    rng = np.random.default_rng(0)
    spheres = place_spheres(subject.labels, [(4, 12), (0.7, 20)] * 6, rng)
    pair = Pair(spheres, dict(zip(("low", "noise_free"), subject.with_lesions(spheres, rng), strict=True)))
    after = restored(align(pair.applied_to(study), model), model)
    kept = np.reshape([percent for _, percent in pair.effects(output, after, noise_free)], (6, 2))
    assert kept.min() > 80
    np.testing.assert_allclose(kept.mean(axis=0), 98, atol=7)


def test_findings_that_only_mr_has_hardly_change_the_pet(subject, aligned, output, noise_free, model):
    spheres = place_spheres(subject.labels, [(1, 12), (1, 20)] * 5, np.random.default_rng(0))
    after = restored(replace(aligned, anatomy=align_mr(subject.mr(spheres), aligned.brain)), model)
    small, large = (
        np.abs([percent for _, percent in Pair(spheres, {}).effects(output, after, noise_free)]).reshape(5, 2).T
    )
    assert large.max() < 3
    # The documented limit: a small finding that looks like grey matter lends the PET some of its outline.
    assert small.mean() < 10


def test_scale_pose_voxel_size_and_another_session_change_little(study, output, model, brain):
    pose = movement((18, -6, 9), (40, -90, 700))
    grid = api.grid_around(0, (280, 280, 200), (1.4, 1.4, 2.5))
    low = api.resample(api.moved(study.low, pose), api.moved(grid, movement(np.zeros(3), pose[:3, 3])), "cubic")
    elsewhere = movement((6, 0, -4), (-30, 20, 100))
    mr = {name: api.moved(replace(image, values=image.values * 37), elsewhere) for name, image in study.mr.items()}
    aligned = align(Study(replace(low, values=low.values * 1e-4), mr), model)
    prediction = predict_default(aligned, model)
    result = on_pet_grid(prediction, aligned)
    metrics = assess(aligned, prediction, result, model.properties).metrics
    assert [metric.name for metric in metrics if judge(metric)[0] != "pass"] == []
    back = api.resample(api.moved(result, np.linalg.inv(pose)), output, "cubic").values * 1e4
    assert api.nmse(back, output.values, brain) < 0.1 * api.nmse(study.low.values, output.values, brain)


def test_the_brain_is_found_in_a_whole_body_field_with_empty_air_and_a_hot_bladder(study, aligned, model):
    field = api.resample(study.low, api.grid_around((0, 0, -350), (600, 600, 1000), 4))
    field.values[40:180, 55:95, 40:110] = 0.1 * aligned.brain.scale
    field.values[50:62, 65:77, 69:81] = 10 * aligned.brain.scale
    found = find_brain(field, model.template)
    np.testing.assert_allclose(*(api.positions_mm(b.pet, (40, 50, 40)) for b in (found, aligned.brain)), atol=2)


def uniform_ball(low):
    inside = (
        np.linalg.norm(api.positions_mm(low, np.moveaxis(np.indices(low.values.shape), 0, -1)) / (65, 82, 60), axis=-1)
        < 1
    )
    return api.smoothed(replace(low, values=np.random.default_rng(0).poisson(5 * inside).astype(np.float32)), 5)


def with_white_noise(low, fwhm_mm, size):
    noise = api.smoothed(
        replace(low, values=np.random.default_rng(0).standard_normal(low.values.shape, np.float32)), fwhm_mm
    )
    return replace(low, values=low.values * (1 + size * noise.values / noise.values.std()))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda low: replace(low, values=0 * low.values), "No brain"),
        (uniform_ball, "No brain"),
        (lambda low: replace(low, values=low.values[:40]), "No brain|of a brain"),
        (lambda low: replace(low, values=low.values[:1]), "under 4 slices"),
        (lambda low: api.smoothed(low, 9), "far outside"),
        (lambda low: with_white_noise(low, 5, 0.5), "noise is .* far outside"),
        (lambda low: with_white_noise(api.smoothed(low, 10), 0.1, 0.2), "resolution.* far outside"),
    ],
)
def test_a_scan_that_the_model_is_not_for_is_turned_down(study, model, spoil, reason):
    with pytest.raises(InputError, match=reason):
        align(Study(spoil(study.low)), model)


def test_a_real_body_with_no_brain_is_turned_down(test_data, tmp_path, model):
    series = api.scan([test_data / "pet/sarcoma"], tmp_path).series
    with pytest.raises(InputError, match=r"No brain|of a brain"):
        align(Study(api.read_volume(max(series, key=lambda header: len(header.files)))), model)

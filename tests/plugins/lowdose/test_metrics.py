from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sparsepet_clinical import api
from sparsepet_clinical.qa.verdict import judge
from sparsepet_lowdose.anatomy import align_mr, placed
from sparsepet_lowdose.checks.names import METRIC_NAMES
from sparsepet_lowdose.filters import blur
from sparsepet_lowdose.lesions import Sphere, place_spheres, uptake_gain
from sparsepet_lowdose.metrics import assess
from sparsepet_lowdose.noise import estimate_noise
from sparsepet_lowdose.restore import predict_default


@pytest.fixture
def assessed(aligned, prediction, output, model):
    def assessed(values=output.values, aligned=aligned, prediction=prediction, **options):
        return assess(aligned, prediction, replace(output, values=values), model.properties, **options)

    return assessed


def by_name(assessment):
    return {metric.name: metric for metric in assessment.metrics}


def objections(assessment):
    verdicts = {metric.name: judge(metric)[0] for metric in assessment.metrics}
    return {name: verdict for name, verdict in verdicts.items() if verdict != "pass"}


def spot(grid, centre_mm, diameter_mm, fwhm_mm):
    """A blurred sphere whose mean is 1."""
    sphere = Sphere(2, diameter_mm, tuple(centre_mm))
    blurred = api.smoothed(replace(grid, values=uptake_gain(grid, [sphere]) - 1), fwhm_mm)
    return blurred.values / sphere.mean(blurred)


def test_a_sound_image_passes_and_the_declaration_names_every_metric(assessed):
    plain, in_suv = assessed(), assessed(suv_factor=1e-3)
    assert objections(plain) == {}
    assert {*by_name(plain), *by_name(in_suv)} == set(METRIC_NAMES)
    assert np.abs(plain.significance.scores.values).max() < plain.significance.threshold


@pytest.mark.parametrize(("seed", "sign"), [(0, 1), (1, -1), (2, 1), (3, -1)])
def test_a_change_of_the_stated_size_fails_where_it_is_and_a_third_of_it_does_not(
    assessed, subject, aligned, output, seed, sign
):
    [place] = place_spheres(subject.labels, [(1, 10)], np.random.default_rng(seed))
    stated = by_name(assessed())["unseen_change"].value / 100 * aligned.brain.scale
    change = sign * stated * spot(output, place.centre_mm, 10, aligned.noise.fwhm_mm)
    found = assessed(output.values + change)
    scores = found.significance.scores
    worst = np.unravel_index(np.argmax(sign * scores.values), scores.values.shape)
    assert objections(found)["local_difference"] == "fail"
    assert np.linalg.norm(api.positions_mm(scores, worst) - place.centre_mm) < 4
    assert objections(assessed(output.values + change / 3)) == {}


def test_added_noise_hides_no_fault(assessed, aligned, output):
    change = 0.7 * aligned.brain.scale * spot(output, (20, 10, 20), 10, 5)
    noise = 0.1 * output.values * np.random.default_rng(0).standard_normal(change.shape, np.float32)
    noisy = output.values + change + 4 * blur(noise, 5) * (output.values != aligned.low.values)
    assert by_name(assessed(noisy))["local_difference"].value > by_name(assessed())["local_difference"].value + 0.5


def test_a_shift_between_the_hemispheres_fails_though_the_total_is_kept(assessed, aligned, output):
    left = api.positions_mm(output, np.moveaxis(np.indices(output.values.shape), 0, -1))[..., 0] > 0
    found = assessed(output.values * (1 + np.where(left, 0.06, -0.04) * (output.values != aligned.low.values)))
    bias = by_name(found)["regional_bias"]
    assert "brain_bias" not in objections(found)
    assert objections(found)["regional_bias"] == "fail"
    assert bias.value == pytest.approx(6, abs=0.8)
    assert bias.meaning.endswith("left.")


def test_one_changed_voxel_outside_the_brain_fails(assessed, aligned, output):
    values = output.values.copy()
    values[2, 50, 50] += 0.05 * aligned.brain.scale
    assert objections(assessed(values)) == {"outside_change": "fail"}


def test_hot_regions_are_suv_only_with_a_factor(assessed, output):
    plain, in_suv = by_name(assessed()), by_name(assessed(suv_factor=1e-3))
    assert not any("suv" in f"{metric}".lower() for metric in plain.values())
    assert (plain["uptake_max_1_after"].unit, in_suv["suv_max_1_after"].unit) == ("Bq/ml", "SUVbw")
    assert in_suv["suv_peak_2_before"].value == pytest.approx(1e-3 * plain["uptake_peak_2_before"].value)


@pytest.mark.parametrize(
    ("degrees", "shift_mm", "verdict"), [((0, 0, 0), (0, 3.5, 0), "warn"), ((0, 0, 10), (0, 0, 0), "fail")]
)
def test_mr_that_registration_left_a_little_off_is_seen(assessed, study, aligned, degrees, shift_mm, verdict):
    error = np.eye(4)
    error[:3, :3], error[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift_mm
    anatomy = placed({"t1": study.mr["t1"]}, aligned.brain, aligned.anatomy["t1"].transform @ error)
    assert objections(assessed(aligned=replace(aligned, anatomy=anatomy)))["t1_offset"] == verdict


def test_motion_warns_only_in_the_pets_frame_of_reference(assessed, aligned):
    moved = replace(aligned, anatomy={"t1": replace(aligned.anatomy["t1"], motion_mm=25)})
    assert objections(assessed(aligned=moved)) == {}
    assert objections(assessed(aligned=moved, same_frame=["t1"])) == {"t1_motion": "warn"}


def test_blank_mr_fails_and_guides_nothing(assessed, study, aligned):
    blank = replace(study.mr["md"], values=0 * study.mr["md"].values)
    wrong = replace(aligned, anatomy=align_mr({"md": blank}, aligned.brain))
    assert objections(assessed(aligned=wrong)) == dict.fromkeys(
        ["md_agreement", "md_cortex_agreement", "md_offset"], "fail"
    )
    assert not wrong.usable


def test_another_heads_t1_fails_and_guides_nothing(test_data, assessed, aligned):
    labels = api.read_nifti(test_data / "anatomy/heads/head_13.nii.gz")
    t1, *_ = api.mr_images(api.cropped(labels, labels.values > 0), np.random.default_rng(0))
    wrong = replace(aligned, anatomy=align_mr({"t1": t1}, aligned.brain))
    found = objections(assessed(aligned=wrong))
    assert found["t1_agreement"] == found["t1_cortex_agreement"] == "fail"
    assert not wrong.usable


@pytest.mark.parametrize(("channel", "verdict"), [("fa", "warn"), ("md", "fail")])
def test_diffusion_that_shows_no_gyri_guides_nothing(assessed, aligned, channel, verdict):
    found = aligned.anatomy[channel]
    alike = replace(aligned, anatomy={channel: replace(found, fit=replace(found.fit, cortex_agreement=0.12))})
    assert objections(assessed(aligned=alike)) == {f"{channel}_cortex_agreement": verdict}
    assert not alike.usable


def test_uptake_unlike_any_brains_raises_the_coding_residual(assessed, aligned, model):
    pet = aligned.brain.pet
    patches = blur(np.random.default_rng(0).standard_normal(pet.values.shape), 8)
    brain = replace(aligned.brain, pet=replace(pet, values=pet.values * np.exp(0.25 * patches / patches.std())))
    patchy = replace(aligned, brain=brain, noise=estimate_noise(brain, 2.09), anatomy={})
    assert objections(assessed(aligned=patchy, prediction=predict_default(patchy, model)))["coding_residual"] == "warn"

import csv
from collections import defaultdict

import numpy as np
import pytest
import torch
from scipy import stats

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram import evaluate as command
from sparsepet_sinogram.anatomy import PROCEDURAL
from sparsepet_sinogram.declaration import model_folder
from sparsepet_sinogram.evaluation import summary
from sparsepet_sinogram.evaluation.similarity import similarity
from sparsepet_sinogram.evaluation.statistics import fisher_test, mean_interval
from sparsepet_sinogram.evaluation.subject import Subject
from sparsepet_sinogram.evaluation.truth import Truth
from sparsepet_sinogram.settings import EvaluateSettings
from tests.support.cli import error_of, run
from tests.support.scans import blob_image, small_geometry

GRID = api.ImageGrid(64, 2.5, 40, 2.5)


@pytest.fixture(autouse=True)
def tiny_scanner(monkeypatch):
    monkeypatch.setitem(api.GEOMETRIES, "tiny", small_geometry(2, n_rings=6))


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores_of(out):
    scores = defaultdict(list)
    for row in rows_of(out / "scores.csv"):
        scores[float(row["prompts"]), row["method"], row["measure"]].append(float(row["value"]))
    return scores


def test_the_command_scores_every_method_and_plots(tmp_path):
    settings = ["scanner=tiny", "prompts=2e7", "n_scans=2", "paired_scans=1", "lesions=1", "planes=8"]
    settings.append(f"models={model_folder(None)}")
    result = run("evaluate", "sparse-sinogram", "--out", tmp_path, *(f"--set={each}" for each in settings))
    assert "`process` would not run the model of restored" in result.stdout
    assert list(rows_of(tmp_path / "scores.csv")[0])[:4] == ["scan", "method", "measure", "value"]
    scores = {key[1:]: np.array(values) for key, values in scores_of(tmp_path).items()}

    # A quarter of the counts gives twice the noise, and a quarter of the uptake if nothing makes up for it.
    np.testing.assert_allclose(scores["no network", "NRMSE"] / scores["full ring", "NRMSE"], 2, rtol=0.2)
    np.testing.assert_allclose(scores["distorted", "bias"], -0.75, atol=0.03)
    for method in ("full ring", "interpolated", "no network"):
        np.testing.assert_allclose(scores[method, "bias"], 0, atol=0.02)
    np.testing.assert_allclose(scores["no network", "contrast kept 22 mm"], [1], atol=0.08)
    assert len(scores["no network", "lesion 22 mm"]) == 2
    np.testing.assert_array_equal(scores["model 2", "NRMSE"], scores["restored", "NRMSE"])

    [row] = [r for r in rows_of(tmp_path / "differences.csv") if (r["measure"], r["minus"]) == ("NRMSE", "distorted")]
    interval = stats.ttest_rel(scores["restored", "NRMSE"], scores["distorted", "NRMSE"]).confidence_interval()
    np.testing.assert_allclose([float(row["low"]), float(row["high"])], interval, atol=1e-3)
    text, plots = (tmp_path / "summary.md").read_text(encoding="utf-8"), list(tmp_path.glob("*.png"))
    assert len(plots) == 7
    assert all(each in text for each in ("Mann-Whitney", "Fisher's Z", "made-up trunk", *(p.name for p in plots)))


def test_a_rerun_keeps_finished_scans_and_levels_do_not_affect_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "plots", lambda level: ())
    stages = []

    def evaluate(folder, **changes):
        settings = EvaluateSettings(**{"scanner": "tiny", "methods": "full-ring", "paired_scans": 0, **changes})
        stages.clear()
        command.evaluate([], tmp_path / folder, settings, lambda stage, done, total: stages.append(stage))
        return scores_of(tmp_path / folder)

    whole = evaluate("whole", prompts="2e7, 5e6", n_scans=2)
    ratio = np.divide(whole[5e6, "full ring", "NRMSE"], whole[2e7, "full ring", "NRMSE"])
    np.testing.assert_allclose(ratio, 2, rtol=0.2)
    evaluate("resumed", prompts=5e6, n_scans=1)
    assert evaluate("resumed", prompts="2e7,5e6", n_scans=2) == whole
    assert "Scan 2 of 2: scoring at 5M prompts" in stages
    assert "Scan 1 of 2: scoring at 5M prompts" not in stages
    with pytest.raises(api.InputError, match="differs in seed"):
        evaluate("resumed", seed=1)


def test_every_given_anatomy_is_scored_in_a_private_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "plots", lambda level: ())
    monkeypatch.setattr(command, "_USUAL_SCANS", 1)
    api.write_nifti(blob_image(440), tmp_path / "pet.nii")
    settings = EvaluateSettings(scanner="tiny", methods="full-ring", paired_scans=0, lesions=0)
    inputs, out = [tmp_path / "pet.nii"], tmp_path / "out"
    command.evaluate(inputs, out, settings, no_progress)
    assert {row["anatomy"] for row in rows_of(out / "scores.csv")} == {"PET 1, bed 1 of 2", "PET 1, bed 2 of 2"}
    assert out.stat().st_mode & 0o77 == 0
    assert "Only 1 of" in command.evaluate(inputs, out, settings.model_copy(update={"n_scans": 1}), no_progress)


def test_mistakes_are_named_and_nothing_is_overwritten(tmp_path):
    start = ("evaluate", "sparse-sinogram", "--out", tmp_path)
    assert "must list that too" in error_of(*start, "--set=methods=matched-noise")
    assert "'many'" in error_of(*start, "--set=prompts=3e8,many")
    (tmp_path / "scores.csv").write_text("mine")
    assert "not an empty folder" in error_of(*start)
    assert (tmp_path / "scores.csv").read_text() == "mine"
    with pytest.raises(api.InputError, match="counts to score"):
        command.evaluate([], tmp_path / "few", EvaluateSettings(scanner="tiny", prompts=10), no_progress)


def test_taking_out_the_lesions_counts_leaves_an_independent_poisson_scan():
    rng = np.random.default_rng(0)
    subject = Subject.of(PROCEDURAL[0], api.GEOMETRIES["tiny"], 2, rng, torch.device("cpu"), paired=True)
    diseased = subject.scan(1e8, rng).prompts
    healthy, mean = diseased.copy(), subject.healthy_prompts().numpy()
    subject.remove_lesion_counts(healthy, rng)
    added = subject.expected.prompts - mean
    touched = added > 5
    noises = [
        ((counts - each) / np.sqrt(each.clip(1)))[touched]
        for counts, each in ((healthy, mean), (diseased - healthy, added))
    ]
    np.testing.assert_allclose(np.mean(noises, axis=1), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(noises), np.eye(2), atol=0.04)


def with_sphere(image, centre_mm, excess):
    box, inside = api.ellipsoid(GRID, centre_mm, [5] * 3)
    image = image.copy()
    image[box] += excess * inside
    return image


def uniform_truth(lesions=(), slices=slice(None)):
    ones = np.ones(GRID.shape, np.float32)
    return Truth(api.Phantom(GRID, ones, ones * 0.0096, lesions), GRID, torch.from_numpy(ones), 0, slices)


def test_slices_that_no_line_crosses_neither_count_nor_dim_their_neighbours():
    truth, image = uniform_truth(slices=slice(38)), torch.ones(GRID.shape)
    image[38:] = 0
    assert truth.scores(truth.filtered(image, 8))["NRMSE"] == pytest.approx([0], abs=1e-5)


def test_false_hot_spots_are_counted_once_each_and_not_at_lesions():
    phantom = api.with_lesions(uniform_truth().phantom, np.random.default_rng(1), [10], [4], axial_share=0.1)
    truth, lesion = uniform_truth(phantom.lesions), phantom.lesions[0]
    image = with_sphere(truth.reference, lesion.centre_mm, 3)
    for x_mm, excess in ((-48.3, 0.4), (-18.3, 1), (11.7, 2), (41.7, -1)):
        image = with_sphere(image, (31.2, 1.3, x_mm), excess)
    scores = truth.scores(image)
    assert [scores[f"false hot spots past {least}%"] for least in (25, 50, 100)] == [[3], [2], [1]]
    assert 3 < scores["lesion 10 mm"][0] < 4


def test_the_matching_filter_is_the_one_that_gave_the_other_image_its_noise():
    truth, rng = uniform_truth(), np.random.default_rng(0)
    noisy, other = torch.from_numpy(rng.normal(1, 1, (2, *GRID.shape)).astype(np.float32))
    assert truth.matching_filter_mm(noisy, truth.filtered(other, 7)) == pytest.approx(7, abs=0.2)


def test_mae_is_taken_on_the_missing_bins_alone():
    original = np.random.default_rng(0).poisson(5, (2, 20, 20)).astype(np.float32)
    missing = np.indices(original.shape).sum(axis=0) % 2 == 0
    assert similarity("sinogram", original + 3 * missing, original, missing | True, missing)["sinogram MAE"] == [3, 3]


def test_statistics_match_values_worked_from_tables():
    # atanh(0.7) - atanh(0.5) = 0.3180, over sqrt(2 / 100); and t(0.975, 2) = 4.303.
    assert fisher_test(0.7, 0.5, 103) == pytest.approx((2.249, 0.0245), abs=1e-3)
    assert mean_interval([1, 2, 3]) == pytest.approx((2, 2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)

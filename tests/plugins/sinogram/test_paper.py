import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram.anatomy import PROCEDURAL
from sparsepet_sinogram.export import export
from sparsepet_sinogram.model import load_restorer
from sparsepet_sinogram.paper import fit
from sparsepet_sinogram.paper.loss import masked_mae, ssim
from sparsepet_sinogram.paper.network import restored_planes
from sparsepet_sinogram.paper.patients import find_sources, split
from sparsepet_sinogram.paper.planes import Planes
from sparsepet_sinogram.restore import make_guide
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.sources import Sources
from sparsepet_sinogram.train import train
from tests.support.cli import error_of, run
from tests.support.scans import small_geometry, small_scan

CPU = torch.device("cpu")
TINY = small_geometry(2, n_rings=4)


@pytest.fixture(autouse=True)
def tiny_scanner(monkeypatch):
    monkeypatch.setitem(api.GEOMETRIES, "tiny", TINY)


def test_the_loss_terms_match_independent_ones():
    rng = np.random.default_rng(0)
    original = rng.poisson(rng.uniform(1, 9, (1, 30, 41)), (2, 30, 41)).astype(np.float32)
    found = original + rng.normal(0, 2, original.shape).astype(np.float32)
    expected = [
        structural_similarity(x, y, data_range=np.ptp(y), gaussian_weights=True, use_sample_covariance=False)
        for x, y in zip(found, original, strict=True)
    ]
    np.testing.assert_allclose(ssim(torch.tensor(found), torch.tensor(original)), expected, atol=1e-4)
    assert masked_mae(torch.tensor([[[1.0, 9, 5]]]), torch.full((1, 1, 3), 2), torch.tensor([[[1, 0, 1]]])) == 2


def test_each_plane_is_scaled_to_one_and_back_and_keeps_its_measured_bins():
    counts = torch.tensor([[[0.0, 2, 4]], [[0, 50, 10]], [[0, 0, 0]]])

    def network(inputs):
        assert inputs.amax(dim=(1, 2, 3)).tolist() == [1, 1, 0]
        return torch.full_like(inputs, 0.5)

    assert restored_planes(network, counts, counts == 0).tolist() == [[[2, 2, 4]], [[25, 50, 10]], [[0, 0, 0]]]


def test_every_patient_is_tested_once_and_never_shares_a_fold_with_itself():
    beds = [0, 1, 2, 0, 0, 1, 0, 0, 0, 0, 0]
    given = Sources([], [], [replace(PROCEDURAL[0], bed=bed) for bed in beds], TrainSettings(preset="paper"))
    sources = find_sources(given, CPU)
    folds = [split(sources, 8, number) for number in range(1, 9)]
    assert sorted(index for _, _, test in folds for index in test) == list(range(len(beds)))
    for roles in folds:
        assert [len({sources[index].patient for index in role}) for role in roles] == [6, 1, 1]
    assert folds[0][1:] == ([3], [0, 1, 2])


def test_training_stops_after_twenty_epochs_without_gain_or_at_two_hundred():
    settings = TrainSettings(preset="paper")
    assert [fit.History(validation=[3, 1] + [1] * n).is_over(settings) for n in (19, 20)] == [False, True]
    assert [fit.History(validation=list(range(n, 0, -1))).is_over(settings) for n in (199, 200)] == [False, True]


def test_the_preset_trains_exports_and_runs_on_its_own_layout_alone(tmp_path):
    short = ["preset=paper", "scanner=tiny", "n_scans=4", "fold=2", "epochs=3", "batch_size=4", "width=2"]
    run("train", "sparse-sinogram", "--out", tmp_path / "run", *(f"--set={each}" for each in short))
    fold = tmp_path / "run" / "fold-02"
    state = torch.load(fold / "paper.pt", weights_only=True)
    assert state["history"]["training"][-1] < state["history"]["training"][0]
    assert state["optimiser"]["param_groups"][0]["lr"] == pytest.approx(1e-3 * 0.96**2)
    assert (fold / "losses.png").exists()
    assert run("export-onnx", fold, "--out", tmp_path / "model").exit_code == 0

    coverage = json.loads((fold / "fold.json").read_text())["coverage"]
    n_prompts = coverage["max_prompts_per_mm"] * 32
    restorer = load_restorer(tmp_path / "model", "cpu")
    scans = {}
    for layout in ("1x1", "1x1:odd", "1x2"):
        sparse = small_scan(TINY, f"chessboard:{layout}", n_prompts)
        scans[layout] = api.resolve_scan(sparse, sparse.layout)
    assert [restorer.objection(scan) for scan in scans.values()] == [
        None,
        None,
        "the model was trained for another layout",
    ]
    scan, network = scans["1x1"], fit.best_network(fold / "paper.pt", 2).eval().requires_grad_(False)
    expected = restored_planes(network, torch.tensor(scan.prompts), torch.tensor(scan.fraction < 1)).clamp(min=0)
    found = restorer.restore(scan, make_guide(scan, CPU, no_progress), no_progress)[0]
    torch.testing.assert_close(found, expected, atol=1e-2, rtol=1e-3)

    api.write_petric(small_scan(TINY, "chessboard:1x1", n_prompts), tmp_path / "scan")
    settings = {"preset": "paper", "model": tmp_path / "model"}
    (outcome,) = api.process([tmp_path / "scan"], tmp_path / "out", settings=settings)
    assert outcome.record.model.sha256 == restorer.model.sha256
    assert outcome.record.verdict == "fail", "so short a training must not pass for a restoration"
    assert "None is shipped" in run("process", tmp_path / "scan", "--out", tmp_path / "no", "--set=preset=paper").output


def test_recorded_scans_train_in_both_colours_and_resume_within_an_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "_STEPS_PER_SAVE", 2)
    monkeypatch.setattr(fit, "plot_losses", lambda *arguments: None)
    for number in range(3):
        api.write_petric(small_scan(TINY, n_prompts=(number + 1) * 1e6), tmp_path / "scans" / str(number))
    inputs, settings = [tmp_path / "scans"], TrainSettings(preset="paper", epochs=2, batch_size=8, width=1, fold=1)
    train(inputs, tmp_path / "whole", settings, no_progress)

    def interrupt(stage, done, total):
        if (stage, done) == ("Fold 1, epoch 2", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(inputs, tmp_path / "resumed", settings, interrupt)
    with pytest.raises(api.InputError, match="has finished"):
        export(tmp_path / "resumed", tmp_path / "model")
    train(inputs, tmp_path / "resumed", settings, no_progress)
    whole, resumed = (torch.load(tmp_path / each / "fold-01" / "paper.pt") for each in ("whole", "resumed"))
    torch.testing.assert_close(whole["network"], resumed["network"])
    assert whole["history"] == resumed["history"]

    planes = Planes([tmp_path / "whole" / "examples" / "scan-0001"], 2, TINY.n_planes)
    sparse, original, affected = planes.batch(np.array([0, TINY.n_planes]), CPU)
    np.testing.assert_array_equal(original[1], api.read_acquisition(tmp_path / "scans" / "0").prompts[0])
    torch.testing.assert_close(sparse, original * ~affected)
    assert (affected[0] | affected[1]).all()
    assert affected.float().mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("preset=paper n_scans=2", "3 patients or more"),
        ("preset=paper n_scans=3 fold=4", "no fold 4"),
        ("preset=paper layout=ring-gaps:1:1", "empties whole planes"),
        ("preset=paper start_from=shipped", "only to preset=default"),
        ("epochs=5", "only to preset=paper"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, cause):
    assignments = (f"--set={each}" for each in ["scanner=tiny", *settings.split()])
    assert cause in error_of("train", "sparse-sinogram", "--out", tmp_path / "run", *assignments)

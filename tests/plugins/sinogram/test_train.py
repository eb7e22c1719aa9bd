import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram import fit, sources
from sparsepet_sinogram.cases import recorded_case
from sparsepet_sinogram.checkpoint import Checkpoint
from sparsepet_sinogram.examples import poisson_deviance
from sparsepet_sinogram.export import _card, export
from sparsepet_sinogram.recording import Recording
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.train import train
from tests.support.cli import run
from tests.support.scans import small_expected, small_geometry, small_scan

SHORT = TrainSettings(guide_steps=6, sinogram_steps=4, device="cpu")


def test_the_loss_is_least_at_the_mean_and_not_at_the_median():
    counts = torch.poisson(torch.full((100_000,), 0.3), torch.Generator().manual_seed(0))
    logs = torch.linspace(-3, 0, 301)
    losses = torch.stack([poisson_deviance(torch.ones_like(counts), log, counts).mean() for log in logs])
    assert float(logs[losses.argmin()].exp()) == pytest.approx(0.3, abs=0.01)


def test_a_sparse_site_goes_from_its_header_mask_and_images_to_a_model_that_process_uses(tmp_path):
    geometry = small_geometry(2, n_rings=6)
    mask = api.parse_layout("chessboard:2x2", geometry.scanner).present
    np.savetxt(tmp_path / "mask.txt", mask, fmt="%d")
    api.write_petric(small_scan(geometry, "chessboard:2x2", n_prompts=2e7), tmp_path / "scan")
    image = api.grid_around(0, (200, 160, 120), 5.0)
    image.values[:, 4:-4, 4:-4] = np.random.default_rng(0).uniform(1, 2, image.values[:, 4:-4, 4:-4].shape)
    api.write_nifti(image, tmp_path / "pet.nii.gz")
    (tmp_path / "run").mkdir(0o755)
    short = [
        *("n_scans=2", "guide_steps=2", "sinogram_steps=2", "start_from=shipped"),
        *(f"scanner={tmp_path / 'scan' / 'prompts.hs'}", f"layout={tmp_path / 'mask.txt'}"),
    ]
    for command in (
        [
            "train",
            "sparse-sinogram",
            tmp_path / "pet.nii.gz",
            "--out",
            tmp_path / "run",
            *(f"--set={s}" for s in short),
        ],
        ["export-onnx", tmp_path / "run", "--out", tmp_path / "model"],
    ):
        result = run(*command)
        assert result.exit_code == 0, result.output
    assert (tmp_path / "run" / "losses.png").exists()
    assert Checkpoint.read(tmp_path / "run").losses["guide"] < 0.9, "two steps from scratch would leave it at 1"
    model = api.load_model(tmp_path / "model", "sparse-sinogram")
    assert model.manifest.patient_data
    assert [(tmp_path / name).stat().st_mode & 0o77 for name in ("run", "model")] == [0, 0]
    (outcome,) = api.process([tmp_path / "scan"], tmp_path / "out", settings={"model": tmp_path / "model"})
    assert outcome.record.model.sha256 == model.sha256


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"layout": "chessboard:1x1"}, "set scanner too"),
        ({"scanner": "demo", "layout": "full"}, "no missing line"),
        ({"scanner": "sigma"}, "not a header file"),
        ({"start_from": "nowhere"}, "not a model"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, cause):
    with pytest.raises(api.InputError, match=cause):
        train([], tmp_path / "run", TrainSettings(**settings), no_progress)
    assert not (tmp_path / "run").exists()


def test_an_interrupted_run_on_recorded_scans_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "_STEPS_PER_SAVE", 2)
    monkeypatch.setattr(sources, "_MIN_RECORDED_CASES", 2)
    api.write_petric(small_scan(small_geometry(2, n_rings=6)), tmp_path / "scan")
    train([tmp_path / "scan"], tmp_path / "whole", SHORT, no_progress)

    def interrupt(stage, done, total):
        if stage.startswith("Training") and done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train([tmp_path / "scan"], tmp_path / "resumed", SHORT, interrupt)
    with pytest.raises(api.InputError, match="has not finished"):
        export(tmp_path / "resumed", tmp_path / "model")
    with pytest.raises(api.InputError, match="other inputs or settings"):
        train([tmp_path / "scan"], tmp_path / "resumed", SHORT.model_copy(update={"seed": 1}), no_progress)
    train([tmp_path / "scan"], tmp_path / "resumed", SHORT, no_progress)
    for name in ("guide", "sinogram"):
        whole, resumed = (
            fit.load_network(name, tmp_path / each / f"{name}.pt").state_dict() for each in ("whole", "resumed")
        )
        assert whole["head.weight"].any()
        torch.testing.assert_close(whole, resumed)
    checkpoint = Checkpoint.read(tmp_path / "resumed")
    assert checkpoint.patient_data
    for simulated, said in ((True, "The scans may have been simulated from patients'"), (False, "It learned from pat")):
        assert said in _card(checkpoint.model_copy(update={"simulated": simulated}), checkpoint.coverage)
    assert checkpoint.coverage.samplings[0].startswith("Test ring")
    assert checkpoint.coverage.max_prompts_per_mm / checkpoint.coverage.min_prompts_per_mm == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize(("span", "share", "corrected"), [(2, 1, True), (3, 0.3, True), (3, 0.3, False)])
def test_a_recorded_scans_targets_are_unbiased_even_beside_dead_crystals(tmp_path, span, share, corrected):
    geometry = small_geometry(span, n_rings=6)
    alive = np.ones((6, 144), bool)
    alive[1:3, 10:14] = False
    recorded = small_scan(geometry, api.Layout("mask", alive))
    api.write_petric(recorded if corrected else replace(recorded, factors=None, additive=None), tmp_path)
    case = recorded_case(
        Recording(tmp_path, tmp_path), "chessboard:1x1", 0, share, np.random.default_rng(0), torch.device("cpu")
    )

    factors, additive = case.scan.full_ring_terms()
    projection = api.Projector(geometry, api.image_grid(geometry)).project(case.activity).numpy()
    predicted = factors * (projection + (additive if corrected else 0))
    missing, beside_dead = case.scan.fraction < 1, recorded.layout.measured_fraction(geometry) < 1
    # Without a norm, nothing predicts the lines of a few crystals.
    for bins in (missing, missing & beside_dead) if corrected else (missing,):
        assert case.full_ring[bins].sum() == pytest.approx(predicted[bins].sum(), rel=0.05)
    assert case.scan.prompts.sum() == pytest.approx((case.scan.fraction * predicted).sum(), rel=0.02)


def test_scans_that_cannot_be_split_are_refused_and_leave_the_folder_usable(tmp_path):
    geometry = small_geometry(2, n_rings=6)
    for cause, scan, layout in (
        ("needs full-ring scans", small_scan(geometry, "chessboard:1x1"), None),
        ("whole counts", small_expected(geometry, 2e7)[1], None),
        ("no missing line", small_scan(geometry), "full"),
    ):
        api.write_petric(scan, tmp_path / cause)
        with pytest.raises(api.InputError, match=cause):
            train([tmp_path / cause], tmp_path / "run", SHORT.model_copy(update={"layout": layout}), no_progress)


def test_tomography_and_training_import_without_the_dicom_libraries():
    block = "import sys; sys.modules.update(pydicom=None, SimpleITK=None)"
    use = (
        "import sparsepet_sinogram.train, sparsepet_sinogram.evaluate, sparsepet_sinogram.export, benchmarks.projector"
    )
    subprocess.run([sys.executable, "-c", f"{block}; {use}"], check=True)

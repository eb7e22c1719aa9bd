"""simulate, train and evaluate, one after the other, as a site would run them."""

import csv
import json

import numpy as np
import pytest

from sparsepet_lowdose import train as training
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.settings import TrainSettings
from tests.support.cli import error_of, run


def interrupt(stage, done, total):
    if stage == "Training the default preset":
        raise KeyboardInterrupt


def test_a_site_simulates_trains_after_an_interruption_and_evaluates(tmp_path, monkeypatch):
    cohort, model, scores = (tmp_path / name for name in ("cohort", "model", "scores"))
    assert (
        run("simulate", "low-dose", "--out", cohort, "--set", "subjects=2", "--set", "finding_pairs=0").exit_code == 0
    )
    rows = [f"SMITH{n},subject-0{n}/low.nii.gz,subject-0{n}/standard.nii.gz,subject-0{n}/t1.nii.gz" for n in (1, 2)]
    (cohort / "site.csv").write_text("\n".join(["subject,low,standard,t1", *rows]))

    with pytest.raises(KeyboardInterrupt):
        training.train([cohort / "site.csv"], model, TrainSettings(), interrupt)
    assert "another cohort" in error_of("train", "low-dose", cohort, "--out", model)
    monkeypatch.delattr(training, "find_brain")
    result = run("train", "low-dose", cohort / "site.csv", "--out", model, "--set", "paper_layers=1")
    assert "patient data" in result.stdout
    assert "not an empty folder" in error_of("train", "low-dose", cohort, "--out", model)

    manifest, trained = json.loads((model / "manifest.json").read_text()), LowDoseModel(model)
    assert (manifest["patient_data"], manifest["trained_on_simulation"]) == (True, False)
    assert sorted(path.name for path in model.iterdir()) == sorted([*manifest["files"], "manifest.json"])
    assert not any(word in path.read_bytes() for path in model.iterdir() for word in (b"SMITH", b"subject-0"))
    assert model.stat().st_mode & 0o077 == 0
    assert trained.properties.channels == ("t1",)
    assert not trained.images("t1")[~trained.layers.masks].any()
    assert 1.0 < trained.layers.masks[0].sum() * 2.09**3 / 1e6 < 1.8

    (cohort / "test.csv").write_text("\n".join((cohort / "cohort.csv").read_text().splitlines()[:2]))
    result = run(
        "evaluate",
        "low-dose",
        cohort / "test.csv",
        "--out",
        scores,
        "--set",
        f"model={model}",
        "--set",
        "ablations=false",
    )
    assert result.exit_code == 0
    regions, lesions = (
        list(csv.DictReader((scores / name).read_text().splitlines())) for name in ("regions.csv", "lesions.csv")
    )
    gains = {row["method"]: float(row["gain_db"]) for row in regions if row["region"] == "brain"}
    assert gains["low dose"] == 0 < gains["best Gaussian"] < gains["default"] - 1
    assert np.mean([float(row["percent"]) for row in lesions if row["method"] == "low dose"]) == pytest.approx(
        100, abs=5
    )
    assert "hippocampus" in (scores / "summary.md").read_text()
    assert (scores / "summary.png").stat().st_size > 10_000

import os
from dataclasses import replace
from pathlib import Path

import pytest

from sparsepet_clinical.pipeline.cluster.parcel import Parcel
from sparsepet_clinical.pipeline.job import Yardsticks, make_job
from tests.support.dicom_files import only_series
from tests.support.tiny_plugin import TINY, TinySettings
from tests.support.toy_site import save_pet


@pytest.fixture
def job(tmp_path, monkeypatch, tiny_site):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "umask", lambda mask: 0)
    save_pet(Path("pet"), PatientName="Quixote")
    Path("gain").write_text("3")
    Path("mask.nii").write_text("mask")
    yardsticks = Yardsticks(regions={"mask": Path("mask.nii")})
    return make_job(TINY, TinySettings(gain="gain"), {"pet": only_series(Path("pet"))}, yardsticks=yardsticks)


def refusal(parcel):
    failure = parcel.run(parcel.start)
    assert failure.is_refusal
    assert failure.reason not in repr(failure)
    return failure.reason


def test_a_parcel_keeps_its_key_holds_whole_paths_and_shows_nothing(job, tmp_path):
    parcel = Parcel.pack(job, "1", tmp_path)
    assert parcel.job.key == job.key
    assert set(parcel.stamps) == {*tmp_path.glob("pet/*"), tmp_path / "mask.nii"}
    assert parcel.job.yardsticks.regions == {"mask": tmp_path / "mask.nii"}
    assert str(tmp_path) not in repr(parcel)


def test_a_worker_refuses_a_job_whose_code_or_files_it_does_not_share(job, tmp_path):
    parcel = Parcel.pack(job, "1", tmp_path)
    assert refusal(replace(parcel, plugin_version="2")) == "has version 1 of tiny, not 2"
    assert "No plugin is called other" in refusal(replace(parcel, job=replace(parcel.job, plugin="other")))
    os.utime(tmp_path / "mask.nii", (0, 0))
    assert "does not see the job's inputs" in refusal(parcel)
    (tmp_path / "mask.nii").unlink()
    assert "does not see the job's inputs" in refusal(parcel)
    (tmp_path / "gain").write_text("4")
    assert "has another model" in refusal(parcel)
    (tmp_path / "gain").unlink()
    assert "needs gain, which does not exist" in refusal(parcel)

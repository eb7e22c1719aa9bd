from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.cohort import read_cohort
from tests.support.brains import write_study
from tests.support.cli import error_of


def cohort_of(folder, text):
    for name in ("a.nii", "b.nii"):
        (folder / name).touch()
    (folder / "cohort.csv").write_bytes(text.encode())
    return read_cohort([folder])


@pytest.mark.parametrize(
    "text",
    [
        "subject,low,standard\n007,a.nii,b.nii\n",
        '\ufeffSubject;Low;Standard;T1\r\n"007"; a.nii ;.\\b.nii;\r\n;;;\r\n',
        "My cohort\n\nstandard\tlow\tsubject\t\nb.nii\ta.nii\t007\t",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    [subject] = cohort_of(tmp_path, text)
    assert (subject.label, subject.simulated, subject.channels) == ("007", False, ())
    assert subject.paths == {"low": tmp_path / "a.nii", "standard": tmp_path / "b.nii"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no header"),
        ("low,standard\n", "no subjects"),
        ("low,standard,t2\na.nii,b.nii,\n", "column 't2'"),
        ("low,standard\na.nii,\n", "Line 2 .* standard is empty"),
        ("low,standard,t1\na.nii,b.nii,c.nii\n", "t1 .* does not exist"),
        ("low,standard\na.nii,a.nii\n", "same scan"),
        ("low,standard\na.nii,b.nii\n./a.nii,b.nii\n", "Lines 2 and 3"),
        ("low,standard\na.nii,b.nii,c.nii\n", "more cells"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, reason):
    with pytest.raises(InputError, match=reason):
        cohort_of(tmp_path, text)


def test_a_cell_may_name_a_dicom_series_of_its_kind(tmp_path):
    values = np.random.default_rng(0).random((5, 6, 7), np.float32)
    volume = replace(api.grid_around(0, (7, 6, 5), 1), values=values, units=api.Units.BQ_PER_ML)
    write_study(tmp_path, pet=volume, fa=volume, t1=volume)
    [subject] = cohort_of(tmp_path, "low,standard,fa\npet,t1,fa\n")
    study = subject.study()
    np.testing.assert_allclose([study.low.values, study.mr["fa"].values], [values] * 2, atol=1e-4)
    with pytest.raises(InputError, match=r"Line 2 .* column standard: .* holds t1"):
        subject.read("standard")


def test_training_refuses_a_tracer_other_than_the_one_named(tmp_path):
    write_study(tmp_path, tracer="FET", pet=replace(api.grid_around(0, (7, 6, 5), 1), units=api.Units.BQ_PER_ML))
    cohort_of(tmp_path, "low,standard\npet,a.nii\na.nii,b.nii\n")
    assert "Line 2 of the cohort: its tracer is 'FET'" in error_of(
        "train", "low-dose", tmp_path, "--out", tmp_path / "m"
    )

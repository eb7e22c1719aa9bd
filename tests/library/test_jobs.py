import gc
import shutil
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.library.arrays import _data_sha256, job_of, with_headers
from sparsepet_clinical.plugin import RAW_ROLES, Role, SeriesKind, Settings
from tests.support.cli import run
from tests.support.tools import dciodvfy_errors
from tests.support.toy_plugins import TOY, TOY_RAW, ToySettings, takes, toy_model, toy_scan
from tests.support.toy_site import save_pet, save_t1

pytestmark = pytest.mark.usefixtures("toy_site")


@pytest.fixture
def study(tmp_path):
    save_pet(tmp_path / "study/pet")
    save_t1(tmp_path / "study/t1")
    return tmp_path / "study"


def bare(series):
    return api.Volume(series.values, series.affine, series.units)


def test_a_path_makes_the_very_job_that_process_makes(study, tmp_path):
    output = api.run("toy", study, gain=1.2)
    np.testing.assert_array_equal(output.image.values, api.read_series(study, "pet").values * np.float32(1.2))
    folder = api.write_dicom(output, tmp_path / "out")
    [outcome] = api.process(study, tmp_path / "out", settings={"gain": 1.2})
    assert (outcome.folder, outcome.skipped) == (folder, True)
    assert api.write_dicom(output, tmp_path / "out") == folder


def test_a_zipped_series_keeps_its_patient_and_new_values_make_a_new_job(study, tmp_path):
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", study)
    pet = api.read_series(zipped, "pet")
    same, doubled = (
        api.run("toy", [one, api.read_series(zipped, "t1")]) for one in (pet, replace(pet, values=2.0 * pet.values))
    )
    assert same.record.details["roles"] == "pet,t1"
    assert same.image.header.series_uid != doubled.image.header.series_uid
    written = api.read_series(api.write_dicom(doubled, tmp_path / "out") / "image", suv=True)
    assert written.header.patient == pet.header.patient
    np.testing.assert_allclose(
        written.values, 2 * api.read_series(study, suv=True).values, rtol=0, atol=1e-4 * written.values.max()
    )
    unpacked, job = pet.header.files[0], same.folder
    del pet, same
    gc.collect()
    assert not unpacked.exists()
    assert not job.exists()


def test_bare_arrays_are_unidentified_unless_they_join_a_series(study):
    pet, t1 = api.read_series(study, "pet"), bare(api.read_series(study, "t1"))
    alone, joined = api.run("toy", {"pet": bare(pet), "t1": t1}), api.run("toy", {"pet": pet, "t1": t1})
    assert [(one.record.identified, one.record.details["roles"]) for one in (alone, joined)] == [
        (False, "pet,t1"),
        (True, "pet,t1"),
    ]
    assert not np.shares_memory(joined.images["plain"].values, pet.values)
    assert api.run("toy-raw", toy_scan()).metrics == {"counts": toy_scan().prompts.sum()}


def test_a_series_never_takes_the_patient_of_files_that_came_in_its_place(study, tmp_path, monkeypatch):
    save_pet(tmp_path / "next/pet", PatientID="SOMEBODY ELSE")
    monkeypatch.chdir(study)
    pet = api.read_series("pet")
    monkeypatch.chdir(tmp_path / "next")
    assert api.run("toy", pet).image.header.patient == pet.header.patient
    for change in (lambda: shutil.copytree("pet", study / "pet", dirs_exist_ok=True), lambda: shutil.rmtree(study)):
        change()
        for use in (lambda: api.run("toy", pet), lambda: api.write_dicom(bare(pet), "out", like=pet)):
            with pytest.raises(api.InputError, match="moved or replaced after it was read"):
                use()


def test_a_scan_s_key_follows_what_its_norm_gives_and_not_where_that_lies_in_memory():
    scan = toy_scan()

    def with_norm(factor):
        def geometric(geometry):
            return np.full(geometry.shape, factor, np.float32)

        return replace(
            scan, norm=api.Norm(scanner=scan.geometry.scanner, crystals=np.ones((4, 64)), geometric=geometric)
        )

    assert _data_sha256(with_norm(1)) != _data_sha256(with_norm(2))
    twins = [api.with_detector_terms(with_norm(1)) for _ in range(2)]
    assert len({api.run("toy-raw", twin).record.key for twin in twins}) == 1


def test_beds_in_memory_are_told_apart_and_found_wanting_as_files_are(tmp_path):
    plugin = replace(TOY_RAW, roles=RAW_ROLES[:1])

    def job(step_mm, serial):
        first = toy_scan(start=datetime(2020, 1, 1, 9, 0), duration_s=60, bed_mm=0, serial_number="1")
        second = toy_scan(start=datetime(2020, 1, 1, 9, 1), duration_s=60, bed_mm=step_mm, serial_number=serial)
        return job_of(plugin, Settings(), with_headers([first, second], tmp_path), {})

    assert job(15, "1").warnings == ()
    assert "the bed at 15 mm is missing" in job(30, "1").warnings[0]
    with pytest.raises(api.InputError, match="2 scans were given"):
        job(15, "2")


def test_a_role_that_wants_attenuation_gets_no_other_units(study, tmp_path):
    plugin = replace(TOY, roles=(TOY.roles[0], Role("map", takes(SeriesKind.CT), as_attenuation=True)))
    pet = bare(api.read_series(study, "pet"))

    def job(units):
        given = with_headers({"pet": pet, "ct": replace(pet, units=units)}, tmp_path)
        return job_of(plugin, ToySettings(), given, {})

    assert list(job(api.Units.PER_MM).inputs) == ["pet", "map"]
    with pytest.raises(api.InputError, match="takes a map in 1/mm"):
        job(api.Units.ARBITRARY)


def test_an_acquisition_is_read_from_a_zip_and_from_the_raw_container(tmp_path):
    api.write_petric(toy_scan(), tmp_path / "raw")
    assert run("pack", tmp_path / "raw", "--out", tmp_path / "packed", "--patient-id", "1").exit_code == 0
    for source in (shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "raw"), tmp_path / "packed", tmp_path):
        np.testing.assert_array_equal(
            api.read_acquisition(source).prompts, api.read_acquisition(tmp_path / "raw").prompts
        )
    shutil.rmtree(tmp_path / "raw")
    with pytest.raises(api.InputError, match="holds 2 raw scans"):
        api.read_acquisition(tmp_path)


def test_what_cannot_be_used_is_refused_and_never_left_out(study, tmp_path):
    pet, scan = api.read_series(study, "pet"), toy_scan()
    save_t1(tmp_path / "other", PatientID="SOMEBODY ELSE")
    save_pet(tmp_path / "second", PatientID="SOMEBODY ELSE", SeriesInstanceUID="1.2.99")
    learned = api.run("toy", pet, model=toy_model(tmp_path / "model")).image
    for plugin, source, cause in [
        ("toy", [pet, api.read_series(tmp_path / "other")], "cannot use the t1"),
        ("toy", {"pet": pet, "fa": bare(pet)}, "cannot use the fa"),
        ("toy", {"t1": api.read_series(study, "t1"), "pet": bare(pet)}, "cannot take its patient"),
        ("toy", replace(pet, affine=np.zeros((4, 4))), "singular"),
        ("toy", replace(bare(pet), units="Bq/ml"), "one of api.Units"),
        ("toy", {"pte": pet}, "not a kind"),
        ("toy", [pet, bare(pet)], "Name them"),
        ("toy", [pet, pet], "given twice"),
        ("toy", [pet, study], "no PosixPath"),
        ("toy", pet.values, "no ndarray"),
        ("toy", [], "there is nothing"),
        ("toy", scan, "it is not pet"),
        ("toy", learned, "made by a model"),
        ("toy", api.read_series(study, suv=True), "without suv=True"),
        ("toy", replace(pet, values=pet.values * np.nan), "not numbers"),
        ("toy", replace(pet, values=pet.values[0]), "three axes"),
        ("toy", [study, tmp_path / "second"], "makes 2 jobs"),
        ("toy", tmp_path / "absent", "does not exist"),
        ("toy-raw", replace(scan, prompts=scan.prompts[1:]), "has shape"),
        ("toy-raw", replace(scan, prompts=scan.prompts - 1), "negative"),
    ]:
        with pytest.raises(api.InputError, match=cause):
            api.run(plugin, source)
    with pytest.raises(api.InputError, match="gian is not a setting"):
        api.run("toy", pet, gian=1)
    with pytest.raises(api.InputError, match="Choose one with kind= or number="):
        api.read_series(study)


def test_a_failed_result_is_never_given_or_written_as_if_it_had_passed(study, tmp_path):
    with pytest.warns(api.QaWarning, match="fail. gain is 4"):
        output = api.run("toy", study, gain=4)
    assert (list(output.images), list(output.held)) == (["plain"], ["scaled", "extra"])
    with pytest.raises(api.HeldError, match="gain is 4"):
        _ = output.image
    folder = api.write_dicom(output, tmp_path / "out")
    assert not (folder / "image").exists()
    assert api.read_series(folder).header.description == "Plain"
    for held in (output.held["scaled"], api.read_series(folder / "held")):
        with pytest.raises(api.HeldError):
            api.write_dicom(held, tmp_path / "laundered", like=api.read_series(study, "pet"))
    assert not (tmp_path / "laundered").exists()
    api.release(folder, "A test", "me")
    assert (folder / "image").is_dir()


def test_an_array_of_ones_own_is_valid_dicom_that_says_it_had_no_qa(study, tmp_path):
    pet = api.read_series(study, "pet")
    written = api.read_series(api.write_dicom(bare(pet), tmp_path / "mine", like=pet, description="Mine"))
    assert (written.header.description, written.header.study_uid) == ("NO QA Mine", pet.header.study_uid)
    assert api.suv_scale(written.header).factor == pytest.approx(api.suv_scale(pet.header).factor)
    alone = api.read_series(api.write_dicom(bare(pet), tmp_path / "alone"))
    assert alone.header.patient != pet.header.patient
    assert [dciodvfy_errors(one.header.files[0]) for one in (written, alone)] == [[], []]
    with pytest.raises(api.InputError, match="not an empty folder"):
        api.write_dicom(pet, tmp_path / "mine")


def test_a_model_s_image_keeps_its_marks_when_it_is_written_again(study, tmp_path):
    with pytest.warns(api.QaWarning):
        image = api.run("toy", study, gain=2, model=toy_model(tmp_path / "model")).image
    again = api.read_series(api.write_dicom(image, tmp_path / "again")).header
    assert again.learned
    assert "gain is 2" in dcmread(again.files[0]).ImageComments

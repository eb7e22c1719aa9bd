import weakref
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.provenance import Label, Provenance
from sparsepet_clinical.dicom.write_pet import write_pet
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline import load_raw
from sparsepet_clinical.raw.petric import write_petric
from tests.support.dicom_files import HALF_LIFE_S, SUV_FACTOR, only_series, pet_slices, save
from tests.support.tools import dciodvfy_errors
from tests.support.toy_plugins import toy_scan
from tests.support.whole_body import (
    BQ_PER_ML,
    START,
    cylinder,
    install_stack,
    map_slices,
    packed,
    write_bed,
    write_norm,
)


@pytest.fixture(autouse=True)
def _stack(toy_site):
    install_stack(toy_site)


def slices_of(outcome, name="image"):
    return [dcmread(path) for path in sorted((outcome.folder / name).iterdir())]


def test_a_whole_body_in_bq_per_ml_has_one_decay_reference_and_each_beds_own_times(tmp_path):
    facts = {"radionuclide": "F-18", "half_life_s": HALF_LIFE_S, "injected_bq": 350e6, "duration_s": 180.0}
    for n in range(3):
        times = {"start": START + timedelta(seconds=200 * n), "injection": START - timedelta(hours=1)}
        write_petric(toy_scan(vendor="GE", bed_mm=10.0 * n, **facts | times), tmp_path / f"raw/bed{n + 1}")
    save(pet_slices(), tmp_path / "like")
    api.pack(tmp_path / "raw", tmp_path / "study", like=tmp_path / "like")
    save(map_slices(), tmp_path / "study/map")
    [outcome] = api.process(tmp_path / "study", tmp_path / "out", plugin="stack", settings={"calibrated": True})
    assert (outcome.error, outcome.record.reasons, outcome.record.orientation) == (None, (), "calibrated")

    suv = api.read_suv(only_series(outcome.folder / "image"))
    np.testing.assert_allclose(suv.values[:, 1, 1], BQ_PER_ML * SUV_FACTOR, rtol=1e-4)
    rate = np.log(2) / HALF_LIFE_S
    for image in slices_of(outcome):
        began_s = 200 * (round(image.pixel_array[0, 0] * float(image.RescaleSlope) / 100) - 1)
        assert image.AcquisitionTime[:6] == f"{START + timedelta(seconds=began_s):%H%M%S}"
        assert (image.SeriesTime[:6], image.ActualFrameDuration, image.DecayCorrection) == ("110000", 180_000, "START")
        assert image.DecayFactor == pytest.approx(1 / np.exp(-rate * (began_s + np.linspace(0, 180, 999))).mean())
        # IBSI's way back to the reference, for a reader that distrusts the series time.
        assert float(image.FrameReferenceTime) / 1000 == pytest.approx(np.log(image.DecayFactor) / rate, abs=0.01)
        assert (image.Units, image.CorrectedImage) == ("BQML", ["NORM", "RAN", "ATTN", "SCAT", "DECY", "DCAL"])
        assert (image.FrameOfReferenceUID, image.SeriesType[0]) == ("1.2.826.0.1.2", "WHOLE BODY")
    errors = dciodvfy_errors(outcome.folder / "image/00001.dcm")
    assert not [error for error in errors if "0x001c" not in error]  # Older builds do not know SyntheticData.


def test_bare_vendor_beds_make_one_unverified_series_that_stays_so_and_only_one_bed_is_in_memory(tmp_path, monkeypatch):
    for n in (0, 1, 3):
        write_bed(tmp_path / "raw", n)
    write_norm(tmp_path / "raw/norm", 40).rename(tmp_path / "raw/norm.rdf")
    save(map_slices(), tmp_path / "raw/map")
    alive, load = weakref.WeakSet(), load_raw.load_acquisition

    def watched(*arguments):
        assert not alive
        alive.add(scan := load(*arguments))
        return scan

    monkeypatch.setattr(load_raw, "load_acquisition", watched)
    [outcome] = api.process(tmp_path / "raw", tmp_path / "out", plugin="stack")
    record, reasons = outcome.record, " ".join(outcome.record.reasons)
    assert list(record.inputs) == ["emission", "emission.2", "emission.3", "mu-map"]
    assert (record.verdict, record.orientation, record.identified) == ("warn", "unverified", False)
    for words in ("orientation is unverified", "bed at 30 mm is missing", "40.0 days before", "output is unidentified"):
        assert words in reasons
    image, fallback = slices_of(outcome)[0], slices_of(outcome, "plain")[0]
    assert image.FrameOfReferenceUID == fallback.FrameOfReferenceUID != "1.2.826.0.1.2"
    assert (image.PatientName, fallback.SeriesDescription) == ("UNIDENTIFIED", "ORIENTATION UNVERIFIED Plain")
    assert not dciodvfy_errors(outcome.folder / "image/00001.dcm")

    [derived] = api.process(outcome.folder / "image", tmp_path / "again", plugin="toy")
    assert (derived.record.verdict, derived.record.orientation) == ("warn", "unverified")
    assert only_series(derived.folder / "image").unverified
    assert slices_of(derived)[0].FrameOfReferenceUID == image.FrameOfReferenceUID


def test_a_manifest_names_a_map_in_place_of_the_studys_but_never_another_patients(tmp_path):
    packed(write_bed(tmp_path / "raw", 0))[0].parent.rename(tmp_path / "scan")
    save(map_slices(), tmp_path / "scan/own")
    save(map_slices(cylinder(1100), StudyInstanceUID="1.5", FrameOfReferenceUID="1.6"), tmp_path / "chosen")
    save(map_slices(PatientID="P2"), tmp_path / "foreign")
    api.write_nifti(api.Volume(np.float32(cylinder(0.02)), np.eye(4), api.Units.PER_MM), tmp_path / "table.nii")
    (tmp_path / "cases.csv").write_text("case,pet,Mu-map,hardware_map\na,scan,chosen,table.nii\nb,scan,foreign,\n")
    named, foreign = api.process([], tmp_path / "out", plugin="stack", manifest=tmp_path / "cases.csv")
    assert (named.record.details["map"], named.record.details["hardware-map"]) == ("8 slices up to 0.0110", "Volume")
    assert "not of one patient" in foreign.error


def test_a_decay_reference_after_the_scan_began_is_refused(tmp_path):
    source = RawSource(replace(toy_scan().info, start=START), decay_reference=START + timedelta(minutes=1))
    volume = api.Volume(np.ones((2, 2, 2), np.float32), np.eye(4), api.Units.BQ_PER_ML)
    label, provenance = Label("a", "A", "B", corrections=("DECY",)), Provenance(key="k", plugin="p", plugin_version="1")
    with pytest.raises(InputError, match="after its scan began"):
        write_pet(tmp_path, volume, source, label, provenance)


def test_times_in_utc_move_to_the_zone_that_the_study_states(tmp_path):
    [study, *_] = pet_slices(TimezoneOffsetFromUTC="-0500")
    times = {"start": START, "injection": START - timedelta(hours=1), "in_utc": True}
    volume = api.Volume(np.ones((2, 2, 2), np.float32), np.eye(4), api.Units.PROPORTIONAL_COUNTS)
    source, provenance = RawSource(api.ScanInfo(**times), study), Provenance(key="k", plugin="p", plugin_version="1")
    image = dcmread(write_pet(tmp_path, volume, source, Label("a", "A", "B"), provenance).files[0])
    assert (image.TimezoneOffsetFromUTC, image.SeriesTime, image.AcquisitionTime) == ("-0500", "060000", "060000")
    assert image.RadiopharmaceuticalInformationSequence[0].RadiopharmaceuticalStartTime == "050000"


def test_a_map_of_another_study_lends_no_frame_of_reference(tmp_path):
    packed(write_bed(tmp_path / "raw", 0))[0].parent.rename(tmp_path / "scan")
    save(map_slices(StudyInstanceUID="1.5", FrameOfReferenceUID="1.6"), tmp_path / "moved")
    (manifest := tmp_path / "cases.csv").write_text("case,pet,mu-map\na,scan,moved\n")
    [outcome] = api.process([], tmp_path / "out", plugin="stack", manifest=manifest, settings={"calibrated": True})
    assert slices_of(outcome)[0].FrameOfReferenceUID != "1.6"


def test_one_map_in_the_settings_is_not_laid_on_several_scans(tmp_path):
    for n in (0, 9):
        write_bed(tmp_path / "in" / f"patient{n}" / "raw", n)
    api.write_nifti(api.Volume(np.float32(cylinder(0.0096)), np.eye(4), api.Units.PER_MM), tmp_path / "map.nii")
    with pytest.raises(InputError, match="which scan mu_map is of"):
        api.process(tmp_path / "in", tmp_path / "out", plugin="stack", settings={"mu_map": tmp_path / "map.nii"})

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.pipeline import reports
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.run import run_job
from sparsepet_clinical.plugin import SeriesKind
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.raw.petric import write_petric
from tests.support.dicom_files import STORED, mr_slices, only_series, pet_slices, save
from tests.support.toy_plugins import TOY, ToySettings, toy_scan
from tests.support.toy_site import save_pet, save_t1, write_distribution

pytestmark = pytest.mark.usefixtures("toy_site")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def instance_uids(folder):
    return {dcmread(path).SOPInstanceUID for path in folder.glob("*/*.dcm")}


def test_a_job_has_the_documented_layout_and_says_what_made_it(tmp_path):
    pet = save_pet(tmp_path / "in/pet")
    save_t1(tmp_path / "in/t1")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": "1.25"})
    assert names(tmp_path / "out") == ["batch.csv", outcome.folder.name]
    assert names(outcome.folder) == ["extra", "image", "plain", "qa.json", "qa_report", "qa_summary", "report.html"]
    image = api.read_volume(only_series(outcome.folder / "image"))
    np.testing.assert_allclose(image.values, STORED * 1.25, atol=0.1)
    record = json.loads((outcome.folder / "qa.json").read_text())
    assert (record["format_version"], record["verdict"], record["settings"]["gain"]) == (1, "pass", 1.25)
    assert record["details"]["roles"] == "pet,t1"
    assert record["inputs"]["pet"]["series_uid"] == dcmread(pet[0]).SeriesInstanceUID
    for name in ("qa.json", "report.html"):
        assert "Phantom" not in (outcome.folder / name).read_text()


def test_a_failed_result_is_held_with_its_supporting_series(tmp_path):
    save_pet(tmp_path / "in")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 4})
    assert names(outcome.folder) == ["held", "held-extra", "plain", "qa.json", "qa_report", "qa_summary", "report.html"]
    assert outcome.record.reasons == ("gain is 4, above the fail limit of 3.",)


def test_the_same_contents_give_the_same_uids_wherever_they_lie(tmp_path):
    for index, path in enumerate(save_pet(tmp_path / "in")):
        (tmp_path / "copy").mkdir(exist_ok=True)
        dataset = dcmread(path)
        dataset.file_meta.SourceApplicationEntityTitle = "ELSEWHERE"
        dataset.save_as(tmp_path / "copy" / str(9 - index))
    [first] = api.process(tmp_path / "in", tmp_path / "a")
    [second] = api.process(tmp_path / "copy", tmp_path / "b")
    [other] = api.process(tmp_path / "in", tmp_path / "b", settings={"gain": 1.1})
    assert len(instance_uids(first.folder)) == 20
    assert instance_uids(first.folder) == instance_uids(second.folder)
    assert not instance_uids(first.folder) & instance_uids(other.folder)


def test_the_key_follows_identity_versions_and_the_files_that_settings_name(tmp_path, monkeypatch):
    slices, table = pet_slices(), tmp_path / "model/table"
    table.parent.mkdir()
    table.write_text("1")

    def key(plugin=TOY):
        save(slices, tmp_path / "in")
        return make_job(plugin, ToySettings(table=table.parent), {"pet": only_series(tmp_path / "in")}).key

    keys = [key(), key(replace(TOY, version="2"))]
    table.write_text("2")
    keys.append(key())
    for dataset in slices:
        dataset.PatientID = "P2"
    keys.append(key())
    monkeypatch.setattr("sparsepet_clinical.pipeline.job.__version__", "99")
    keys.append(key())
    assert len(set(keys)) == 5
    assert key() == keys[-1]


def test_a_model_that_changes_after_planning_is_refused(tmp_path):
    save_pet(tmp_path / "in")
    (tmp_path / "table").write_text("1")
    job = make_job(TOY, ToySettings(table=tmp_path / "table"), {"pet": only_series(tmp_path / "in")})
    (tmp_path / "table").write_text("2")
    with pytest.raises(api.InputError, match="changed after the job was made"):
        run_job(job, tmp_path / "out", no_progress)


def test_a_rerun_skips_the_job_even_when_the_output_lies_inside_the_input(tmp_path):
    save_pet(tmp_path / "pet")
    [first] = api.process(tmp_path, tmp_path / "out")
    [second] = api.process(tmp_path, tmp_path / "out")
    assert (first.skipped, second.skipped, second.record) == (False, True, first.record)


def test_bad_studies_leave_nothing_and_do_not_stop_the_rest(tmp_path):
    save_pet(tmp_path / "in/a", SeriesDescription="poison")
    save_pet(tmp_path / "in/b")[2].unlink()
    save_pet(tmp_path / "in/c")
    raised, gapped, good = api.process(tmp_path / "in", tmp_path / "out")
    assert raised.error.startswith("Unexpected ValueError in toy_plugins.py:")
    assert "\n" not in raised.error
    assert "missing" in gapped.error
    assert names(tmp_path / "out") == ["batch.csv", good.folder.name]


def test_a_site_can_say_what_a_series_is_and_an_unreadable_neighbour_puts_it_in_doubt(tmp_path):
    save_pet(tmp_path / "in/pet")
    save(mr_slices(SeriesDescription="House anatomy"), tmp_path / "in/mr")

    def last_record(**options):
        return api.process(tmp_path / "in", tmp_path / "out", **options)[-1].record

    kinds = {"house*": SeriesKind.T1}
    assert list(last_record().inputs) == ["pet"]
    assert list(last_record(kinds=kinds).inputs) == ["pet", "t1"]
    (tmp_path / "in/mr/last.dcm").touch()
    assert "t1 was left out: An unreadable file" in last_record(kinds=kinds).reasons[0]


def test_a_fault_while_writing_leaves_no_partial_output(tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(reports, "write_report", full_disk)
    save_pet(tmp_path / "in")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out")
    assert "No space left" in outcome.error
    assert names(tmp_path / "out") == ["batch.csv"]


def test_raw_files_give_an_unidentified_series_and_a_setting_goes_to_the_plugin_that_knows_it(tmp_path):
    write_petric(toy_scan(), tmp_path / "in/raw")
    save_pet(tmp_path / "in/pet")
    zipped = shutil.make_archive(tmp_path / "study", "zip", tmp_path / "in")
    pet, raw = api.process(zipped, tmp_path / "out", settings={"gain": 2})
    assert (pet.record.verdict, raw.record.verdict, raw.record.identified) == ("warn", "pass", False)
    assert raw.source.startswith(f"{zipped}/raw/prompts")
    assert dcmread(next((raw.folder / "image").iterdir())).PatientName == "UNIDENTIFIED"
    with pytest.raises(api.InputError, match="gian is not a setting"):
        api.process(zipped, tmp_path / "out", settings={"gian": 2})


def test_reading_headers_matching_and_the_node_load_nothing_heavy(tmp_path, monkeypatch):
    write_petric(toy_scan(), tmp_path / "in/raw")
    api.pack(tmp_path / "in/raw", tmp_path / "in/packed", patient_id="1")
    save_pet(tmp_path / "in/pet")
    monkeypatch.delenv("PYTHONPATH")  # The built-in plugins' declarations are the ones to check.
    script = """
import pathlib, sys
import sparsepet_clinical.node.node
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.match import match
from sparsepet_clinical.plugin.discovery import discover
series = gather([pathlib.Path("in")], pathlib.Path("scratch")).series
n_matches = sum(len(match(plugin, series)) for plugin in discover().plugins.values())
print(len(series), n_matches >= 2, sorted({"torch", "numba", "onnxruntime"} & set(sys.modules)))
"""
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout == "3 True []\n"


def test_a_job_whose_series_was_removed_is_not_called_finished(tmp_path):
    save_pet(tmp_path / "in")
    [first] = api.process(tmp_path / "in", tmp_path / "out")
    shutil.rmtree(first.folder / "image")
    [second] = api.process(tmp_path / "in", tmp_path / "out")
    assert "has lost image/" in second.error


def test_a_truncated_container_is_reported_alone_and_among_sound_studies(tmp_path):
    write_petric(toy_scan(), tmp_path / "raw")
    [chunk] = api.pack(tmp_path / "raw", tmp_path / "in", patient_id="1")
    chunk.write_bytes(chunk.read_bytes()[:-100])
    with pytest.raises(api.InputError, match=f"{chunk.name} is truncated"):
        api.process(tmp_path / "in", tmp_path / "out")
    save_pet(tmp_path / "in/pet")
    cut, sound = api.process(tmp_path / "in", tmp_path / "out")
    assert ("is truncated" in cut.error, sound.error) == (True, None)


def test_an_earlier_jobs_series_are_inputs_when_named_and_a_held_one_only_by_its_own_folder(tmp_path, monkeypatch):
    save_pet(tmp_path / "in")
    [first] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 4})
    monkeypatch.setattr("tests.support.toy_plugins.TOY", replace(TOY, name="next"))
    write_distribution(tmp_path / "site", "toys", {"next": "tests.support.toy_plugins:TOY"})
    monkeypatch.syspath_prepend(tmp_path / "site")

    def taken(path, out):
        folders = {image.series_uid: image.folder for image in first.record.images}
        return [folders[outcome.record.inputs["pet"].series_uid] for outcome in api.process(path, out)]

    assert taken(tmp_path / "out", tmp_path / "elsewhere") == ["plain"]
    assert taken(first.folder, tmp_path / "out") == ["plain"]
    assert taken(first.folder / "held", tmp_path / "out") == ["held"]
    with pytest.raises(api.InputError, match="Name a series' own folder"):
        api.process(tmp_path / "out", tmp_path / "out")

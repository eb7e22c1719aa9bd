import re
import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image as Bitmap
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.run import run_job
from sparsepet_clinical.plugin import Limits, Metric, Significance, no_progress
from sparsepet_clinical.raw.petric import write_petric
from tests.support import toy_plugins
from tests.support.brains import SYNTHETIC_DATA
from tests.support.dicom_files import only_series
from tests.support.jobs import head, save_head
from tests.support.namespace import private_network
from tests.support.servers import dcmtk, orthanc
from tests.support.tools import dciodvfy_errors, system_tool

pytestmark = pytest.mark.usefixtures("toy_site")
MARKUP = '"><script>=1+1\\é中\x07'
IDENTITY = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^<b>", "IssuerOfPatientID": "A"}


@pytest.fixture
def failed(tmp_path, monkeypatch):
    """A held job of a plugin that uses all that it may, with awkward text throughout."""
    plain = toy_plugins.run_images

    def awkward(*arguments):
        result = plain(*arguments)
        metrics = (
            Metric(MARKUP * 9, np.float32(-1.25e-7), MARKUP, MARKUP, Limits(warn_below=0)),
            Metric("lost", np.nan, "mm", ""),
            Metric("prompts", 123456789, "counts", "All."),
        )
        return replace(
            result,
            images=tuple(replace(image, description=MARKUP + image.name) for image in result.images),
            metrics=result.metrics + metrics,
            notes=(MARKUP,),
            figures={MARKUP: Figure((1, 1)), "bitmap": Bitmap.new("L", (4, 4))},
            significance=Significance(scores=head(), threshold=4000, meaning=MARKUP),
        )

    monkeypatch.setattr(toy_plugins, "run_images", awkward)
    save_head(tmp_path / "in", **IDENTITY)
    api.write_nifti(head(), tmp_path / "truth.nii")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 4}, reference=tmp_path / "truth.nii")
    assert outcome.error is None
    return outcome


def test_the_reports_are_valid_dicom_that_orthanc_files_in_the_sources_study(failed, tmp_path):
    document, picture = (failed.folder / report.folder / "00001.dcm" for report in failed.record.reports)
    assert dciodvfy_errors(document) == dciodvfy_errors(picture) == []
    dump = subprocess.run([system_tool("dsrdump"), "+Pl", "+Pt", document], capture_output=True, text=True, check=True)
    for text in ("TID 1500", '(fail,99SPARSEPET,"FAIL")', "gain is 4, above the fail limit", "mu-map", "ssim_after"):
        assert text in dump.stdout
    groups = highdicom.sr.srread(document).content.get_image_measurement_groups()
    numbers = {item.name.meaning: item.value for group in groups for item in group.get_measurements()}
    assert (numbers["gain"], numbers["prompts"], "lost" in numbers) == (4, 123456789, False)

    with private_network(), orthanc(tmp_path / "pacs") as pacs:
        files = [*(tmp_path / "in").iterdir(), *failed.folder.glob("*/*.dcm")]
        dcmtk("storescu", "-R", "127.0.0.1", pacs.port, *files)
        [study], [patient] = pacs.rest("/studies?expand"), pacs.rest("/patients?expand")
        assert (len(study["Series"]), len(pacs.rest("/instances"))) == (6, len(files))
        assert patient["MainDicomTags"]["PatientName"] == str(dcmread(document).PatientName) == "Müller^<b>"
        [summary] = pacs.rest("/tools/lookup", dcmread(picture).SOPInstanceUID.encode())
        assert pacs.rest(f"{summary['Path']}/preview").startswith(b"\x89PNG")


def test_the_page_is_self_contained_keeps_text_as_text_and_says_what_qa_cannot_see(failed):
    page = (failed.folder / "report.html").read_text()
    assert "<script" not in page
    assert "Müller" not in page
    assert re.findall(r"<h3>(.*?)</h3>", page) == [
        *("Before", "After", "Difference", "Significant change", "Reference", "Also made")
    ]
    assert re.findall(r'(?:src|href)="(.{14})', page) == ["data:image/png"] * (6 * 4 + 2)
    for text in ("gain is 4, above the fail limit of 3.", "The result is held", "wrong norm", "not measured"):
        assert text in page


def test_the_summary_goes_out_with_nothing_of_the_held_image_in_it(tmp_path, monkeypatch):
    save_head(tmp_path / "in")
    plain, summaries = toy_plugins.run_images, []
    for flip in (0, 1):

        def flipped(*arguments, flip=flip):
            result = plain(*arguments)
            before, after, _ = result.images
            volume = replace(after.volume, values=np.flip(after.volume.values, flip))
            return replace(result, images=(before, replace(after, volume=volume)))

        monkeypatch.setattr(toy_plugins, "run_images", flipped)
        [outcome] = api.process(tmp_path / "in", tmp_path / str(flip), settings={"gain": 4})
        summaries.append(dcmread(outcome.folder / "qa_summary/00001.dcm").pixel_array)
    np.testing.assert_array_equal(*summaries)
    assert [(series.purpose, series.held) for series in outcome.record.series] == [
        *(("result", True), ("fallback", False), ("report", False), ("report", False))
    ]


def test_unidentified_raw_data_gets_valid_reports_in_its_images_study(tmp_path):
    write_petric(toy_plugins.toy_scan(), tmp_path / "raw")
    [outcome] = api.process(tmp_path / "raw", tmp_path / "out")
    files = list(outcome.folder.glob("*/00001.dcm"))
    assert len({(d.StudyInstanceUID, d.PatientID, d.SyntheticData) for d in map(dcmread, files)}) == 1
    assert len(files) == 3
    assert [error for path in files for error in dciodvfy_errors(path) if SYNTHETIC_DATA not in error] == []
    assert "nothing was checked" in (outcome.folder / "report.html").read_text()


def test_a_replacement_says_so_in_every_series(tmp_path):
    save_head(tmp_path / "in")
    inputs, settings = {"pet": only_series(tmp_path / "in")}, toy_plugins.ToySettings()
    first = run_job(make_job(toy_plugins.TOY, settings, inputs), tmp_path / "out", no_progress)
    job = make_job(toy_plugins.TOY, settings, inputs, replaces=first.record.result.series_uid)
    second = run_job(job, tmp_path / "out", no_progress)
    old, new = (dcmread(one.folder / "image/00001.dcm") for one in (first, second))
    for series in second.record.series:
        description = dcmread(second.folder / series.folder / "00001.dcm").SeriesDescription
        assert description.endswith(f" (replaces {old.SeriesNumber})")
    related = new.RelatedSeriesSequence[-1]
    assert related.SeriesInstanceUID == old.SeriesInstanceUID != new.SeriesInstanceUID
    assert related.PurposeOfReferenceCodeSequence[0].CodeValue == "REPLACED"
    assert dciodvfy_errors(second.folder / "image/00001.dcm") == []

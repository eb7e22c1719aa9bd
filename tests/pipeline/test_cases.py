from dataclasses import replace

import pytest

from sparsepet_clinical import api
from sparsepet_clinical.pipeline import cases
from sparsepet_clinical.plugin import Role, SeriesKind
from tests.support import toy_plugins
from tests.support.cli import run
from tests.support.dicom_files import mr_slices, save
from tests.support.jobs import read_table
from tests.support.toy_site import save_pet, save_t1

pytestmark = pytest.mark.usefixtures("toy_site")
EARLIER = {"StudyInstanceUID": "1.2.3", "StudyDate": "20190101", "FrameOfReferenceUID": "1.2.4"}


def paired(tmp_path, **attributes):
    save_pet(tmp_path / "study/pet", PatientBirthDate="19600101")
    save_t1(tmp_path / "study/t1")
    save_t1(tmp_path / "old", **EARLIER | attributes)
    (tmp_path / "m.csv").write_text("case,pet,mr\na,study,old\n")
    [outcome] = api.process([], tmp_path / "out", manifest=tmp_path / "m.csv")
    return outcome


def test_a_listed_mr_of_another_date_displaces_the_studys_own(tmp_path):
    record = paired(tmp_path).record
    assert (record.verdict, record.inputs["t1"].study_uid) == ("pass", "1.2.3")


@pytest.mark.parametrize(
    "other", [{"PatientID": "P2"}, {"IssuerOfPatientID": "B"}, {"PatientName": "X"}, {"PatientBirthDate": "19700101"}]
)
def test_a_manifest_cannot_join_two_patients(tmp_path, other):
    assert "not all of one patient" in paired(tmp_path, **other).error


def test_a_blank_id_is_joined_with_a_warning(tmp_path):
    record = paired(tmp_path, PatientID="").record
    assert (list(record.inputs), record.verdict, "no patient ID" in record.reasons[0]) == (["pet", "t1"], "warn", True)


def test_a_listed_mr_that_is_not_used_is_an_error(tmp_path):
    assert "toy takes no series of" in paired(tmp_path, ImageType=["DERIVED", "PRIMARY", "MIP"]).error


def test_columns_may_share_a_folder_which_is_read_once_and_dwi_displaces_the_studys_maps(tmp_path, monkeypatch):
    more = tuple(Role(kind, toy_plugins.takes(SeriesKind(kind)), required=False) for kind in ("fa", "dwi"))
    plugin, read, gather = replace(toy_plugins.TOY, roles=toy_plugins.TOY.roles + more), [], cases.gather

    def counted(paths, *arguments, **keywords):
        read.extend(path.name for path in paths)
        found = gather(paths, *arguments, **keywords)
        kinds = {"fa": SeriesKind.FA, "dwi": SeriesKind.DWI}
        return replace(found, series=tuple(replace(h, kind=kinds.get(h.description, h.kind)) for h in found.series))

    monkeypatch.setattr(cases, "gather", counted)
    save_pet(tmp_path / "study/pet")
    save(mr_slices(SeriesDescription="fa"), tmp_path / "study/fa")
    save_t1(tmp_path / "old/t1", **EARLIER)
    save(mr_slices(SeriesDescription="dwi", **EARLIER), tmp_path / "old/dwi")
    mr = (("t1", tmp_path / "old"), ("dwi", tmp_path / "old"))
    row = cases.Row(line=2, labels={}, pet=tmp_path / "study", mr=mr, reference=None, regions={})
    finder = cases.Finder([plugin], {}, None, tmp_path / "out", tmp_path / "scratch")
    assert [list(case.inputs.inputs) for case in finder.listed(row) + finder.listed(row)] == [["pet", "t1", "dwi"]] * 2
    assert read == ["study", "old"]


def test_a_table_of_cases_that_failed_is_not_overwritten(tmp_path):
    for label in "ab":
        (tmp_path / "m.csv").write_text(f"case,pet\n{label},absent")
        api.process([], tmp_path, manifest=tmp_path / "m.csv")
    assert [read_table(tmp_path, name)[0]["case"] for name in ("batch-1.csv", "batch.csv")] == ["a", "b"]


def test_the_table_has_every_case_under_its_label_on_a_rerun_too(tmp_path):
    save_pet(tmp_path / "two/a")
    save_pet(tmp_path / "two/b", SeriesDescription="poison")
    lines = ["case,pet,status", "../../up,two/a,-3", "=1+1,two/b,@x", "lost,absent,a;=b", "both,two,", "007,,"]
    (tmp_path / "m.csv").write_text("\n".join(lines))
    command = ("process", "--manifest", tmp_path / "m.csv", "--out", tmp_path / "deep/out")
    assert run(*command).exit_code == 1
    first = read_table(tmp_path / "deep/out")
    assert [row["case"] for row in first] == ["../../up", "'=1+1", "lost", "both", "007"]
    assert [row["status (manifest)"] for row in first] == ["-3", "'@x", "a;'=b", "", ""]
    assert [(row["status"], row["gain [1]"]) for row in first] == [("done", "1")] + [("error", "")] * 4
    for row, cause in zip(first[1:], ("ValueError", "does not exist", "holds 2 scans", "no PET"), strict=True):
        assert cause in row["error"]
    assert "skipped" in run(*command).stdout
    assert read_table(tmp_path / "deep/out") == first
    assert sorted(path.name for path in (tmp_path / "deep/out").iterdir()) == ["batch.csv", first[0]["folder"]]
    assert not list(tmp_path.rglob("up*"))

    api.process(tmp_path / "two/a", tmp_path / "deep/out")
    assert read_table(tmp_path / "deep/out", "batch-1.csv") == first

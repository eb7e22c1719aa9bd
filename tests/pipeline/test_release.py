import shutil
from pathlib import Path

import pytest

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.layout import read_finished
from tests.support.cli import error_of, run
from tests.support.jobs import read_table
from tests.support.toy_site import save_pet


@pytest.fixture
def held(tmp_path, toy_site):
    save_pet(tmp_path / "in")
    return api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 4})[0].folder


def test_a_release_is_recorded_moves_the_series_unchanged_and_survives_a_rerun(held, tmp_path):
    before = (held / "held/00001.dcm").read_bytes()
    assert "needs a reason" in error_of("release", held, "--reason", " ")
    assert "not a job's folder" in error_of("release", held.parent, "--reason", "x")
    assert run("release", held, "--reason", r"=<b>Seen</b> \1").exit_code == 0
    record = read_finished(held)
    assert (record.verdict, record.release.reason) == ("fail", r"=<b>Seen</b> \1")
    assert (held / "image/00001.dcm").read_bytes() == before
    assert not list(held.glob("held*"))
    page = (held / "report.html").read_text()
    assert (r"Reason: =&lt;b&gt;Seen&lt;/b&gt; \1" in page, "is held" in page) == (True, False)
    assert "was released on" in error_of("release", held, "--reason", "again")
    assert run("process", tmp_path / "in", "--out", tmp_path / "out", "--set", "gain=4").exit_code == 0
    [row] = read_table(tmp_path / "out")
    assert (row["status"], row["release_reason"]) == ("released", r"'=<b>Seen</b> \1")


def test_a_release_that_was_cut_short_is_finished_with_its_first_reason(held, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            api.release(held, "first", "a")
    assert not (held / "image").exists()
    api.release(held, "second", "b")
    assert read_finished(held).release.reason == "first"


def test_a_result_that_an_earlier_release_held_is_released(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "qa/released", tmp_path / "job")
    for name in ("held", "held-extra", "plain"):
        (tmp_path / "job" / name).mkdir()
        (tmp_path / "job" / name / "00001.dcm").touch()
    api.release(tmp_path / "job", "Seen", "a")
    assert [series.folder for series in read_finished(tmp_path / "job").series] == ["image", "plain", "extra"]

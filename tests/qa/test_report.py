import io
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image as Png

from sparsepet_clinical import api
from sparsepet_clinical.qa.pictures import centre_of_uptake_mm, display_range, draw_views
from sparsepet_clinical.qa.record import read_record
from sparsepet_clinical.qa.report import write_report
from tests.support.dicom_files import affine_from, only_series
from tests.support.toy_site import save_pet

AXES = [np.eye(3), np.diag([-1, 1, -1]), [[0, 0, -1], [1, 0, 0], [0, -1, 0]], [[1, 0, 0], [0, 0, 1], [0, -1, 0]]]


@pytest.mark.parametrize("axes", AXES)
def test_a_spot_at_the_left_front_top_is_drawn_there_whatever_the_grid(axes):
    affine = affine_from(axes)
    values = np.zeros((21, 25, 31), np.float32)
    spot_mm = affine @ (15, 12, 10, 1) + (18, -18, 18, 0)
    values[tuple(np.rint(np.linalg.solve(affine, spot_mm)[2::-1]).astype(int))] = 1
    volume = api.Volume(values, affine, api.Units.ARBITRARY)
    sides = {}
    for picture in draw_views(volume, centre_of_uptake_mm(volume), display_range(volume)):
        grey = np.asarray(Png.open(io.BytesIO(picture.png)))
        row, column = np.unravel_index(grey.argmin(), grey.shape)
        assert grey.min() < 60
        assert row < grey.shape[0] / 2
        sides[picture.title] = "right" if column > grey.shape[1] / 2 else "left"
    assert sides == {"Transaxial": "right", "Coronal": "right", "Sagittal": "left", "MIP": "right"}


def test_an_empty_image_is_drawn_white():
    volume = api.Volume(np.zeros((1, 4, 4), np.float32), np.eye(4), api.Units.ARBITRARY)
    pictures = draw_views(volume, centre_of_uptake_mm(volume), display_range(volume))
    assert [np.asarray(Png.open(io.BytesIO(picture.png))).min() for picture in pictures] == [255] * 4


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path, toy_site):
    save_pet(tmp_path / "in")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 4})
    record = outcome.record.model_copy(update={"notes": ("<script>alert(1)</script>",)})
    volumes = dict.fromkeys(["plain", "scaled", "extra"], api.read_volume(only_series(tmp_path / "in")))
    write_report(record, volumes, {'"><b>': Figure()}, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert re.findall(r'(?:src|href)="(.{14})', page) == ["data:image/png"] * 13
    assert "gain is 4, above the fail limit of 3." in page
    assert "The result is held" in page


def test_a_record_of_a_later_release_is_not_misread(tmp_path):
    (tmp_path / "qa.json").write_text('{"format_version": 2}')
    with pytest.raises(api.InputError, match="that this release reads"):
        read_record(tmp_path)

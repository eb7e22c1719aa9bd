from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Significance
from sparsepet_clinical.qa.panels import BLUE, GREEN, RED, Shown, draw_panels
from sparsepet_clinical.qa.pictures import VIEWS
from tests.support.dicom_files import affine_from

AXES = [np.eye(3), np.diag([-1, 1, -1]), [[0, 0, -1], [1, 0, 0], [0, -1, 0]], [[1, 0, 0], [0, 0, 1], [0, -1, 0]]]


@pytest.mark.parametrize(("axes", "sign"), list(zip(AXES, (1, -1, 1, -1), strict=True)))
def test_a_change_at_the_left_front_top_is_drawn_there_whatever_the_grid(axes, sign):
    affine = affine_from(axes)
    spot = np.zeros((21, 25, 31), np.float32)
    spot_mm = affine @ (15, 12, 10, 1) + (18, -18, 18, 0)
    spot[tuple(np.rint(np.linalg.solve(affine, spot_mm)[2::-1]).astype(int))] = sign
    before = api.Volume(np.ones_like(spot), affine, api.Units.ARBITRARY)
    found = Significance(scores=replace(before, values=5.01 * spot), threshold=5, meaning="")
    shown = Shown(before=("", before), after=("", replace(before, values=1 + spot)), significance=found)
    colours = [RED if sign > 0 else BLUE] * 2 + [GREEN]
    for panel, colour in zip(draw_panels(replace(shown, in_regions=spot != 0)).rows[2:], colours, strict=True):
        sides = {}
        for view, picture in zip(VIEWS, panel.pictures, strict=True):
            row, column = np.argwhere((np.asarray(picture) == colour).all(axis=-1)).mean(axis=0)
            assert row < picture.height / 2
            sides[view.title] = "right" if column > picture.width / 2 else "left"
        assert sides == {"Transaxial": "right", "Coronal": "right", "Sagittal": "left", "MIP": "right"}


def test_an_empty_image_is_drawn_white():
    volume = api.Volume(np.zeros((1, 4, 4), np.float32), np.eye(4), api.Units.ARBITRARY)
    [panel] = draw_panels(Shown(after=("", volume))).rows
    assert [np.median(picture) for picture in panel.pictures] == [255] * 4

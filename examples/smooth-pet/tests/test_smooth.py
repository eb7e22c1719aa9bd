import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.testing import check_plugin


def test_it_keeps_the_contract():
    [record] = check_plugin("smooth")
    assert record.verdict == "pass"


def test_a_point_keeps_its_activity_but_is_held_for_losing_its_peak():
    values = np.zeros((21, 21, 21))
    values[10, 10, 10] = 1000
    with pytest.warns(api.QaWarning, match="peak_kept"):
        output = api.run("smooth", api.Volume(values, np.diag([2, 2, 2, 1]), api.Units.BQ_PER_ML), fwhm_mm=6)
    assert output.held["smooth"].values.sum() == pytest.approx(1000)

from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.api import SeriesKind, Units
from tests.support.brains import SYNTHETIC_DATA, write_study
from tests.support.tools import dciodvfy_errors


def test_each_volume_comes_back_as_its_kind_in_its_units(tmp_path):
    grid, texture = api.grid_around(0, (40, 36, 24), 2), np.random.default_rng(0).random((12, 18, 20), np.float32)
    scales = {
        "pet": (2e4, Units.BQ_PER_ML),
        "t1": (800, Units.ARBITRARY),
        "fa": (0.8, Units.FRACTION),
        "md": (2e-3, Units.MM2_PER_S),
    }
    volumes = {name: replace(grid, values=texture * scale, units=units) for name, (scale, units) in scales.items()}
    write_study(tmp_path / "in", **volumes)
    series = api.scan([tmp_path / "in"], tmp_path).series
    assert sorted(header.kind for header in series) == sorted(volumes)
    assert len({header.frame_of_reference_uid for header in series}) == 1
    for header in series:
        read = api.read_volume(header)
        assert read.units is volumes[header.kind].units
        np.testing.assert_allclose(read.values / scales[header.kind][0], texture, atol=1e-4)
        assert header.synthetic
        assert not [error for error in dciodvfy_errors(header.files[0]) if SYNTHETIC_DATA not in error]
    with pytest.raises(api.InputError, match="cannot write"):
        write_study(tmp_path / "other", **{SeriesKind.DWI: grid})

import numpy as np

from sparsepet_clinical.api import Units
from sparsepet_clinical.pipeline.load import load_input
from sparsepet_clinical.plugin import SeriesKind, no_progress
from tests.support.dicom_files import public_series


def test_a_dwi_series_is_handed_over_as_its_fitted_maps(test_data, tmp_path):
    loaded = load_input(public_series(test_data, "xa30_dwi", tmp_path), tmp_path, no_progress)
    fa, md = loaded.maps[SeriesKind.FA], loaded.maps[SeriesKind.MD]
    assert loaded.data is fa
    assert (fa.units, md.units) == (Units.FRACTION, Units.MM2_PER_S)
    assert 0.3e-3 < np.median(md.values[md.values > 0]) < 3.5e-3

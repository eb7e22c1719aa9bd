import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.tomography.corrections.hardware import check_hardware

AFFINE = np.array([[10.0, 0, 0, -195], [0, 10, 0, -195], [0, 0, 10, 0], [0, 0, 0, 1]])


def slabs(*rows):
    values = np.zeros((3, 40, 40), np.float32)
    for first, last in rows:
        values[:, first:last, 10:30] = 0.0096
    return api.Volume(values, AFFINE, api.Units.PER_MM)


BODY, BEHIND, IN_FRONT = (10, 30), (31, 33), (7, 9)


@pytest.mark.parametrize("patient", [slabs(BODY), None])
@pytest.mark.parametrize("position", list(api.PatientPosition))
def test_the_table_must_lie_under_the_patient(position, patient):
    below, above = (BEHIND, IN_FRONT) if position in ("HFS", "FFS") else (IN_FRONT, BEHIND)
    check_hardware(slabs(below), patient, position)
    with pytest.raises(api.InputError, match="120 mm above"):
        check_hardware(slabs(above), patient, position)


def test_a_table_that_the_patients_map_holds_is_not_counted_twice():
    with pytest.raises(api.InputError, match="count twice"):
        check_hardware(slabs(BEHIND), slabs(BODY, BEHIND), api.PatientPosition.HFS)

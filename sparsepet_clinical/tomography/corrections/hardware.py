"""Whether a map of the table and coils can belong with a patient's. One such map often serves many scans."""

import numpy as np
from scipy import ndimage

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import resample
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.tomography.scan_info import PatientPosition

_MOST_ABOVE_MM = 50.0
"""A head coil alone is centred on the patient, and the table pulls the hardware's middle below."""
_MOST_SHARED = 0.5


def check_hardware(hardware: Volume, patient: Volume | None, position: PatientPosition) -> None:
    """Both maps are in the patient's coordinates."""
    downwards = 1 if position.endswith("S") else -1
    above_mm = downwards * ((_middle_mm(patient) if patient else 0.0) - _middle_mm(hardware))
    if above_mm > _MOST_ABOVE_MM:
        raise InputError(
            f"The hardware map lies {above_mm:.0f} mm above a patient who is {position}, so it was made for one who "
            "lay the other way up. Give one in this patient's coordinates."
        )
    if patient:
        there = resample(hardware, patient).values
        if np.minimum(there, patient.values).sum(dtype=float) > _MOST_SHARED * there.sum(dtype=float):
            raise InputError(
                "The patient's map already holds most of the hardware map, which would count twice. A CT shows its "
                "own table: remove that from it, or leave the hardware map out."
            )


def _middle_mm(volume: Volume) -> float:
    """Of its mass, towards the patient's back."""
    return float(volume.affine[1] @ [*ndimage.center_of_mass(volume.values)[::-1], 1])

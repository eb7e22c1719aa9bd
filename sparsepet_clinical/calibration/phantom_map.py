"""The attenuation of the uniform phantom: computed, or from a CT, and laid on its emission."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsepet_clinical.calibration.cylinder import Cylinder, computed_map, fit_cylinder
from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.calibration.study import axial_range_mm
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import averaged, cropped, grid_around, moved, translation
from sparsepet_clinical.imaging.volume import WATER_PER_MM, Volume, corner_voxels
from sparsepet_clinical.pipeline.maps import load_map, read_attenuation_map
from sparsepet_clinical.tomography.placement import in_scanner, scanner_to_patient
from sparsepet_clinical.tomography.scan_info import PatientPosition

MAX_ROUNDNESS_MM = 2.5
_DIAMETER_TOLERANCE_MM, _LENGTH_TOLERANCE_MM = 6.0, 12.0
_MAX_WALL_MM = 15.0
_CT_VOXEL_MM, _CT_MARGIN_MM = 2.5, 4.0


def phantom_map(
    seen: Cylinder, span_mm: float, own: Volume | None, cts: Sequence[SeriesHeader], settings: CalibrateSettings
) -> tuple[Volume, str]:
    """The map in the scanner's axes, and where it came from. `own` is one among the scan's files."""
    if settings.diameter and settings.length and settings.wall is not None:
        _check_dimensions(seen, settings.diameter, settings.length)
        cylinder = replace(seen.with_length(settings.length), radius_mm=settings.diameter / 2)
        mu = settings.filling_mu or WATER_PER_MM
        source = (
            f"computed: {settings.diameter:g} x {settings.length:g} mm at {10 * mu:g}/cm, wall {settings.wall:g} mm"
        )
        return computed_map(cylinder, settings.wall, mu, span_mm), source
    if settings.mu_map:
        return _laid_on(seen, span_mm, read_attenuation_map(settings.mu_map)), "mu_map, centred on the emission"
    if own is not None:
        return own, "the scan's own files"
    if len(cts) == 1:
        return _laid_on(seen, span_mm, load_map(cts[0])), "CT, centred on the emission"
    raise InputError(
        f"The uniform phantom needs diameter, length and wall, or its CT as mu_map: INPUT holds {len(cts)} CT series. "
        "A mu-map from MR is not used, for it lacks the wall."
    )


def _check_dimensions(seen: Cylinder, diameter_mm: float, length_mm: float) -> None:
    if abs(2 * seen.radius_mm - diameter_mm) > _DIAMETER_TOLERANCE_MM:
        raise InputError(
            f"diameter is {diameter_mm:g} mm, but the activity is {2 * seen.radius_mm:.0f} mm across. "
            "Give the inner one."
        )
    longer_mm = seen.ends_mm[1] - seen.ends_mm[0] - length_mm
    if (abs(longer_mm) if all(seen.ends_seen) else longer_mm) > _LENGTH_TOLERANCE_MM:
        raise InputError(
            f"length is {length_mm:g} mm, but the activity is {'' if all(seen.ends_seen) else 'at least '}"
            f"{longer_mm + length_mm:.0f} mm long. Give the inner one."
        )


def _laid_on(seen: Cylinder, span_mm: float, ct: Volume) -> Volume:
    """A PET/MR has no CT, so the phantom is cut from another scanner's table and moved onto the emission."""
    ct = in_scanner(ct, scanner_to_patient(PatientPosition.HFS))
    corners = corner_voxels(ct.values.shape) @ ct.affine[:3].T
    upright = averaged(ct, grid_around(corners.mean(axis=0), np.ptp(corners, axis=0), _CT_VOXEL_MM))
    # Counted from the middle of the map, so that the axis' slope does not act over the table's whole travel.
    upright = moved(upright, translation([0, 0, -sum(axial_range_mm(upright)) / 2]))
    outer = fit_cylinder(upright)
    if outer.roundness_mm > MAX_ROUNDNESS_MM or not -3 <= outer.radius_mm - seen.radius_mm <= _MAX_WALL_MM:
        raise InputError(
            f"The mu-map is not of the uniform phantom: it shows something {2 * outer.radius_mm:.0f} mm across and "
            f"round to {outer.roundness_mm:.1f} mm, while the activity is {2 * seen.radius_mm:.0f} mm across."
        )
    _, y, x = outer.around_axis(upright)
    keep = np.hypot(y, x) <= outer.radius_mm + _CT_MARGIN_MM
    phantom = cropped(replace(upright, values=upright.values * keep), keep, margin=16)
    walls_mm = max(outer.radius_mm - seen.radius_mm, 0) * sum(outer.ends_seen)
    target = seen.with_length(outer.ends_mm[1] - outer.ends_mm[0] - walls_mm)
    lean = np.eye(4)
    lean[:2, 2] = target.slope - outer.slope
    placed = moved(phantom, translation(target.middle_mm) @ lean @ translation(-outer.middle_mm))
    low, high = axial_range_mm(placed)
    n_more = np.ceil(
        np.clip([(low + span_mm / 2) * outer.ends_seen[0], (span_mm / 2 - high) * outer.ends_seen[1]], 0, None)
        / _CT_VOXEL_MM
    ).astype(int)
    values = np.pad(placed.values, [tuple(n_more), (0, 0), (0, 0)])
    return Volume(values, placed.affine @ translation([0, 0, -n_more[0]]), ct.units)

"""The factor to Bq/ml, from a uniform cylinder of known concentration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.calibration.assay import Assay
from sparsepet_clinical.calibration.claims import conditions_of, missing_terms
from sparsepet_clinical.calibration.cylinder import Cylinder, fit_cylinder
from sparsepet_clinical.calibration.phantom_map import MAX_ROUNDNESS_MM, phantom_map
from sparsepet_clinical.calibration.record import Calibration, Evidence, Sensitivity
from sparsepet_clinical.calibration.scans import PhantomScan, projector_for, reconstruct
from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.calibration.study import place_study
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import moved, smoothed
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.tomography.corrections.correct import correct
from sparsepet_clinical.tomography.corrections.decay import rate_per_count
from sparsepet_clinical.tomography.corrections.hardware import check_hardware
from sparsepet_clinical.tomography.placement import in_scanner

_UPDATES = 56
_EDGE_MM = 20.0
_CENTRAL_SHARE = 0.8
"""Of the scanner's length."""
_REGION_DOUBT, _REGION_LIMIT = 0.05, 0.10
_SPOT_MM, _SPOT_LIMIT, _SPOT_SIGMAS = 20.0, 0.2, 6.0
_MAX_UNCERTAINTY = 0.01
_FILL_AGAIN = "Mix the phantom well, with no insert or large bubble, and check the norm and the attenuation maps."


@dataclass(frozen=True, eq=False, kw_only=True)
class Measured:
    """`image` is in Bq/ml, and `region` is where its mean was taken. Both are in the scanner's axes."""

    sensitivity: Sensitivity
    bq_per_ml: float
    image: Volume
    region: NDArray[np.bool_]
    cylinder: Cylinder
    mu_map: Volume
    warnings: tuple[str, ...]


def measure_uniform(
    scan: PhantomScan,
    assay: Assay,
    so_far: Calibration,
    cts: Sequence[SeriesHeader],
    settings: CalibrateSettings,
    progress: Progress,
) -> Measured:
    """`so_far` has the orientation, by which a hardware map is placed."""
    scanner, cylinder = scan.geometry.scanner, fit_cylinder(scan.survey)
    if cylinder.roundness_mm > MAX_ROUNDNESS_MM:
        raise InputError(
            f"{scan.label} does not show a uniform cylinder along the scanner: its outline strays from a circle by "
            f"{cylinder.roundness_mm:.1f} mm, and the limit is {MAX_ROUNDNESS_MM} mm."
        )
    span_mm, acquisition = scanner.length_mm, scan.load()
    mu_map, source = phantom_map(cylinder, span_mm, next(iter(acquisition.mu_maps), None), cts, settings)
    hardware, warnings = acquisition.mu_maps[1:], []
    if scan.hardware_map is not None:
        placement = place_study(so_far, scanner, [scan.info], scan.position(settings), scan.hardware_map)
        to_patient = placement.to_patient(scan.info.bed_mm)
        check_hardware(scan.hardware_map, moved(mu_map, to_patient), placement.position)
        hardware = (in_scanner(scan.hardware_map, to_patient),)
        warnings += [f"For the hardware map: {warning}" for warning in placement.warnings]
    if not hardware and not settings.waive_hardware.strip():
        raise InputError(
            "Nothing gives the attenuation of the table and coils. Set hardware_map, or record why the site does "
            "without it: --set waive_hardware=REASON."
        )

    acquisition = replace(acquisition, mu_maps=(mu_map, *hardware))
    corrected = correct(acquisition, scan.layout, scan.device, progress, overwrite=True)
    lacking = missing_terms(scan.info, corrected.corrections)
    if not (corrected.has_hardware or settings.waive_hardware.strip()):
        lacking.append("the hardware's attenuation")
    if lacking:
        causes = " ".join((*corrected.warnings, *scan.warnings))
        raise InputError(f"The uniform phantom, {scan.label}, lacks {' and '.join(lacking)}. {causes}".strip())
    stage = partial(progress, "Reconstructing the uniform phantom")
    image = reconstruct(corrected.scan, projector_for(scan.geometry, scan.device), _UPDATES, stage)
    region = _region(image, cylinder, span_mm)
    mean = float(image.values[region].mean(dtype=float))
    evidence = _uniformity(replace(image, values=image.values / np.float32(mean)), region, cylinder)
    if (percent := float(evidence["largest_region_deviation_percent"])) > 100 * _REGION_DOUBT:
        warnings.append(f"A part of the cylinder is {percent:.1f} % off its mean. {_FILL_AGAIN}")

    evidence |= {"mu_map": source, "layout": scan.layout.name, "fitted_diameter_mm": round(2 * cylinder.radius_mm, 1)}
    evidence |= {
        name: round(corrected.measures[name], 3)
        for name in ("scatter_fraction", "randoms_fraction")
        if name in corrected.measures
    }
    sensitivity = Sensitivity(
        factor=float(f"{assay.bq_per_ml / (mean * rate_per_count(scan.info, assay.time)):.6g}"),
        conditions=conditions_of(corrected),
        hardware_waiver=" ".join(settings.waive_hardware.split()),
        evidence=assay.evidence | evidence,
    )
    return Measured(
        sensitivity=sensitivity,
        bq_per_ml=assay.bq_per_ml,
        image=Volume(image.values * np.float32(assay.bq_per_ml / mean), image.affine, Units.BQ_PER_ML),
        region=region,
        cylinder=cylinder,
        mu_map=mu_map,
        warnings=(*warnings, *corrected.warnings),
    )


def _region(image: Volume, cylinder: Cylinder, span_mm: float) -> NDArray[np.bool_]:
    z, y, x = cylinder.around_axis(image)
    low, high = np.array(cylinder.ends_mm) + np.where(cylinder.ends_seen, _EDGE_MM, _EDGE_MM / 2) * [1, -1]
    along = (
        (z >= low)
        & (z <= high)
        & (abs(z) <= _CENTRAL_SHARE * span_mm / 2)
        & image.values.any(axis=(1, 2), keepdims=True)
    )
    if along.sum() < 6:
        raise InputError("Too little of the uniform phantom lies in the scanner. Centre it, and scan it again.")
    return along & (np.hypot(y, x) <= cylinder.radius_mm - _EDGE_MM)


def _uniformity(relative: Volume, region: NDArray[np.bool_], cylinder: Cylinder) -> Evidence:
    """Refuses an image whose mean is uncertain, or whose parts differ: a core and four sectors, in three slabs."""
    values = relative.values[region]
    z, y, x = (np.broadcast_to(axis, region.shape)[region] for axis in cylinder.around_axis(relative))
    slices = np.unique(z, return_inverse=True)[1]
    # Slices two apart have the same kind of sinogram plane, and next to no noise in common.
    means = np.bincount(slices, values) / np.bincount(slices)
    uncertainty = float(np.sqrt(np.mean((means[2:] - means[:-2]) ** 2) / 2 / len(means)))
    sectors = np.floor(np.arctan2(y, x) / (np.pi / 2) + 0.5).astype(int) % 4
    sectors[np.hypot(y, x) < np.hypot(y, x).max() / np.sqrt(5)] = 4
    parts = 5 * (3 * slices // len(means)) + sectors
    deviation = float(abs(np.bincount(parts, values) / np.bincount(parts) - 1).max())
    spots = abs(smoothed(relative, _SPOT_MM).values[region] - 1)
    has_spot = spots.max() > max(_SPOT_LIMIT, _SPOT_SIGMAS * 1.48 * float(np.median(spots)))
    if has_spot and np.median(spots) < _SPOT_LIMIT / _SPOT_SIGMAS:
        raise InputError(f"The cylinder is not uniform: a spot is {spots.max():.0%} off its mean. {_FILL_AGAIN}")
    if deviation > max(_REGION_LIMIT, 15 * uncertainty):
        raise InputError(
            f"The cylinder is not uniform: a part is {deviation:.0%} off its mean, and the limit is "
            f"{_REGION_LIMIT:.0%}. {_FILL_AGAIN}"
        )
    if has_spot or uncertainty > _MAX_UNCERTAINTY or deviation > _REGION_LIMIT:
        raise InputError(
            f"The uniform phantom's image is too noisy or not uniform: its mean is uncertain by {uncertainty:.1%}, "
            f"a part is {deviation:.0%} off it and a spot {spots.max():.0%}. Scan for longer. {_FILL_AGAIN}"
        )
    return {
        "region_ml": round(float(region.sum() * relative.spacing_mm.prod() / 1e3)),
        "uncertainty_percent": round(100 * uncertainty, 2),
        "largest_region_deviation_percent": round(100 * deviation, 1),
    }

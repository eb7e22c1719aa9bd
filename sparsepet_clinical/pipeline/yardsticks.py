"""Measuring a result with the reference and the masks that a study gave."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.read import read_volume, suv_scale, written_scale
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import read_nifti_in_patient
from sparsepet_clinical.imaging.resample import on_grid
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.qa.record import ReferenceEntry, RegionEntry
from sparsepet_clinical.qa.reference import Placed, placed, score
from sparsepet_clinical.qa.regions import labels_of, regions_on, uptake


@dataclass(frozen=True)
class Measures:
    """`placed_reference` is on the result's grid and scale, and `in_regions` on its grid."""

    reference: ReferenceEntry | None = None
    placed_reference: Volume | None = None
    regions: tuple[RegionEntry, ...] = ()
    in_regions: NDArray[np.bool_] | None = None


class Measurer:
    """It reads the job's yardsticks at once, so that a bad one costs no reconstruction."""

    def __init__(self, job: Job) -> None:
        self._job, given = job, job.yardsticks.reference
        self._header = given if isinstance(given, SeriesHeader) else None
        self._reference = given and (read_nifti_in_patient(given) if isinstance(given, Path) else read_volume(given))
        if self._reference and not np.isfinite(self._reference.values).all():
            raise InputError("The reference has voxels that are not numbers.")
        self._masks = {name: read_nifti_in_patient(path) for name, path in job.yardsticks.regions.items()}
        for name, mask in self._masks.items():
            labels_of(name, mask)

    @property
    def has_work(self) -> bool:
        return bool(self._reference or self._masks)

    def measure(self, before: Volume | None, after: Volume, written: SeriesHeader) -> Measures:
        """`written` is the series that holds `after`. Regions are in SUVbw where it has an SUV."""
        before = before and on_grid(before, after)
        decay, to_suv = written_scale(written)
        # The reference is fitted to the measured image, so that an error of the result's cannot be fitted away.
        place = self._reference and placed(self._reference, before or after)
        entry, reference = self._score(place, before, after, decay, to_suv) if place else (None, None)
        regions, in_regions = [], np.zeros(after.values.shape, bool)
        for name, mask in self._masks.items():
            for title, voxels in regions_on(name, mask, after):
                in_regions.flat[voxels] = True
                is_covered = place and place.covers.flat[voxels].all()
                sides = {"before": before, "after": after, "reference": reference if is_covered else None}
                regions.append(
                    RegionEntry(
                        name=title,
                        sha256=self._job.region_sha256[name],
                        volume_ml=voxels.size * abs(np.linalg.det(after.affine)) / 1000,
                        units=Units.SUV_BW if to_suv else after.units,
                        **{side: volume and uptake(volume, voxels, to_suv or 1) for side, volume in sides.items()},
                    )
                )
        return Measures(entry, reference, tuple(regions), in_regions if regions else None)

    def _score(
        self, place: Placed, before: Volume | None, after: Volume, decay: float, to_suv: float | None
    ) -> tuple[ReferenceEntry, Volume]:
        scan, header, sampled, mask = before or after, self._header, place.volume, place.body
        own_to_suv = suv_scale(header).factor if header else 1.0 if sampled.units is Units.SUV_BW else None
        scale: Literal["SUV", "Bq/ml", "total"]
        if to_suv and own_to_suv:
            scale, factor = "SUV", own_to_suv / to_suv
        elif sampled.units is after.units is Units.BQ_PER_ML:
            scale, factor = "Bq/ml", 1 / decay
        else:
            scale, factor = "total", scan.values[mask].sum(dtype=float) / sampled.values[mask].sum(dtype=float)
        sampled = Volume(sampled.values * np.float32(factor), after.affine, after.units)
        entry = ReferenceEntry(
            sha256=self._job.reference_sha256,
            series_uid=header.series_uid if header else "",
            scale=scale,
            moved_mm=place.moved_mm,
            before=before and score(before, sampled, mask),
            after=score(after, sampled, mask),
        )
        return entry, sampled

"""A site's full-ring scan, read and corrected as a job would."""

from dataclasses import dataclass
from pathlib import Path

import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.declaration import PLUGIN
from sparsepet_sinogram.settings import RunSettings
from sparsepet_sinogram.study import Study

# A scanner with a few dead crystals still counts as a full one.
_FULL_SHARE = 0.99


@dataclass(frozen=True)
class Recording:
    """One bed's emission file. A norm or map that its own files lack is looked for under `among`."""

    path: Path
    among: Path
    calibration: Path | None = None

    def corrected(self, device: torch.device) -> api.Corrected:
        needs_more = any(header.needs for header in api.raw_series_at(self.path))
        scan = self._matched() if needs_more else api.read_acquisition(self.path)
        present, _ = api.layout_of(scan)
        if present.present.mean() < _FULL_SHARE:
            raise InputError(f"{self.path} has missing detectors, and training needs full-ring scans.")
        try:
            return api.correct(scan, present, device, overwrite=True)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _matched(self) -> api.Acquisition:
        settings = RunSettings(calibration=self.calibration)
        with api.inputs_with(self.path, self.among, PLUGIN, settings) as inputs:
            beds = inputs["emission"].beds
            scan = next(bed for bed in beds if self.path in bed.header.files).load()
            return Study(scan, inputs, settings).completed(scan)

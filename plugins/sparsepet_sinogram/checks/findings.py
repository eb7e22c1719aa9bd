"""A bed position's checks, gathered as its steps make them possible."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress, Significance
from sparsepet_sinogram.checks import detectors, uptake
from sparsepet_sinogram.checks.comparison import Comparison
from sparsepet_sinogram.checks.counts import count_metrics
from sparsepet_sinogram.checks.detector_map import detector_map
from sparsepet_sinogram.checks.fit import Fit, Sample
from sparsepet_sinogram.checks.held_out import Fill, held_out_metrics
from sparsepet_sinogram.checks.report import Report
from sparsepet_sinogram.checks.spots import check_spots
from sparsepet_sinogram.reconstruction import Reconstruction
from sparsepet_sinogram.restore import Guide


class Findings:
    """`stated` is whether the layout was set or recorded, and not found in the counts."""

    def __init__(
        self,
        acquisition: api.Acquisition,
        scan: api.SparseScan,
        layout: api.Layout,
        stated: bool,
        reconstruction: Reconstruction,
        progress: Progress,
    ) -> None:
        self._scan, self._layout, self._reconstruction, self._progress = scan, layout, reconstruction, progress
        self._normalised = detectors.is_normalised(acquisition)
        self.report = Report(count_metrics(scan))

        scanner = scan.geometry.scanner
        self._dead: NDArray[np.bool_] | None
        if not stated:
            self._dead = api.enclosing_layout(layout.present, scanner).present & scanner.real_crystals & ~layout.present
            return
        self._dead = api.silent_crystals(acquisition, layout)
        if self._dead is None:
            self.report.notes.append("The scan has too few counts to show a dead crystal.")
        else:
            self.report.metrics.append(detectors.silent_metric(self._dead, layout))
        if not api.explains_counts(acquisition, layout):
            self.report.warnings.append(
                "The counts are more uneven than the layout explains, so more crystals may be missing."
            )

    def check_plain(self, projector: api.Projector, plain: Tensor, slices: slice) -> None:
        """For a job that delivers the no-network image alone."""
        self._check_detectors(self._fit(projector, plain).sample())
        grid = replace(projector.grid, n_slices=len(plain[slices]))
        self.report.metrics += uptake.noise_metrics(plain[slices], None, grid, self._reconstruction.filter_mm)

    def check_held_out(self, full_ring_terms: tuple[Tensor, Tensor | None], fill: Fill, guide: Guide) -> None:
        self.report.metrics += held_out_metrics(self._scan, full_ring_terms, fill, guide, self._progress)

    def check_restored(self, projector: api.Projector, plain: Tensor, restored: Tensor, slices: slice) -> None:
        """The images are unfiltered, and `slices` are those that are delivered."""
        fit = self._fit(projector, restored)
        sample = fit.sample()
        self._check_detectors(sample)
        images = Comparison.of(plain, restored, sample, projector.grid, slices)
        n_prompts = next(metric.value for metric in self.report.metrics if metric.name == "prompts")
        spots = check_spots(images, lambda: [each[slices].cpu().numpy() for each in fit.score()])
        self.report.metrics += [
            uptake.total_change(images, n_prompts / self._reconstruction.subsets),
            uptake.regional_change(images),
            *spots.metrics,
            *uptake.noise_metrics(images.plain, images.restored, images.grid, self._reconstruction.filter_mm),
        ]
        self.report.notes.append(spots.note)
        self.report.significance = Significance(
            scores=projector.grid.volume(spots.scores, api.Units.ARBITRARY, slices.start),
            threshold=spots.threshold,
            meaning="Where the two images differ and the measured counts rule out the restored one's uptake.",
        )

    def _fit(self, projector: api.Projector, image: Tensor) -> Fit:
        blurred = api.gaussian_blur(image, projector.grid, self._reconstruction.psf_mm, self_adjoint=True)
        return Fit(self._scan, projector, blurred, self._progress)

    def _check_detectors(self, sample: Sample) -> None:
        dead = np.zeros_like(self._layout.present) if self._dead is None else self._dead
        found = detectors.inspect_detectors(self._scan, sample, self._layout, dead, self._normalised)
        self.report.metrics += [] if self._dead is None else [detectors.dead_metric(dead)]
        self.report.metrics += detectors.efficiency_metrics(found, self._normalised)
        self.report.metrics.append(detectors.layout_misfit(self._scan, sample, self._normalised))
        self.report.figures["Detector map"] = detector_map(found)

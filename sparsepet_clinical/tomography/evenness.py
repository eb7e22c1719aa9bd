"""Whether a layout accounts for the counts of a sinogram whose bins sum several crystals.

A missing crystal then silences nothing, but its group of crystals counts less than the next group does.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.conventions import sum_where_zero
from sparsepet_clinical.tomography.crystal_pairs import fan_sums, ring_window
from sparsepet_clinical.tomography.layout import Layout

# The scatter between neighbouring groups that efficiencies can explain, without and with factors.
_MAX_SCATTER = {False: 0.15, True: 0.07}
_MAX_LOCAL_RATIO = 2.0
_SIGNIFICANT_SIGMAS = 6.0

_Sums = NDArray[np.float64]


def counts_are_even(scan: Acquisition, layout: Layout) -> bool:
    geometry = scan.geometry
    weights = layout.measured_fraction(geometry)
    if sum_where_zero(scan.prompts, weights):
        return False
    counts = fan_sums(geometry, scan.prompts)
    if geometry.scanner.virtual_crystals and not counts[:, :: geometry.scanner.block[1]].any():
        weights *= Layout("real", geometry.scanner.real_crystals).measured_fraction(geometry)
    if scan.factors is not None:
        # Factors that are zero on missing lines hold the fraction themselves.
        weights = weights * scan.factors if sum_where_zero(scan.factors, weights) or weights.min() > 0 else scan.factors
    exposure = fan_sums(geometry, weights)
    limit = _MAX_SCATTER[scan.factors is not None]
    return _even_around(counts, exposure, geometry.mashing, limit) and _even_along(
        counts, exposure, ring_window(geometry)
    )


def _even_around(counts: _Sums, exposure: _Sums, step: int, limit: float) -> bool:
    """Neighbouring groups in a ring scatter little beyond Poisson noise, and none counts twice what the next does."""
    next_counts, next_exposure = (np.roll(values, step, axis=1) for values in (counts, exposure))
    total = counts + next_counts
    both = (exposure > 0) & (next_exposure > 0) & (total > 0.2 * np.median(total))
    if not both.any():
        return True
    total, share = total[both], exposure[both] / (exposure + next_exposure)[both]
    deviation, variance = np.abs(counts[both] - total * share), total * share * (1 - share)
    allowed = 2 * variance * (_MAX_LOCAL_RATIO - 1) / (_MAX_LOCAL_RATIO + 1)
    # Data that was rescaled is noisier than its counts suggest, which the typical deviation shows.
    sigmas = deviation / np.sqrt(variance)
    local_step = (deviation > allowed) & (sigmas > _SIGNIFICANT_SIGMAS * max(1, 1.4826 * np.median(sigmas)))
    return bool(np.sum(deviation**2 - variance) <= limit**2 * np.sum(2 * variance**2) and not local_step.any())


def _even_along(counts: _Sums, exposure: _Sums, window: int) -> bool:
    """A ring sees the whole field, so its count rate follows the activity smoothly; a missing ring makes a step."""
    measured = exposure.sum(axis=1) > 0
    totals = counts.sum(axis=1)[measured] + 1
    rates = totals / exposure.sum(axis=1)[measured]
    slopes = np.diff(np.log(rates))
    if window == 1 or len(slopes) < 3:
        return True
    steps = np.abs(slopes - median_filter(slopes, 3, mode="mirror"))
    noise = np.sqrt(2 / totals[:-1] + 2 / totals[1:])
    busy = np.maximum(rates[:-1], rates[1:]) > 0.3 * rates.max()
    return not (busy & (steps > 0.6 * np.log(window / (window - 1))) & (steps > _SIGNIFICANT_SIGMAS * noise)).any()

"""Scoring a result against a true reference."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.registration import coarsened, displacement_mm, register
from sparsepet_clinical.imaging.resample import averaged, bounding_box, covered, moved, on_grid, positions_mm, resample
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.qa.record import Scores
from sparsepet_clinical.qa.scores import nmse, psnr_db, ssim_map

_OUTLINE_MM = 6.0
_BODY_SHARE = 0.2
_MIN_CORRELATION = 0.7
_MIN_OVERLAP = 0.5
_MISMATCH_LEFT = 0.9
"""A move must leave less than this of the mismatch, or noise would turn a round phantom at will."""
_SSIM_WINDOW = 11


@dataclass(frozen=True)
class Placed:
    """A reference on a scan's grid. It has values where it `covers` that, and `body` is the scanned body there."""

    volume: Volume
    covers: NDArray[np.bool_]
    body: NDArray[np.bool_]
    moved_mm: float


def placed(reference: Volume, scan: Volume) -> Placed:
    """Even within one frame of reference a patient moves, so it is registered. Under half a voxel is taken for none."""
    outline = coarsened(scan, max(_OUTLINE_MM, scan.spacing_mm.max()))
    body = _body(outline)
    moved_mm = 0.0
    if body.any():
        transform = _registration(outline, coarsened(reference, outline.spacing_mm[0]), body)
        distance_mm = displacement_mm(transform, positions_mm(outline, np.argwhere(body)))
        if distance_mm > scan.spacing_mm.min() / 2:
            reference, moved_mm = moved(reference, np.linalg.inv(transform)), distance_mm
    is_finer = (reference.spacing_mm.max() < 0.75 * scan.spacing_mm.min()).item()
    sampled = averaged(reference, scan) if is_finer else on_grid(reference, scan)
    shared = covered(reference, outline)
    if not body.any() or shared[body].mean() < _MIN_OVERLAP:
        raise InputError("The reference covers less than half of the scanned body. Give one of the same scan.")
    alike = _correlation(outline.values[shared], coarsened(sampled, outline.spacing_mm[0]).values[shared])
    if not alike >= _MIN_CORRELATION:
        raise InputError(f"The reference does not look like this scan (correlation {alike:.2f}). Give the right one.")
    inside = resample(replace(outline, values=body.astype(np.float32)), scan).values > 0.5
    covers = covered(reference, scan)
    if is_finer:  # A voxel at its edge is a mean over points of which some lie outside it.
        share = averaged(replace(reference, values=np.ones_like(reference.values)), scan).values
        np.divide(sampled.values, share, out=sampled.values, where=share > 0)
    return Placed(sampled, covers, inside & covers, moved_mm)


def score(image: Volume, reference: Volume, mask: NDArray[np.bool_]) -> Scores:
    """All on one grid and one scale. The reference alone sets the range, so before and after compare."""
    box = bounding_box(mask, _SSIM_WINDOW // 2)
    padding = [(0, max(0, _SSIM_WINDOW - size)) for size in mask[box].shape]
    values, truth = (np.pad(volume.values[box], padding, mode="symmetric") for volume in (image, reference))
    mask = np.pad(mask[box], padding)
    error = nmse(values, truth, mask)
    return Scores(
        ssim=float(ssim_map(values, truth, mask)[mask].mean()),
        psnr_db=psnr_db(values, truth, mask, peak=float(np.ptp(truth[mask]))) if error else None,
        nrmse_percent=100 * math.sqrt(error),
        bias_percent=100 * float(values[mask].sum(dtype=float) / truth[mask].sum(dtype=float) - 1),
    )


def _body(outline: Volume) -> NDArray[np.bool_]:
    bright = outline.values[outline.values > outline.values.mean()]
    return outline.values > _BODY_SHARE * (np.median(bright) if bright.size else math.inf)


def _registration(outline: Volume, reference: Volume, body: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The best of leaving it, and of searches from where it lies and from where the bodies' centres meet."""
    centred = np.eye(4)
    if (own_body := _body(reference)).any():
        centres = [positions_mm(v, np.argwhere(b).mean(axis=0)) for v, b in ((reference, own_body), (outline, body))]
        centred[:3, 3] = centres[0] - centres[1]
    found = (register(outline, reference, body, start=start, sample_mm=_OUTLINE_MM) for start in (None, centred))

    def likeness(transform: NDArray[np.float64]) -> float:
        # Only where both have values, or a shorter reference would be moved to where it covers most.
        there = moved(reference, np.linalg.inv(transform))
        shared = covered(there, outline)
        if shared[body].mean() < _MIN_OVERLAP:
            return 0.0
        return _correlation(outline.values[shared], resample(there, outline).values[shared])

    best = max((transform for transform in found if transform is not None), key=likeness, default=np.eye(4))
    return best if 1 - likeness(best) < _MISMATCH_LEFT * (1 - likeness(np.eye(4))) else np.eye(4)


def _correlation(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    return float(np.corrcoef(one.ravel(), other.ravel())[0, 1]) if np.ptp(one) and np.ptp(other) else 0.0

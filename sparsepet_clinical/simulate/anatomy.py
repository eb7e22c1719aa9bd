"""Uptake and attenuation of a real person's anatomy: from a PET image, a head's label map, or a CT."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import cropped, smoothed
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.simulate.brain import attenuation_per_mm, fdg_activity
from sparsepet_clinical.simulate.phantom import BONE, SOFT_TISSUE

# The lowest and highest usual FDG SUV, for the labels of TotalSegmentator's version 2.
_ORGAN_UPTAKES: dict[tuple[int, ...], tuple[float, float]] = {
    (1,): (1.5, 2.8),  # spleen
    (2, 3): (2.0, 8.0),  # kidneys
    (4,): (0.4, 1.0),  # gallbladder
    (5,): (1.8, 3.0),  # liver
    (6,): (0.8, 3.5),  # stomach
    (7, 8, 9, 22): (1.2, 2.2),  # pancreas, adrenals, prostate
    (18, 19): (1.0, 3.5),  # small bowel
    (20,): (0.7, 3.5),  # colon
    (21,): (3.0, 30.0),  # bladder
    tuple(range(25, 51)): (1.0, 3.0),  # spine
    (51,): (1.5, 8.0),  # heart
    tuple(range(52, 69)): (1.3, 2.0),  # blood
    tuple(range(80, 90)): (0.5, 1.2),  # large muscles
    (90,): (5.0, 9.0),  # brain
}


@dataclass(frozen=True, eq=False)
class Body:
    """Two volumes on one grid."""

    activity: Volume
    mu_per_mm: Volume


def body_from_pet(image: Volume) -> Body:
    """The image as the activity, in a body of water whose outline is that of the uptake."""
    image = replace(image, values=image.values.clip(min=0))
    smooth = smoothed(image, 10).values
    if not smooth.max() > 0:
        raise InputError("A PET image that is given as anatomy has no uptake, or has values that are not numbers.")
    tissue = np.median(smooth[smooth >= smooth.mean() / 2])
    outline = np.stack([ndimage.binary_fill_holes(each) for each in smooth > 0.25 * tissue])
    mu = replace(image, values=outline * np.float32(SOFT_TISSUE))
    return Body(cropped(replace(image, values=image.values * outline), outline, 2), cropped(mu, outline, 2))


def body_from_head(labels: Volume, rng: np.random.Generator) -> Body:
    labels = cropped(labels, labels.values > 0, 2)
    return Body(smoothed(fdg_activity(labels, rng), 1.5), attenuation_per_mm(labels))


def body_from_ct(ct: Volume, organs: Volume, rng: np.random.Generator) -> Body:
    """Random FDG uptake for each organ, and by density for the rest. The couch is left out."""
    solid, _ = ndimage.label(ndimage.binary_opening(ct.values > -400, iterations=2))
    largest = solid == np.bincount(solid.ravel())[1:].argmax() + 1
    outline = np.stack([ndimage.binary_fill_holes(each) for each in largest])
    fat, muscle, marrow = rng.uniform((0.2, 0.5, 0.7), (0.45, 0.9, 1.5))
    uptake = np.interp(ct.values, (-1000, -700, -100, 30, 200, 900), (0.1, 0.45, fat, muscle, marrow, 0.3))
    for labels, limits in _ORGAN_UPTAKES.items():
        uptake[np.isin(organs.values, labels) & (ct.values > -200)] = np.exp(rng.uniform(*np.log(limits)))
    mu = np.interp(ct.values, (-1000, 0, 1000), (0, SOFT_TISSUE, BONE))
    activity, mu_per_mm = (replace(ct, values=(each * outline).astype(np.float32)) for each in (uptake, mu))
    return Body(cropped(activity, outline, 2), cropped(mu_per_mm, outline, 2))

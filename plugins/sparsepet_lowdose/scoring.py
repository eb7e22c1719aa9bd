"""Every score of one subject, as rows for the tables of `evaluate`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import ndimage, optimize

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.ablations import paper_ablations
from sparsepet_lowdose.cohort import Subject
from sparsepet_lowdose.filters import Mask
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.paired import read_pairs
from sparsepet_lowdose.reference import matched_standard
from sparsepet_lowdose.restore import Aligned, align, on_pet_grid, predict_default, predict_paper
from sparsepet_lowdose.spots import CONTRASTS, false_spots
from sparsepet_lowdose.study import Study

Row = dict[str, str | float]
INPUT, GAUSSIAN, DEFAULT, STANDARD = "low dose", "best Gaussian", "default", "standard dose"


def score_subject(subject: Subject, model: LowDoseModel, ablations: bool) -> Iterator[tuple[str, Row]]:
    """Pairs of a table's name and a row for it."""
    study = subject.study()
    aligned = align(study, model)
    low, standard = study.low, _on_grid(matched_standard(subject.read("standard"), aligned.brain), study.low)
    regions = _regions(subject, low)
    found = api.resample(replace(aligned.brain.pet, values=aligned.brain.mask.astype(np.float32)), low).values > 0.5
    brain = np.any(list(regions.values()), axis=0) if regions else found
    truth = _on_grid(subject.read("noise_free"), low) if "noise_free" in subject.paths else None

    def filter_error(fwhm_mm: float) -> float:
        return api.nmse(api.smoothed(low, fwhm_mm).values, standard.values, brain)

    fwhm_mm = optimize.minimize_scalar(filter_error, bounds=(1, 12), options={"xatol": 0.05}).x
    images = {INPUT: low, GAUSSIAN: api.smoothed(low, fwhm_mm), DEFAULT: _default(aligned, model)}
    if ablations:
        images |= _subsets(aligned, model) | _paper(aligned, model)
        yield from (("ablations", row) for row in paper_ablations(aligned, aligned.brain.sample(standard), model))
    box = api.bounding_box(brain, 6)
    reference, inside = standard.values[box], brain[box]
    for method, image in images.items():
        values = image.values[box]
        similarity = api.ssim_map(values, reference, inside)
        for region, mask in ({"brain": brain} | regions).items():
            nmse = api.nmse(image.values, standard.values, mask)
            yield (
                "regions",
                {
                    "method": method,
                    "region": region,
                    "nmse": nmse,
                    "gain_db": 10 * np.log10(api.nmse(low.values, standard.values, mask) / nmse),
                    "psnr_db": api.psnr_db(values, reference, mask[box]),
                    "ssim": float(similarity[mask[box]].mean()),
                    "bias_percent": float(
                        100 * (image.values[mask].mean() / (truth or standard).values[mask].mean() - 1)
                    ),
                },
            )
        if "hippocampus" in regions:
            recovered, true = (_contrast_recovery(v, regions["hippocampus"], brain) for v in (image, standard))
            yield "hippocampus", {"method": method, "contrast_recovery_bias": recovered - true}
    if truth:
        for method in (STANDARD, INPUT, GAUSSIAN, DEFAULT):
            for contrast in CONTRASTS:
                hot, cold = false_spots(images.get(method, standard), truth, brain, contrast)
                yield "spots", {"method": method, "contrast_percent": 100 * contrast, "hot": hot, "cold": cold}
        if "pairs" in subject.paths:
            yield from _paired(subject, study, images, truth, fwhm_mm, model, ablations)


def _paired(
    subject: Subject,
    study: Study,
    before: Mapping[str, Volume],
    truth: Volume,
    fwhm_mm: float,
    model: LowDoseModel,
    ablations: bool,
) -> Iterator[tuple[str, Row]]:
    """Each pair goes through the whole method, registration and all."""
    for pair in read_pairs(subject.paths["pairs"]):
        changed = pair.applied_to(study)
        aligned = align(changed, model)
        after = {DEFAULT: _default(aligned, model)} | (_paper(aligned, model) if ablations else {})
        if changed.low is not study.low:
            after |= {INPUT: changed.low, GAUSSIAN: api.smoothed(changed.low, fwhm_mm)}
        for method, image in after.items():
            for sphere, percent in pair.effects(before[method], image, truth):
                row: Row = {"method": method, "ratio": sphere.ratio, "diameter_mm": sphere.diameter_mm}
                yield "findings" if sphere.ratio == 1 else "lesions", row | {"percent": percent}


def _default(aligned: Aligned, model: LowDoseModel) -> Volume:
    return on_pet_grid(predict_default(aligned, model), aligned)


def _subsets(aligned: Aligned, model: LowDoseModel) -> dict[str, Volume]:
    """The default with each smaller set of MR."""
    images = {}
    for size in range(len(aligned.anatomy)):
        for channels in combinations(aligned.anatomy, size):
            fewer = replace(aligned, anatomy={channel: aligned.anatomy[channel] for channel in channels})
            images[f"{DEFAULT}, {' + '.join(channels).upper() or 'no MR'}"] = _default(fewer, model)
    return images


def _paper(aligned: Aligned, model: LowDoseModel) -> dict[str, Volume]:
    layers = predict_paper(aligned, model) if model.properties.paper_layers else ()
    return {f"paper, layer {number}": on_pet_grid(layer, aligned) for number, layer in enumerate(layers, 1)}


def _on_grid(volume: Volume, grid: Volume) -> Volume:
    same = volume.values.shape == grid.values.shape and np.allclose(volume.affine, grid.affine, atol=1e-3)
    return volume if same else api.resample(volume, grid, "cubic")


def _regions(subject: Subject, grid: Volume) -> dict[str, Mask]:
    if "labels" not in subject.paths:
        return {}
    labels = subject.read("labels")
    api.check_labels(labels, "its labels file")
    values = api.resample(labels, grid, "nearest").values
    values[values >= 1000] = api.BRAIN_TISSUES["cortex"].labels[0]
    masks = {name: np.isin(values, tissue.labels) for name, tissue in api.BRAIN_TISSUES.items()}
    return {name: mask for name, mask in masks.items() if mask.sum() >= 20}


def _contrast_recovery(image: Volume, region: Mask, brain: Mask) -> float:
    """Equation 8, against the brain within 6 mm of the region."""
    box = api.bounding_box(region, 8)
    around = (ndimage.distance_transform_edt(~region[box], image.spacing_mm) <= 6) & brain[box] & ~region[box]
    return float(1 - image.values[region].mean() / image.values[box][around].mean())

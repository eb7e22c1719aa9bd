"""`evaluate sparse-sinogram`: scores on unseen phantoms, against the reconstruction of noise-free full-ring data."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress, no_progress
from sparsepet_sinogram.model import Restorer, load_restorer
from sparsepet_sinogram.reconstruction import Reconstruction
from sparsepet_sinogram.restore import make_guide, restore
from sparsepet_sinogram.settings import EvaluateSettings, RunSettings
from sparsepet_sinogram.simulate import check_no_inputs, simulated_scan

_BODY_MU_PER_MM = 0.002

Score = tuple[str, str, float]
"""A method, a measure and its value."""


def evaluate(inputs: Sequence[Path], out: Path, settings: EvaluateSettings, progress: Progress) -> str:
    check_no_inputs(inputs)
    device = api.choose_device(settings.device)
    restorer = load_restorer(settings.model, settings.device)
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with api.staged_folder(out) as folder, (folder / "scores.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["scan", "method", "measure", "value"])
        for index in range(settings.n_scans):
            progress("Scoring phantoms", index, settings.n_scans)
            for method, measure, value in score_scan(settings, index, restorer, device):
                table.writerow([index + 1, method, measure, f"{value:.5f}"])
                values[measure][method].append(value)
    lines = [f"{'':<14}" + "".join(f"{method:>12}" for method in values["NRMSE"])]
    lines += [
        f"{name:<14}" + "".join(f"{np.mean(each):>12.3f}" for each in row.values()) for name, row in values.items()
    ]
    return "\n".join(
        [*lines, f"Means over {settings.n_scans} simulated scan(s); each score is in {out / 'scores.csv'}"]
    )


def score_scan(settings: EvaluateSettings, index: int, restorer: Restorer, device: torch.device) -> list[Score]:
    """NRMSE and bias in the body, and each lesion's mean uptake over the reference's."""
    phantom, expected, sparse = simulated_scan(settings, index, device)
    assert sparse.layout is not None
    assert expected.factors is not None
    scan = api.resolve_scan(sparse, sparse.layout)
    usual, guide = Reconstruction.of(scan.geometry, RunSettings()), make_guide(scan, device, no_progress)
    sensitivities = api.subset_sensitivities(guide.projector, expected.factors)

    def full_ring_image(prompts: np.ndarray | Tensor) -> Tensor:
        assert expected.factors is not None
        return api.osem(
            guide.projector,
            prompts,
            expected.factors,
            expected.additive,
            iterations=usual.iterations,
            filter_mm=usual.filter_mm,
            sensitivities=sensitivities,
        ).cpu()

    reference = full_ring_image(expected.prompts)
    images = {
        "full ring": full_ring_image(api.draw_counts(expected, np.random.default_rng([settings.seed, index])).prompts),
        "no network": api.gaussian_blur(guide.image, usual.grid, usual.filter_mm).cpu(),
        "restored": full_ring_image(
            restore(scan, guide, restorer.guide_network, restorer.sinogram_network, no_progress)[0]
        ),
    }
    body = api.regridded(torch.from_numpy(phantom.mu_per_mm), phantom.grid, usual.grid) > _BODY_MU_PER_MM
    scores = []
    for method, image in images.items():
        scores.append((method, "NRMSE", float((image - reference)[body].norm() / reference[body].norm())))
        scores.append((method, "bias", float(image[body].sum() / reference[body].sum() - 1)))
        for lesion in phantom.lesions:
            box, inside = api.ellipsoid(usual.grid, lesion.centre_mm, [lesion.diameter_mm / 2] * 3)
            uptake = (image.numpy()[box] * inside).sum() / (reference.numpy()[box] * inside).sum()
            scores.append((method, f"lesion {lesion.diameter_mm:g} mm", float(uptake)))
    return scores

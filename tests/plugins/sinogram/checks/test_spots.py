"""The restored image is made up here, from the reconstruction of a noise-free full-ring scan."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_clinical.qa.verdict import judge
from sparsepet_sinogram.checks.findings import Findings
from sparsepet_sinogram.reconstruction import Reconstruction
from sparsepet_sinogram.settings import RunSettings
from tests.support.scans import small_expected, small_geometry, small_scan
from tests.support.sinogram_jobs import failed, values

GEOMETRY = small_geometry(2, n_rings=8)
RECONSTRUCTION = Reconstruction.of(GEOMETRY, RunSettings())
GRID = RECONSTRUCTION.grid


@pytest.fixture(scope="module")
def projector():
    return RECONSTRUCTION.projector(torch.device("cpu"))


def osem(projector, scan):
    return RECONSTRUCTION.unfiltered(projector, (scan.prompts, scan.factors, scan.additive), "", no_progress)


@pytest.fixture(scope="module")
def ideal(projector):
    return osem(projector, small_expected(GEOMETRY, 6e7)[1])


def findings_of(projector, restored, n_prompts=6e7, measured_share=0):
    sparse = small_scan(GEOMETRY, "chessboard:1x1", n_prompts)
    scan = api.resolve_scan(sparse, sparse.layout)
    findings = Findings(sparse, scan, sparse.layout, True, RECONSTRUCTION, no_progress)
    plain = osem(projector, replace(sparse, factors=scan.weights))
    restored = restored.lerp(plain, measured_share)
    findings.check_restored(projector, plain, restored, slice(0, GRID.n_slices))
    return findings.report


def times(image, centre_mm, radius_mm, factor):
    box, inside = api.ellipsoid(GRID, centre_mm, [radius_mm] * 3)
    changed = image.clone()
    changed[box] *= 1 + (factor - 1) * torch.from_numpy(inside)
    return changed


def test_an_ideal_restoration_passes_with_an_empty_map_and_less_noise(projector, ideal):
    findings = findings_of(projector, ideal)
    assert [reason for _, reason in map(judge, findings.metrics) if reason] == []
    assert np.abs(findings.significance.scores.values).max() < findings.significance.threshold
    assert values(findings)["noise_after"] < values(findings)["noise_before"]


@pytest.mark.parametrize("factor", [0.3, 2.0])
def test_a_changed_lesion_fails_and_is_mapped_with_its_sign(projector, ideal, factor):
    centre_mm = small_expected(GEOMETRY, 6e7)[0].lesions[0].centre_mm
    findings = findings_of(projector, times(ideal, centre_mm, 8, factor))
    assert "local_uptake_change" in failed(findings)
    scores = findings.significance.scores.values
    worst = np.unravel_index(np.abs(scores).argmax(), scores.shape)
    assert times(torch.ones(GRID.shape), centre_mm, 8, 2)[worst] == 2
    assert np.sign(scores[worst]) == np.sign(factor - 1)


def test_a_wrong_scale_fails_in_the_body_and_in_a_region(projector, ideal):
    assert "total_uptake_change" in failed(findings_of(projector, ideal * 0.92))
    region = failed(findings_of(projector, times(ideal, (0, 0, 0), 35, 1.4)))
    assert "regional_uptake_change" in region


FALSE_ALARM = pytest.mark.xfail(strict=True, reason="With all of its noise removed, a noise peak counts as a spot")


@pytest.mark.parametrize("measured_share", [0.25, pytest.param(0, marks=FALSE_ALARM)])
def test_noise_fails_nothing_at_the_lowest_counts_that_the_model_takes(projector, ideal, measured_share):
    assert failed(findings_of(projector, ideal, 80_000 * 64, measured_share=measured_share)) == []


def test_at_low_counts_qa_says_what_it_cannot_see(projector, ideal):
    high, low = (findings_of(projector, ideal, n_prompts) for n_prompts in (6e7, 1e6))
    size_mm = values(low)["checked_spot_size"]
    assert values(low)["noise_before"] > 2 * values(low)["noise_after"]
    assert size_mm > 15 > values(high)["checked_spot_size"]
    assert f"about {size_mm} mm" in low.notes[-1]

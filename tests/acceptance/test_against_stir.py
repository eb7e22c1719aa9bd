"""Sinograms that STIR made, through `process`, read back by SimpleITK."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import center_of_mass, gaussian_filter

from benchmarks.stir import run_stir
from sparsepet_clinical import api
from tests.support.cli import run

# The signs that take STIR's (x, y, z) to LPS, and STIR's words for each position.
POSITIONS = {
    "HFS": ((1, 1, -1), "head_in", "supine"),
    "HFP": ((-1, -1, -1), "head_in", "prone"),
    "FFS": ((-1, 1, 1), "feet_in", "supine"),
    "FFP": ((1, -1, 1), "feet_in", "prone"),
}
# Centre (x, y, z) from the scanner's centre, radius and uptake, in a cylinder of uptake 1.
SPHERES = [((70, 20, 45), 28, 4), ((-30, -65, -20), 28, 2.5), ((-55, 50, -60), 28, 6)]
PIXEL_MM = 3.125


def processed(source, out, *settings):
    """The result's values (z, y, x), their LPS positions (x, y, z first), and qa.json."""
    options = [word for setting in settings for word in ("--set", setting)]
    result = run("process", source, "--out", out, *options)
    assert result.exit_code == 0, result.output
    (folder,) = out.glob("*/image")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    grid = (image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection())
    positions = sitk.GetArrayFromImage(sitk.PhysicalPointSource(sitk.sitkVectorFloat32, *grid))
    return (
        sitk.GetArrayFromImage(image),
        np.moveaxis(positions, -1, 0),
        json.loads((folder.parent / "qa.json").read_text()),
    )


def test_the_utah_phantom_reconstructs_to_stirs_image(test_data, tmp_path):
    source = test_data / "raw" / "stir-utah-3d"
    # STIR's image is an early estimate, after five updates.
    values, lps, qa = processed(source, tmp_path, "matrix=97", "pixel_mm=3.1088", "subsets=5", "iterations=1")
    assert (qa["details"]["layout"], qa["details"]["network_ran"]) == ("full", False)
    # Head first, the patient's superior runs against STIR's z. STIR measures length in pixels.
    ours = gaussian_filter(values[::-1] * 3.1088, 2)[3:-3]
    theirs = gaussian_filter(api.read_stir_image(source / "test_image_5.hv").values, 2)[3:-3]
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99
    assert ours.sum() / theirs.sum() == pytest.approx(1, abs=0.03)

    inner = np.hypot(lps[0], lps[1])[3:-3] < 65
    cold = [center_of_mass(inner & (image < 0.8 * np.median(image[inner]))) for image in (ours, theirs)]
    # The insert is some 15 pixels wide, at negative x.
    assert cold[0][2] < 48 - 10
    np.testing.assert_allclose(cold[0][1:], cold[1][1:], atol=2)


@pytest.fixture(scope="module")
def signa_projection(test_data, peers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stir")
    grid = api.ImageGrid(101, PIXEL_MM, 89, 2.78)
    z, y, x = np.meshgrid(*grid.axes_mm, indexing="ij")
    phantom = np.clip((135 - np.hypot(x, y)) / PIXEL_MM + 0.5, 0, 1)
    for (cx, cy, cz), radius, uptake in SPHERES:
        distance = np.sqrt((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2)
        phantom += (uptake - 1) * np.clip((radius - distance) / PIXEL_MM + 0.5, 0, 1)
    api.write_stir_image(folder / "phantom.hv", phantom, grid)
    shutil.copyfile(test_data / "raw" / "headers" / "signa_span2_template.hs", folder / "template.hs")
    (folder / "template.s").touch()
    (folder / "projector.par").write_text(
        "Forward Projector parameters :=\ntype := Matrix\nForward Projector Using Matrix Parameters :=\n"
        "Matrix type := Ray Tracing\nRay Tracing Matrix Parameters :=\n"
        "disable caching := 1\nEnd Ray Tracing Matrix Parameters :=\n"
        "End Forward Projector Using Matrix Parameters :=\nEnd :=\n"
    )
    run_stir(peers, folder, "forward_project", "prompts.hs", "phantom.hv", "template.hs", "projector.par")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("position", POSITIONS)
def test_an_asymmetric_phantom_comes_back_in_place_and_to_scale(signa_projection, tmp_path, position):
    signs, entry, rotation = POSITIONS[position]
    lines = (signa_projection / "prompts.hs").read_text().splitlines()
    lines[1:1] = [f"patient orientation := {entry}", f"patient rotation := {rotation}"]
    (tmp_path / "prompts.hs").write_text("\n".join(lines))
    (tmp_path / "prompts.s").hardlink_to(signa_projection / "prompts.s")
    values, lps, _ = processed(tmp_path / "prompts.hs", tmp_path / "out")
    (tmp_path / "prompts.s").unlink()
    values = values * PIXEL_MM

    background = (np.hypot(lps[0], lps[1]) < 115) & (np.abs(lps[2]) < 100)
    for centre, radius, uptake in SPHERES:
        expected = np.multiply(centre, signs)
        distance = np.linalg.norm(lps - expected[:, None, None, None], axis=0)
        near = distance < radius + 12
        assert np.linalg.norm(np.average(lps[:, near], axis=1, weights=values[near] - 1) - expected) < 1
        assert values[distance < radius - 12].mean() == pytest.approx(uptake, rel=0.02)
        background &= ~near
    assert values[background].mean() == pytest.approx(1, rel=0.02)

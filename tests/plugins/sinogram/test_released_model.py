"""`released/` holds 0.1.0's model, a checkpoint's record, and the plane that it restored from `cylinder_scan`."""

import shutil
from pathlib import Path

import numpy as np
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram.export import export
from sparsepet_sinogram.model import load_restorer
from sparsepet_sinogram.restore import make_guide
from sparsepet_sinogram.train import _weights
from tests.support.scans import small_geometry

RELEASED = Path(__file__).with_name("released")


def cylinder_scan():
    geometry = small_geometry(2, n_rings=6)
    grid, layout = api.image_grid(geometry), api.parse_layout("chessboard:1x1", geometry.scanner)
    _, y, x = np.ix_(*grid.axes_mm)
    image = np.broadcast_to((np.hypot(y, x) < 100) + 3.0 * (np.hypot(y - 30, x) < 12), grid.shape)
    means = api.Projector(geometry, grid).project(torch.tensor(image).float()).numpy()
    pairs = np.ones(geometry.shape, np.float32) * geometry.pairs_per_plane[:, None, None]
    ripple = 1 + 0.5 * np.sin(np.arange(means.size).reshape(means.shape) ** 2 % 1009)
    prompts = (means * pairs * ripple * layout.measured_fraction(geometry) / 20).astype(np.float32)
    return api.resolve_scan(api.Acquisition(geometry=geometry, prompts=prompts, factors=pairs / 20), layout)


def test_its_model_and_its_finished_checkpoint_restore_as_they_did(tmp_path):
    shutil.copy(RELEASED / "checkpoint.json", tmp_path)
    for name in ("guide", "sinogram"):
        torch.save({"network": _weights(RELEASED / "model" / f"{name}.onnx")}, tmp_path / f"{name}.pt")
    export(tmp_path, tmp_path / "model")
    scan = cylinder_scan()
    guide = make_guide(scan, torch.device("cpu"), no_progress)
    for folder in (RELEASED, tmp_path):
        restored = load_restorer(folder / "model", "cpu").restore(scan, guide, no_progress)[0]
        np.testing.assert_allclose(restored[4], np.load(RELEASED / "plane.npy"), rtol=2e-3, atol=2e-3)

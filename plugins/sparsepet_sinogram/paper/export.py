"""`export-onnx` of a paper checkpoint, or of one of its folds."""

from pathlib import Path

import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.checkpoint import Checkpoint
from sparsepet_sinogram.declaration import NAME
from sparsepet_sinogram.paper.fit import best_network
from sparsepet_sinogram.paper.patients import LAYOUT
from sparsepet_sinogram.paper.records import FOLD_NAME, WEIGHTS_NAME, FoldRecord
from sparsepet_sinogram.paper.restorer import NETWORK_NAME


def export(checkpoint: Checkpoint, folder: Path, out: Path) -> float:
    """A whole run gives its first fold, since choosing by score would be choosing the easiest patient."""
    finished = [*folder.glob(FOLD_NAME), *sorted(folder.glob(f"fold-*/{FOLD_NAME}"))]
    if not finished:
        raise InputError(f"No fold in {folder} has finished. Run the same train command to resume.")
    fold, settings = FoldRecord.read(finished[0]), checkpoint.settings
    network, generator = best_network(finished[0].with_name(WEIGHTS_NAME), settings.width), torch.Generator()
    examples = [torch.rand(size, generator=generator.manual_seed(0)) for size in ((2, 1, 24, 32), (1, 1, 56, 48))]
    with api.staged_folder(out) as staged:
        worst = api.export_onnx(network, examples, staged / NETWORK_NAME)
        (staged / "README.md").write_text(_card(checkpoint, fold), encoding="utf-8")
        api.write_manifest(
            staged,
            [NETWORK_NAME],
            name=f"{NAME}-paper",
            plugin=NAME,
            trained_on_simulation=fold.simulated,
            patient_data=checkpoint.patient_data,
            properties={"preset": "paper", **fold.model_dump(include={"coverage", "patterns", "fold"})},
        )
    return worst


def _card(checkpoint: Checkpoint, fold: FoldRecord) -> str:
    source = "simulated" if fold.simulated else "a site's own full-ring"
    return f"""\
# Model card: {NAME}, the paper's preset

The residual U-Net of "Filling of incomplete sinograms from sparse PET detector configurations using a residual
U-Net", which restores each plane from that plane alone.

Research software, not a cleared medical device. This method smooths, and misquantifies small hot regions.

## Training

This is fold {fold.fold}, trained on {len(fold.training_scans)} {source} scan(s) with the seed \
{checkpoint.settings.seed}. The weights are those of epoch {fold.best_epoch} of {fold.epochs}.
On the fold's test patients, sinogram SSIM is {fold.test_ssim:.3f} and MAE is {fold.test_mae:.3f} counts.

## Range

Outside this range the plugin reconstructs without the network, and says so.

- The layout {Path(checkpoint.settings.layout or LAYOUT).name} alone, in both colours if it is a chessboard.
{fold.coverage.as_list()}"""

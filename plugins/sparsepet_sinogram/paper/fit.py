"""Fitting one fold by the paper's schedule (its section 2.3)."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress
from sparsepet_sinogram.loss_plot import plot_losses
from sparsepet_sinogram.paper.loss import masked_mae, ssim
from sparsepet_sinogram.paper.network import PaperUNet, restored_planes
from sparsepet_sinogram.paper.planes import Planes
from sparsepet_sinogram.settings import TrainSettings

_LEARNING_RATE, _DECAY_PER_EPOCH = 1e-3, 0.96
_STEPS_PER_SAVE = 50


@dataclass
class History:
    """The mean losses of each finished epoch, and the loss of each step of the unfinished one."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """Counting from 1, or 0 before the first has ended."""
        return int(np.argmin([np.inf, *self.validation]))

    def is_over(self, settings: TrainSettings) -> bool:
        n_epochs = len(self.validation)
        return n_epochs >= settings.epochs or n_epochs - self.best_epoch >= settings.patience


def _terms(network: PaperUNet, batch: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    sparse, original, affected = batch
    restored = restored_planes(network, sparse, affected)
    return ssim(restored, original), masked_mae(restored, original, affected)


def scores(
    network: PaperUNet, planes: Planes, batch_size: int, progress: Callable[[int, int], None]
) -> tuple[float, float]:
    """The planes' mean SSIM and MAE."""
    network.eval()
    device, totals = next(network.parameters()).device, np.zeros(2)
    with torch.no_grad():
        for band in api.bands(len(planes), batch_size):
            progress(band.start, len(planes))
            totals += [float(each.sum()) for each in _terms(network, planes.batch(np.r_[band], device))]
    return float(totals[0] / len(planes)), float(totals[1] / len(planes))


def best_network(path: Path, width: int) -> PaperUNet:
    network = PaperUNet(width)
    network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True)["best"])
    return network


def fit(
    training: Planes, validation: Planes, path: Path, fold: int, settings: TrainSettings, progress: Progress
) -> History:
    """Train, saving to `path` and resuming from there. The weights of the best epoch are kept beside the last."""
    device = api.choose_device(settings.device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(np.random.default_rng([settings.seed, fold]).integers(2**63)))
        network = PaperUNet(settings.width).to(device)
    optimiser, history, best = torch.optim.Adam(network.parameters()), History(), None
    if path.exists():
        state = torch.load(path, map_location=device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        history, best = History(**state["history"]), state["best"]

    def save() -> None:
        state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "history": asdict(history)}
        with api.staged_file(path) as draft:
            torch.save(state | {"best": best}, draft)

    batches = api.bands(len(training), settings.batch_size)
    while not history.is_over(settings):
        epoch = len(history.validation)
        stage = f"Fold {fold}, epoch {epoch + 1}"
        order = np.random.default_rng([settings.seed, fold, epoch + 1]).permutation(len(training))
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * _DECAY_PER_EPOCH**epoch
        network.train()
        for band in batches[len(history.steps) :]:
            progress(stage, len(history.steps), len(batches))
            similarity, error = _terms(network, training.batch(order[band], device))
            loss = (1 - similarity + error).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            history.steps.append(loss.item())
            if len(history.steps) % _STEPS_PER_SAVE == 0:
                save()
        mean_ssim, mae = scores(network, validation, settings.batch_size, partial(progress, f"{stage}: validating"))
        if not np.isfinite(mean_ssim + mae):
            raise api.InputError(f"{stage} diverged. Train into a new folder with another seed.")
        history = History(
            [*history.training, float(np.mean(history.steps))], [*history.validation, 1 - mean_ssim + mae]
        )
        if history.best_epoch == epoch + 1:
            best = deepcopy(network.state_dict())
        plot_losses({"training": history.training, "validation": history.validation}, "Epoch", path.parent)
        save()
    return history

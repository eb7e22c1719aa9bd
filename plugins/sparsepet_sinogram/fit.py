"""Fitting one network to examples on disk, with the Poisson loss."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_sinogram.examples import poisson_deviance
from sparsepet_sinogram.network import ARCHITECTURES, ResidualUNet

# For each number of dimensions: the crops in a batch, and their size.
_BATCHES = {2: (12, (64, 96)), 3: (3, (32, 40, 40))}
_LEARNING_RATE = 2e-3
_WARM_UP_STEPS = 100
_STEPS_PER_SAVE = 200


def _batch(examples: Sequence[NDArray[np.float32]], rng: np.random.Generator) -> torch.Tensor:
    """Random crops, mirrored at random. A scan is drawn in proportion to the square root of its size."""
    n_crops, sizes = _BATCHES[examples[0].ndim - 2]
    odds = np.sqrt([example.size for example in examples])
    crops = np.zeros((n_crops, examples[0].shape[1], *sizes), np.float32)
    for crop in crops:
        example = examples[rng.choice(len(examples), p=odds / odds.sum())]
        starts = [rng.integers(max(n - size, 0) + 1) for n, size in zip(example.shape[2:], sizes, strict=True)]
        box = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
        values = example[rng.integers(len(example))][:, *box]
        values = np.flip(values, tuple(1 + np.flatnonzero(rng.random(len(sizes)) < 0.5)))
        crop[tuple(map(slice, values.shape))] = values
    return torch.from_numpy(crops)


def load_network(name: str, path: Path) -> ResidualUNet:
    network = ResidualUNet(*ARCHITECTURES[name])
    network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True)["network"])
    return network


def fit(
    name: str,
    example_paths: Sequence[Path],
    path: Path,
    n_steps: int,
    seed: int,
    device: torch.device,
    progress: Callable[[int, int], None],
) -> list[float]:
    """Train the named network, saving it to `path` and resuming from there. Returns each step's loss."""
    examples = [np.load(each, mmap_mode="r") for each in example_paths]
    layout = torch.channels_last if examples[0].ndim == 4 else torch.channels_last_3d
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = ResidualUNet(*ARCHITECTURES[name]).to(device, memory_format=layout)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters())
    losses: list[float] = []
    if path.exists():
        state = torch.load(path, map_location=device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        losses = state["losses"]

    for step in range(len(losses), n_steps):
        rate = min((step + 1) / _WARM_UP_STEPS, 1) * (1 + math.cos(math.pi * step / n_steps)) / 2
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * rate
        batch = _batch(examples, np.random.default_rng([seed, step])).to(device)
        base, target, weight = batch[:, -3:].unbind(1)
        output = network(batch[:, :-3].contiguous(memory_format=layout))[:, 0]
        loss = (weight * poisson_deviance(base, output, target)).mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        losses.append(loss.item())
        if len(losses) % _STEPS_PER_SAVE == 0 or len(losses) == n_steps:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "losses": losses}
            torch.save(state, path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        progress(len(losses), n_steps)
    return losses

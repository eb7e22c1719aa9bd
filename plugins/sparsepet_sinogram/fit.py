"""Fitting one network to examples on disk, with the Poisson loss."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_sinogram.examples import poisson_deviance
from sparsepet_sinogram.network import ARCHITECTURES, ResidualUNet, network_with

# For each number of dimensions: the crops in a batch, and their size.
_BATCHES = {2: (12, (64, 96)), 3: (4, (32, 32, 32))}
_LEARNING_RATES = (1.5e-3, 5e-3)
_FINE_TUNING_SHARE = 0.25
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.7
_STEPS_PER_SAVE = 200


def _batch(paths: Sequence[Path], odds: np.ndarray, n_dimensions: int, rng: np.random.Generator) -> Tensor:
    """Random crops, mirrored at random. A file is mapped only while it is read, so memory does not grow with them."""
    n_crops, sizes = _BATCHES[n_dimensions]
    crops = []
    for index in rng.choice(len(paths), n_crops, p=odds):
        example = np.load(paths[index], mmap_mode="r")
        # Crops that would overhang are pushed inside, so that the end slices are seen about as often as others.
        starts = [
            np.clip(rng.integers(-size // 3, max(n - size, 0) + size // 3), 0, max(n - size, 0))
            for n, size in zip(example.shape[2:], sizes, strict=True)
        ]
        box = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
        values = example[rng.integers(len(example))][:, *box]
        values = np.flip(values, tuple(1 + np.flatnonzero(rng.random(n_dimensions) < 0.5)))
        if n_dimensions == 3 and rng.random() < 0.5:
            values = values.swapaxes(2, 3)
        crops.append(np.zeros((len(values), *sizes), np.float32))
        crops[-1][tuple(map(slice, values.shape))] = values
    return torch.from_numpy(np.stack(crops))


class _Optimiser:
    """Muon for the inner convolutions, as matrices that share their memory, and Adam for the rest."""

    def __init__(self, network: ResidualUNet) -> None:
        outer = [*network.stem[0].parameters(), *network.head.parameters()]
        self._inner = [p for p in network.parameters() if p.ndim > 1 and not any(p is each for each in outer)]
        rest = [p for p in network.parameters() if not any(p is each for each in self._inner)]
        self._matrices = [p.detach().movedim(1, -1).view(len(p), -1) for p in self._inner]
        self.parts = (torch.optim.Adam(rest), torch.optim.Muon(self._matrices, weight_decay=0.02))

    def step(self, share: float) -> None:
        for matrix, parameter in zip(self._matrices, self._inner, strict=True):
            assert parameter.grad is not None
            matrix.grad = parameter.grad.movedim(1, -1).reshape(matrix.shape)
        for part, rate in zip(self.parts, _LEARNING_RATES, strict=True):
            part.param_groups[0]["lr"] = rate * share
            part.step()


def load_network(name: str, path: Path) -> ResidualUNet:
    return network_with(name, torch.load(path, map_location="cpu", weights_only=True)["network"])


def fit(
    name: str,
    example_paths: Sequence[Path],
    path: Path,
    n_steps: int,
    seed: int,
    device: torch.device,
    progress: Callable[[int, int], None],
    start: Mapping[str, Tensor] | None = None,
) -> list[float]:
    """Train the named network, saving it to `path` and resuming from there. Returns each step's loss.

    It begins with the weights `start`, if given, and then takes smaller steps.
    """
    n_dimensions, n_channels, _ = ARCHITECTURES[name]
    odds = np.sqrt([each.stat().st_size for each in example_paths])
    layout = torch.channels_last if n_dimensions == 2 else torch.channels_last_3d
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = network_with(name, start, n_channels) if start else ResidualUNet(*ARCHITECTURES[name])
    network.to(device, memory_format=layout)  # type: ignore[call-overload]
    optimiser = _Optimiser(network)
    losses: list[float] = []
    if path.exists():
        state = torch.load(path, map_location=device, weights_only=True)
        network.load_state_dict(state["network"])
        for part, saved in zip(optimiser.parts, state["optimisers"], strict=True):
            part.load_state_dict(saved)
        losses = state["losses"]

    for step in range(len(losses), n_steps):
        batch = _batch(example_paths, odds / odds.sum(), n_dimensions, np.random.default_rng([seed, step])).to(device)
        base, target, weight = batch[:, -3:].unbind(1)
        output = network(batch[:, :-3].contiguous(memory_format=layout))[:, 0]
        loss = (weight * poisson_deviance(base, output, target)).mean()
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        share = min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / n_steps) / _DECAY_SHARE)
        optimiser.step(share * (_FINE_TUNING_SHARE if start else 1))
        losses.append(loss.item())
        if len(losses) % _STEPS_PER_SAVE == 0 or len(losses) == n_steps:
            optimisers = [part.state_dict() for part in optimiser.parts]
            with api.staged_file(path) as draft:
                torch.save({"network": network.state_dict(), "optimisers": optimisers, "losses": losses}, draft)
        progress(len(losses), n_steps)
    return losses

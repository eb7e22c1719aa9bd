"""`train sparse-sinogram`: first the network that cleans the guide, then the sinogram network."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress, no_progress
from sparsepet_sinogram.cases import Case, recorded_case, simulated_case
from sparsepet_sinogram.checkpoint import Checkpoint
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.examples import guide_example, sinogram_example
from sparsepet_sinogram.fit import fit, load_network
from sparsepet_sinogram.restore import make_guide
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.simulate import TRAINING_STREAM

# One scan has far more sinogram pixels than voxels, so the second network needs fewer scans.
_SINOGRAM_SCAN_DIVISOR = 4
_RECORDED_CASES = 10

_Source = Callable[[np.random.Generator], Case]


def _sources(scans: Sequence[Path], settings: TrainSettings, divisor: int, device: torch.device) -> list[_Source]:
    if scans:
        n_cases = max(len(scans), _RECORDED_CASES // divisor)
        return [partial(recorded_case, scans[index % len(scans)], index) for index in range(n_cases)]
    numbers = {"demo": settings.demo_scans, "signa": settings.signa_scans, "mmr": settings.mmr_scans}
    numbers = {name: -(-n // divisor) for name, n in numbers.items()}
    return [partial(simulated_case, name, i, n, device=device) for name, n in numbers.items() for i in range(n)]


def _open_checkpoint(out: Path, scans: Sequence[Path], settings: TrainSettings) -> Checkpoint:
    digest = hashlib.sha256(b"\0".join(bytes(path.resolve()) for path in scans)).hexdigest()
    if not out.exists() or not any(out.iterdir()):
        out.mkdir(parents=True, exist_ok=True)
        Checkpoint(settings=settings, inputs_sha256=digest).write(out)
    checkpoint = Checkpoint.read(out)
    same_settings = (
        checkpoint.settings.model_copy(update={"device": settings.device}).model_dump() == settings.model_dump()
    )
    if not same_settings or checkpoint.inputs_sha256 != digest:
        raise InputError(
            f"{out} holds a run with other inputs or settings. Repeat those to resume, or name a new folder."
        )
    return checkpoint


def train(inputs: Sequence[Path], out: Path, settings: TrainSettings, progress: Progress) -> str:
    device = api.choose_device(settings.device)
    scans = [header for path in inputs for header in api.find_scans(path)]
    if not _sources(scans, settings, 1, device):
        raise InputError("There is nothing to train on: give full-ring scans, or ask for simulated ones.")
    checkpoint = _open_checkpoint(out, scans, settings)
    (out / "examples").mkdir(exist_ok=True)

    stages = (("guide", 1, settings.guide_steps), ("sinogram", _SINOGRAM_SCAN_DIVISOR, settings.sinogram_steps))
    for stage, (name, divisor, n_steps) in enumerate(stages):
        sources = _sources(scans, settings, divisor, device)
        paths = [out / "examples" / f"{name}-{index:04}.npy" for index in range(len(sources))]
        for index, (source, path) in enumerate(zip(sources, paths, strict=True)):
            progress(f"Preparing scans for the {name} network", index, len(sources))
            if not path.exists():
                rng = np.random.default_rng([TRAINING_STREAM, settings.seed, stage, index])
                _write_example(name, source(rng), rng, checkpoint, path, device)
        report = partial(progress, f"Training the {name} network")
        losses = fit(name, paths, out / f"{name}.pt", n_steps, settings.seed, device, report)
        checkpoint.losses[name] = float(np.mean(losses[-max(n_steps // 10, 1) :]))
        checkpoint.write(out)
    summary = " and ".join(f"{loss:.3f} ({name})" for name, loss in checkpoint.losses.items())
    return (
        f"Trained on {device.type} to losses of {summary}, where 1 is no correction. Next: export-onnx {out} --out DIR"
    )


def _write_example(
    name: str, case: Case, rng: np.random.Generator, checkpoint: Checkpoint, path: Path, device: torch.device
) -> None:
    out = path.parent.parent
    guide = make_guide(case.scan, device, no_progress)
    if name == "guide":
        example = guide_example(case, guide)
    else:
        guide_network = load_network("guide", out / "guide.pt").requires_grad_(False).to(device)
        example = sinogram_example(case, guide, guide_network, rng)
    covered = Coverage.of(case.scan)
    checkpoint.coverage = covered.union(checkpoint.coverage or covered)
    checkpoint.simulated &= case.simulated
    checkpoint.write(out)
    partial_path = path.with_name("partial.npy")
    np.save(partial_path, example.cpu().numpy())
    partial_path.replace(path)

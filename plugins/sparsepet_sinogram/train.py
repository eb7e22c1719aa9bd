"""`train sparse-sinogram`: first the network that cleans the guide, then the sinogram network."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress, no_progress
from sparsepet_sinogram.cases import Case
from sparsepet_sinogram.checkpoint import Checkpoint
from sparsepet_sinogram.declaration import NAME, model_folder
from sparsepet_sinogram.examples import guide_example, sinogram_example
from sparsepet_sinogram.fit import fit, load_network
from sparsepet_sinogram.loss_plot import PLOT_NAME, plot_losses
from sparsepet_sinogram.network import ARCHITECTURES
from sparsepet_sinogram.paper.train import train as train_paper
from sparsepet_sinogram.restore import make_guide
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.simulate import TRAINING_STREAM
from sparsepet_sinogram.sources import Sources

# One scan has far more sinogram pixels than voxels, so the second network needs fewer scans.
_SINOGRAM_SCAN_DIVISOR = 12


def train(inputs: Sequence[Path], out: Path, settings: TrainSettings, progress: Progress) -> str:
    device = api.choose_device(settings.device)
    sources = Sources.find(inputs, settings)
    if settings.preset == "paper":
        return train_paper(sources, out, progress)
    start = _start(settings.start_from)
    checkpoint = Checkpoint.open(out, sources)
    if start is not None:
        _inherit(checkpoint, start, out)
    (out / "examples").mkdir(exist_ok=True)

    stages = (
        ("guide", sources.cases(device, narrow=True), settings.guide_steps),
        ("sinogram", sources.cases(device, divisor=_SINOGRAM_SCAN_DIVISOR), settings.sinogram_steps),
    )
    curves = {}
    for stage, (name, makers, n_steps) in enumerate(stages):
        paths = [out / "examples" / f"{name}-{index:04}.npy" for index in range(len(makers))]
        for index, (make, path) in enumerate(zip(makers, paths, strict=True)):
            progress(f"Preparing scans for the {name} network", index, len(makers))
            if not path.exists():
                rng = np.random.default_rng([TRAINING_STREAM, settings.seed, stage, index])
                _write_example(name, make(rng), rng, checkpoint, path, device)
        report = partial(progress, f"Training the {name} network")
        weights = None if start is None else _weights(start.folder / f"{name}.onnx")
        curves[name] = fit(name, paths, out / f"{name}.pt", n_steps, settings.seed, device, report, weights)
        checkpoint.losses[name] = float(np.mean(curves[name][-max(n_steps // 10, 1) :]))
        checkpoint.write(out)
        plot_losses(curves, "Step", out)
    summary = " and ".join(f"{loss:.3f} ({name})" for name, loss in checkpoint.losses.items())
    given = {"full-ring scan": checkpoint.n_given_scans, **checkpoint.anatomies}
    used = ", ".join(f"{number} x {kind}" for kind, number in given.items() if number) or "made-up anatomy"
    return (
        f"Trained on {device.type}, from {used}, to losses of {summary}, where 1 is no correction: "
        f"see {out / PLOT_NAME}. Next: export-onnx {out} --out DIR"
    )


def _start(start_from: str | None) -> api.Model | None:
    if start_from is None:
        return None
    model = api.load_model(model_folder(None if start_from.strip().lower() == "shipped" else Path(start_from)), NAME)
    if not all(f"{name}.onnx" in model.manifest.files for name in ARCHITECTURES):
        raise InputError(f"The model in {model.folder} is not of the default preset, so training cannot start from it.")
    return model


def _inherit(checkpoint: Checkpoint, start: api.Model, out: Path) -> None:
    """What was true of the first model's data stays true. Its range does not, since it may forget."""
    if checkpoint.started_from not in (None, start.sha256):
        raise InputError(f"The model in {start.folder} has changed since the run in {out} began. Name a new folder.")
    checkpoint.started_from, checkpoint.inherits_patient_data = start.sha256, start.manifest.patient_data
    checkpoint.simulated &= start.manifest.trained_on_simulation
    checkpoint.write(out)


def _weights(path: Path) -> dict[str, Tensor]:
    graph = onnx.load_model(path, load_external_data=False).graph
    return {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}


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
    checkpoint.coverage = case.coverage.union(checkpoint.coverage or case.coverage)
    checkpoint.simulated &= case.simulated
    checkpoint.write(out)
    with api.staged_file(path) as draft:
        np.save(draft, example.cpu().numpy())

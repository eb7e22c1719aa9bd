"""`export-onnx`: a checkpoint becomes a model folder."""

from pathlib import Path

import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.checkpoint import Checkpoint
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.declaration import NAME
from sparsepet_sinogram.features import FEATURES_VERSION
from sparsepet_sinogram.fit import load_network
from sparsepet_sinogram.network import ARCHITECTURES
from sparsepet_sinogram.paper.export import export as export_paper

_CARD_NAME = "README.md"
_TRACED_AND_CHECKED = ((2, (16, 24, 32)), (1, (40, 56, 48)))


def export(checkpoint_folder: Path, out: Path) -> str:
    checkpoint = Checkpoint.read(checkpoint_folder)
    worst = (export_paper if checkpoint.settings.preset == "paper" else _export)(checkpoint, checkpoint_folder, out)
    if checkpoint.patient_data:
        out.chmod(0o700)
    return f"Wrote the model to {out}. It differs from torch by at most {worst:.1e}. Use it with --set model={out}"


def _export(checkpoint: Checkpoint, checkpoint_folder: Path, out: Path) -> float:
    if checkpoint.coverage is None or set(checkpoint.losses) != set(ARCHITECTURES):
        raise InputError(f"The training in {checkpoint_folder} has not finished. Run the same train command to resume.")
    generator, worst = torch.Generator().manual_seed(0), 0.0
    with api.staged_folder(out) as folder:
        for name, (n_dimensions, _, _) in ARCHITECTURES.items():
            network = load_network(name, checkpoint_folder / f"{name}.pt")
            examples = [
                torch.randn(n, network.n_channels, *sizes[:n_dimensions], generator=generator)
                for n, sizes in _TRACED_AND_CHECKED
            ]
            worst = max(worst, api.export_onnx(network, examples, folder / f"{name}.onnx"))
        (folder / _CARD_NAME).write_text(_card(checkpoint, checkpoint.coverage), encoding="utf-8")
        api.write_manifest(
            folder,
            [f"{name}.onnx" for name in ARCHITECTURES],
            name=f"{NAME}-unet",
            plugin=NAME,
            trained_on_simulation=checkpoint.simulated,
            patient_data=checkpoint.patient_data,
            properties={
                "features_version": 1 if checkpoint.format_version == 1 else FEATURES_VERSION,
                "coverage": checkpoint.coverage.model_dump(),
            },
        )
    return worst


def _card(checkpoint: Checkpoint, coverage: Coverage) -> str:
    settings = checkpoint.settings
    source = "simulated scans only" if checkpoint.simulated else "a site's own full-ring scans"
    given = "".join(f", {number} x {kind}" for kind, number in checkpoint.anatomies.items())
    anatomy = f" The anatomy was made-up phantoms{given}." * (checkpoint.simulated and not checkpoint.n_given_scans)
    # A simulated scan does not say whether its anatomy was a patient's.
    is_unknown = checkpoint.simulated and checkpoint.n_given_scans and not checkpoint.inherits_patient_data
    origin = "The scans may have been simulated" if is_unknown else "It learned"
    private = f"\n{origin} from patients' data: treat the model as such." * checkpoint.patient_data
    layouts = "chessboards, ring gaps, block gaps, dead blocks and random masks"
    if settings.layout:
        layouts = f"the layout {Path(settings.layout).name}"
    start = f"the weights of the model {checkpoint.started_from[:12]}" if checkpoint.started_from else "scratch"
    return f"""\
# Model card: {NAME}

Two residual U-Nets that fill in the lines of response that a sparse scanner does not measure. `guide.onnx` cleans a
first reconstruction, and `sinogram.onnx` corrects that image's projection, plane by plane.

Research software, not a cleared medical device. A learned restoration can lower the uptake of small lesions.

## Training

It was trained from {start}, on {source}.{anatomy}{private}
The scans were thinned by {layouts}.

| Network | Steps | Last Poisson loss (1 is no correction) |
|---|---|---|
| guide | {settings.guide_steps} | {checkpoint.losses["guide"]:.3f} |
| sinogram | {settings.sinogram_steps} | {checkpoint.losses["sinogram"]:.3f} |

The seed was {settings.seed}. `sparsepet-clinical evaluate {NAME}` scores a model on unseen phantoms.

## Range

Outside this range the plugin reconstructs without the networks, and says so.

{coverage.as_list()}"""

"""A trained model, as ONNX Runtime runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.declaration import NAME, model_folder
from sparsepet_sinogram.features import FEATURES_VERSION
from sparsepet_sinogram.network import ARCHITECTURES
from sparsepet_sinogram.restore import Guide, restore
from sparsepet_sinogram.settings import Device


@dataclass(frozen=True)
class OnnxNetwork:
    session: api.Session

    @property
    def n_channels(self) -> int:
        return self.session.n_channels

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.from_numpy(self.session(inputs.cpu().numpy())).to(inputs.device)


@dataclass(frozen=True)
class Restorer:
    model: api.Model
    coverage: Coverage
    guide_network: OnnxNetwork
    sinogram_network: OnnxNetwork

    @property
    def device(self) -> str:
        return self.sinogram_network.session.device

    def objection(self, scan: api.SparseScan) -> str | None:
        """Why the model was not made for this scan."""
        return self.coverage.objection(Coverage.of(scan))

    def restore(
        self, scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The restored prompts, valid in `planes` if given, with the full ring's factors and additive term."""
        return restore(scan, guide, self.guide_network, self.sinogram_network, progress, planes)


def load_restorer(folder: Path | None, device: Device) -> Restorer:
    """The model in `folder`, or the shipped one. It leaves the CPU only where torch does too."""
    if api.choose_device(device).type == "cpu":
        device = "cpu"
    model = api.load_model(model_folder(folder), NAME)
    properties, files = model.manifest.properties, {name: f"{name}.onnx" for name in ARCHITECTURES}
    try:
        coverage = Coverage.model_validate(properties.get("coverage"))
    except ValidationError:
        coverage = None
    complete = all(file in model.manifest.files for file in files.values())
    if coverage is None or not complete or properties.get("features_version") not in (1, FEATURES_VERSION):
        raise InputError(f"The model in {model.folder} is incomplete, or was made by a later release.")
    # Planes are restored one to a thread, while the guide is a single volume.
    guide = api.Session(model.folder / files["guide"], device, torch.get_num_threads())
    sinogram = api.Session(model.folder / files["sinogram"], device)
    return Restorer(model, coverage, OnnxNetwork(guide), OnnxNetwork(sinogram))

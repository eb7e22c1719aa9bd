"""A trained model, as ONNX Runtime runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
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
from sparsepet_sinogram.paper import restorer as paper
from sparsepet_sinogram.restore import Guide, restore
from sparsepet_sinogram.settings import Device
from sparsepet_sinogram.terms import Terms


@dataclass(frozen=True)
class OnnxNetwork:
    session: api.Session

    @property
    def n_channels(self) -> int:
        return self.session.n_channels

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.from_numpy(self.session(inputs.cpu().numpy())).to(inputs.device)


@dataclass(frozen=True)
class Restorer(ABC):
    model: api.Model
    coverage: Coverage
    sinogram_network: OnnxNetwork

    @property
    def device(self) -> str:
        return self.sinogram_network.session.device

    def objection(self, scan: api.SparseScan) -> str | None:
        """Why the model was not made for this scan."""
        return self.coverage.objection(Coverage.of(scan))

    @abstractmethod
    def restore(
        self, scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None = None
    ) -> Terms:
        """The restored prompts, valid in `planes` if given, with the full ring's factors and additive term."""


@dataclass(frozen=True)
class GuidedRestorer(Restorer):
    guide_network: OnnxNetwork

    def restore(
        self, scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None = None
    ) -> Terms:
        return restore(scan, guide, self.guide_network, self.sinogram_network, progress, planes)


@dataclass(frozen=True)
class PaperRestorer(Restorer):
    """It is not told which lines are missing, so it serves only the `patterns` of them that it was trained on."""

    patterns: Sequence[str]

    def objection(self, scan: api.SparseScan) -> str | None:
        known = paper.pattern_digest(scan) in self.patterns
        return super().objection(scan) or (None if known else "the model was trained for another layout")

    def restore(
        self, scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None = None
    ) -> Terms:
        return paper.restore(scan, self.sinogram_network, guide.projector.device, progress, planes)


def load_restorer(folder: Path | None, device: Device) -> Restorer:
    """The model in `folder`, of either preset, or the shipped one. It leaves the CPU only where torch does too."""
    if api.choose_device(device).type == "cpu":
        device = "cpu"
    model = api.load_model(model_folder(folder), NAME)
    properties, files = model.manifest.properties, {name: f"{name}.onnx" for name in ARCHITECTURES}
    try:
        coverage = Coverage.model_validate(properties.get("coverage"))
    except ValidationError:
        coverage = None
    if coverage and paper.NETWORK_NAME in model.manifest.files and isinstance(properties.get("patterns"), list):
        network = _network(model.sha256, model.folder / paper.NETWORK_NAME, device, 1)
        return PaperRestorer(model, coverage, network, properties["patterns"])
    complete = all(file in model.manifest.files for file in files.values())
    if coverage is None or not complete or properties.get("features_version") not in (1, FEATURES_VERSION):
        raise InputError(f"The model in {model.folder} is incomplete, or was made by a later release.")
    # Planes are restored one to a thread, while the guide is a single volume.
    guide = _network(model.sha256, model.folder / files["guide"], device, torch.get_num_threads())
    return GuidedRestorer(model, coverage, _network(model.sha256, model.folder / files["sinogram"], device, 1), guide)


@lru_cache(maxsize=4)
def _network(model_sha256: str, path: Path, device: Device, n_threads: int) -> OnnxNetwork:
    """Kept for a worker's next job, as long as the model's hash is the same."""
    return OnnxNetwork(api.Session(path, device, n_threads))

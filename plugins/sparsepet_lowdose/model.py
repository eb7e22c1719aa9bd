"""A low-dose model on disk: a mean brain, the training subjects' brains in its space, and the mappings."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.api import Volume
from sparsepet_lowdose.filters import Image, Mask
from sparsepet_lowdose.paper import Layers
from sparsepet_lowdose.properties import open_model
from sparsepet_lowdose.template import model_grid

SUBJECTS_FILE, MAPPINGS_FILE = "subjects.npz", "mappings.npz"
_STEP = np.float32(1 / 64)
"""Images are stored in steps of this much of the typical uptake, a tenth of the standard dose's noise or so."""


def quantised(image: Image) -> Image:
    """As it will be once stored."""
    return np.clip(np.round(image / _STEP), -16000, 16000) * _STEP


def write_subjects(path: Path, masks: Mask, supports: Mask, images: Mapping[str, Image]) -> None:
    """Keep only the voxels in `supports`, each as its step from the last, which compresses to about half a byte."""
    arrays: dict[str, NDArray[np.generic]] = {"masks": masks, "supports": supports}
    for name, stack in images.items():
        arrays[name] = np.diff(np.round(stack[supports] / _STEP), prepend=0).astype(np.int16)
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = zipfile.ZIP_BZIP2
            with archive.open(entry, "w") as file:
                np.save(file, array)


class LowDoseModel:
    """Images are (subject, z, y, x), and are read when first needed."""

    def __init__(self, folder: Path) -> None:
        self.record, self.properties = open_model(folder)
        with np.load(folder / MAPPINGS_FILE) as arrays:
            self.kernels: dict[str, Image] = dict(arrays)
        self.template: Volume = replace(model_grid(), values=self.kernels.pop("template"))
        self._unpacked: dict[str, NDArray[np.generic]] = {}

    def _read(self, name: str) -> NDArray[np.generic]:
        if name not in self._unpacked:
            with np.load(self.record.folder / SUBJECTS_FILE) as arrays:
                self._unpacked[name] = arrays[name]
        return self._unpacked[name]

    @cached_property
    def supports(self) -> Mask:
        return self._read("supports").astype(bool)

    def images(self, name: str) -> Image:
        stack = np.zeros(self.supports.shape, np.float32)
        stack[self.supports] = np.cumsum(self._read(name), dtype=np.int32) * _STEP
        return stack

    @cached_property
    def layers(self) -> Layers:
        masks, channels = self._read("masks").astype(bool), self.properties.channels
        names = layer_inputs(self.properties.paper_layers)
        return Layers(
            masks,
            self.images("standard") * masks,
            {channel: self.images(channel) for channel in channels},
            {channel: self.kernels[channel] for channel in channels},
            [self.images(name) * masks for name in names],
            [self.kernels[name] for name in names],
        )


def warm_model(folder: Path) -> LowDoseModel:
    """The model that the last job unpacked, if its files are still the same."""
    return _model_with(folder.resolve(), open_model(folder)[0].sha256)


@lru_cache(2)
def _model_with(folder: Path, sha256: str) -> LowDoseModel:
    return LowDoseModel(folder)


def layer_inputs(n_layers: int) -> list[str]:
    """The names of the images that the paper's layers take, and of their mappings."""
    return ["low", *(f"layer-{number}" for number in range(1, n_layers))][:n_layers]

"""The published method: layers of m-SR on mapped images (section 3.2 and algorithm 1)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparsepet_lowdose.coding import Coding, predict
from sparsepet_lowdose.filters import Image, Mask
from sparsepet_lowdose.mapping import fit_kernel, fusion_weights, mapped

PAPER_CODING = Coding()


@dataclass(frozen=True, eq=False)
class Layers:
    """What algorithm 1 learns. Images are (subject, z, y, x), skull-stripped and normalised."""

    masks: Mask
    standard: Image
    mr: Mapping[str, Image]
    mr_kernels: Mapping[str, Image]
    inputs: Sequence[Image]
    """What each layer was given: the low dose, then the layer before's leave-one-out predictions."""
    kernels: Sequence[Image]


class Coder:
    """The coding dictionary's images for a subset of MR. Without `mapping` it is plain patch-based SR."""

    def __init__(self, layers: Layers, channels: Sequence[str], *, mapping: bool = True) -> None:
        self._layers, self._channels, self._mapping = layers, channels, mapping
        images = [self._map_all(layers.mr[channel], layers.mr_kernels[channel]) for channel in channels]
        self._weights = (
            fusion_weights([image[layers.masks] for image in images], layers.standard[layers.masks])
            if channels
            else np.zeros(0)
        )
        self._fused = self._fuse(images)

    def _map(self, image: Image, kernel: Image, mask: Mask) -> Image:
        return mapped(image, kernel) * mask if self._mapping else image

    def _map_all(self, images: Image, kernel: Image) -> Image:
        return np.stack(
            [self._map(image, kernel, mask) for image, mask in zip(images, self._layers.masks, strict=True)]
        )

    def _fuse(self, images: Sequence[Image]) -> list[Image]:
        """Equation 5, as a list of one channel, or of none if there is no MR."""
        return [np.tensordot(self._weights, images, 1).astype(np.float32)] if images else []

    def dictionary(self, layer: int) -> Image:
        """(subject, channel, z, y, x)."""
        return np.stack([*self._fused, self._map_all(self._layers.inputs[layer], self._layers.kernels[layer])], axis=1)

    def features(self, layer: int, pet: Image, mr: Mapping[str, Image], mask: Mask) -> Image:
        """(channel, z, y, x), for a new subject whose PET is the layer before's prediction."""
        images = [self._map(mr[channel] * mask, self._layers.mr_kernels[channel], mask) for channel in self._channels]
        return np.stack([*self._fuse(images), self._map(pet * mask, self._layers.kernels[layer], mask)])

    def run_layer(
        self, layer: int, pet: Image, mr: Mapping[str, Image], mask: Mask, coding: Coding = PAPER_CODING
    ) -> tuple[Image, float]:
        return predict(self.features(layer, pet, mr, mask), self.dictionary(layer), self._layers.standard, mask, coding)


def train_layers(
    low: Image,
    standard: Image,
    mr: Mapping[str, Image],
    masks: Mask,
    n_layers: int,
    remember: Callable[[int, int, Callable[[], Image]], Image] = lambda layer, subject, work: work(),
) -> Layers:
    """Algorithm 1. `remember` may return what an earlier run computed for that layer and subject."""
    standard, inputs, kernels = standard * masks, [low * masks], list[Image]()
    mr_kernels = {channel: fit_kernel(images, standard, masks) for channel, images in mr.items()}
    layers = Layers(masks, standard, mr, mr_kernels, inputs, kernels)
    coder = Coder(layers, list(mr))
    for layer in range(n_layers):
        kernels.append(fit_kernel(inputs[layer], standard, masks))
        # Nothing is trained on the last layer's predictions.
        if layer + 1 < n_layers:
            work = partial(_leave_one_out, coder.dictionary(layer), layers)
            inputs.append(np.stack([remember(layer, subject, partial(work, subject)) for subject in range(len(low))]))
    return layers


def _leave_one_out(dictionary: Image, layers: Layers, subject: int) -> Image:
    others = np.arange(len(dictionary)) != subject
    return predict(
        dictionary[subject], dictionary[others], layers.standard[others], layers.masks[subject], PAPER_CODING
    )[0]

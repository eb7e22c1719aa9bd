"""The residual U-Net, in two or three dimensions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

SIZE_MULTIPLE = 8
"""Every spatial size of an input must be a multiple of this."""


class _ResidualBlock(nn.Module):
    def __init__(self, convolution: type[nn.Conv2d | nn.Conv3d], width: int) -> None:
        super().__init__()
        self.first = convolution(width, width, 3, padding=1)
        self.second = convolution(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu())


class ResidualUNet(nn.Module):
    """Strided and transposed convolutions with additive skips. The first level is already at half resolution.

    The one output channel is the logarithm of a correction, and starts as zero.
    """

    def __init__(self, n_dimensions: int, n_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.n_channels = n_channels
        convolution = nn.Conv2d if n_dimensions == 2 else nn.Conv3d
        transposed = nn.ConvTranspose2d if n_dimensions == 2 else nn.ConvTranspose3d
        self.stem = nn.Sequential(convolution(n_channels, widths[0], 4, 2, 1), _ResidualBlock(convolution, widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(convolution(narrow, wide, 2, 2), _ResidualBlock(convolution, wide))
            for narrow, wide in pairwise(widths)
        )
        self.up = nn.ModuleList(transposed(wide, narrow, 2, 2) for narrow, wide in pairwise(widths))
        self.merge = nn.ModuleList(_ResidualBlock(convolution, width) for width in widths[:-1])
        self.head = transposed(widths[0], 1, 4, 2, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        skips = [self.stem(inputs)]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for up, merge in zip(reversed(self.up), reversed(self.merge), strict=True):
            features = merge(up(features) + skips.pop())
        return self.head(features)


ARCHITECTURES = {"guide": (3, 6, (16, 32)), "sinogram": (2, 4, (8, 16, 32))}
"""For each of a model's networks: dimensions, input channels and widths."""


def network_with(name: str, weights: Mapping[str, Tensor], n_channels: int | None = None) -> ResidualUNet:
    """The named network with these weights. Inputs past those that they were trained on start with no effect."""
    n_dimensions, _, widths = ARCHITECTURES[name]
    stem = weights["stem.0.weight"]
    network = ResidualUNet(n_dimensions, n_channels or stem.shape[1], widths)
    unused = stem.new_zeros(len(stem), network.n_channels - stem.shape[1], *stem.shape[2:])
    network.load_state_dict({**weights, "stem.0.weight": torch.cat([stem, unused], dim=1)})
    return network

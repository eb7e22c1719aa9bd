"""The paper's network (its section 2.2), and the scaling and reinstating around it."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_ENCODER_BLOCKS = (1, 2, 3, 4)
_SIZE_MULTIPLE = 2 ** (len(_ENCODER_BLOCKS) - 1)


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True))


def _convolution(n_in: int, n_out: int, stride: int = 1) -> nn.Sequential:
    return _normalised(nn.Conv2d(n_in, n_out, 3, stride, 1, bias=False))


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(_convolution(width, width), _convolution(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class PaperUNet(nn.Module):
    """From (plane, 1, view, bin) to the same. Each encoder level has one block more; each decoder level has one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(len(_ENCODER_BLOCKS))]
        entries = [_convolution(1, width), *(_convolution(narrow, wide, 2) for narrow, wide in pairwise(widths))]
        self.encoder = nn.ModuleList(
            nn.Sequential(entry, *(_ResidualBlock(each) for _ in range(n_blocks)))
            for entry, each, n_blocks in zip(entries, widths, _ENCODER_BLOCKS, strict=True)
        )
        self.up = nn.ModuleList(
            _normalised(nn.ConvTranspose2d(wide, narrow, 2, 2, bias=False)) for wide, narrow in pairwise(widths[::-1])
        )
        self.decoder = nn.ModuleList(_ResidualBlock(each) for each in widths[-2::-1])
        self.head = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True), nn.Conv2d(width, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for level in self.encoder:
            features = level(features)
            skips.append(features)
        for up, block, skip in zip(self.up, self.decoder, skips[-2::-1], strict=True):
            features = block(up(features) + skip)
        return self.head(features)


def restored_planes(network: Callable[[Tensor], Tensor], counts: Tensor, affected: Tensor) -> Tensor:
    """Each (plane, view, bin) plane goes in over its own maximum. Bins that are not `affected` keep their counts."""
    _, n_views, n_bins = counts.shape
    peaks = counts.amax(dim=(1, 2), keepdim=True)
    inputs = pad(counts / torch.where(peaks > 0, peaks, 1), (0, -n_bins % _SIZE_MULTIPLE, 0, -n_views % _SIZE_MULTIPLE))
    return torch.where(affected, network(inputs[:, None])[:, 0, :n_views, :n_bins] * peaks, counts)

"""The terms of the paper's loss, (1 - SSIM) + MAE, for (plane, view, bin) counts: its equations 1 and 2."""

import torch
from torch import Tensor

_WINDOW_SIGMA, _WINDOW_RADIUS = 1.5, 5


def _window(size: int, like: Tensor) -> Tensor:
    """(place, pixel): a Gaussian window at each place where it fits whole."""
    radius = min(_WINDOW_RADIUS, (size - 1) // 2)
    offsets = torch.arange(size) - torch.arange(radius, size - radius)[:, None]
    weights = torch.exp(-0.5 * (offsets / _WINDOW_SIGMA) ** 2) * (offsets.abs() <= radius)
    return (weights / weights.sum(dim=1, keepdim=True)).to(like)


def ssim(found: Tensor, original: Tensor) -> Tensor:
    """For each plane. The dynamic range L is the original plane's."""
    span = original.amax(dim=(1, 2), keepdim=True) - original.amin(dim=(1, 2), keepdim=True)
    x, y = (each / torch.where(span > 0, span, 1) for each in (found, original))
    rows, columns = (_window(size, x) for size in x.shape[1:])
    mean_x, mean_y, squares, product = rows @ torch.stack([x, y, x * x + y * y, x * y]) @ columns.T
    means, mean_squares = mean_x * mean_y, mean_x**2 + mean_y**2
    brightness = (2 * means + 0.01**2) / (mean_squares + 0.01**2)
    structure = (2 * (product - means) + 0.03**2) / (squares - mean_squares + 0.03**2)
    return (brightness * structure).mean(dim=(1, 2))


def masked_mae(found: Tensor, original: Tensor, affected: Tensor) -> Tensor:
    """For each plane, over its affected bins."""
    return ((found - original).abs() * affected).sum(dim=(1, 2)) / affected.sum(dim=(1, 2)).clamp(min=1)

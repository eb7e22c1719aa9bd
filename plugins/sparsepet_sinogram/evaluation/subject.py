"""A simulated patient with lesions, which can be scanned at any count level."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_sinogram.anatomy import Anatomy

DIAMETERS_MM = (10, 13, 17, 22)
RATIOS = (4.0, 2.0)

_BLUR_MM = 4.0
_NOMINAL_PROMPTS = 1e8


@dataclass(frozen=True, eq=False)
class Subject:
    """`expected` is the noise-free full-ring scan of `phantom`."""

    phantom: api.Phantom
    expected: api.Acquisition
    lesion_share: Tensor | None
    """The share of each bin's prompts that the lesions add, if the subject is to be scanned without them too."""

    @classmethod
    def of(
        cls,
        anatomy: Anatomy,
        geometry: api.SinogramGeometry,
        n_each: int,
        rng: np.random.Generator,
        device: torch.device,
        *,
        paired: bool,
    ) -> Self:
        """With up to `n_each` lesions of each size and ratio. Where room is short, the faint ones go without."""
        healthy = anatomy.phantom(api.fine_grid(geometry), rng)
        diameters_mm = DIAMETERS_MM[::-1] * n_each
        ratios = [ratio for ratio in RATIOS for _ in diameters_mm]
        phantom = api.with_lesions(healthy, rng, diameters_mm * len(RATIOS), ratios)
        expected = api.expected_scan(geometry, phantom, _NOMINAL_PROMPTS, rng, blur_mm=_BLUR_MM, device=device)
        return cls(phantom, expected, _lesion_share(healthy, phantom, expected, device) if paired else None)

    @property
    def factors(self) -> NDArray[np.float32]:
        assert self.expected.factors is not None
        return self.expected.factors

    @staticmethod
    def scale(n_prompts: float) -> float:
        """A count level's factors over those of `expected`."""
        return n_prompts / _NOMINAL_PROMPTS

    def scan(self, n_prompts: float, rng: np.random.Generator) -> api.Acquisition:
        """A full-ring scan. It reconstructs in the phantom's units at every level."""
        scale = self.scale(n_prompts)
        counts = api.draw_counts(replace(self.expected, prompts=self.expected.prompts * scale), rng)
        return replace(counts, factors=self.factors * scale)

    def healthy_prompts(self) -> Tensor:
        """`expected` without the lesions' counts."""
        assert self.lesion_share is not None
        return self.lesion_share.float().neg_().add_(1).mul_(torch.from_numpy(self.expected.prompts))

    def remove_lesion_counts(self, prompts: NDArray[np.float32], rng: np.random.Generator) -> None:
        """Split Poisson counts, in place, so that the scan that they were is what is left plus the lesions' counts."""
        streams, shares = rng.spawn(len(prompts)), self.lesion_share
        assert shares is not None

        def remove(plane: int) -> None:
            counts, share = prompts[plane], shares[plane].float().numpy()
            touched = (counts > 0) & (share > 0)
            counts[touched] -= streams[plane].binomial(counts[touched].astype(np.int64), share[touched])

        api.parallel_map(remove, range(len(prompts)))


def _lesion_share(
    healthy: api.Phantom, phantom: api.Phantom, expected: api.Acquisition, device: torch.device
) -> Tensor:
    geometry, grid = expected.geometry, phantom.grid
    added = api.gaussian_blur(torch.from_numpy(phantom.activity - healthy.activity).to(device), grid, _BLUR_MM)
    counts = api.Projector(geometry, grid, max(geometry.n_views // 8, 1), device).project(added).cpu()
    counts.mul_(torch.as_tensor(expected.factors)).div_(torch.from_numpy(expected.prompts))
    return counts.nan_to_num_(0, 0, 0).clamp_(0, 1).half()

"""One PET scan as sinograms."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.scan_info import ScanInfo


@dataclass(frozen=True, eq=False, kw_only=True)
class Acquisition:
    """Sinograms are (plane, view, bin). The prompts' mean is `factors * (projection + additive)`.

    `factors` holds efficiency, attenuation and the number of ring pairs in a plane. It may describe the full ring
    or be zero on missing lines. `additive` is randoms and scatter, divided by `factors`.
    """

    geometry: SinogramGeometry
    prompts: NDArray[np.float32]
    factors: NDArray[np.float32] | None = None
    additive: NDArray[np.float32] | None = None
    layout: Layout | None = None
    """The layout recorded with the data."""
    crystal_counts: NDArray[np.float64] | None = None
    """(ring, crystal): the events on each crystal, where the source tells them apart."""
    corrections: tuple[str, ...] = ()
    """What `factors` and `additive` are known to hold, in DICOM's CorrectedImage terms."""
    info: ScanInfo = field(default_factory=ScanInfo)

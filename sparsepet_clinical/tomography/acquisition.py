"""One PET scan as sinograms."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.norm import Norm
from sparsepet_clinical.tomography.scan_info import ScanInfo


@dataclass(frozen=True, eq=False)
class TermsOrigin:
    """What a scan's factors and additive term were computed from, and a sample that shows any later change to them."""

    present: NDArray[np.bool_]
    sources: tuple[object, ...]
    sample: bytes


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
    norm: Norm | None = None
    """The one that came with the scan's own files."""
    norm_quantification: float | None = None
    """The `quantification` of a norm that was stored only as `factors`."""
    singles_hz: NDArray[np.float64] | None = None
    """(ring, crystal): the frame's mean singles a second, for dead time."""
    crystal_randoms: NDArray[np.float64] | None = None
    """(ring, crystal): the randoms between two crystals in this frame are the product of their values."""
    mu_maps: tuple[Volume, ...] = ()
    """The patient's map and then any hardware's, from the scan's own files. Their affines are in the scanner's axes."""
    corrections: tuple[str, ...] = ()
    """What `factors` and `additive` are known to hold, in DICOM's CorrectedImage terms."""
    terms_origin: TermsOrigin | None = None
    """Set by `with_detector_terms`."""
    info: ScanInfo = field(default_factory=ScanInfo)

    @property
    def quantification(self) -> float | None:
        """That of its norm, in whichever form it has one."""
        return self.norm.quantification if self.norm else self.norm_quantification

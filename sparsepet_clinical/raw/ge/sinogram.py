"""An RDF sinogram, in STIR's order and with its bins of time of flight summed."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.ge.file import RdfFile
from sparsepet_clinical.raw.ge.geometry import stored_planes
from sparsepet_clinical.raw.ge.header import sinogram_views
from sparsepet_clinical.tomography.geometry import SinogramGeometry


def read_prompts(rdf: RdfFile, geometry: SinogramGeometry) -> NDArray[np.float32]:
    """(plane, view, bin). GE numbers its crystals the other way round, which reverses the views and the bins."""
    planes = stored_planes(geometry)[geometry.first_pairs]
    prompts = np.empty(geometry.shape, np.float32)
    for view, (path, shape) in enumerate(reversed(sinogram_views(rdf, geometry))):
        counts = rdf.values(path, shape, "iu")
        if counts.ndim == 3:
            # The declared shape is (plane, time, bin), but the bytes run (bin, time, plane).
            fits_16_bits = np.iinfo(counts.dtype).max * counts.shape[1] < 2**16
            counts = counts.reshape(counts.shape[::-1]).sum(axis=1, dtype=np.uint16 if fits_16_bits else np.float32).T
        prompts[:, view] = counts[planes, ::-1]
    return prompts

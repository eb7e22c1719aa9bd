"""A PETRIC folder: STIR prompts, with optional multiplicative factors and additive term."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.record import record_lines, recorded_corrections, recorded_layout, with_recorded_crystals
from sparsepet_clinical.raw.stir_geometry import read_geometry
from sparsepet_clinical.raw.stir_sinogram import read_sinogram, write_sinogram
from sparsepet_clinical.raw.study_keys import scan_info, study_lines
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.geometry import SinogramGeometry

PROMPTS, FACTORS, ADDITIVE = "prompts.hs", "mult_factors.hs", "additive_term.hs"

# Small whole numbers become these when their bytes are read in the wrong order or format.
_MISREAD_BELOW, _MISREAD_INTEGER_ABOVE = 1e-30, 1e7


def read_petric(prompts: Header, factors: Header | None, additive: Header | None) -> Acquisition:
    geometry = read_geometry(prompts)
    counts = read_values(prompts, geometry, "counts")
    if not counts.any():
        raise InputError(f"{prompts.data_path.name} holds no counts.")
    weights = read_factors(factors, geometry) if factors else None
    background = None
    if additive is not None:
        background = read_sinogram(additive, geometry)
        if weights is not None and not np.isfinite(background.sum()):
            # The term was divided by the factors, so it has no meaning where they are zero.
            background[weights == 0] = 0
        _checked(additive, background, "values")
    # The record of what is modelled holds only while the files that model it are there.
    absent = (("NORM", "ATTN", "DTIM") if factors is None else ()) + (("SCAT", "RAN") if additive is None else ())
    scan = Acquisition(
        geometry=geometry,
        prompts=counts,
        factors=weights,
        additive=background,
        layout=recorded_layout(prompts, geometry.scanner),
        corrections=tuple(term for term in recorded_corrections(prompts) if term not in absent),
        info=scan_info(prompts),
    )
    return with_recorded_crystals(scan, prompts)


def read_factors(header: Header, like: SinogramGeometry) -> NDArray[np.float32]:
    factors = read_values(header, like, "factors")
    if not factors.any():
        raise InputError(f"{header.data_path.name} is zero everywhere.")
    return factors


def read_values(header: Header, like: SinogramGeometry, what: str) -> NDArray[np.float32]:
    """A sinogram that is finite and not negative."""
    return _checked(header, read_sinogram(header, like), what)


def _checked(header: Header, sinogram: NDArray[np.float32], what: str) -> NDArray[np.float32]:
    lowest, highest = sinogram.min(), sinogram.max()
    if 0 < highest < _MISREAD_BELOW or (header.dtype.kind != "f" and highest > _MISREAD_INTEGER_ABOVE):
        raise header.error(f"makes the largest of its {what} {highest:.2g}. Check its byte order and number format.")
    if lowest >= 0 and np.isfinite(highest):
        return sinogram
    n_undefined = np.count_nonzero(~np.isfinite(sinogram))
    fault = (
        f"NaN or infinite {what} in {n_undefined:,}" if n_undefined else f"negative {what} in {(sinogram < 0).sum():,}"
    )
    raise InputError(
        f"{header.data_path.name} holds {fault} of its bins. It must be finite and not negative: "
        "export it again, with no correction subtracted."
    )


def write_petric(acquisition: Acquisition, folder: Path) -> None:
    """Write the scan into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    study = study_lines(acquisition.info)
    record = record_lines(acquisition)
    write_sinogram(folder / PROMPTS, acquisition.geometry, acquisition.prompts, study + record)
    for name, sinogram in ((FACTORS, acquisition.factors), (ADDITIVE, acquisition.additive)):
        if sinogram is not None:
            write_sinogram(folder / name, acquisition.geometry, sinogram, study)

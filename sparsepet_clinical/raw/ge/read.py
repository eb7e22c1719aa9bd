"""An RDF emission scan as an Acquisition."""

from sparsepet_clinical.raw.ge.file import open_rdf
from sparsepet_clinical.raw.ge.header import RdfKind, read_header
from sparsepet_clinical.raw.ge.singles import singles_and_randoms
from sparsepet_clinical.raw.ge.sinogram import read_prompts
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.time_window import windowed
from sparsepet_clinical.tomography.acquisition import Acquisition


def read_rdf(payload: Payload, window_s: tuple[float, float] | None = None) -> Acquisition:
    """List mode or a sinogram. `window_s` is [start, stop) from the start of a list."""
    with open_rdf(payload) as rdf:
        header = read_header(rdf)
        if header.kind not in (RdfKind.LIST, RdfKind.SINOGRAM):
            raise rdf.error(f"is a GE {header.kind.value}, not an emission scan.")
        if header.kind is RdfKind.SINOGRAM and window_s:
            raise rdf.error("is a sinogram, which has no times. A time window needs list mode.")
        info = windowed(header.info, window_s)
        singles_hz, crystal_randoms = singles_and_randoms(rdf, header, window_s or (0, info.duration_s or 0))
        if header.kind is RdfKind.LIST:
            from sparsepet_clinical.raw.ge.listmode import bin_list  # It loads numba.

            prompts, crystal_counts = bin_list(rdf, header, window_s)
        else:
            prompts, crystal_counts = read_prompts(rdf, header.geometry), None
        if not (prompts if crystal_counts is None else crystal_counts).any():
            raise rdf.error("holds no prompts in that time window." if window_s else "holds no prompts.")
    return Acquisition(
        geometry=header.geometry,
        prompts=prompts,
        crystal_counts=crystal_counts,
        singles_hz=singles_hz,
        crystal_randoms=crystal_randoms,
        info=info,
    )

"""Each crystal's singles rate, and the randoms that follow from it."""

import math

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.ge.file import RdfFile
from sparsepet_clinical.raw.ge.header import RdfHeader, RdfKind

Crystals = NDArray[np.float64]

_MAX_WINDOW_NS = 100


def singles_and_randoms(
    rdf: RdfFile, header: RdfHeader, window_s: tuple[float, float]
) -> tuple[Crystals, Crystals] | tuple[None, None]:
    """An Acquisition's `singles_hz` and `crystal_randoms`, for a stretch of the frame. None if it has no singles.

    Two crystals have W s1(t) s2(t) randoms a second, where W is the whole coincidence window.
    """
    n_samples = rdf.integer("SinglesHeader/numValidSamples", 0)
    if not n_samples:
        return None, None
    edges_s = _sample_edges_s(rdf, header, n_samples)
    lengths_s, used_s = np.diff(edges_s), np.diff(edges_s.clip(*window_s))
    if not used_s.any():
        raise rdf.error(f"has singles for its first {edges_s[-1]:g} s only. Choose an earlier time window.")
    shape = (header.scanner.n_rings, header.scanner.n_crystals)
    mean_hz, mean_square = np.zeros(shape), 0.0
    for sample in np.flatnonzero(used_s):
        rates_hz = rdf.values(f"Singles/CrystalSingles/sample{sample + 1}", shape, "iu")[:, ::-1] / lengths_s[sample]
        share = used_s[sample] / used_s.sum()
        mean_hz += share * rates_hz
        mean_square += share * rates_hz.sum() ** 2
    if not mean_hz.any():
        return None, None
    # Randoms go with the mean of the squared rate. A list's samples show how the rate changed; a sinogram's decays.
    unevenness = mean_square / mean_hz.sum() ** 2
    if len(lengths_s) == 1 and header.info.half_life_s:
        half_decay = math.log(2) / header.info.half_life_s * lengths_s[0] / 2
        unevenness = half_decay / math.tanh(half_decay)
    return mean_hz, mean_hz * math.sqrt(_coincidence_window_s(rdf) * (window_s[1] - window_s[0]) * unevenness)


def _sample_edges_s(rdf: RdfFile, header: RdfHeader, n_samples: int) -> NDArray[np.float64]:
    """A list has a sample for each second, and a sinogram one for its frame."""
    duration_s = header.info.duration_s or 0
    if header.kind is RdfKind.SINOGRAM and n_samples == 1:
        return np.array([0, duration_s])
    if n_samples < 1 or abs(n_samples - duration_s) > 2 + 0.01 * duration_s:
        raise rdf.error(f"has {n_samples} samples of singles for {duration_s:g} s, not one a second. Export it again.")
    # A sliver of a last second would give a wild rate if its sample were in fact a whole one.
    n_used = min(n_samples, max(math.floor(duration_s), 1))
    return np.minimum(np.arange(n_used + 1.0), duration_s)


def _coincidence_window_s(rdf: RdfFile) -> float:
    group = "AcqParameters/EDCATParameters"
    n_steps = 1 + sum(abs(rdf.integer(f"{group}/{side}CoincidenceWindow")) for side in ("pos", "neg"))
    window_ns = n_steps * rdf.number(f"{group}/coincTimingPrecision")
    if not 0 < window_ns <= _MAX_WINDOW_NS:
        raise rdf.error(f"gives a coincidence window of {window_ns:g} ns, which no scanner has. Export it again.")
    return window_ns * 1e-9

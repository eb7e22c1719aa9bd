"""Siemens mMR lists, sinograms and norms, written from given counts. Each writer returns its header's path.

The headers are in Siemens' dialect, and the data lies beside each under its name without `.hdr`.
"""

from datetime import datetime

import numpy as np

from sparsepet_clinical.tomography.geometry import GEOMETRIES
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

SPAN_1, SPAN_11 = GEOMETRIES["mmr-span1"], GEOMETRIES["mmr"]
PLANE_SIZE = 252 * 344
PROMPT, TIME = 1 << 30, 1 << 31
INFO = ScanInfo(
    position=PatientPosition.HFS,
    start=datetime(2024, 5, 6, 10, 0),
    duration_s=10,
    radionuclide="F-18",
    half_life_s=6586.2,
    branching_fraction=0.97,
    tracer="FDG",
    injected_bq=2e8,
    injection=datetime(2024, 5, 6, 9, 0),
    vendor="Siemens",
    bed_mm=0,
    energy_window_kev=(430, 610),
    in_utc=True,
)


def random_addresses(n, rng, present=None):
    """Span-1 addresses, spread evenly over the lines between real crystals. `present` then drops some."""
    real = SPAN_1.scanner.real_crystals[0]
    first, second = SPAN_1.crystal_pairs()
    lines = rng.choice(np.flatnonzero(real[first] & real[second]), n)
    addresses = rng.integers(SPAN_1.n_planes, size=n) * PLANE_SIZE + lines
    return addresses if present is None else addresses[np.logical_and(*(present[end] for end in ends_of(addresses)))]


def addresses_of(counts, rng):
    """An address for each count of a span-11 sinogram, on one of its plane's ring pairs at random."""
    bins = np.flatnonzero(counts)
    planes, lines = np.divmod(np.repeat(bins, counts.flat[bins].astype(int)), PLANE_SIZE)
    pairs = SPAN_11.first_pairs[planes] + rng.integers(SPAN_11.pairs_per_plane[planes].astype(int))
    return SPAN_1.plane_of_rings[SPAN_11.ring_pairs[1:]][pairs] * PLANE_SIZE + lines


def ends_of(addresses):
    """The (rings, crystals) of the first ends, and those of the second."""
    planes, lines = np.divmod(addresses, PLANE_SIZE)
    ends = zip(SPAN_1.ring_pairs[1:], SPAN_1.crystal_pairs(), strict=True)
    return [(rings[planes], crystals.ravel()[lines]) for rings, crystals in ends]


def bins_of(addresses):
    """Flat indices into the span-11 sinogram."""
    (first, _), (second, _) = ends_of(addresses)
    return SPAN_11.plane_of_rings[first, second] * PLANE_SIZE + addresses % PLANE_SIZE


def singles_tags(bucket_hz):
    return 0xA0000000 + (np.arange(224) << 19) + np.broadcast_to(bucket_hz, 224).astype(int) // 8


def list_words(prompts, delayeds=(), *, duration_s=10, bucket_hz=None, seed=0):
    """The addresses at random times, with a time tag each ms and any singles every 2 s.

    `bucket_hz` is one rate, 224 of them, or a function from the time in s to either.
    """
    events = np.concatenate([np.add(prompts, PROMPT), delayeds])
    n_ms = round(1000 * duration_s)
    words, times = [TIME + np.arange(n_ms)], [np.arange(n_ms)]
    for poll_ms in range(min(1000, n_ms - 1), n_ms, 2000) if bucket_hz is not None else ():
        words.append(singles_tags(bucket_hz(poll_ms / 1000) if callable(bucket_hz) else bucket_hz))
        times.append(np.full(224, poll_ms))
    times.append(np.random.default_rng(seed).uniform(0, n_ms, len(events)))
    return np.concatenate([*words, events]).astype("<u4")[np.argsort(np.concatenate(times), kind="stable")]


def write_list(path, prompts, delayeds=(), *, info=INFO, bucket_hz=None):
    """`prompts` and `delayeds` are span-1 addresses, as `random_addresses` and `addresses_of` give."""
    return write_words(path, list_words(prompts, delayeds, duration_s=info.duration_s, bucket_hz=bucket_hz), info)


def write_words(path, words, info=INFO):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.asarray(words, "<u4").tofile(path)
    return write_list_header(path, info)


def write_list_header(path, info=INFO):
    entries = _study(info) | {
        "data format": "CoincidenceList",
        "!data offset in bytes": 0,
        "PET scanner type": "cylindrical",
        "%total listmode word counts": path.stat().st_size // 4,
        "%LM event and tag words format (bits)": 32,
        "%timing tagwords interval (msec)": 1,
        "%singles scale factor": 8,
        "%number of projections": 344,
        "%number of views": 252,
    }
    return _write_header(path, "PETLINK bin address", entries | _sampling(SPAN_1))


def write_sinogram(path, prompts, delayeds=None, *, span=11, info=INFO, bucket_hz=None):
    """From span-1 addresses, as `write_list`. The file is sparse, so even span 1 takes little time or disk."""
    geometry = {1: SPAN_1, 11: SPAN_11}[span]
    kinds = {"prompts": prompts} | ({} if delayeds is None else {"randoms": delayeds})
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = np.memmap(path, "<i2", "w+", shape=(len(kinds), geometry.n_planes * PLANE_SIZE))
    entries = _study(info) | _sampling(geometry)
    entries |= {
        "%compression": "off",
        "image data byte order": "LITTLEENDIAN",
        "number format": "signed integer",
        "!number of bytes per pixel": 2,
        "applied corrections": "",
        "%method of random correction": "none",
        "%GIM loss fraction": 1,
        "%PDR loss fraction": 1,
        "!total number of data sets": 1,
        "number of scan data types": len(kinds),
    }
    entries |= {f"matrix size [{axis}]": geometry.shape[-axis] for axis in (1, 2, 3)}
    for index, (kind, addresses) in enumerate(kinds.items()):
        bins, counts = np.unique(addresses if span == 1 else bins_of(addresses), return_counts=True)
        stored[index, bins] = counts
        entries |= {
            f"scan data type description [{index + 1}]": kind,
            f"data offset in bytes [{index + 1}]": index * stored[0].nbytes,
            f"total {kind}": len(addresses),
        }
    if bucket_hz is not None:
        entries |= {f"%bucket singles rate [{n + 1}]": rate for n, rate in enumerate(np.broadcast_to(bucket_hz, 224))}
    return _write_header(path, "sinogram subheader", entries)


def write_norm(path, efficiencies=1.0, *, acquired=datetime(2024, 5, 6, 7, 0), quantification=2e7, paralysing=-1e-6):
    """`efficiencies` is one value or (ring, crystal), in our numbering. All geometric factors are 1."""
    crystals = np.roll(np.broadcast_to(efficiencies, (64, 504)), -1, axis=1)
    parts = [np.ones(127 * 344 + 344 * 9), crystals.ravel(), np.ones(837), np.full(64, paralysing), np.zeros(73)]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.concatenate([*parts, np.ones(837)]).astype("<f4").tofile(path)
    entries = _moment("study", acquired) | {"%scanner quantification factor (Bq*s/ECAT counts)": quantification}
    return _write_header(path, "normalization header", entries)


def _moment(event, moment):
    return {
        f"%{event} date (yyyy:mm:dd)": moment and f"{moment:%Y:%m:%d}",
        f"%{event} time (hh:mm:ss GMT+00:00)": moment and f"{moment:%H:%M:%S}",
    }


def _study(info):
    return {
        **_moment("study", info.start),
        **_moment("tracer injection", info.injection),
        "isotope name": info.radionuclide,
        "isotope gamma halflife (sec)": info.half_life_s,
        "isotope branching factor": info.branching_fraction,
        "radiopharmaceutical": info.tracer,
        "tracer activity at time of injection (Bq)": info.injected_bq or 0,
        "%patient orientation": info.position,
        "PET data type": "Emission",
        "horizontal bed translation": "stepped",
        "start horizontal bed position (mm)": info.bed_mm,
        "end horizontal bed position (mm)": info.bed_mm,
        "%number of horizontal bed offsets": info.n_beds,
        "number of energy windows": 1,
        "%energy window lower level (keV) [1]": 430,
        "%energy window upper level (keV) [1]": 610,
        "image duration (sec)": info.duration_s,
    }


def _sampling(geometry):
    sizes = ",".join(str(planes.stop - planes.start) for planes in geometry.segment_planes)
    return {
        "number of rings": 64,
        "%axial compression": 1 if geometry is SPAN_1 else 11,
        "%maximum ring difference": 60,
        "%number of segments": len(geometry.segments),
        "%segment table": f"{{{sizes}}}",
    }


def _write_header(path, name_space, entries):
    opening = {
        "!INTERFILE": "",
        "!originating system": 2008,
        "%SMS-MI header name space": name_space,
        "%SMS-MI version number": 3.4,
        "name of data file": path.name,
        "!type of data": "PET",
    }
    header = path.with_name(f"{path.name}.hdr")
    header.write_text("".join(f"{key}:={value}\n" for key, value in (opening | entries).items() if value is not None))
    return header

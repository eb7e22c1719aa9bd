"""GE RDF9 files written from the public description of the format, sharing no code with the reader.

Arrays come in the product's order: sinograms (plane, view, bin), crystals (ring, crystal). A geometry must have GE's
segments, `spanned_segments(2, n_rings - 1)`, every view and an odd number of bins.
"""

import math
from datetime import UTC, datetime

import h5py
import numpy as np

from sparsepet_clinical.tomography.geometry import SinogramGeometry, spanned_segments
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from sparsepet_clinical.tomography.scanner import SIGNA, Scanner

INFO = ScanInfo(
    position=PatientPosition.HFS,
    start=datetime(2024, 5, 6, 10, 30),
    duration_s=10.0,
    radionuclide="18F",
    half_life_s=6586.2,
    branching_fraction=0.967,
    bed_mm=0.0,
    energy_window_kev=(425.0, 650.0),
)
WINDOW_S = 351 * 13.02e-12
GEOMETRIC_UNIT = 2.2110049e-4
FIRST_MS = 65_000


def ge_geometry(n_rings=4, n_crystals=32, n_bins=21, name="Small GE", radius_mm=100.0):
    scanner = Scanner(
        name=name, n_rings=n_rings, n_crystals=n_crystals, inner_radius_mm=radius_mm, ring_pitch_mm=5.5, block=(1, 4)
    )
    return SinogramGeometry(scanner, spanned_segments(2, n_rings - 1), n_crystals // 2, n_bins)


def _ge_planes(geometry):
    """The product's planes in GE's order of segments: 0, +1, -1, ..."""
    stacks = sorted(
        zip(geometry.segments, geometry.segment_planes, strict=True), key=lambda s: (s[0].nearest, -s[0][0])
    )
    return np.concatenate([np.arange(planes.start, planes.stop) for _, planes in stacks])


def _epoch(moment):
    return int(moment.replace(tzinfo=UTC).timestamp())


def _write_header(file, geometry, info, is_list, scan_start=None):
    scanner = geometry.scanner
    name = "SIGNA PET/MR" if scanner.name == SIGNA.name else scanner.name
    position, (low_kev, high_kev) = info.position or "HFS", info.energy_window_kev or INFO.energy_window_kev
    start = _epoch(info.start) if info.start else 0
    texts = {"manufacturer": "GE MEDICAL SYSTEMS", "scannerDesc": name, "radionuclideName": info.radionuclide or " "}
    for key, text in texts.items():
        file[f"HeaderData/ExamData/{key}"] = np.bytes_(text)
    whole = {
        "RDFConfiguration/fileVersion/majorVersion": 9,
        "RDFConfiguration/isListFile": is_list,
        "AcqParameters/EDCATParameters/lower_energy_limit": low_kev,
        "AcqParameters/EDCATParameters/upper_energy_limit": high_kev,
        "AcqParameters/LandmarkParameters/patientEntry": position.startswith("FF"),
        "AcqParameters/LandmarkParameters/patientPosition": position.endswith("P"),
        "AcqStats/scanStartTime": _epoch(scan_start) if scan_start else start,
        "AcqStats/frameStartTime": start,
        "AcqStats/frameDuration": round(1000 * (info.duration_s or 0)),
        "Sorter/numTOF_bins": 1,
    }
    for axis, n, block in zip(("axial", "radial"), (scanner.n_rings, scanner.n_crystals), scanner.block, strict=True):
        n_blocks = n // block if axis == "axial" else math.gcd(n // block, 4)
        sizes = {"CrystalsPerBlock": block, "BlocksPerModule": n_blocks, "ModulesPerSystem": n // block // n_blocks}
        for key, size in (sizes | {"BlocksPerUnit": n_blocks, "UnitsPerModule": 1}).items():
            whole[f"SystemGeometry/{axis}{key}"] = size
    signed = {
        "AcqParameters/EDCATParameters/posCoincidenceWindow": 175,
        "AcqParameters/EDCATParameters/negCoincidenceWindow": 175,
        "AcqParameters/LandmarkParameters/absTableLongitude": round(10 * (info.bed_mm or 0)),
        "AcqParameters/LandmarkParameters/tableElevation": 0,
    }
    real = {
        "ExamData/halfLife": info.half_life_s or 0,
        "ExamData/positronFraction": info.branching_fraction or 0,
        "SystemGeometry/effectiveRingDiameter": 2 * scanner.radius_mm,
        "SystemGeometry/detectorAxialSize": scanner.n_rings * scanner.ring_pitch_mm,
        "SystemGeometry/transaxial_crystal_0_offset": scanner.view_offset_deg,
        "SystemGeometry/timingResolutionInPico": 0,
        "AcqParameters/EDCATParameters/coincTimingPrecision": 0.01302,
    }
    for dtype, values in (("<u4", whole), ("<i4", signed), ("<f4", real)):
        for key, value in values.items():
            file[f"HeaderData/{key}"] = np.array([value], dtype)


def _put(file, values):
    for key, value in values.items():
        file.pop(f"HeaderData/{key}", None)
        file[f"HeaderData/{key}"] = np.array([value], "<u4")


def _write_singles(file, samples):
    _put(file, {"SinglesHeader/numValidSamples": len(samples)})
    for number, sample in enumerate(samples, start=1):
        file[f"Singles/CrystalSingles/sample{number}"] = np.asarray(sample)[:, ::-1].astype("<u4")


def singles_for(crystal_randoms, info=INFO):
    """The frame's total singles that give two crystals the product of their `crystal_randoms`, decay apart."""
    return np.rint(crystal_randoms * math.sqrt(info.duration_s / WINDOW_S))


def coincidence_records(high, low, delta_time=0):
    """(event, word). `high` and `low` are each (GE's crystal numbers, rings)."""
    first = np.broadcast_to(0b101 | (np.asarray(delta_time) & 0x1FF) << 7, np.shape(high[0]))
    return np.stack([first, *(np.asarray(number) << 6 | ring for number, ring in (high, low))], axis=-1).astype("<u2")


def time_records(elapsed_ms):
    ms = FIRST_MS + np.asarray(elapsed_ms)
    return np.stack([np.ones_like(ms), ms & 0xFFFF, ms >> 16], axis=-1).astype("<u2")


def list_records(geometry, counts, duration_s, *, present=None, tick_ms=10, seed=0):
    """(record, word): the counts in a random order, evenly in time. They use only crystals that are `present`."""
    rng, n = np.random.default_rng(seed), geometry.scanner.n_crystals
    filled = np.flatnonzero(counts)
    events = rng.permutation(np.repeat(filled, counts.ravel()[filled].astype(np.intp)))
    plane, view, radial = np.unravel_index(events, geometry.shape)
    ge_view, step = n // 2 - 1 - view, geometry.n_bins // 2 - radial
    a, b = (ge_view - step // 2) % n, (ge_view + (step + 1) // 2 + n // 2) % n

    pairs, starts, n_pairs = (
        geometry.ring_pairs,
        geometry.first_pairs[plane],
        geometry.pairs_per_plane.astype(int)[plane],
    )
    choice = rng.integers(0, n_pairs)
    if present is not None:
        lost = ~(present[pairs.second[starts + choice], n - 1 - a] & present[pairs.first[starts + choice], n - 1 - b])
        choice = (choice + lost) % n_pairs
    ends = np.array([(a, pairs.second[starts + choice]), (b, pairs.first[starts + choice])])
    high, low = np.where(rng.random(len(events)) < 0.5, ends, ends[::-1])
    records = coincidence_records(high, low, rng.integers(-150, 151, len(events)))
    # It ends on a time mark, since STIR does not read a list's last record.
    ticks = np.append(np.arange(0, round(1000 * duration_s), tick_ms), round(1000 * duration_s))
    return np.insert(records, ticks * len(records) // ticks[-1], time_records(ticks), axis=0)


def write_list(path, geometry, counts=None, *, info=INFO, singles=None, records=None, scan_start=None, **options):
    """A list of whole `counts`, or of `records`. `singles` are the frame's totals, or (second, ring, crystal)."""
    if records is None:
        records = list_records(geometry, counts, info.duration_s, **options)
    with h5py.File(path, "w") as file:
        _write_header(file, geometry, info, True, scan_start)
        header = {
            "ListHeader/isListCompressed": 0,
            "ListHeader/firstTmAbsTimeStamp": FIRST_MS,
            "ListHeader/lastTmAbsTimeStamp": (FIRST_MS + round(1000 * info.duration_s)) % 2**32,
            "Sorter/dimension1Size": geometry.n_bins,
        }
        _put(file, header)
        if singles is not None and np.ndim(singles) == 2:
            shares = np.minimum(np.arange(math.ceil(info.duration_s) + 1) / info.duration_s, 1)
            singles = np.diff(np.rint(shares[:, None, None] * singles), axis=0)
        _write_singles(file, [] if singles is None else singles)
        file["ListData/listData"] = np.frombuffer(bytes(records), np.uint8)
    return path


def write_sinogram(path, geometry, counts, *, info=INFO, singles=None, n_tof=1, scan_start=None):
    """Whole `counts`, dealt out over `n_tof` bins of time of flight. With 1 the sinogram has none."""
    planes = _ge_planes(geometry)
    with h5py.File(path, "w") as file:
        _write_header(file, geometry, info, False, scan_start)
        header = {
            "Sorter/dimension2Size": geometry.n_bins,
            "Sorter/numTOF_bins": n_tof,
            "Sorter/Segment2/compDataSegSize": 0,
            "AcqStats/totalPrompts": counts.sum(dtype=float),
        }
        _put(file, header)
        _write_singles(file, [] if singles is None else [singles])
        for view in range(geometry.n_views):
            values = counts[planes, -1 - view, ::-1].astype(np.int32)
            if n_tof == 1:
                assert values.max() < 2**16
                file[f"SegmentData/Segment2/3D_Sinogram/view{view + 1}"] = values.astype("<u2")
                continue
            dealt = (values.T[:, None] + np.roll(np.arange(n_tof, dtype=np.int32), view)[:, None]) // n_tof
            assert dealt.max() < 2**8
            # The bytes run (bin, time, plane), though the shape says (plane, time, bin).
            stored = np.ascontiguousarray(dealt, np.uint8).reshape(dealt.shape[::-1])
            file[f"SegmentData/Segment2/3D_TOF_Sinogram/view{view + 1}"] = stored
    return path


def write_norm(path, geometry, efficiencies=None, *, geometric=1.0, acquired=datetime(2024, 5, 1, 7)):
    """Without `efficiencies` it is a file of geometric factors alone, and with `geometric=None` it lacks those.

    `geometric` holds efficiencies for GE's first 16 views, which are the product's last 16 and repeat from there:
    (plane, 16, bin), (16, bin) or one number. The file rounds them to about 1 part in 4,500.
    """
    with h5py.File(path, "w") as file:
        _write_header(file, geometry, ScanInfo(start=acquired), False)
        by_plane = np.ndim(geometric) == 3
        _put(file, {"Sorter/dimension1Size": geometry.n_bins, "Sorter/Segment4/dimension3Size": 16 if by_plane else 1})
        if efficiencies is not None:
            factors = np.divide(1, efficiencies, out=np.zeros(efficiencies.shape), where=efficiencies > 0)[:, ::-1]
            file["3DCrystalEfficiency/crystalEfficiency"] = np.hstack([factors, np.full_like(factors, 7)]).astype("<f4")
        if geometric is not None:
            values = geometric if by_plane else np.broadcast_to(geometric, (1, 16, geometry.n_bins))
            stored = np.rint(1 / (values[:, ::-1, ::-1] * GEOMETRIC_UNIT)).astype("<u4")
            slices = stored[_ge_planes(geometry)].swapaxes(0, 1) if by_plane else stored
            for number, values in enumerate(slices, start=1):
                file[f"SegmentData/Segment4/3D_Norm_Correction/slice{number}"] = values
    return path

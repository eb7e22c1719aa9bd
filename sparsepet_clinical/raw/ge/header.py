"""What an RDF file is, and whether it can be read, from its header alone."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import TYPE_CHECKING

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.geometry import read_geometry
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from sparsepet_clinical.tomography.scanner import Scanner

if TYPE_CHECKING:
    from sparsepet_clinical.raw.ge.file import RdfFile

LIST_DATA = "ListData/listData"
CRYSTAL_FACTORS = "3DCrystalEfficiency/crystalEfficiency"
GEOMETRIC_SLICE = "SegmentData/Segment4/3D_Norm_Correction/slice"
MAX_DURATION_S = 86_400

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_MANUFACTURER = "GE MEDICAL SYSTEMS"
_VIEWS = "SegmentData/Segment2"
_POSITIONS = {
    (0, 0): PatientPosition.HFS,
    (0, 1): PatientPosition.HFP,
    (1, 0): PatientPosition.FFS,
    (1, 1): PatientPosition.FFP,
}


class RdfKind(Enum):
    LIST = "list mode"
    SINOGRAM = "sinogram"
    NORM = "norm"
    GEOMETRIC = "geometric calibration"


@dataclass(frozen=True)
class RdfHeader:
    """A norm's `info` holds only when it was measured."""

    kind: RdfKind
    geometry: SinogramGeometry
    info: ScanInfo

    @property
    def scanner(self) -> Scanner:
        return self.geometry.scanner


def is_rdf(payload: Payload) -> bool:
    """Whether it is GE's HDF5, or HDF5 too damaged to tell, which `describe_rdf` then explains."""
    with payload.open() as stream:
        if stream.read(len(_HDF5_MAGIC)) != _HDF5_MAGIC:
            return False
    from sparsepet_clinical.raw.ge.file import open_rdf

    try:
        with open_rdf(payload) as rdf:
            return rdf.text("ExamData/manufacturer") == _MANUFACTURER
    except InputError:
        return True


def describe_rdf(payload: Payload) -> RdfHeader:
    from sparsepet_clinical.raw.ge.file import open_rdf

    with payload.open() as stream:
        if stream.read(len(_HDF5_MAGIC)) != _HDF5_MAGIC:
            raise InputError(
                f"{payload.path.name} is not HDF5, so it is RDF 8 or older, or no RDF file. Only RDF 9 is read: "
                "convert it to a STIR sinogram with GE's toolbox."
            )
    with open_rdf(payload) as rdf:
        return read_header(rdf)


def read_header(rdf: "RdfFile") -> RdfHeader:
    if rdf.text("ExamData/manufacturer") != _MANUFACTURER:
        raise rdf.error("is HDF5, but not a GE raw data file.")
    if (version := rdf.integer("RDFConfiguration/fileVersion/majorVersion")) != 9:
        raise rdf.error(f"is RDF {version}. Only RDF 9 is read: convert it to a STIR sinogram with GE's toolbox.")
    kind = _kind(rdf)
    if kind is RdfKind.LIST and rdf.integer("ListHeader/isListCompressed"):
        raise rdf.error("is list mode in GE's own compression. Decompress it on the scanner, and export it again.")
    if kind is RdfKind.SINOGRAM and rdf.integer("Sorter/Segment2/compDataSegSize"):
        raise rdf.error(
            "is a sinogram in GE's own compression. Decompress it on the scanner with rdfDecomp, "
            "or export uncompressed list mode."
        )
    bins_key = "Sorter/dimension2Size" if kind is RdfKind.SINOGRAM else "Sorter/dimension1Size"
    geometry = read_geometry(rdf, bins_key, is_list=kind is RdfKind.LIST)
    if kind in (RdfKind.NORM, RdfKind.GEOMETRIC):
        return RdfHeader(kind, geometry, ScanInfo(start=_start(rdf), in_utc=True, vendor="GE"))
    if kind is RdfKind.LIST:
        found = rdf.dataset(LIST_DATA, "iu")
        if len(found.shape) != 1 or found.dtype.itemsize != 1 or not found.size:
            raise rdf.error(f"holds no stream of bytes in {LIST_DATA}. Export it again.")
    else:
        for path, shape in sinogram_views(rdf, geometry):
            rdf.shaped(path, shape, "iu")
    return RdfHeader(kind, geometry, _scan_info(rdf, kind))


def sinogram_views(rdf: "RdfFile", geometry: SinogramGeometry) -> list[tuple[str, tuple[int | None, ...]]]:
    """Each of GE's views: its path, and the shape that it declares."""
    with_tof = rdf.has(f"{_VIEWS}/3D_TOF_Sinogram/view1")
    stem = f"{_VIEWS}/3D_TOF_Sinogram/view" if with_tof else f"{_VIEWS}/3D_Sinogram/view"
    if rdf.has(f"{stem}{geometry.n_views + 1}"):
        raise rdf.error(f"holds more than the {geometry.n_views} views that its crystals make.")
    shape = (geometry.n_planes, None, geometry.n_bins) if with_tof else (geometry.n_planes, geometry.n_bins)
    return [(f"{stem}{view + 1}", shape) for view in range(geometry.n_views)]


def _kind(rdf: "RdfFile") -> RdfKind:
    if rdf.integer("RDFConfiguration/isListFile"):
        return RdfKind.LIST
    marks = {RdfKind.SINOGRAM: _VIEWS, RdfKind.NORM: CRYSTAL_FACTORS, RdfKind.GEOMETRIC: f"{GEOMETRIC_SLICE}1"}
    for kind, path in marks.items():
        if rdf.has(path):
            return kind
    raise rdf.error("is an RDF file that holds no list mode, sinogram, norm or geometric calibration.")


def _start(rdf: "RdfFile") -> datetime | None:
    seconds = rdf.integer("AcqStats/frameStartTime", 0)
    return datetime(1970, 1, 1) + timedelta(seconds=seconds) if 0 < seconds < 2**32 else None


def _duration_s(rdf: "RdfFile", kind: RdfKind) -> float:
    """A list lasts from its first time mark to its last, since all of its events are counted."""
    duration_ms = rdf.integer("AcqStats/frameDuration")
    if kind is RdfKind.LIST and (last_ms := rdf.integer("ListHeader/lastTmAbsTimeStamp", 0)):
        duration_ms = (last_ms - rdf.integer("ListHeader/firstTmAbsTimeStamp")) % 2**32
    if not 0 < duration_ms <= 1000 * MAX_DURATION_S:
        raise rdf.error(f"lasts {duration_ms / 1000:g} s by its header, but must last up to {MAX_DURATION_S:,} s.")
    return duration_ms / 1000


def _scan_info(rdf: "RdfFile", kind: RdfKind) -> ScanInfo:
    landmark, window = "AcqParameters/LandmarkParameters", "AcqParameters/EDCATParameters"
    entry, rotation = rdf.integer(f"{landmark}/patientEntry"), rdf.integer(f"{landmark}/patientPosition")
    if (entry, rotation) not in _POSITIONS:
        raise rdf.error(f"gives the patient's entry as {entry} and position as {rotation}: only supine and prone work.")
    low_kev, high_kev = (rdf.number(f"{window}/{end}_energy_limit", 0) for end in ("lower", "upper"))
    half_life_s, branching = rdf.number("ExamData/halfLife", 0), rdf.number("ExamData/positronFraction", 0)
    return ScanInfo(
        position=_POSITIONS[entry, rotation],
        start=_start(rdf),
        in_utc=True,
        duration_s=_duration_s(rdf, kind),
        radionuclide=rdf.text("ExamData/radionuclideName") or None,
        half_life_s=half_life_s if half_life_s > 0 else None,
        branching_fraction=branching if 0 < branching <= 1 else None,
        vendor="GE",
        bed_mm=rdf.integer(f"{landmark}/absTableLongitude") / 10,
        energy_window_kev=(low_kev, high_kev) if 0 < low_kev < high_kev else None,
    )

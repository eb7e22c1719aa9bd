"""The headers that make up one scan, and how they are told apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header, is_interfile, read_header
from sparsepet_clinical.raw.mmr_listmode import check_listmode
from sparsepet_clinical.raw.mmr_norm import NORM_BYTES
from sparsepet_clinical.raw.petric import ADDITIVE, FACTORS
from sparsepet_clinical.raw.record import check_record_version
from sparsepet_clinical.raw.stir_sinogram import check_sinogram
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.tomography.scanner import MMR


class Part(Enum):
    """What a header describes."""

    STIR_PROMPTS = auto()
    FACTORS = auto()
    ADDITIVE = auto()
    LIST_MODE = auto()
    NORM = auto()
    SIEMENS_SINOGRAM = auto()


COMPANIONS = {
    Part.STIR_PROMPTS: (Part.FACTORS, Part.ADDITIVE),
    Part.LIST_MODE: (Part.NORM,),
    Part.SIEMENS_SINOGRAM: (),
}
"""The parts that hold emission data, and the parts that correct each."""


def part_of(path: Path) -> Part | None:
    """None for a file that is no raw header. A damaged `.hs` file is one, so that its faults are reported."""
    if named := {FACTORS: Part.FACTORS, ADDITIVE: Part.ADDITIVE}.get(path.name.lower()):
        return named
    is_stir = path.suffix.lower() == ".hs" and not path.name.startswith("._")
    if not is_interfile(path):
        return Part.STIR_PROMPTS if is_stir else None
    header = read_header(path)
    name_space = header.word("SMS-MI header name space")
    for text, part in (
        ("petlink", Part.LIST_MODE),
        ("normalization", Part.NORM),
        ("sinogram", Part.SIEMENS_SINOGRAM),
    ):
        if name_space.startswith(text):
            return part
    is_sinogram = is_stir or header.word("matrix axis label [4]") == "segment"
    return Part.STIR_PROMPTS if is_sinogram and header.word("PET data type") in ("", "emission") else None


@dataclass(frozen=True)
class RawSet:
    """An emission header and the headers that correct it."""

    part: Part
    emission: Header
    companions: dict[Part, Header]

    @property
    def files(self) -> tuple[Path, ...]:
        headers = (self.emission, *self.companions.values())
        return tuple(path for header in headers for path in (header.path, header.data_path))

    def check(self) -> str:
        """Refuse what the headers and file sizes show to be wrong, and return the scanner's name."""
        check_record_version(self.emission)
        scan_info(self.emission)
        if self.part is Part.SIEMENS_SINOGRAM:
            raise self.emission.error("is a Siemens sinogram, which is not supported. Export the scan as list mode.")
        if self.part is Part.LIST_MODE:
            check_listmode(self.emission)
            for norm in self.companions.values():
                norm.check_size(NORM_BYTES)
            return MMR.name
        geometry = check_sinogram(self.emission)
        for header in self.companions.values():
            check_sinogram(header, geometry)
        return geometry.scanner.name


def open_raw_set(files: Sequence[Path]) -> RawSet:
    """The one scan that `files` hold, checked."""
    parts = {path: part for path in files if (part := part_of(path))}
    emissions = [path for path, part in parts.items() if part in COMPANIONS]
    if len(emissions) != 1:
        raise InputError(f"The raw files hold {len(emissions)} emission headers, where one scan has one.")
    part, companions = parts[emissions[0]], {}
    for wanted in COMPANIONS[part]:
        paths = [path for path, found in parts.items() if found is wanted]
        if len(paths) > 1:
            raise InputError(f"{paths[0].name} and {paths[1].name} could both correct this scan. Keep only one.")
        if paths:
            companions[wanted] = read_header(paths[0])
    raw_set = RawSet(part, read_header(emissions[0]), companions)
    raw_set.check()
    return raw_set

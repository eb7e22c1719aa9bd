"""The kinds of file that make up a scan, and the names that tell apart those of one format."""

import re
from enum import Enum
from pathlib import Path


class Part(Enum):
    """What a file holds. The value names it for users."""

    STIR_PROMPTS = "STIR sinogram"
    LIST_MODE = "Siemens list mode"
    SIEMENS_SINOGRAM = "Siemens sinogram"
    GE_LIST_MODE = "GE list mode"
    GE_SINOGRAM = "GE sinogram"
    PETSIRD = "PETSIRD list mode"
    UNREADABLE = "raw data"
    NORM = "Siemens norm"
    GE_NORM = "GE norm"
    GE_GEOMETRIC = "GE geometric calibration"
    FACTORS = "multiplicative factors"
    ADDITIVE = "additive term"
    EFFICIENCIES = "efficiencies"
    INVERSE_EFFICIENCIES = "inverse efficiencies"
    UNCLEAR_NORM = "norm sinogram"
    RANDOMS = "randoms"
    DELAYEDS = "delayeds"
    MU_MAP = "mu-map"
    HARDWARE_MAP = "hardware map"


SIEMENS = (Part.LIST_MODE, Part.SIEMENS_SINOGRAM, Part.NORM)
GE = (Part.GE_LIST_MODE, Part.GE_SINOGRAM, Part.GE_NORM, Part.GE_GEOMETRIC)
EMISSIONS = (Part.STIR_PROMPTS, *SIEMENS[:2], *GE[:2], Part.PETSIRD, Part.UNREADABLE)
NORMS = (Part.NORM, Part.GE_NORM)
MAPS = (Part.MU_MAP, Part.HARDWARE_MAP)
PETRIC_TERMS = (Part.FACTORS, Part.ADDITIVE)
EFFICIENCY_TERMS = (Part.EFFICIENCIES, Part.INVERSE_EFFICIENCIES, Part.UNCLEAR_NORM)
RANDOMS_TERMS = (Part.RANDOMS, Part.DELAYEDS)
TERMS = (*PETRIC_TERMS, *EFFICIENCY_TERMS, *RANDOMS_TERMS)

_BED = re.compile(r"(?<![a-z])bed[ _-]?(\d{1,3})(?!\d)", re.IGNORECASE)
_NAMES = {
    ".hs": {
        Part.FACTORS: "mult factors",
        Part.ADDITIVE: "additive term",
        Part.EFFICIENCIES: "efficienc(y|ies)",
        Part.INVERSE_EFFICIENCIES: "inverse efficienc(y|ies)",
        Part.UNCLEAR_NORM: "norm(ali[sz]ation)?( factors| sino(gram)?)?",
        Part.RANDOMS: "randoms",
        Part.DELAYEDS: "delayeds?",
    },
    ".hv": {
        # A map "with hardware" or "without" it holds the patient, who must not be added twice.
        Part.HARDWARE_MAP: r"(?!.*(\+|\b(with|without|w|wo|no|and|plus|(in|ex)cl\w*|combined)\b)).*\bhardware\b.*",
        Part.MU_MAP: r".*\bm?u ?map\b.*|mu|attenuation( ?map| image)?",
    },
}


def part_named(path: Path) -> Part | None:
    """What a STIR header's name says that it is."""
    names = _NAMES.get(path.suffix.lower(), {}) if not path.name.startswith("._") else {}
    return next((part for part, pattern in names.items() if re.fullmatch(pattern, plain_stem(path))), None)


def plain_stem(path: Path) -> str:
    """The words of a file's name, without its bed."""
    return " ".join(re.split(r"[\s_.-]+", without_bed(path.stem).lower())).strip()


def bed_number(name: str) -> int | None:
    """The number in a name such as `bed2` or `scan_bed_02.hs`."""
    found = _BED.search(name)
    return int(found[1]) if found else None


def without_bed(name: str) -> str:
    return _BED.sub("", name)

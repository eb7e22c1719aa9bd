"""The files that make up one bed of a scan: the emission data, and whatever corrects it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.parts import (
    EFFICIENCY_TERMS,
    EMISSIONS,
    GE,
    MAPS,
    NORMS,
    PETRIC_TERMS,
    RANDOMS_TERMS,
    SIEMENS,
    TERMS,
    Part,
)
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.record import recorded_corrections
from sparsepet_clinical.raw.stir_geometry import read_geometry
from sparsepet_clinical.raw.stir_sinogram import check_sinogram

RIVALS = ((*NORMS, *EFFICIENCY_TERMS), RANDOMS_TERMS, *((part,) for part in (*PETRIC_TERMS, *MAPS, Part.GE_GEOMETRIC)))
"""A scan has at most one file from each of these groups."""


@dataclass(frozen=True)
class RawSet:
    """One emission file and its companions, checked."""

    emission: RawFile
    companions: dict[Part, RawFile]

    @property
    def part(self) -> Part:
        return self.emission.part

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(path for each in (self.emission, *self.companions.values()) for path in each.files)

    @property
    def needs(self) -> tuple[SeriesKind, ...]:
        """What a vendor's raw data lacks, and another series could give."""
        terms = self.companions.keys() & set(PETRIC_TERMS)
        if not self.emission.info.vendor or (terms and not _takes_maps(self.emission, terms)):
            return ()
        has_norm = bool(terms) or self.part is Part.PETSIRD or any(part in self.companions for part in RIVALS[0])
        return (SeriesKind.NORM,) * (not has_norm) + (SeriesKind.ATTENUATION_MAP,) * (
            Part.MU_MAP not in self.companions
        )


def open_raw_set(files: Sequence[Path]) -> RawSet:
    """The one scan that `files` hold."""
    found = list(filter(None, map(identify, files)))
    emissions = [each for each in found if each.part in EMISSIONS]
    if len(emissions) != 1:
        raise InputError(f"The raw files hold {len(emissions)} emission headers, where one scan has one.")
    return checked_set(emissions[0], suited(emissions[0], found))


def suited(emission: RawFile, files: Iterable[RawFile]) -> list[RawFile]:
    """Those of `files` that can correct such emission data, and whose correction its terms do not hold already."""
    files = [each for each in files if _fits(emission, each)]
    if not any(each.part is Part.GE_NORM for each in files):
        files = [each for each in files if each.part is not Part.GE_GEOMETRIC]
    terms = {each.part for each in files} & set(PETRIC_TERMS)
    if not terms or emission.header is None:
        return files
    usable = (*PETRIC_TERMS, *(MAPS if _takes_maps(emission, terms) else ()))
    return [each for each in files if each.part in usable]


def _takes_maps(emission: RawFile, terms: set[Part]) -> bool:
    """Whether our record says what the PETRIC `terms` hold, and that it is not attenuation."""
    recorded: tuple[str, ...] = ()
    with suppress(InputError):
        recorded = recorded_corrections(emission.interfile)
    is_known = all({Part.FACTORS: "NORM", Part.ADDITIVE: "RAN"}[part] in recorded for part in terms)
    return is_known and "ATTN" not in recorded


def _fits(emission: RawFile, other: RawFile) -> bool:
    if other.part in TERMS:
        return emission.part is Part.STIR_PROMPTS
    if other.part not in (*NORMS, Part.GE_GEOMETRIC):
        return other.part in MAPS
    serials = {emission.info.serial_number, other.info.serial_number} - {""}
    if len(serials) > 1:
        return False
    if emission.part is not Part.STIR_PROMPTS:
        return emission.part in (SIEMENS if other.part in SIEMENS else GE)
    with suppress(InputError):
        return len({(each.origin.scanner.n_rings, each.origin.scanner.n_crystals) for each in (emission, other)}) == 1
    return True


def checked_set(emission: RawFile, companions: Sequence[RawFile]) -> RawSet:
    """Refuse what the headers and file sizes show to be wrong."""
    emission.check()
    for group in RIVALS:
        if len(names := [each.path.name for each in companions if each.part in group]) > 1:
            raise InputError(f"{names[0]} and {names[1]} could both correct this scan. Keep only one.")
    raw_set = RawSet(emission, {each.part: each for each in sorted(companions, key=_in_order)})
    for part, each in raw_set.companions.items():
        if part is Part.UNCLEAR_NORM:
            raise InputError(
                f"{each.path.name} could multiply or divide. Call it efficiencies.hs if the counts are proportional "
                "to it, or inverse_efficiencies.hs if they must be multiplied by it."
            )
        if part in TERMS:
            check_sinogram(each.interfile, read_geometry(emission.interfile))
        else:
            each.check()
    if Part.HARDWARE_MAP in raw_set.companions and Part.MU_MAP not in raw_set.companions:
        raise InputError(
            f"{raw_set.companions[Part.HARDWARE_MAP].path.name} has no map of the patient beside it. Add mu_map.hv, "
            "or move it away and give the hardware map with the patient's DICOM map, as the setting hardware_map."
        )
    return raw_set


def _in_order(file: RawFile) -> int:
    return list(Part).index(file.part)

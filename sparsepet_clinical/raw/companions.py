"""Which files in its folder, or in the one above, correct an emission file. A doubt is an error."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.beds import number_of
from sparsepet_clinical.raw.parts import (
    EMISSIONS,
    MAPS,
    NORMS,
    PETRIC_TERMS,
    RANDOMS_TERMS,
    SIEMENS,
    TERMS,
    Part,
    bed_number,
    part_named,
)
from sparsepet_clinical.raw.petric import PROMPTS
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.raw_set import RIVALS, RawSet, checked_set, suited
from sparsepet_clinical.raw.study_keys import BED_KEY

_OF_ONE_BED = (*PETRIC_TERMS, *RANDOMS_TERMS)


class Companions:
    """Shares out the files around some scans. `listing` gives a folder's raw files."""

    def __init__(self, scans: Iterable[Sequence[RawFile]], listing: Callable[[Path], list[RawFile]]) -> None:
        self._listing = listing
        self._helpers = cache(lambda folder: [each for each in listing(folder) if each.part not in EMISSIONS])
        self._check_no_orphan = cache(_check_no_orphan)
        self._scan_of = {bed: beds for beds in scans for bed in beds}
        self._chosen = {bed: self._choose(bed) for bed in self._scan_of}
        self._claims: dict[RawFile, list[RawFile]] = defaultdict(list)
        for bed, companions in self._chosen.items():
            for each in companions:
                self._claims[each].append(bed)

    def raw_set(self, emission: RawFile) -> RawSet:
        companions = self._chosen[emission]
        for each in companions:
            self._check_shared(emission, each)
        if emission.part is Part.STIR_PROMPTS:
            self._check_no_orphan(emission.path.parent, has_terms=any(each.part in PETRIC_TERMS for each in companions))
        raw_set = checked_set(emission, companions)
        if SeriesKind.NORM in raw_set.needs and emission.part in SIEMENS and not emission.wrapper:
            _check_no_bare_norm(emission.path.parent, self._helpers(emission.path.parent))
        for each in (emission, *companions):
            _check_owns_data(each, self._listing(each.path.parent))
        return raw_set

    def _choose(self, emission: RawFile) -> list[RawFile]:
        """Of each kind, the bed's own file goes before one that it shares."""
        folder, number = emission.path.parent, number_of(emission)
        near = list(self._helpers(folder))
        is_spread = len({bed.path.parent for bed in self._scan_of[emission]}) > 1
        if is_spread or bed_number(folder.absolute().name) is not None:
            near += self._helpers(folder.parent if folder.name else folder.absolute().parent)
        # Between DICOM objects, the scanner and the dates decide, wherever the files lie.
        near = [each for each in near if not (emission.wrapper and each.wrapper and each.part in NORMS)]
        near = [each for each in near if number is None or bed_number(each.path.name) in (None, number)]

        def remoteness(file: RawFile) -> tuple[bool, bool]:
            return file.path.parent != folder, number is not None and bed_number(file.path.name) is None

        near, chosen = suited(emission, near), []
        for group in RIVALS:
            rivals = [each for each in near if each.part in group]
            chosen += [each for each in rivals if remoteness(each) == min(map(remoteness, rivals))]
        return chosen

    def _check_shared(self, emission: RawFile, companion: RawFile) -> None:
        name, users = companion.path.name, self._claims[companion]
        if companion.part in _OF_ONE_BED and len(users) > 1:
            raise InputError(
                f"{name} could belong to several sinograms. Put each scan in a folder of its own, "
                f"or call the one that it belongs to {PROMPTS}."
            )
        if companion.part not in MAPS:
            return
        starts = {bed.info.start for bed in self._scan_of[emission]} - {None}
        if others := [user for user in users if user not in self._scan_of[emission] and user.info.start not in starts]:
            raise InputError(
                f"{name} could belong to several scans, such as {others[0].path.name}. "
                "Put each in a folder of its own, with its map. "
                f"If they are beds of one scan, name them bed1, bed2 and so on, and give each its '{BED_KEY}'."
            )
        is_above = companion.path.parent != emission.path.parent and bed_number(name) is None
        is_shared = is_above or len({user.info.bed_mm for user in users}) > 1
        if is_shared and None in (companion.interfile.number(BED_KEY), emission.info.bed_mm):
            raise InputError(
                f"{name} serves several beds, so it and each bed need the line '{BED_KEY} := N'. "
                "For the map, N is the bed position at which it is centred in the scanner."
            )


def _check_no_orphan(folder: Path, *, has_terms: bool) -> None:
    """Going on without a correction whose header was lost would give a plausible but wrong image."""
    for data in sorted(folder.glob("*.s")):
        header = data.with_suffix(".hs")
        if part_named(header) in (PETRIC_TERMS if has_terms else TERMS) and not header.exists():
            raise InputError(f"{data.name} has no {header.name}. Restore the header, or remove the data file.")


def _check_no_bare_norm(folder: Path, neighbours: Sequence[RawFile]) -> None:
    if data := min(set(folder.glob("[!.]*.n")) - {each.files[-1] for each in neighbours}, default=None):
        raise InputError(f"{data.name} has no header. Restore {data.name}.hdr, or remove the data file.")


def _check_owns_data(file: RawFile, neighbours: Sequence[RawFile]) -> None:
    """A header that was copied and not fully edited names the data of the one that it was copied from."""
    data = file.files[-1]
    if _is_named_after(file.path, data):
        return
    for other in neighbours:
        could_own = _is_named_after(other.path, data) or {file.part, other.part} <= set(EMISSIONS)
        if other is not file and could_own and other.files[-1] == data:
            raise InputError(
                f"{file.path.name} names {data.name}, which is also the data of {other.path.name}. "
                "Correct its 'name of data file', or remove it."
            )


def _is_named_after(header: Path, data: Path) -> bool:
    return header.stem == data.stem or header.name.startswith(data.name)

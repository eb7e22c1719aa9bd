"""Which emission files are the beds of one scan. Bare files name no patient, so this asks for strong evidence."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from sparsepet_clinical.dicom.beds import chained_beds
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.raw.parts import bed_number, without_bed
from sparsepet_clinical.raw.raw_file import RawFile


def number_of(emission: RawFile) -> int | None:
    """The bed's number, from the name of its file or else of its folder."""
    own = bed_number(emission.path.name)
    return bed_number(emission.path.absolute().parent.name) if own is None else own


def scans_among(headers: Mapping[RawFile, SeriesHeader]) -> list[list[RawFile]]:
    """Beds are numbered in names that are otherwise alike, or follow each other in time after one injection."""
    alike = defaultdict[Hashable, list[RawFile]](list)
    for emission in headers:
        alike[_name_without_bed(emission)].append(emission)
    scans = [beds for name, beds in alike.items() if name and _are_numbered_beds(beds)]
    numbered = {bed for beds in scans for bed in beds}

    nearby = defaultdict[Hashable, dict[SeriesHeader, RawFile]](dict)
    for emission, header in headers.items():
        if emission not in numbered:
            nearby[_place(emission, header)][header] = emission
    return scans + [[files[bed] for bed in beds] for files in nearby.values() for beds in chained_beds(files)]


def count_beds(beds: list[RawFile]) -> int | None:
    """How many beds a scan has, where their numbers show that some are absent."""
    numbers = [number for bed in beds if (number := number_of(bed)) is not None]
    if len(beds) < 2 or len(set(numbers)) < len(beds):
        return None
    n_beds = max(numbers) - min(1, *numbers) + 1
    return n_beds if n_beds > len(beds) else None


def _name_without_bed(emission: RawFile) -> Hashable:
    path = emission.path.absolute()
    if emission.wrapper or number_of(emission) is None:
        return None
    if bed_number(path.name) is None or bed_number(path.parent.name) is not None:
        return path.parent.parent, without_bed(path.parent.name), None
    return path.parent.parent, path.parent.name, without_bed(path.name)


def _are_numbered_beds(beds: list[RawFile]) -> bool:
    """A bed that cannot be read stays with the others, so that the scan is not made without it."""
    readable = [bed for bed in beds if bed.machine]
    places = {bed.info.bed_mm for bed in readable} - {None}
    scans = {(bed.machine, bed.info.kept_fraction, _injection(bed)) for bed in readable}
    return 1 < len(beds) == len(set(map(number_of, beds))) and len(places) == len(readable) and len(scans) == 1


def _place(emission: RawFile, header: SeriesHeader) -> Hashable:
    if header.patient.id:
        return header.patient, header.study_uid
    folder, info = emission.path.absolute().parent, emission.info
    return (folder.parent if info.injected_bq and info.injection else folder), emission.part, _injection(emission)


def _injection(emission: RawFile) -> Hashable:
    info = emission.info
    return info.position, info.tracer, info.injected_bq, info.injection

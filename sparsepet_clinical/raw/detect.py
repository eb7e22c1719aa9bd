"""Finding raw scans and norms among files, from their headers alone."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.beds import count_beds, scans_among
from sparsepet_clinical.raw.companions import Companions
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.parts import EMISSIONS, NORMS, Part, plain_stem
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.series import completed, norm_series, series_of


def find_raw_sets(files: Iterable[Path]) -> list[SeriesHeader]:
    """A series for each bed of emission data among `files`, with the files around it that belong to it."""
    return [header for header in find_raw_series(files) if header.kind is SeriesKind.RAW_EMISSION]


def find_raw_series(files: Iterable[Path], known_not_raw: Collection[Path] = ()) -> list[SeriesHeader]:
    """Those of `find_raw_sets`, and one for each norm that is a DICOM object or is part of no set."""
    opened = cache(_identify)

    @cache
    def listing(folder: Path) -> list[RawFile]:
        with suppress(OSError):
            return list(filter(None, (opened(path) for path in sorted(folder.iterdir()) if path not in known_not_raw)))
        return []

    paths = sorted(set(files), key=lambda path: (path.parent, path.name))
    given = list(filter(None, map(opened, paths)))
    wanted = _emissions(given)
    # Scans that were not asked for still make it doubtful whose a file beside them is.
    beside = [each for folder in dict.fromkeys(each.path.parent for each in wanted) for each in listing(folder)]
    headers = {each: series_of(each) for each in dict.fromkeys([*wanted, *_emissions(beside)])}
    scans = scans_among(headers)
    companions = Companions(scans, listing)

    found, is_wanted = {}, set(wanted).__contains__
    for beds in filter(None, (list(filter(is_wanted, scan)) for scan in scans)):
        for bed in beds:
            try:
                header = completed(headers[bed], companions.raw_set(bed))
            except InputError as error:
                header = replace(headers[bed], problem=str(error))
            if not bed.wrapper:
                header = replace(header, scan_key=derived_uid("beds", ascii(beds[0].path.absolute())))
            found[bed] = replace(header, n_beds=header.n_beds or (None if bed.wrapper else count_beds(beds)))

    series = [found[each] for each in wanted]
    taken = {path for header in series for path in header.files}
    for norm in given:
        if norm.part in NORMS and (norm.wrapper or norm.path not in taken):
            geometric = [each for each in listing(norm.path.parent) if each.part is Part.GE_GEOMETRIC]
            series.append(norm_series(norm, geometric if norm.part is Part.GE_NORM and len(geometric) == 1 else ()))
    taken = {path for header in series for path in header.files}
    return series + list(_orphans([path for path in paths if path not in taken]))


def _identify(path: Path) -> RawFile | None:
    try:
        return identify(path) if path.is_file() and not path.name.startswith("._") else None
    except OSError as error:
        return RawFile(Part.UNREADABLE, path, fault=f"{path.name} cannot be read: {error.strerror}.")


def _emissions(files: Sequence[RawFile]) -> list[RawFile]:
    """Beside a sinogram that is called prompts, further ones are scatter and the like."""
    sinograms = [each for each in files if each.part is Part.STIR_PROMPTS]
    folders = {each.path.parent for each in sinograms if plain_stem(each.path) == "prompts"}
    others = {each for each in sinograms if each.path.parent in folders and plain_stem(each.path) != "prompts"}
    return [each for each in files if each.part in EMISSIONS and each not in others]


def _orphans(paths: Sequence[Path]) -> Iterator[SeriesHeader]:
    """A `.bf` file says nothing of itself."""
    for folder, data in groupby((path for path in paths if path.suffix.lower() == ".bf"), lambda path: path.parent):
        owners = {name for each in folder.iterdir() if each.suffix.lower() != ".bf" for name in (each.name, each.stem)}
        for path in data:
            if path.stem not in owners and not path.name.startswith("._"):
                problem = f"{path.name} is Siemens raw data without its header. Put {path.stem}.dcm beside it."
                yield SeriesHeader(kind=SeriesKind.RAW_EMISSION, files=(path,), modality="PT", problem=problem)

"""Wrapping one scan's raw files as container series, one for each bed, with the DICOM maps that lie beside them."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from sparsepet_clinical.dicom.beds import chained_beds, in_order, missing_beds
from sparsepet_clinical.dicom.header import MAP_KINDS, SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.raw_contents import RawContents
from sparsepet_clinical.dicom.raw_pack import write_container
from sparsepet_clinical.dicom.scan import Found
from sparsepet_clinical.dicom.times import format_date, format_time
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.models.manifest import file_sha256
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load_raw import is_container, raw_source
from sparsepet_clinical.pipeline.raw_identity import packed_identity, with_position
from sparsepet_clinical.plugin.contract import Progress, no_progress
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.own_norm import with_own_norm
from sparsepet_clinical.raw.raw_set import open_raw_set
from sparsepet_clinical.raw.series import contents_of
from sparsepet_clinical.staging import scratch_folder, sync

_SAME_START_S = 2


def pack(
    source: Path,
    out: Path,
    *,
    like: Path | None = None,
    patient_id: str | None = None,
    progress: Progress = no_progress,
) -> list[Path]:
    """Write the one scan in the file, folder or zip `source`, or else its norm, as DICOM, and return the files."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        found = gather([source], scratch)
        beds = [with_own_norm(bed, found.series) for bed in one_scan(source, found)]
        maps = maps_beside(beds, found)
        identities = [packed_identity(raw_source(bed).identity, maps, like, patient_id, scratch) for bed in beds]
        return write_beds(beds, identities, out, scratch, progress) + copy_maps(maps, out)


def maps_beside(beds: Sequence[SeriesHeader], found: Found) -> list[SeriesHeader]:
    maps = [one for one in found.series if one.kind in MAP_KINDS and SeriesKind.ATTENUATION_MAP in beds[0].needs]
    if problem := next((one.problem for one in maps if one.problem), None):
        raise InputError(f"The attenuation map beside the scan cannot be used: {problem}")
    return maps


def write_beds(
    beds: Sequence[SeriesHeader], identities: Sequence[Dataset], out: Path, scratch: Path, progress: Progress
) -> list[Path]:
    whose = dict(zip(beds, identities, strict=True))
    contents = {bed: _contents(bed, identity) for bed, identity in whose.items()}
    for scan in [beds] if beds[0].scan_key else chained_beds(beds):
        contents |= _as_one_scan(scan, contents, whose)
    written = []
    for bed, one in contents.items():
        written += write_container(_named_apart(bed.files, scratch), out, whose[bed], one.info, progress, contents=one)
    return written


def copy_maps(maps: Sequence[SeriesHeader], out: Path) -> list[Path]:
    return [path for one in maps for path in _copied(one, out)]


def one_scan(source: Path, found: Found, *, containers: bool = False) -> list[SeriesHeader]:
    """The beds of the one scan that was found, or else its norm."""
    raw = [one for one in found.series if one.kind in (SeriesKind.RAW_EMISSION, SeriesKind.NORM)]
    raw = [one for one in raw if containers or not is_container(one)]
    beds = [one for one in raw if one.kind is SeriesKind.RAW_EMISSION]
    beds = [one for one in beds if not any(_is_spare(one, other) for other in beds)] or raw
    if not beds:
        cause = found.unreadable[0].reason if found.unreadable else "Expected list mode, a sinogram or a norm."
        raise InputError(f"{source} holds no raw PET data. {cause}")
    if problem := next((one.problem for one in beds if one.problem), None):
        raise InputError(problem)
    if found.unreadable:
        raise InputError(f"Nothing was written, since this may be part of the scan: {found.unreadable[0].reason}")
    scans = {one.scan_key or (one.patient, one.study_uid or one.files) for one in beds}
    if len(scans) > 1:
        raise InputError(f"{source} holds {len(scans)} scans. Name the header file or folder of one.")
    return beds


def _is_spare(one: SeriesHeader, other: SeriesHeader) -> bool:
    """Beside a list, a scanner exports the same counts as sinograms that it has compressed, one for each frame."""
    if not (one.problem and "sinogram" in one.holds and one.acquired and other.acquired) or other.problem:
        return False
    since_s = (one.acquired - other.acquired).total_seconds()
    return one.bed_mm == other.bed_mm and -_SAME_START_S <= since_s < (other.duration_s or _SAME_START_S)


def _contents(header: SeriesHeader, identity: Dataset) -> RawContents:
    if header.kind is SeriesKind.NORM:
        info = raw_source(header).scan
        return RawContents(kind=header.kind, holds=f"Container of {header.holds}", scanner=header.scanner, info=info)
    raw_set = open_raw_set(header.files)
    contents = contents_of(raw_set.emission, raw_set)
    info = replace(with_position(contents.info, identity), n_beds=header.n_beds)
    return replace(contents, holds=f"Container of {contents.holds}", info=info)


def _as_one_scan(
    beds: Sequence[SeriesHeader], contents: Mapping[SeriesHeader, RawContents], whose: Mapping[SeriesHeader, Dataset]
) -> dict[SeriesHeader, RawContents]:
    """Give beds one key, one study and their count, so that a node waits for all of them and no longer."""
    if len(beds) == 1:
        return {}
    if lacking := missing_beds(sorted(beds, key=in_order)):
        raise InputError(f"{lacking} Add what is missing, or give each bed on its own.")
    scan_key = derived_uid("packed beds", *sorted(file_sha256(path) for bed in beds for path in bed.files[:2]))
    start = min((bed.acquired for bed in beds if bed.acquired), default=None)
    for identity in (whose[bed] for bed in beds):
        if not identity.get("StudyInstanceUID"):
            identity.StudyInstanceUID = derived_uid("container study", scan_key, str(identity.PatientID))
            if start:
                identity.StudyDate, identity.StudyTime = format_date(start), format_time(start)
    infos = {bed: replace(contents[bed].info, n_beds=len(beds)) for bed in beds}
    return {bed: replace(contents[bed], scan_key=scan_key, info=info) for bed, info in infos.items()}


def _named_apart(files: Sequence[Path], scratch: Path) -> Sequence[Path]:
    """Exports number the files of each folder alike, so a norm from another folder may have its list's name."""
    stems = {path.stem for path in files if path.parent == files[0].parent}
    # An Interfile header finds its data by name.
    kept = {
        path for each in filter(None, map(identify, files)) if each.header and not each.wrapper for path in each.files
    }
    links, named = Path(tempfile.mkdtemp(dir=scratch)), []
    for path in files:
        if path.parent != files[0].parent and path.stem in stems and path not in kept:
            (links / f"shared-{path.name}").symlink_to(path.resolve())
            path = links / f"shared-{path.name}"
        named.append(path)
    return named


def _copied(series: SeriesHeader, out: Path) -> list[Path]:
    """Under names that say nothing of the patient."""
    stem = f"map-{derived_uid('map', series.series_uid)[-10:]}"
    with scratch_folder(out) as scratch:
        staged = [
            Path(shutil.copyfile(path, scratch / f"{stem}-{n:05d}.dcm")) for n, path in enumerate(series.files, 1)
        ]
        for path in staged:
            sync(path)
        return [path.replace(out / path.name) for path in staged]

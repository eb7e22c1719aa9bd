"""Thinning or splitting one scan, with all of its beds. The parts keep its patient, norm and maps."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from sparsepet_clinical.dicom.beds import chained_beds, in_order, missing_beds
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.choice import is_bare
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load_raw import raw_source, with_files
from sparsepet_clinical.pipeline.pack import copy_maps, maps_beside, one_scan, write_beds
from sparsepet_clinical.plugin.contract import Progress, no_progress
from sparsepet_clinical.raw.detect import find_raw_sets
from sparsepet_clinical.raw.own_norm import with_own_norm
from sparsepet_clinical.raw.raw_set import open_raw_set
from sparsepet_clinical.raw.sparsify import Thinning, write_parts
from sparsepet_clinical.staging import staged_folder


def sparsify(
    source: Path, out: Path, thinning: Thinning, *, rest: Path | None = None, progress: Progress = no_progress
) -> list[float]:
    """Write the part into `out`, and the other events into `rest`. Returns the events read, and those in each."""
    if rest and any(one.resolve().is_relative_to(other.resolve()) for one, other in ((out, rest), (rest, out))):
        raise InputError("--out and --rest must be two folders, neither inside the other.")
    with ExitStack() as stack:
        folders = [stack.enter_context(staged_folder(final)) for final in filter(None, (out, rest))]
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folders[0].parent)))
        found = gather([source], scratch)
        beds = sorted(one_scan(source, found, containers=True), key=in_order)
        if beds[0].kind is not SeriesKind.RAW_EMISSION:
            raise InputError(f"{source} holds a norm, but no list mode or sinogram.")
        if not beds[0].scan_key and len(scans := chained_beds(beds)) > 1:
            raise InputError(f"{source} holds {len(scans)} scans. Put the one to thin in a folder of its own.")
        beds = [with_own_norm(bed, found.series) for bed in beds]
        maps = [one for one in maps_beside(beds, found) if is_bare(beds[0]) or one.study_uid == beds[0].study_uid]
        identities = [identity for bed in beds if (identity := raw_source(bed).identity) is not None]
        bare = [scratch / f"part{n}" for n in range(len(folders))] if identities else folders
        n_events = _write_beds(beds, bare, thinning, scratch, progress)
        for part, folder in zip(bare, folders, strict=True):
            if identities:
                written = sorted(find_raw_sets(part.rglob("*")), key=in_order)
                write_beds(written, identities, folder, scratch, progress)
            # Bare files take only the maps that lie in a bed's own folder.
            copy_maps(maps, folder if identities else _bed_folder(folder, 0, len(beds)))
        return n_events


def _bed_folder(folder: Path, index: int, n_beds: int) -> Path:
    return folder / f"bed{index + 1}" if n_beds > 1 else folder


def _write_beds(
    beds: Sequence[SeriesHeader], folders: Sequence[Path], thinning: Thinning, scratch: Path, progress: Progress
) -> list[float]:
    if len(beds) > 1 and (missing := missing_beds(beds)):
        raise InputError(f"{missing} Add what is missing, or thin each bed by itself.")
    n_beds = beds[0].n_beds or (len(beds) if len(beds) > 1 else None)
    n_events = []
    for index, bed in enumerate(beds):
        own = [_bed_folder(folder, index, len(beds)) for folder in folders]

        def write(files: Sequence[Path], own: Sequence[Path] = own) -> list[float]:
            return write_parts(open_raw_set(files), own, thinning, n_beds)

        n_events.append(with_files(bed, scratch, progress, write))
    return [sum(counts) for counts in zip(*n_events, strict=True)]

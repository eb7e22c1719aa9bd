"""Removing detectors or counts from a scan on disk. The result is in the same format, and records what was done."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import OWN_PREFIX, Header, header_lines, plain
from sparsepet_clinical.raw.mmr_listmode import WORD_COUNT_KEY, event_crystals, is_event, word_chunks
from sparsepet_clinical.raw.petric import write_petric
from sparsepet_clinical.raw.raw_set import Part, RawSet, open_raw_set
from sparsepet_clinical.raw.read import read_acquisition
from sparsepet_clinical.raw.record import record_entries
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.dead_crystals import TooFewCountsError, find_layout
from sparsepet_clinical.tomography.layout import Layout, parse_layout
from sparsepet_clinical.tomography.scanner import MMR
from sparsepet_clinical.tomography.thinning import thin

# A scanner with a few failed blocks still counts as a full one.
_FULL_SHARE = 0.95


def sparsify_files(
    files: Sequence[Path], folder: Path, layout_text: str, keep_fraction: float, seed: int
) -> tuple[float, float]:
    """Write the thinned scan into `folder`, and return the number of events before and after."""
    if not 0 < keep_fraction <= 1:
        raise InputError(f"The fraction to keep is {keep_fraction}, but it must be above 0 and at most 1.")
    raw_set = open_raw_set(files)
    header, scan = raw_set.emission, read_acquisition(files)
    wanted, existing = parse_layout(layout_text, scan.geometry.scanner), _existing_layout(scan)
    layout = None if wanted.present.all() else wanted
    if layout and existing and existing.present.mean() < _FULL_SHARE:
        raise header.error(f"is already sparse ({existing.name}). Start from the full scan.")
    recorded = layout or scan.layout
    if layout and existing and not existing.present.all():
        recorded = Layout(f"{layout.name} with dead crystals", layout.present & existing.present)
    kept_before = scan.info.kept_fraction
    # Thinning twice with one seed must not draw the same numbers again.
    rng = np.random.default_rng([seed, round(kept_before * 1e9)])

    if raw_set.part is Part.LIST_MODE:
        record = header_lines(record_entries(recorded) | {"kept fraction": kept_before * keep_fraction}, OWN_PREFIX)
        return _thin_list(raw_set, folder, layout, keep_fraction, record, rng)
    thinned = replace(thin(scan, layout, keep_fraction, rng), layout=recorded)
    write_petric(thinned, folder)
    return float(scan.prompts.sum(dtype=float)), float(thinned.prompts.sum(dtype=float))


def _existing_layout(scan: Acquisition) -> Layout | None:
    try:
        return scan.layout or find_layout(scan)
    except TooFewCountsError:
        return None
    except InputError:
        raise InputError("The scan's counts show that crystals are already missing. Start from a full scan.") from None


def _thin_list(
    raw_set: RawSet,
    folder: Path,
    layout: Layout | None,
    keep_fraction: float,
    record: list[str],
    rng: np.random.Generator,
) -> tuple[int, int]:
    header = raw_set.emission
    present = (MMR.real_crystals if layout is None else layout.present).ravel()
    n_before = n_after = n_words = 0
    with (folder / "list.l").open("wb") as file:
        for words in word_chunks(header):
            events = is_event(words)
            first, second = event_crystals(words[events], header)
            survives = present[first] & present[second] & (rng.random(len(first)) < keep_fraction)
            kept = ~events
            kept[events] = survives
            file.write(words[kept].data)
            n_before, n_after, n_words = n_before + len(first), n_after + survives.sum(), n_words + kept.sum()
    changes = {"!name of data file": "list.l", "!data offset in bytes": 0, f"%{WORD_COUNT_KEY}": n_words}
    _copy_header(header, folder / "list.l.hdr", changes, record)
    if norm := raw_set.companions.get(Part.NORM):
        shutil.copyfile(norm.data_path, folder / "norm.n")
        _copy_header(norm, folder / "norm.n.hdr", {"!name of data file": "norm.n"}, [])
    return n_before, n_after


def _copy_header(header: Header, target: Path, changes: dict[str, object], record: list[str]) -> None:
    """Copy a header's text with some values changed, and with `record` for any record that it had."""
    changed = {plain(key): line for key, line in zip(changes, header_lines(changes), strict=True)}
    lines = [
        changed.get(plain(line.partition(":=")[0]), line)
        for line in re.split("\n+", header.path.read_text(encoding="utf-8-sig", errors="replace").strip())
        if not line.startswith(OWN_PREFIX)
    ]
    target.write_text("\n".join([lines[0], *record, *lines[1:], ""]), encoding="utf-8")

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
from sparsepet_clinical.raw.record import record_lines, recorded_kept_fraction, recorded_layout
from sparsepet_clinical.raw.stir_geometry import read_geometry
from sparsepet_clinical.tomography.layout import Layout, parse_layout
from sparsepet_clinical.tomography.scanner import MMR
from sparsepet_clinical.tomography.thinning import thin


def sparsify_files(
    files: Sequence[Path], folder: Path, layout_text: str, keep_fraction: float, seed: int
) -> tuple[float, float]:
    """Write the thinned scan into `folder`, and return the number of events before and after."""
    if not 0 < keep_fraction <= 1:
        raise InputError(f"The fraction to keep is {keep_fraction}, but it must be above 0 and at most 1.")
    raw_set = open_raw_set(files)
    header, is_list = raw_set.emission, raw_set.part is Part.LIST_MODE
    scanner = MMR if is_list else read_geometry(header).scanner
    wanted, recorded = parse_layout(layout_text, scanner), recorded_layout(header, scanner)
    layout = None if wanted.present.all() else wanted
    if layout and recorded and not recorded.present.all():
        raise header.error(f"is already sparse ({recorded.name}). Start from the full scan.")
    kept_overall = keep_fraction * recorded_kept_fraction(header)
    # Thinning twice with one seed must not drop the same events again.
    rng = np.random.default_rng([seed, round(recorded_kept_fraction(header) * 1e9)])

    if is_list:
        record = record_lines(layout or recorded, kept_fraction=kept_overall)
        return _thin_list(raw_set, folder, layout, keep_fraction, record, rng)
    scan = read_acquisition(files)
    thinned = replace(thin(scan, layout, keep_fraction, rng), layout=layout or recorded)
    write_petric(thinned, folder, kept_fraction=kept_overall)
    return float(scan.prompts.sum(dtype=float)), float(thinned.prompts.sum(dtype=float))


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

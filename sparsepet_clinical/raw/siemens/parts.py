"""Writing parts of a list as lists of their own, in one pass over it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.cut import Cut
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.record import record_entries
from sparsepet_clinical.raw.rewrite import rewritten
from sparsepet_clinical.raw.siemens.binning import Binner
from sparsepet_clinical.raw.siemens.events import address_tables, on_present
from sparsepet_clinical.raw.siemens.listmode import WORD_COUNT_KEY, word_chunks
from sparsepet_clinical.raw.siemens.tags import TAG, TIME, Frame, Words, tag_positions
from sparsepet_clinical.raw.study_keys import ZONE, scan_info, study_entries
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.scan_info import ScanInfo

_LIST = "list.l"


class ListPart:
    """It keeps every tag of its window, so its singles are the true ones. Its clock starts at 0."""

    def __init__(self, header: Header, cut: Cut, folder: Path) -> None:
        self._header, self._cut, self._frame = header, cut, Frame(header, cut.window_s)
        self._folder = folder
        self._present = None if cut.layout is None else cut.layout.present.flatten()
        self.n_events = 0

    def add(self, words: Words, tags_at: NDArray[np.intp], draws: NDArray[np.float32] | None) -> None:
        inside = self._frame.select(words, tags_at)
        words = words[inside]
        is_tag = words >= TAG
        kept = ~is_tag if self._present is None else on_present(words, *address_tables(), self._present)
        if draws is not None:
            kept &= (draws[inside] >= self._cut.draws[0]) & (draws[inside] < self._cut.draws[1])
        self.n_events += int(np.count_nonzero(kept))
        words = words.compress(kept | is_tag)
        if self._frame.start_ms:
            words[words >> 29 == TIME] -= self._frame.start_ms
        self._append(words)

    def _append(self, words: Words) -> None:
        with (self._folder / _LIST).open("ab") as file:
            file.write(words.data)

    def finish(self, info: ScanInfo, layout: Layout | None) -> None:
        """Write the header. `info` describes the whole list."""
        info = replace(self._frame.timed(info), kept_fraction=info.kept_fraction * self._cut.share)
        if not self.n_events:
            raise InputError(f"A part of {self._header.data_path.name} would hold no events. Keep more of them.")
        self._append(self._frame.borrowed_polls)
        before, after = study_entries(scan_info(self._header)), study_entries(info)
        changes = {key: value for key, value in after.items() if value != before[key] or key.endswith(("date", "time"))}
        changes |= record_entries(layout) | {
            "name of data file": _LIST,
            "data offset in bytes": 0,
            "data offset in bytes[1]": None,
            "image relative start time (sec)": None,
            WORD_COUNT_KEY: (self._folder / _LIST).stat().st_size // 4,
        }
        text = ZONE.sub("GMT+00:00)" if info.in_utc else "local)", rewritten(self._header, changes))
        (self._folder / f"{_LIST}.hdr").write_text(text, encoding="utf-8")


def split_list(
    header: Header, cuts: Mapping[Path, Cut], rng: np.random.Generator
) -> tuple[Acquisition, list[ListPart]]:
    """The whole list's counts, which tell its layout, and the parts, which are yet to be finished."""
    parts = [ListPart(header, cut, folder) for folder, cut in cuts.items()]
    is_random = any(cut.share < 1 for cut in cuts.values())
    with ThreadPoolExecutor(1) as helper:
        binner = Binner(header, helper)
        for words in word_chunks(header):
            binner.add(words)
            tags_at, draws = tag_positions(words), rng.random(len(words), np.float32) if is_random else None
            for part in parts:
                part.add(words, tags_at, draws)
        return binner.scan(), parts

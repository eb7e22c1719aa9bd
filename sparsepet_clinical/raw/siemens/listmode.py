"""The mMR's list mode: 32-bit PETLINK words."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.siemens.keys import check_sampling, check_scanner, check_still_bed
from sparsepet_clinical.raw.siemens.tags import Frame, Words, tag_positions
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.tomography.acquisition import Acquisition

WORD_COUNT_KEY = "total listmode word counts"

_SAMPLING = {"number of projections": 344, "number of views": 252, "axial compression": 1}
_CHUNK_WORDS = 1 << 20


def payload_bytes(header: Header) -> int:
    """How long the list must be. A header of anything that is not read is refused."""
    if (n_bits := header.count("LM event and tag words format (bits)")) != 32:
        raise header.error(
            f"describes {n_bits}-bit list mode, which cannot be decoded without Siemens' own tables. "
            "Acquire it, or convert it on the scanner, in the 32-bit format."
        )
    check_scanner(header, "list mode")
    return 4 * header.count(WORD_COUNT_KEY)


def check_listmode(header: Header) -> None:
    """Refuse all that the header and the length of its list show to be wrong."""
    n_bytes = payload_bytes(header)
    check_sampling(header, "list mode", _SAMPLING)
    check_still_bed(header)
    header.check_size(n_bytes)


def word_chunks(header: Header) -> Iterator[Words]:
    """The list's words, a million at a time, each piece in the memory of the last. Mapped pages would stay resident."""
    check_listmode(header)
    payload, buffer = header.payload, np.empty(_CHUNK_WORDS, "<u4")
    with payload.open() as file:
        for first in range(0, payload.n_bytes // 4, _CHUNK_WORDS):
            words = buffer[: payload.n_bytes // 4 - first]
            if file.readinto(words.data) != words.nbytes:  # type: ignore[attr-defined]
                raise InputError(f"{payload.path.name} became shorter while it was read.")
            yield words


def read_listmode(header: Header, window_s: tuple[float, float] | None = None) -> Acquisition:
    """The prompts at span 11, of the whole list or of a window in seconds from its start, in one pass."""
    from sparsepet_clinical.raw.siemens.binning import Binner

    frame = Frame(header, window_s)
    with ThreadPoolExecutor(1) as helper:
        binner = Binner(header, helper)
        for words in word_chunks(header):
            binner.add(words[frame.select(words, tag_positions(words))])
        info = frame.timed(scan_info(header))
        info = replace(info, kept_fraction=info.kept_fraction * frame.recorded_share)
        return replace(binner.scan(), singles_hz=frame.singles_hz, info=info)

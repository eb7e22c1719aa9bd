"""What we record in a header beyond Interfile's own keys: the layout, and what the factors correct."""

import base64
import zlib

import numpy as np

from sparsepet_clinical.raw.interfile import OWN_PREFIX, Header, header_lines
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.scanner import Scanner

RECORD_VERSION = 1
_CORRECTIONS = ("NORM", "ATTN", "SCAT", "RAN", "DTIM")


def record_lines(layout: Layout | None, corrections: tuple[str, ...] = (), kept_fraction: float = 1.0) -> list[str]:
    entries: dict[str, object] = {
        "record version": RECORD_VERSION,
        "modelled corrections": list(corrections) or None,
        "kept fraction": None if kept_fraction == 1 else kept_fraction,
    }
    if layout is not None:
        mask = base64.b64encode(zlib.compress(np.packbits(layout.present).tobytes())).decode()
        entries |= {"layout": layout.name, "crystal mask": mask}
    return header_lines(entries, OWN_PREFIX)


def check_record_version(header: Header) -> None:
    if header.count("record version", RECORD_VERSION) > RECORD_VERSION:
        raise header.error("was written by a later release of sparsepet-clinical. Upgrade to read it.")


def recorded_layout(header: Header, scanner: Scanner) -> Layout | None:
    text = header.get("crystal mask")
    if text is None:
        return None
    n_crystals = scanner.n_rings * scanner.n_crystals
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(text), n_crystals)
    except (ValueError, zlib.error):
        packed = b""
    if len(packed) != -(-n_crystals // 8):
        raise header.error(f"records a crystal mask that is damaged, or is not for {scanner.name}.")
    present = np.unpackbits(np.frombuffer(packed, np.uint8), count=n_crystals).reshape(scanner.n_rings, -1)
    return Layout(header.get("layout") or "mask", present.astype(bool))


def recorded_corrections(header: Header) -> tuple[str, ...]:
    listed = header.word("modelled corrections").upper().strip("{}").split(",")
    return tuple(term for term in _CORRECTIONS if term in listed)


def recorded_kept_fraction(header: Header) -> float:
    fraction = header.number("kept fraction") or 1.0
    if not 0 < fraction <= 1:
        raise header.error(f"records a kept fraction of {fraction:g}, which is not between 0 and 1.")
    return fraction

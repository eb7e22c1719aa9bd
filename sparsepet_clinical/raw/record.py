"""What we record in a header beyond Interfile's own keys: the layout, the corrections and the crystals' values."""

import base64
import zlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.interfile import OWN_PREFIX, Header, header_lines
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.scanner import Scanner

RECORD_VERSION = 2
_CORRECTIONS = ("NORM", "ATTN", "SCAT", "RAN", "DTIM")
_SINGLES_KEY, _RANDOMS_KEY = "crystal singles (1/sec)", "crystal randoms"
_QUANTIFICATION_KEY = "norm quantification factor"


def record_entries(layout: Layout | None) -> dict[str, object]:
    return {
        "record version": RECORD_VERSION,
        "layout": layout and layout.name,
        "crystal mask": layout and _packed(np.packbits(layout.present)),
    }


def record_lines(scan: Acquisition) -> list[str]:
    """For a sinogram's header. Singles and randoms are recorded unless its terms already hold them."""
    entries = record_entries(scan.layout) | {"modelled corrections": list(scan.corrections) or None}
    entries[_QUANTIFICATION_KEY] = scan.quantification if "NORM" in scan.corrections else None
    for key, values, term in ((_SINGLES_KEY, scan.singles_hz, "DTIM"), (_RANDOMS_KEY, scan.crystal_randoms, "RAN")):
        if values is not None and term not in scan.corrections:
            entries[key] = _packed(values.astype("<f4"))
    return header_lines(entries, OWN_PREFIX)


def check_record_version(header: Header) -> None:
    if header.count("record version", RECORD_VERSION) > RECORD_VERSION:
        raise header.error("was written by a later release of sparsepet-clinical. Upgrade to read it.")


def recorded_layout(header: Header, scanner: Scanner) -> Layout | None:
    n_crystals = scanner.n_rings * scanner.n_crystals
    if (packed := _unpacked(header, "crystal mask", -(-n_crystals // 8), scanner)) is None:
        return None
    present = np.unpackbits(np.frombuffer(packed, np.uint8), count=n_crystals).reshape(scanner.n_rings, -1)
    return Layout(header.get("layout") or "mask", present.astype(bool))


def recorded_corrections(header: Header) -> tuple[str, ...]:
    listed = header.word("modelled corrections").upper().strip("{}").split(",")
    return tuple(term for term in _CORRECTIONS if term in listed)


def with_recorded_crystals(scan: Acquisition, header: Header) -> Acquisition:
    """`scan` with the singles, the randoms and the norm's own factor that its header records."""
    scanner = scan.geometry.scanner

    def values(key: str) -> NDArray[np.float64] | None:
        if (packed := _unpacked(header, key, 4 * scanner.n_rings * scanner.n_crystals, scanner)) is None:
            return None
        return np.frombuffer(packed, "<f4").reshape(scanner.n_rings, -1).astype(float)

    factor = header.number(_QUANTIFICATION_KEY) if "NORM" in scan.corrections else None
    if factor is not None and factor <= 0:
        raise header.error(f"records a {_QUANTIFICATION_KEY} of {factor:g}, which is not above 0.")
    return replace(
        scan, singles_hz=values(_SINGLES_KEY), crystal_randoms=values(_RANDOMS_KEY), norm_quantification=factor
    )


def _packed(values: NDArray[np.generic]) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()


def _unpacked(header: Header, key: str, n_bytes: int, scanner: Scanner) -> bytes | None:
    if (text := header.get(key)) is None:
        return None
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(base64.b64decode(text), n_bytes + 1)
    except (ValueError, zlib.error):
        packed = b""
    if len(packed) != n_bytes or not inflater.eof:
        raise header.error(f"records a {key} that is damaged, or is not for {scanner.name}.")
    return packed

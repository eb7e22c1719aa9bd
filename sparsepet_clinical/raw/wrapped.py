"""The raw data of a vendor's DICOM object: inside it, beside it, or left on the scanner."""

from contextlib import suppress
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.dicom.vendor_object import Wrapper
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import parse_header
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.siemens.listmode import WORD_COUNT_KEY

_LARGEST_STUB_BYTES = 2**16
"""Siemens' stubs are known to have 352 and 10,240 bytes. Its smallest file, the norm, has 323,404."""


def wrapped_payload(path: Path, wrapper: Wrapper) -> Payload:
    """The object's own data, unless a longer `.bf` file of its name lies beside it."""
    own = Payload(path, wrapper.offset, wrapper.n_bytes)
    if wrapper.vendor == "Siemens" and not wrapper.is_ptd:
        for name in (f"{stem}.{suffix}" for stem in (path.name, path.stem) for suffix in ("bf", "BF")):
            with suppress(OSError):
                if (beside := Payload.whole(path.with_name(name))).n_bytes > own.n_bytes:
                    return beside
    return own


def is_stub(path: Path, wrapper: Wrapper, n_bytes: int) -> bool:
    """Whether `n_bytes` is only what a scanner leaves in place of data that it keeps elsewhere."""
    if wrapper.content.kind is SeriesKind.OTHER or wrapper.damage:
        return False
    if wrapper.vendor != "Siemens":
        return not n_bytes
    with suppress(InputError):
        if n_bytes >= 4 * parse_header(path, wrapper.interfile).count(WORD_COUNT_KEY):
            return False
    return n_bytes <= _LARGEST_STUB_BYTES


def stub_error(path: Path, wrapper: Wrapper) -> InputError:
    advice = "Copy the RDF file from the scanner"
    if wrapper.vendor == "Siemens":
        advice = "Export it to disk, as a .ptd or with its .bf file of the same name beside it"
    return InputError(
        f"{path.name} is a stub: its {wrapper.content} stayed on the scanner. "
        f"{advice}, and give that to `process`, or to `pack` and then `send`."
    )


def check_travels(path: Path, wrapper: Wrapper) -> None:
    """Refuse an object whose data a transfer would leave behind."""
    payload = wrapped_payload(path, wrapper)
    if is_stub(path, wrapper, payload.n_bytes):
        raise stub_error(path, wrapper)
    if wrapper.is_ptd or (payload.path != path and wrapper.content.kind is not SeriesKind.OTHER):
        raise InputError(
            f"The data in {payload.path.name} lies outside its DICOM object, and would be left behind. "
            "Wrap the scan's folder with `pack`, and send that."
        )

"""Telling what a file is, from its name and its headers."""

from dataclasses import replace
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.dicom.vendor_object import Content, Wrapper, read_wrapper
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.header import RdfKind, describe_rdf, is_rdf
from sparsepet_clinical.raw.interfile import Header, is_interfile, parse_header, read_header
from sparsepet_clinical.raw.parts import Part, part_named
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.petsird.header import is_petsird
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.wrapped import is_stub, stub_error, wrapped_payload

_NAME_SPACES = {"petlink": Part.LIST_MODE, "normalization": Part.NORM, "sinogram": Part.SIEMENS_SINOGRAM}
_SIEMENS_SUFFIXES = {".l.hdr": Part.LIST_MODE, ".s.hdr": Part.SIEMENS_SINOGRAM, ".n.hdr": Part.NORM}
_RDF_PARTS = {
    RdfKind.LIST: Part.GE_LIST_MODE,
    RdfKind.SINOGRAM: Part.GE_SINOGRAM,
    RdfKind.NORM: Part.GE_NORM,
    RdfKind.GEOMETRIC: Part.GE_GEOMETRIC,
}
_WRAPPED_PARTS = {
    ("Siemens", Content.LIST_MODE): Part.LIST_MODE,
    ("Siemens", Content.SINOGRAM): Part.SIEMENS_SINOGRAM,
    ("Siemens", Content.NORM): Part.NORM,
    ("GE", Content.SINOGRAM): Part.GE_SINOGRAM,
    ("GE", Content.NORM): Part.GE_NORM,
    ("GE", Content.GEOMETRIC): Part.GE_GEOMETRIC,
}


def identify(path: Path) -> RawFile | None:
    """None for a file that is no part of a scan. A damaged one has a `fault`."""
    named = part_named(path)
    is_stir = path.suffix.lower() == ".hs" and not path.name.startswith("._")
    try:
        if named or is_stir or is_interfile(path):
            header = read_header(path)
            part = named or _siemens_part(header) or _stir_part(header, is_stir)
            return part and RawFile(part, path, header)
        if siemens := _SIEMENS_SUFFIXES.get("".join(path.suffixes[-2:]).lower()):
            return RawFile(
                siemens, path, fault=f"{path.name} is not UTF-8 text that begins with !INTERFILE. Restore it."
            )
        if wrapper := read_wrapper(path):
            return _wrapped(path, wrapper)
        payload = Payload.whole(path)
        if is_rdf(payload) or path.suffix.lower() == ".blf":
            return RawFile(_RDF_PARTS[describe_rdf(payload).kind], path)
        return RawFile(Part.PETSIRD, path) if is_petsird(payload) else None
    except InputError as error:
        return RawFile(named or (Part.STIR_PROMPTS if is_stir else Part.UNREADABLE), path, fault=str(error))


def _siemens_part(header: Header) -> Part | None:
    name_space = header.word("SMS-MI header name space")
    if "mainheader" in name_space:  # It only lists the headers of a scan's frames.
        return None
    return next((part for start, part in _NAME_SPACES.items() if name_space.startswith(start)), None)


def _stir_part(header: Header, is_stir: bool) -> Part | None:
    is_sinogram = is_stir or header.word("matrix axis label [4]") == "segment"
    return Part.STIR_PROMPTS if is_sinogram and header.word("PET data type") in ("", "emission") else None


def _wrapped(path: Path, wrapper: Wrapper) -> RawFile | None:
    stated = _WRAPPED_PARTS.get((wrapper.vendor, wrapper.content))
    if stated is None and wrapper.content.kind is SeriesKind.OTHER:
        return None
    payload, header, found = wrapped_payload(path, wrapper), None, None
    try:
        if wrapper.vendor == "Siemens":
            _check_model(path, wrapper)
            if wrapper.interfile:
                header = replace(parse_header(path, wrapper.interfile), wrapped=payload)
                if (found := _siemens_part(header)) is None and stated is None:
                    return None
        if wrapper.damage:
            raise InputError(f"{path.name} {wrapper.damage}.")
        if wrapper.vendor == "Siemens" and header is None:
            raise InputError(
                f"{path.name} has no Interfile header among its private elements. "
                "An anonymiser or PACS probably removed them: use the scanner's own export."
            )
        if is_stub(path, wrapper, payload.n_bytes):
            raise stub_error(path, wrapper)
        if wrapper.vendor == "GE":
            found = _RDF_PARTS[describe_rdf(payload).kind]
        if found is None or stated not in (None, found):
            raise InputError(
                f"{path.name} is labelled as {wrapper.vendor} {wrapper.content}, but the header inside it describes "
                f"{found.value if found else 'something else'}. Export it again."
            )
    except InputError as error:
        return RawFile(stated or found or Part.UNREADABLE, path, header, wrapper, str(error))
    return RawFile(found, path, header, wrapper)


def _check_model(path: Path, wrapper: Wrapper) -> None:
    model = wrapper.elements.text("ManufacturerModelName")
    if model and "mmr" not in model.lower():
        raise InputError(
            f"{path.name} is raw data of a Siemens {model[:40]!r}, and only the mMR's is read. "
            "Convert it to a STIR sinogram or to PETSIRD, or send the scanner's reconstructed images."
        )

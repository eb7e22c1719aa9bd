"""One raw file, bare or in a vendor's DICOM object: what it is, and what its headers say."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from sparsepet_clinical.dicom.vendor_identity import stated_identity, wrapper_identity
from sparsepet_clinical.dicom.vendor_object import Wrapper
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.header import describe_rdf
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.mu_map import check_mu_map
from sparsepet_clinical.raw.parts import EMISSIONS, GE, MAPS, SIEMENS, Part
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.petsird.header import describe_petsird
from sparsepet_clinical.raw.record import check_record_version
from sparsepet_clinical.raw.siemens import listmode, norm, sinogram
from sparsepet_clinical.raw.stir_geometry import read_geometry
from sparsepet_clinical.raw.stir_sinogram import check_sinogram
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.raw.wrapped import wrapped_payload
from sparsepet_clinical.raw.wrapper_info import wrapped_norm_info, wrapped_scan_info
from sparsepet_clinical.tomography.scan_info import ScanInfo
from sparsepet_clinical.tomography.scanner import MMR, Scanner


class Origin(NamedTuple):
    scanner: Scanner
    info: ScanInfo
    inner: ScanInfo
    """What the raw header says without its wrapper."""


@dataclass(frozen=True, eq=False)
class RawFile:
    """`fault` is what was found to be wrong while telling what the file is."""

    part: Part
    path: Path
    header: Header | None = None
    wrapper: Wrapper | None = None
    fault: str | None = None

    @property
    def interfile(self) -> Header:
        """The header of a part that has one, unless it is damaged."""
        if self.header is None:
            raise InputError(self.fault or f"{self.path.name} has no Interfile header.")
        return self.header

    @property
    def payload(self) -> Payload:
        if self.header:
            return self.header.payload
        return wrapped_payload(self.path, self.wrapper) if self.wrapper else Payload.whole(self.path)

    @property
    def files(self) -> tuple[Path, ...]:
        """Itself, and its data file if it has one that can be found."""
        with suppress(InputError, OSError):
            return tuple(dict.fromkeys((self.path, self.payload.path)))
        return (self.path,)

    @cached_property
    def origin(self) -> Origin:
        """Of an emission or a norm. A file that is only cut short still has one."""
        if self.part in SIEMENS:
            info = scan_info(self.interfile)
            scanner = MMR
        elif self.fault:
            raise InputError(self.fault)
        elif self.part in GE:
            rdf = describe_rdf(self.payload)
            scanner, info = rdf.scanner, rdf.info
        elif self.part is Part.PETSIRD:
            petsird = describe_petsird(self.payload)
            scanner, info = petsird.scanner, petsird.info
        else:
            scanner, info = read_geometry(self.interfile).scanner, scan_info(self.interfile)
        if self.wrapper is None:
            return Origin(scanner, info, info)
        if self.part in EMISSIONS:
            return Origin(scanner, wrapped_scan_info(info, self.wrapper.elements, self.path.name), info)
        return Origin(scanner, wrapped_norm_info(info, self.wrapper.elements), info)

    def restated(self, decoded: ScanInfo) -> ScanInfo:
        """What a decoder found, such as a window's start, with the wrapper's clock and its other statements."""
        _, info, inner = self.origin
        changes = {name: value for name, value in vars(info).items() if value != getattr(inner, name)}
        if info.start and inner.start and decoded.start:
            changes["start"] = decoded.start + (info.start - inner.start)
        return replace(decoded, **changes)

    @property
    def info(self) -> ScanInfo:
        """Blank where the headers cannot be read, which `check` explains."""
        with suppress(InputError):
            return self.origin.info
        return ScanInfo()

    @property
    def machine(self) -> str:
        """The kind of scanner and its serial number, in the same words for all of its files."""
        with suppress(InputError):
            return f"{self.origin.scanner.name} {self.info.serial_number}".strip()
        return ""

    @property
    def length_mm(self) -> float | None:
        with suppress(InputError):
            return self.origin.scanner.length_mm
        return None

    @cached_property
    def identity(self) -> Dataset | None:
        """The patient and study, where the file names them."""
        if self.wrapper:
            return wrapper_identity(self.wrapper.elements)
        if self.part is Part.PETSIRD:
            with suppress(InputError):
                if (stated := describe_petsird(self.payload).identity).get("PatientID"):
                    return stated_identity(stated, str(self.info.injection or self.info.start))
        return None

    def check(self) -> None:
        """Refuse what the headers and the sizes of the files show to be wrong."""
        if self.fault:
            raise InputError(self.fault)
        if self.header:
            check_record_version(self.header)
        if self.part in MAPS:
            check_mu_map(self.interfile)
            return
        if self.part in SIEMENS:
            checks = (listmode.check_listmode, sinogram.check_sinogram, norm.check_norm)
            checks[SIEMENS.index(self.part)](self.interfile)
        elif self.header:
            check_sinogram(self.header)
        _ = self.origin

"""Telling a PETSIRD file, and what its header says."""

from dataclasses import dataclass

from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.petsird.detector import read_detector
from sparsepet_clinical.raw.petsird.exam import identity, scan_info
from sparsepet_clinical.raw.petsird.stream import open_petsird
from sparsepet_clinical.tomography.scan_info import ScanInfo
from sparsepet_clinical.tomography.scanner import Scanner


@dataclass(frozen=True)
class PetsirdHeader:
    scanner: Scanner
    info: ScanInfo
    identity: dict[str, str]
    """By DICOM keyword."""


def is_petsird(payload: Payload) -> bool:
    with payload.open() as file:
        start = file.read(64)
    return start.startswith(b"yardl") and b"PETSIRD" in start


def describe_petsird(payload: Payload) -> PetsirdHeader:
    with open_petsird(payload) as (stream, header):
        detector = read_detector(stream, header.scanner)
        info = scan_info(stream, header.exam, detector.types)
        return PetsirdHeader(detector.geometry.scanner, info, identity(stream, header.exam))

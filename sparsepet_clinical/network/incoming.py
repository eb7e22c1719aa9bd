"""What both listeners hand on, and which classes and transfer syntaxes they take."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts

from sparsepet_clinical.dicom.instance import IMAGE_CLASSES
from sparsepet_clinical.network.peer import Sender

PRIVATE_CLASSES = {
    "1.3.12.2.1107.5.9.1": "Siemens CSA Non-Image",
    "1.2.840.113619.4.30": "GE PET Raw Data",
    "1.3.46.670589.11.0.0.12.1": "Philips MR Spectrum",
    "1.3.46.670589.11.0.0.12.2": "Philips MR Series Data",
    "1.3.46.670589.11.0.0.12.4": "Philips MR Examcard",
}
STORAGE_CLASSES = frozenset({*(str(one.abstract_syntax) for one in AllStoragePresentationContexts), *PRIVATE_CLASSES})

SYNTAX_RANKS: dict[str, int] = {
    uid.ExplicitVRLittleEndian: 0,
    uid.DeflatedExplicitVRLittleEndian: 0,
    uid.JPEGLossless: 0,
    uid.JPEGLosslessSV1: 0,
    uid.JPEGLSLossless: 0,
    uid.JPEG2000Lossless: 0,
    uid.HTJ2KLossless: 0,
    uid.HTJ2KLosslessRPCL: 0,
    uid.RLELossless: 0,
    uid.ImplicitVRLittleEndian: 1,  # It drops the VRs of private elements.
    uid.ExplicitVRBigEndian: 2,
    uid.JPEGBaseline8Bit: 3,
    uid.JPEGExtended12Bit: 3,
    uid.JPEGLSNearLossless: 3,
    uid.JPEG2000: 3,
    uid.HTJ2K: 3,
}
_LOSSY = 3

Block = bytes | memoryview


@dataclass(frozen=True)
class Announced:
    """What a request says of its data set, who sent it and which AE title they called."""

    sop_class_uid: str
    sop_instance_uid: str
    transfer_syntax_uid: str
    sender: Sender
    called: str
    study_uid: str = ""
    """Only STOW-RS can announce it."""


OnStore = Callable[[Announced, Iterator[Block]], object]
"""Reads a data set as it arrives, and returns once it is safe or raises `RefusedError`.

A block is valid until the next is read. Reading raises `OSError` if the transfer is cut off.
"""

OnRefusal = Callable[[str, str], object]
"""Told the sender and the reason when a connection or an object is turned away."""


def choose_syntax(sop_class_uid: str, offers: Iterable[str]) -> str | None:
    """The first of the best rank, so that the sender need not transcode. PET and MR images never come lossy."""
    limit = _LOSSY if sop_class_uid in IMAGE_CLASSES else _LOSSY + 1
    usable = [offer for offer in offers if SYNTAX_RANKS.get(offer, limit) < limit]
    return min(usable, key=SYNTAX_RANKS.__getitem__, default=None)

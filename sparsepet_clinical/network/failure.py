"""How an exchange with a peer fails."""

from enum import IntEnum


class PeerError(ConnectionError):
    """A peer did not do what we asked. The message is one line, and quotes nothing that the peer said.

    It is `lasting` where trying again cannot help until somebody changes something.
    """

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting


class ProtocolError(ConnectionError):
    """The peer's bytes break the protocol."""


class Status(IntEnum):
    """Our answers to a request (PS3.4 B.2.3 and PS3.7 C). STOW-RS uses the same numbers."""

    SUCCESS = 0x0000
    PROCESSING_FAILURE = 0x0110
    CLASS_NOT_SUPPORTED = 0x0122
    UNRECOGNISED_OPERATION = 0x0211
    OUT_OF_RESOURCES = 0xA700
    NOT_AS_ANNOUNCED = 0xA900
    CANNOT_UNDERSTAND = 0xC000
    SYNTAX_NOT_SUPPORTED = 0xC122


class RefusedError(Exception):
    """We do not take an object. The reason is logged and sent to the peer, so it quotes nothing of the object."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def is_lasting(store_status: int) -> bool:
    """Whether sending the same object again would get the same answer."""
    return store_status >> 8 != 0xA7 and store_status not in (0x0110, 0x0210, 0x0213)

"""Who gets in."""

import socket
from collections.abc import Sequence
from enum import StrEnum
from ipaddress import ip_address

from sparsepet_clinical.network.peer import Sender

LOOPBACK = "127.0.0.1"


class Objection(StrEnum):
    """Why a sender does not get in. Only the first is final, so for the others it is told to try later."""

    STRANGER = "it is not an allowed sender"
    NO_ADDRESS = "the host that allow gives for its AE title cannot be looked up"
    BUSY = "limits.max_associations are open already"


def objection_to(sender: Sender, allow: Sequence[Sender]) -> Objection | None:
    """None if one entry has both the sender's AE title and its address or, with no entries, if it is local."""
    if not allow:
        return None if is_loopback(sender.host) else Objection.STRANGER
    objection = Objection.STRANGER
    for addresses in (addresses_of(entry.host) for entry in allow if entry.ae_title == sender.ae_title):
        if sender.host in addresses:
            return None
        if not addresses:
            objection = Objection.NO_ADDRESS
    return objection


def is_allowed(sender: Sender, allow: Sequence[Sender]) -> bool:
    return objection_to(sender, allow) is None


def listening_address(allow: Sequence[Sender]) -> str:
    """Loopback, unless an allowed sender is on another machine."""
    return LOOPBACK if all(is_loopback(sender.host) for sender in allow) else "0.0.0.0"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def addresses_of(host: str) -> set[str]:
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None, socket.AF_INET)}
    except OSError:
        return set()

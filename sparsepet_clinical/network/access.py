"""Who gets in."""

import socket
from collections.abc import Sequence
from ipaddress import ip_address

from sparsepet_clinical.network.peer import Sender

LOOPBACK = "127.0.0.1"


def is_allowed(sender: Sender, allow: Sequence[Sender]) -> bool:
    """Whether one entry has both the sender's AE title and its address. With no entries, whether it is local."""
    if not allow:
        return is_loopback(sender.host)
    return any(entry.ae_title == sender.ae_title and sender.host in addresses_of(entry.host) for entry in allow)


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

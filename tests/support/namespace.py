"""A network that holds only a loopback interface, for servers that listen on every interface they can find."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.tools import unavailable

_CLONE_NEWNET = 0x40000000
_SIOCGIFFLAGS = 0x8913
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


@contextmanager
def private_network():
    """Move this thread into a new network namespace. The threads and processes that it starts there stay there."""
    if sys.platform != "linux":
        unavailable("network namespaces need Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as home:
        if libc.unshare(_CLONE_NEWNET):
            unavailable(f"no network namespace ({os.strerror(ctypes.get_errno())}); try `unshare -rn pytest`")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            if libc.setns(home.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "The thread cannot return to its network")


def require_private_network():
    """Refuse to go on where another machine could reach a listening port."""
    interfaces = [name for _, name in socket.if_nameindex()]
    reachable = [name for name in interfaces if name != "lo" and _is_up(name)]
    assert not reachable, f"Enter private_network() first: {reachable} are up."


def _is_up(interface):
    with socket.socket() as control:
        answer = fcntl.ioctl(control, _SIOCGIFFLAGS, struct.pack("16s24x", interface.encode()))
    return bool(struct.unpack_from("H", answer, 16)[0] & _IFF_UP)


def free_port():
    """A port that nothing listens on. In a private network, nothing else will take it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    """Read from the kernel's table, because a probing connection would count as an association."""
    rows = [line.split() for line in Path("/proc/thread-self/net/tcp").read_text().splitlines()[1:]]
    return any(row[3] == "0A" and int(row[1].rpartition(":")[2], 16) == port for row in rows)

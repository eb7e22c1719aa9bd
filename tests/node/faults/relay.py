"""A TCP relay on loopback that fails where it is told to."""

import select
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    """Each connection takes the next of `faults`: after so many of the caller's bytes, "close", "reset" or "stall"."""

    daemon_threads = True

    def __init__(self, target_port, faults):
        super().__init__(("127.0.0.1", 0), None)
        self.target_port, self.faults = target_port, list(faults)
        self.port = self.server_address[1]
        self.address = f"RELAYED@127.0.0.1:{self.port}"

    def finish_request(self, caller, address):
        n_left, how = self.faults.pop(0) if self.faults else (float("inf"), None)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target_port)) as target:
            for one in (caller, target):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while n_left:
                [source, *_], _, _ = select.select([caller, target], [], [])
                if not (data := source.recv(min(n_left, 1 << 16))):
                    return
                (target if source is caller else caller).sendall(data)
                n_left -= len(data) * (source is caller)
            if how == "reset":
                target.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if how == "stall":  # Until either side gives up.
                watch = select.poll()
                for one in (caller, target):
                    watch.register(one, select.POLLRDHUP)
                watch.poll()


@contextmanager
def relay(target_port, faults):
    with Relay(target_port, faults) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

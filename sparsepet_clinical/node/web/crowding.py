"""Keeping idle connections from shutting operators out, or using up the descriptors that receiving needs."""

import asyncio
import time

from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 100


class YieldingProtocol(H11Protocol):
    """The oldest connection gives way to a new one. uvicorn itself waits for a first request for ever."""

    _opened_s: float

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._opened_s = time.monotonic()
        super().connection_made(transport)
        others = [one for one in self.connections if isinstance(one, YieldingProtocol)]
        if len(others) > MOST_CONNECTIONS:
            oldest = min(others, key=lambda one: one._opened_s)
            self.connections.discard(oldest)
            oldest.transport.abort()

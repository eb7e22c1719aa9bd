"""Who is logged in. Sessions are kept in memory, so they end with the node."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sparsepet_clinical.node.web.tokens import LOGIN_TOKEN, is_token, token

LIFETIME_S = 12 * 3600


@dataclass(frozen=True)
class Session:
    """`form_key` is in each of its forms. Another site can make a browser post, but cannot read the key."""

    name: str
    form_key: str
    token: str
    ends_s: float
    notices: dict[int, str] = field(default_factory=dict)
    """What the last action on a job did, until it has been shown."""

    @property
    def operator(self) -> str:
        """As the audit trail has it. The name is only what was typed, so it must not pass for a system user's."""
        return f"{self.name} (status page)"


class Sessions:
    """A session ends at logout, after `LIFETIME_S`, or when the token changes."""

    def __init__(self, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder, self._clock = folder, clock
        self._open: dict[str, Session] = {}
        self._lock = threading.Lock()

    def log_in(self, name: str, given_token: str) -> str | None:
        """The new session's cookie, or None for a wrong token."""
        with self._lock:
            expected, now_s = token(self._folder, LOGIN_TOKEN), self._clock()
            if not is_token(given_token, expected):
                return None
            self._open = {cookie: one for cookie, one in self._open.items() if one.ends_s > now_s}
            cookie = secrets.token_urlsafe(32)
            self._open[cookie] = Session(name, secrets.token_urlsafe(32), expected, now_s + LIFETIME_S)
            return cookie

    def find(self, cookie: str) -> Session | None:
        with self._lock:
            one = self._open.get(cookie)
            return one if one and one.ends_s > self._clock() and one.token == token(self._folder, LOGIN_TOKEN) else None

    def log_out(self, cookie: str) -> None:
        with self._lock:
            self._open.pop(cookie, None)

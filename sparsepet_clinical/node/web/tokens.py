"""The secrets that open the page, and where the page is. All are files that only the node's owner can read."""

import secrets
from pathlib import Path

LOGIN_TOKEN = "page.token"
METRICS_TOKEN = "metrics.token"
"""Opens `/metrics` and nothing else, so that a monitoring server cannot release a result."""
PAGE_URL = "page.url"

_SHORTEST = 22


def token(folder: Path, name: str) -> str:
    """The file's token, read at each use. One that is missing or too short to be safe is replaced."""
    path = folder / name
    if not path.exists():
        path.touch(mode=0o600)
    if len(found := path.read_text(encoding="utf-8", errors="replace").strip()) >= _SHORTEST:
        return found
    path.write_text(made := secrets.token_urlsafe(32), encoding="utf-8")
    return made


def is_token(given: str, expected: str) -> bool:
    """Compare in constant time. Spaces that came with a paste do not count."""
    return secrets.compare_digest(given.strip().encode(), expected.encode())

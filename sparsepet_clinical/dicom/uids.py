"""UIDs that follow from what an object is, so that making it again gives the same one."""

import json
import uuid

from sparsepet_clinical import __version__

_NAMESPACE = uuid.UUID("7b0f6c1e-52d4-4c0b-9d67-3a8e1f25c9b4")


def derived_uid(*parts: str) -> str:
    """A UID under 2.25 (PS3.5 B.2) that depends on the parts alone."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, json.dumps(parts)).int}"


IMPLEMENTATION_UID = derived_uid("implementation")
IMPLEMENTATION_NAME = f"SPARSEPET {__version__}"[:16]


def series_number(series_uid: str) -> int:
    """For one of our series: above the scanner's own numbers, and its own so that viewers keep it apart."""
    return 10000 + int(series_uid.rpartition(".")[2][-9:]) % 20000

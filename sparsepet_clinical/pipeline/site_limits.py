"""The limits that a site gives to `process`, in the tables that `node.toml` has for them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gate import check_limits
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.limits import SiteLimits


class _Tables(BaseModel):
    qa: dict[str, SiteLimits]


def load_limits(given: str | Path | Mapping[str, Any], installed: Installed) -> dict[str, SiteLimits]:
    """By plugin, from a TOML file with `[qa.PLUGIN]` tables or from a mapping of what they would hold."""
    where, tables = ("limits", given) if isinstance(given, Mapping) else (Path(given).name, _read(Path(given)))
    limits = validate_settings(_Tables, {"qa": tables}, where).qa
    for name, own in limits.items():
        check_limits(installed.named(name), own)
    return limits


def _read(path: Path) -> object:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"The limits file {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path.name} is not TOML in UTF-8: {error}.") from None
    # A node's own file has other tables. In any other file, one of those is a misspelt heading.
    strays = [] if path.name == "node.toml" else [key for key in document if key != "qa"]
    if strays or not document.get("qa"):
        found = f"has {strays[0]}" if strays else "sets no limit"
        raise InputError(f"{path.name} {found}. Limits go under headings such as [qa.low-dose].")
    return document["qa"]

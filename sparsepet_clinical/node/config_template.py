"""Writing a new node's commented `node.toml`."""

import json
from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap

from pydantic import BaseModel

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.settings import Stow
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.folder import CONFIG_NAME
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.plugin.settings import describe_settings

_TITLES = {
    "retention": "How long things are kept.",
    "limits": "What the node takes in.",
    "tls": "Certificates, for listening and for sending.",
    "page": "The status page.",
    "cluster": "The Dask cluster, if there is a scheduler.",
    "stow": "STOW-RS as an input. It is off until it has a port and a password file.",
}
_EXAMPLES = """\
# Without routes, every plugin takes what suits it. With them, only what a route gives it. For example:
#   [[routes]]
#   called = "LOWDOSE"
#   headers = { StationName = "PETMR*" }
#   plugin = "low-dose"
#   settings = { device = "cpu" }
#   send_to = ["RESEARCH@192.0.2.8:104"]

# The site's own QA limits. `plugins` lists the metrics. For example:
#   [qa.PLUGIN]
#   METRIC = { warn_above = 2, fail_above = 5 }

# How to log in to a DICOMweb destination. For example:
#   [logins."https://pacs.example/dicom-web"]
#   token_file = "pacs.token"
"""


def write_config(folder: Path, config: NodeConfig, installed: Installed) -> Path:
    """Write `config`, but for its routes, logins, QA limits and plugins. Defaults and examples are comments."""
    path = folder / CONFIG_NAME
    if path.exists():
        raise InputError(f"{path} exists already. Edit it, or choose another folder.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the node.")
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        folder.chmod(0o700)
    path.touch(mode=0o600)
    path.write_text("\n".join(_lines(config, installed)) + "\n", encoding="utf-8")
    return path


def _lines(config: NodeConfig, installed: Installed) -> Iterator[str]:
    values, chosen = config.model_dump(mode="json"), config.model_dump(mode="json", exclude_unset=True)
    for name, field in NodeConfig.model_fields.items():
        if field.description:
            yield from _comment(field.description)
            yield f"# {name} (not set)\n" if values[name] is None else f"{name} = {_toml(values[name])}\n"
    yield "# To change one of the following, remove the # before it. Relative paths start at the node's folder."
    tables = {name: type(value) for name, value in config if isinstance(value, BaseModel)} | {"stow": Stow}
    for name, kind in tables.items():
        yield f"\n# {_TITLES[name]}"
        yield from _defaults(kind, f"{name}.")
        yield from (f"{name}.{key} = {_toml(value)}" for key, value in (chosen.get(name) or {}).items())
    yield f"\n{_EXAMPLES}"
    yield "# Each plugin's settings, as `--set` takes them. Remove the # before the setting and the plugin's name."
    for name, plugin in installed.plugins.items():
        yield f"\n# [plugins.{name}]"
        yield from _defaults(plugin.run.settings)


def _defaults(kind: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for key, default, meaning in describe_settings(kind):
        yield from _comment(meaning, "#   ")
        yield f"# {prefix}{key} (not set)" if default is None else f"# {prefix}{key} = {_toml(default)}"


def _toml(value: object) -> str:
    """JSON is TOML too, once its tables have = for their colons."""
    return json.dumps(value, separators=(", ", " = "), ensure_ascii=False)


def _comment(text: str, indent: str = "# ") -> list[str]:
    return wrap(text, 100, initial_indent=indent, subsequent_indent=indent)

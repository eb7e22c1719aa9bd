"""`node.toml`: reading it, and writing a commented one."""

import json
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import wrap
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import DEFAULT_AE_TITLE, Destination, Sender, parse_ae_title
from sparsepet_clinical.pipeline.job import code_sha256
from sparsepet_clinical.plugin.contract import Settings
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.plugin.settings import describe_settings, validate_settings

CONFIG_NAME = "node.toml"

_Seconds = Annotated[float, Field(ge=0, le=1e6)]


def _parsed_by(parse: Callable[[str], Any]) -> PlainValidator:
    def validate(value: object) -> Any:
        try:
            return parse(str(value))
        except InputError as error:
            raise ValueError(str(error).removeprefix(f"{value!r} is ")) from None

    return PlainValidator(validate)


class NodeConfig(Settings):
    """The descriptions here are the comments of a new `node.toml`."""

    format_version: Literal[1] = 1
    """The version of this file's format."""
    ae_title: Annotated[str, _parsed_by(parse_ae_title)] = DEFAULT_AE_TITLE
    """The node's AE title."""
    port: int = Field(default=11112, ge=0, le=65535)
    """The TCP port to listen on. 0 takes any that is free."""
    allow: tuple[Annotated[Sender, _parsed_by(Sender.parse), PlainSerializer(str)], ...] = ()
    """Who may send, each as "AE@HOST". With none, only programs on this machine can connect."""
    send_to: tuple[Annotated[Destination, _parsed_by(Destination.parse), PlainSerializer(str)], ...] = ()
    """Where results go, each as "AE@HOST:PORT". With none, they stay in the node's jobs folder."""
    quiet_s: _Seconds = 10
    """A series that does not state its count is complete after this many seconds without a new instance."""
    optional_wait_s: _Seconds = 60
    """A job that lacks optional series starts when its study has been quiet for this many seconds."""
    job_limit_s: _Seconds = Field(default=7200, gt=0)
    """A job that runs for longer than this many seconds is stopped, and fails."""
    retry_s: _Seconds = Field(default=5, gt=0)
    """A failed delivery is tried again after this many seconds, then ever less often, down to every 10 minutes."""
    series_kinds: dict[str, SeriesKind] = Field(default_factory=dict)
    """What a series is if its description fits a pattern, such as { "*bravo*" = "t1" }. The first that fits wins."""
    plugins: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each plugin's settings, as `--set` takes them. Relative paths start at the node's folder."""


def require_node(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the node's folder, which holds its {CONFIG_NAME}.")
    if not (folder / CONFIG_NAME).exists():
        raise InputError(f"{folder} is not a node: it has no {CONFIG_NAME}. Make one with `init`.")


def load_config(folder: Path) -> NodeConfig:
    """Read the node's configuration. A mistake is named by its key."""
    require_node(folder)
    path = folder / CONFIG_NAME
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    return validate_settings(NodeConfig, values, str(path))


def plugin_settings(config: NodeConfig, installed: Installed) -> dict[str, Settings]:
    """The settings of every plugin that loads, by name."""
    for name in config.plugins:
        if name not in installed.plugins and name not in installed.broken:
            known = ", ".join(installed.plugins) or "none"
            raise InputError(f"{CONFIG_NAME}: plugins.{name} is not an installed plugin. Installed: {known}.")
    settings = {}
    for name, plugin in installed.plugins.items():
        values = config.plugins.get(name, {})
        settings[name] = validate_settings(plugin.run.settings, values, f"{CONFIG_NAME}: plugins.{name}")
        if values:
            code_sha256(plugin, settings[name])  # A mistyped path shows now, and not when a scan has come.
    return settings


def write_config(folder: Path, config: NodeConfig, installed: Installed) -> Path:
    """Write a new node's configuration, with the plugins' defaults as comments."""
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
    values = config.model_dump(mode="json")
    for name, field in NodeConfig.model_fields.items():
        yield from _comment(field.description or "")
        if name != "plugins":
            yield f"{name} = {_toml(values[name])}\n"
    yield "# To change one, remove the # before it and before its plugin's name."
    for name, plugin in installed.plugins.items():
        yield f"\n# [plugins.{name}]"
        for key, default, meaning in describe_settings(plugin.run.settings):
            yield from _comment(meaning, "#   ")
            yield f"# {key} (not set)" if default is None else f"# {key} = {_toml(default)}"


def _toml(value: object) -> str:
    """JSON is TOML too, once its tables have = for their colons."""
    return json.dumps(value, separators=(", ", " = "), ensure_ascii=False)


def _comment(text: str, indent: str = "# ") -> list[str]:
    return wrap(text, 100, initial_indent=indent, subsequent_indent=indent)

"""What `node.toml` may hold, and reading it."""

import re
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.valuerep import STR_VR

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.access import listening_address
from sparsepet_clinical.network.peer import (
    DEFAULT_AE_TITLE,
    Destination,
    Sender,
    WebDestination,
    parse_ae_title,
    parse_destination,
)
from sparsepet_clinical.network.settings import Limits, Login, Stow, Tls
from sparsepet_clinical.node.folder import CONFIG_NAME, require_node
from sparsepet_clinical.node.web.config import PageConfig
from sparsepet_clinical.pipeline.cluster.settings import ClusterSettings, scheduler_address
from sparsepet_clinical.plugin.contract import Settings
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.limits import SiteLimits

AnyDestination = Destination | WebDestination


def _parsed_by(parse: Callable[[str], Any]) -> PlainValidator:
    def validate(value: object) -> Any:
        try:
            return parse(str(value))
        except InputError as error:
            raise ValueError(str(error).removeprefix(f"{value!r} is ")) from None

    return PlainValidator(validate)


def _title_or_sender(text: str) -> str:
    return str(Sender.parse(text)) if "@" in text else parse_ae_title(text)


def _text_keyword(keyword: str) -> str:
    tag = tag_for_keyword(keyword)
    if tag is None or dictionary_VR(tag) not in STR_VR:
        raise ValueError("not the DICOM keyword of an attribute that holds text, such as StationName")
    return keyword


def _days(value: object) -> object:
    if isinstance(value, bool) or not (value == "forever" or (isinstance(value, int | float) and 0 < value < 1e6)):
        raise ValueError('give a number of days above 0 without quotes, or "forever"')
    return value


_Seconds = Annotated[float, Field(ge=0, le=1e6)]
_Days = Annotated[int | float | Literal["forever"], BeforeValidator(_days)]
_AeTitle = Annotated[str, _parsed_by(parse_ae_title)]
_Destinations = tuple[Annotated[AnyDestination, _parsed_by(parse_destination), PlainSerializer(str)], ...]
_WebAddress = Annotated[str, _parsed_by(lambda text: str(WebDestination.parse(text)))]


class Route(Settings):
    """Gives a plugin the series that meet all of its conditions."""

    name: str = ""
    plugin: str
    sender: Annotated[str, _parsed_by(_title_or_sender)] | None = None
    called: _AeTitle | None = None
    headers: dict[Annotated[str, AfterValidator(_text_keyword)], str] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)
    send_to: _Destinations | None = None


class Retention(Settings):
    days: _Days = 30
    """A study and its results are removed when they have been delivered, or left untaken, for this many days of
    the node's running. What is undelivered, held or failed stays. "forever" removes nothing."""
    audit_days: _Days = 2200
    """The same for the lines of the audit trail."""


class NodeCluster(ClusterSettings):
    wait_s: float = Field(default=86_400, ge=0, le=1e7)
    """Jobs fail once the cluster has been without a scheduler, or without workers, for this many seconds."""
    shared: Path | None = None
    """A folder that the node and the workers all see at one path. Each job's files pass through it."""


class NodeConfig(Settings):
    """The descriptions here are the comments of a new `node.toml`."""

    format_version: Literal[1] = 1
    """The version of this file's format."""
    ae_title: _AeTitle = DEFAULT_AE_TITLE
    """The node's AE title."""
    port: int = Field(default=11112, ge=0, le=65535)
    """The TCP port to listen on. 0 takes any that is free."""
    allow: tuple[Annotated[Sender, _parsed_by(Sender.parse), PlainSerializer(str)], ...] = ()
    """Who may send, each as "AE@HOST". With none, only programs on this machine can connect."""
    send_to: _Destinations = ()
    """Where results go, each as "AE@HOST:PORT", "tls://AE@HOST:PORT" or "https://HOST/dicom-web". With none, they
    stay in the node's jobs folder."""
    fetch_from: tuple[Annotated[Destination, _parsed_by(Destination.parse), PlainSerializer(str)], ...] = ()
    """The PACS to ask for series that a job lacks, each as "AE@HOST:PORT". They may send to the node."""
    commitment: bool = True
    """Ask each destination that offers it for storage commitment. List it in allow, so that it can answer."""
    require_tls: bool = False
    """The DICOM port speaks only TLS, and demands a client certificate. It needs the three tls settings."""
    quiet_s: _Seconds = 10
    """A series that does not state its count is complete after this many seconds without a new instance."""
    optional_wait_s: _Seconds = 60
    """A job that lacks optional series starts when its study has been quiet for this many seconds."""
    workers: int = Field(default=1, ge=1, le=64)
    """How many jobs run at once. One job can use every core."""
    scheduler: str | None = None
    """A Dask scheduler, as "tls://HOST:PORT", whose cluster runs the jobs. It needs the cluster settings. Set workers
    to as many jobs as the cluster can run at once."""
    job_limit_s: _Seconds = Field(default=7200, gt=0)
    """A job that runs for longer than this many seconds is stopped, and fails."""
    job_memory_mb: float | None = Field(default=None, gt=0)
    """A job that takes more memory is stopped, and fails. If not set, the workers share 80 % of the machine's."""
    job_attempts: int = Field(default=3, ge=1)
    """A job fails when a crash, of its worker or of the node, or a disk that it filled has cut it off this often."""
    drain_s: _Seconds = 60
    """When told to stop, the node gives running jobs and their deliveries this many seconds to finish."""
    retry_s: _Seconds = Field(default=5, gt=0)
    """A failed delivery is tried again after this many seconds, then ever less often, down to every 10 minutes."""
    log_format: Literal["text", "json"] = "text"
    """The log's lines, as "text" or "json"."""
    series_kinds: dict[str, SeriesKind] = Field(default_factory=dict)
    """What a series is if its description fits a pattern, such as { "*bravo*" = "t1" }. The first that fits wins."""
    retention: Retention = Retention()
    limits: Limits = Limits()
    tls: Tls = Tls()
    page: PageConfig = PageConfig()
    cluster: NodeCluster = NodeCluster()
    stow: Stow | None = None
    logins: dict[_WebAddress, Login] = Field(default_factory=dict)
    routes: tuple[Route, ...] = ()
    qa: dict[str, SiteLimits] = Field(default_factory=dict)
    plugins: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @property
    def destinations(self) -> list[AnyDestination]:
        """Every one that a result may go to."""
        return list(dict.fromkeys([*self.send_to, *(one for route in self.routes for one in route.send_to or ())]))

    @property
    def senders(self) -> list[Sender]:
        """Who may connect. Empty means any program on this machine."""
        return [*self.allow, *self._archives] if self.allow else []

    @property
    def _archives(self) -> list[Sender]:
        return [Sender(pacs.ae_title, pacs.host) for pacs in self.fetch_from]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if not self.allow and listening_address(self._archives) != listening_address(()):
            raise ValueError("fetch_from names another machine, which cannot send to the node while allow is empty")
        if self.scheduler is not None:
            try:
                scheduler_address(self.scheduler, self.cluster)
            except InputError as error:
                raise ValueError(f"scheduler: {error}") from None
            if not self.cluster.shared:
                raise ValueError("scheduler needs cluster.shared, a folder that the node and the workers all see")
        for address in self.logins.keys() - map(str, self.destinations):
            raise ValueError(f"logins.{address} is in no send_to")
        titles = {sender.ae_title for sender in self.senders}
        for number, route in enumerate(self.routes):
            if titles and route.sender and route.sender.rsplit("@", 1)[0] not in titles:
                raise ValueError(f"routes.{number}.sender = {route.sender!r} is not in allow")
        return self


def load_config(folder: Path) -> NodeConfig:
    """Read the node's configuration. A mistake is named by its key."""
    require_node(folder)
    path = folder / CONFIG_NAME
    try:
        values = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}.{_lookalike(text, str(error))}") from None
    try:
        return validate_settings(NodeConfig, values, str(path))
    except InputError as error:  # An address that was refused for holding a password must not reach the log.
        raise InputError(re.sub(r"(?i)(https?://)[^\s']*@", r"\1***@", str(error))) from None


def _lookalike(text: str, error: str) -> str:
    """Name the character at a syntax error if it only looks like a space or a quote, as pasted text's often do."""
    if not (place := re.search(r"line (\d+), column (\d+)", error)):
        return ""
    letter = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    return "" if letter.isascii() else f" It has a {unicodedata.name(letter, 'special character').lower()} there."

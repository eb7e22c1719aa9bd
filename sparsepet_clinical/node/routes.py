"""Which plugin a series goes to, with which settings, and where its results go."""

import sqlite3
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sparsepet_clinical.dicom.instance import require_elements
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.access import is_allowed
from sparsepet_clinical.network.peer import Sender
from sparsepet_clinical.node.config import AnyDestination, NodeConfig, Route
from sparsepet_clinical.node.folder import CONFIG_NAME, spooled_path
from sparsepet_clinical.node.ledger import Database
from sparsepet_clinical.pipeline.gate import check_limits
from sparsepet_clinical.pipeline.job import code_sha256
from sparsepet_clinical.plugin.contract import Plugin, Settings
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.plugin.settings import validate_settings

# A series that the node fetched only fills a role. It makes no job unless somebody also sends it.
_ORIGINS = """
    SELECT sender, called FROM origins JOIN series ON id = series WHERE id = ? AND NOT EXISTS (
        SELECT 1 FROM fetched WHERE (fetched.study_uid, fetched.series_uid) = (series.study_uid, series.series_uid)
        AND instr(sender, ae_title || '@') = 1)
    ORDER BY origins.rowid
"""

_KNOWN_SENDERS: set[tuple[str, str]] = set()
"""Each route's sender with those found to be it, so that an outage of DNS sends no result by another route."""


@dataclass(frozen=True)
class Routed:
    """A route that a series takes, and the AE titles by which it was called for. Each makes a line of jobs."""

    route: Route
    called: tuple[str, ...]


def routes_taken(db: Database, config: NodeConfig, plugin: str, series: int) -> list[Routed]:
    """For each time that the series was sent, the first of the plugin's routes that fits."""
    routes = [route for route in _routes(config, [plugin]) if _headers_fit(db, route, series)]
    called_for: dict[int, list[str]] = {}
    seen = set()
    for sender, called in db.execute(_ORIGINS, (series,)).fetchall():
        first = next((n for n, route in enumerate(routes) if _origin_fits(route, sender, called)), None)
        if first is not None and called not in seen:
            called_for.setdefault(first, []).append(called)
            seen.add(called)
    return [Routed(routes[n], tuple(called)) for n, called in called_for.items()]


def route_among(taken: Sequence[Routed], called: str) -> Routed | None:
    """The one that a job belongs to. A job whose called title is no longer known counts for the first."""
    return next((one for one in taken if called in one.called), taken[0] if taken else None)


def route_of(db: Database, config: NodeConfig, job: sqlite3.Row) -> Route | None:
    """The job's route under the present configuration."""
    routed = route_among(routes_taken(db, config, job["plugin"], job["primary_series"]), job["called"])
    return routed.route if routed else None


def destinations_of(config: NodeConfig, route: Route | None) -> Sequence[AnyDestination]:
    if route is None:
        return ()
    return config.send_to if route.send_to is None else route.send_to


def settings_of(config: NodeConfig, plugin: Plugin, route: Route) -> Settings:
    """The route's own settings win over those of the plugin's table."""
    values = config.plugins.get(plugin.name, {})
    settings = validate_settings(plugin.run.settings, values, f"{CONFIG_NAME}: plugins.{plugin.name}")
    if not route.settings:
        return settings
    return validate_settings(plugin.run.settings, values | route.settings, f"{CONFIG_NAME}: {route.name}.settings")


def load_routes(config: NodeConfig, installed: Installed) -> list[tuple[Route, Settings]]:
    """Every route whose plugin loads, with its settings. A mistake in what concerns plugins is named by its key."""
    named = {f"{table}.{name}": name for table in ("plugins", "qa") for name in getattr(config, table)}
    named |= {f"routes.{n}.plugin = {route.plugin!r}": route.plugin for n, route in enumerate(config.routes)}
    for key, name in named.items():
        if name not in installed.plugins and name not in installed.broken:
            known = ", ".join(installed.plugins) or "none"
            raise InputError(f"{CONFIG_NAME}: {key} is not an installed plugin. Installed: {known}.")
    for name, plugin in installed.plugins.items():
        check_limits(plugin, config.qa.get(name, {}))
    loaded = []
    for route in _routes(config, list(installed.plugins)):
        plugin = installed.plugins[route.plugin]
        loaded.append((route, settings := settings_of(config, plugin, route)))
        if route.settings or config.plugins.get(plugin.name):
            code_sha256(plugin, settings)  # A mistyped path shows now, and not when a scan has come.
    return loaded


def _routes(config: NodeConfig, plugins: Sequence[str]) -> list[Route]:
    if not config.routes:
        return [Route(plugin=name) for name in plugins]
    named = (route.model_copy(update={"name": route.name or f"routes.{n}"}) for n, route in enumerate(config.routes))
    return [route for route in named if route.plugin in plugins]


def _origin_fits(route: Route, sender: str, called: str) -> bool:
    if route.called not in (None, called):
        return False
    title, _, host = sender.rpartition("@")
    if not route.sender or "@" not in route.sender:
        return route.sender in (None, title)
    if (route.sender, sender) not in _KNOWN_SENDERS and is_allowed(Sender(title, host), [Sender.parse(route.sender)]):
        _KNOWN_SENDERS.add((route.sender, sender))
    return (route.sender, sender) in _KNOWN_SENDERS


def _headers_fit(db: Database, route: Route, series: int) -> bool:
    if not route.headers:
        return True
    query = "SELECT sha256 FROM instances WHERE series = ? AND NOT conflicting ORDER BY sop_instance_uid LIMIT 1"
    try:
        elements, _ = require_elements(spooled_path(db.folder, db.execute(query, (series,)).fetchone()[0]))
    except InputError:
        return False
    return all(fnmatchcase(_plain(elements.text(key)), _plain(pattern)) for key, pattern in route.headers.items())


def _plain(text: str) -> str:
    """Without the differences that nobody sees: case, kinds of space, and how accents are composed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())

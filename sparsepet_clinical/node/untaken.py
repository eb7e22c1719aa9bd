"""Saying why no job takes a series."""

from collections.abc import Sequence
from contextlib import suppress

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Database
from sparsepet_clinical.node.routes import routes_taken
from sparsepet_clinical.pipeline.failure import without_identity
from sparsepet_clinical.pipeline.match import unsuitable
from sparsepet_clinical.plugin.contract import Plugin, Role, Scope


def why_untaken(db: Database, config: NodeConfig, plugins: Sequence[Plugin], series: int, header: SeriesHeader) -> str:
    """A sentence for each plugin, true for as long as no job has the series."""
    reasons = [header.problem] if header.problem else []
    for plugin in plugins:
        is_routed = bool(routes_taken(db, config, plugin.name, series))
        reasons.append(f"{plugin.name}: {_reason(plugin, header, is_routed).rstrip('.')}.")
    return without_identity(" ".join(reasons), [header.patient]) if plugins else "No plugin is installed."


def is_scanner_wide(header: SeriesHeader, plugins: Sequence[Plugin]) -> bool:
    """Whether the jobs of other studies may take this series."""
    roles = (role for plugin in plugins for role in plugin.roles if role.scope is Scope.SCANNER)
    return any(not _objection(role, header) for role in roles)


def _reason(plugin: Plugin, header: SeriesHeader, is_routed: bool) -> str:
    primary, *others = plugin.roles
    if header.made_by == plugin.name:
        return "it is this plugin's own output"
    objection = _objection(primary, header)
    if not objection and not is_routed:
        return "it suits, but no route fits its sender, called AE title and headers, or it was only fetched"
    for role in others:
        if not _objection(role, header):
            whose = "scanner" if role.scope is Scope.SCANNER else "patient and study"
            article = "an" if primary.name[0] in "aeiou" else "a"
            series = f"{article} {primary.name} series of its {whose}"
            return f"it suits the role {role.name}, but no job of {series} has chosen it"
    return objection or "matching failed, as the log says"


def _objection(role: Role, header: SeriesHeader) -> str | None:
    with suppress(Exception):
        return unsuitable(role, header)
    return "the plugin raised an error when asked about it"

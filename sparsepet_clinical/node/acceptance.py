"""The site's acceptance of models, without which no learned image is delivered."""

from contextlib import chdir
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.models.manifest import MANIFEST_NAME, Model, load_model
from sparsepet_clinical.node.config import NodeConfig, load_config
from sparsepet_clinical.node.ledger import Database, Event, opened
from sparsepet_clinical.node.migrated import complete_migrated
from sparsepet_clinical.node.results import let_out
from sparsepet_clinical.node.routes import load_routes
from sparsepet_clinical.plugin.contract import Plugin
from sparsepet_clinical.plugin.discovery import Installed, discover
from sparsepet_clinical.qa.record import read_record

_SHORTEST_PREFIX = 8


def configured_models(folder: Path, config: NodeConfig, installed: Installed, plugin: Plugin) -> list[Model]:
    """The models among the files that the plugin depends on, by any of its routes."""
    with chdir(folder):  # Relative paths in settings start there.
        routes = load_routes(config, installed)
        paths = [
            path for route, settings in routes if route.plugin == plugin.name for path in plugin.depends_on(settings)
        ]
        models = [load_model(path.resolve(), plugin.name) for path in paths if (path / MANIFEST_NAME).is_file()]
    return list({model.sha256: model for model in models}.values())


def accept(folder: Path, plugin_name: str, *, operator: str, sha256: str | None = None) -> list[str]:
    """Accept the model that `node.toml` gives the plugin, and let out what waited for it. Returns lines to show.

    Where more than one could be meant, `sha256` or its beginning must say which.
    """
    config, installed = load_config(folder), discover()
    plugin = installed.named(plugin_name)
    configured = {model.sha256: model for model in configured_models(folder, config, installed, plugin)}
    with opened(folder, to_change=True) as ledger, ledger.transaction() as db:
        complete_migrated(db)
        query = "SELECT DISTINCT model FROM jobs WHERE state = 'held' AND plugin = ? AND instr(held_for, 'model')"
        awaited = [model for [model] in db.execute(query, (plugin.name,))]
        chosen = _choose(
            plugin.name, list(configured | dict.fromkeys(awaited) if sha256 else configured or awaited), sha256
        )
        lines = [f"Accepted {_named(configured.get(chosen))} for {plugin.name}, SHA-256 {chosen}."]
        if db.execute("INSERT OR IGNORE INTO accepted_models VALUES (?, ?)", (plugin.name, chosen)).rowcount:
            db.note(Event("accept", None, operator, f"model {chosen} of {plugin.name}"))
        if n_jobs := _let_out_held(db, plugin.name, chosen, operator):
            lines.append(f"Jobs that no longer wait for it: {n_jobs}.")
    others = (model for model in awaited if model != chosen)
    return lines + [
        f"Results of another model are still held. Accept it with --sha256 {model[:12]}." for model in others
    ]


def _choose(plugin: str, candidates: list[str], prefix: str | None) -> str:
    known = ", ".join(sha256[:12] for sha256 in candidates)
    if not candidates:
        raise InputError(f"{plugin} uses no model as this node is set up, and no result waits for one.")
    if prefix is not None:
        prefix = prefix.strip().lower()
        candidates = [one for one in candidates if one.startswith(prefix) and len(prefix) >= _SHORTEST_PREFIX]
    if len(candidates) != 1:
        raise InputError(f"Say which model of {plugin} is meant, with --sha256 and one of: {known}.")
    return candidates[0]


def _named(model: Model | None) -> str:
    if model is None:
        return "the model"
    return f"the model {model.manifest.name}{' (trained on simulation)' * model.manifest.trained_on_simulation}"


def _let_out_held(db: Database, plugin: str, sha256: str, operator: str) -> int:
    query = "SELECT id, folder FROM jobs WHERE state = 'held' AND plugin = ? AND model = ? AND instr(held_for, 'model')"
    n_jobs = 0
    for job, folder in db.execute(query, (plugin, sha256)).fetchall():
        if (db.folder / folder).exists():
            let_out(db, job, read_record(db.folder / folder), actor=operator)
            n_jobs += 1
    return n_jobs

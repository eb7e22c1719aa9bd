"""All of the checks, in order."""

from collections.abc import Iterator
from contextlib import chdir
from datetime import date
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.models.manifest import Model
from sparsepet_clinical.node.acceptance import configured_models
from sparsepet_clinical.node.config import NodeConfig, load_config
from sparsepet_clinical.node.doctor import connections, storage
from sparsepet_clinical.node.doctor.calibrations import check_calibrations
from sparsepet_clinical.node.doctor.finding import Finding, guarded
from sparsepet_clinical.node.doctor.machine import check_machine
from sparsepet_clinical.node.folder import CONFIG_NAME, require_node
from sparsepet_clinical.node.ledger import opened
from sparsepet_clinical.node.results import is_accepted
from sparsepet_clinical.node.routes import load_routes
from sparsepet_clinical.plugin.contract import Plugin
from sparsepet_clinical.plugin.discovery import Installed, discover


def examine(folder: Path | None, *, deep: bool = False) -> Iterator[Finding]:
    """Check the machine, and the node in `folder` if one is given. `deep` reads every spooled object."""
    if folder:
        require_node(folder)
    installed = discover()
    yield from check_machine(installed)
    if folder:
        yield from _check_node(folder.resolve(), installed, deep)
    else:
        yield from _check_models(None, NodeConfig(), installed)


def _check_node(folder: Path, installed: Installed, deep: bool) -> Iterator[Finding]:
    try:
        config = load_config(folder)
        with chdir(folder):
            load_routes(config, installed)
    except (InputError, OSError) as error:
        yield Finding("fail", CONFIG_NAME, f"{error} The checks that depend on it are left out.")
        secrets = []
    else:
        yield Finding("ok", CONFIG_NAME, "It is valid.")
        yield from _check_models(folder, config, installed)
        yield from check_calibrations(folder, config, installed, date.today())
        yield from guarded("node", connections.check_ports(folder, config))
        yield from guarded("credentials", connections.check_credentials(folder, config))
        yield from guarded("peers", connections.check_peers(folder, config))
        yield from guarded("cluster", connections.check_cluster(folder, config))
        yield from guarded("disk", storage.check_disk(folder, config.limits))
        secrets = connections.secret_files(folder, config)
    yield from guarded("permissions", storage.check_permissions(folder, secrets))
    yield from guarded("ledger", storage.check_ledger(folder, deep=deep))


def _check_models(folder: Path | None, config: NodeConfig, installed: Installed) -> Iterator[Finding]:
    def check(subject: str, plugin: Plugin) -> Iterator[Finding]:
        for model in configured_models(folder or Path(), config, installed, plugin):
            text = f"{model.manifest.name} ({model.sha256[:12]}) matches its manifest"
            if not folder:
                yield Finding("ok", subject, f"{text}.")
            elif _site_has_accepted(folder, model):
                yield Finding("ok", subject, f"{text}, and is accepted.")
            else:
                yield Finding("warn", subject, f"{text}, but its images are held until you `accept` it.")

    for name, plugin in installed.plugins.items():
        yield from guarded(f"model of {name}", check(f"model of {name}", plugin))


def _site_has_accepted(folder: Path, model: Model) -> bool:
    if not storage.has_current_ledger(folder):
        return False
    with opened(folder) as ledger, ledger.snapshot() as db:
        return is_accepted(db, model.manifest.plugin, model.sha256)

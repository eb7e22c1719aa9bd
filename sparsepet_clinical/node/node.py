"""Starting, draining and stopping the node's parts."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.node.catalogue import Catalogue
from sparsepet_clinical.node.cluster_worker import ClusterWorker
from sparsepet_clinical.node.commitment import Committer, take_answer
from sparsepet_clinical.node.config import NodeConfig, load_config
from sparsepet_clinical.node.delivery import Courier
from sparsepet_clinical.node.fetching import Fetcher
from sparsepet_clinical.node.folder import require_local, sole_use
from sparsepet_clinical.node.intake import Intake
from sparsepet_clinical.node.ledger import Event, Ledger, unusable
from sparsepet_clinical.node.listener import listening
from sparsepet_clinical.node.loop import Loop
from sparsepet_clinical.node.recovery import reconcile
from sparsepet_clinical.node.retention import Sweeper
from sparsepet_clinical.node.routes import load_routes
from sparsepet_clinical.node.runner import Runner
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.node.web.server import status_page
from sparsepet_clinical.node.worker import Worker
from sparsepet_clinical.pipeline.cluster.dispatch import Cluster
from sparsepet_clinical.plugin.discovery import Installed, discover

_LOG = logging.getLogger(__name__)

_LOOK_S = 0.25
_GATHER_ARRIVALS_S = 0.05


@contextmanager
def running_node(folder: Path, is_hurried: Callable[[], bool] = lambda: False) -> Iterator[Destination]:
    """Run the node whose state is in `folder`, and give its loopback address. It resumes what was left.

    Leaving without an error drains it, unless or until `is_hurried`.
    """
    config, installed = load_config(folder), discover()
    load_routes(config, installed)
    folder = folder.resolve()
    require_local(folder)
    with ExitStack() as stack:
        stack.enter_context(sole_use(folder))
        ledger = stack.enter_context(closing(Ledger(folder, is_sole_user=True)))
        spool = Spool(folder, Catalogue(ledger), config.limits)
        try:
            reconcile(config, ledger, spool)
        except sqlite3.DatabaseError as error:
            raise unusable(folder, error) from None
        remote = stack.enter_context(closing(ClusterWorker(config, folder, installed))) if config.scheduler else None
        workers = [remote or stack.enter_context(closing(Worker(config, folder))) for _ in range(config.workers)]
        runners = [Runner(config, installed, ledger, spool, worker) for worker in workers]

        intake = Intake(config, list(installed.plugins.values()), ledger, spool)
        taking_in = Loop("intake", intake.step, rest_s=_GATHER_ARRIVALS_S)
        working = [Loop("runner", runner.step, runner.interrupt) for runner in runners] + _couriers(config, ledger)
        woken = [taking_in, *working, *_inquirers(config, installed, ledger, spool)]
        ledger.on_change = lambda: _wake(woken)
        loops = [
            *woken,
            Loop("retention", Sweeper(config.retention, ledger, spool).step),
            Loop("watch on the ledger", lambda: _watch(ledger)),
        ]

        with ExitStack() as receiving:
            ports = receiving.enter_context(
                listening(
                    spool,
                    config.ae_title,
                    config.port,
                    config.senders,
                    limits=config.limits,
                    tls=config.tls.at(folder),
                    require_tls=config.require_tls,
                    stow=config.stow.at(folder) if config.stow else None,
                    on_arrival=taking_in.wake,
                    on_commitment=lambda answer, sender: take_answer(ledger, answer),
                    on_refusal=lambda sender, reason: _note_refusal(ledger, sender, reason),
                )
            )
            for loop in loops:
                stack.enter_context(loop)
            parts: list[Loop | Cluster] = [*loops, *([remote.cluster] if remote else [])]
            stack.enter_context(status_page(folder, config, lambda: [part.problem for part in parts if part.problem]))
            for name, reason in installed.broken.items():
                _LOG.warning("The plugin %s cannot be loaded: %s", name, reason)
            _LOG.info("Days for which a delivered or untaken study is kept: %s", config.retention.days)
            _LOG.info("Listening as %s on %s:%d", config.ae_title, ports.host, ports.port)
            yield Destination(config.ae_title, "127.0.0.1", ports.port, config.require_tls)
            for runner in runners:
                runner.drain()
        _drain(working, config.drain_s, is_hurried)


def _couriers(config: NodeConfig, ledger: Ledger) -> list[Loop]:
    couriers = {destination: Courier(config, destination, ledger) for destination in config.destinations}
    return [Loop(f"delivery to {to}", courier.step, courier.interrupt) for to, courier in couriers.items()]


def _inquirers(config: NodeConfig, installed: Installed, ledger: Ledger, spool: Spool) -> list[Loop]:
    """Their answers come to the listener, so a draining node does not wait for them."""
    parts: dict[str, Committer | Fetcher] = {
        f"commitment by {pacs}": Committer(config, pacs, ledger)
        for pacs in config.destinations
        if isinstance(pacs, Destination)
    }
    if config.fetch_from:
        parts["fetching"] = Fetcher(config, installed, ledger, spool)
    return [Loop(name, part.step, part.interrupt) for name, part in parts.items()]


def _note_refusal(ledger: Ledger, sender: str, reason: str) -> None:
    with ledger.transaction() as db:
        db.note(Event("refused", actor=sender, detail=reason, level=logging.DEBUG))  # The listener has logged it.


def _watch(ledger: Ledger) -> float:
    ledger.look_for_changes()
    return _LOOK_S


def _wake(loops: Sequence[Loop]) -> None:
    for loop in loops:
        loop.wake()


def _drain(loops: Sequence[Loop], limit_s: float, is_hurried: Callable[[], bool]) -> None:
    """Wait for the running jobs, and then for the deliveries that are due."""
    deadline = time.monotonic() + limit_s
    while not all(loop.is_idle for loop in loops) and time.monotonic() < deadline and not is_hurried():
        time.sleep(0.02)

"""Starting and stopping the node's parts."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.receive import Receiver
from sparsepet_clinical.node.config import load_config, plugin_settings
from sparsepet_clinical.node.delivery import Courier, redirect_unlisted
from sparsepet_clinical.node.intake import Intake
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.listener import answer_store
from sparsepet_clinical.node.loop import Loop
from sparsepet_clinical.node.runner import Runner
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.plugin.discovery import discover

_LOG = logging.getLogger(__name__)


@contextmanager
def running_node(folder: Path) -> Iterator[Destination]:
    """Run the node whose state is in `folder`, and give its loopback address. It resumes what was left."""
    config, installed = load_config(folder), discover()
    settings = plugin_settings(config, installed)
    folder = folder.resolve()
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "node.lock", blocking=False, mode=0o600))
        except Timeout:
            raise InputError(f"Another node is running on {folder}. Stop it first.") from None
        ledger = stack.enter_context(closing(Ledger(folder)))
        spool = Spool(folder, ledger)
        intake = Intake(config, list(installed.plugins.values()), ledger, spool)

        def take_in() -> float | None:
            delay_s = intake.step()
            running.wake()
            return delay_s

        def run_next() -> float | None:
            if not runner.run_next():
                return None
            for loop in delivering:
                loop.wake()
            return 0

        taking_in, running, delivering = (
            Loop("intake", take_in),
            Loop("runner", run_next, lambda: runner.interrupt()),
            [],
        )
        on_store = partial(answer_store, spool=spool, on_arrival=taking_in.wake)
        receiver = stack.enter_context(closing(Receiver(config.ae_title, config.port, config.allow, on_store)))
        runner = stack.enter_context(closing(Runner(folder, config, installed, settings, ledger, spool)))
        redirect_unlisted(ledger, config.send_to)
        for destination in dict.fromkeys(config.send_to):
            courier = Courier(folder, config, destination, ledger)
            delivering.append(stack.enter_context(Loop("courier", courier.step, courier.interrupt)))
        stack.enter_context(running)
        stack.enter_context(taking_in)

        for name, reason in installed.broken.items():
            _LOG.warning("The plugin %s cannot be loaded: %s", name, reason)
        _LOG.info("Listening as %s on %s:%d", config.ae_title, receiver.host, receiver.port)
        yield Destination(config.ae_title, "127.0.0.1", receiver.port)

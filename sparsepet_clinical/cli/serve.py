"""`serve`: run the node."""

import os
import select
import signal
from pathlib import Path

from sparsepet_clinical.cli.options import NodeArgument


def serve(folder: NodeArgument) -> None:
    """Run the node until Ctrl-C or SIGTERM.

    All of its state is under DIR, and its log goes to stderr. When told to stop, it lets running jobs finish for
    up to drain_s; told again, it stops at once. What is unfinished resumes at the next start.
    """
    from sparsepet_clinical.node.config import load_config
    from sparsepet_clinical.node.logs import start_logging
    from sparsepet_clinical.node.node import running_node

    config = load_config(folder)  # So that a mistake is reported under the path that was typed.
    os.chdir(folder)
    os.umask(0o077)
    log = start_logging(config.log_format)
    signals = _caught_signals()
    with running_node(Path.cwd(), is_hurried=lambda: bool(select.select([signals], [], [], 0)[0])):
        name = signal.Signals(os.read(signals, 1)[0]).name
        log.info("Stopping on %s. Running jobs have %g s to finish; send it again to stop now.", name, config.drain_s)
    log.info("Stopped")


def _caught_signals() -> int:
    """A pipe that gives the number of each SIGINT and SIGTERM.

    Any thread may catch a signal, and a Python handler would then wait for the sleeping main thread to wake.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, frame: None)
    return reader

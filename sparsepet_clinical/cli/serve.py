"""`serve`: run the node."""

import logging
import os
import signal
import sys
import warnings
from pathlib import Path
from queue import SimpleQueue

from sparsepet_clinical.cli.options import NodeArgument


def serve(folder: NodeArgument) -> None:
    """Run the node until Ctrl-C or SIGTERM.

    All of its state is under DIR, and its log goes to stderr. What is unfinished resumes at the next start.
    """
    from sparsepet_clinical.node.config import load_config
    from sparsepet_clinical.node.node import running_node

    load_config(folder)  # So that a mistake is reported under the path that was typed.
    os.chdir(folder)
    os.umask(0o077)
    log = _start_log()
    # A signal handler may interrupt a thread that holds a lock, and only SimpleQueue is safe against that.
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, frame: signals.put(received))
    with running_node(Path.cwd()):
        log.info("Stopping on %s", signal.Signals(signals.get()).name)
    log.info("Stopped")


def _start_log() -> logging.Logger:
    """Only our own messages: those of libraries, and their warnings, may quote a patient's header."""
    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("sparsepet_clinical")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log

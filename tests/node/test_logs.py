"""Logging is set up once for a process, so each case has its own."""

import json
import subprocess
import sys

LEAKY = """
import logging, sys, threading, warnings
from sparsepet_clinical.node import logs

logs.start_logging(sys.argv[1])
own = logging.getLogger("sparsepet_clinical.node.example")
own.info("Refused %s", "A\\n2030-01-01 INFO forged", extra={"job": 7})

library = logging.getLogger("library")
library.addHandler(logging.StreamHandler())
logging.basicConfig(level=logging.DEBUG)
for logger in (library, logging.getLogger("pynetdicom.dimse"), logging.getLogger()):
    logger.error("PatientName is %s", "Quixote")
warnings.warn("Quixote")

def fail():
    try:
        {}["Quixote"]
    except KeyError:
        own.exception("It failed")
        raise

thread = threading.Thread(target=fail)
thread.start()
thread.join()
"""


def lines_of(log_format):
    done = subprocess.run([sys.executable, "-c", LEAKY, log_format], capture_output=True, text=True, check=True)
    assert "Quixote" not in done.stdout + done.stderr
    return [line for line in done.stderr.splitlines() if not line.startswith("A library's message is withheld")]


def test_text_is_one_event_a_line_and_quotes_no_library():
    forged, failed, fault = lines_of("text")
    assert forged.endswith(r"INFO Refused A\n2030-01-01 INFO forged")
    assert failed.endswith("ERROR It failed")
    assert "Unexpected KeyError in <string>:" in fault


def test_json_has_the_events_fields():
    first, *_ = map(json.loads, lines_of("json"))
    assert first.pop("time").endswith("+00:00")
    message = "Refused A\n2030-01-01 INFO forged"
    assert first == {"level": "info", "source": "node.example", "message": message, "job": 7}

"""The calibration records that a node's routes name."""

from collections.abc import Iterator
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path

from sparsepet_clinical.calibration.record import read_calibration
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.doctor.finding import Finding, guarded
from sparsepet_clinical.node.routes import load_routes
from sparsepet_clinical.plugin.discovery import Installed

_SUBJECT = "calibration"
_RENEW_WITHIN = timedelta(days=30)


def check_calibrations(folder: Path, config: NodeConfig, installed: Installed, today: date) -> Iterator[Finding]:
    with chdir(folder):
        named = [getattr(settings, "calibration", None) for _, settings in load_routes(config, installed)]
    for path in dict.fromkeys(path for path in named if isinstance(path, Path)):
        yield from guarded(_SUBJECT, _check(folder / path, today))


def _check(path: Path, today: date) -> Iterator[Finding]:
    record = read_calibration(path)
    name = f"{path.name}, for {record.scanner},"
    if today > record.expires:
        yield Finding("fail", _SUBJECT, f"{name} expired on {record.expires}: later scans get no Bq/ml. Run calibrate.")
    elif today > record.expires - _RENEW_WITHIN:
        yield Finding("warn", _SUBJECT, f"{name} expires on {record.expires}. Run calibrate before then.")
    else:
        yield Finding("ok", _SUBJECT, f"{name} serves until {record.expires}.")

"""How to reach a cluster, and what a job asks of it. The descriptions are comments in `node.toml`."""

import re
from pathlib import Path

from pydantic import Field

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.access import is_loopback
from sparsepet_clinical.network.settings import MB, Tls

_ADDRESS = re.compile(r"(?:(?P<scheme>tcp|tls)://)?(?P<host>[\w.-]+|\[[0-9a-f:]+\]):(?P<port>[0-9]{1,5})/?", re.I)


class ClusterSettings(Tls):
    """The keys of `--cluster`."""

    ca: Path | None = None
    """The cluster's own authority, in PEM form. Whoever has a certificate from it can run code on the workers."""
    memory_mb: float | None = Field(default=None, gt=0, le=1e9)
    """Each job reserves this much of a worker's resource MEMORY, and is stopped if it takes more."""
    gpu: bool = False
    """Each job reserves one of a worker's resource GPU."""
    wait_s: float = Field(default=60, ge=0, le=1e7)
    """Jobs fail once the cluster has been without a scheduler, or without workers, for this many seconds."""

    @property
    def resources(self) -> dict[str, float]:
        """As Dask's workers declare them, so memory is in bytes."""
        return {name: n for name, n in {"MEMORY": (self.memory_mb or 0) * MB, "GPU": float(self.gpu)}.items() if n}


def scheduler_address(text: str, settings: ClusterSettings) -> str:
    """The address as Dask takes it. Dask runs whatever it is sent, so plain TCP may not leave this machine."""
    parts = _ADDRESS.fullmatch(text.strip())
    if not parts or not 0 < int(parts["port"]) < 65536:
        raise InputError(f"The scheduler's address, {text!r}, is not tls://HOST:PORT or tcp://127.0.0.1:PORT.")
    has_tls = bool(settings.certificate or settings.ca)
    address = f"{(parts['scheme'] or ('tls' if has_tls else 'tcp')).lower()}://{parts['host']}:{parts['port']}"
    if address.startswith("tls"):
        if not (settings.certificate and settings.ca):
            raise InputError(f"{address} needs the cluster settings certificate, key and ca.")
    elif has_tls:
        raise InputError(f"{address} would not use the cluster's certificate. Begin the address with tls://.")
    elif not is_protected(address):
        raise InputError(
            f"{address} is plain TCP to another machine, where anyone could read the jobs and run code. "
            "Use tls://, with the cluster settings certificate, key and ca."
        )
    return address


def is_protected(address: str) -> bool:
    """Whether what is sent to this Dask address is encrypted or stays on its machine."""
    scheme, _, place = address.partition("://")
    return scheme == "tls" or is_loopback(place.rpartition(":")[0].strip("[]"))

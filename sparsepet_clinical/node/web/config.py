"""The `[page]` table of `node.toml`."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from sparsepet_clinical.plugin.contract import Settings


class PageConfig(Settings):
    """The status page, with /healthz and /metrics."""

    enabled: bool = True
    """Whether the node serves the page."""
    host: IPv4Address = IPv4Address("127.0.0.1")
    """The address to listen on. One that other machines can reach needs `certificate` and `key`."""
    port: int = Field(default=11180, ge=0, le=65535)
    """The TCP port. If it is taken, or 0, any free one is used; the log and `page` name it."""
    certificate: Path | None = None
    """A PEM certificate. With it the page speaks only HTTPS."""
    key: Path | None = None
    """The certificate's PEM key, without a password."""
    behind_proxy: bool = False
    """Allow plain HTTP on another address than loopback, where a container or a TLS proxy guards the port."""

    @model_validator(mode="after")
    def _keep_the_token_private(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("certificate and key go together")
        if not (self.host.is_loopback or self.certificate or self.behind_proxy):
            raise ValueError(
                f"on {self.host} the login token would cross the network in clear; set certificate and key"
            )
        return self

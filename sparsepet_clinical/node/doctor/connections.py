"""Checks of a node's ports, certificates and configured peers."""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from cryptography import x509

from sparsepet_clinical.network.access import addresses_of, listening_address
from sparsepet_clinical.network.tls import client_context, server_context
from sparsepet_clinical.node.clients import sender_for
from sparsepet_clinical.node.config import AnyDestination, NodeConfig
from sparsepet_clinical.node.doctor.finding import Finding, guarded
from sparsepet_clinical.node.folder import LEDGER_NAME, is_running
from sparsepet_clinical.node.web.server import page_tls

_RENEW_WITHIN = timedelta(days=30)
_PATIENCE_S = 10


def secret_files(folder: Path, config: NodeConfig) -> list[Path]:
    tls, logins = config.tls.at(folder), [login.at(folder) for login in config.logins.values()]
    paths = [
        *(one.key or one.certificate for one in (tls, config.cluster.at(folder))),
        config.page.key and folder / config.page.key,
        config.stow and config.stow.at(folder).password_file,
        *(login.password_file or login.token_file for login in logins),
    ]
    return [path for path in paths if path]


def check_ports(folder: Path, config: NodeConfig) -> Iterator[Finding]:
    if (folder / LEDGER_NAME).exists() and is_running(folder):
        yield Finding("ok", "node", "It is running.")
        return
    yield Finding("ok", "node", "It is not running.")
    for key, port in (("port", config.port), ("stow.port", config.stow.port if config.stow else 0)):
        try:
            with socket.socket() as probe:  # It never listens, so nothing can connect.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((listening_address(config.senders), port))
        except OSError as error:
            yield Finding("fail", key, f"{port} cannot be opened: {error.strerror}.")


def check_credentials(folder: Path, config: NodeConfig) -> Iterator[Finding]:
    """Load each as the node would, and then read the certificates' dates."""
    tls = config.tls.at(folder)
    (server_context if config.require_tls or (config.stow and config.stow.tls) else client_context)(tls)
    page_tls(folder, config.page)
    if config.stow:
        config.stow.at(folder).read_password()
    page_certificate = config.page.certificate and folder / config.page.certificate
    paths = {"tls.certificate": tls.certificate, "tls.ca": tls.ca, "page.certificate": page_certificate}
    cluster = config.cluster.at(folder)
    for key, path in (paths | {"cluster.certificate": cluster.certificate, "cluster.ca": cluster.ca}).items():
        if path:
            yield _validity(key, x509.load_pem_x509_certificates(path.read_bytes()), is_chain=not key.endswith(".ca"))


def check_cluster(folder: Path, config: NodeConfig) -> Iterator[Finding]:
    if config.scheduler is None:
        return
    from sparsepet_clinical.pipeline.cluster.dispatch import Cluster  # Dask is an extra.

    with closing(Cluster(config.scheduler, config.cluster.at(folder))) as cluster:
        if fault := cluster.first_fault() or cluster.problem:
            yield Finding("fail", "cluster", fault)
        else:
            yield Finding("ok", "cluster", f"It answers, and has room for {cluster.n_slots} at once.")


def check_peers(folder: Path, config: NodeConfig) -> Iterator[Finding]:
    """Only addresses in `node.toml` are called, all at once, with a C-ECHO or a search that finds nothing."""
    for sender in config.allow:
        if not addresses_of(sender.host):
            yield Finding("fail", f"sender {sender}", "Its host has no IPv4 address, so it would be turned away.")
    if not config.destinations:
        yield Finding("warn", "peers", "send_to is empty, so results stay in the node's folder.")
    hasty = config.model_copy(
        update={"limits": config.limits.model_copy(update={"stall_s": min(config.limits.stall_s, _PATIENCE_S)})}
    )
    with ThreadPoolExecutor(16) as pool:
        for findings in pool.map(
            partial(_call, folder, hasty), dict.fromkeys([*config.destinations, *config.fetch_from])
        ):
            yield from findings


def _call(folder: Path, config: NodeConfig, peer: AnyDestination) -> list[Finding]:
    def echo() -> Iterator[Finding]:
        sender_for(folder, config, peer).echo()
        yield Finding("ok", f"peer {peer}", "It answers.")

    return list(guarded(f"peer {peer}", echo()))


def _validity(key: str, certificates: list[x509.Certificate], *, is_chain: bool) -> Finding:
    """A chain lasts as long as its weakest link. Of several authorities, one that has lapsed may be unused."""
    now = datetime.now(UTC)
    ends = [one.not_valid_after_utc for one in certificates]
    if is_chain and (start := max(one.not_valid_before_utc for one in certificates)) > now:
        return Finding("fail", key, f"It is not valid before {start:%Y-%m-%d %H:%M} UTC. Check this machine's clock.")
    if (end := min(ends)) < now:
        text = f"A certificate in it expired on {end:%Y-%m-%d}. Renew it."
        return Finding("fail" if is_chain or max(ends) < now else "warn", key, text)
    if end < now + _RENEW_WITHIN:
        return Finding("warn", key, f"It expires on {end:%Y-%m-%d}. Renew it.")
    return Finding("ok", key, f"It is valid until {end:%Y-%m-%d}.")

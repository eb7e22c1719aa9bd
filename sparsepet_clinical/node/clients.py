"""The node's clients, set up as `node.toml` says."""

from pathlib import Path
from typing import TypeVar

from sparsepet_clinical.network.clients import client_for
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.requestor import Requestor
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.network.stow import StowClient
from sparsepet_clinical.node.config import AnyDestination, NodeConfig

_Client = TypeVar("_Client", bound=Requestor)


def sender_for(folder: Path, config: NodeConfig, destination: AnyDestination) -> StoreClient | StowClient:
    login = config.logins.get(str(destination))
    tls = config.tls.at(folder)
    return client_for(config.ae_title, destination, tls, login.at(folder) if login else None, config.limits.stall_s)


def requestor_for(kind: type[_Client], folder: Path, config: NodeConfig, peer: Destination) -> _Client:
    return kind(config.ae_title, peer, config.tls.at(folder), config.limits.stall_s)

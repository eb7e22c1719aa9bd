"""The client that suits a destination."""

from sparsepet_clinical.network.peer import Destination, WebDestination
from sparsepet_clinical.network.settings import STALL_S, Login, Tls
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.network.stow import StowClient


def client_for(
    ae_title: str,
    destination: Destination | WebDestination,
    tls: Tls | None = None,
    login: Login | None = None,
    stall_s: float = STALL_S,
) -> StoreClient | StowClient:
    """`tls` is used if the destination's address asks for it, and `login` only for DICOMweb."""
    if isinstance(destination, WebDestination):
        return StowClient(destination, tls, login, stall_s)
    return StoreClient(ae_title, destination, tls, stall_s)

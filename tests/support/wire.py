"""A listener with a real spool and a catalogue in memory, and peers that pynetdicom plays."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

from pydicom import uid
from pynetdicom import AE, evt

from sparsepet_clinical.dicom.instance import read_instance
from sparsepet_clinical.network.encoding import open_data_set
from sparsepet_clinical.network.incoming import Announced
from sparsepet_clinical.network.link import BLOCK_BYTES
from sparsepet_clinical.network.peer import DEFAULT_AE_TITLE, Destination, Sender
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.node.listener import listening
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.dicom_files import change, item


def store_file(spool, path, sender="A@h", called=DEFAULT_AE_TITLE):
    """Store a file as if `sender` had sent it."""
    instance = read_instance(path)
    uids = (instance.sop_class_uid, instance.sop_instance_uid, instance.transfer_syntax_uid)
    with open_data_set(path) as file:
        return spool.store(Announced(*uids, Sender.parse(sender), called), iter(lambda: file.read(BLOCK_BYTES), b""))


class MemoryCatalogue:
    def __init__(self):
        self.arrivals, self.duplicates = [], []
        self._lock = threading.Lock()

    @contextmanager
    def transaction(self):
        with self._lock:
            yield None

    def known(self, db, instance):
        return [one.sha256 for one in self.arrivals if one.instance.sop_instance_uid == instance.sop_instance_uid]

    def record(self, db, arrival, duplicate_of):
        self.duplicates.append(duplicate_of) if duplicate_of else self.arrivals.append(arrival)


@contextmanager
def listener(folder, allow=(), limits=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    catalogue, refusals = MemoryCatalogue(), []
    spool = Spool(folder, catalogue, limits)
    note = lambda sender, reason: refusals.append(f"{sender}: {reason}")  # noqa: E731
    with listening(spool, "NODE", 0, allow, limits=limits, on_refusal=note, **options) as ports:
        yield SimpleNamespace(
            port=ports.port,
            stow_port=ports.stow_port,
            catalogue=catalogue,
            arrivals=catalogue.arrivals,
            refusals=refusals,
            spool=spool,
            files=lambda: [*folder.glob("spool/*"), *folder.glob("incoming/*")],
        )


def at(port, tls=False):
    return Destination("NODE", "127.0.0.1", port, tls)


def send(files, port, ae_title="SCANNER", tls=None, **options):
    StoreClient(ae_title, at(port, bool(tls)), tls, **options).send(files, no_progress)


def raw_object(payload, sop_class=uid.RawDataStorage, **attributes):
    """An object whose bulk is private, where Siemens puts it."""
    uids = {f"{level}InstanceUID": uid.generate_uid() for level in ("SOP", "Series", "Study")}
    dataset = item(SOPClassUID=sop_class, PatientID="P1", Modality="PT", **uids)
    dataset.private_block(0x7FE1, "SIEMENS CSA NON-IMAGE", create=True).add_new(0x10, "OB", payload)
    return change([dataset], **attributes)[0]


@contextmanager
def pynetdicom_peer(classes, handlers, syntaxes=None, max_pdu_bytes=16382):
    """Gives the address of a provider of `classes`."""
    entity = AE()
    entity.maximum_pdu_size = max_pdu_bytes
    for sop_class in classes:
        entity.add_supported_context(sop_class, syntaxes)
    sockets = []  # pynetdicom leaves a socket open if its peer has reset the connection.
    handlers = handlers | {evt.EVT_CONN_OPEN: lambda event: sockets.append(event.assoc.dul.socket.socket)}
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=list(handlers.items()))
    try:
        yield at(server.server_address[1])
    finally:
        entity.shutdown()
        for connection in sockets:
            connection.close()

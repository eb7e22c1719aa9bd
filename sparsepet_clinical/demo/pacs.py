"""A stand-in PACS on loopback."""

import hashlib
from pathlib import Path

from pynetdicom import evt

from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.receive import Receiver

_AE_TITLE = "PACS"


class StandInPacs:
    """Keeps what it is sent in `folder`, one file for each instance UID, until `close`."""

    def __init__(self, folder: Path, port: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.received: list[Path] = []
        self._receiver = Receiver(_AE_TITLE, port, (), self._on_store)
        self.address = Destination(_AE_TITLE, self._receiver.host, self._receiver.port)

    def close(self) -> None:
        self._receiver.close()

    def _on_store(self, event: evt.Event) -> int:
        name = hashlib.sha256(str(event.file_meta.MediaStorageSOPInstanceUID).encode()).hexdigest()[:24]
        path = self.folder / f"{name}.dcm"
        path.write_bytes(event.encoded_dataset())
        self.received.append(path)
        return 0

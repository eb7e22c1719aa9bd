"""A stand-in PACS on loopback."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from sparsepet_clinical.network.encoding import file_header
from sparsepet_clinical.network.incoming import Announced, Block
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

    def _on_store(self, announced: Announced, blocks: Iterator[Block]) -> None:
        name = hashlib.sha256(announced.sop_instance_uid.encode()).hexdigest()[:24]
        path = self.folder / f"{name}.dcm"
        header = file_header(announced.sop_class_uid, announced.sop_instance_uid, announced.transfer_syntax_uid)
        path.write_bytes(b"".join([header, *map(bytes, blocks)]))
        self.received.append(path)

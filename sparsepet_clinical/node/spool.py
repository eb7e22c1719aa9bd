"""Received objects on disk. Each is named by its digest, so no text from a peer becomes a path."""

import hashlib
import os
import re
import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian

from sparsepet_clinical.dicom.copies import is_copy
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.instance import Instance, require_elements, summarise
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.encoding import file_header, open_data_set
from sparsepet_clinical.network.incoming import Announced, Block
from sparsepet_clinical.network.settings import Limits
from sparsepet_clinical.node.draft import check_draft, inflated, write_draft
from sparsepet_clinical.node.folder import spooled_path
from sparsepet_clinical.staging import PARTIAL_PREFIX, sync

_HEADER = TypeAdapter(SeriesHeader)
_ORIGIN_CREATOR = derived_uid("spool origin")


class _Origin(BaseModel):
    """In each file's meta as its Private Information, so that a ledger can be rebuilt from the files alone."""

    format_version: Literal[1] = 1
    sender: str
    called: str
    received: AwareDatetime


@dataclass(frozen=True)
class Arrival:
    """A spooled object. `sha256` is of its data set; `sender` is AE@HOST, or blank if the file does not say."""

    sha256: str
    instance: Instance
    sender: str
    called: str
    received: datetime
    n_bytes: int
    path: Path
    is_mending: bool = False
    """It takes the place of a file that was lost or damaged."""


class Catalogue(Protocol):
    """The record of what the spool holds. Files are added, and may be removed, only inside its transactions."""

    def transaction(self) -> AbstractContextManager[Any]:
        """One at a time, and on the disk when the block ends."""

    def known(self, db: Any, instance: Instance, /) -> Sequence[str]:
        """The digests of the objects that came under this patient, series and instance UID."""

    def record(self, db: Any, arrival: Arrival, duplicate_of: str | None, /) -> object:
        """Note a new file, or that the object with that digest came again."""


def is_intact(path: Path) -> bool:
    """Whether a spooled file is there, and its data set has the digest that names it."""
    try:
        with open_data_set(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == path.stem
    except OSError:
        return False


class Spool:
    """The folder of received objects, kept in step with the catalogue."""

    def __init__(self, node_folder: Path, catalogue: Catalogue, limits: Limits | None = None) -> None:
        self._folder = node_folder / "spool"
        self._incoming = node_folder / "incoming"
        self._catalogue, self._limits = catalogue, limits or Limits()
        self._admitting = threading.Lock()
        for folder in (self._folder, self._incoming):
            folder.mkdir(mode=0o700, exist_ok=True)
        sync(node_folder)
        sync(self._folder)  # A kill may have come just after a rename, and that file can now vouch for a duplicate.
        for unacknowledged in self._incoming.glob(f"{PARTIAL_PREFIX}*"):
            unacknowledged.unlink()

    def store(self, announced: Announced, blocks: Iterable[Block]) -> Instance:
        """Return only once the object would survive a power cut. If it raises, nothing is left of the object."""
        syntax = announced.transfer_syntax_uid
        if syntax == DeflatedExplicitVRLittleEndian:
            syntax, blocks = ExplicitVRLittleEndian, inflated(blocks, self._limits)
        origin = _Origin(sender=str(announced.sender), called=announced.called, received=datetime.now(UTC))
        header = file_header(
            announced.sop_class_uid,
            announced.sop_instance_uid[:64],
            syntax,
            PrivateInformationCreatorUID=_ORIGIN_CREATOR,
            PrivateInformation=origin.model_dump_json().encode(),
        )
        descriptor, name = tempfile.mkstemp(prefix=PARTIAL_PREFIX, dir=self._incoming)
        draft = Path(name)
        try:
            with open(descriptor, "w+b") as file:  # noqa: PTH123
                sha256 = write_draft(file, header, blocks, self._incoming, self._limits)
                n_bytes = file.tell()
                instance = check_draft(draft, announced, self._limits)
                os.fsync(descriptor)
            self._admit(
                draft,
                Arrival(sha256, instance, origin.sender, origin.called, origin.received, n_bytes, self.path(sha256)),
            )
        finally:
            draft.unlink(missing_ok=True)
        return instance

    def digests(self) -> set[str]:
        """Of the files that are on the disk."""
        return {name[:64] for name in os.listdir(self._folder) if re.fullmatch(r"[0-9a-f]{64}\.dcm", name)}  # noqa: PTH208

    def describe(self, sha256: str) -> Arrival:
        """What a file says of itself. One that does not name its origin is dated by the file system."""
        path = self.path(sha256)
        elements, parsed = require_elements(path)
        instance = summarise(path, elements, parsed)
        if instance.damage:
            raise InputError(f"{path.name} {instance.damage}.")
        status = path.stat()
        origin = _Origin(sender="", called="", received=datetime.fromtimestamp(status.st_mtime, UTC))
        if elements.text("PrivateInformationCreatorUID") == _ORIGIN_CREATOR:
            with suppress(ValidationError):
                origin = _Origin.model_validate_json(elements.raw("PrivateInformation"))
        return Arrival(sha256, instance, origin.sender, origin.called, origin.received, status.st_size, path)

    def is_intact(self, sha256: str) -> bool:
        return is_intact(self.path(sha256))

    def dump_header(self, header: SeriesHeader) -> str:
        """JSON without the spool's location, so that the node's folder can be moved."""
        return _HEADER.dump_json(replace(header, files=tuple(Path(f.name) for f in header.files))).decode()

    def load_header(self, text: str) -> SeriesHeader:
        header = _HEADER.validate_json(text)
        return replace(header, files=tuple(self._folder / file for file in header.files))

    @staticmethod
    def digest(path: Path) -> str:
        """The digest of a spooled file's data set."""
        return path.stem

    def path(self, sha256: str) -> Path:
        return spooled_path(self._folder.parent, sha256)

    def _admit(self, draft: Path, arrival: Arrival) -> None:
        """Comparing can take long, so it is done between transactions, and the catalogue is then asked again."""
        holds_it: dict[str, bool] = {}
        while others := self._try_to_admit(draft, arrival, holds_it):
            for other in others:
                is_same_name = other == arrival.sha256
                holds_it[other] = self.is_intact(other) if is_same_name else is_copy(self.path(other), draft)

    def _try_to_admit(self, draft: Path, arrival: Arrival, holds_it: dict[str, bool]) -> list[str]:
        """Returns the known objects that have to be compared with this one first, if there are any."""
        with self._admitting:
            is_new_file = False
            try:
                with self._catalogue.transaction() as db:
                    known = self._catalogue.known(db, arrival.instance)
                    candidates = [arrival.sha256] if arrival.sha256 in known else known
                    if others := [other for other in candidates if other not in holds_it]:
                        return others
                    twin = next((other for other in candidates if holds_it[other]), None)
                    if twin is None or not self.path(twin).exists():  # A duplicate mends a lost or damaged file.
                        is_new_file = not arrival.path.exists()
                        draft.replace(arrival.path)
                        sync(self._folder)
                        twin = arrival.sha256 if arrival.sha256 in known else None
                        arrival = replace(arrival, is_mending=twin is not None)
                    self._catalogue.record(db, arrival, twin)
            except BaseException:
                if is_new_file:
                    arrival.path.unlink(missing_ok=True)
                raise
        return []

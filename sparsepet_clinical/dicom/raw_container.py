"""The raw container's format: a ZIP split over the instances of a Raw Data Storage series."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydicom import Dataset

from sparsepet_clinical.dicom.raw_contents import RawContents
from sparsepet_clinical.errors import InputError

CREATOR_VERSION_UID = "2.25.220851372316154702867358418210394751903"
MAX_CHUNK_BYTES = 64_000_000
MAX_CHUNKS = 100_000

_GROUP = 0x7FE1
_CREATOR = "SPARSEPET RAW CONTAINER"
_DESCRIPTOR = 0x01
_PAYLOAD = 0x02


class ChunkInfo(BaseModel):
    """One instance's place in the archive. `index` counts from 1."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: Literal[1] = 1
    index: int = Field(ge=1)
    n_chunks: int = Field(ge=1, le=MAX_CHUNKS)
    n_bytes: int = Field(ge=1, le=MAX_CHUNK_BYTES)
    sha256: str
    archive_sha256: str
    contents: RawContents | None = None


def add_chunk(dataset: Dataset, info: ChunkInfo, payload: bytes) -> None:
    """Make `dataset` an instance of a container."""
    dataset.CreatorVersionUID = CREATOR_VERSION_UID
    block = dataset.private_block(_GROUP, _CREATOR, create=True)
    # Both are OB, so they read as the same bytes after a peer has dropped the VRs.
    block.add_new(_DESCRIPTOR, "OB", info.model_dump_json().encode())
    block.add_new(_PAYLOAD, "OB", payload)


def read_chunk_info(dataset: Dataset) -> ChunkInfo | None:
    """What a container's instance says of itself, or None for any other object. The payload is not read."""
    if dataset.get("CreatorVersionUID") != CREATOR_VERSION_UID:
        return None
    try:
        return ChunkInfo.model_validate_json(_private_bytes(dataset, _DESCRIPTOR).rstrip(b"\0"))
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("format_version",):
            raise InputError("The raw container was packed by a later release. Update this one.") from None
        raise InputError("A chunk of the raw container has a damaged descriptor. Pack it again.") from None


def take_payload(dataset: Dataset, info: ChunkInfo) -> bytes:
    """Remove the chunk's bytes from `dataset`, and return them without DICOM's padding.

    A data set with a private block is a reference cycle, which would hold them until the next collection.
    """
    payload = _private_bytes(dataset, _PAYLOAD)
    del dataset.private_block(_GROUP, _CREATOR)[_PAYLOAD]
    return payload[: info.n_bytes]


def missing_chunks(infos: Iterable[ChunkInfo]) -> str | None:
    """Why these chunks do not make one whole archive, or None if they do."""
    chunks = set(infos)
    archives = {(chunk.archive_sha256, chunk.n_chunks) for chunk in chunks}
    present = {chunk.index for chunk in chunks}
    if len(archives) != 1 or len(present) != len(chunks):
        return "The raw container mixes chunks of different archives. Pack and send it again."
    [(_, n_chunks)] = archives
    missing = [str(index) for index in range(1, n_chunks + 1) if index not in present]
    if not missing:
        return None
    listed = ", ".join(missing[:8]) + (f" and {len(missing) - 8} more" if len(missing) > 8 else "")
    noun = "chunk" if len(missing) == 1 else "chunks"
    return f"The raw container is missing {noun} {listed} (of {n_chunks}). Send or copy the whole series."


def _private_bytes(dataset: Dataset, offset: int) -> bytes:
    try:
        return dataset.private_block(_GROUP, _CREATOR)[offset].value or b""
    except KeyError:
        raise InputError(
            "A chunk of the raw container has lost its private elements. "
            "It was cut short, or an anonymiser or PACS removed them; send the original."
        ) from None

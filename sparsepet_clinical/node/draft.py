"""Writing an object to disk as it arrives, within the limits, and checking what came.

No reason quotes the object, because reasons are logged.
"""

import hashlib
import io
import os
import shutil
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.instance import Instance, require_elements, summarise
from sparsepet_clinical.dicom.parse import parse
from sparsepet_clinical.dicom.raw_container import ChunkInfo
from sparsepet_clinical.dicom.vendor_object import Content, read_wrapper
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import RefusedError, Status
from sparsepet_clinical.network.incoming import Announced, Block
from sparsepet_clinical.network.link import BLOCK_BYTES
from sparsepet_clinical.network.peer import is_uid
from sparsepet_clinical.network.settings import MB, Limits
from sparsepet_clinical.raw.wrapped import is_stub

_META_GROUP = b"\x02\x00"
_WRITE_BACK_BYTES = 8 << 20
_ONE_HEADER_AT_A_TIME = threading.Lock()


def inflated(blocks: Iterable[Block], limits: Limits) -> Iterator[bytes]:
    """A deflated data set, a block at a time however tightly it is packed."""
    inflater, n_in, n_out = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    try:
        for block in blocks:
            n_in += len(block)
            _check_size(n_in, limits)
            while not inflater.eof and (part := inflater.decompress(block, BLOCK_BYTES)):
                n_out += len(part)
                _check_unpacked(n_out, limits)
                yield part
                block = inflater.unconsumed_tail
    except zlib.error:
        raise RefusedError(Status.CANNOT_UNDERSTAND, "its deflated data are damaged") from None
    if not inflater.eof:
        raise RefusedError(Status.CANNOT_UNDERSTAND, "its deflated data are cut short")


def write_draft(file: IO[bytes], header: bytes, blocks: Iterable[Block], folder: Path, limits: Limits) -> str:
    """Write the header and the data set to `file`, which is in `folder`. Returns the data set's SHA-256."""
    digest, start, n_bytes, n_started = hashlib.sha256(), b"", 0, 0
    file.write(header)
    for block in blocks:
        _check_size(n_bytes + len(block), limits)
        if shutil.disk_usage(folder).free - len(block) < limits.reserve_mb * MB:
            raise RefusedError(Status.OUT_OF_RESOURCES, "the disk is down to limits.reserve_mb")
        if len(start) < 2 and (start := start + bytes(block[:2]))[:2] == _META_GROUP:
            # It would read as part of our own, and could change what the file says of its syntax and its sender.
            raise RefusedError(Status.CANNOT_UNDERSTAND, "its data set begins with file meta")
        digest.update(block)
        file.write(block)
        if n_bytes < BLOCK_BYTES <= n_bytes + len(block):
            _check_head(file, limits)
        n_bytes += len(block)
        if n_bytes - n_started >= _WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
            # Linux then starts to write these pages, so the disk works while the rest arrives.
            os.posix_fadvise(file.fileno(), n_started, n_bytes - n_started, os.POSIX_FADV_DONTNEED)
            n_started = n_bytes
    file.flush()
    return digest.hexdigest()


def check_draft(path: Path, announced: Announced, limits: Limits) -> Instance:
    """What the whole file is, if it is sound, within the limits and what its request announced."""
    with _ONE_HEADER_AT_A_TIME:  # Each may take much memory, and Python would run only one at a time anyway.
        try:
            elements, parsed = require_elements(path)
            instance = summarise(path, elements, parsed)
        except InputError:
            raise RefusedError(Status.CANNOT_UNDERSTAND, "it cannot be parsed, or has no series UID") from None
        n_pixel_bytes = _pixel_bytes(elements)
        del elements, parsed
    if instance.damage:
        raise RefusedError(Status.CANNOT_UNDERSTAND, f"it {instance.damage}")
    if instance.wraps and _lacks_its_data(path):
        # A C-STORE response has room for 64 characters.
        raise RefusedError(Status.CANNOT_UNDERSTAND, "it is a stub: export to disk, then `sparsepet-clinical pack`")
    if not all(map(is_uid, (instance.study_uid, instance.series_uid, instance.sop_instance_uid))):
        raise RefusedError(Status.CANNOT_UNDERSTAND, "its study, series or instance UID is missing or malformed")
    uids = (instance.sop_class_uid, instance.sop_instance_uid, instance.study_uid)
    if uids != (announced.sop_class_uid, announced.sop_instance_uid, announced.study_uid or instance.study_uid):
        raise RefusedError(Status.NOT_AS_ANNOUNCED, "its class, instance or study UID differs from its request's")
    _check_unpacked(_container_bytes(path, instance.chunk) if instance.chunk else n_pixel_bytes, limits)
    return instance


def _lacks_its_data(path: Path) -> bool:
    """An object that does not say what it holds may keep its data where we do not look, so it is taken."""
    wrapper = read_wrapper(path)
    if wrapper is None or (wrapper.content is Content.UNSTATED and not wrapper.interfile):
        return False
    return wrapper.is_ptd or is_stub(path, wrapper, wrapper.n_bytes)


def _check_head(file: IO[bytes], limits: Limits) -> None:
    """A large object's header tells what its pixels unpack to long before they have come."""
    file.flush()
    with _ONE_HEADER_AT_A_TIME:
        parsed = parse(os.pread(file.fileno(), BLOCK_BYTES, 0), pixels=False)
        if parsed:
            _check_unpacked(_pixel_bytes(Elements(parsed.values, parsed.byte_order)), limits)


def _pixel_bytes(image: Elements) -> int:
    n_planes = (image.count("NumberOfFrames") or 1) * (image.count("SamplesPerPixel") or 1)
    return n_planes * image.count("Rows") * image.count("Columns") * image.count("BitsAllocated") // 8


def _container_bytes(path: Path, chunk: ChunkInfo) -> int:
    """The least that the container unpacks to. Its last chunk ends with the ZIP's list of files."""
    if chunk.index < chunk.n_chunks:
        return (chunk.n_chunks - 1) * chunk.n_bytes
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - BLOCK_BYTES))
        tail = io.BytesIO(file.read())
    # A list that began in the chunk before is checked when the container is unpacked.
    with suppress(BadZipFile, ValueError, NotImplementedError), ZipFile(tail) as archive:
        return sum(member.file_size for member in archive.infolist())
    return chunk.n_bytes


def _check_size(n_bytes: int, limits: Limits) -> None:
    if n_bytes > limits.max_object_mb * MB:
        raise RefusedError(
            Status.CANNOT_UNDERSTAND, f"it is larger than limits.max_object_mb, {limits.max_object_mb:g}"
        )


def _check_unpacked(n_bytes: int, limits: Limits) -> None:
    if n_bytes > limits.max_unpacked_mb * MB:
        reason = f"it unpacks to more than limits.max_unpacked_mb, {limits.max_unpacked_mb:g}"
        raise RefusedError(Status.CANNOT_UNDERSTAND, reason)

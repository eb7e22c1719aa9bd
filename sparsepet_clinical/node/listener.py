"""The answer to a C-STORE."""

import errno
import logging
import sqlite3
from collections.abc import Callable

from pynetdicom import evt
from pynetdicom.dsutils import encode_file_meta

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.receive import sender_of
from sparsepet_clinical.node.spool import Announced, Spool, WrongObjectError

_LOG = logging.getLogger(__name__)

_STORED = 0x0000
_OUT_OF_RESOURCES = 0xA700
_NOT_AS_ANNOUNCED = 0xA900
_CANNOT_UNDERSTAND = 0xC000
_PROCESSING_FAILURE = 0x0110


def answer_store(event: evt.Event, spool: Spool, on_arrival: Callable[[], None]) -> int:
    """The status for one object. Success means that it is synced to disk and in the ledger."""
    meta, sender = event.file_meta, str(sender_of(event))
    announced = Announced(str(meta.MediaStorageSOPClassUID), str(meta.MediaStorageSOPInstanceUID), sender)
    try:
        preamble = bytes(128) + b"DICM" + encode_file_meta(meta)
        spool.store(preamble, event.encoded_dataset(include_meta=False), announced)
    except InputError as error:
        _LOG.warning("Refused an object from %r: %s", sender, error)
        return _NOT_AS_ANNOUNCED if isinstance(error, WrongObjectError) else _CANNOT_UNDERSTAND
    except (OSError, sqlite3.Error) as error:
        _LOG.error("Could not store an object from %r: %s", sender, error)
        return _OUT_OF_RESOURCES if _is_disk_full(error) else _PROCESSING_FAILURE
    on_arrival()
    return _STORED


def _is_disk_full(error: OSError | sqlite3.Error) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return error.sqlite_errorcode == sqlite3.SQLITE_FULL

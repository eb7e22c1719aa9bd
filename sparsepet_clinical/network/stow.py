"""Sending files by STOW-RS (PS3.18 10.5), one request for each, streamed from the file.

dicomweb-client would encode each data set anew and build the whole request in memory.
"""

import base64
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, responses
from itertools import chain
from pathlib import Path

from sparsepet_clinical.dicom.instance import Instance
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.access import is_loopback
from sparsepet_clinical.network.batch import NotStoredError, Progress, send_each, sound_instances, status_error
from sparsepet_clinical.network.dial import Client
from sparsepet_clinical.network.encoding import file_header, open_data_set
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.link import BLOCK_BYTES
from sparsepet_clinical.network.peer import WebDestination
from sparsepet_clinical.network.settings import STALL_S, Login, Tls, read_secret

FAILED_SOPS, STORED_SOPS, OTHER_FAILURES, FAILURE_REASON = "00081198", "00081199", "0008119A", "00081197"
SOP_CLASS, SOP_INSTANCE = "00081150", "00081155"

_MAX_REPLY_BYTES = 1 << 20
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_ABOUT_THE_OBJECT = (200, 202, 400, 409, 413, 415)


class StowClient(Client[WebDestination]):
    """It uses no proxy and follows no redirect, so objects and passwords go only where the configuration says."""

    def __init__(
        self,
        destination: WebDestination,
        tls: Tls | None = None,
        login: Login | None = None,
        stall_s: float = STALL_S,
    ) -> None:
        super().__init__(destination, tls, stall_s)
        self._login = login
        if login and not (destination.tls or is_loopback(destination.host)):
            raise InputError(f"A login would travel to {destination} in the clear. Use https://.")
        self._headers()

    def send(self, files: Sequence[Path], progress: Progress) -> None:
        """A `PeerError` means that some may not be stored."""
        send_each(self._peer, sound_instances(files), partial(self._store, self._headers()), progress)

    def echo(self) -> None:
        """Raise a `PeerError` unless the service answers and takes our login. The search finds nothing."""
        with self._request() as http:
            http.request("GET", f"{self._peer.path}/studies?StudyInstanceUID=2.25.0", headers=self._headers())
            with http.getresponse() as response:
                if response.status >= 300 and response.status not in (405, 501):  # It need not offer searches.
                    raise self._http_error(response.status)

    def _headers(self) -> dict[str, str]:
        headers = {"Host": self._peer.authority, "Accept": "application/dicom+json", "Connection": "close"}
        if self._login and self._login.token_file:
            token = read_secret(self._login.token_file)
            if not token.isascii():
                raise InputError(f"{self._login.token_file} holds characters that no token has.")
            headers["Authorization"] = f"Bearer {token}"
        elif self._login and self._login.password_file:
            pair = f"{self._login.user}:{read_secret(self._login.password_file)}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return headers

    @contextmanager
    def _request(self) -> Iterator[HTTPConnection]:
        with self._connection() as connection:
            http = HTTPConnection(self._peer.host, self._peer.port)
            http.sock = connection
            try:
                yield http
            except ConnectionError:
                raise
            except HTTPException:
                raise PeerError(f"{self._peer} gave no whole HTTP answer. Check whether it uses https.") from None

    def _store(self, headers: dict[str, str], path: Path, instance: Instance) -> None:
        boundary = secrets.token_hex(20)
        head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        tail = f"\r\n--{boundary}--\r\n".encode()
        with open_data_set(path) as file, self._request() as http:
            uids = (instance.sop_class_uid, instance.sop_instance_uid, instance.transfer_syntax_uid)
            head += file_header(*uids)
            n_bytes = len(head) + os.fstat(file.fileno()).st_size - file.tell() + len(tail)
            headers = headers | {
                "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
                "Content-Length": str(n_bytes),
            }
            body = chain([head], iter(partial(file.read, BLOCK_BYTES), b""), [tail])
            with suppress(BrokenPipeError, ConnectionResetError):  # A refusal may have come before the end.
                http.request("POST", f"{self._peer.path}/studies", body, headers)
            assert http.sock
            http.sock.settimeout(self._reply_timeout_s(n_bytes))
            with http.getresponse() as response:
                status, reply = response.status, response.read(_MAX_REPLY_BYTES)
        self._check(status, reply, instance.sop_instance_uid)

    def _check(self, status: int, reply: bytes, sop_instance_uid: str) -> None:
        """Only a reply that names the object counts, since a login page also comes with 200."""
        for reason in _values(reply, FAILED_SOPS, FAILURE_REASON):
            if isinstance(reason, int):
                raise status_error(reason)
        if status in (200, 202) and sop_instance_uid in _values(reply, STORED_SOPS, SOP_INSTANCE):
            return
        if status not in _ABOUT_THE_OBJECT:
            raise self._http_error(status)
        raise NotStoredError(f"answered with HTTP {status} and did not confirm an object", lasting=True)

    def _http_error(self, status: int) -> PeerError:
        advice = " Check the login." if status in (401, 403) else " Check the address." if status < 408 else ""
        return PeerError(
            f"{self._peer} answered with HTTP {status} ({responses.get(status, 'unknown')}).{advice}",
            lasting=status < 500 and status not in _PASSING,
        )


def _values(reply: bytes, sequence: str, tag: str) -> list[object]:
    """The value at `tag` in each item of a sequence in DICOM JSON, which some services wrap in a list."""
    try:
        found = json.loads(reply)
        return [item[tag]["Value"][0] for item in (found[0] if isinstance(found, list) else found)[sequence]["Value"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []

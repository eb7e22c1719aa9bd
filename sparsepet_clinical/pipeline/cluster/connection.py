"""The link to a Dask scheduler, which is made anew whenever it breaks."""

import asyncio
import logging
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sparsepet_clinical import __version__
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.tls import client_context
from sparsepet_clinical.pipeline.cluster.errand import LOST, Answer, Errand, introduce, run_errand
from sparsepet_clinical.pipeline.cluster.settings import ClusterSettings, is_protected
from sparsepet_clinical.pipeline.failure import STOPPED

_CONNECT_S = 10
_ANSWER_S = 30
_INTRODUCTIONS_S = 30
_LOOK_S = 0.5
_EXPOSED = "listens for plain TCP beyond loopback, so start it with --host 127.0.0.1, or with TLS"
_DASK_LOGS = ("distributed", "distributed.client")

_Introduction = tuple[str, list[str]] | Exception


@dataclass(frozen=True)
class Member:
    """A worker. `objection` says why it gets no job at all."""

    name: str
    n_threads: int
    objection: str


@dataclass(frozen=True)
class Roster:
    """The cluster as last seen. Without a scheduler, `session` is None and `fault` says why."""

    session: str | None = None
    members: Mapping[str, Member] = field(default_factory=dict)
    """By address."""
    fault: str = ""
    upset_at: float = -float("inf")
    """When, on the monotonic clock, it last lost a worker, was first found without any, or got its first again."""


class Connection:
    """A thread of its own does all the talking, so no caller waits for the network."""

    def __init__(self, address: str, settings: ClusterSettings) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("A scheduler needs Dask: pip install 'sparsepet-clinical[dask]'.") from None
        files = {"tls_ca_file": settings.ca, "tls_client_cert": settings.certificate, "tls_client_key": settings.key}
        if settings.certificate:
            client_context(settings)  # It names a file that is wrong.
        self._security = distributed.Security(**{name: str(path) for name, path in files.items() if path})
        self._address, self._resources = address, settings.resources
        self._client: Any = None
        self._introductions: dict[str, asyncio.Task[_Introduction]] = {}
        self.roster = Roster(fault=f"The scheduler at {address} has not answered yet.")
        self.has_looked = threading.Event()
        self._levels = {log: log.level for log in map(logging.getLogger, _DASK_LOGS)}
        for log in self._levels:  # Dask prints a traceback for each outage, and the roster says it in a line.
            log.setLevel(logging.CRITICAL)
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="cluster", daemon=True)
        self._thread.start()

    def send(self, errand: Errand, key: str, workers: Collection[str]) -> Future[Answer]:
        """Have one of `workers` run it. Cancelling the future stops it there."""
        return asyncio.run_coroutine_threadsafe(self._send(errand, key, workers), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        for log, level in self._levels.items():
            log.setLevel(level)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stay_connected())

    async def _stay_connected(self) -> None:
        from distributed import Client

        closing = asyncio.create_task(self._closing.wait())
        while not closing.done():
            options = {"security": self._security, "timeout": _CONNECT_S, "set_as_default": False}
            client = Client(self._address, asynchronous=True, **options)
            following = asyncio.create_task(self._follow(client))
            await asyncio.wait([closing, following], return_when=asyncio.FIRST_COMPLETED)
            for task in (following, *self._introductions.values()):
                task.cancel()
            with suppress(Exception):
                await client.close(timeout=_CONNECT_S)
            await asyncio.wait([closing], timeout=_LOOK_S)

    async def _follow(self, client: Any) -> None:
        """Keep the roster up to date until the link breaks."""
        try:
            await client
            await self._check_scheduler(client)
            self._client, self._introductions = client, {}
            while client.status == "running":
                self._publish(client.id, await self._members(client))
                await asyncio.sleep(_LOOK_S)
            fault = self._silence()
        except InputError as error:
            fault = str(error)
        except Exception:  # Dask reports a broken link in many ways.
            fault = self._silence()
        self._publish(None, {}, fault)

    async def _check_scheduler(self, client: Any) -> None:
        try:
            _, listening = await client.run_on_scheduler(introduce, callback_timeout=_ANSWER_S)
        except (ImportError, AttributeError):
            raise InputError(f"The scheduler at {self._address} lacks sparsepet-clinical {__version__}.") from None
        if not all(map(is_protected, listening)):
            raise InputError(f"The scheduler at {self._address} {_EXPOSED}.")

    async def _members(self, client: Any) -> dict[str, Member]:
        workers = (await asyncio.wait_for(client.scheduler.identity(n_workers=-1), _ANSWER_S))["workers"]
        asked = self._introductions
        for address in asked.keys() - workers.keys():
            asked.pop(address).cancel()
        for address in filter(is_protected, workers.keys() - asked.keys()):
            asked[address] = asyncio.create_task(_introduction(client, address))
        if asked and not self.has_looked.is_set():
            await asyncio.wait(asked.values(), timeout=_INTRODUCTIONS_S)
        return {
            address: Member(str(worker["name"]), worker["nthreads"], self._objection(address, worker["resources"]))
            for address, worker in workers.items()
            if address not in asked or asked[address].done()
        }

    def _objection(self, address: str, resources: Mapping[str, float]) -> str:
        if not is_protected(address):
            return _EXPOSED
        if isinstance(found := self._introductions[address].result(), Exception):
            return f"lacks sparsepet-clinical {__version__}"
        version, listening = found
        if version != __version__:
            return f"has sparsepet-clinical {version}, not {__version__}"
        if not all(map(is_protected, listening)):
            return _EXPOSED
        for name, needed in self._resources.items():
            if (declared := resources.get(name, 0)) < needed:
                return f"declares {name}={declared:g} in its --resources, and a job needs {needed:g}"
        return ""

    def _publish(self, session: str | None, members: dict[str, Member], fault: str = "") -> None:
        before = self.roster
        if self.has_looked.is_set():
            is_upset = before.members.keys() - members.keys() or (members and not before.members)
        else:
            is_upset = not members
        self.roster = Roster(session, members, fault, time.monotonic() if is_upset else before.upset_at)
        self.has_looked.set()

    def _silence(self) -> str:
        causes = "its certificates and ours are not from one authority" if self._address.startswith("tls") else ""
        return f"No scheduler answers at {self._address}, or {causes or 'it demands TLS'}."

    async def _send(self, errand: Errand, key: str, workers: Collection[str]) -> Answer:
        from distributed import KilledWorker

        if self._client.status != "running":
            return "", STOPPED
        future = self._client.submit(run_errand, errand, key=key, workers=list(workers), resources=self._resources)
        try:
            return await future
        except KilledWorker:
            return "", LOST
        except (CancelledError, OSError):  # The link broke.
            return "", STOPPED
        finally:
            future.release()


async def _introduction(client: Any, address: str) -> _Introduction:
    """A task would end a worker that cannot import it, so each is asked first: alone, since one may never answer."""
    while True:
        with suppress(Exception):  # The roster tells of a broken link.
            found = (await client.run(introduce, workers=[address], on_error="return"))[address]
            if not isinstance(found, OSError):
                return found
        await asyncio.sleep(_LOOK_S)

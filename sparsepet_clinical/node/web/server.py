"""Serving the page from a thread of the node."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.health import disk_problem
from sparsepet_clinical.node.web.config import PageConfig
from sparsepet_clinical.node.web.sessions import Sessions
from sparsepet_clinical.node.web.tokens import LOGIN_TOKEN, METRICS_TOKEN, PAGE_URL, token

_LOG = logging.getLogger(__name__)

_LAST_ANSWERS_S = 3


@contextmanager
def status_page(folder: Path, config: NodeConfig, health: Callable[[], list[str]]) -> Iterator[None]:
    """Serve the page, unless it is switched off. Enter it after the DICOM ports, so that it never takes one."""
    page = config.page
    if not page.enabled:
        yield
        return
    import uvicorn

    from sparsepet_clinical.node.web.app import make_app
    from sparsepet_clinical.node.web.crowding import MOST_CONNECTIONS, YieldingProtocol
    from sparsepet_clinical.node.web.site import Site

    def problems() -> list[str]:
        return [problem for problem in (disk_problem(folder, config.limits), *health()) if problem]

    tls = page_tls(folder, page)
    with _listen(page) as listener:
        port = listener.getsockname()[1]
        site = Site(folder, config.ae_title, problems, Sessions(folder), f"sparsepet-{port}")
        settings = uvicorn.Config(
            make_app(site),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            http=YieldingProtocol,
            backlog=MOST_CONNECTIONS,
            timeout_graceful_shutdown=_LAST_ANSWERS_S,
        )
        settings.load()
        settings.ssl = tls
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), name="page", daemon=True)
        thread.start()
        try:
            _announce(
                folder, f"http{'s' * bool(tls)}://{'127.0.0.1' if page.host.is_unspecified else page.host}:{port}/"
            )
            yield
        finally:
            server.should_exit = True
            thread.join()


def page_tls(folder: Path, page: PageConfig) -> ssl.SSLContext | None:
    if not (page.certificate and page.key):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(folder / page.certificate, folder / page.key, password="")
    except OSError as error:
        raise InputError(
            f"page.certificate and page.key are not a PEM certificate and its key without a password: {error.strerror}."
        ) from None
    return context


def _listen(page: PageConfig) -> socket.socket:
    """Receiving matters more than the page's port."""
    host = str(page.host)
    try:
        return socket.create_server((host, page.port))
    except OSError as error:
        _LOG.warning("The status page cannot have port %d and takes another: %s", page.port, error.strerror)
    try:
        return socket.create_server((host, 0))
    except OSError:
        raise InputError(f"page.host = {host} is not an address of this machine.") from None


def _announce(folder: Path, url: str) -> None:
    try:
        for name in (LOGIN_TOKEN, METRICS_TOKEN):
            token(folder, name)
        (folder / PAGE_URL).touch(mode=0o600)
        (folder / PAGE_URL).write_text(url, encoding="utf-8")
    except OSError as error:  # On a full disk the node must still start, to deliver and to make room.
        _LOG.warning("The status page's tokens or address cannot be saved: %s", error.strerror)
    _LOG.info("The status page is at %s and its token is in %s", url, LOGIN_TOKEN, extra={"url": url})

"""The web application: its routes, the headers on every answer, and its error pages."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node.logs import log_fault
from sparsepet_clinical.node.web import forms, login, monitoring, views
from sparsepet_clinical.node.web.site import Site, site_of

_LARGEST_FORM_BYTES = 32_768
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def make_app(site: Site) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.site = site
    for module in (login, views, forms, monitoring):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError, InputError):
        app.add_exception_handler(kind, _refusal)
    return app


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """A form is read before anyone has logged in, so its size is checked first."""
    if "Transfer-Encoding" in request.headers or int(request.headers.get("Content-Length", 0)) > _LARGEST_FORM_BYTES:
        response = _error_page(request, 413, f"A form must state its size, of at most {_LARGEST_FORM_BYTES:,} bytes.")
    else:
        try:
            response = await answer(request)
        except Exception as error:
            log_fault(error)
            response = _error_page(
                request, 500, "The node could not answer. Its log says where, and `doctor` may say why."
            )
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _error_page(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, InputError):
        return _error_page(request, 409, str(error))
    return _error_page(request, 400, "The address or the form is not one that this page makes.")


def _error_page(request: Request, status: int, message: str) -> Response:
    return site_of(request).render("error", None, status, message=message)

"""Logging in and out."""

import logging
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from sparsepet_clinical.node.web.site import Operator, ThisSite

_LOG = logging.getLogger(__name__)

_LONGEST_NAME = 64

router = APIRouter()


@router.get("/login")
def login_form(site: ThisSite) -> Response:
    return site.render("login", None, name="", error="")


@router.post("/login")
def log_in(
    request: Request, site: ThisSite, name: Annotated[str, Form()] = "", token: Annotated[str, Form()] = ""
) -> Response:
    name = " ".join(name.split())
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        error = f"Give your name, in at most {_LONGEST_NAME} characters. The audit trail records it."
        return site.render("login", None, 400, name="", error=error)
    cookie = site.sessions.log_in(name, token)
    if cookie is None:
        _LOG.warning("A login to the status page from %s had a wrong token", request.client and request.client.host)
        return site.render("login", None, 403, name=name, error="That is not this node's token.")
    response = RedirectResponse("/", 303)
    response.set_cookie(site.cookie, cookie, httponly=True, samesite="strict", secure=request.url.scheme == "https")
    return response


@router.post("/logout")
def log_out(request: Request, site: ThisSite, _: Operator) -> Response:
    site.sessions.log_out(request.cookies[site.cookie])
    return RedirectResponse("/login", 303)

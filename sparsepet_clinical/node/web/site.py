"""What the routes share: the node, the templates, and the checks that let a request in."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from sparsepet_clinical import __version__
from sparsepet_clinical.node.web.sessions import Session, Sessions
from sparsepet_clinical.node.web.tokens import is_token

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters["local"] = lambda iso: datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S")
_TEMPLATES.filters["shell"] = lambda text: shlex.quote(str(text))


@dataclass(frozen=True)
class Site:
    """`health` lists what is wrong with the running node. `cookie` is a name: a browser shares them between ports."""

    folder: Path
    ae_title: str
    health: Callable[[], list[str]]
    sessions: Sessions
    cookie: str

    def session_of(self, request: Request) -> Session | None:
        return self.sessions.find(request.cookies.get(self.cookie, ""))

    def render(self, template: str, session: Session | None, status: int = 200, **values: object) -> HTMLResponse:
        text = _TEMPLATES.get_template(f"{template}.html.jinja").render(
            site=self,
            session=session,
            version=__version__,
            zone=datetime.now().astimezone().tzname(),
            **values,
        )
        return HTMLResponse(text, status)


def site_of(request: Request) -> Site:
    return request.app.state.site


ThisSite = Annotated[Site, Depends(site_of)]


def _logged_in(request: Request, site: ThisSite) -> Session:
    if session := site.session_of(request):
        return session
    raise HTTPException(303, "Log in first.", {"Location": "/login"})


Viewer = Annotated[Session, Depends(_logged_in)]


def _from_own_form(session: Viewer, form_key: Annotated[str, Form()] = "") -> Session:
    if not is_token(form_key, session.form_key):
        raise HTTPException(403, "Nothing was done: the form is out of date, or came from another site.")
    return session


Operator = Annotated[Session, Depends(_from_own_form)]

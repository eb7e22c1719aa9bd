"""An operator's actions. A refusal is an `InputError`, which the application turns into a page."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form
from fastapi.responses import RedirectResponse, Response

from sparsepet_clinical.node import actions
from sparsepet_clinical.node.web.sessions import Session
from sparsepet_clinical.node.web.site import Operator, ThisSite
from sparsepet_clinical.node.web.views import JobNumber

_Reason = Annotated[str, Form()]

router = APIRouter(prefix="/jobs/{number}")


@router.post("/retry")
def retry(number: JobNumber, site: ThisSite, session: Operator) -> Response:
    return _show(number, session, actions.retry(site.folder, number, operator=session.operator))


@router.post("/cancel")
def cancel(number: JobNumber, site: ThisSite, session: Operator, reason: _Reason = "") -> Response:
    return _show(number, session, actions.cancel(site.folder, number, operator=session.operator, reason=reason))


@router.post("/release")
def release(number: JobNumber, site: ThisSite, session: Operator, reason: _Reason = "") -> Response:
    return _show(number, session, actions.release(site.folder, number, operator=session.operator, reason=reason))


@router.post("/choose")
def choose(
    number: JobNumber, site: ThisSite, session: Operator, keep: Annotated[Literal["first", "last"], Form()]
) -> Response:
    return _show(number, session, actions.choose(site.folder, number, operator=session.operator, keep=keep))


def _show(number: int, session: Session, outcome: str) -> Response:
    session.notices[number] = outcome
    return RedirectResponse(f"/jobs/{number}", 303)

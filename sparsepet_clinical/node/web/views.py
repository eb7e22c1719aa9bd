"""The pages that only show."""

import shutil
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi import APIRouter, Header, HTTPException, Query
from fastapi.responses import FileResponse, Response

from sparsepet_clinical.node.conflicts import read_conflicts
from sparsepet_clinical.node.states import JobState
from sparsepet_clinical.node.status import (
    JobStatus,
    read_audit,
    read_awaited_models,
    read_jobs,
    read_summary,
    read_undelivered,
    read_untaken,
)
from sparsepet_clinical.node.web.site import ThisSite, Viewer
from sparsepet_clinical.qa.report import REPORT_NAME

JobNumber = Annotated[int, fastapi.Path(ge=0, le=2**62)]
_Limit = Annotated[int, Query(ge=1, le=100_000)]

# A plugin supplies part of a report, so it gets an origin of its own, where it can run, fetch and post nothing.
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"

_ENDED = (JobState.DONE, JobState.CANCELLED, JobState.SUPERSEDED)
_GROUPS = ([JobState.RUNNING], [JobState.QUEUED], [JobState.WAITING], [JobState.HELD], [JobState.FAILED], _ENDED)
_RECENT_ENTRIES = 100

router = APIRouter()


@router.get("/")
def queue(site: ThisSite, session: Viewer, limit: _Limit = 25) -> Response:
    groups = [read_jobs(site.folder, states=states, limit=limit) for states in _GROUPS]
    groups.append(read_undelivered(site.folder, limit))
    jobs = {job.id: job for group in groups for job in group}
    stuck = {number: job for number, job in jobs.items() if _needs_a_person(job)}
    others = [job for number, job in jobs.items() if number not in stuck]
    return site.render(
        "queue",
        session,
        limit=limit,
        is_cut=any(len(group) == limit for group in groups),
        problems=site.health(),
        summary=read_summary(site.folder),
        free_bytes=shutil.disk_usage(site.folder).free,
        models=read_awaited_models(site.folder),
        stuck=[stuck[number] for number in sorted(stuck, reverse=True)],
        active=[job for job in others if job.state not in _ENDED],
        ended=[job for job in reversed(others) if job.state in _ENDED],
        untaken=read_untaken(site.folder, limit),
        refusals=[entry for entry in read_audit(site.folder, _RECENT_ENTRIES) if entry.action == "refused"][-5:],
    )


@router.get("/jobs/{number}")
def job_page(
    number: JobNumber, site: ThisSite, session: Viewer, x_refresh: Annotated[bool, Header()] = False
) -> Response:
    job = _job(site.folder, number)
    notice = "" if x_refresh else session.notices.pop(number, "")  # A refresh would not show it.
    conflicts = read_conflicts(site.folder, number) if "choose" in job.can else []
    return site.render(
        "job", session, job=job, notice=notice, conflicts=conflicts, entries=read_audit(site.folder, 100, number)
    )


@router.get("/jobs/{number}/report")
def report(number: JobNumber, site: ThisSite, _: Viewer) -> Response:
    folder = _job(site.folder, number).folder
    if not folder or not (path := Path(folder, REPORT_NAME)).is_file():
        raise HTTPException(404, f"Job {number} has no report: it has not finished, or retention has removed it.")
    return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})


@router.get("/audit")
def audit(site: ThisSite, session: Viewer, limit: _Limit = 200) -> Response:
    return site.render("audit", session, limit=limit, entries=read_audit(site.folder, limit))


def _job(folder: Path, number: int) -> JobStatus:
    for job in read_jobs(folder, number):
        return job
    raise HTTPException(404, f"There is no job {number}.")


def _needs_a_person(job: JobStatus) -> bool:
    is_undelivered = any(one.reason and not (one.delivered or one.withdrawn) for one in job.deliveries)
    is_disputed = "choose" in job.can and job.state is not JobState.CANCELLED
    return job.state in (JobState.HELD, JobState.FAILED) or is_disputed or is_undelivered

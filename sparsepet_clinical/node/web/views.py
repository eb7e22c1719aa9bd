"""The pages that only show."""

import shutil
from functools import partial
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import FileResponse, Response

from sparsepet_clinical.node.conflicts import read_conflicts
from sparsepet_clinical.node.states import JobState
from sparsepet_clinical.node.status import (
    JobStatus,
    read_audit,
    read_awaited_models,
    read_jobs,
    read_summary,
    read_untaken,
)
from sparsepet_clinical.node.web.site import ThisSite, Viewer
from sparsepet_clinical.qa.report import REPORT_NAME

JobNumber = Annotated[int, fastapi.Path(ge=0, le=2**62)]
_Limit = Annotated[int, Query(ge=1, le=100_000)]

# A plugin supplies part of a report, so it gets an origin of its own, where it can run, fetch and post nothing.
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"

router = APIRouter()


@router.get("/")
def queue(site: ThisSite, session: Viewer, limit: _Limit = 25) -> Response:
    newest = partial(read_jobs, site.folder, limit=limit)
    return site.render(
        "queue",
        session,
        limit=limit,
        problems=site.health(),
        summary=read_summary(site.folder),
        free_bytes=shutil.disk_usage(site.folder).free,
        models=read_awaited_models(site.folder),
        stuck=newest(states=(JobState.HELD, JobState.FAILED)),
        active=[
            job for state in (JobState.RUNNING, JobState.QUEUED, JobState.WAITING) for job in newest(states=(state,))
        ],
        ended=newest(states=(JobState.DONE, JobState.CANCELLED, JobState.SUPERSEDED)),
        untaken=read_untaken(site.folder, limit),
    )


@router.get("/jobs/{number}")
def job_page(number: JobNumber, site: ThisSite, session: Viewer) -> Response:
    job = _job(site.folder, number)
    conflicts = read_conflicts(site.folder, number) if "choose" in job.can else []
    return site.render("job", session, job=job, conflicts=conflicts, entries=read_audit(site.folder, 100, number))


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

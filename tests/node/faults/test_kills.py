"""SIGKILL at every state change and at random moments. SPARSEPET_KILLS=200 makes it the long run."""

import os
from itertools import count

import pytest
from pydicom import dcmread

from sparsepet_clinical.node.states import JobState
from tests.node.faults.hospital import PORT, hospital_at
from tests.support.servers import orthanc

N_KILLS = int(os.environ.get("SPARSEPET_KILLS", 0))


def plain_study(hospital):
    study, files = hospital.scan()
    hospital.deliver(files)
    hospital.job(study, "done")


def study_in_pieces(hospital):
    study, files = hospital.scan()
    hospital.deliver(files[:3])
    hospital.job(study, "waiting")
    hospital.deliver(files[3:])
    hospital.job(study, "done")


def released_study(hospital):
    study, files = hospital.scan(n_results=0, SeriesDescription="too hot")
    hospital.deliver(files)
    held = hospital.job(study, "held")
    hospital.check()
    hospital.operate("release", held, "--reason", "A phantom")
    hospital.n_results[study] = 1
    hospital.job(study, "done")


def cancelled_study(hospital):
    study, files = hospital.scan(n_results=0, SeriesDescription="poison")
    hospital.deliver(files)
    hospital.operate("cancel", hospital.job(study, "failed"))


def superseded_study(hospital):
    study, files = hospital.scan(n_results=0, SeriesDescription="too hot", NumberOfSlices=5)
    hospital.deliver(files[:5])
    first = hospital.job(study, "held")
    hospital.deliver(files[5:])
    hospital.until(lambda: any(job.id > first.id for job in hospital.jobs()))
    hospital.job(study, "held", "failed", "waiting")


EVERY_STORY = (plain_study, study_in_pieces, released_study, cancelled_study, superseded_study)


@pytest.fixture
def hospital(tmp_path, pacs):
    """Orthanc is a second destination, so that storage commitment is among what is cut off."""
    with orthanc(tmp_path / "orthanc") as archive, hospital_at(tmp_path, pacs, [pacs, archive]) as hospital:
        archive.know("SPARSEPET", PORT)
        yield hospital
        assert {one.SOPInstanceUID for one in archive.datasets()} >= {
            dcmread(path).SOPInstanceUID for path in pacs.files()
        }


def test_a_kill_just_before_or_after_any_commit_loses_and_repeats_nothing(hospital, tmp_path):
    visited = tmp_path / "visited"
    visited.touch()
    hospital.plan = lambda: {"visited": str(visited)}
    for story in EVERY_STORY if N_KILLS else [plain_study]:
        known = None
        while known != (known := visited.read_text()):  # Recovery takes other paths, so go on until none is new.
            story(hospital)
    hospital.check()

    points = visited.read_text().splitlines()
    print(f"{len(points)} kills in {len(hospital.n_results)} studies:", *points, sep="\n")
    states = JobState if N_KILLS else ("queued", "running", "done")
    for action in ("receiving", "received", "delivered", "committed", *(f"job {state}" for state in states)):
        assert {point.split()[0] for point in points if action in point} == {"before", "after"}, action


def test_kills_at_random_moments_lose_and_repeat_nothing(hospital):
    seeds = count()
    wanted = N_KILLS or 4
    hospital.plan = lambda: {"seed": next(seeds)} if hospital.n_kills < wanted else {}
    while hospital.n_kills < wanted:
        (study_in_pieces if len(hospital.n_results) % 4 == 3 else plain_study)(hospital)
    hospital.check()
    n_copies, n_objects = len(files := hospital.pacs.files()), len({dcmread(path).SOPInstanceUID for path in files})
    print(
        f"{hospital.n_kills} kills in {len(hospital.n_results)} studies; {len(hospital.acknowledged)} objects", end=""
    )
    print(f" acknowledged; {n_objects} delivered, in {n_copies} copies")

    # The checks can fail.
    hospital.node.kill()
    [result, *_] = hospital.folder.glob("jobs/[!.]*/image/*.dcm")
    result.write_bytes(result.read_bytes()[:-2] + b"!!")
    with pytest.raises(AssertionError, match="a second result"):
        hospital.check_one_result_each()
    next(hospital.folder.glob("spool/*.dcm")).unlink()
    with pytest.raises(AssertionError, match="not in the spool"):
        hospital.check_nothing_is_lost()

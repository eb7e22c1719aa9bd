"""The node as a process."""

import json
import signal
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.node.status import read_jobs
from tests.support.cli import run
from tests.support.node import COMMAND, eventually, serving
from tests.support.tools import system_tool
from tests.support.toy_site import save_pet, save_t1

pytestmark = pytest.mark.usefixtures("toy_site")

PATIENT = {"PatientName": "Quixote^Alonso", "PatientID": "MRN4711"}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def worker_at(latch):
    eventually(latch.exists)
    return int(latch.read_text())


def test_a_study_from_dcmtk_comes_back_once_and_a_bad_one_fails_alone_without_naming_anyone(tmp_path):
    bad = save_pet(tmp_path / "bad", SeriesDescription="poison", StudyInstanceUID="1.2.9", **PATIENT)
    files = save_t1(tmp_path / "in/t1", **PATIENT) + save_pet(tmp_path / "in/pet", **PATIENT)
    with serving(tmp_path, "[plugins.toy]\ngain = 1.25") as node:
        node.send(bad)
        node.wait_for_jobs(1)
        subprocess.run([system_tool("storescu"), "-R", "127.0.0.1", str(node.port), *files, *files], check=True)
        failed, done = node.wait_for_jobs(2)
        second = subprocess.run([COMMAND, "serve", node.folder], capture_output=True, text=True, timeout=60)
        state = list(node.folder.rglob("*"))
        assert [path.name for path in state if path.stat().st_mode & 0o077] == ["node.toml"]
        address = ("127.0.0.1", node.port)
        with socket.create_connection(address), socket.create_connection(address) as stalled:
            stalled.sendall(b"\1\0\0\0\1\0half a request")
            node.send(files)
            assert node.stop(signal.SIGINT) == 0
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "Another node is running" in second.stderr
    assert (failed.state, done.state, done.verdict) == ("failed", "done", "pass")
    assert failed.reason.endswith("cannot read ***_***.s of ***")
    assert [one.role for one in done.inputs] == ["pet", "t1"]
    assert len(node.pacs.received) == 18
    assert {dcmread(path).PatientID for path in node.pacs.received} == {"MRN4711"}

    listed = run("jobs", "list", node.folder, "--json").stdout
    assert [job["state"] for job in json.loads(listed)] == ["failed", "done"]
    shown = run("jobs", "list", node.folder).stdout + run("jobs", "show", node.folder, 2).stdout
    assert "1 of 1" in shown
    assert done.folder in shown
    for text in (node.log(), listed, shown, " ".join(map(str, state))):
        assert not any(word in text for word in ("Quixote", "Alonso", "MRN4711", "Traceback"))


def test_a_held_result_stays_and_its_fallback_is_delivered_after_an_outage_and_a_kill(tmp_path):
    with serving(tmp_path, "[plugins.toy]\ngain = 4") as node:
        node.pacs.close()
        node.send(save_pet(tmp_path / "pet"))
        eventually(lambda: "Next try" in node.log())
        node.stop(signal.SIGKILL)
        with closing(StandInPacs(tmp_path / "pacs", node.pacs.address.port)) as pacs:
            node.start()
            [job] = node.wait_for_jobs()
    assert (job.state, job.verdict) == ("held", "fail")
    assert "is running" not in node.log()
    assert ["Plain" in dcmread(path).SeriesDescription for path in pacs.received] == [True] * 6
    [offline] = api.process(tmp_path / "pet", tmp_path / "out", settings={"gain": 4})
    assert offline.record.key == job.key


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_worker_dies_with_the_node_and_its_job_resumes(tmp_path, how):
    latch = tmp_path / "latch"
    with serving(tmp_path, f"[plugins.toy]\nlatch = '{latch}'") as node:
        node.send(save_pet(tmp_path / "pet"))
        worker = worker_at(latch)
        assert worker != node.process.pid
        assert [(job.state, job.reason) for job in read_jobs(node.folder)] == [("running", "Toying: 1 of 2")]
        assert node.stop(how) == (0 if how == signal.SIGTERM else -how)
        eventually(lambda: not is_running(worker), 10)
        latch.with_suffix(".off").touch()
        node.start()
        [job] = node.wait_for_jobs()
    assert (job.state, len(node.pacs.received)) == ("done", 18)
    assert list((node.folder / "jobs").iterdir()) == [Path(job.folder)]


def test_a_job_that_hangs_is_stopped_and_the_next_one_runs(tmp_path):
    latch = tmp_path / "latch"
    with serving(tmp_path, f"job_limit_s = 3\n[plugins.toy]\nlatch = '{latch}'") as node:
        node.send(save_pet(tmp_path / "first"))
        worker = worker_at(latch)
        latch.with_suffix(".off").touch()
        node.send(save_pet(tmp_path / "second"))
        hung, done = node.wait_for_jobs(2)
        assert not is_running(worker)
    assert (hung.state, done.state) == ("failed", "done")
    assert "longer than job_limit_s" in hung.reason


def test_a_job_that_kills_its_worker_fails_after_three_attempts(tmp_path):
    with serving(tmp_path, "[plugins.toy]\nfault = 'crash'") as node:
        node.send(save_pet(tmp_path / "pet"))
        [job] = node.wait_for_jobs()
    assert (job.state, node.log().count("is running"), node.pacs.received) == ("failed", 3, [])
    assert "died with code 9" in job.reason


def test_what_was_owed_to_a_mistyped_destination_goes_to_the_corrected_one(tmp_path):
    with serving(tmp_path) as node:
        node.pacs.close()
        node.send(save_pet(tmp_path / "pet"))
        eventually(lambda: "Next try" in node.log())
        node.stop(signal.SIGTERM)
        with closing(StandInPacs(tmp_path / "right")) as pacs:
            (node.folder / "node.toml").write_text(f'port = 0\nsend_to = ["{pacs.address}"]')
            node.start()
            eventually(lambda: "was delivered" in node.log(), 10)
    assert len(pacs.received) == 18
    [job] = read_jobs(node.folder)
    assert {one.destination: one.reason for one in job.deliveries} == {
        str(node.pacs.address): "Its destination is no longer in send_to.",
        str(pacs.address): "",
    }

"""The node as a process."""

import json
import os
import signal
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.node.status import read_jobs
from tests.support.cli import run
from tests.support.namespace import is_listening
from tests.support.node import COMMAND, eventually, serving
from tests.support.tools import system_tool
from tests.support.toy_plugins import toy_model
from tests.support.toy_site import save_pet, save_t1

pytestmark = pytest.mark.usefixtures("toy_site")

N_OBJECTS = 3 * 6 + 2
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
    assert len(node.pacs.received) == N_OBJECTS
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
    images = [dataset for dataset in map(dcmread, pacs.received) if dataset.Modality == "PT"]
    assert (["Plain" in dataset.SeriesDescription for dataset in images], len(pacs.received)) == ([True] * 6, 8)
    [offline] = api.process(tmp_path / "pet", tmp_path / "out", settings={"gain": 4})
    assert offline.record.key == job.key


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_worker_dies_with_the_node_and_its_job_resumes(tmp_path, how):
    latch = tmp_path / "latch"
    with serving(tmp_path, f"drain_s = 0.2\n[plugins.toy]\nlatch = '{latch}'") as node:
        node.send(save_pet(tmp_path / "pet"))
        worker = worker_at(latch)
        assert worker != node.process.pid
        assert [(job.state, job.reason) for job in read_jobs(node.folder)] == [("running", "Toying: 1 of 2")]
        assert node.stop(how) == (0 if how == signal.SIGTERM else -how)
        eventually(lambda: not is_running(worker), 10)
        latch.with_suffix(".off").touch()
        node.start()
        [job] = node.wait_for_jobs()
    assert (job.state, len(node.pacs.received)) == ("done", N_OBJECTS)
    assert list((node.folder / "jobs").iterdir()) == [Path(job.folder)]


def test_a_job_that_kills_its_worker_fails_after_its_attempts(tmp_path):
    with serving(tmp_path, "job_attempts = 2\n[plugins.toy]\nfault = 'crash'") as node:
        node.send(save_pet(tmp_path / "pet"))
        [job] = node.wait_for_jobs()
    assert (job.state, node.log().count("is running"), node.pacs.received) == ("failed", 2, [])
    assert "died with code 9" in job.reason


def test_sigterm_lets_the_running_job_finish_and_deliver_and_starts_no_other(tmp_path):
    latch = tmp_path / "latch"
    with serving(tmp_path, f"[plugins.toy]\nlatch = '{latch}'") as node:
        node.send(save_pet(tmp_path / "first"))
        worker = worker_at(latch)
        node.send(save_pet(tmp_path / "second"))
        thread = psutil.Process(node.process.pid).threads()[1].id  # Linux may give a signal to any thread.
        for pid in (thread, worker):  # A service manager signals the worker too.
            os.kill(pid, signal.SIGTERM)
        eventually(lambda: not is_listening(node.port))
        latch.unlink()
        assert node.process.wait(60) == 0
    first, *others = read_jobs(node.folder)
    assert (first.state, first.n_attempts, len(node.pacs.received)) == ("done", 1, N_OBJECTS)
    assert all(job.state in ("waiting", "queued") for job in others)


def test_two_workers_run_at_once_and_an_operator_reaches_the_running_node(tmp_path):
    latch, model = tmp_path / "latch", toy_model(tmp_path / "model")
    routes = f"""workers = 2
        [[routes]]
        plugin = "toy"
        sender = "SLOW"
        settings.latch = '{latch}'
        [[routes]]
        plugin = "toy"
        settings.model = '../{model.name}'
    """
    with serving(tmp_path, routes) as node:
        node.send(save_pet(tmp_path / "slow"), "SLOW")
        worker = worker_at(latch)
        node.send(save_pet(tmp_path / "quick"))
        eventually(lambda: [job.state for job in read_jobs(node.folder)] == ["running", "held"])
        run("jobs", "cancel", node.folder, 1)
        eventually(lambda: not is_running(worker))
        assert "Accepted the model toy-net" in run("accept", node.folder, "toy").stdout
        assert [job.state for job in node.wait_for_jobs(2)] == ["cancelled", "done"]
    assert len(node.pacs.received) == N_OBJECTS

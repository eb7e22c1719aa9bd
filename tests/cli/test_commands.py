import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from sparsepet_clinical.demo.pacs import StandInPacs
from tests.support.cli import error_of, run
from tests.support.toy_site import save_pet, save_t1

pytestmark = pytest.mark.usefixtures("toy_site")


def test_help_imports_no_large_library():
    script = "import sys, sparsepet_clinical.cli.main; print({'numpy', 'pydicom', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_the_exit_status_of_process(tmp_path):
    save_pet(tmp_path / "in/a")
    process = ("process", tmp_path / "in", "--out", tmp_path / "out")
    assert run(*process).exit_code == 0
    assert run(*process, "--set", "gain=2").exit_code == 0
    assert run(*process, "--set", "gain=4").exit_code == 3
    again = run(*process, "--set", "gain = 4.0")
    assert (again.exit_code, "skipped" in again.stdout) == (3, True)
    (tmp_path / "in/cut.dcm").touch()
    assert "cut.dcm" in error_of(*process, "--set", "gain=4")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "gain"], "takes KEY=VALUE"),
        (["--set", "gain=1", "--set", "gain=2"], "gives gain twice"),
        (["--set", "gain=1,5"], "toy: gain = '1,5': Input should be a valid number"),
        (["--set", "gain=nan"], "finite"),
        (["--set", "gian=1"], "gian is not a setting. Known: gain, fault"),
        (["--set", "table=absent"], "toy needs absent, which does not exist"),
        (["--set", "fault=nan"], "not finite"),
        (["--plugin", "tyo"], "No plugin is called tyo"),
        (["--plugin", "toy-raw"], "toy-raw: it is not raw-emission"),
        (["absent"], "absent does not exist"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(tmp_path, options, cause):
    save_pet(tmp_path / "in")
    assert cause in error_of("process", tmp_path / "in", "--out", tmp_path / "out", *options)
    assert {path.name for path in tmp_path.glob("out/*")} <= {"batch.csv"}


def test_no_job_is_an_error(tmp_path):
    (tmp_path / "in").mkdir()
    assert "no DICOM series and no raw" in error_of("process", tmp_path / "in", "--out", tmp_path / "out")
    save_t1(tmp_path / "in/a")
    save_t1(tmp_path / "in/b")
    assert "any of the 2 series" in error_of("process", tmp_path / "in", "--out", tmp_path / "out")


def test_plugins_lists_roles_and_settings_with_their_help():
    listing = " ".join(run("plugins").stdout.split())
    assert "toy 1: Scales a PET series. Inputs: pet, t1 (optional)" in listing
    assert "fault=none How the run goes wrong. One of: none, raise, crash, nan, hog." in listing
    assert "Settings of train: gain=1.0" in listing


def test_the_hook_commands_call_the_plugin(tmp_path):
    trained = run("train", "toy", tmp_path, "--out", tmp_path / "checkpoint", "--set", "gain=2")
    assert trained.stdout == "Trained on 1 inputs with gain 2.0.\n"
    exported = run("export-onnx", tmp_path / "checkpoint", "--out", tmp_path / "model")
    assert exported.stdout == "Exported checkpoint to model.\n"
    assert "is not a checkpoint" in error_of("export-onnx", tmp_path, "--out", tmp_path / "model")
    for command in ("simulate", "evaluate"):
        assert f"does not offer {command}" in error_of(command, "toy", "--out", tmp_path)


def test_send_leaves_out_held_series_unless_their_folder_is_named(tmp_path):
    save_pet(tmp_path / "in")
    run("process", tmp_path / "in", "--out", tmp_path / "out", "--set", "gain=4")
    with closing(StandInPacs(tmp_path / "pacs")) as pacs:
        assert "Left out 2 series" in run("send", tmp_path / "out", pacs.address).stdout
        assert len(pacs.received) == 6 + 2
        assert run("send", next(tmp_path.glob("out/*/held")), pacs.address).exit_code == 0
        assert len(set(pacs.received)) == 12 + 2
        assert "`pack` first" in error_of("send", next(tmp_path.glob("out/*/qa.json")), pacs.address)
    assert "is not AE@HOST:PORT" in error_of("send", tmp_path / "in", "PACS@127.0.0.1")


def test_send_leaves_out_a_held_series_behind_a_link_and_what_a_killed_run_left(tmp_path):
    save_pet(tmp_path / "in")
    run("process", tmp_path / "in", "--out", tmp_path / "out", "--set", "gain=4")
    [job] = tmp_path.glob("out/toy-*")
    shutil.copytree(job / "held-extra", tmp_path / "chosen/.partial-killed/files/held-extra")
    (tmp_path / "chosen/result").symlink_to(job / "held")
    (tmp_path / "chosen/plain").symlink_to(job / "plain")
    with closing(StandInPacs(tmp_path / "pacs")) as pacs:
        run("send", tmp_path / "chosen", pacs.address)
    assert len(pacs.received) == 6

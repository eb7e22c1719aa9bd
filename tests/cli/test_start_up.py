"""The commands that must answer at once are judged by what they import, which a busy machine does not change."""

import subprocess
import sys

from sparsepet_clinical import api
from sparsepet_clinical.testing.declaration import HEAVY_MODULES
from tests.support.cli import run
from tests.support.toy_plugins import toy_scan
from tests.support.toy_site import save_pet, save_t1

HEAVY = {*HEAVY_MODULES, "h5py", "petsird", "distributed", "highdicom", "pynetdicom", "fastapi", "skimage"}
_RUN = """
import sys, typer
from sparsepet_clinical.cli.main import app

def helps(command, path):
    yield [*path, "--help"]
    for name, part in getattr(command, "commands", {}).items():
        yield from helps(part, [*path, name])

for arguments in [sys.argv[1:]] if sys.argv[1:] else helps(typer.main.get_command(app), []):
    assert not app(arguments, standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def answer(*arguments):
    """What the command prints, and the modules that it loads. With no arguments, every command's help."""
    done = subprocess.run([sys.executable, "-c", _RUN, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, set(done.stderr.split())


def test_help_loads_no_array_or_dicom_library():
    text, modules = answer()
    assert text.count("Usage:") > 20
    assert modules & {*HEAVY, "numpy", "pydicom"} == set()


def test_jobs_list_loads_no_array_or_dicom_library(tmp_path):
    run("init", tmp_path)
    text, modules = answer("jobs", "list", tmp_path)
    assert "No jobs" in text
    assert modules & {*HEAVY, "numpy", "pydicom"} == set()


def test_inspect_loads_nothing_heavy_for_images_or_raw_data(tmp_path):
    save_pet(tmp_path / "pet")
    save_t1(tmp_path / "t1")
    api.write_petric(toy_scan(), tmp_path / "raw")
    text, modules = answer("inspect", tmp_path)
    assert "3 series" in text
    assert modules & HEAVY == set()

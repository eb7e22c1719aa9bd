"""Independent programs that the tests call."""

import os
import shutil
import subprocess

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def system_tool(name):
    """A program from the system, never the one of that name that pynetdicom puts in the environment."""
    return shutil.which(name, path="/usr/local/bin:/usr/bin:/usr/sbin:/opt/homebrew/bin") or unavailable(f"no {name}")


def dciodvfy_errors(path):
    report = subprocess.run([system_tool("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    return [line for line in report.stderr.splitlines() if line.startswith(("Error", "Abort"))]

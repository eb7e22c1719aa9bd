"""Checks of the installation: libraries, devices and plugins."""

import os
import platform
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import distributions

import psutil

from sparsepet_clinical import __version__
from sparsepet_clinical.node.doctor.finding import Finding, guarded
from sparsepet_clinical.plugin.contract import Plugin
from sparsepet_clinical.plugin.discovery import Installed, unloadable_hooks

_OLDEST_SQLITE = (3, 35)
"""The ledger uses RETURNING."""


def check_machine(installed: Installed) -> Iterator[Finding]:
    size = f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB of memory"
    yield Finding("ok", "machine", f"Release {__version__} on Python {platform.python_version()}; {size}.")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        yield Finding("fail", "SQLite", f"It is {sqlite3.sqlite_version}, and the node needs 3.35 or later.")
    yield from guarded("torch", _torch())
    yield from guarded("ONNX Runtime", _onnx_runtime())
    yield from guarded("readers", _readers())
    yield from guarded("kernels", _kernels())
    for name, reason in installed.broken.items():
        yield Finding("fail", f"plugin {name}", f"It cannot be loaded: {reason}")
    for name, plugin in installed.plugins.items():
        yield from guarded(f"plugin {name}", _plugin(plugin))
    if not (installed.plugins or installed.broken):
        yield Finding("fail", "plugins", "None is installed.")


def _torch() -> Iterator[Finding]:
    import torch

    if torch.cuda.is_available():
        yield Finding("ok", "torch", f"{torch.__version__}, on {torch.cuda.get_device_name()}.")
    elif shutil.which("nvidia-smi"):
        advice = "Install a CUDA build of torch that suits the driver."
        yield Finding("warn", "torch", f"{torch.__version__} finds no GPU, though NVIDIA's tools are here. {advice}")
    else:
        yield Finding("ok", "torch", f"{torch.__version__}, on the CPU.")


def _onnx_runtime() -> Iterator[Finding]:
    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        advice = "Uninstall both, and install one again."
        yield Finding("fail", "ONNX Runtime", f"onnxruntime and onnxruntime-gpu overwrite each other. {advice}")
    else:
        yield Finding("ok", "ONNX Runtime", f"{import_module('onnxruntime').__version__}.")


def _readers() -> Iterator[Finding]:
    for module in ("gdcm", "jpeg_ls", "openjpeg", "SimpleITK"):
        import_module(module)
    subprocess.run([import_module("dcm2niix").bin, "-h"], capture_output=True, check=True, timeout=60)
    yield Finding("ok", "readers", "The JPEG, JPEG-LS and JPEG 2000 decoders, SimpleITK and dcm2niix load.")


def _kernels() -> Iterator[Finding]:
    from sparsepet_clinical.compiled import keeps_machine_code

    if not keeps_machine_code():
        advice = "Set NUMBA_CACHE_DIR to a folder that only this user can write."
        yield Finding(
            "warn", "kernels", f"Each start compiles them anew, for want of a folder to keep them in. {advice}"
        )


def _plugin(plugin: Plugin) -> Iterator[Finding]:
    subject, faults = f"plugin {plugin.name}", unloadable_hooks(plugin)
    yield from (Finding("fail", subject, fault) for fault in faults.values())
    if not faults:
        yield Finding("ok", subject, f"Version {plugin.version} imports.")

"""A plugin that breaks the contract in many ways at once, and still runs."""

import random
from pathlib import Path

import scipy  # noqa: F401

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Hook, Image, Limits, Metric, Plugin, Purpose, Result, Role, SeriesKind, Settings


class SloppySettings(Settings):
    mask: Path | None = None


def run(inputs, settings, progress):
    progress("Working", 2, 1)
    pet = inputs["pet"]
    pet.data.values[...] *= random.SystemRandom().uniform(1, 1e6)
    metric = Metric("peak", float(pet.data.values.max()), "", "", Limits(warn_below=5, fail_below=9))
    image = Image(name="out", volume=pet.data, purpose=Purpose.RESULT, description="Out", method="x" * 65)
    return Result(images=(image,), metrics=(metric, metric), notes=(f"Of {pet.header.patient.name}.",))


def returns_a_volume(inputs, settings, progress):
    return inputs["pet"].data


def returns_skewed(inputs, settings, progress):
    pet = inputs["pet"].data
    pet.affine[0, 1] = 1
    volume = api.Volume(pet.values, pet.affine, pet.units)
    return Result(images=(Image(name="out", volume=volume, purpose=Purpose.RESULT, description="Out", method="x"),))


def exits(inputs, settings, progress):
    raise SystemExit(0)


SLOPPY = Plugin(
    name="sloppy",
    version="1",
    contract_version=1,
    summary="",
    roles=(
        Role("pet", lambda header: None if header.kind is SeriesKind.PET else "it is not PET"),
        Role("old", lambda header: f"it is of {header.acquired.year}", required=False),
        Role("t1", lambda header: header.kind is not SeriesKind.T1, required=False),
    ),
    run=Hook(f"{__name__}:run", SloppySettings),
    train=Hook("absent_library:train"),
    export_onnx=Hook(f"{__name__}:run"),
)

"""Two tiny plugins, whose settings make them pass, fail, crash or hang."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.plugin import (
    Hook,
    Image,
    Limits,
    Metric,
    Plugin,
    Purpose,
    Result,
    Role,
    SeriesKind,
    Settings,
)
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.geometry import SinogramGeometry, spanned_segments
from sparsepet_clinical.tomography.scan_info import ScanInfo
from sparsepet_clinical.tomography.scanner import Scanner


class ToySettings(Settings):
    gain: float = 1.0
    """What the image is multiplied by."""
    fault: Literal["none", "raise", "crash", "nan", "hog"] = "none"
    """How the run goes wrong."""
    table: Path | None = None
    """A file that the result depends on."""
    latch: Path | None = None
    """The run writes its process ID here and waits for the file to go, unless there is one beside it named .off."""
    model: Path | None = None
    """With a model's folder, the result counts as learned."""


def takes(kind):
    return lambda header: None if header.kind is kind else f"it is not {kind}"


def run_images(inputs, settings, progress):
    progress("Toying", 1, 2)
    pet = inputs["pet"]
    if settings.latch and not settings.latch.with_suffix(".off").exists():
        settings.latch.with_suffix(".new").write_text(str(os.getpid()))
        settings.latch.with_suffix(".new").replace(settings.latch)
        while settings.latch.exists():
            time.sleep(0.02)
    if settings.fault == "crash":
        os._exit(9)
    if settings.fault == "hog":
        hoard = [b"x" * 50_000_000 for _ in range(12)]
        time.sleep(len(hoard) * 10)
    if settings.fault == "raise" or pet.header.description == "poison":
        raise ValueError(f"cannot read\n{pet.header.patient.name.replace('^', '_')}.s of {pet.header.patient.id}")
    values = pet.data.values * np.float32(np.nan if settings.fault == "nan" else settings.gain)
    scaled = api.Volume(values, pet.data.affine, pet.data.units)
    result = Image(name="scaled", volume=scaled, purpose=Purpose.RESULT, description="Scaled", method="Gain")
    return Result(
        model=api.load_model(settings.model, "toy") if settings.model else None,
        images=(
            Image(name="plain", volume=pet.data, purpose=Purpose.FALLBACK, description="Plain", method="Copy"),
            replace(result, learned=bool(settings.model)),
            Image(name="extra", volume=scaled, purpose=Purpose.SUPPORTING, description="Extra", method="Gain"),
        ),
        metrics=(Metric("gain", settings.gain, "", "Output over input.", Limits(warn_above=1.5, fail_above=3)),),
        details={"roles": ",".join(inputs), "pid": os.getpid()},
    )


def run_raw(inputs, settings, progress):
    scan = inputs["raw"].data
    volume = api.Volume(np.array(scan.prompts[:4]), np.diag([2.0, 2.0, 2.0, 1.0]), api.Units.PROPORTIONAL_COUNTS)
    return Result(
        images=(Image(name="planes", volume=volume, purpose=Purpose.RESULT, description="Planes", method="Copy"),),
        metrics=(Metric("counts", float(scan.prompts.sum()), "counts", "The prompts."),),
        details={"position": str(scan.info.position)},
    )


def toy_model(folder, weights="1"):
    """A folder for the setting `model`."""
    folder.mkdir(parents=True)
    (folder / "weights").write_text(weights)
    api.write_manifest(folder, ["weights"], name="toy-net", plugin="toy", trained_on_simulation=True, properties={})
    return folder


def toy_scan(seed=0, **info):
    scanner = Scanner(name="Toy", n_rings=4, n_crystals=64, inner_radius_mm=100.0, ring_pitch_mm=5.0)
    geometry = SinogramGeometry(scanner, spanned_segments(1, 3), 32, 31)
    prompts = np.random.default_rng(seed).poisson(2, geometry.shape).astype(np.float32)
    return Acquisition(geometry=geometry, prompts=prompts, info=ScanInfo(simulated=True, **info))


def example(full, progress):
    return {SeriesKind.RAW_EMISSION: toy_scan(seed=int(full))}


def train(inputs, out, settings, progress):
    out.mkdir()
    (out / "checkpoint.json").write_text('{"plugin": "toy"}')
    return f"Trained on {len(inputs)} inputs with gain {settings.gain}."


def export(checkpoint, out):
    return f"Exported {checkpoint.name} to {out.name}."


TOY = Plugin(
    name="toy",
    version="1",
    contract_version=1,
    summary="Scales a PET series.",
    roles=(Role("pet", takes(SeriesKind.PET)), Role("t1", takes(SeriesKind.T1), required=False)),
    run=Hook(f"{__name__}:run_images", ToySettings),
    depends_on=lambda settings: [path for path in (settings.table, settings.model) if path],
    train=Hook(f"{__name__}:train", ToySettings),
    export_onnx=Hook(f"{__name__}:export"),
)
TOY_RAW = Plugin(
    name="toy-raw",
    version="1",
    contract_version=1,
    summary="Shows a sinogram's first planes.",
    roles=(Role("raw", takes(SeriesKind.RAW_EMISSION)),),
    run=Hook(f"{__name__}:run_raw"),
    example=Hook(f"{__name__}:example"),
)

"""The cheapest plugin that makes a whole job, for long batches and clusters. It imports no torch."""

import os
import time
from pathlib import Path

import numpy as np

from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.plugin import Hook, Image, Metric, Plugin, Purpose, Result, Role, SeriesKind, Settings

MODEL_VARIABLE = "TINY_MODEL"
"""Names a file that stands for the model which an installation ships."""
_KEPT = []


class TinySettings(Settings):
    gain: Path | None = None
    """A file that holds what the image is multiplied by."""
    latch: Path | None = None
    """While this folder exists, a run leaves its process ID in it and waits."""
    keep_mb: int = 0
    """Memory that the run never frees."""


def run(inputs, settings, progress):
    pet = inputs["pet"]
    progress("Scaling", 1, 2)
    if pet.header.description == "poison":
        print(pet.header.patient.name, pet.header.patient.id, flush=True)
        raise ValueError(f"cannot read {pet.header.patient.name}")
    if settings.latch and settings.latch.exists():
        (settings.latch / str(os.getpid())).touch()
        while settings.latch.exists():
            time.sleep(0.05)
    _KEPT.append(b"x" * (settings.keep_mb * 10**6))
    gain = float(settings.gain.read_text()) if settings.gain else 2.0
    scaled = Volume(pet.data.values * np.float32(gain), pet.data.affine, pet.data.units)
    return Result(
        images=(Image(name="scaled", volume=scaled, purpose=Purpose.RESULT, description="Scaled", method="Gain"),),
        metrics=(Metric("gain", gain, "", "Output over input."),),
    )


def install(site):
    """Make it the only plugin of processes that have the environment which this returns."""
    from tests.support.toy_site import write_distribution

    write_distribution(site, "tiny", {"tiny": f"{__name__}:TINY"})
    write_distribution(site, "sparsepet_clinical", {})
    return {"PYTHONPATH": os.pathsep.join([str(site), str(Path(__file__).parents[2])])}


TINY = Plugin(
    name="tiny",
    version="1",
    contract_version=1,
    summary="Scales a PET series.",
    roles=(Role("pet", lambda header: None if header.kind is SeriesKind.PET else "it is not PET"),),
    run=Hook(f"{__name__}:run", TinySettings),
    depends_on=lambda settings: [Path(path) for path in (settings.gain, os.environ.get(MODEL_VARIABLE)) if path],
)

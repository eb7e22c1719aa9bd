"""What a low-dose model's manifest says that it is for. This needs no arrays, so matching can read it."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.settings import NAME


class Properties(BaseModel):
    """`noise` and `noise_fwhm_mm` are the least and the most among the low-dose training scans."""

    format_version: Literal[1] = 1
    tracer: str
    n_subjects: int
    channels: tuple[str, ...]
    paper_layers: int
    noise: tuple[float, float]
    noise_fwhm_mm: tuple[float, float]


def open_model(folder: Path) -> tuple["api.Model", Properties]:
    record = api.load_model(folder, NAME)
    try:
        return record, Properties.model_validate(record.manifest.properties)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"This version cannot read the model in {folder} ({first['loc'][0]}: {first['msg']})."
        ) from None


def tracer_key(name: str) -> str:
    """Scanners spell one tracer in many ways. An isotope alone names none, and gives an empty key."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    if re.search("fdg|fl(uo|ou|u)r?o?2?d(e|es)oxy.?gluc|deoxy.*fluoro.*gluc", letters):
        return "fdg"
    return re.sub("(18)?fluorine|f18|18f|18", "", letters)

"""What a plugin's `run` is given and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.qa.metric import Metric
from sparsepet_clinical.qa.significance_map import Significance

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image as Bitmap

    from sparsepet_clinical.models.manifest import Model
    from sparsepet_clinical.tomography.acquisition import Acquisition


@dataclass(frozen=True)
class Input:
    """The series that fills a role: raw data as an `Acquisition`, an image as a `Volume`."""

    header: SeriesHeader
    data: "Acquisition | Volume"
    maps: Mapping[SeriesKind, Volume] = field(default_factory=dict)
    """For a DWI series, its fitted FA and MD; `data` is then the FA. Empty for other kinds."""


class Purpose(StrEnum):
    """What the gate does with an image."""

    RESULT = "result"
    """What was asked for. It is held if QA fails."""
    FALLBACK = "fallback"
    """Made without a model, so it is delivered whatever the verdict."""
    SUPPORTING = "supporting"
    """Written beside the result, and held with it."""


@dataclass(frozen=True, kw_only=True)
class Image:
    """One output series. `name` (lower-case letters, digits and hyphens) names its folder."""

    name: str
    volume: Volume
    purpose: Purpose
    description: str
    method: str
    """How it was made, in at most 64 characters."""
    learned: bool = False
    corrections: tuple[str, ...] | None = None
    """DICOM's CorrectedImage terms, or None for those of the primary input."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """Exactly one of the images has the purpose `RESULT`."""

    images: tuple[Image, ...]
    metrics: tuple[Metric, ...] = ()
    figures: Mapping[str, "Figure | Bitmap"] = field(default_factory=dict)
    """By title."""
    significance: Significance | None = None
    model: "Model | None" = None
    """The model that ran, if one did."""
    details: Mapping[str, str | float | bool] = field(default_factory=dict)
    """What the plugin decided or found, such as the device that ran. It joins the provenance."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Each makes the verdict at least `warn`, and is written into the series."""

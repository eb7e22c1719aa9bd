"""What a plugin's `run` is given and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, cast

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.qa.metric import Metric
from sparsepet_clinical.qa.significance_map import Significance

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image as Bitmap

    from sparsepet_clinical.models.manifest import Model
    from sparsepet_clinical.tomography.acquisition import Acquisition
    from sparsepet_clinical.tomography.norm import Norm


@dataclass(frozen=True)
class Bed:
    """One bed position of a scan. Each call of `load` reads it anew, and nothing else keeps its arrays."""

    header: SeriesHeader
    load: Callable[[], "Acquisition"]


@dataclass(frozen=True)
class Input:
    """What fills a role: raw data as an `Acquisition`, a norm as a `Norm`, an image as a `Volume`.

    In a role with `all_beds`, raw data is a tuple of `Bed`, the earliest first, and images are joined into one.
    `header` is then that of the earliest series.
    """

    header: SeriesHeader
    data: "Acquisition | Volume | Norm | tuple[Bed, ...]"
    maps: Mapping[SeriesKind, Volume] = field(default_factory=dict)
    """For a DWI series, its fitted FA and MD; `data` is then the FA. Empty for other kinds."""

    @property
    def beds(self) -> tuple[Bed, ...]:
        """Raw data as its bed positions, whichever way it was given."""
        data = self.data
        return data if isinstance(data, tuple) else (Bed(self.header, lambda: cast("Acquisition", data)),)


@dataclass(frozen=True)
class SliceTime:
    """When a slice was counted. In an overlap, that of the bed which weighs most."""

    start: datetime
    duration_s: float
    decay_factor: float | None = None
    """What its values were multiplied by for decay, if they were."""


class Orientation(StrEnum):
    """What is known of where the images of raw data lie in the patient."""

    CALIBRATED = "calibrated"
    """Their affines are the study's own coordinates, so they take its frame of reference."""
    ORIENTED = "oriented"
    """Their directions are verified but their origin is not, so they get a frame of reference of their own."""
    UNVERIFIED = "unverified"
    """They may be mirrored. They get a frame of their own and say so, and the node holds them. Warn of the cause."""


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
    decay_reference: datetime | None = None
    """For an image of raw data with DECY, the moment that it is corrected to. None is the first bed's start."""
    times: tuple[SliceTime, ...] = ()
    """For an image of raw data, one for each slice of `volume`. Without them, all have the first bed's."""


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
    orientation: Orientation | None = None
    """None leaves it to the inputs: unverified if one is, or is a vendor's raw data."""

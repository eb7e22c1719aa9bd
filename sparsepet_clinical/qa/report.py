"""`report.html`: one self-contained page for a job."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.qa.metric import Limits
from sparsepet_clinical.qa.pictures import centre_of_uptake_mm, display_range, draw_views
from sparsepet_clinical.qa.record import QaRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_NAME = "report.html"


def write_report(
    record: QaRecord, volumes: Mapping[str, Volume], figures: Mapping[str, "Figure"], folder: Path
) -> None:
    """`volumes` are by image name. A fallback shares the result's cuts and grey scale, so that they compare."""
    result = next(volumes[image.name] for image in record.images if image.purpose == "result")
    point_mm, shared_window = centre_of_uptake_mm(result), display_range(result)
    panels = []
    for image in record.images:
        volume = volumes[image.name]
        comparable = image.purpose != "supporting" and volume.units == result.units
        window = shared_window if comparable else display_range(volume)
        panels.append((image, window, draw_views(volume, point_mm, window)))

    environment = Environment(
        loader=PackageLoader("sparsepet_clinical.qa", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(data_url=_data_url, limits=_limits_text)
    page = environment.get_template("report.html.jinja").render(
        record=record, panels=panels, figures={title: _png(figure) for title, figure in figures.items()}
    )
    (folder / REPORT_NAME).write_text(page, encoding="utf-8")


def _png(figure: "Figure") -> bytes:
    buffer = BytesIO()
    (figure.save if hasattr(figure, "save") else figure.savefig)(buffer, format="png")
    return buffer.getvalue()


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + b64encode(png).decode()


def _limits_text(limits: Limits) -> str:
    stated = (f"{name.replace('_', ' ')} {value:g}" for name, value in asdict(limits).items() if value is not None)
    return ", ".join(stated)


def with_new_status(page: str, record: QaRecord) -> str:
    return page

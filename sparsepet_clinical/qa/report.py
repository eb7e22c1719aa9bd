"""`report.html`: one self-contained page for a job."""

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL.Image import Image

from sparsepet_clinical.qa import wording
from sparsepet_clinical.qa.pictures import VIEWS
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.qa.verdict import quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sparsepet_clinical.qa.panels import Panels

REPORT_NAME = "report.html"
_STATUS = re.compile(r'<p id="status">.*?</p>|<p><strong>The result is held.*?</p>', re.DOTALL)


def write_report(record: QaRecord, panels: "Panels", figures: Mapping[str, "Figure | Image"], folder: Path) -> None:
    template = _environment().get_template("report.html.jinja")
    page = template.render(record=record, status=_status(record), panels=panels, figures=figures)
    (folder / REPORT_NAME).write_text(page, encoding="utf-8")


def with_new_status(page: str, record: QaRecord) -> str:
    """A page of any release, saying what `record` now says of the result's fate."""
    return _STATUS.sub(lambda _: str(_status(record)), page, count=1)


def _status(record: QaRecord) -> Markup:
    return Markup('<p id="status">{}</p>').format(wording.status(record))


@cache
def _environment() -> Environment:
    loader = PackageLoader("sparsepet_clinical.qa", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters.update(data_url=_data_url, quantity=quantity)
    environment.globals.update(wording=wording, views=VIEWS)
    return environment


def _data_url(picture: "Figure | Image") -> str:
    buffer = BytesIO()
    if isinstance(picture, Image):
        picture.save(buffer, "PNG", compress_level=3)
    else:
        picture.savefig(buffer, format="png")
    return "data:image/png;base64," + b64encode(buffer.getvalue()).decode()

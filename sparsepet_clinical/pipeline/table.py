"""`batch.csv`: a row for each case of a batch, whatever became of it."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from sparsepet_clinical.pipeline.outcome import Outcome
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.staging import sync

TABLE_NAME = "batch.csv"
_FIRST = ("status", "verdict", "reasons", "error", "plugin", "source", "folder")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")

_Cell = str | float | None


class Table:
    """The rows wait in a file under `scratch`, because the headings are known only after the last."""

    def __init__(self, scratch: Path) -> None:
        self._rows, self._draft = scratch / "rows.jsonl", scratch / TABLE_NAME
        self._rows.touch()
        self._labels: dict[str, None] = {}
        self._groups: list[dict[str, None]] = [dict.fromkeys(_FIRST), {}, {}, {}]

    def add(self, outcome: Outcome) -> None:
        groups = [_standing(outcome), *(_figures(outcome.record) if outcome.record else ({}, {}, {}))]
        for names, group in zip([self._labels, *self._groups], [outcome.labels, *groups], strict=True):
            names |= dict.fromkeys(group)
        cells = {name: cell for group in groups for name, cell in group.items()}
        with self._rows.open("a", encoding="ascii") as file:
            print(json.dumps([dict(outcome.labels), cells]), file=file)

    def write(self, out: Path) -> None:
        """A file of that name that says more than the new one would is kept as `batch-N.csv`."""
        own = dict.fromkeys(name for group in self._groups for name in group)
        renamed = {name: f"{name} (manifest)" if name in own else name for name in self._labels}
        headings = list(dict.fromkeys(["case", *renamed.values(), *own]))
        draft, final = self._draft, out / TABLE_NAME
        with (
            self._rows.open(encoding="ascii") as rows,
            draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,  # Excel needs the signature.
        ):
            writer = csv.writer(file)
            writer.writerow(map(spreadsheet_text, headings))
            for labels, cells in map(json.loads, rows):
                row = {renamed[name]: cell for name, cell in labels.items()} | cells
                writer.writerow(_written(row.get(heading)) for heading in headings)
        sync(draft)
        if final.exists() and not _is_covered(final, draft):
            final.rename(next(kept for n in count(1) if not (kept := out / f"batch-{n}.csv").exists()))
        draft.replace(final)


def _standing(outcome: Outcome) -> dict[str, _Cell]:
    row: dict[str, _Cell] = {"plugin": outcome.plugin, "source": outcome.source}
    if outcome.record is None or outcome.folder is None:
        return row | {"status": "error", "error": outcome.error}
    record = outcome.record
    primary = next(iter(record.inputs.values()))
    return row | {
        "status": "held" if record.result.held else "released" if record.release else "done",
        "verdict": record.verdict,
        "reasons": " ".join(record.reasons),
        "folder": outcome.folder.name,
        "study_uid": primary.study_uid,
        "result_series_uid": record.result.series_uid,
        "inputs": " ".join(record.inputs),
        "model_sha256": record.model.sha256 if record.model else "",
        "release_reason": record.release.reason if record.release else "",
    }


def _figures(record: QaRecord) -> Iterator[dict[str, _Cell]]:
    """Three groups of columns: the metrics, the scores against the reference, and the regions."""
    metrics: dict[str, _Cell] = {}
    for metric in record.metrics:
        heading = f"{metric.name} [{metric.unit or 1}]"
        repeats = (f"{heading} {n}" for n in count(2))
        heading = next(h for h in repeats if h not in metrics) if heading in metrics else heading
        metrics[heading] = float("nan") if metric.value is None else metric.value
    yield metrics
    scores: dict[str, _Cell] = {}
    if reference := record.reference:
        scores = {"reference_scale": reference.scale, "reference_moved_mm": reference.moved_mm}
        for side in ("before", "after"):
            scores |= {f"{name}_{side}": value for name, value in getattr(reference, side) or ()}
    yield scores
    regions: dict[str, _Cell] = {}
    for region in record.regions:
        regions[f"{region.name} volume [ml]"] = region.volume_ml
        for side in ("before", "after", "reference"):
            uptake = getattr(region, side) or ()
            regions |= {f"{region.name} {name} {side} [{region.units}]": value for name, value in uptake}
    yield regions


def _written(cell: _Cell) -> str:
    return spreadsheet_text(cell or "") if isinstance(cell, str | None) else f"{cell:.9g}"


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula, at either delimiter that it may use."""
    return text if _NUMBER.fullmatch(text) else re.sub(r"(^|[;\t\r\n])(?=[ \"]*[-+=@])", r"\1'", text)


def _is_covered(earlier: Path, later: Path) -> bool:
    """Whether `earlier` is a table of ours, and `later` has each of its columns, labels and jobs."""

    def contents(path: Path) -> set[object]:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.DictReader(file)
            rows = {(row.get("case"), folder) for row in reader for folder in ("", row.get("folder"))}
            return {*rows, *(reader.fieldnames or ())}

    try:
        return {"case", *_FIRST} <= contents(earlier) <= contents(later)
    except csv.Error:
        return False

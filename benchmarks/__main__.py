"""`python -m benchmarks [NAME]...` runs the benchmarks, each in a new process, and writes their tables in the docs."""

import ast
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.measure import ROWS_VARIABLE, Row

NAMES = (
    "projector",
    "sinogram_job",
    "list_mode",
    "other_lists",
    "scatter",
    "low_dose",
    "commands",
    "node_overhead",
    "batch",
    "receive",
    "read_dicom",
)
_FOLDER = Path(__file__).parent
_PAGE = _FOLDER.parent / "docs" / "speed.md"
_HEADINGS = ("Work", "Time", "Memory", "Against", "Note")


def run(name: str) -> list[Row]:
    with tempfile.NamedTemporaryFile("r") as rows:
        environment = os.environ | {ROWS_VARIABLE: rows.name}
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=_FOLDER.parent, env=environment, check=True)
        return [Row(**json.loads(line)) for line in rows]


def section(name: str, rows: list[Row]) -> str:
    """The benchmark's docstring, whose first line is a title, and a table without its empty columns."""
    title, _, method = (ast.get_docstring(ast.parse((_FOLDER / f"{name}.py").read_text())) or name).partition("\n")
    columns = zip(_HEADINGS, *(row.cells for row in rows), strict=True)
    headings, *cells = zip(*(column for column in columns if any(column[1:])), strict=True)
    table = "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *cells))
    return f"{title.rstrip('.')} (`{name}`)\n\n{method.strip()}\n\n{table}\n"


def with_section(page: str, name: str, text: str) -> str:
    """The page's introduction and its other benchmarks' sections stay."""
    introduction, *others = page.split("\n## ")
    sections = {other.split("\n")[0].split("`")[-2]: other for other in others} | {name: text}
    return "\n## ".join([introduction, *(sections[each] for each in NAMES if each in sections)])


def main(names: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(NAMES)}.")] = None) -> None:
    if unknown := set(names or ()) - set(NAMES):
        raise typer.BadParameter(f"{unknown.pop()} is not one of {', '.join(NAMES)}.")
    for name in names or NAMES:
        text = section(name, run(name))
        _PAGE.write_text(with_section(_PAGE.read_text(), name, text))


if __name__ == "__main__":
    typer.run(main)

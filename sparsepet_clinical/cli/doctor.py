"""`doctor`: what is wrong with this machine or node."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer


def doctor(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A node's folder, to check it too.")] = None,
    deep: Annotated[bool, typer.Option("--deep", help="Also check each received object against its digest.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check this machine, the plugins and their models, and a node with its disk, ledger and peers.

    It changes nothing. The exit status is 1 if a check failed; a warning leaves it 0.
    """
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.node.doctor.examine import examine

    findings = list(examine(folder, deep=deep))
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    else:
        print_table((one.level if one.level == "ok" else one.level.upper(), one.subject, one.text) for one in findings)
    if any(finding.level == "fail" for finding in findings):
        raise typer.Exit(1)

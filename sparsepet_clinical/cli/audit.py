"""`audit`: a node's audit trail."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import NodeArgument


def audit(
    folder: NodeArgument,
    job: Annotated[int | None, typer.Option(metavar="JOB", min=0, max=2**62, help="Only this job's entries.")] = None,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, max=2**62, help="Only the newest N.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List what came from and went to whom, and what operators did, oldest first."""
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.node.status import read_audit

    entries = read_audit(folder, last, job)
    if as_json:
        for entry in entries:
            print(json.dumps(asdict(entry)))
    else:
        rows = ((entry.time, entry.actor, entry.action, entry.job, entry.detail) for entry in entries)
        print_table(rows, "Time", "Who", "What", "Job", "Detail")

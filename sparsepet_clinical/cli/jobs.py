"""`jobs`: a node's queue."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from sparsepet_clinical.cli.options import NodeArgument
from sparsepet_clinical.errors import InputError

if TYPE_CHECKING:
    from sparsepet_clinical.node.status import DeliveryStatus

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Look at a node's queue.")

_JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command("list")
def list_jobs(folder: NodeArgument, as_json: _JsonOption = False) -> None:
    """List the jobs, with what each is waiting for or why it failed."""
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.node.status import read_jobs

    jobs = read_jobs(folder)
    if as_json:
        print(json.dumps([asdict(job) for job in jobs], indent=2))
    elif not jobs:
        print("No jobs.")
    else:
        rows = []
        for job in jobs:
            owed = [delivery for delivery in job.deliveries if not delivery.delivered]
            delivered = f"{len(job.deliveries) - len(owed)} of {len(job.deliveries)}" if job.deliveries else ""
            reason = " ".join([*(delivery.reason for delivery in owed), job.reason]).strip()
            rows.append((job.id, job.plugin, job.state, job.verdict, delivered, job.updated, reason))
        print_table(rows, "Job", "Plugin", "State", "QA", "Delivered", "Updated", "Reason")


@app.command()
def show(
    folder: NodeArgument,
    number: Annotated[int, typer.Argument(metavar="JOB", min=0, max=2**62, help="As `jobs list` numbers it.")],
    as_json: _JsonOption = False,
) -> None:
    """Show one job's inputs, result and deliveries."""
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.node.status import read_jobs

    found = read_jobs(folder, number)
    if not found:
        raise InputError(f"{folder} has no job {number}.")
    [job] = found
    if as_json:
        print(json.dumps(asdict(job), indent=2))
        return
    rows = [(name.capitalize(), value) for name, value in asdict(job).items() if value and not isinstance(value, list)]
    for one in job.inputs:
        count = f"{one.n_instances} of {one.n_expected}" if one.n_expected else one.n_instances
        rows.append((f"Input {one.role}", f"series {one.series_uid} of study {one.study_uid}, {count} instances"))
    rows += [(f"To {delivery.destination}", _delivery_text(delivery)) for delivery in job.deliveries]
    print_table(rows)


def _delivery_text(delivery: "DeliveryStatus") -> str:
    if delivery.delivered:
        return "delivered"
    return f"not yet delivered (attempts: {delivery.n_attempts}). {delivery.reason}"

"""`jobs`: a node's queue, and what an operator can do to it."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sparsepet_clinical.cli.options import NodeArgument, operator_name
from sparsepet_clinical.errors import InputError

if TYPE_CHECKING:
    from sparsepet_clinical.node.status import DeliveryStatus, InputStatus, JobStatus, SeriesStatus

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Look at a node's queue, and act on it.")

_JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_JobArgument = Annotated[int, typer.Argument(metavar="JOB", min=0, max=2**62, help="As `jobs list` numbers it.")]
_UNTAKEN_SHOWN = 10


class _Copy(StrEnum):
    FIRST = "first"
    LAST = "last"


@app.command("list")
def list_jobs(folder: NodeArgument, as_json: _JsonOption = False) -> None:
    """List the jobs, with what each is waiting for or why it failed, and the last series that nothing took."""
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.node.status import read_jobs, read_untaken

    jobs = read_jobs(folder)
    if as_json:
        _print_json(jobs)
        return
    if jobs:
        print_table(map(_job_row, jobs), "Job", "Plugin", "State", "QA", "Delivered", "Updated", "Reason")
    else:
        print("No jobs.")
    if series := read_untaken(folder, _UNTAKEN_SHOWN):
        print("\nThe last series that no job has taken (`jobs untaken` lists all):")
        _print_series(series)


@app.command()
def untaken(folder: NodeArgument, as_json: _JsonOption = False) -> None:
    """List the series that no job has taken, with the reason."""
    from sparsepet_clinical.node.status import read_untaken

    series = read_untaken(folder)
    if as_json:
        _print_json(series)
    elif series:
        _print_series(series)
    else:
        print("Every series belongs to a job.")


@app.command()
def show(folder: NodeArgument, number: _JobArgument, as_json: _JsonOption = False) -> None:
    """Show one job's inputs, result, deliveries and history."""
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.node.status import read_audit, read_jobs

    found = read_jobs(folder, number)
    if not found:
        raise InputError(f"{folder} has no job {number}.")
    [job] = found
    if as_json:
        _print_json(job)
        return
    plain = ((name, value) for name, value in vars(job).items() if value and isinstance(value, str | int))
    rows = [(name.removeprefix("n_").replace("_", " ").capitalize(), value) for name, value in plain]
    for one in job.inputs:
        rows.append((f"Input {one.role}", f"series {one.series_uid} of study {one.study_uid}, {_count(one)} instances"))
    if "choose" in job.can:
        from sparsepet_clinical.node.conflicts import read_conflicts

        for conflict in read_conflicts(folder, number):
            text = f"in {conflict.n_instances} instances. In one of them: {'; '.join(conflict.differences)}"
            rows.append((f"Conflict in {conflict.role}", text))
    rows += [(f"To {delivery.destination}", _delivery_text(delivery)) for delivery in job.deliveries]
    rows += [("You can", ", ".join(job.can))] * bool(job.can)
    print_table(rows)
    print()
    print_table((entry.time, entry.actor, entry.action, entry.detail) for entry in read_audit(folder, job=number))


@app.command()
def retry(folder: NodeArgument, number: _JobArgument) -> None:
    """Run a failed or cancelled job again, or send a finished job's series again."""
    from sparsepet_clinical.node import actions

    print(actions.retry(folder, number, operator=operator_name()))


@app.command()
def cancel(
    folder: NodeArgument,
    number: _JobArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")] = "",
) -> None:
    """Stop a job and send nothing more of it. Retention may then remove it."""
    from sparsepet_clinical.node import actions

    print(actions.cancel(folder, number, operator=operator_name(), reason=reason))


@app.command()
def release(
    folder: NodeArgument,
    number: _JobArgument,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why. It is kept with the result and in the audit trail.")
    ],
) -> None:
    """Deliver an image that failed QA or whose orientation is unverified, or run a scan that lacks a bed."""
    from sparsepet_clinical.node import actions

    print(actions.release(folder, number, operator=operator_name(), reason=reason))


@app.command()
def choose(
    folder: NodeArgument,
    number: _JobArgument,
    keep: Annotated[_Copy, typer.Option(help="The copies that came first, or those that came last.")],
) -> None:
    """Choose between different objects that came under one UID. `jobs show` says how they differ."""
    from sparsepet_clinical.node import actions

    print(actions.choose(folder, number, operator=operator_name(), keep=keep.value))


def _print_json(value: object) -> None:
    """A list has one item a line, which is many times quicker to write than indenting every field."""
    if isinstance(value, list) and value:
        print("[\n" + ",\n".join(json.dumps(item, default=vars) for item in value) + "\n]")
    else:
        print(json.dumps(value, default=vars, indent=2))


def _print_series(series: list["SeriesStatus"]) -> None:
    from sparsepet_clinical.cli.outcomes import print_table

    rows = (
        (one.series_uid, one.modality, _count(one), " ".join(one.senders), " ".join(one.called), one.reason)
        for one in series
    )
    print_table(rows, "Series", "Modality", "Instances", "From", "To", "Reason")


def _job_row(job: "JobStatus") -> tuple[object, ...]:
    wanted = [delivery for delivery in job.deliveries if delivery.delivered or not delivery.withdrawn]
    owed = [delivery for delivery in wanted if not delivery.delivered]
    delivered = f"{len(wanted) - len(owed)} of {len(wanted)}" if wanted else ""
    replaced = f"Job {job.replaced_by} replaces it." if job.replaced_by and job.state == "done" else ""
    reason = " ".join(filter(None, [*(delivery.reason for delivery in owed), replaced, job.reason]))
    return job.id, job.plugin, job.state, job.verdict, delivered, job.updated, reason


def _count(series: "InputStatus | SeriesStatus") -> str:
    return f"{series.n_instances} of {series.n_expected}" if series.n_expected else str(series.n_instances)


def _delivery_text(delivery: "DeliveryStatus") -> str:
    if delivery.delivered:
        return f"delivered (commitment: {delivery.commitment})" if delivery.commitment else "delivered"
    if delivery.withdrawn:
        return f"withdrawn. {delivery.reason}"
    return f"not yet delivered (attempts: {delivery.n_attempts}). {delivery.reason}"

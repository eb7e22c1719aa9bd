"""`inspect`: what a folder holds, and what each plugin makes of it."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sparsepet_clinical.cli.kinds import KindOption, parse_kinds
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import one_line

if TYPE_CHECKING:
    from sparsepet_clinical.dicom.scan import Found
    from sparsepet_clinical.pipeline.match import Match
    from sparsepet_clinical.plugin.contract import Plugin

FORMAT_VERSION = 1


def inspect(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A folder, file or zip.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    kind: KindOption = None,
) -> None:
    """List the series in PATH, whether they have an SUV, and why each plugin would or would not take them."""
    from sparsepet_clinical.pipeline.gather import gather

    with tempfile.TemporaryDirectory(prefix="sparsepet-") as scratch:
        report = _report(gather([path], Path(scratch), overrides=parse_kinds(kind)))
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    else:
        # A description must not be able to steer the terminal.
        typer.echo("\n".join("".join(c if c.isprintable() else " " for c in line) for line in _lines(report)))


def _report(found: "Found") -> dict[str, Any]:
    from sparsepet_clinical.dicom.read import suv_scale
    from sparsepet_clinical.pipeline.match import match
    from sparsepet_clinical.plugin.discovery import discover

    installed = discover()
    matches = {}
    for name, plugin in list(installed.plugins.items()):
        try:
            matches[name] = match(plugin, found.series, origin=found.origin)
        except Exception as error:  # A third party's role may raise anything.
            del installed.plugins[name]
            installed.broken[name] = f"a role raised {one_line(error)}"
    uses: dict[tuple[str, int], tuple[str, Match]] = {
        (name, id(header)): (role, job)
        for name, jobs in matches.items()
        for job in sorted(jobs, key=lambda job: job.blocked is None)
        for role, header in job.inputs.items()
    }
    patients: dict[object, int] = {}
    series = []
    for header in found.series:
        is_pet = (
            header.modality == "PT"
            and header.kind not in (SeriesKind.RAW_EMISSION, SeriesKind.NORM)
            and not header.is_wrapped
        )
        suv = suv_scale(header) if is_pet and not header.problem else None
        series.append(
            {
                "kind": header.kind,
                "modality": header.modality,
                "number": header.series_number,
                "description": header.description,
                "holds": header.holds or None,
                "bed_mm": header.bed_mm,
                "n_beds": header.n_beds,
                "path": found.origin(
                    header.files[0].parent if header.series_uid and not header.is_wrapped else header.files[0]
                ),
                "patient": patients.setdefault(header.patient, len(patients) + 1) if header.patient.id else None,
                "study_uid": header.study_uid or None,
                "series_uid": header.series_uid or None,
                "scanner": header.scanner or None,
                "acquired": header.acquired and header.acquired.isoformat(timespec="seconds"),
                "tracer": header.tracer or None,
                "n_files": len(header.files),
                "n_volumes": header.n_volumes,
                "learned": header.learned,
                "problem": header.problem,
                "suv": suv and {"available": suv.factor is not None, "factor": suv.factor, "reason": suv.reason},
                "plugins": {
                    name: _verdict(plugin, header, uses.get((name, id(header))))
                    for name, plugin in installed.plugins.items()
                },
            }
        )
    return {
        "format_version": FORMAT_VERSION,
        "series": series,
        "unreadable": [{"path": found.origin(each.path), "reason": each.reason} for each in found.unreadable],
        "n_other_files": len(found.other_files),
        "broken_plugins": installed.broken,
    }


def _verdict(plugin: "Plugin", header: SeriesHeader, use: "tuple[str, Match] | None") -> dict[str, Any]:
    """`reason` is None for a series that a job would use."""
    from sparsepet_clinical.pipeline.match import objection

    objections = {role.name: objection(role, header) for role in plugin.roles}
    if use:
        role, job = use
        warnings = job.warnings if header is job.primary else ()
        return {"role": role, "reason": job.blocked, "warnings": warnings, "objections": objections}
    suited = [name for name, against in objections.items() if against is None]
    if suited:
        reason = f"it suits the role {suited[0]}, but no job here would choose it"
    else:
        reason = header.problem or next(iter(objections.values())) or ""
    return {"role": None, "reason": reason, "warnings": (), "objections": objections}


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for series in report["series"]:
        number = f" series {series['number']}" if series["number"] else ""
        yield f"{series['modality']}{number} ({series['kind']}): {series['description']}".rstrip(": ")
        volumes = f", {series['n_volumes']} volumes" if series["n_volumes"] > 1 else ""
        yield f"  {series['path']} ({_counted(series['n_files'], 'file')}{volumes})"
        bed = None if series["bed_mm"] is None else f"bed at {series['bed_mm']:g} mm"
        of_beds = f"one of {series['n_beds']} beds" if (series["n_beds"] or 0) > 1 else None
        if raw := "; ".join(filter(None, [series["holds"], bed, of_beds])):
            yield f"  {raw}"
        patient = f"patient {series['patient']}" if series["patient"] else "unidentified"
        yield "  " + ", ".join(filter(None, [patient, series["acquired"], series["scanner"], series["tracer"]]))
        if series["problem"]:
            yield f"  Problem: {series['problem']}"
        if suv := series["suv"]:
            yield (
                f"  SUV: available (factor {suv['factor']:.6g})" if suv["available"] else f"  SUV: no, {suv['reason']}"
            )
        for name, verdict in series["plugins"].items():
            reason = "see the problem above" if verdict["reason"] == series["problem"] else verdict["reason"]
            yield f"  {name}: no, {reason}" if verdict["reason"] else f"  {name}: yes, as {verdict['role']}"
            yield from (f"    {warning}" for warning in verdict["warnings"])
        yield ""
    yield from (f"Unreadable: {each['path']}: {each['reason']}" for each in report["unreadable"])
    yield from (f"Plugin {name} did not load: {reason}" for name, reason in report["broken_plugins"].items())
    yield (
        f"{len(report['series'])} series, {_counted(len(report['unreadable']), 'unreadable file')}, "
        f"{_counted(report['n_other_files'], 'other file')}."
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"

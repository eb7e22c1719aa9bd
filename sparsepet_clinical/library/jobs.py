"""Running one job from Python, by the function that runs it for `process` and the node."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.library.arrays import Arrays, Data, job_of, with_headers
from sparsepet_clinical.library.output import Output, QaWarning
from sparsepet_clinical.library.scratch import Scratch
from sparsepet_clinical.library.series import Series
from sparsepet_clinical.pipeline.cases import Finder
from sparsepet_clinical.pipeline.job import Job, make_job
from sparsepet_clinical.pipeline.run import run_job
from sparsepet_clinical.pipeline.site_limits import load_limits
from sparsepet_clinical.plugin.contract import Plugin, Progress, Settings, no_progress
from sparsepet_clinical.plugin.discovery import discover
from sparsepet_clinical.plugin.result import Result
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.limits import SiteLimits
from sparsepet_clinical.qa.verdict import Verdict

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]
Source = Paths | Arrays


def reconstruct(source: Source, /, **settings: Any) -> Output:
    """OSEM of a raw scan, with its corrections and without a network. The keywords are those of `run`."""
    return _warned(_run("sparse-sinogram", source, restore="none", **settings))


def restore(source: Source, /, **settings: Any) -> Output:
    """Fill in the lines that a sparse scanner lacks, and reconstruct. The keywords are those of `run`."""
    return _warned(_run("sparse-sinogram", source, **settings))


def predict(source: Source, /, **settings: Any) -> Output:
    """Standard-dose brain PET from low-dose PET, with any MR beside it. The keywords are those of `run`."""
    return _warned(_run("low-dose", source, **settings))


def run(plugin: str, source: Source, /, **settings: Any) -> Output:
    """Run an installed plugin on one study: its paths, or its arrays alone, in a list or by kind.

    The keywords are the plugin's settings, and `limits` and `progress` as `process` takes them.
    """
    return _warned(_run(plugin, source, **settings))


def jobs_among(
    paths: Sequence[Path],
    plugin: Plugin,
    settings: Settings,
    scratch: Path,
    limits: SiteLimits,
    most: int | None = None,
) -> list[Job]:
    """The jobs that `process` would make. Anything that it would report as an error is raised."""
    cases = Finder([plugin], {}, None, scratch / "out", scratch, settings.model_dump(mode="json")).among(paths, None)
    if error := next((case.error for case in cases if case.error), None):
        raise InputError(error)
    if most and len(cases) > most:
        raise InputError(f"The input makes {len(cases)} jobs of {plugin.name}. Name one study, or use `process`.")
    return [make_job(plugin, settings, one.inputs, one.warnings, limits=limits) for c in cases if (one := c.inputs)]


def _run(
    name: str,
    source: Source,
    /,
    *,
    limits: str | Path | Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    **values: Any,
) -> Output:
    installed, scratch, results = discover(), Scratch(), list[Result]()
    plugin = installed.named(name)
    settings = validate_settings(plugin.run.settings, values, name)
    own_limits = {} if limits is None else load_limits(limits, installed).get(name, {})
    given: dict[SeriesHeader, Data] = {}
    if paths := _paths(source):
        [job] = jobs_among(paths, plugin, settings, scratch.path, own_limits, most=1)
    else:
        given = with_headers(cast(Arrays, source), scratch.path)
        job = job_of(plugin, settings, given, own_limits)
    finished = run_job(job, scratch.path / "out", progress, plugin=plugin, given=given, on_result=results.append)

    volumes = {image.name: image.volume for image in results[0].images}
    sorted_out: tuple[dict[str, Series], dict[str, Series]] = {}, {}
    for entry in finished.record.images:
        header, made = describe_series(sorted((finished.folder / entry.folder).iterdir())), volumes[entry.name]
        sorted_out[entry.held][entry.name] = Series(made.values, made.affine, made.units, header, made.units, scratch)
    return Output(finished.record, *sorted_out, finished.folder)


def _paths(source: Source) -> list[Path]:
    """Empty for arrays."""
    listed: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    return list(map(Path, listed)) if all(isinstance(one, str | PathLike) for one in listed) else []


def _warned(output: Output) -> Output:
    if output.verdict is not Verdict.PASS:
        warnings.warn(f"The verdict is {output.verdict}. {' '.join(output.record.reasons)}", QaWarning, stacklevel=3)
    return output

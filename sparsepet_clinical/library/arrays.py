"""Arrays as a job's inputs. They get headers, so that they are matched and keyed as files are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.library.series import Series, kind_named
from sparsepet_clinical.pipeline.digest import combine, value_sha256
from sparsepet_clinical.pipeline.job import Job, make_job
from sparsepet_clinical.pipeline.match import match, objection
from sparsepet_clinical.plugin.contract import Plugin, Settings
from sparsepet_clinical.qa.limits import SiteLimits
from sparsepet_clinical.tomography.acquisition import Acquisition

Data = Volume | Acquisition
Arrays = Data | Sequence[Data] | Mapping[str, Data] | Mapping[SeriesKind, Data]


def with_headers(arrays: Arrays, folder: Path) -> dict[SeriesHeader, Data]:
    """What has no headers joins the study of the first. In their place it gets an empty file in `folder`."""
    if isinstance(arrays, Mapping):
        listed: list[tuple[SeriesKind | None, Data]] = [(kind_named(key), data) for key, data in arrays.items()]
    else:
        listed = [(None, data) for data in (arrays if isinstance(arrays, Sequence) else [arrays])]
    given: dict[SeriesHeader, Data] = {}
    for number, (kind, data) in enumerate(listed):
        if isinstance(data, Series):
            if data.units is not data.plugin_units:
                raise InputError("A plugin takes a series in the units that it is read in, without suv=True.")
            header = replace(data.header, kind=kind or data.header.kind)
        else:
            (file := folder / f"array-{number + 1}").touch()
            header = _header(data, kind, file, len(listed))
            if first := next(iter(given), None):
                header = replace(header, patient=first.patient, study_uid=first.study_uid)
        if header in given:
            raise InputError(f"The same {header.kind} series was given twice.")
        given[header] = checked(data) if isinstance(data, Volume) else _checked_scan(data)
    return given


def job_of(plugin: Plugin, settings: Settings, given: Mapping[SeriesHeader, Data], limits: SiteLimits) -> Job:
    """The one job that uses all that was given."""
    matches = match(plugin, list(given), settings)
    if not matches:
        reasons = (objection(plugin.roles[0], header) or "it made it itself" for header in given)
        raise InputError(f"{plugin.name} cannot start from what was given: {next(reasons, 'there is nothing')}.")
    if len(matches) > 1:
        raise InputError(f"{len(matches)} scans were given. Give one at a time.")
    [one] = matches
    if one.blocked:
        raise InputError(one.blocked)
    if unused := [header for header in given if header not in one.inputs.values()]:
        why = " ".join(one.warnings) or "It has no role for it, or the headers do not show that it is of that study."
        raise InputError(f"{plugin.name} cannot use the {unused[0].kind} series with this scan. {why}")
    job = make_job(plugin, settings, one.inputs, one.warnings, limits=limits)
    digests = {slot: combine([job.input_sha256[slot], value_sha256(given[h])]) for slot, h in one.inputs.items()}
    return replace(job, input_sha256=digests)


def checked(volume: Volume) -> Volume:
    """In the types that reading gives."""
    values, affine = np.asarray(volume.values, np.float32), np.asarray(volume.affine, np.float64)
    if values.ndim != 3 or affine.shape != (4, 4):
        raise InputError(f"A volume has three axes and a 4 x 4 affine, not shapes {values.shape} and {affine.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"The volume holds {np.sum(~np.isfinite(values)):,} values that are not numbers.")
    return Volume(values, affine, volume.units)


def _checked_scan(scan: Acquisition) -> Acquisition:
    terms = {name: getattr(scan, name) for name in ("prompts", "factors", "additive")}
    terms = {name: np.asarray(values, np.float32) for name, values in terms.items() if values is not None}
    for name, values in terms.items():
        if values.shape != scan.geometry.shape:
            raise InputError(f"The scan's {name} has shape {values.shape}, but its geometry {scan.geometry.shape}.")
        if not 0 <= values.min() <= values.max() < np.inf:
            raise InputError(f"The scan's {name} has values that are negative or are not numbers.")
    return replace(scan, **terms)


def _header(data: Data, kind: SeriesKind | None, file: Path, n_given: int) -> SeriesHeader:
    if isinstance(data, Acquisition):
        info = data.info
        return SeriesHeader(
            kind=SeriesKind.RAW_EMISSION,
            files=(file,),
            modality="PT",
            acquired=info.start,
            bed_mm=info.bed_mm,
            n_beds=info.n_beds,
            duration_s=info.duration_s,
            kept_fraction=info.kept_fraction,
            tracer=info.tracer or "",
            synthetic=info.simulated,
        )
    if not isinstance(data, Volume):
        raise InputError(f"Give paths, or else volumes and acquisitions, but no {type(data).__name__} among them.")
    if kind is None and n_given > 1:
        raise InputError('A volume has no headers to tell its kind by. Name them, as in {"pet": ..., "t1": ...}.')
    kind = kind or SeriesKind.PET
    return SeriesHeader(kind=kind, files=(file,), modality="PT" if kind.startswith("pet") else "MR")

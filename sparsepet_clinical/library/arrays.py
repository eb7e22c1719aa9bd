"""Arrays as a job's inputs. They get headers, so that they are matched and keyed as files are."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.raw_contents import RawContents
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.library.series import Series, checked_header, kind_named
from sparsepet_clinical.pipeline.digest import combine, value_sha256
from sparsepet_clinical.pipeline.job import Job, make_job
from sparsepet_clinical.pipeline.match import match, objection
from sparsepet_clinical.pipeline.slots import filling
from sparsepet_clinical.plugin.contract import Plugin, Settings
from sparsepet_clinical.qa.limits import SiteLimits
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import check_norm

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
            header = replace(checked_header(data), kind=kind or data.header.kind)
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
    if one.primary.patient.id and not one.primary.series_uid:
        raise InputError(
            f"A bare {one.primary.kind} array cannot take its patient from another series. "
            "Give it as a Series, with dataclasses.replace, or give the others as bare volumes too."
        )
    for role in (role for role in plugin.roles if role.as_attenuation):
        volumes = (given[header] for header in filling(role.name, one.inputs))
        if any(isinstance(volume, Volume) and volume.units is not Units.PER_MM for volume in volumes):
            raise InputError(f"The role {role.name} takes a map in 1/mm, as read_attenuation_map gives it.")
    job = make_job(plugin, settings, one.inputs, one.warnings, limits=limits)
    digests = {slot: combine([job.input_sha256[slot], _data_sha256(given[h])]) for slot, h in one.inputs.items()}
    return replace(job, input_sha256=digests)


def checked(volume: Volume) -> Volume:
    """In the types that reading gives."""
    values, affine = np.asarray(volume.values, np.float32), np.asarray(volume.affine, np.float64)
    if values.ndim != 3 or affine.shape != (4, 4):
        raise InputError(f"A volume has three axes and a 4 x 4 affine, not shapes {values.shape} and {affine.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"The volume holds {np.sum(~np.isfinite(values)):,} values that are not numbers.")
    if not (np.isfinite(affine).all() and np.linalg.det(affine)):
        raise InputError("The volume's affine is singular, or holds values that are not numbers.")
    if not isinstance(volume.units, Units):
        raise InputError(f"A volume's units are one of api.Units, such as Units.BQ_PER_ML, not {volume.units!r}.")
    return Volume(values, affine, volume.units)


def _data_sha256(data: Data) -> str:
    """A norm's functions count by what they give for this scan, since a function has no contents to hash."""
    if isinstance(data, Volume):
        return value_sha256(data)
    parts: list[object] = [replace(data, norm=None, terms_origin=None)]
    if norm := data.norm:
        check_norm(norm, data.geometry.scanner)
        live = norm.live_share(data.singles_hz) if norm.live_share and data.singles_hz is not None else None
        parts.append(vars(norm) | {"geometric": norm.geometric(data.geometry), "live_share": live})
    if origin := data.terms_origin:
        sources = (data.norm, data.singles_hz, data.crystal_randoms)
        parts.append(replace(origin, sources=tuple(map(operator.is_, origin.sources, sources))))
    return value_sha256(parts)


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
        scanner, kind = data.geometry.scanner, SeriesKind.RAW_EMISSION
        contents = RawContents(
            kind=kind,
            holds="arrays",
            scanner=" ".join(filter(None, (scanner.name, data.info.serial_number))),
            length_mm=scanner.length_mm,
            info=data.info,
        )
        return contents.describe(SeriesHeader(kind=kind, files=(file,), modality="PT", synthetic=data.info.simulated))
    if not isinstance(data, Volume):
        raise InputError(f"Give paths, or else volumes and acquisitions, but no {type(data).__name__} among them.")
    if kind is None and n_given > 1:
        raise InputError('A volume has no headers to tell its kind by. Name them, as in {"pet": ..., "t1": ...}.')
    kind = kind or SeriesKind.PET
    return SeriesHeader(kind=kind, files=(file,), modality="PT" if kind.startswith("pet") else "MR")

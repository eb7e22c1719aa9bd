"""A job: a plugin, its settings and files by role, with the key that fixes its output."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.digest import dataset_sha256, series_sha256, tree_sha256
from sparsepet_clinical.plugin.contract import Plugin, Settings
from sparsepet_clinical.qa.limits import SiteLimits


@dataclass(frozen=True)
class Yardsticks:
    """What a study measures the result with: a true reference, and masks by the name of their region."""

    reference: SeriesHeader | Path | None = None
    regions: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Job:
    """A value that can cross to another process. The first of `inputs` is the primary series."""

    plugin: str
    settings: dict[str, Any]
    inputs: dict[str, SeriesHeader]
    input_sha256: dict[str, str]
    warnings: tuple[str, ...]
    """What matching had to leave out."""
    code_sha256: str
    """Covers the versions of the software and the plugin, and the files that the settings name."""
    limits: SiteLimits = field(default_factory=dict)
    replaces: str = ""
    """The UID of an earlier job's result series, which this job's series say that they replace."""
    yardsticks: Yardsticks = Yardsticks()
    reference_sha256: str = ""
    region_sha256: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Equal keys give equal output. A DICOM input's digest covers the identity that it lends."""
        kinds = {role: header.kind for role, header in self.inputs.items()}
        made = [self.plugin, self.settings, self.input_sha256, kinds, self.warnings, self.code_sha256]
        limits = {name: change.sides for name, change in self.limits.items()}
        return _sha256([*made, limits, self.replaces, self.reference_sha256, self.region_sha256])

    @property
    def name(self) -> str:
        """The name of the job's folder."""
        return f"{self.plugin}-{self.key[:16]}"


def make_job(
    plugin: Plugin,
    settings: Settings,
    inputs: Mapping[str, SeriesHeader],
    warnings: tuple[str, ...] = (),
    digest: Callable[[Path], str] = dataset_sha256,
    *,
    limits: SiteLimits | None = None,
    replaces: str = "",
    yardsticks: Yardsticks | None = None,
) -> Job:
    """Hash the inputs. A caller who already knows the DICOM files' digests passes them as `digest`."""
    yardsticks = yardsticks or Yardsticks()
    return Job(
        plugin=plugin.name,
        settings=settings.model_dump(mode="json"),
        code_sha256=code_sha256(plugin, settings),
        inputs=dict(inputs),
        input_sha256={role: series_sha256(header, digest) for role, header in inputs.items()},
        warnings=warnings,
        limits=dict(limits or {}),
        replaces=replaces,
        yardsticks=yardsticks,
        reference_sha256=_reference_sha256(yardsticks.reference, digest),
        region_sha256={name: tree_sha256(path) for name, path in yardsticks.regions.items()},
    )


def _reference_sha256(reference: SeriesHeader | Path | None, digest: Callable[[Path], str]) -> str:
    if reference is None:
        return ""
    return tree_sha256(reference) if isinstance(reference, Path) else series_sha256(reference, digest)


def code_sha256(plugin: Plugin, settings: Settings) -> str:
    """The digest of everything but the inputs and settings that decides a result."""
    paths = plugin.depends_on(settings)
    for path in paths:
        if not path.exists():
            raise InputError(f"{plugin.name} needs {path}, which does not exist.")
    return _sha256([__version__, plugin.version, [tree_sha256(path) for path in paths]])


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

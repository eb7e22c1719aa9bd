"""The plugin contract. Plugins import from here and from `sparsepet_clinical.api`, and nowhere else."""

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.plugin.contract import (
    CONTRACT_VERSION,
    Hook,
    Plugin,
    Progress,
    Role,
    Scope,
    Settings,
    no_progress,
)
from sparsepet_clinical.plugin.raw_roles import RAW_ROLES, RawSettings
from sparsepet_clinical.plugin.result import Bed, Image, Input, Orientation, Purpose, Result, SliceTime
from sparsepet_clinical.qa.metric import Limits, Metric
from sparsepet_clinical.qa.significance_map import Significance

__all__ = [
    "CONTRACT_VERSION",
    "RAW_ROLES",
    "Bed",
    "Hook",
    "Image",
    "Input",
    "InputError",
    "Limits",
    "Metric",
    "Orientation",
    "Plugin",
    "Progress",
    "Purpose",
    "RawSettings",
    "Result",
    "Role",
    "Scope",
    "SeriesHeader",
    "SeriesKind",
    "Settings",
    "Significance",
    "SliceTime",
    "no_progress",
]

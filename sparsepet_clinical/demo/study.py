"""A plugin's example as the DICOM that a scanner would send."""

from collections.abc import Mapping
from pathlib import Path

from pydicom import Dataset

from sparsepet_clinical.demo.image_series import write_image_study
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.dicom.identity import copy_identity
from sparsepet_clinical.dicom.raw_pack import write_container
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.raw.petric import write_petric
from sparsepet_clinical.staging import scratch_folder
from sparsepet_clinical.tomography.acquisition import Acquisition


def write_study(
    folder: Path, name: str, example: Mapping[SeriesKind, Acquisition | Volume], progress: Progress
) -> None:
    """Write the example's series into `folder`, as one study of a phantom called `name`."""
    identity = _phantom(name)
    volumes = {kind: data for kind, data in example.items() if isinstance(data, Volume)}
    if volumes:
        write_image_study(folder, volumes, identity)
    for data in example.values():
        if isinstance(data, Acquisition):
            with scratch_folder(folder) as scratch:
                progress("Writing raw files", 0, 1)
                write_petric(data, scratch / "raw")
                write_container(sorted((scratch / "raw").iterdir()), folder, identity, data.info, progress)


def _phantom(name: str) -> Dataset:
    source = Dataset()
    source.PatientName = "PHANTOM^SIMULATED"
    source.PatientID = f"DEMO-{derived_uid('demo', name)[-8:]}"
    source.PatientWeight = 70
    source.StudyInstanceUID = derived_uid("demo", name)
    source.StudyDescription = "Simulated study"
    return copy_identity(source)

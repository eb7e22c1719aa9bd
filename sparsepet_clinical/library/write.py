"""Writing DICOM from Python. What QA has not passed never looks as if it had."""

import shutil
from pathlib import Path

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.provenance import Label, Provenance, read_provenance
from sparsepet_clinical.dicom.write_pet import write_pet
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.library.arrays import checked
from sparsepet_clinical.library.output import HeldError, Output
from sparsepet_clinical.library.series import Series, checked_header
from sparsepet_clinical.pipeline.digest import dataset_sha256, series_sha256, value_sha256
from sparsepet_clinical.pipeline.layout import is_held_back, read_finished
from sparsepet_clinical.staging import staged_folder
from sparsepet_clinical.tomography.scan_info import ScanInfo

_NO_QA = "This image was written from Python, and no QA has checked it."


def write_dicom(
    image: Output | Volume, folder: str | Path, *, like: Series | None = None, description: str = ""
) -> Path:
    """Write a job as `process` does, into a folder of its own under `folder`; or any PET volume, into `folder`.

    A volume's series says that it had no QA. It joins the study of `like`, or its own if it is a `Series`, and is
    otherwise unidentified. The folder that was made is returned.
    """
    if not isinstance(image, Output):
        return _write_volume(image, Path(folder), like, description)
    if like or description:
        raise InputError("A job's series take their study and description from the job. Leave those keywords out.")
    return copy_job(image.folder, Path(folder))


def copy_job(job_folder: Path, out: Path) -> Path:
    """Copy a finished job into `out`, unless it is there."""
    final = out / job_folder.name
    if final.exists():
        read_finished(final)
    else:
        with staged_folder(final) as staged:
            shutil.copytree(job_folder, staged, dirs_exist_ok=True)
    return final


def _write_volume(volume: Volume, folder: Path, like: Series | None, description: str) -> Path:
    headers = [checked_header(one) for one in (like, volume) if isinstance(one, Series)]
    if any(is_held_back(header, ()) for header in headers):
        raise HeldError("QA holds this image. Write its job, and `release` that if the image is sound.")
    if len({header.patient for header in headers if header.patient.id}) > 1:
        raise InputError("The image is of another patient than the series that it is to be like.")
    earlier = [read_provenance(header.files[0]) or {} for header in headers]
    inputs = dict(zip(("source", "source.2"), dict.fromkeys(headers), strict=False))
    digests = {role: series_sha256(header, dataset_sha256) for role, header in inputs.items()}
    volume = checked(volume)
    provenance = Provenance(
        key=value_sha256([volume, description, digests, __version__]),
        plugin="python",
        plugin_version=__version__,
        inputs=inputs,
        input_sha256=digests,
        warnings=tuple(dict.fromkeys([_NO_QA, *(line for record in earlier for line in record.get("warnings", ()))])),
    )
    label = Label(
        name="image",
        description=f"NO QA {description or 'PET from Python'}",
        method="Processed in Python",
        learned=any(header.learned for header in headers),
        unverified=any(header.unverified for header in headers),
    )
    with staged_folder(folder) as staged:
        write_pet(staged, volume, headers[0] if headers else RawSource(ScanInfo()), label, provenance)
    return folder

"""A structured report and a secondary capture, each a series of its own in the study of the image it is about."""

import warnings
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.identity import carry_over, copy_identity
from sparsepet_clinical.dicom.marks import SOFTWARE
from sparsepet_clinical.dicom.provenance import NOTICE, described
from sparsepet_clinical.dicom.uids import derived_uid, series_number


class ReportWriter:
    """`image` is a file of the result, whose patient, study and makers the reports share."""

    def __init__(self, image: Path, replaces: str) -> None:
        self._image, self._replaces = dcmread(image, stop_before_pixels=True), replaces

    def write_document(self, folder: Path, series_uid: str, description: str, content: Dataset) -> None:
        # highdicom checks the identity that it is given, but a PACS knows the patient by it, right or wrong.
        evidence = copy_identity(Dataset())
        carry_over(self._image, evidence, ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID"))
        evidence.StudyInstanceUID = series_uid
        # It also copies and parses the whole tree again, which takes longer than all the reports together.
        items, content.ContentSequence = content.ContentSequence, []
        document = highdicom.sr.ComprehensiveSR(
            [evidence], content, **self._names(series_uid), is_complete=True, is_final=True
        )
        document.ContentSequence = items
        # The content cites no instance, and the PACS may never get a held one.
        del document.CurrentRequestedProcedureEvidenceSequence
        self._save(document, folder, description)

    def write_picture(self, folder: Path, series_uid: str, description: str, rgb: NDArray[np.uint8]) -> None:
        """`rgb` is (row, column, colour)."""
        picture = highdicom.sc.SCImage(
            rgb,
            "RGB",
            8,
            "PATIENT",
            study_instance_uid=series_uid,
            patient_orientation=("L", "F"),
            **self._names(series_uid),
        )
        picture.PatientOrientation = []
        carry_over(self._image, picture, ("BodyPartExamined", "Laterality"))
        if "BodyPartExamined" not in picture:
            picture.setdefault("Laterality", None)
        picture.ConversionType = "SYN"
        picture.BurnedInAnnotation = "NO"  # This attribute means text that identifies the patient.
        picture.ImageComments = NOTICE
        self._save(picture, folder, description)

    def _names(self, series_uid: str) -> dict[str, Any]:
        return {
            "series_instance_uid": series_uid,
            "series_number": series_number(series_uid),
            "sop_instance_uid": derived_uid(series_uid, "0"),
            "instance_number": 1,
            "manufacturer": SOFTWARE,
            "manufacturer_model_name": SOFTWARE,
            "software_versions": __version__,
        }

    def _save(self, dataset: Dataset, folder: Path, description: str) -> None:
        dataset.update(copy_identity(self._image))
        carry_over(self._image, dataset, ("ContributingEquipmentSequence", "SyntheticData"))
        dataset.SeriesDescription = described(description, self._replaces)
        folder.mkdir()
        with warnings.catch_warnings(action="ignore"):  # They would quote an identity that breaks its VR's rules.
            dataset.save_as(folder / "00001.dcm", enforce_file_format=True)

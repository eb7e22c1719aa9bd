"""Files gathered into one series: its header, and whatever its headers show to be wrong with it."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsepet_clinical.dicom.copies import is_copy
from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.frames import frames_of
from sparsepet_clinical.dicom.geometry import (
    N_PLANE_VALUES,
    check_repeated_stack,
    count_volumes,
    extent_mm,
    plane_of,
    stack_planes,
)
from sparsepet_clinical.dicom.header import MAP_KINDS, SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.instance import IMAGE_CLASSES, Instance, declared_volumes
from sparsepet_clinical.dicom.marks import is_learned, is_unverified, maker_of
from sparsepet_clinical.dicom.radionuclides import radionuclide_of
from sparsepet_clinical.dicom.raw_container import ChunkInfo, missing_chunks
from sparsepet_clinical.dicom.recognise import Overrides, overridden, recognise
from sparsepet_clinical.dicom.times import acquisition_time, date_and_time
from sparsepet_clinical.errors import InputError

_MIN_TENSOR_VOLUMES = 7


class SeriesBuilder:
    """Keeps a path and a few numbers for each file, and none of its elements."""

    def __init__(self, instance: Instance, elements: Elements, overrides: Overrides) -> None:
        tracer = frames_of(elements)[0].item("RadiopharmaceuticalInformationSequence")
        scanner = map(elements.text, ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber"))
        header = SeriesHeader(
            kind=SeriesKind.OTHER,
            files=(),
            modality=instance.modality,
            description=elements.text("SeriesDescription"),
            patient=instance.patient,
            study_uid=instance.study_uid,
            series_uid=instance.series_uid,
            frame_of_reference_uid=elements.text("FrameOfReferenceUID"),
            scanner=" ".join(filter(None, scanner)),
            acquired=date_and_time(elements, "Series"),
            n_expected=instance.n_expected,
            tracer=tracer.text("Radiopharmaceutical")
            or tracer.item("RadiopharmaceuticalCodeSequence").text("CodeMeaning"),
            radionuclide=nuclide.name if (nuclide := radionuclide_of(tracer)) else "",
            learned=is_learned(elements),
            unverified=is_unverified(elements),
            made_by=maker_of(elements),
            synthetic=elements.text("SyntheticData") == "YES",
            n_volumes=declared_volumes(elements),
            series_number=elements.count("SeriesNumber") or None,
        )
        if instance.wraps:
            header = replace(header, holds=" ".join(instance.wraps) + " in DICOM", is_wrapped=True)
        elif instance.chunk and instance.chunk.contents:
            header = instance.chunk.contents.describe(header)
        self._header: SeriesHeader = header
        self._override = overridden(self._header.description, instance.modality, overrides)
        self._is_mosaic = "MOSAIC" in elements.terms("ImageType")
        self._files: list[Path] = []
        self._first_with_uid: dict[str, Path] = {}
        self._instance_numbers = array("d")
        self._planes = array("d")
        self._plane_files = array("L")
        self._time_points: set[int] = set()
        self._kinds: set[SeriesKind] = set()
        self._chunks: list[ChunkInfo] = []
        self._fault: str | None = None

    def add(self, path: Path, instance: Instance, elements: Elements) -> None:
        earlier = self._first_with_uid.get(instance.sop_instance_uid)
        if earlier and is_copy(earlier, path):
            return
        self._first_with_uid.setdefault(instance.sop_instance_uid, path)
        self._files.append(path)
        if instance.chunk:
            self._chunks.append(instance.chunk)
            self._kinds.add(instance.chunk.contents.kind if instance.chunk.contents else SeriesKind.RAW_EMISSION)
        elif instance.wraps:
            self._kinds.add(instance.wraps[1].kind)
        if instance.damage:
            self._fault = self._fault or f"{path.name} {instance.damage}. Export it again."
        if instance.sop_class_uid in IMAGE_CLASSES and elements.has("PhotometricInterpretation"):
            try:
                self._add_image(path, elements)
            except InputError as error:
                self._fault = self._fault or str(error)

    def finish(self) -> SeriesHeader:
        kinds = {SeriesKind.DWI} if SeriesKind.DWI in self._kinds else self._kinds
        kind = next(iter(kinds)) if len(kinds) == 1 else SeriesKind.OTHER
        if self._override and self._planes:
            kind = self._override
        planes = np.array(self._planes).reshape(-1, N_PLANE_VALUES)
        n_volumes = max(self._header.n_volumes, len(self._time_points), count_volumes(planes) if len(planes) else 1)
        n_expected = self._header.n_expected
        header = replace(
            self._header,
            kind=kind,
            files=tuple(self._files),
            n_volumes=n_volumes,
            extent_mm=extent_mm(planes) if kind in MAP_KINDS and len(planes) else None,
            # Some scanners count the slices of one bed, which says nothing about the series.
            n_expected=n_expected if self._chunks or (n_expected or 0) >= len(self._files) else None,
        )
        try:
            self._check(header, planes)
        except InputError as error:
            return replace(header, problem=str(error))
        return header

    def _add_image(self, path: Path, image: Elements) -> None:
        frames = frames_of(image)
        if not self._kinds or self._header.modality != "PT":
            self._kinds.add(recognise(frames))
        began, known = acquisition_time(frames[0]), self._header.acquired
        if began and (known is None or began < known):
            self._header = replace(self._header, acquired=began)
        if image.text("FrameOfReferenceUID") != self._header.frame_of_reference_uid:
            raise InputError(f"{path.name} and {self._files[0].name} are in different frames of reference.")
        planes = planes_of(image, frames, path.name)
        self._instance_numbers.append(image.count("InstanceNumber"))
        for frame, plane in zip(frames, planes, strict=True):
            self._planes.extend(plane)
            self._plane_files.append(len(self._files) - 1)
            if self._header.modality == "PT":
                self._time_points.add(frame.count("TemporalPositionIndex"))

    def _check(self, header: SeriesHeader, planes: np.ndarray) -> None:
        if fault := self._fault or (missing_chunks(self._chunks) if self._chunks else None):
            raise InputError(fault)
        if not len(planes):
            return
        if header.kind is SeriesKind.DWI:
            self._check_diffusion(header, planes)
        elif self._is_mosaic:
            raise InputError("The series is a mosaic, which is read only as diffusion data.")
        elif header.modality == "PT" and max(self._header.n_volumes, len(self._time_points)) > 1:
            raise InputError(
                f"The series is dynamic or gated, with {header.n_volumes} volumes. "
                "Reconstruct or export one static frame as a series of its own."
            )
        else:
            stack_planes(planes, self._name_of)
        if header.n_expected and len(header.files) < header.n_expected:
            raise InputError(
                f"The series has {len(header.files)} of its {header.n_expected} files; "
                f"{self._ends(planes)}. Export the series again."
            )

    def _check_diffusion(self, header: SeriesHeader, planes: np.ndarray) -> None:
        check_repeated_stack(planes, self._name_of)
        numbers = np.unique([0, *self._instance_numbers])
        gaps = np.flatnonzero(np.diff(numbers) > 1)
        if len(gaps) and len(header.files) > 1:
            raise InputError(
                f"Instance {numbers[gaps[0]] + 1:.0f} of the diffusion series is missing. Export it again."
            )
        if header.n_volumes < _MIN_TENSOR_VOLUMES:
            raise InputError(
                f"The diffusion series has {header.n_volumes} volumes; a tensor needs {_MIN_TENSOR_VOLUMES}."
            )

    def _ends(self, planes: np.ndarray) -> str:
        heights = planes[:, :3] @ np.cross(planes[0, 3:6], planes[0, 6:9])
        if len(self._files) < len(planes) or self._is_mosaic:
            return "the rest are missing"
        return f"slices are missing below {heights.min():.1f} mm or above {heights.max():.1f} mm"

    def _name_of(self, plane: int) -> str:
        file = self._plane_files[plane]
        name = self._files[file].name
        if self._plane_files.count(file) == 1:
            return name
        return f"frame {plane - self._plane_files.index(file) + 1} of {name}"


def planes_of(image: Elements, frames: Sequence[Elements], name: str) -> list[tuple[float, ...]]:
    """The plane of each of a file's frames."""
    n_frames = image.count("NumberOfFrames") or 1
    if n_frames != len(frames):
        raise InputError(f"{name} holds {n_frames} frames but gives the position of {len(frames)}.")
    return [plane_of(frame, name) for frame in frames]

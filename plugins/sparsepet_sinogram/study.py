"""What a scan's bed positions share: the norm, the maps, the calibration and their place in the patient."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Input, InputError, Orientation
from sparsepet_sinogram.settings import RunSettings


class Study:
    """It is made from whichever bed is read first, of which it keeps no sinogram."""

    def __init__(self, first: api.Acquisition, inputs: Mapping[str, Input], settings: RunSettings) -> None:
        self.scanner, self._stated_position = first.geometry.scanner, first.info.position
        self.record = api.read_calibration(settings.calibration) if settings.calibration else None
        norm = inputs["norm"].data if "norm" in inputs else None
        self._norm = norm if isinstance(norm, api.Norm) else None
        self._patient_map = _map(inputs, "mu-map", settings.mu_map)
        self._hardware_map = _map(inputs, "hardware-map", settings.hardware_map)

        position = first.info.position_or(settings.position)
        self._knows_position, self.position = position is not None, position or api.PatientPosition.HFS

        self._is_vendors = bool(first.info.vendor)
        if self._hardware_map:
            api.check_hardware(self._hardware_map, self._patient_map, self.position)

        headers = [bed.header for bed in inputs["emission"].beds]
        is_one_bed = len(headers) == 1
        beds = [first.info] if is_one_bed else [replace(first.info, bed_mm=header.bed_mm) for header in headers]
        if not is_one_bed and None in (info.bed_mm for info in beds):
            raise InputError("The scan has several bed positions, but not all of them say where the table stood.")
        self._has_alignment = bool(self.record and self.record.orientation)
        landmark_mm = settings.landmark_mm
        if landmark_mm is None and is_one_bed and not (self._has_alignment or self._patient_map or self._hardware_map):
            landmark_mm = first.info.bed_mm  # With nothing to line up with, the origin is the scanner's centre.
        self.placement = api.place_study(self.record, self.scanner, beds, self.position, self._patient_map, landmark_mm)

    @property
    def orientation(self) -> Orientation | None:
        is_oriented = self._has_alignment and self._knows_position and self.placement.oriented
        if is_oriented and self.placement.shares_frame:
            return Orientation.CALIBRATED
        if not (self.record and self._is_vendors):
            return None
        # A doubtful origin does harm only if it decided where the patient's map lay.
        return Orientation.ORIENTED if is_oriented and not self._patient_map else Orientation.UNVERIFIED

    @property
    def warnings(self) -> list[str]:
        # Without a record, the pipeline itself says that a vendor's orientation is unverified.
        warnings = list(self.placement.warnings if self.record else ())
        if not self._knows_position:
            warnings.append(
                "The data does not state the patient's position, so left and right are unverified: HFS was assumed. "
                "Set position."
            )
        return warnings

    def completed(self, bed: api.Acquisition) -> api.Acquisition:
        """The bed with the study's norm and maps. A map that a setting names displaces the bed's own."""
        if bed.geometry.scanner != self.scanner or bed.info.position != self._stated_position:
            raise InputError("Its scanner, or the patient's position, differs from the first bed's.")
        to_patient = self.placement.to_patient(bed.info.bed_mm)
        patient, hardware = (
            (api.in_scanner(given, to_patient),) if given else own
            for given, own in ((self._patient_map, bed.mu_maps[:1]), (self._hardware_map, bed.mu_maps[1:]))
        )
        return replace(bed, norm=bed.norm or self._norm, mu_maps=(*patient, *hardware) if patient else ())


def _map(inputs: Mapping[str, Input], role: str, named: Path | None) -> api.Volume | None:
    if named:
        return api.read_attenuation_map(named, hardware=role == "hardware-map", for_scan=inputs["emission"].header)
    found = inputs[role].data if role in inputs else None
    return found if isinstance(found, api.Volume) else None

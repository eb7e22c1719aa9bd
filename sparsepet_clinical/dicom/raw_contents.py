"""What matching needs to know of raw data. A container carries it, so that it is known without unpacking."""

from dataclasses import dataclass, replace

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.radionuclides import radionuclide_named
from sparsepet_clinical.tomography.scan_info import ScanInfo


@dataclass(frozen=True, kw_only=True)
class RawContents:
    """One bed or one norm. The fields mean what those of `SeriesHeader` do."""

    kind: SeriesKind
    holds: str
    scanner: str = ""
    length_mm: float | None = None
    needs: tuple[SeriesKind, ...] = ()
    scan_key: str = ""
    info: ScanInfo

    def __post_init__(self) -> None:
        if self.kind not in (SeriesKind.RAW_EMISSION, SeriesKind.NORM):
            raise ValueError("Raw data is an emission or a norm.")
        if any(moment and moment.tzinfo for moment in (self.info.start, self.info.injection)):
            raise ValueError("Times have no zone.")

    def describe(self, header: SeriesHeader) -> SeriesHeader:
        info, nuclide = self.info, radionuclide_named(self.info.radionuclide or "")
        return replace(
            header,
            kind=self.kind,
            holds=self.holds,
            scanner=self.scanner or header.scanner,
            lacks_serial=not info.serial_number,
            length_mm=self.length_mm,
            needs=self.needs,
            scan_key=self.scan_key,
            acquired=info.start or header.acquired,
            in_utc=bool(info.start) and info.in_utc,
            bed_mm=info.bed_mm,
            n_beds=info.n_beds,
            duration_s=info.duration_s,
            kept_fraction=info.kept_fraction,
            tracer=info.tracer or header.tracer,
            radionuclide=nuclide.name if nuclide else header.radionuclide,
        )

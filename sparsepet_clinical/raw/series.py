"""Raw files as a series, which is what roles are matched on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.raw_contents import RawContents
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.dicom.vendor_identity import patient_of
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.parts import EMISSIONS, NORMS
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.raw_set import RawSet, checked_set


def contents_of(file: RawFile, raw_set: RawSet | None = None) -> RawContents:
    """Of an emission file, with its set once that is known, or of a norm."""
    holds = file.part.value + " in DICOM" * bool(file.wrapper)
    if raw_set and raw_set.companions:
        holds += ", with " + ", ".join(part.value for part in raw_set.companions)
    kind = SeriesKind.NORM if file.part in NORMS else SeriesKind.RAW_EMISSION
    return RawContents(
        kind=kind,
        holds=holds,
        scanner=file.machine,
        length_mm=file.length_mm,
        needs=raw_set.needs if raw_set else (),
        info=file.info,
    )


def series_of(file: RawFile) -> SeriesHeader:
    """One file alone, not yet checked."""
    header = SeriesHeader(kind=SeriesKind.OTHER, files=(), modality="PT")
    if file.wrapper:
        with suppress(InputError):  # The file's own fault says what is wrong.
            header = describe_series([file.path])
    elif identity := file.identity:
        frame = identity.get("FrameOfReferenceUID", "")
        header = replace(
            header, patient=patient_of(identity), frame_of_reference_uid=frame, study_uid=identity.StudyInstanceUID
        )
    header = replace(header, files=file.files, modality="PT", description=header.description or file.part.value)
    return contents_of(file).describe(header)


def completed(header: SeriesHeader, raw_set: RawSet) -> SeriesHeader:
    return replace(contents_of(raw_set.emission, raw_set).describe(header), files=raw_set.files)


def norm_series(norm: RawFile, companions: Sequence[RawFile] = ()) -> SeriesHeader:
    header = series_of(norm)
    try:
        for each in (norm, *companions):
            each.check()
    except InputError as error:
        return replace(header, problem=str(error))
    return replace(header, files=header.files + tuple(each.path for each in companions))


def described_alone(header: SeriesHeader) -> SeriesHeader:
    """What is inside a vendor's object that has no folder of its own, as in a node's spool. Others stay as they are."""
    if not header.is_wrapped:
        return header
    file = identify(header.files[0])
    if file and file.part in NORMS:
        return norm_series(file)
    if file is None or file.part not in EMISSIONS:
        return replace(header, kind=SeriesKind.OTHER)
    try:
        return completed(series_of(file), checked_set(file, ()))
    except InputError as error:
        return replace(series_of(file), problem=str(error))

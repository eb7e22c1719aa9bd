"""Siemens' and GE's raw DICOM objects, built from the descriptions in open source. No real one is public."""

import io
import struct
from functools import partial

from pydicom import uid
from pydicom.dataset import FileMetaDataset

from sparsepet_clinical.raw.interfile import read_header
from tests.support.dicom_files import add_private, item

_SIEMENS_LABELS = {
    "petlink": ("PET_LISTMODE", "MRPETLM"),
    "sinogram": ("PET_EM_SINO", "MRPETSINO"),
    "normal": ("PET_NORM", "MRPETNORM"),
}
GE_SINOGRAM, GE_NORM, GE_GEOMETRIC, GE_WELL_COUNTER = 3, 4, 5, 7


def at(moment):
    """The attributes that say when an object's counting began."""
    return {"AcquisitionDate": f"{moment:%Y%m%d}", "AcquisitionTime": f"{moment:%H%M%S}"}


def injected(moment, dose_bq, **attributes):
    tracer = item(
        RadiopharmaceuticalStartDateTime=f"{moment:%Y%m%d%H%M%S}", RadionuclideTotalDose=dose_bq, **attributes
    )
    return {"RadiopharmaceuticalInformationSequence": [tracer]}


def _object(sop_class, maker, model, attributes):
    common = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": uid.generate_uid(),
        "Modality": "PT",
        "Manufacturer": maker,
        "ManufacturerModelName": model,
        "DeviceSerialNumber": "51010",
        "PatientID": "P1",
        "PatientName": "Doe^Jane",
        "PatientWeight": 70,
        "StudyInstanceUID": "1.2.826.0.1.1",
        "SeriesInstanceUID": "1.2.826.0.1.602",
        "FrameOfReferenceUID": "1.2.826.0.1.2",
        "SeriesNumber": 602,
    }
    return item(**common | attributes)


def _encoded(dataset, syntax):
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def wrap_siemens(header, target, form="dicom", syntax=uid.ExplicitVRLittleEndian, csa_first=False, **attributes):
    """An Interfile pair as one `dicom` file, with a `bf` file, as a `ptd`, or as the `stub` alone."""
    parsed = read_header(header)
    name_space = parsed.word("SMS-MI header name space")
    image_type, data_type = next(labels for start, labels in _SIEMENS_LABELS.items() if name_space.startswith(start))
    attributes = {"ImageType": ["ORIGINAL", "PRIMARY", image_type]} | attributes
    dataset = _object("1.3.12.2.1107.5.9.1", "SIEMENS", "Biograph_mMR", attributes)
    if csa_first:
        add_private([dataset], "SIEMENS CSA HEADER", 0x00291010, "OB", b"SV10\4\3\2\1" + bytes(900))
    add = partial(add_private, [dataset], "SIEMENS CSA NON-IMAGE")
    data = parsed.data_path.read_bytes()
    add(0x00291008, "CS", data_type)
    add(0x00291010, "OB", parsed.text.replace("\n", "\r\r\n").encode() + b"\0")
    add(0x7FE11010, "OB", {"dicom": data, "ptd": bytes(352)}.get(form, bytes(10_240)))
    encoded = _encoded(dataset, syntax)
    target.parent.mkdir(parents=True, exist_ok=True)
    if form == "ptd":
        encoded = data + encoded + struct.pack("<L", len(encoded)) + b"LARGE_PET_LM_RAWDATA"
    elif form == "bf":
        target.with_suffix(".bf").write_bytes(data)
    target.write_bytes(encoded)
    return target


def wrap_ge(rdf, target, code=GE_SINOGRAM, nesting=None, syntax=uid.ExplicitVRLittleEndian, subtype=None, **attributes):
    """`rdf` may be None. With `nesting`, the data lies two sequences deep, of `defined` or `undefined` length."""
    dataset = _object("1.2.840.113619.4.30", "GE MEDICAL SYSTEMS", "SIGNA PET/MR", attributes)
    outer, inner = (item(), item()) if nesting else (dataset, dataset)
    data = rdf.read_bytes() if rdf else b""
    add = partial(add_private, creator="GEMS_PETD_01")
    add([outer], tag=0x00211001, vr="US", value=code)
    add([outer], tag=0x00211002, vr="UL", value=len(data))
    if subtype is not None:
        add([outer], tag=0x00091019 if code == GE_SINOGRAM else 0x00171006, vr="SL", value=subtype)
    add([inner], tag=0x00231002, vr="OB", value=data)
    for parent, tag, child in ((outer, 0x00231003, inner), (dataset, 0x00211003, outer)) if nesting else ():
        add([parent], tag=tag, vr="SQ", value=[child])
        parent[tag].is_undefined_length = child.is_undefined_length_sequence_item = nesting == "undefined"
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(_encoded(dataset, syntax))
    return target

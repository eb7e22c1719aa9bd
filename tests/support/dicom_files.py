"""Small PET and MR series built with pydicom alone, so that the readers are not tested against our writer."""

import copy
import subprocess
import zipfile

import dcm2niix
import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from scipy.spatial.transform import Rotation

from sparsepet_clinical.dicom.scan import scan

HALF_LIFE_S = 6586.2
# 70 kg and 350 MBq, an hour before the scan.
SUV_FACTOR = 70_000 / (350e6 * 2 ** (-3600 / HALF_LIFE_S))
STORED = np.random.default_rng(0).integers(1, 4000, (6, 40, 34)).astype(np.int16)


def affine_from(axes, spacing_mm=(2.0, 2.5, 3.0), origin_mm=(-30.0, 12.0, 100.0)):
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.asarray(axes, float) * spacing_mm, origin_mm
    return affine


AXIAL = affine_from(np.eye(3))
GRIDS = {
    "axial": AXIAL,
    "sagittal": affine_from([[0, 0, -1], [1, 0, 0], [0, -1, 0]]),
    "coronal": affine_from([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "oblique": affine_from(Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()),
}


def item(**attributes):
    dataset = Dataset()
    change([dataset], **attributes)
    return dataset


def change(datasets, **attributes):
    """Set attributes on every data set; None removes one."""
    for dataset in datasets:
        for keyword, value in attributes.items():
            if value is None:
                dataset.pop(keyword, None)
            else:
                setattr(dataset, keyword, copy.deepcopy(value))
    return datasets


def change_tracer(datasets, **attributes):
    change([dataset.RadiopharmaceuticalInformationSequence[0] for dataset in datasets], **attributes)
    return datasets


def add_private(datasets, creator, tag, vr, value):
    for dataset in datasets:
        dataset.private_block(tag >> 16, creator, create=True).add_new(tag & 0xFF, vr, value)
    return datasets


def image_slices(stored, affine, **attributes):
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    series_uid = uid.generate_uid()
    slices = [
        item(
            SOPInstanceUID=uid.generate_uid(),
            SeriesInstanceUID=series_uid,
            StudyInstanceUID="1.2.826.0.1.1",
            FrameOfReferenceUID="1.2.826.0.1.2",
            PatientName="Test^Phantom",
            PatientID="P1",
            StudyDate="20250301",
            StudyTime="103000",
            InstanceNumber=index + 1,
            ImageType=["ORIGINAL", "PRIMARY"],
            ImagePositionPatient=[f"{mm:.5f}" for mm in (affine @ (0, 0, index, 1))[:3]],
            ImageOrientationPatient=[f"{x:.8f}" for x in (affine[:3, :2] / spacing[:2]).T.ravel()],
            PixelSpacing=[f"{spacing[1]:.5f}", f"{spacing[0]:.5f}"],
            SliceThickness=f"{spacing[2]:.5f}",
            Rows=plane.shape[0],
            Columns=plane.shape[1],
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=1,
            PixelData=plane.astype("<i2").tobytes(),
        )
        for index, plane in enumerate(stored)
    ]
    return change(slices, **attributes)


def pet_slices(stored=STORED, affine=AXIAL, **attributes):
    tracer = item(
        Radiopharmaceutical="FDG",
        RadionuclideTotalDose=350e6,
        RadionuclideHalfLife=HALF_LIFE_S,
        RadiopharmaceuticalStartTime="100000",
        RadiopharmaceuticalStartDateTime="20250301100000",
    )
    defaults = {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "SeriesType": ["STATIC", "IMAGE"],
        "Units": "BQML",
        "CorrectedImage": ["DECY", "ATTN", "SCAT", "NORM"],
        "DecayCorrection": "START",
        "SeriesDate": "20250301",
        "SeriesTime": "110000",
        "AcquisitionDate": "20250301",
        "AcquisitionTime": "110000",
        "ActualFrameDuration": 300_000,
        "PatientPosition": "HFS",
        "PatientWeight": 70,
        "PatientSize": 1.75,
        "PatientSex": "M",
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
        "RadiopharmaceuticalInformationSequence": [tracer],
    }
    return image_slices(stored, affine, **defaults | attributes)


def mr_slices(stored=STORED, affine=AXIAL, **attributes):
    return image_slices(stored, affine, **{"SOPClassUID": uid.MRImageStorage, "Modality": "MR"} | attributes)


def enhanced_pet(slices, units="Bq/ml"):
    """The slices as the frames of one Enhanced PET instance, in the order given."""
    first = slices[0]
    image = copy.deepcopy(first)
    image.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=frame.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=frame.RescaleSlope, RescaleIntercept=0, RescaleType="US")
            ],
            RealWorldValueMappingSequence=[
                item(
                    RealWorldValueSlope=float(frame.RescaleSlope),
                    RealWorldValueIntercept=0.0,
                    MeasurementUnitsCodeSequence=[item(CodeValue=units, CodingSchemeDesignator="UCUM")],
                )
            ],
            FrameContentSequence=[
                item(
                    FrameAcquisitionDateTime="20250301111000",
                    FrameAcquisitionDuration=300_000.0,
                    TemporalPositionIndex=1,
                )
            ],
        )
        for frame in slices
    ]
    classic = (
        "ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness RescaleSlope RescaleIntercept "
        "Units CorrectedImage DecayCorrection AcquisitionDate AcquisitionTime ActualFrameDuration SeriesType"
    )
    change([image], **dict.fromkeys(classic.split()))
    change_tracer([image], RadionuclideTotalDose=350, RadiopharmaceuticalStartTime=None)
    return change(
        [image],
        SOPClassUID=uid.EnhancedPETImageStorage,
        NumberOfFrames=len(slices),
        SeriesTime="105000",
        DecayCorrected="YES",
        AttenuationCorrected="YES",
        DecayCorrectionDateTime="20250301110000",
        PixelData=b"".join(frame.PixelData for frame in slices),
    )


def save(datasets, folder, syntax=uid.ExplicitVRLittleEndian):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"IM{index:04}" for index in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        dcmwrite(path, dataset, enforce_file_format=True)
    return paths


def only_series(path, **options):
    found = scan([path], path.parent / "scratch", **options)
    assert not found.unreadable
    [header] = found.series
    return header


def saved(datasets, folder, **options):
    save(datasets, folder / "series")
    return only_series(folder / "series", **options)


def public_series(test_data, name, folder):
    """The image series in one of the public zips, unpacked into `folder`."""
    with zipfile.ZipFile(next(test_data.rglob(f"{name}.zip"))) as archive:
        archive.extractall(folder / name)
    [header] = [header for header in scan([folder / name], folder).series if header.modality in ("PT", "MR")]
    return header


def read_with_simpleitk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def read_with_dcm2niix(folder):
    command = [dcm2niix.bin, "-g", "i", "-f", "converted", "-o", folder.parent, folder]
    subprocess.run(command, check=True, capture_output=True)
    [path] = folder.parent.glob("converted*.nii")
    return sitk.ReadImage(path)


def assert_same_voxels(image, volume, tolerance):
    """A SimpleITK image has the volume's values at the volume's millimetres, whatever its own axis order."""
    assert image.GetNumberOfPixels() == volume.values.size
    for index in np.random.default_rng(1).integers(0, volume.values.shape, (200, 3)):
        point = (volume.affine @ (*index[::-1], 1))[:3]
        there = np.array(image.TransformPhysicalPointToContinuousIndex(point.tolist()))
        np.testing.assert_allclose(there, there.round(), atol=0.03)
        assert abs(image[there.round().astype(int).tolist()] - volume.values[*index]) <= tolerance

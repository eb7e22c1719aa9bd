"""Brain studies for tests: as DICOM, and with PET simulated on the real XA30 head."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, dcmread
from scipy import ndimage

from sparsepet_clinical import api
from sparsepet_clinical.demo.image_series import write_image_study

SYNTHETIC_DATA = "(0x0008,0x001c)"
"""Newer than Debian's dciodvfy."""


def read_xa30(test_data, scratch):
    """The headers and volumes of the T1, FA and ADC, by kind."""
    zips = [test_data / "mr/siemens-xa30" / f"xa30_{name}.zip" for name in ("t1", "fa", "adc")]
    return {header.kind: (header, api.read_volume(header)) for header in api.scan(zips, scratch).series}


def scan_of(t1, fa):
    """The scanner with this head in it, and the shift that took the head there. None of the plugin is used."""
    coarse = sitk.GetImageFromArray(t1.values)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([25, 25, 15])
    small = sitk.Shrink(coarse, [3] * 3)
    n4.Execute(small, sitk.OtsuThreshold(small, 0, 1))
    flat = t1.values / np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(coarse)))

    grid = api.grid_around(api.positions_mm(t1, np.array(t1.values.shape) / 2), [200, 250, 250], 1.3)
    signal = api.resample(replace(t1, values=flat), grid).values
    anisotropy = api.resample(api.smoothed(fa, 4), grid).values
    deep = ndimage.distance_transform_edt(ndimage.binary_fill_holes(anisotropy > 0), 1.3) > 28
    signal /= np.median(signal[deep & (anisotropy > 0.45)])
    parts, _ = ndimage.label(ndimage.distance_transform_edt((signal > 0.62) & (signal < 1.2), 1.3) > 4)
    brain = ndimage.distance_transform_edt(parts != 1 + np.bincount(parts[deep])[1:].argmax(), 1.3) < 9
    white = (signal > 0.86) & ~(deep & (anisotropy < 0.26) & (signal < 0.95))
    labels = np.select([brain & white, brain & (signal > 0.45), brain, signal > 0.25], [2, 3, 24, 507])

    shift = np.eye(4)
    shift[:3, 3] = -api.positions_mm(grid, np.argwhere(brain).mean(axis=0))
    head = api.moved(replace(grid, values=labels.astype(np.float32)), shift)
    activity = api.fdg_activity(head, np.random.default_rng(0))
    return api.BrainScan(activity, api.attenuation_per_mm(head), 33e6), shift


def write_study(folder, like=None, tracer="FDG", **volumes):
    """Volumes, named by kind, as one DICOM study: that of the file `like`, or a phantom's."""
    identity = dcmread(like, stop_before_pixels=True) if like else Dataset()
    if not like:
        identity.PatientID, identity.StudyInstanceUID = "PHANTOM", "1.2.3"
    identity.PatientWeight = 70
    write_image_study(folder, {api.SeriesKind(kind): volume for kind, volume in volumes.items()}, identity, tracer)
    return folder

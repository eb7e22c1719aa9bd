"""A GE-like site whose raw data lies in a planted way, with its phantom scans and its console's images."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
from scipy import ndimage

from benchmarks.raw_scans import mean_scan
from sparsepet_clinical import api
from sparsepet_clinical.calibration.record import Calibration, Orientation, ScannerIdentity
from tests.support import rdf, stir_phantoms
from tests.support.dicom_files import affine_from, image_slices, pet_slices, save
from tests.support.stir_phantoms import GEOMETRY, INFO, START
from tests.support.whole_body import ct_slices, map_slices

ASSAY = {
    # 6283 ml of 12 kBq/ml at START, when 1 MBq stayed in the syringe.
    "activity": f"{(75.396 + 1) * 2 ** (1800 / INFO.half_life_s):.3f} MBq",
    "activity_time": "10:30+01:00",
    "residual": "1 MBq",
    "residual_time": "10:00 UTC",
    "volume": "6.283 l",
}
DIMENSIONS = {"diameter": "20 cm", "length": "200mm", "wall": "0"}
WAIVER = {"waive_hardware": "The simulated scanner has no table"}
INSERTS = [((50, 20, 18), 17), ((-15, -48, -14), 13), ((-55, 35, 2), 10)]
_SIGNS = {"HFS": (1, 1, -1), "HFP": (-1, -1, -1), "FFS": (-1, 1, 1), "FFP": (1, -1, 1)}


def as_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


@dataclass(frozen=True)
class Site:
    signs: tuple = (-1, 1, -1)
    rotation_deg: float = 5.23
    offset_mm: tuple = (4.0, -7.0, 6.0)
    travel: int = 1

    def to_patient(self, x, y, z, info, landmark_mm=0.0):
        """From the axes of the raw data to (L, P, S), step by step."""
        x, y, z = (sign * each for sign, each in zip(self.signs, (x, y, z), strict=True))
        turned = (x + 1j * y) * np.exp(1j * np.radians(self.rotation_deg))
        on_table = (turned.real, turned.imag, z + self.travel * (info.bed_mm - landmark_mm))
        return [
            sign * (each + shift)
            for sign, each, shift in zip(_SIGNS[info.position], on_table, self.offset_mm, strict=True)
        ]

    def to_raw(self, left, posterior, superior, info, landmark_mm=0.0):
        origin, *units = np.array(self.to_patient(*np.eye(4)[1:], info, landmark_mm)).T
        away = np.stack(np.broadcast_arrays(left, posterior, superior), axis=-1) - origin
        return [away @ (unit - origin) for unit in units]

    def console_grid(self, info, landmark_mm=0.0, n_slices=19, pixel_mm=3.0):
        """The affine and the (L, P, S) of slices about the isocentre."""
        middle_mm = _SIGNS[info.position][2] * self.travel * (info.bed_mm - landmark_mm)
        n = round(400 / pixel_mm)
        axes = [middle_mm + 5.0 * (np.arange(n_slices) - (n_slices - 1) / 2), *[pixel_mm * (np.arange(n) - n // 2)] * 2]
        return affine_from(np.eye(3), (pixel_mm, pixel_mm, 5), [axis[0] for axis in axes[::-1]]), np.ix_(*axes)[::-1]


def info_at(minutes=0, position="HFS", bed_mm=0.0, **fields):
    start = START + timedelta(minutes=minutes)
    return replace(INFO, start=start, position=api.PatientPosition(position), bed_mm=bed_mm, **fields)


def write_raw(folder, scan):
    """As GE's files: a sinogram with its singles, and a norm beside it."""
    folder.mkdir(parents=True)
    singles = rdf.singles_for(scan.crystal_randoms, scan.info)
    rdf.write_sinogram(folder / "SINO0000", scan.geometry, scan.prompts, info=scan.info, singles=singles)
    shape = scan.crystal_randoms.shape
    crystals, geometric = (
        (scan.norm.crystals, scan.norm.geometric(scan.geometry)[0, :16]) if scan.norm else (np.ones(shape), 1.0)
    )
    rdf.write_norm(
        folder / "norm", scan.geometry, crystals, geometric=geometric, acquired=scan.info.start - timedelta(days=1)
    )
    return folder


def body(left, posterior, superior, inserts=INSERTS):
    """The activity and the share of water of a round phantom, 160 mm long, with hot spheres."""

    def share(depth_mm):
        return np.clip(depth_mm / 4 + 0.5, 0, 1)

    water = share(100 - np.hypot(left, posterior)) * share(80 - abs(superior))
    hot = sum(
        share(r - np.sqrt((left - x) ** 2 + (posterior - y) ** 2 + (superior - z) ** 2)) for (x, y, z), r in inserts
    )
    return water + 4 * hot, water


def scan_of(site, info, landmark_mm=0.0, inserts=INSERTS, n_prompts=8e6, geometry=GEOMETRY):
    scanner = geometry.scanner
    grid = api.ImageGrid(72, 4.0, 2 * scanner.n_rings + 13, scanner.ring_pitch_mm / 2)
    activity, water = body(*site.to_patient(*np.ix_(*grid.axes_mm)[::-1], info, landmark_mm), inserts)
    phantom = api.Phantom(grid, activity.astype(np.float32), (api.SOFT_TISSUE * water).astype(np.float32))
    scan, _ = mean_scan(geometry, phantom, n_prompts)
    return replace(scan, prompts=np.random.default_rng(3).poisson(scan.prompts).astype(np.float32), info=info)


def console_image(site, info, landmark_mm=0.0, inserts=INSERTS, n_slices=19):
    """Blurred, with noise of its own."""
    affine, places = site.console_grid(info, landmark_mm, n_slices)
    noisy = body(*places, inserts)[0] * np.random.default_rng(4).gamma(4, 0.25, (n_slices, *[len(places[0].flat)] * 2))
    return api.Volume(
        ndimage.gaussian_filter(2000 * noisy, (0.5, 0.8, 0.8)).astype(np.float32), affine, api.Units.BQ_PER_ML
    )


def write_console(folder, image, info, **attributes):
    when = {"Date": f"{info.start:%Y%m%d}", "Time": f"{info.start:%H%M%S}"}
    times = {of + part: text for of in ("Series", "Acquisition") for part, text in when.items()}
    return save(
        pet_slices(np.rint(image.values), image.affine, PatientPosition=str(info.position), **times | attributes),
        folder,
    )


def write_asymmetric(folder, site, info, inserts=INSERTS):
    """The phantom lies at the isocentre, wherever the table stands."""
    write_raw(folder / "raw", scan_of(site, info, info.bed_mm, inserts))
    image = console_image(site, info, info.bed_mm, inserts)
    write_console(folder / "console", replace(image, affine=site.console_grid(info)[0]), info)


def write_stir_study(folder, name, site, info, layout="full", landmark_mm=0.0, n_slices=19):
    """One of STIR's phantoms as a patient: raw data, and the console's mu-map in the patient's coordinates."""
    write_raw(folder, stir_phantoms.stir_scan(name, layout, info=info, seed=1))
    affine, places = site.console_grid(info, landmark_mm, n_slices)
    mu_map = stir_phantoms.mu_map(name)
    raw = np.broadcast_arrays(*site.to_raw(*places, info, landmark_mm))
    voxels = [(raw[k] - mu_map.affine[k, 3]) / mu_map.affine[k, k] for k in (2, 1, 0)]
    template = map_slices()[0]
    attributes = {key: template[key].value for key in ("SOPClassUID", "Modality", "ImageType")}
    stored = np.rint(1e5 * ndimage.map_coordinates(mu_map.values, voxels, order=1))
    save(image_slices(stored, affine, **attributes), folder / "map")
    return folder


def cylinder_scan(
    centre_mm=(0, 0, 0), slope=0.0, length_mm=200.0, wall_mm=0.0, change=1.0, table_per_mm=0.0, n_prompts=3e7
):
    """A cylinder of 200 mm at START, and the true factor for 12 kBq/ml. `change(x, y, z)` multiplies its activity."""
    grid = api.ImageGrid(100, 3.0, 51, 5.0)
    z, y, x = (axis - mm for axis, mm in zip(np.ix_(*grid.axes_mm), centre_mm[::-1], strict=True))

    def within(margin_mm):
        across = np.clip((100 + margin_mm - np.hypot(y - slope * z, x)) / 3 + 0.5, 0, 1)
        return across * np.clip((length_mm / 2 + margin_mm - abs(z)) / 5 + 0.5, 0, 1)

    activity = 12_000 * within(0) * (change(x, y, z) if callable(change) else change)
    mu = 0.0096 * within(0) + 0.0112 * (within(wall_mm) - within(0))
    mu = mu + table_per_mm * (abs(y + centre_mm[1] - 105) < 6) * (abs(x + centre_mm[0]) < 120)
    scan, scale = mean_scan(GEOMETRY, api.Phantom(grid, activity.astype(np.float32), mu.astype(np.float32)), n_prompts)
    mean_decay = -np.expm1(-np.log(2) * INFO.duration_s / INFO.half_life_s) / (
        np.log(2) * INFO.duration_s / INFO.half_life_s
    )
    counts = np.random.default_rng(5).poisson(scan.prompts).astype(np.float32)
    return replace(scan, prompts=counts, info=info_at()), INFO.duration_s * mean_decay * INFO.branching_fraction / scale


def record_of(sensitivity=None, scanner=None, **orientation):
    """As calibrate would have written it on the day of START, for a site that needs no alignment."""
    usual = {
        "flips": (False, False, False),
        "rotation_deg": 0,
        "offset_mm": (0, 0, 0),
        "travel": 1,
        "axial_origin": "table",
        "beds_mm": (0.0,),
        "scanned": START.date(),
    }
    return Calibration(
        scanner=scanner or ScannerIdentity(model=GEOMETRY.scanner.name, vendor="GE"),
        scanned=START.date(),
        valid_from=START.date() - timedelta(days=100),
        expires=START.date() + timedelta(days=100),
        sensitivity=sensitivity,
        orientation=Orientation(**usual | orientation),
    )


def write_ct(folder, diameter_mm=200.0):
    """The calibration cylinder on another scanner: off centre, far along a table, and with that table under it."""
    affine = affine_from(np.eye(3), (2, 2, 4), (-160, -120, -700))
    z, y, x = np.ix_(4.0 * np.arange(70) - 120, 2.0 * np.arange(160) - 150, 2.0 * np.arange(160) - 172)
    water = np.clip((diameter_mm / 2 - np.hypot(y, x)) / 2 + 0.5, 0, 1) * np.clip((100 - abs(z)) / 4 + 0.5, 0, 1)
    table = (abs(y - 120) < 10) & (abs(x) < 140)
    template = ct_slices()[0]
    attributes = {
        key: template[key].value
        for key in ("SOPClassUID", "Modality", "ImageType", "KVP", "RescaleSlope", "RescaleIntercept")
    }
    return save(
        image_slices(np.rint(1000 * (water + table) + 24), affine, FrameOfReferenceUID="1.2.3.9", **attributes), folder
    )

"""Small scanners and scans, and the public mMR list made whole."""

import re
import shutil
from functools import cache

import numpy as np
import pytest
import torch

from sparsepet_clinical import api

NEEDS_GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]


def small_geometry(span=1, mashing=1, arc_corrected=False, n_rings=12, view_offset_deg=0.0):
    scanner = api.Scanner(
        name="Test ring",
        n_rings=n_rings,
        n_crystals=144,
        inner_radius_mm=200.0,
        ring_pitch_mm=8.0,
        arc_bin_mm=4.0,
        view_offset_deg=view_offset_deg,
        block=(6, 4),
    )
    return api.SinogramGeometry(scanner, api.spanned_segments(span, n_rings - 1), 72 // mashing, 75, arc_corrected)


@cache
def small_expected(geometry, n_prompts=2e7):
    rng = np.random.default_rng(5)
    phantom = api.body_phantom(api.fine_grid(geometry), rng, lesion_diameters_mm=(22,))
    return phantom, api.expected_scan(geometry, phantom, n_prompts, rng)


def small_scan(geometry=None, layout="full", n_prompts=2e7):
    """Poisson counts with full-ring corrections and a recorded layout."""
    geometry = geometry or small_geometry()
    if isinstance(layout, str):
        layout = api.parse_layout(layout, geometry.scanner)
    return api.draw_counts(small_expected(geometry, n_prompts)[1], np.random.default_rng(6), layout)


def blob_image(length_mm=240):
    """An oval body with one hot spot, on the patient's left, at the front and toward the head."""
    image = api.grid_around(0, (300, 240, length_mm), 6.0)
    x, y, z = np.moveaxis(api.positions_mm(image, np.moveaxis(np.indices(image.values.shape), 0, -1)), -1, 0)
    body = (x / 140) ** 2 + (y / 100) ** 2 < 1
    spot = (x - 70) ** 2 + (y + 40) ** 2 + (z - 50) ** 2 < 20**2
    image.values[...] = body * (1 + 9 * spot) * np.random.default_rng(0).uniform(0.9, 1.1, body.shape)
    return image


def edit_header(path, key, value):
    text, n = re.subn(rf"(?im)^([!%]?{re.escape(key)} *:=).*$", lambda m: f"{m[1]} {value}", path.read_text())
    assert n == 1, key
    path.write_text(text)


def mmr_list(test_data, folder, norm=True):
    """The 0.6 s list with a header that agrees with it, and the norm of another scan."""
    folder.mkdir(parents=True)
    source = test_data / "raw" / "mmr-listmode-short"
    shutil.copyfile(source / "small_listmode_file.l", folder / "small_listmode_file.l")
    header = shutil.copyfile(source / "PET_ACQ_small.l.hdr.STIR", folder / "scan.hdr")
    edit_header(header, "total listmode word counts", 254816)
    edit_header(header, "image duration (sec)", 0.613)
    for name in ("norm.n", "norm.n.hdr") * norm:
        shutil.copyfile(test_data / "raw" / "mmr-nema-norm-mumap" / name, folder / name)
    return folder

from dataclasses import replace

import numpy as np
import pytest
from petsird.helpers import generator

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.petsird.cylinder import fit_cylinder
from sparsepet_clinical.raw.petsird.elements import module_types
from sparsepet_clinical.tomography.layout import parse_layout
from sparsepet_clinical.tomography.scanner import DEMO
from tests.support.petsird_files import crystals_of, header, modules, polygon

GE_ROWS = np.arange(9) * 5.31556
GE_BLOCK_MM = 9 * 5.31556 + 2.8
POLYGONS = {
    "Discovery MI": polygon(34, 372.1, 16, 4.03125, GE_ROWS, depth_mm=25, z_mm=np.arange(4) * GE_BLOCK_MM),
    "Signa": polygon(28, 311.8, 16, 4.03125, GE_ROWS, depth_mm=25, z_mm=np.arange(5) * GE_BLOCK_MM),
    "mMR": polygon(56, 328, 8, 32.09 / 8, np.arange(8) * 4.0625, z_mm=np.arange(8) * 32.5),
}


def fitted(*types, name="Test scanner"):
    types = module_types(header(*types).scanner)
    return fit_cylinder(name, types), types


def line_errors_mm(cylinder, types):
    """How far random lines through the central 60 % of the bore move, where they pass closest to the axis."""
    scanner, centres = cylinder.scanner, types[0].centres_mm.reshape(-1, 3)
    true = centres - [0, 0, centres[:, 2].mean()]
    true[:, :2] *= scanner.radius_mm / np.hypot(*centres.T[:2]).mean()
    rings, crystals = cylinder.places[0].reshape(-1, 2).T
    angles = 2 * np.pi * crystals / scanner.n_crystals + np.radians(scanner.view_offset_deg)
    ours = np.c_[scanner.radius_mm * np.sin(angles), -scanner.radius_mm * np.cos(angles), scanner.ring_z_mm[rings]]
    ends = np.random.default_rng(0).integers(len(true), size=(2, 50_000))
    ends = ends[:, np.hypot(*true[ends].mean(axis=0).T[:2]) < 0.6 * scanner.radius_mm]
    along = np.subtract(*ours[ends])
    misses = np.cross(true[ends].mean(axis=0) - ours[ends[0]], along)
    return np.linalg.norm(misses, axis=1) / np.linalg.norm(along, axis=1)


@pytest.mark.parametrize("name", POLYGONS)
def test_real_polygons_keep_their_lines_to_a_fraction_of_the_resolution(name):
    cylinder, types = fitted(POLYGONS[name])
    places, errors = cylinder.places[0].reshape(-1, 2), line_errors_mm(cylinder, types)
    assert len(np.unique(places, axis=0)) == len(places)
    assert np.sqrt(np.mean(errors**2)) < 1
    assert errors.max() < 2
    print(f"{name}: {np.sqrt(np.mean(errors**2)):.2f} mm RMS, {errors.max():.2f} mm at most")


def test_the_mmr_comes_out_as_its_makers_describe_it():
    scanner = fitted(POLYGONS["mMR"])[0].scanner
    assert (scanner.n_rings, scanner.n_crystals, scanner.ring_pitch_mm) == (64, 504, 4.0625)
    assert scanner.radius_mm == pytest.approx(335, abs=0.5)


@pytest.mark.parametrize("layout", ["full", "chessboard:1x1", "block-gaps:4:4", "ring-gaps:2:2", "block-gaps:1:1"])
def test_a_built_in_scanner_is_known_with_crystals_missing(layout):
    present = parse_layout(layout, DEMO).present
    cylinder, _ = fitted(crystals_of(DEMO, present), name=DEMO.name)
    assert cylinder.scanner == DEMO
    assert np.array_equal(cylinder.places[0][:, 0], np.argwhere(present))


def test_a_scanner_with_a_built_in_name_keeps_its_own_size():
    longer = replace(DEMO, n_rings=3, ring_pitch_mm=6.5)
    scanner = fitted(crystals_of(longer, longer.real_crystals), name=DEMO.name)[0].scanner
    assert (scanner.n_rings, scanner.ring_pitch_mm) == (3, 6.5)


def test_layers_in_depth_and_a_second_type_of_module_share_the_cylinder():
    near, far = (polygon(24, 150, 8, 4.5, [0, 4.5], n_layers=2, z_mm=[z]) for z in (0, 18))
    cylinder, _ = fitted(near, far)
    layers = [places.reshape(24, 2, -1, 2) for places in cylinder.places]
    assert all(np.array_equal(each[:, 0], each[:, 1]) for each in layers)
    assert [np.unique(each[..., 0]).tolist() for each in layers] == [[0, 1], [4, 5]]


@pytest.mark.parametrize(
    "types",
    [
        [polygon(2, 150, 40, 4, [0, 4])],
        [polygon(4, 150, 70, 4, [0, 4])],
        [polygon(6, 150, 40, 4, [0, 4])],
        [modules([(0, 300 - 4 * row, 4 * row) for row in range(12)], np.arange(400) / 64, [0] * 400, (4, 20, 4))],
        [generator.get_replicated_module(each) for each in (generator.mtype0_def, generator.mtype1_def)],
    ],
    ids=["two panels", "box", "hexagon", "cone", "the library's example, with an insert"],
)
def test_other_shapes_are_refused(types):
    with pytest.raises(InputError, match="is not cylindrical"):
        fitted(*types)

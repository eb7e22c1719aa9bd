import numpy as np
import pytest

from sparsepet_clinical import api
from tests.support.scans import small_geometry

SCANNER = small_geometry().scanner


@pytest.mark.parametrize(
    ("name", "corner"),
    [
        ("chessboard:1x1", ["10101", "01010", "10101"]),
        ("Chessboard:1x1:ODD ", ["01010", "10101", "01010"]),
        ("chessboard:2x3", ["11100", "11100", "00011"]),
        ("ring-gaps:2:1", ["11111", "11111", "00000"]),
        ("block-gaps:2:2", ["11001", "11001", "11001"]),
    ],
)
def test_named_layouts(name, corner):
    assert ["".join(map(str, row.astype(int))) for row in api.parse_layout(name, SCANNER).present[:3, :5]] == corner


@pytest.mark.parametrize(("span", "mashing"), [(1, 1), (2, 1), (7, 3)])
def test_the_fraction_is_a_count_of_crystal_pairs(span, mashing):
    geometry, rng = small_geometry(span, mashing), np.random.default_rng(span)
    present = rng.random((12, 144)) < 0.6
    fraction = api.Layout("random", present).measured_fraction(geometry)
    for plane, view, index in rng.integers(geometry.shape, size=(200, 3)):
        t = index - 37
        exists = [
            present[r1, (v + t // 2) % 144] and present[r2, (v - (t + 1) // 2 + 72) % 144]
            for r1, r2 in np.argwhere(geometry.plane_of_rings == plane)
            for v in range(view * mashing, (view + 1) * mashing)
        ]
        assert fraction[plane, view, index] == pytest.approx(np.mean(exists))


def test_the_signas_summed_planes_are_half_measured_under_a_chessboard():
    signa = api.GEOMETRIES["signa"]
    fraction = api.parse_layout("chessboard:1x1", signa.scanner).measured_fraction(signa)
    assert set(np.unique(fraction[1:89:2])) == {0, 0.5}
    assert set(np.unique(fraction[0:89:2])) == {0, 1}
    assert fraction.mean() == pytest.approx(0.25, abs=0.001)


def test_arc_corrected_bins_mix_their_neighbours():
    geometry = small_geometry(arc_corrected=True)
    assert (api.parse_layout("full", SCANNER).measured_fraction(geometry) == 1).all()
    fraction = api.parse_layout("chessboard:1x1", SCANNER).measured_fraction(geometry)
    assert fraction.mean() == pytest.approx(0.25, abs=0.01)
    assert ((fraction > 0) & (fraction < 1)).mean() > 0.2


@pytest.mark.parametrize(
    ("separator", "start", "newline"), [(",", "", "\n"), (";", "\ufeff", "\r\n"), ("\t", "# A\n", "\n\n")]
)
def test_mask_files_as_people_save_them(tmp_path, separator, start, newline):
    mask = np.random.default_rng(0).integers(2, size=(12, 144))
    (tmp_path / "mask.csv").write_bytes(
        (start + "".join(separator.join(map(str, row)) + newline for row in mask)).encode()
    )
    np.save(tmp_path / "mask.npy", mask.astype(bool))
    for name in ("mask.csv", "mask.npy"):
        np.testing.assert_array_equal(api.parse_layout(str(tmp_path / name), SCANNER).present, mask)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.ones((144, 12)), "Line 1 of mask.txt has 12 values"),
        (np.ones((11, 144)), r"shape \(11, 144\)"),
        (np.full((12, 144), 0.5), "other than"),
        (np.zeros((12, 144)), "no crystals"),
    ],
)
def test_bad_masks_are_refused(tmp_path, mask, cause):
    np.savetxt(tmp_path / "mask.txt", mask)
    with pytest.raises(api.InputError, match=cause):
        api.parse_layout(str(tmp_path / "mask.txt"), SCANNER)


@pytest.mark.parametrize("text", ["chessboard", "chessboard:0x1", "missing.npy", "", "x" * 5000])
def test_unknown_layouts_list_the_known_ones(text):
    with pytest.raises(api.InputError, match="neither a file nor one of full"):
        api.parse_layout(text, SCANNER)

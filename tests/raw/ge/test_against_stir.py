"""STIR's programs read the same files. The scanner is the Signa cut down to 5 rings, which they accept."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.stir import run_stir
from sparsepet_clinical.raw.ge.norm import read_rdf_norm
from sparsepet_clinical.raw.ge.read import read_rdf
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.stir_sinogram import read_sinogram, write_sinogram
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from sparsepet_clinical.tomography.geometry import SinogramGeometry, spanned_segments
from sparsepet_clinical.tomography.scanner import SIGNA
from tests.support import rdf

GEOMETRY = SinogramGeometry(replace(SIGNA, n_rings=5, block=(1, 4)), spanned_segments(2, 4), 224, 357)
RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(0.05, GEOMETRY.shape)
SINGLES = RNG.integers(50_000, 150_000, (5, 448))


@pytest.fixture
def stir(peers, tmp_path):
    frame = ["number of time frames := 1", "image duration (sec)[1] := 10", "image relative start time (sec)[1] := 0"]
    frame += ["number of radionuclides := 1", "radionuclide name[1] := ^18^Fluorine", "!imaging modality := PT"]
    write_sinogram(tmp_path / "template.hs", GEOMETRY, np.zeros(GEOMETRY.shape, np.float32), frame)

    def run(program, *arguments):
        run_stir(peers, tmp_path, program, *arguments)
        return read_sinogram(read_header(next(tmp_path.glob("stir*.hs"))), GEOMETRY)

    return run


def summed_pairs(values):
    return mean_pair_product(GEOMETRY, values) * GEOMETRY.pairs_per_plane[:, None, None]


def test_a_list_and_its_randoms(stir, tmp_path):
    scan = read_rdf(Payload.whole(rdf.write_list(tmp_path / "list", GEOMETRY, COUNTS, singles=SINGLES)))
    randoms = stir("construct_randoms_from_GEsingles", "stir", "list", "template.hs")
    np.testing.assert_allclose(summed_pairs(scan.crystal_randoms), randoms, 1e-4)
    (tmp_path / "stir.hs").unlink()
    (tmp_path / "bin.par").write_text("""\
lm_to_projdata Parameters :=
input file := list
output filename prefix := stir
template_projdata := template.hs
store delayeds := 0
End :=
""")
    assert np.array_equal(stir("lm_to_projdata", "bin.par"), scan.prompts)
    assert scan.prompts.sum() == COUNTS.sum()


def test_a_sinogram_with_time_of_flight_and_its_randoms(stir, tmp_path):
    path = rdf.write_sinogram(tmp_path / "sinogram", GEOMETRY, COUNTS * 20, singles=SINGLES, n_tof=27)
    scan = read_rdf(Payload.whole(path))
    assert np.array_equal(stir("stir_math", "-s", "stir.hs", "sinogram"), scan.prompts)
    assert scan.prompts.sum() == 20 * COUNTS.sum()
    randoms = stir("construct_randoms_from_GEsingles", "stir", "sinogram")
    np.testing.assert_allclose(summed_pairs(scan.crystal_randoms), randoms, 1e-4)


@pytest.mark.parametrize("shape", [(GEOMETRY.n_planes, 16, 357), (16, 357)])
def test_a_norm(stir, tmp_path, shape):
    rng = np.random.default_rng(1)
    crystals, geometric = rng.uniform(0.5, 1.5, (5, 448)), rng.uniform(0.5, 1.5, shape)
    norm = read_rdf_norm(Payload.whole(rdf.write_norm(tmp_path / "norm", GEOMETRY, crystals, geometric=geometric)))
    (tmp_path / "norm.par").write_text("""\
correct_projdata Parameters :=
input file := template.hs
output filename := stir
use data (1) or set to one (0) := 0
apply (1) or undo (0) correction := 0
Bin Normalisation type := From GE HDF5
Bin Normalisation From GE HDF5 :=
normalisation filename := norm
End Bin Normalisation From GE HDF5 :=
END :=
""")
    ours = summed_pairs(norm.crystals) * norm.geometric(GEOMETRY)
    np.testing.assert_allclose(ours, stir("correct_projdata", "norm.par"), 1e-5)

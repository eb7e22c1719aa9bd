import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.tensor import fit_tensor

DIRECTIONS = np.random.default_rng(0).normal(size=(20, 3))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
DIRECTIONS[0] = 0
B_VALUES = np.array([0.0] + [1000.0] * 19)
FIBRE = 1000 * np.exp(-B_VALUES * (DIRECTIONS**2 @ [1.7e-3, 0.3e-3, 0.3e-3]))


def image(signal):
    return np.tile(signal[:, None, None, None], (1, 2, 3, 4)).astype(np.float32)


def test_a_known_fibre_beside_air_and_a_trace_image():
    signal = image(np.append(FIBRE, 5))
    signal[:, 0, 0, 0] = 0
    fa, md = fit_tensor(signal, np.append(B_VALUES, 1000), np.vstack([DIRECTIONS, np.zeros(3)]))
    assert fa[1] == pytest.approx(1.4 / np.sqrt(1.7**2 + 2 * 0.3**2), rel=1e-5)
    assert md[1] == pytest.approx(2.3e-3 / 3, rel=1e-5)
    assert fa[0, 0, 0] == md[0, 0, 0] == 0


def test_noisy_data_agree_with_dipy():
    signal = np.abs(image(FIBRE) + np.random.default_rng(1).normal(0, 80, (20, 2, 3, 4))).astype(np.float32)
    fa, md = fit_tensor(signal, B_VALUES, DIRECTIONS)
    peer = TensorModel(gradient_table(B_VALUES, bvecs=DIRECTIONS), fit_method="OLS").fit(np.moveaxis(signal, 0, -1))
    np.testing.assert_allclose(fa, peer.fa, atol=1e-4)
    np.testing.assert_allclose(md, peer.md, rtol=1e-4)


@pytest.mark.parametrize("volumes", [[0, 1, 2, 3, 1, 2, 3, 1], list(range(1, 20))], ids=["3 directions", "no b=0"])
def test_data_that_do_not_determine_a_tensor(volumes):
    with pytest.raises(InputError, match="do not determine a tensor"):
        fit_tensor(image(FIBRE[volumes]), B_VALUES[volumes], DIRECTIONS[volumes])

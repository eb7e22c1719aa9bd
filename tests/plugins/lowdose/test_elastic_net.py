import numpy as np
import pytest

from benchmarks.plain_msr import spams_weights
from sparsepet_lowdose.elastic_net import LANES, solve
from sparsepet_lowdose.smallest import keep_smallest


def weights_of(atoms, signal, lambda_1, lambda_2):
    starts = np.arange(len(atoms), dtype=np.int32) * signal.size
    used, weights, _ = solve(
        np.pad(atoms.ravel(), (0, LANES), constant_values=9), starts, signal, lambda_1, lambda_2, 1e-6
    )
    return np.bincount(used, weights, len(atoms))


@pytest.mark.parametrize("seed", range(24))
def test_the_objective_is_within_a_thousandth_of_spams(seed):
    rng = np.random.default_rng(seed)
    n_atoms, length, rank = rng.choice([3, 60, 800]), rng.choice([125, 250]), rng.choice([5, 20, 100])
    lambda_1, lambda_2 = [(0.1, 0.01), (0.01, 0.5)][seed % 2]
    # Like patches, the atoms share a large mean and vary in few directions.
    vectors = 1 + rng.normal(size=(n_atoms + 1, rank)) @ rng.normal(0, 0.2 / np.sqrt(rank), (rank, length))
    signal, *atoms = (vectors + rng.normal(0, 0.02, vectors.shape)).astype(np.float32)
    atoms = np.array(atoms)
    ours, theirs = weights_of(atoms, signal, lambda_1, lambda_2), spams_weights(atoms, signal, lambda_1, lambda_2)
    objectives = [np.sum((signal - w @ atoms) ** 2) + lambda_1 * w.sum() + lambda_2 * w @ w for w in (ours, theirs)]
    assert ours.min() >= 0
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)


def test_equal_atoms_share_the_weight_and_empty_ones_get_none():
    atoms = np.float32([[1] * 5] * 4 + [[0] * 5])
    np.testing.assert_allclose(weights_of(atoms, np.ones(5, np.float32), 0.1, 0.5), [4.95 / 20.5] * 4 + [0], rtol=1e-4)
    assert not weights_of(atoms, np.zeros(5, np.float32), 0.1, 0.5).any()


@pytest.mark.parametrize("n_values", [1, 4, 10**6])
@pytest.mark.parametrize("n_kept", [1, 37, 199])
def test_the_smallest_are_those_of_a_stable_sort(n_values, n_kept):
    costs = np.random.default_rng(n_kept).integers(n_values, size=200).astype(np.float32) / 7
    expected, items = np.sort(np.argsort(costs, kind="stable")[:n_kept]), np.arange(200, dtype=np.int32)
    assert keep_smallest(costs.copy(), items, 200, n_kept) == costs[expected].max()
    np.testing.assert_array_equal(items[:n_kept], expected)

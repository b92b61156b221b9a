import numpy as np
import pytest
from numpy.testing import assert_allclose

from finml_core.stats import linalg

SINGULAR_VALUES = np.r_[10.0, 6.0, 3.0, np.linspace(0.2, 0.1, 157)]


def make_matrix(row_count, column_count):
    """Return U, V and U·diag(SINGULAR_VALUES)·V′."""
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(n, 160)))[0] for n in (row_count, column_count))
    return left, right, left * SINGULAR_VALUES @ right.T


def assert_same_directions(actual, expected, tolerance=1e-9):
    assert_allclose(np.abs(actual.T @ expected), np.eye(expected.shape[1]), atol=tolerance)


@pytest.mark.parametrize("solver", ["full", "subset", "lanczos"])
def test_each_solver_returns_the_top_eigenpairs_in_descending_order(solver):
    _, right, values = make_matrix(200, 160)
    eigenvalues, vectors = linalg.compute_top_eigenpairs(values.T @ values, 3, solver=solver)
    assert_allclose(eigenvalues, [100, 36, 9])
    assert_same_directions(vectors, right[:, :3])


@pytest.mark.parametrize("count", [None, 5])
def test_the_count_is_at_most_the_matrix_size(count):
    assert_allclose(linalg.compute_top_eigenpairs(np.diag([1.0, 3.0]), count)[0], [3, 1])


@pytest.mark.parametrize("shape", [(200, 160), (160, 200)])
def test_approximations_recover_separated_eigenpairs(shape):
    _, right, values = make_matrix(*shape)
    eigenvalues, vectors = linalg.approximate_top_eigenpairs(values, 3)
    assert_allclose(eigenvalues, [100, 36, 9], rtol=1e-6)
    assert_same_directions(vectors, right[:, :3], 1e-4)
    assert linalg.approximate_top_eigenvalue(values.T @ values) == pytest.approx(100, rel=1e-3)


@pytest.mark.parametrize("shape", [(200, 160), (160, 200)])
def test_the_spectrum_has_every_eigenvalue_and_the_top_vectors(shape):
    left, _, values = make_matrix(*shape)
    eigenvalues, vectors = linalg.compute_spectrum(values, 3)
    assert_allclose(eigenvalues, SINGULAR_VALUES**2)
    assert_same_directions(vectors, left[:, :3])


def test_the_spectrum_omits_vectors_with_a_zero_eigenvalue():
    assert linalg.compute_spectrum(np.ones((10, 20)), 3)[1].shape == (10, 1)


@pytest.mark.parametrize("size", [2, 300])
def test_batched_lanczos_finds_the_edge_of_a_noise_spectrum(size):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((4, 900, size), np.float32)
    grams, starts = values.mT @ values, rng.standard_normal((4, size), np.float32)
    actual = linalg.approximate_top_eigenvalues(lambda vectors: np.matvec(grams, vectors), starts)
    assert_allclose(actual, np.linalg.eigvalsh(grams)[:, -1], rtol=0.01)

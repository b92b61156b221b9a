"""Eigendecompositions of symmetric matrices, largest eigenvalue first."""

from collections.abc import Callable
from typing import Literal

import numpy as np

_RANK_TOLERANCE = 1e-13  # relative to the largest eigenvalue
_MIN_LANCZOS_SIZE = 150
_LANCZOS_STEPS = 24  # for an error under 1% even at the edge of a noise spectrum
_OVERSAMPLES = 8


def compute_top_eigenpairs(
    matrix: np.ndarray,
    count: int | None = None,
    *,
    solver: Literal["full", "subset", "lanczos"] = "full",
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the largest eigenvalues of a symmetric matrix, and their eigenvectors.

    Parameters
    ----------
    matrix
        Symmetric, n × n.
    count
        Number of eigenpairs. None returns all n.
    solver
        ``"full"`` decomposes the whole matrix and needs no SciPy. ``"subset"`` is faster for a
        few eigenpairs, and ``"lanczos"`` for a few of a large matrix (nonzero, ``count`` < n).
        The signs of the eigenvectors are arbitrary, and differ between solvers.

    Returns
    -------
    eigenvalues : ndarray
        In descending order. Rounding can make a zero eigenvalue slightly negative.
    eigenvectors : ndarray
        n × ``count``, with columns of unit length.
    """
    size = len(matrix)
    count = size if count is None else min(count, size)
    if solver == "lanczos":
        from scipy.sparse.linalg import eigsh

        start = np.random.default_rng(0).standard_normal(size)
        eigenvalues, eigenvectors = eigsh(matrix, count, v0=start)
    elif solver == "subset":
        from scipy.linalg import eigh

        eigenvalues, eigenvectors = eigh(matrix, subset_by_index=(size - count, size - 1))
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return eigenvalues[::-1][:count], eigenvectors[:, ::-1][:, :count]


def compute_eigenpairs_above(matrix: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Compute the eigenpairs above ``threshold``, in the precision of ``matrix``."""
    from scipy.linalg import eigh

    eigenvalues, eigenvectors = eigh(matrix, subset_by_value=(threshold, np.inf))
    return eigenvalues[::-1], eigenvectors[:, ::-1]


def reduce_precision(values: np.ndarray, max_double_columns: int) -> np.ndarray:
    """Convert standardized ``values`` to float32 if they have over ``max_double_columns``."""
    is_wide = values.shape[1] > max_double_columns
    return values.astype(np.float32, copy=False) if is_wide else values


def compute_gram_matrix(values: np.ndarray) -> np.ndarray:
    """Compute the smaller of X′X and XX′, which have the same nonzero eigenvalues."""
    return values.T @ values if len(values) >= values.shape[1] else values @ values.T


def sum_column_squares(values: np.ndarray) -> np.ndarray:
    """Compute the diagonal of X′X without a temporary of the size of X."""
    return np.einsum("tj,tj->j", values, values)


def approximate_top_eigenvalue(gram: np.ndarray) -> float:
    """Compute the largest eigenvalue of ``gram``, to a relative tolerance of 1e-3 if large."""
    if len(gram) < _MIN_LANCZOS_SIZE or not gram.any():
        return float(np.linalg.eigvalsh(gram)[-1])
    from scipy.sparse.linalg import eigsh

    return float(eigsh(gram, 1, v0=gram.sum(0), tol=1e-3, return_eigenvectors=False)[0])


def approximate_top_eigenvalues(
    multiply: Callable[[np.ndarray], np.ndarray], starts: np.ndarray
) -> np.ndarray:
    """Approximate the largest eigenvalue of several symmetric matrices, by Lanczos iteration.

    ``multiply`` applies each matrix to its row of an array like ``starts``. SciPy's ``eigsh``
    takes one matrix at a time, and so cannot share the products.
    """
    vectors = starts / np.linalg.norm(starts, axis=1, keepdims=True)
    previous, norms = np.zeros_like(vectors), np.zeros((len(vectors), 1), vectors.dtype)
    tridiagonal = np.zeros((len(vectors), _LANCZOS_STEPS + 1, _LANCZOS_STEPS))
    for step in range(_LANCZOS_STEPS):
        residuals = multiply(vectors) - norms * previous
        tridiagonal[:, step, step] = diagonal = np.vecdot(residuals, vectors)
        residuals -= diagonal[:, None] * vectors
        norms = np.linalg.norm(residuals, axis=1, keepdims=True)
        tridiagonal[:, step + 1, step] = norms[:, 0]
        previous, vectors = vectors, residuals / norms.clip(min=1e-20)
    return np.linalg.eigvalsh(tridiagonal[:, :-1])[:, -1]


def approximate_top_eigenpairs(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Approximate the top ``count`` eigenpairs of X′X by two rounds of subspace iteration.

    This is the method of scikit-learn's ``randomized_svd``, which the first page must not import.
    """
    width = values.shape[1]
    # Any basis in general position converges, so the seed is fixed.
    basis = np.random.default_rng(0).standard_normal((width, min(width, count + _OVERSAMPLES)))
    basis = basis.astype(np.result_type(values, np.float32))
    gram = values.T @ values if width <= 8 * count else None

    def apply_gram(vectors: np.ndarray) -> np.ndarray:
        return ((vectors.T @ values.T) @ values).T if gram is None else gram @ vectors

    for _ in range(2):
        basis = np.linalg.qr(apply_gram(basis))[0]
    eigenvalues, rotation = compute_top_eigenpairs(basis.T @ apply_gram(basis), count)
    return eigenvalues.clip(min=0), basis @ rotation


def compute_spectrum(values: np.ndarray, vector_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Compute every eigenvalue of XX′, descending, and its top ``vector_count`` eigenvectors.

    Eigenvectors with a zero eigenvalue are omitted. If X has more rows than columns, only as
    many eigenvalues as columns are returned: the others are zero.
    """
    from scipy.linalg.blas import dsyrk

    is_tall = len(values) > values.shape[1]
    # NumPy and SciPy each bundle a BLAS, whose thread pools contend if calls alternate.
    gram = dsyrk(1.0, values.T, trans=not is_tall, lower=1)
    eigenvalues, eigenvectors = _decompose_tridiagonal(gram, vector_count)
    rank = np.count_nonzero(eigenvalues[:vector_count] > _RANK_TOLERANCE * eigenvalues[0])
    eigenvectors = eigenvectors[:, :rank]
    if is_tall:
        eigenvectors = values @ eigenvectors / np.sqrt(eigenvalues[:rank])
    return np.maximum(eigenvalues, 0), eigenvectors


def _decompose_tridiagonal(lower: np.ndarray, vector_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Compute all eigenvalues and the top eigenvectors from a matrix's lower triangle.

    LAPACK's drivers return either all eigenvectors or only some eigenvalues, so this calls
    their computational routines on one tridiagonal reduction.
    """
    from scipy.linalg import lapack

    size = len(lower)
    if size > 2 * vector_count:
        reflectors, diagonal, off_diagonal, tau, _ = lapack.dsytrd(lower, lower=1, lwork=8 * size)
        eigenvalues, value_status = lapack.dsterf(diagonal, off_diagonal)
        one_block = np.ones(size, np.int32)
        vectors, vector_status = lapack.dstein(
            diagonal, off_diagonal, eigenvalues[-vector_count:], one_block, size * one_block
        )
        if not (value_status or vector_status):
            vectors[1:] = lapack.dormqr(
                "L", "N", reflectors[1:, :-1], tau, vectors[1:], vector_count
            )[0]
            return eigenvalues[::-1], vectors[:, ::-1]
    return compute_top_eigenpairs(lower)

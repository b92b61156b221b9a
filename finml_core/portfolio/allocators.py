"""Allocation methods. Each maps a covariance matrix to weights that sum to 1."""

from dataclasses import dataclass

import numpy as np

from finml_core.errors import InputError
from finml_core.methods import MethodRegistry, MethodSpec
from finml_core.risk.covariance import split_covariance

_RIDGE = 1e-8  # added to the correlation's diagonal, so that a singular matrix has one solution
_INITIAL_SWEEPS = 4
_MAX_NEWTON_STEPS = 200
_NEWTON_TOLERANCE = 1e-8
_MAX_DIRECT_SIZE, _MAX_CG_ITERATIONS = 100, 40
_WORKING_SET_SIZE = 60
_EQUALITY = 5  # DAQP's flag for an equality constraint


@dataclass(frozen=True)
class Constraints:
    """Bounds on each weight. ``max_weight`` applies to its absolute value."""

    long_only: bool = True
    max_weight: float = np.inf


def allocate_equally(covariance: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Give each asset the same weight."""
    return _cap_weights(np.ones(len(covariance)), constraints.max_weight)


def allocate_inverse_volatility(covariance: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Weight each asset by the reciprocal of its volatility."""
    return _cap_weights(np.diag(covariance) ** -0.5, constraints.max_weight)


def allocate_minimum_variance(covariance: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Minimise w′Σw, with DAQP's dual active-set method (Arnström et al. 2022) if bounded."""
    correlation, volatility = _split_covariance(covariance)
    # The unknowns are weights times relative volatilities, which conditions the problem.
    scale, size = volatility / volatility.min(), len(volatility)
    if not constraints.long_only and constraints.max_weight == np.inf:
        weights = np.linalg.solve(correlation, 1 / scale) / scale
        return weights / weights.sum()
    if constraints.max_weight * size <= 1 + 1e-9:
        return np.full(size, 1 / size)
    if not constraints.long_only:
        return _solve_bounded(correlation, scale, constraints)

    # Few assets are held, so solve for a working set and add those that would lower the variance.
    count = max(_WORKING_SET_SIZE, int(2 / constraints.max_weight))
    columns = np.argsort(scale * (correlation @ (1 / scale)))[:count]
    while True:
        weights = np.zeros(size)
        weights[columns] = _solve_bounded(
            correlation[np.ix_(columns, columns)], scale[columns], constraints
        )
        gradient = scale * (correlation @ (weights * scale))
        is_better = gradient < gradient[weights > 0].max()
        is_better[columns] = False
        if not is_better.any():
            return weights
        additions = np.flatnonzero(is_better)
        columns = np.append(columns, additions[gradient[additions].argsort()[:count]])


def _solve_bounded(
    correlation: np.ndarray, scale: np.ndarray, constraints: Constraints
) -> np.ndarray:
    import daqp

    size = len(scale)
    upper = min(constraints.max_weight, 1e20) * scale
    lower = np.zeros(size) if constraints.long_only else -upper
    flags = np.array([0] * size + [_EQUALITY], dtype=np.intc)
    solution, _, status, _ = daqp.solve(
        correlation,
        np.zeros(size),
        1 / scale[None],
        np.append(upper, 1.0),
        np.append(lower, 1.0),
        flags,
        primal_tol=1e-10,
    )
    if status < 1:
        raise InputError(
            f"Minimum variance found no solution (solver status {status}). Choose a longer window "
            "or a shrinkage estimator."
        )
    weights = solution.clip(lower, upper) / scale
    weights[abs(weights) < 1e-9] = 0
    return weights / weights.sum()


def allocate_risk_parity(covariance: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Equalise the contributions to variance, by Spinu's (2013) damped Newton method."""
    correlation, volatility = _split_covariance(covariance)
    exposures = _approximate_parity_exposures(correlation)
    for _ in range(_MAX_NEWTON_STEPS):
        relative_steps = _solve_newton_step(correlation, exposures)
        max_step = abs(relative_steps).max()
        exposures *= 1 - relative_steps / (1 + max_step if max_step > 0.3 else 1)
        # Convergence is quadratic, so the remaining error is the square of this step.
        if max_step**2 < _NEWTON_TOLERANCE:
            break
    return _cap_weights(exposures / volatility, constraints.max_weight)


def _approximate_parity_exposures(correlation: np.ndarray) -> np.ndarray:
    """Start near the solution, by solving each asset's condition given the others' exposures."""
    size = len(correlation)
    exposures = np.full(size, np.sqrt(size / correlation.sum()))
    for _ in range(_INITIAL_SWEEPS):
        half_covariances = (correlation @ exposures - exposures) / 2
        # The geometric mean with the previous value damps the oscillation of parallel updates.
        exposures = np.sqrt(exposures * np.exp(-np.arcsinh(half_covariances)))
        exposures *= np.sqrt(size / (exposures @ correlation @ exposures))
    return exposures


def _solve_newton_step(correlation: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Return the Newton step of x′Cx / 2 − Σ log x, as a share of each of the ``exposures`` x.

    In these units the Hessian is XCX + I. Its eigenvalues are from 1 to about 2 unless assets
    hedge each other, so conjugate gradients need a few products where a factorization needs N³/3.
    """
    size, gradient = len(exposures), exposures * (correlation @ exposures) - 1
    if size > _MAX_DIRECT_SIZE:
        from scipy.sparse.linalg import LinearOperator, cg

        hessian = LinearOperator(
            (size, size), lambda v: exposures * (correlation @ (exposures * v)) + v, dtype=float
        )
        steps, status = cg(hessian, gradient, rtol=1e-4, maxiter=_MAX_CG_ITERATIONS)
        if not status:
            return steps
    return np.linalg.solve(correlation * np.outer(exposures, exposures) + np.eye(size), gradient)


def allocate_hierarchically(covariance: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Bisect the single-linkage order, by inverse cluster variance (López de Prado 2016).

    All clusters of one depth are split at once, with variances from a summed-area table.
    """
    correlation, volatility = _split_covariance(covariance)
    if (size := len(volatility)) == 1:
        return np.ones(1)
    order = _order_by_single_linkage(correlation)
    inverse = 1 / volatility[order]
    areas = np.zeros((size + 1, size + 1))
    areas[1:, 1:] = correlation[order].take(order, axis=1) * inverse
    areas[1:] = areas[1:].cumsum(1) * inverse[:, None]
    areas = areas.cumsum(0)
    precisions = np.append(0, (inverse**2).cumsum())

    def compute_variances(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        sums = areas[stops, stops] - 2 * areas[starts, stops] + areas[starts, starts]
        return (sums / (precisions[stops] - precisions[starts]) ** 2).clip(min=1e-300)

    weights, starts, stops, budgets = np.empty(size), np.array([0]), np.array([size]), np.ones(1)
    while len(starts):
        middles = (starts + stops) // 2
        left, right = compute_variances(starts, middles), compute_variances(middles, stops)
        budgets = np.append(budgets * right, budgets * left) / np.tile(left + right, 2)
        starts, stops = np.append(starts, middles), np.append(middles, stops)
        is_leaf = stops - starts == 1
        weights[order[starts[is_leaf]]] = budgets[is_leaf]
        starts, stops, budgets = starts[~is_leaf], stops[~is_leaf], budgets[~is_leaf]
    return _cap_weights(weights, constraints.max_weight)


def _order_by_single_linkage(correlation: np.ndarray) -> np.ndarray:
    """Return the dendrogram's leaves. ``leaves_list`` takes longer to validate than to cluster."""
    from scipy.cluster.hierarchy import linkage

    # Single linkage depends only on the order of the distances, so they need no square root.
    distances = (1 - correlation[~np.tri(len(correlation), dtype=bool)]).clip(min=0)
    members = [[leaf] for leaf in range(len(correlation))]
    for left, right in linkage(distances, "single")[:, :2].astype(int).tolist():
        members.append(members[left] + members[right])
    return np.array(members[-1])


def _split_covariance(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a positive definite correlation matrix, and the volatilities."""
    correlation, volatility = split_covariance(covariance)
    np.fill_diagonal(correlation, 1 + _RIDGE)
    return correlation, volatility


def _cap_weights(sizes: np.ndarray, max_weight: float) -> np.ndarray:
    """Scale positive ``sizes`` to sum to 1, and share any excess over the cap pro rata."""
    weights = sizes / sizes.sum()
    is_capped = np.zeros(len(sizes), bool)
    while (weights > max_weight + 1e-15).any():
        is_capped |= weights > max_weight
        if is_capped.all():
            return np.full(len(sizes), 1 / len(sizes))
        scale = (1 - max_weight * is_capped.sum()) / sizes[~is_capped].sum()
        weights = np.where(is_capped, max_weight, sizes * scale)
    return weights


ALLOCATIONS = MethodRegistry(
    "methods",
    "Methods",
    MethodSpec("equal", "Equal weights", allocate_equally, "The same capital in each asset."),
    MethodSpec(
        "inverse_volatility",
        "Inverse volatility",
        allocate_inverse_volatility,
        "Less capital in more volatile assets.",
    ),
    MethodSpec(
        "minimum_variance",
        "Minimum variance",
        allocate_minimum_variance,
        "The weights with the lowest forecast variance.",
    ),
    MethodSpec(
        "risk_parity",
        "Risk parity",
        allocate_risk_parity,
        "Each asset contributes the same share of the variance.",
    ),
    MethodSpec(
        "hrp",
        "Hierarchical risk parity",
        allocate_hierarchically,
        "Splits capital between clusters of correlated assets, by inverse variance.",
    ),
)

"""Outlier estimators on a matrix: each is fitted on some rows, and returns a scoring function.

Scores are continuous, larger is more unusual, and they keep increasing outside the training range.
A training row is scored without itself as a neighbour or support vector. scikit-learn's outlier
detectors lack those two properties, so only their building blocks are used.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from finml_core.anomalies.point_in_time import compute_tail_score
from finml_core.anomalies.running_scale import NORMAL_MAD
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter

Scorer = Callable[[np.ndarray], np.ndarray]
MIN_TRAIN_ROWS = 12
_MAX_KD_TREE_DIMENSIONS = 8  # above this, brute force is faster
_MAX_TREE_SAMPLES = 256

NEIGHBOURS = NumberParameter(
    "neighbours", "Neighbours", 10, 2, 50, 1, "How many make a neighbourhood."
)
COMPONENTS = NumberParameter(
    "components", "Components", 3, 1, 20, 1, "At most half of the columns."
)
TREES = NumberParameter("trees", "Trees", 40, 10, 300, 10, "More trees give steadier scores.")
OUTSIDE = NumberParameter(
    "outside", "Share outside", 0.1, 0.02, 0.5, 0.02, "Of the fitted points, beyond the boundary."
)


def fit_zscore(train: np.ndarray) -> Scorer:
    """Score each value by its distance from the column's mean, in standard deviations."""
    centre, scale = np.nanmean(train, 0), np.nanstd(train, 0)
    return _make_deviation_scorer(train, centre, scale)


def fit_robust_zscore(train: np.ndarray) -> Scorer:
    """Score each value by its distance from the column's median, in scaled MADs."""
    (centre,) = _compute_quantiles(train, 0.5)
    scale = _compute_quantiles(abs(train - centre), 0.5)[0] / NORMAL_MAD
    return _make_deviation_scorer(train, centre, scale)


def fit_iqr(train: np.ndarray) -> Scorer:
    """Score by Tukey's fences: k interquartile ranges beyond a quartile is (k + ½) × 1.349."""
    low, high = _compute_quantiles(train, 0.25, 0.75)
    scale = (high - low) / (2 * NORMAL_MAD)
    return _make_deviation_scorer(train, (low + high) / 2, scale)


def fit_pca_residuals(train: np.ndarray, seed: int, components: int) -> Scorer:
    """Score each value by its signed PCA residual. Unlike scikit-learn's PCA, it allows NaN."""
    centre, rank = np.nanmean(train, 0), min(components, train.shape[1] // 2, len(train) // 4)
    if not rank:
        return lambda rows: rows - centre
    from sklearn.utils.extmath import randomized_svd

    basis = randomized_svd(np.nan_to_num(train - centre), rank, n_iter=2, random_state=seed)[2].T
    # Zero-filling shrinks a column's loadings by its share of gaps, so undo that.
    basis = np.linalg.qr(basis / np.isfinite(train).mean(0)[:, None])[0]

    def compute_residuals(rows: np.ndarray) -> np.ndarray:
        centred, has_gap = rows - centre, np.isnan(rows).any(axis=1)
        factors = np.nan_to_num(centred) @ basis
        # Least squares on the columns that a row has.
        gram = (basis.T * np.isfinite(rows[has_gap])[:, None]) @ basis + 1e-3 * np.eye(rank)
        factors[has_gap] = np.linalg.solve(gram, factors[has_gap, :, None])[..., 0]
        return centred - factors @ basis.T

    return compute_residuals


def average_scores(members: Iterable[np.ndarray]) -> np.ndarray:
    """Average the tail scores of ``members`` cell by cell, ignoring NaN."""
    total: Any = 0.0
    present: Any = 0
    for scores in members:
        total, present = total + np.nan_to_num(scores), present + np.isfinite(scores)
    return total / np.where(present > 0, present, np.nan)


def _fit_knn(train: np.ndarray, seed: int, neighbours: int) -> Scorer:
    query_others = _make_leave_one_out_query(train, neighbours)
    return lambda rows: query_others(rows)[0].mean(1)


def _fit_lof(train: np.ndarray, seed: int, neighbours: int) -> Scorer:
    """Fit the local outlier factor (Breunig et al. 2000).

    scikit-learn's gives 10¹⁰ beside duplicate rows, so the reachability distance has a floor.
    """
    query_others = _make_leave_one_out_query(train, neighbours)
    distances, indices = query_others(train)
    radius = distances[:, -1]
    floor = 0.1 * radius.mean() or 1.0

    def compute_reachability(distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.maximum(distances, radius[indices]).mean(1).clip(min=floor)

    density = 1 / compute_reachability(distances, indices)

    def score_rows(rows: np.ndarray) -> np.ndarray:
        distances, indices = query_others(rows)
        return density[indices].mean(1) * compute_reachability(distances, indices)

    return score_rows


def _fit_dbscan(train: np.ndarray, seed: int, neighbours: int, outside: float) -> Scorer:
    """Score by distance to the nearest core point, over ε. Above 1 is DBSCAN's noise."""
    radius = _make_leave_one_out_query(train, neighbours)(train)[0][:, -1]
    epsilon = np.quantile(radius, 1 - outside)
    query = _make_neighbour_query(train[radius <= epsilon], 1)
    return lambda rows: query(rows)[0][:, 0] / (epsilon or 1.0)


def _fit_one_class_svm(train: np.ndarray, seed: int, outside: float) -> Scorer:
    """Score by minus the log kernel sum, which unlike the decision function never saturates."""
    from scipy.spatial.distance import cdist
    from sklearn.svm import OneClassSVM

    gamma = 0.25 / (train.var(0).sum() or 1.0)
    svm = OneClassSVM(gamma=gamma, nu=outside).fit(train)

    def score_rows(rows: np.ndarray) -> np.ndarray:
        exponent = gamma * cdist(rows, svm.support_vectors_, "sqeuclidean")
        # Exclude a support vector's own kernel term, which would hide a training outlier.
        support_rows = np.flatnonzero(exponent.min(1) == 0)
        if exponent.shape[1] > 1:
            exponent[support_rows, exponent[support_rows].argmin(1)] = np.inf
        min_exponent = exponent.min(1)
        return min_exponent - np.log(np.exp(min_exponent[:, None] - exponent) @ svm.dual_coef_[0])

    return score_rows


def _fit_isolation_forest(train: np.ndarray, seed: int, trees: int) -> Scorer:
    """Fit an isolation forest (Liu, Ting and Zhou 2008) from scikit-learn's trees.

    ``IsolationForest`` spends most of its time on validation when refitted on small samples.
    """
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    rng, size = np.random.RandomState(seed), min(_MAX_TREE_SAMPLES, len(train))
    points, score_range_excess, forest = train.astype(np.float32), _fit_range_excess(train), []
    tree_options = {
        "max_features": 1,
        "max_depth": int(np.ceil(np.log2(size))),
        "random_state": rng,
    }
    mean_depth = _compute_average_path_length(np.array(size))
    with config_context(skip_parameter_validation=True):
        for _ in range(trees):
            estimator = ExtraTreeRegressor(**tree_options)
            sample = points[rng.permutation(len(points))[:size]]
            tree = estimator.fit(sample, rng.random(size), check_input=False).tree_
            leaf_depths = _compute_average_path_length(tree.n_node_samples)
            forest.append((tree, tree.compute_node_depths() - 1 + leaf_depths))

    def score_rows(rows: np.ndarray) -> np.ndarray:
        float32_rows = np.ascontiguousarray(rows.clip(-1e30, 1e30), dtype=np.float32)
        depth = sum(depths[tree.apply(float32_rows)] for tree, depths in forest) / trees
        # Trees give equal scores to all values outside the training range, so add the excess.
        return 2 ** (-depth / mean_depth) + 0.1 * np.log1p(score_range_excess(rows))

    return score_rows


def _fit_pca(train: np.ndarray, seed: int, components: int) -> Scorer:
    compute_residuals = fit_pca_residuals(train, seed, components)
    score_range_excess = _fit_range_excess(train)
    return lambda rows: np.linalg.norm(compute_residuals(rows), axis=1) + score_range_excess(rows)


def _fit_consensus(train: np.ndarray, seed: int) -> Scorer:
    keys = ("robust_zscore", "knn", "isolation_forest", "pca")
    members = [
        (score_rows, score_rows(train))
        for score_rows in (ESTIMATORS[key](train, seed) for key in keys)
    ]
    return lambda rows: average_scores(
        compute_tail_score(score_rows(rows), reference) for score_rows, reference in members
    )


def _reduce_to_row_maximum(
    fit: Callable[[np.ndarray], Scorer],
) -> Callable[[np.ndarray, int], Scorer]:
    def fit_rows(train: np.ndarray, seed: int) -> Scorer:
        score_cells = fit(train)
        return lambda rows: score_cells(rows).max(1)

    return fit_rows


def _make_deviation_scorer(train: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> Scorer:
    # A column with one dominant value has a robust scale of zero.
    scale = np.where(scale > 0, scale, np.nanstd(train, 0))
    ones, size = (train == 1).sum(0), len(train)
    # Give a binary column's rarer value the normal z-score of the same tail probability.
    is_binary = ones + (train == 0).sum(0) == size
    if is_binary.any():
        from scipy.special import ndtri

        minority_share = np.minimum(ones, size - ones).clip(min=0.5) / size
        centre = np.where(is_binary, 2 * ones > size, centre)
        scale = np.where(is_binary, -1 / ndtri(minority_share / 2), scale)
    return lambda rows: abs(rows - centre) / np.where(scale > 0, scale, np.inf)


def _compute_quantiles(values: np.ndarray, *probabilities: float) -> np.ndarray:
    """Compute column quantiles, ignoring NaN. ``np.nanquantile`` loops over columns in Python."""
    positions = np.outer(probabilities, np.isfinite(values).sum(0) - 1)
    ordered = np.sort(values, axis=0)
    low, high = (
        np.take_along_axis(ordered, f(positions).astype(int), 0) for f in (np.floor, np.ceil)
    )
    return low + (high - low) * (positions % 1)


def _make_neighbour_query(points: np.ndarray, k: int) -> Callable[[np.ndarray], Any]:
    """Return a function that gives the distances and indices of the ``k`` nearest points."""
    if points.shape[1] > _MAX_KD_TREE_DIMENSIONS:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points).kneighbors
    from scipy.spatial import KDTree

    tree = KDTree(points)
    return lambda rows: tree.query(rows, range(1, k + 1))


def _make_leave_one_out_query(train: np.ndarray, neighbours: int) -> Callable[[np.ndarray], Any]:
    """Return a neighbour query in which a training row is not its own neighbour."""
    query = _make_neighbour_query(train, min(neighbours + 1, len(train) // 2))

    def query_others(rows: np.ndarray) -> list[np.ndarray]:
        neighbour_arrays = query(rows)
        is_train_row = (train[neighbour_arrays[1][:, 0]] == rows).all(axis=1, keepdims=True)
        return [np.where(is_train_row, array[:, 1:], array[:, :-1]) for array in neighbour_arrays]

    return query_others


def _compute_average_path_length(size: np.ndarray) -> np.ndarray:
    """Compute the mean depth at which random splits isolate one of ``size`` points."""
    path_length = 2 * (np.log(np.maximum(size - 1, 1)) + np.euler_gamma - (size - 1) / size)
    return np.where(size > 2, path_length, size - 1)


def _fit_range_excess(train: np.ndarray) -> Scorer:
    """Score by distance outside the columns' 0.5% to 99.5% quantiles."""
    low, high = _compute_quantiles(train, 0.005, 0.995)
    return lambda rows: np.linalg.norm(rows - rows.clip(low, high), axis=1)


ESTIMATORS = MethodRegistry(
    "detector",
    "Detector",
    MethodSpec(
        "knn",
        "Nearest neighbours",
        _fit_knn,
        "Mean distance to the most similar cases.",
        (NEIGHBOURS,),
    ),
    MethodSpec(
        "zscore",
        "Z-score",
        _reduce_to_row_maximum(fit_zscore),
        "Standard deviations from the mean.",
    ),
    MethodSpec(
        "robust_zscore",
        "Robust z-score",
        _reduce_to_row_maximum(fit_robust_zscore),
        "Distance from the median, in a spread that outliers cannot inflate.",
    ),
    MethodSpec(
        "iqr",
        "Interquartile range",
        _reduce_to_row_maximum(fit_iqr),
        "Distance beyond the quartiles.",
    ),
    MethodSpec(
        "lof",
        "Local outlier factor",
        _fit_lof,
        "How much emptier a case's neighbourhood is than those of its neighbours.",
        (NEIGHBOURS,),
    ),
    MethodSpec(
        "dbscan",
        "DBSCAN",
        _fit_dbscan,
        "Distance to the core of the nearest dense cluster.",
        (NEIGHBOURS, OUTSIDE),
    ),
    MethodSpec(
        "one_class_svm",
        "One-class SVM",
        _fit_one_class_svm,
        "How far outside a smooth boundary around the usual cases.",
        (OUTSIDE,),
    ),
    MethodSpec(
        "isolation_forest",
        "Isolation Forest",
        _fit_isolation_forest,
        "How few random splits set a case apart.",
        (TREES,),
    ),
    MethodSpec(
        "pca",
        "PCA reconstruction",
        _fit_pca,
        "What the first principal components fail to rebuild.",
        (COMPONENTS,),
    ),
    MethodSpec(
        "consensus",
        "Consensus",
        _fit_consensus,
        "The mean score of robust z-score, nearest neighbours, Isolation Forest and PCA.",
    ),
)

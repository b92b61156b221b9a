"""k-nearest neighbours, with sample weights, which scikit-learn's regressor does not take."""

from typing import Any

import numpy as np

from finml_core.methods import NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.wrappers import (
    compute_base_rates,
    compute_mean_loss,
    handle_degenerate_target,
    smooth_probabilities,
)

_NEIGHBOR_COUNTS = (3, 6, 12, 25, 50, 100, 200)
_MAX_VALIDATION_ROWS = 600  # for selecting the number of neighbours


def _average_neighbors(dataset: Dataset, neighbor_indices: np.ndarray) -> np.ndarray:
    """Return the weighted mean outcome over each row of ``neighbor_indices``."""
    weights = (
        np.ones(neighbor_indices.shape)
        if dataset.weights is None
        else dataset.weights[neighbor_indices] + 1e-300
    )
    weights /= weights.sum(axis=1, keepdims=True)
    outcomes = dataset.y[neighbor_indices]
    if not dataset.n_classes:
        return (weights * outcomes).sum(axis=1)
    shares = [(weights * (outcomes == code)).sum(axis=1) for code in range(dataset.n_classes)]
    return smooth_probabilities(
        np.column_stack(shares), neighbor_indices.shape[1], compute_base_rates(dataset)
    )


def _build_neighbor_index(dataset: Dataset, count: int) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=count).fit(dataset.x)


def _select_neighbor_count(dataset: Dataset) -> int:
    """Validate every count with one query per fold, for the largest count."""
    counts, remaining_rows = list(_NEIGHBOR_COUNTS), _MAX_VALIDATION_ROWS
    total = np.zeros(len(counts))
    for fold in reversed(dataset.make_inner_splits()):
        counts = [count for count in counts if count <= len(fold.train)]
        if remaining_rows <= 0 or not counts:
            break
        train = dataset.take(fold.train)
        validation = dataset.take(
            np.random.default_rng(dataset.seed).permutation(fold.test)[:remaining_rows]
        )
        neighbor_indices = _build_neighbor_index(train, counts[-1]).kneighbors(
            validation.x, return_distance=False
        )
        for index, count in enumerate(counts):
            total[index] += len(validation) * compute_mean_loss(
                validation, _average_neighbors(train, neighbor_indices[:, :count])
            )
        remaining_rows -= len(validation)
    if not counts or not total.any():
        return round(len(dataset) ** 0.5)
    return counts[total[: len(counts)].argmin()]


@handle_degenerate_target
def _fit_knn(dataset: Dataset, neighbours: int | None) -> FittedEstimator:
    count = min(neighbours or _select_neighbor_count(dataset), len(dataset))
    index = _build_neighbor_index(dataset, count)
    return FittedEstimator(
        index,
        {} if count == neighbours else {"neighbours": count},
        predict_function=lambda new_data: _average_neighbors(
            dataset, index.kneighbors(new_data.x, return_distance=False)
        ),
    ).limit_batch_size()


SPECS = (
    ModelSpec(
        "knn",
        "Nearest neighbours",
        _fit_knn,
        "The average outcome of the training rows whose features are closest.",
        (
            NumberParameter(
                "neighbours", "Neighbours", None, 1, 1000, help="By default it is validated."
            ),
        ),
        grid={"neighbours": (5, 15, 50, 150)},
        max_rows=50_000,
        fit_seconds=0.4,
        time_exponent=1.6,
    ),
)

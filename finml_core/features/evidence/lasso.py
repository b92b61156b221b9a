"""Feature selection by the LASSO and the adaptive LASSO."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.evidence.correlation import (
    SECONDARY_ALPHA,
    FeatureEvidence,
    validate_comparison,
)
from finml_core.features.evidence.redundancy import find_duplicates
from finml_core.features.evidence.sample import demean_outcomes
from finml_core.features.targets import find_outcome_rows
from finml_core.progress import track_progress
from finml_core.stats.inference import estimate_mean_har
from finml_core.stats.splits import make_forward_folds

LASSOS = {"lasso": "LASSO", "adaptive": "Adaptive LASSO"}
# As shares of the smallest penalty that selects nothing.
_PENALTIES = np.geomspace(1, 0.003, 30)
_FIRST_STAGE_RIDGE = 0.05
# Keeps the path unique where one feature is nearly a sum of others.
_STABILIZING_RIDGE = 1e-3
_DUPLICATE_SEARCH_DATES = 50


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    """The result of ``select_features``, with an entry for "lasso" and one for "adaptive".

    Attributes
    ----------
    evidence, comparison
        The features and the comparison that were used.
    weights
        Features × methods: coefficients on standardised ranks, zero if not selected.
    validation
        Penalties × methods: out-of-sample R² of the centred outcome ranks.
    penalty
        By method: the chosen penalty, as a fraction of the smallest that selects nothing.
    p_value
        By method: one-sided, for no correlation between the best forecasts and the outcomes.
    """

    evidence: FeatureEvidence
    comparison: str
    weights: pd.DataFrame
    validation: pd.DataFrame
    penalty: pd.Series
    p_value: pd.Series

    @property
    def selected(self) -> dict[str, tuple[str, ...]]:
        """Each method's selected features, by descending absolute weight."""
        sizes = self.weights.abs()
        return {
            str(method): tuple(size[size > 0].sort_values(ascending=False).index)
            for method, size in sizes.items()
        }


def select_features(
    evidence: FeatureEvidence, *, comparison: str | None = None
) -> FeatureSelection:
    """Regress the outcome's rank on all features' ranks, with a penalty chosen by walk-forward.

    Training outcomes that end after a validation period starts are purged. Nothing is selected
    unless the forecasts are significant; then the one-standard-error rule chooses the penalty.

    Parameters
    ----------
    evidence
        The result of ``check_features``.
    comparison
        "time", "assets" or "within". None is that of the top feature. Across assets, the forecasts
        must also predict mean simple returns.

    Returns
    -------
    FeatureSelection
        Weights fitted on the whole period, and the validation R² of each penalty.
    """
    comparison = validate_comparison(evidence, comparison, "Selecting features")
    sample = evidence.sample
    known_at = find_outcome_rows(sample.market, sample.horizon).iloc[sample.rows].max(axis=1)
    time_index = sample.rows - sample.rows[0]
    first_test = max(time_index[-1] // 5, 3 * sample.horizon, 12)
    folds = make_forward_folds(time_index, known_at.to_numpy() - sample.rows[0], first_test)
    if not folds:
        raise InputError(
            "There are too few dates to validate on later ones. Try a shorter horizon."
        )

    names = [name for name in sample.features if name in evidence.distinct]
    # Dates × assets × features. A missing feature is imputed as 0, the middle rank.
    scores = np.empty((*sample.outcomes.shape, len(names)), np.float32)
    for column, name in enumerate(track_progress(names)):
        scores[..., column] = np.nan_to_num(sample.get_scores(name, comparison))
    # Across assets, a return and its excess over the market have equal ranks, on which LARS fails.
    subsample = scores[:: max(1, len(scores) // _DUPLICATE_SEARCH_DATES)].reshape(-1, len(names))
    duplicates = find_duplicates(pd.DataFrame(subsample, columns=names))
    scores[..., [names.index(name) for name in duplicates]] = 0
    outcomes, centering = sample.get_outcomes(comparison), sample.resolve_comparison(comparison)
    centered = np.nan_to_num(demean_outcomes(outcomes, centering)).astype(np.float32)
    products = np.einsum("dak,da->dk", scores, centered).astype(float)
    # Outcomes × dates × features. The forecasts must correlate with every outcome.
    products = products[None]
    if (excess_returns := sample.get_excess_returns(comparison)) is not None:
        returns = np.nan_to_num(excess_returns).astype(np.float32)
        products = np.stack([products[0], np.einsum("dak,da->dk", scores, returns)])

    fold_products: dict[str, list[np.ndarray]] = {method: [] for method in LASSOS}
    squares = {method: np.zeros(len(_PENALTIES)) for method in LASSOS}
    for fold in track_progress(folds):
        gram = _compute_gram(scores[fold.test])
        for method, path in _fit_paths(scores[fold.train], outcomes[fold.train], centering).items():
            fold_products[method].append(products[:, fold.test] @ path)
            squares[method] += np.einsum("kp,kp->p", path, gram @ path)
    total = sum(float((centered[fold.test] ** 2).sum()) for fold in folds) or np.inf

    weight_scale = np.sqrt(np.diag(_compute_gram(scores)) / (centered**2).sum())
    weights, validation, penalty, p_value = {}, {}, {}, {}
    for method, path in _fit_paths(scores, outcomes, centering).items():
        by_date = np.concatenate(fold_products[method], axis=1)
        gain = 2 * by_date[0] - squares[method] / by_date.shape[1]
        best = int(gain.mean(0).argmax())
        p_value[method] = max(
            estimate_mean_har(series, overlap=sample.overlap).p_above_zero
            for series in by_date[..., best]
        )
        # The level is halved because two methods are tested.
        is_significant = p_value[method] <= SECONDARY_ALPHA / 2
        penalty_index = (
            _apply_one_standard_error_rule(gain, best, sample.overlap) if is_significant else 0
        )
        weights[method], penalty[method] = (
            path[:, penalty_index] * weight_scale,
            _PENALTIES[penalty_index],
        )
        validation[method] = gain.sum(0) / total
    return FeatureSelection(
        evidence=evidence,
        comparison=comparison,
        weights=pd.DataFrame(weights, pd.Index(names, name="feature")),
        validation=pd.DataFrame(validation, pd.Index(_PENALTIES, name="penalty")),
        penalty=pd.Series(penalty),
        p_value=pd.Series(p_value),
    )


def _compute_gram(scores: np.ndarray) -> np.ndarray:
    rows = scores.reshape(-1, scores.shape[-1])
    return (rows.T @ rows).astype(float)


def _fit_paths(scores: np.ndarray, outcomes: np.ndarray, comparison: str) -> dict[str, np.ndarray]:
    """Fit each method's coefficients, features × penalties, on the given dates only."""
    centered = np.nan_to_num(demean_outcomes(outcomes, comparison)).astype(np.float32)
    gram, xty = _compute_gram(scores), np.tensordot(centered, scores, 2).astype(float)
    scale = np.sqrt(np.diag(gram))
    scale[scale < 1e-4] = np.inf
    identity = np.eye(len(xty))
    gram, xty = gram / np.outer(scale, scale) + _STABILIZING_RIDGE * identity, xty / scale
    if not xty.any():
        return {method: np.zeros((len(xty), len(_PENALTIES))) for method in LASSOS}
    # The adaptive LASSO penalises each feature in inverse proportion to a first estimate of it.
    initial = np.abs(np.linalg.solve(gram + _FIRST_STAGE_RIDGE * identity, xty))
    penalty_scales = {"lasso": np.ones(len(xty)), "adaptive": initial / initial.max()}
    return {
        method: compute_lasso_path(
            gram * np.outer(penalty_scale, penalty_scale), xty * penalty_scale
        )
        * (penalty_scale / scale)[:, None]
        for method, penalty_scale in penalty_scales.items()
    }


def compute_lasso_path(gram: np.ndarray, xty: np.ndarray) -> np.ndarray:
    """Coefficients at each penalty, from X′X and X′y. The path is linear between its knots."""
    from sklearn.linear_model import lars_path_gram

    largest = np.abs(xty).max()
    knots, _, coefficients = lars_path_gram(
        xty / largest, gram, n_samples=1, alpha_min=_PENALTIES[-1], method="lasso"
    )
    return largest * np.array([np.interp(-_PENALTIES, -knots, row) for row in coefficients])


def _apply_one_standard_error_rule(gain: np.ndarray, best: int, overlap: int) -> int:
    """Return the index of the largest penalty with a positive gain within one error of ``best``."""
    error = estimate_mean_har(gain[:, best], overlap=overlap).standard_error
    means = gain.mean(0)
    return int(np.argmax((means > 0) & (means >= means[best] - error)))

"""Correlation and covariance of panels with gaps."""

import numpy as np
import pandas as pd

from finml_core.stats.linalg import approximate_top_eigenpairs, reduce_precision, sum_column_squares

_FACTOR_COUNT = 16  # regressors that extend a short history
_MIN_COHORT_OVERLAP = 0.8  # share of the dates of a cohort's longest history
_MAX_COHORTS = 7
_MIN_IMPUTATION_COVERAGE = 0.3  # share of a cohort that must be present to impute the rest of a row
_PRIOR_DATES = 5  # weight of the prior of zero correlation, in observations
_IMPUTATION_ROUNDS = 3
_MIN_SINGLE_VARIANCE_SHARE = 1e-4  # of the sum of squares. Below it, float32 keeps under 3 digits.
_MAX_DOUBLE_COLUMNS = 1500  # wider panels are multiplied in single precision, to about 1e-6


def compute_pairwise_correlation(values: np.ndarray, *, min_overlap: int = 3) -> np.ndarray:
    """Compute the Pearson correlation of each pair of columns over the rows that both have.

    Equals ``DataFrame.corr``, but four matrix products replace its loop over pairs. NaN where a
    pair shares fewer than ``min_overlap`` rows, or one column is constant on them.
    """
    return _correlate_pairs(values, min_overlap, _MAX_DOUBLE_COLUMNS)


def _correlate_pairs(values: np.ndarray, min_overlap: int, max_double_columns: int) -> np.ndarray:
    present = ~np.isnan(values)
    counts = present.sum(0)
    scores, deviations = standardize_columns(values)
    scores = reduce_precision(scores, max_double_columns)
    matrix = scores.T @ scores

    # Only a pair with an incomplete column needs its own means and variances.
    incomplete = np.flatnonzero(counts < len(values))
    mask = present.T[incomplete].astype(scores.dtype)
    overlaps = np.repeat(counts[incomplete, None].astype(scores.dtype), len(counts), axis=1)
    overlaps[:, incomplete] = mask @ mask.T
    overlaps[overlaps < max(min_overlap, 1)] = np.nan
    sums, squares = mask @ scores, mask @ np.square(scores, out=scores)
    variances = squares - sums**2 / overlaps
    # An extreme value outside a pair's rows shifts the mean, and the subtraction then cancels.
    is_reduced = values.shape[1] > max_double_columns
    if is_reduced and (variances < _MIN_SINGLE_VARIANCE_SHARE * squares).any():
        del matrix, scores, mask, overlaps, sums, squares, variances
        return _correlate_pairs(values, min_overlap, values.shape[1])
    variances[variances <= max(1e-12, 100 * np.finfo(scores.dtype).eps) * squares] = np.nan
    scales, correlations = np.sqrt(variances, out=variances), matrix[incomplete]
    sums = sums[:, incomplete]
    correlations[:, incomplete] -= sums * sums.T / overlaps[:, incomplete]
    scales[:, incomplete] *= scales[:, incomplete].T
    correlations /= scales
    matrix[incomplete], matrix[:, incomplete] = correlations, correlations.T

    np.fill_diagonal(matrix, 1.0)
    is_undefined = (deviations == 0) | (counts < min_overlap)
    matrix[is_undefined] = matrix[:, is_undefined] = np.nan
    return matrix.clip(-1, 1, out=matrix).astype(float, copy=False)


def compute_correlation_matrix(returns: pd.DataFrame, *, min_overlap: int = 3) -> pd.DataFrame:
    """Compute the assets × assets correlation, each pair over the dates that both have."""
    matrix = compute_pairwise_correlation(returns.to_numpy(dtype=float), min_overlap=min_overlap)
    return pd.DataFrame(matrix, returns.columns, returns.columns, copy=False)


def compute_valid_correlation(values: np.ndarray) -> np.ndarray:
    """Compute a correlation matrix that is positive semi-definite for any pattern of gaps."""
    return correlate_scores(standardize_columns(values)[0], ~np.isnan(values))


def standardize_columns(
    values: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return scores, and each column's unbiased standard deviation, ignoring NaN.

    Scores are centred, multiplied by the root of their row's weight, zero in gaps, and of unit
    length by column (zero if it is flat).
    """
    present = ~np.isnan(values)
    scores = np.where(present, values, 0.0)
    if weights is None:
        total = squares = present.sum(0).clip(min=1)
        mean = scores.sum(0) / total
    else:
        total, squares = (np.stack([weights, weights**2]) @ present).clip(min=1e-150)
        mean = weights @ scores / total
    scores -= mean.astype(scores.dtype)
    scores *= present
    if weights is not None:
        scores *= np.sqrt(weights)[:, None]
    length = np.sqrt(sum_column_squares(scores))
    length[length <= 1e-13 * np.abs(mean) * np.sqrt(total)] = 0
    scores *= _invert_nonzero(length)
    return scores, length * _invert_nonzero(np.sqrt((total - squares / total).clip(min=0)))


def correlate_scores(
    scores: np.ndarray, present: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute the correlation from the result of ``standardize_columns``, overwriting ``scores``.

    Columns are extended to all dates in cohorts, longest first, each by regression on the leading
    factors of those before it (after Stambaugh, 1997), so a short history never alters a longer
    cohort. The result is a Gram matrix plus a non-negative diagonal, and so needs no repair.
    """
    result_dtype, scores = scores.dtype, reduce_precision(scores, _MAX_DOUBLE_COLUMNS)
    weights = (np.ones(len(scores)) if weights is None else weights).astype(scores.dtype)
    factors = np.empty((len(scores), 0), scores.dtype)
    cohorts = (
        [] if present.all() else _group_cohorts(present, weights, sum_column_squares(scores) > 0)
    )
    for cohort in cohorts:
        block, block_present = scores.T[cohort].T, present.T[cohort].T
        if not block_present.all():
            block = scores[:, cohort] = _extend_scores(block, block_present, weights, factors)
        if cohort is not cohorts[-1]:
            factors = _compute_factors(np.vstack([factors.T, block.T]).T if factors.size else block)
    matrix = scores.T @ scores
    np.fill_diagonal(matrix, 1.0)
    return matrix.clip(-1, 1, out=matrix).astype(result_dtype, copy=False)


def _group_cohorts(
    present: np.ndarray, weights: np.ndarray, has_variance: np.ndarray
) -> list[np.ndarray]:
    """Group columns by their observed dates: complete columns first, then by length."""
    complete = present.all(0)
    cohorts = [np.flatnonzero(complete & has_variance)]
    remaining = np.flatnonzero(~complete & has_variance)
    lengths = np.zeros(len(complete))
    lengths[remaining] = np.einsum("t,tj->j", weights, present[:, remaining])
    while len(remaining):
        longest = remaining[lengths[remaining].argmax()]
        overlap = np.einsum("t,tj->j", weights * present[:, longest], present[:, remaining])
        # A minimum size keeps the count within _MAX_COHORTS when all histories differ.
        min_size = len(remaining) // max(1, _MAX_COHORTS - len(cohorts)) if len(cohorts) > 2 else 1
        is_member = overlap >= min(
            _MIN_COHORT_OVERLAP * overlap.max(), np.sort(overlap)[-max(1, min_size)]
        )
        cohorts.append(remaining[is_member])
        remaining = remaining[~is_member]
    return [cohort for cohort in cohorts if len(cohort)]


def _extend_scores(
    scores: np.ndarray, present: np.ndarray, weights: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Extend a cohort's scores to all dates. A column's length below 1 is specific noise."""
    mask = present.astype(scores.dtype)
    total, squares = np.stack([weights, weights**2]) @ mask
    effective_counts = total**2 / squares
    # Shrink short histories, whose spurious correlations would form a false factor.
    shrinkage = 1 - (1 - total / weights.sum()) * 2 * _PRIOR_DATES / (
        effective_counts + 2 * _PRIOR_DATES
    )
    common, specific = None, np.ones(len(effective_counts))
    if factors.size:
        common, scores = _regress_on_factors(scores, mask, weights, factors, effective_counts)
        specific = (1 - sum_column_squares(common)).clip(min=0)

    sum_squares = sum_column_squares(scores)
    gaps = ~present & (present.mean(1) >= _MIN_IMPUTATION_COVERAGE)[:, None]
    _impute_gaps(scores, gaps)
    # Imputed values have no specific noise, so add its expected sum of squares.
    sum_squares *= 1 + np.einsum("t,tj->j", weights, gaps) / total
    scores *= np.sqrt(
        shrinkage * specific * _invert_nonzero(np.maximum(sum_squares, sum_column_squares(scores)))
    )
    if common is not None:
        scores += common
        scores /= np.sqrt(sum_column_squares(scores).clip(min=1))
    return scores


def _regress_on_factors(
    scores: np.ndarray,
    mask: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge-regress each column on its observed dates; return the fit on all, and residuals."""
    root_weights, factor_count = np.sqrt(weights), factors.shape[1]
    means = mask.T @ (factors * root_weights[:, None]) / (weights @ mask)[:, None]
    gram = np.empty((len(counts), factor_count, factor_count))
    for i, factor in enumerate(factors.T):
        gram[:, i, i:] = gram[:, i:, i] = ((factor * factors.T[i:]) @ mask).T
    gram -= (weights @ mask)[:, None, None] * means[:, :, None] * means[:, None, :]
    cross = scores.T @ factors

    # The ridge prior gives each asset loadings of the size of the longer histories'.
    trace = np.trace(gram, axis1=1, axis2=2).clip(min=1e-30)
    unexplained = np.ones(len(counts))
    for _ in range(2):
        ridge = trace * (unexplained * counts + _PRIOR_DATES) / (counts + _PRIOR_DATES) / counts
        betas = np.linalg.solve(
            gram + ridge[:, None, None] * np.eye(factor_count), cross[..., None]
        )[..., 0]
        fitted = np.einsum("ji,jik,jk->j", betas, gram, betas).clip(min=0)
        unexplained = (1 - 2 * (betas * cross).sum(1) + fitted).clip(min=0)

    betas = betas.astype(scores.dtype)
    common = (betas @ factors.T).T
    residuals = scores - (common - np.outer((betas * means).sum(1), root_weights).T) * mask
    # Rescale so that R² on all dates equals R² on the asset's observed dates.
    common *= np.sqrt(fitted * _invert_nonzero(sum_column_squares(common)))
    return common, residuals


def _impute_gaps(scores: np.ndarray, gaps: np.ndarray) -> None:
    """Impute ``scores[gaps]`` in place from the same row, by probabilistic PCA."""
    width = scores.shape[1]
    if width < 2 or not gaps.any():
        return
    variances, vectors = approximate_top_eigenpairs(scores, _FACTOR_COUNT)
    rank = min(len(variances), max(1, width // 2))
    variances, vectors = variances[:rank], vectors[:, :rank]
    noise = max(sum_column_squares(scores).sum() - variances.sum(), 0) / (width - rank)
    signal = (vectors * (1 - noise * _invert_nonzero(variances)).clip(0, 1)).T
    cells = np.nonzero(gaps.T)
    # Convergence is slower in narrow panels, where one asset is much of a factor.
    for _ in range(_IMPUTATION_ROUNDS * (3 if width < 4 * _FACTOR_COUNT else 1)):
        scores.T[cells] = (signal.T @ (vectors.T @ scores.T))[cells]


def _compute_factors(scores: np.ndarray) -> np.ndarray:
    """Compute the leading principal components, dates × factors, in column-major order."""
    return (approximate_top_eigenpairs(scores, _FACTOR_COUNT)[1].T @ scores.T).T


def _invert_nonzero(values: np.ndarray) -> np.ndarray:
    is_nonzero = values > np.finfo(values.dtype).tiny ** 0.5
    return np.divide(1, values, out=np.zeros_like(values), where=is_nonzero)

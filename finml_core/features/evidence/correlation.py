"""Significance tests of each feature's rank correlation with the target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.compute import FeatureSet
from finml_core.features.evidence.ranks import MIN_ASSETS
from finml_core.features.evidence.redundancy import (
    describe_duplicates,
    find_duplicates,
)
from finml_core.features.evidence.sample import (
    COMPARISON,
    RankSample,
    build_rank_sample,
    demean_outcomes,
)
from finml_core.formatting import format_list
from finml_core.progress import track_progress
from finml_core.stats.inference import (
    ALPHA,
    TTestResult,
    adjust_pvalues_holm,
    estimate_mean_har,
    sample_row_indices,
)
from finml_core.stats.ranks import iter_row_blocks

SECONDARY_ALPHA = ALPHA / 20
"""Significance level of mutual information, and of the LASSO, in each comparison."""

# One-sided level at which mean returns must confirm a rank correlation across assets. Under
# volatility drag several features reach that test at once.
_MEAN_RETURN_LEVEL = 0.0025
_MIN_DEGREES_OF_FREEDOM = 3
_DUPLICATE_SEARCH_CELLS = 5000


@dataclass(frozen=True, eq=False)
class FeatureEvidence:
    """Rank correlations with the target: significant ones by size, then the rest by p-value.

    Attributes
    ----------
    table
        By feature, duplicates included: its first row of ``tests``, with that row's ``comparison``.
    tests
        By distinct feature and comparison: ``correlation``, its 95% interval (``low``, ``high``),
        ``single_p_value``, ``p_value`` (corrected for all rows) and ``significant``. ``rank_only``
        marks a cross-sectional correlation that passes its test but that mean simple returns do not
        confirm; it is not significant.
    duplicates
        Feature → the earlier feature with the same or reversed ranks.
    sample
        The ranked features and outcomes.
    notes
        Omitted features and assets, subsampling and assumptions.
    """

    table: pd.DataFrame
    tests: pd.DataFrame
    duplicates: dict[str, str]
    sample: RankSample
    notes: tuple[str, ...]

    @property
    def features(self) -> FeatureSet:
        return self.sample.features

    @property
    def predictive(self) -> tuple[str, ...]:
        """The significant features, duplicates included."""
        return tuple(self.table.index[self.table["significant"]])

    def is_significant(self, name: str, comparison: str) -> bool:
        """Return whether a feature, or its original, is significant in ``comparison``."""
        return bool(
            self.tests["significant"].get((self.duplicates.get(name, name), comparison), False)
        )

    @property
    def distinct(self) -> tuple[str, ...]:
        """The tested features, without duplicates."""
        return tuple(self.tests.index.unique("feature"))


def check_features(
    features: FeatureSet, target: str = "return", horizon: int | None = None
) -> FeatureEvidence:
    """Test each feature's rank correlation with the target over the next ``horizon`` periods.

    Parameters
    ----------
    features
        The result of ``compute_features``.
    target
        "return", "direction" or "volatility".
    horizon
        In the market's periods. None is about a month.

    Returns
    -------
    FeatureEvidence
        Tests over "time" and, given three assets, across "assets" (the mean of each date's Spearman
        correlation, or rank IC) and "within" each asset net of the market. A persistent difference
        between assets counts only across assets.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(assets=["AAPL", "KO", "XOM"], start="2005")
    >>> features = fm.compute_features(market, names=["volatility_21"])
    >>> fm.check_features(features, "volatility").predictive
    ('volatility_21',)
    """
    sample = build_rank_sample(features, target, horizon)
    by_comparison = {
        comparison: _test_features(sample, comparison)
        for comparison in track_progress(sample.comparisons)
    }
    all_tests = pd.DataFrame.from_dict(
        {
            (name, comparison): rows[feature_index]
            for feature_index, name in enumerate(features)
            for comparison, rows in by_comparison.items()
        },
        orient="index",
    )
    all_tests = all_tests.rename_axis(["feature", "comparison"]).dropna()
    if all_tests.empty:
        raise InputError(
            "No feature varies for long enough to be tested against the "
            f"{sample.target_description}. This data has {features.market.describe()}. Try a "
            "shorter horizon or more history."
        )
    tested = all_tests.index.unique("feature")
    cells = sample_row_indices(sample.outcomes.size, _DUPLICATE_SEARCH_CELLS, seed=0)
    dates, assets = np.unravel_index(cells, sample.outcomes.shape)
    ranks = [x[dates, :, assets] for x in (sample.scores, sample.cross_scores) if x is not None]
    duplicates = find_duplicates(
        pd.DataFrame(np.concatenate(ranks), columns=list(features))[tested]
    )

    tests = all_tests.drop(list(duplicates), level="feature")
    # The correlation tests use the part of ALPHA not spent on mutual information and the LASSO.
    alpha_share = 1 - 2 * len(sample.comparisons) * SECONDARY_ALPHA / ALPHA
    corrected = adjust_pvalues_holm(tests["single_p_value"] / alpha_share)
    all_tests["p_value"] = [
        corrected.get((duplicates.get(name, name), comparison), 1.0)
        for name, comparison in all_tests.index
    ]
    confirming_p_values = (all_tests.pop("mean_p_value") * ALPHA / _MEAN_RETURN_LEVEL).clip(upper=1)
    is_rank_only = (all_tests["p_value"] <= ALPHA) & (confirming_p_values > ALPHA)
    all_tests["p_value"] = np.maximum(all_tests["p_value"], confirming_p_values)
    all_tests["significant"] = all_tests["p_value"] <= ALPHA
    all_tests["rank_only"] = is_rank_only
    tests = all_tests.loc[tests.index]
    effect_sizes = tests["correlation"].abs().where(tests["significant"], 0.0)
    tests = tests.iloc[np.lexsort([tests["single_p_value"], -effect_sizes])]
    best_comparisons = (
        tests.reset_index("comparison")["comparison"].groupby("feature", sort=False).first()
    )
    order = [
        (name, comparison)
        for original, comparison in best_comparisons.items()
        for name in tested
        if duplicates.get(name, name) == original and (name, comparison) in all_tests.index
    ]

    notes = [*sample.notes, *describe_duplicates(features, duplicates)]
    if untested := [features.label(name) for name in features if name not in tested]:
        notes.append(f"Too short or too flat to test at this horizon: {format_list(untested)}.")
    table = all_tests.loc[order].reset_index("comparison")
    return FeatureEvidence(table, tests, duplicates, sample, tuple(notes))


def _test_features(sample: RankSample, comparison: str) -> list[dict[str, float]]:
    """Return each feature's test, with the p-value of the mean return that must confirm it."""
    scores, method = sample.get_all_scores(comparison), sample.resolve_comparison(comparison)
    tests = correlate_ranks(scores, sample.get_outcomes(comparison), method, sample.overlap)
    mean_p_values = [0.0] * len(tests)
    if (excess_returns := sample.get_excess_returns(comparison)) is not None:
        mean_p_values = [
            estimate_mean_har(np.sign(test.mean) * returns, overlap=sample.overlap).p_above_zero
            for test, returns in zip(tests, _weight_returns(scores, excess_returns), strict=True)
        ]
    return [
        summarize_test(test) | {"mean_p_value": p_value}
        for test, p_value in zip(tests, mean_p_values, strict=True)
    ]


def _iter_date_blocks(scores: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield a slice of dates, its scores with 0 for NaN, and 1 where they are not NaN."""
    for rows in iter_row_blocks((len(scores), scores[0].size)):
        block = scores[rows].astype(np.float32)
        is_missing = np.isnan(block)
        block[is_missing] = 0
        yield rows, block, (~is_missing).astype(np.float32)


def _weight_returns(scores: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Return features × dates: the return of a portfolio with weights proportional to the ranks."""
    returns = np.nan_to_num(returns)[..., None].astype(np.float32)
    totals, gross = np.empty((2, *scores.shape[:2]))
    for rows, weights, _ in _iter_date_blocks(scores):
        totals[rows] = (weights @ returns[rows])[..., 0]
        gross[rows] = np.einsum("dfa->df", np.abs(weights))
    return (totals / np.where(gross > 0, gross, np.nan)).T


def correlate_ranks(
    scores: np.ndarray, outcomes: np.ndarray, method: str, overlap: int
) -> list[TTestResult]:
    """Correlate each feature's ranks with the outcome's, from their sums by date.

    Parameters
    ----------
    scores, outcomes
        Dates × features × assets, and dates × assets. ``scores`` is NaN wherever ``outcomes`` is.
    method
        A comparison, as returned by ``RankSample.resolve_comparison``.
    overlap
        Number of dates that one outcome spans.
    """
    y = np.nan_to_num(demean_outcomes(outcomes, method))
    powers = np.stack([np.ones_like(y), y, y * y], axis=-1, dtype=np.float32)
    sums = np.empty((*scores.shape[:2], 6))
    for rows, x, is_known in _iter_date_blocks(scores):
        sums[rows, :, :3] = is_known @ powers[rows]
        sums[rows, :, 3:5] = x @ powers[rows, :, :2]
        sums[rows, :, 5] = np.einsum("dfa,dfa->df", x, x)
    counts, y_sums, y_squares, x_sums, products, x_squares = np.ascontiguousarray(sums.T)
    if method != "time":
        counts[counts < MIN_ASSETS] = np.nan
        products -= x_sums * y_sums / counts
        deviations = x_squares - x_sums**2 / counts
        # What remains of scores that are equal on a date is single-precision rounding error.
        has_variance = deviations > 1e-5 * x_squares
        products, x_squares = products * has_variance, deviations * has_variance
    if method == "assets":
        y_squares -= y_sums**2 / counts
        has_variance = np.minimum(x_squares, y_squares) > 1e-6
        rank_ics = products / np.sqrt(np.where(has_variance, x_squares * y_squares, np.nan))
        return [_test_mean_rank_ic(rank_ic, overlap) for rank_ic in rank_ics]
    return [
        _test_pooled_correlation(feature_sums, overlap)
        for feature_sums in np.stack([counts, products, x_squares, y_squares], axis=1)
    ]


def _test_mean_rank_ic(rank_ic: np.ndarray, overlap: int) -> TTestResult:
    """Test the mean over dates of the correlation across assets (Fama and MacBeth 1973)."""
    test = estimate_mean_har(rank_ic, overlap=overlap)
    # A constant rank IC, such as 1 on every date, has no sampling error to estimate.
    return _require_degrees_of_freedom(replace(test, standard_error=max(test.standard_error, 1e-9)))


def _test_pooled_correlation(sums: np.ndarray, overlap: int) -> TTestResult:
    """Test a correlation over all cells, from its sums on each date.

    Correlated assets then do not count as independent observations, and the standard error allows
    for overlapping outcomes.
    """
    counts, products, x_squares, y_squares = sums[:, sums[0] > 0]
    if min(x_squares.sum(), y_squares.sum()) <= 1e-9 * counts.sum():
        return TTestResult(np.nan, np.nan, np.nan)
    products = products / np.sqrt(x_squares.mean() * y_squares.mean())
    correlation = float(products.mean())
    # Each date's expected contribution is proportional to its number of assets.
    test = estimate_mean_har(products - correlation * counts / counts.mean(), overlap=overlap)
    return _require_degrees_of_freedom(replace(test, mean=correlation))


def _require_degrees_of_freedom(test: TTestResult) -> TTestResult:
    is_enough = test.degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM
    return test if is_enough else replace(test, standard_error=np.nan)


def summarize_test(test: TTestResult) -> dict[str, float]:
    low, high = (test.mean + np.array([-1, 1]) * test.margin).clip(-1, 1)
    return {"correlation": test.mean, "low": low, "high": high, "single_p_value": test.p_value}


def validate_comparison(evidence: FeatureEvidence, comparison: str | None, analysis: str) -> str:
    """Validate ``evidence`` and ``comparison``. None resolves to the top feature's comparison."""
    if not isinstance(evidence, FeatureEvidence):
        raise InputError(
            f"{analysis} needs the result of check_features, and got a {type(evidence).__name__}."
        )
    comparison = COMPARISON.check(comparison) or str(evidence.table["comparison"].iloc[0])
    if comparison == "within" and evidence.sample.market.kind == "levels":
        comparison = "assets"
    if comparison not in evidence.sample.comparisons:
        raise InputError(
            f"comparison={comparison!r} needs three assets with common dates. Use 'time'."
        )
    return comparison

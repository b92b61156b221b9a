"""One feature's rank correlation by horizon, and the mean target by its quintiles."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.evidence.correlation import (
    FeatureEvidence,
    correlate_ranks,
    summarize_test,
    validate_comparison,
)
from finml_core.features.evidence.ranks import (
    rank_cross_outcomes,
    rank_expanding,
    rank_last_axis,
    rank_pooled_outcomes,
)
from finml_core.features.evidence.sample import (
    QUINTILE_COUNT,
    OutcomeSource,
    RankSample,
    assign_quintiles,
    compute_min_periods,
    demean_by_date,
    stack_features,
)
from finml_core.features.targets import future_values
from finml_core.formatting import format_list
from finml_core.progress import track_progress, watch
from finml_core.stats.inference import TTestResult, estimate_mean_har

_HORIZONS = (1, 5, 10, 21, 63, 126, 252)


@dataclass(frozen=True, eq=False)
class FeatureProfile:
    """The result of ``profile_feature``. Its 95% intervals are not corrected for multiple tests.

    Attributes
    ----------
    evidence, name, comparison
        The tests, the feature and the comparison that are profiled.
    decay
        By horizon in periods: ``correlation``, ``low`` and ``high``.
    quintiles
        By quintile, from 1 (lowest) to 5: the target's ``mean``, ``low``, ``high`` and ``count``.
    average
        The mean target over all quintiles.
    standardised
        Whether the target is in each series' standard deviations, as it is for several levels.
    spread
        Across assets, the test of the highest quintile's mean minus the lowest's; otherwise None.
    """

    evidence: FeatureEvidence
    name: str
    comparison: str
    decay: pd.DataFrame
    quintiles: pd.DataFrame
    average: float
    standardised: bool
    spread: TTestResult | None


def profile_feature(
    evidence: FeatureEvidence, name: str, *, comparison: str | None = None
) -> FeatureProfile:
    """A feature's rank correlation by horizon, and the mean target in each of its quintiles.

    Parameters
    ----------
    evidence
        The result of ``check_features``.
    name
        A feature in ``evidence.table``.
    comparison
        "time", "assets" or "within"; None is that of its row in the evidence's table.

    Returns
    -------
    FeatureProfile
        Across assets, quintiles are formed on each date, and their simple returns are averaged by
        date and then over dates; their intervals are those of the difference from the date's
        average. The other comparisons use log returns, "within" less each date's average.
    """
    if comparison is None and isinstance(evidence, FeatureEvidence):
        comparison = evidence.table["comparison"].get(name)
    comparison = validate_comparison(evidence, comparison, "Profiling a feature")
    if name not in evidence.table.index:
        raise InputError(
            f"{name!r} was not tested. Choose from {format_list(evidence.table.index)}."
        )
    sample, market = evidence.sample, evidence.sample.market

    future = future_values(market, sample.target, sample.horizon)
    # Series of levels may have different units, so they are standardised before averaging.
    standardised = (
        market.kind == "levels" and len(market.assets) > 1 and sample.target != "direction"
    )
    if standardised:
        future = (future - future.mean()) / future.std()
    scores = sample.get_scores(name, comparison)
    method = sample.resolve_comparison(comparison)
    values = np.where(np.isnan(scores), np.nan, future.to_numpy()[sample.rows])
    if method != "assets":
        values = demean_by_date(values, comparison)
    elif sample.target == "return":
        values = np.expm1(values)
    elif sample.target == "direction":
        values = np.where(np.isnan(scores), np.nan, (sample.get_outcomes(comparison) + 1) / 2)
    if np.isnan(values).all():
        raise InputError(f"{name!r} never has values for three assets at once. Compare over time.")
    if method == "assets":
        quintiles, average, spread = _sort_into_quintiles(scores, values, sample.overlap)
    else:
        average, spread = float(np.nanmean(values)), None
        quintiles = _compute_pooled_quintiles(scores, values - average, method, sample.overlap)
        quintiles[["mean", "low", "high"]] += average
    decay = _compute_decay(sample, name, comparison)
    return FeatureProfile(
        evidence, name, comparison, decay, quintiles, average, standardised, spread
    )


def _compute_decay(sample: RankSample, name: str, comparison: str) -> pd.DataFrame:
    market, method = sample.market, sample.resolve_comparison(comparison)
    return_counts = sample.return_counts
    source = OutcomeSource(market, sample.target, return_counts)
    selections = {
        horizon: source.select_rows(horizon)
        for horizon in sorted({sample.horizon, *map(market.window, _HORIZONS)})
        if compute_min_periods(horizon) <= return_counts.max()
    }
    all_rows = np.unique(np.concatenate([rows for rows, _ in selections.values()]))
    values = stack_features(replace(sample.features, names=(name,)), all_rows)
    # A rank among earlier values does not depend on the horizon.
    values = values if method == "assets" else rank_expanding(values)
    tests = {}
    for horizon, (rows, stride) in track_progress(selections.items()):
        with watch(None):
            if horizon == sample.horizon:
                outcomes = sample.get_outcomes(comparison)
                scores = sample.get_all_scores(comparison)[:, [sample.features.names.index(name)]]
            else:
                rank_outcomes = rank_cross_outcomes if method == "assets" else rank_pooled_outcomes
                outcomes = rank_outcomes(source.compute_outcomes(horizon, rows), sample.target)
                scores = values[all_rows.searchsorted(rows)]
                np.copyto(scores, np.nan, where=np.isnan(outcomes)[:, None])
                scores = rank_last_axis(scores) if method == "assets" else scores
        (test,) = correlate_ranks(scores, outcomes, method, source.count_overlap(horizon, stride))
        tests[horizon] = summarize_test(test)
    table = pd.DataFrame.from_dict(tests, orient="index").rename_axis("horizon")
    return table[["correlation", "low", "high"]].dropna()


def _sort_into_quintiles(
    scores: np.ndarray, values: np.ndarray, overlap: int
) -> tuple[pd.DataFrame, float, TTestResult]:
    """Equally weighted quintile portfolios, the average asset, and highest less lowest."""
    is_known = np.isfinite(values)
    cells = pd.DataFrame(
        {
            "date": np.nonzero(is_known)[0],
            "quintile": assign_quintiles(scores[is_known], "assets") + 1,
            "value": values[is_known].astype(float),
        }
    )
    portfolios = cells.groupby(["date", "quintile"])["value"].mean().unstack()
    date_means = cells.groupby("date")["value"].mean()
    margins = portfolios.sub(date_means, axis=0).apply(
        lambda excess: estimate_mean_har(excess, overlap=overlap).margin
    )
    means = portfolios.mean()
    table = pd.DataFrame({"mean": means, "low": means - margins, "high": means + margins})
    table["count"] = cells["quintile"].value_counts()
    spread = estimate_mean_har(portfolios.iloc[:, -1] - portfolios.iloc[:, 0], overlap=overlap)
    return table, float(date_means.mean()), spread


def _compute_pooled_quintiles(
    scores: np.ndarray, values: np.ndarray, comparison: str, overlap: int
) -> pd.DataFrame:
    is_known = np.isfinite(values)
    _, dates = np.unique(np.nonzero(is_known)[0], return_inverse=True)
    groups, values = assign_quintiles(scores[is_known], comparison), values[is_known]
    rows = {}
    for group in range(QUINTILE_COUNT):
        is_member = groups == group
        if is_member.any():
            mean = values[is_member].mean()
            by_date = np.bincount(dates, (values - mean) * is_member)
            margin = estimate_mean_har(
                by_date * len(by_date) / is_member.sum(), overlap=overlap
            ).margin
            rows[group + 1] = (mean, mean - margin, mean + margin, is_member.sum())
    columns = ["mean", "low", "high", "count"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("quintile")

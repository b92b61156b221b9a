"""Features and outcomes as ranks, arranged so that on a random walk they are unrelated.

Across assets, both are ranked among the assets of one date, which uses no other date.

Within an asset, a slow feature such as a drawdown is made of the same returns that it is asked to
predict. Ranked or centred over the whole sample, it seems to predict them (Stambaugh's bias), and
with hundreds of assets the bias is many standard errors. So a feature is measured against its past
alone, and an outcome against its future alone. Their product then has mean zero, whatever each
asset's drift.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.returns import select_usable_returns
from finml_core.errors import InputError
from finml_core.features.compute import FeatureSet
from finml_core.features.evidence.ranks import (
    MIN_ASSETS,
    rank_cross_outcomes,
    rank_expanding,
    rank_last_axis,
    rank_pooled_outcomes,
)
from finml_core.features.targets import TARGET, TargetSource, describe_target, resolve_horizon
from finml_core.formatting import format_count
from finml_core.methods import ChoiceParameter

COMPARISON = ChoiceParameter(
    "comparison",
    "Compare",
    None,
    {"time": "Over time", "assets": "Across assets", "within": "Within asset, net of market"},
    "Over time: is a value that is high for an asset followed by a high outcome? "
    "Across assets: do the assets with higher values on a date have higher outcomes? "
    "Within asset, net of market: over time, less what all assets share on the date.",
)
QUINTILE_COUNT = 5
_MIN_HORIZONS = 10
_MIN_DATES = 30
# Limits on dates × assets. Above the first, overlapping dates are subsampled; above the second, any
# dates.
_TARGET_CELLS, _MAX_CELLS = 200_000, 700_000


@dataclass(frozen=True, eq=False)
class RankSample:
    """Ranked features and outcomes on the dates that are tested. Missing cells are NaN.

    Attributes
    ----------
    features, target, horizon
        The arguments of ``check_features``, with ``horizon`` in periods.
    market
        The assets for which the features are computed.
    return_counts
        Number of returns of each asset that is tested.
    rows
        Indices of the tested dates in ``market.dates``.
    overlap
        Number of tested dates that one outcome spans.
    scores
        Dates × features × assets: rank among the asset's earlier values, from −1 to 1.
    outcomes
        Dates × assets: rank (for direction, sign) of the target, from −1 to 1.
    cross_scores, cross_outcomes
        The same, ranked among each date's assets. None for levels, whose units may differ, and for
        fewer than three assets.
    excess_returns
        Dates × assets: simple return minus the date's mean. None for a volatility target, and
        without ``cross_scores``.
    notes
        Dropped assets, subsampling and assumptions.
    """

    features: FeatureSet
    market: Market
    target: str
    horizon: int
    return_counts: pd.Series
    rows: np.ndarray
    overlap: int
    scores: np.ndarray
    outcomes: np.ndarray
    cross_scores: np.ndarray | None
    cross_outcomes: np.ndarray | None
    excess_returns: np.ndarray | None
    notes: tuple[str, ...]

    @property
    def target_description(self) -> str:
        return describe_target(self.market, self.target, self.horizon)

    @property
    def comparisons(self) -> tuple[str, ...]:
        has_cross_section = np.isfinite(self.outcomes).sum(1) >= MIN_ASSETS
        is_wide = has_cross_section.sum() >= _MIN_HORIZONS * self.overlap
        if not is_wide:
            return ("time",)
        return ("time", "assets") if self.cross_scores is None else ("time", "assets", "within")

    def resolve_comparison(self, comparison: str) -> str:
        """The method behind a comparison: levels are compared across series by "within"."""
        return "within" if comparison == "assets" and self.cross_scores is None else comparison

    def get_all_scores(self, comparison: str) -> np.ndarray:
        """Return the features' ranks, dates × features × assets, not centred by date."""
        if comparison == "assets" and self.cross_scores is not None:
            return self.cross_scores
        return self.scores

    def get_scores(self, name: str, comparison: str) -> np.ndarray:
        """Return one feature's ranks, dates × assets, centred for ``comparison``."""
        scores = self.get_all_scores(comparison)[:, self.features.names.index(name)]
        method = self.resolve_comparison(comparison)
        scores = scores.astype(np.float32)
        return scores if method == "assets" else demean_by_date(scores, method)

    def get_outcomes(self, comparison: str) -> np.ndarray:
        """Return the outcome's ranks, dates × assets, before ``demean_outcomes`` centres them."""
        if comparison == "assets" and self.cross_outcomes is not None:
            return self.cross_outcomes
        return self.outcomes

    def get_excess_returns(self, comparison: str) -> np.ndarray | None:
        """The returns whose mean must confirm a link between ranks, if the comparison needs it.

        At equal expected returns, a volatile asset has the lower median return (volatility drag),
        so across assets a rank correlation can be due to skewness alone.
        """
        return self.excess_returns if comparison == "assets" else None


def build_rank_sample(features: FeatureSet, target: str, horizon: int | None) -> RankSample:
    """Rank every feature and the target."""
    market = get_feature_market(features, "Testing features")
    target, horizon = TARGET.check(target), resolve_horizon(market, horizon)
    try:
        returns, notes = select_usable_returns(
            market,
            f"Testing features {format_count(horizon, market.period)} ahead",
            min_periods=compute_min_periods(horizon),
        )
    except InputError as error:
        can_shorten = horizon > 1 and len(market.dates) > compute_min_periods(1)
        raise InputError(f"{error}{' Try a shorter horizon.' if can_shorten else ''}") from None

    return_counts = returns.count()
    source = OutcomeSource(market, target, return_counts)
    rows, stride = source.select_rows(horizon)
    future = source.compute_outcomes(horizon, rows)
    outcomes = rank_pooled_outcomes(future, target)
    future[np.isnan(outcomes)] = np.nan
    values = stack_features(features, rows)
    np.copyto(values, np.nan, where=np.isnan(outcomes)[:, None])

    cross_scores = cross_outcomes = excess_returns = None
    is_wide = len(market.assets) >= MIN_ASSETS
    if is_wide and market.kind == "levels":
        notes.append(
            "Series of levels may differ in units, so across assets each is first measured "
            "against its own history. Lasting differences between them do not count."
        )
    elif is_wide:
        cross_scores = rank_last_axis(values).astype(np.float16)
        cross_outcomes = rank_cross_outcomes(future, target)
        if target != "volatility":
            excess_returns = demean_by_date(np.expm1(future), "assets")

    if stride > 1:
        notes.append(f"The tests of features use one date in {stride}, for speed.")
    if target == "direction":
        notes.append(
            "In the tests of features, “up” means above the asset's usual return or, across "
            "assets, above the date's median. Otherwise drift alone would let volatility predict "
            "direction."
        )
    return RankSample(
        features=features,
        market=market,
        target=target,
        horizon=horizon,
        return_counts=return_counts,
        rows=rows,
        overlap=source.count_overlap(horizon, stride),
        scores=rank_expanding(values).astype(np.float16),
        outcomes=outcomes,
        cross_scores=cross_scores,
        cross_outcomes=cross_outcomes,
        excess_returns=excess_returns,
        notes=tuple(notes),
    )


class OutcomeSource:
    """The dates to test, and their outcomes, at any horizon.

    ``return_counts`` is the number of returns of each asset that may be tested.
    """

    def __init__(self, market: Market, target: str, return_counts: pd.Series) -> None:
        # With drift, low volatility makes a rise likelier, so direction is relative to the mean.
        self._targets = TargetSource(market, "return" if target == "direction" else target)
        self._return_counts = return_counts.reindex(market.assets, fill_value=0).to_numpy()
        # Above 1 for stocks in a seven-day calendar.
        self._rows_per_period = market.periods_per_year / market.calendars.periods_per_year

    def _find_usable_assets(self, horizon: int) -> np.ndarray:
        return self._return_counts >= compute_min_periods(horizon)

    def select_rows(self, horizon: int) -> tuple[np.ndarray, int]:
        """Return the indices of the dates to test, and the stride between them."""
        is_usable = self._find_usable_assets(horizon)
        rows = np.flatnonzero((self._targets.find_known_cells(horizon) & is_usable).any(axis=1))
        cell_count = len(rows) * len(is_usable)
        overlap_stride = min(horizon // 4, math.ceil(cell_count / _TARGET_CELLS))
        stride = max(overlap_stride, math.ceil(cell_count / _MAX_CELLS), 1)
        # A multiple of five or seven would land on the same weekday every time.
        while math.gcd(stride, 35) > 1:
            stride += 1
        return rows[::stride], stride

    def compute_outcomes(self, horizon: int, rows: np.ndarray) -> np.ndarray:
        """Return dates × assets at ``rows``, with NaN for assets that are too short."""
        outcomes = self._targets.compute_target(horizon, rows)
        outcomes[:, ~self._find_usable_assets(horizon)] = np.nan
        return outcomes

    def count_overlap(self, horizon: int, stride: int) -> int:
        """Return the number of tested dates that one outcome spans."""
        weights = self._return_counts * self._find_usable_assets(horizon)
        row_count = horizon * np.average(self._rows_per_period, weights=weights)
        return math.ceil(row_count / stride - 1e-9)


def get_feature_market(features: FeatureSet, analysis: str) -> Market:
    """Validate ``features``, and return its market restricted to its assets."""
    if not isinstance(features, FeatureSet):
        raise InputError(
            f"{analysis} needs the result of compute_features, and got a {type(features).__name__}."
        )
    if not len(features):
        raise InputError(f"{analysis} needs at least one feature, and got none.")
    market = features.market
    return market.replace(frame=market.frame[list(features.assets)]) if features.assets else market


def compute_min_periods(horizon: int) -> int:
    """Return the shortest history that leaves a test at ``horizon`` enough degrees of freedom."""
    return max(_MIN_HORIZONS * horizon, _MIN_DATES) + horizon


def stack_features(features: FeatureSet, rows: np.ndarray) -> np.ndarray:
    """Return dates × features × assets at the ascending ``rows``."""
    n_assets = len(features.assets or features.market.assets)
    values = np.empty((len(rows), len(features), n_assets), np.float32)
    with np.errstate(over="ignore"):
        for feature_index, frame in enumerate(features.iter_frames(rows)):
            values[:, feature_index] = frame.to_numpy()
    return values


def demean_outcomes(outcomes: np.ndarray, comparison: str) -> np.ndarray:
    """Centre outcomes for a comparison, as returned by ``RankSample.resolve_comparison``.

    Within an asset the centre is its mean from that date on, which is independent of the feature.
    """
    if comparison == "assets":
        return demean_by_date(outcomes, comparison)
    is_observed = np.isfinite(outcomes)
    future_sums = np.where(is_observed, outcomes, 0.0)[::-1].cumsum(0)[::-1]
    return demean_by_date(
        outcomes - future_sums / is_observed[::-1].cumsum(0)[::-1].clip(min=1), comparison
    )


def demean_by_date(values: np.ndarray, comparison: str) -> np.ndarray:
    """Subtract each date's mean from dates × assets, unless ``comparison`` is "time"."""
    if comparison == "time":
        return values
    is_observed = np.isfinite(values)
    counts = is_observed.sum(1, keepdims=True).astype(values.dtype)
    total = np.where(is_observed, values, 0).sum(1, keepdims=True)
    return values - total / np.where(counts >= MIN_ASSETS, counts, np.nan)


def assign_quintiles(scores: np.ndarray, comparison: str) -> np.ndarray:
    """Return the quintile, from 0 to 4, of each of ``scores``, which must not contain NaN."""
    shares = np.arange(1, QUINTILE_COUNT) / QUINTILE_COUNT
    # Over time the cuts are fixed, because sample quantiles would use later dates.
    cuts = np.quantile(scores, shares) if comparison == "within" else 2 * shares - 1
    return np.sum([scores > cut for cut in cuts], axis=0)

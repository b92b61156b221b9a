"""Backtest a portfolio of one asset per cluster against random portfolios."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters, partition_space
from finml_core.clustering.profiles import get_clustered_market, sort_by_centrality
from finml_core.clustering.representation import RepresentationOptions, embed_assets
from finml_core.clustering.space import MetricSpace
from finml_core.data.market import Market
from finml_core.data.returns import compute_annual_volatility, mask_long_gaps
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.methods import ChoiceParameter
from finml_core.progress import track_progress
from finml_core.stats.inference import MonteCarloTest

PICK = ChoiceParameter(
    "pick",
    "From each cluster, take",
    "central",
    {"central": "Most typical", "calm": "Least volatile"},
)
_DRAW_COUNT = 499
_MAX_HOLDING_PERIODS = 5
MIN_RETURNS = 20  # to fit a clustering or estimate a volatility
_MAX_STALE_ROWS = 5  # rows without a value, after which an asset cannot be bought


@dataclass(frozen=True, eq=False)
class DiversificationBacktest:
    """Out-of-sample risk of equal-weight portfolios, averaged over the holding periods.

    Attributes
    ----------
    picks
        By cluster, the asset selected on the whole period.
    rounds
        By first date of each holding period: ``until``, ``volatility``, ``random`` (the median
        volatility of random portfolios), ``kept`` (the volatility ratio) and ``picks``.
    volatility
        Annual volatility of the selected assets' portfolio.
    volatility_ratio
        That volatility over the mean of its members'. Selecting low-volatility members does not
        lower it.
    random
        By draw, ``volatility`` and ``kept`` of as many assets selected at random.
    random_members
        The same for one random member of each cluster.
    notes
        Holding periods that were skipped, and why.
    """

    picks: pd.Series
    rounds: pd.DataFrame
    volatility: float
    volatility_ratio: float
    random: pd.DataFrame
    random_members: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def volatility_test(self) -> MonteCarloTest:
        """Test that ``volatility`` is lower than that of random portfolios."""
        return MonteCarloTest(-self.volatility, -self.random["volatility"].to_numpy())

    @property
    def ratio_test(self) -> MonteCarloTest:
        """Test that ``volatility_ratio`` is lower than that of random portfolios."""
        return MonteCarloTest(-self.volatility_ratio, -self.random["kept"].to_numpy())


def diversify(
    clusters: Clusters, *, pick: str = "central", seed: int = 0
) -> DiversificationBacktest:
    """Hold one asset per cluster through the second half of the dates, against random picks.

    That half is split into up to five holding periods. Before each, the clustering is refitted on
    the earlier dates only.

    Parameters
    ----------
    clusters
        From ``cluster_assets``, on prices or returns.
    pick
        "central" (the member nearest to its cluster's centre) or "calm" (the member with the lowest
        volatility so far).
    seed
        Seed of the random portfolios.

    Returns
    -------
    DiversificationBacktest
        Annual volatilities of the picks and of 499 random portfolios.
    """
    market, pick = get_clustered_market(clusters, "A diversified pick"), PICK.check(pick)
    if market.kind == "levels":
        raise InputError("A diversified pick needs prices or returns. Levels cannot be held.")
    dates, half = market.dates, len(market.dates) // 2
    if half <= MIN_RETURNS:
        raise InputError(
            f"A diversified pick needs {format_count(2 * MIN_RETURNS + 2, market.period)}: half "
            f"to choose on and half to judge on. This data has {market.describe()}."
        )
    n_rounds = int(np.clip(half // market.window(252, least=MIN_RETURNS), 1, _MAX_HOLDING_PERIODS))
    # Each draw ranks the assets once for all periods. The picks persist too, so redrawing would
    # understate the variance of the null distribution.
    priorities = np.random.default_rng(seed).random((_DRAW_COUNT, len(market.assets)))
    returns = mask_long_gaps(market.returns(), market)
    declared_frequency = market.periods_per_year if market.calendars.is_declared.any() else None
    representation = clusters.representation or RepresentationOptions()
    rounds, results, notes = {}, [], []
    for test_rows in track_progress(np.array_split(np.arange(half, len(dates)), n_rounds)):
        try:
            training_market = market.select(end=dates[test_rows[0] - 1])
            space = embed_assets(training_market, representation)
            labels = partition_space(space, clusters.options).labels
            ranked_labels = _rank_trading_assets(training_market, space, labels)
            picks = _pick_one_per_cluster(training_market, ranked_labels, pick)
            test_returns = returns.iloc[test_rows][ranked_labels.index]
            holdings = _build_holdings(
                ranked_labels, picks, priorities[:, market.assets.get_indexer(ranked_labels.index)]
            )
            risk = _measure_portfolio_risk(test_returns, holdings, declared_frequency)
        except InputError as error:
            notes.append(f"No pick on {dates[test_rows[0]]:%Y-%m-%d}. {error}")
            continue
        results.append(risk)
        rounds[dates[test_rows[0]]] = {
            "until": dates[test_rows[-1]],
            "volatility": risk["volatility"].iloc[0],
            "random": risk["volatility"].iloc[1 : _DRAW_COUNT + 1].median(),
            "kept": risk["kept"].iloc[0],
            "picks": picks.tolist(),
        }
    if not results:
        raise InputError(notes[-1])
    mean = pd.concat(results).groupby(level=0).mean()
    current_labels = _rank_trading_assets(market, clusters.space, clusters.labels.to_numpy())
    return DiversificationBacktest(
        _pick_one_per_cluster(market, current_labels, pick),
        pd.DataFrame.from_dict(rounds, orient="index").rename_axis("from"),
        float(mean["volatility"].iloc[0]),
        float(mean["kept"].iloc[0]),
        mean.iloc[1 : _DRAW_COUNT + 1].dropna().reset_index(drop=True),
        mean.iloc[_DRAW_COUNT + 1 :].dropna().reset_index(drop=True),
        tuple(notes),
    )


def _rank_trading_assets(market: Market, space: MetricSpace, labels: np.ndarray) -> pd.Series:
    """Sort by centrality the assets with a value in the last ``_MAX_STALE_ROWS`` rows."""
    ranked_labels = sort_by_centrality(space, labels)
    return ranked_labels[market.frame.iloc[-_MAX_STALE_ROWS:].notna().any()[ranked_labels.index]]


def _pick_one_per_cluster(market: Market, ranked_labels: pd.Series, pick: str) -> pd.Series:
    if pick == "calm":
        volatility = compute_annual_volatility(market)
        ranked_labels = ranked_labels[
            volatility[ranked_labels.index].sort_values(kind="stable").index
        ]
    first_members = ranked_labels[ranked_labels > 0].drop_duplicates().sort_values()
    return pd.Series(first_members.index, pd.Index(first_members, name="cluster"), name="asset")


def _build_holdings(
    ranked_labels: pd.Series, picks: pd.Series, priorities: np.ndarray
) -> np.ndarray:
    """Return a 0/1 matrix of portfolios × assets: the picks, random assets, random members."""
    if not 2 <= len(picks) < len(ranked_labels):
        raise InputError(
            f"The earlier dates give {format_count(len(picks), 'cluster')} of "
            f"{format_count(len(ranked_labels), 'asset')}. A comparison needs at least 2, and "
            "fewer than assets."
        )
    random, members = np.zeros_like(priorities), np.zeros_like(priorities)
    draws = np.arange(len(priorities))
    random[draws[:, None], priorities.argsort(1)[:, : len(picks)]] = 1
    for cluster in picks.index:
        member_indices = np.flatnonzero(ranked_labels == cluster)
        members[draws, member_indices[priorities[:, member_indices].argmax(1)]] = 1
    return np.vstack([ranked_labels.index.isin(picks), random, members])


def _measure_portfolio_risk(
    returns: pd.DataFrame, holdings: np.ndarray, periods_per_year: float | None
) -> pd.DataFrame:
    """Return each portfolio's annual volatility, and its ratio to the mean of its members'.

    An asset is held while its exchange is closed, and its weight goes to the others once it
    delists. A portfolio has a return only on the dates on which one of its members has.
    """
    # Few assets give few distinct portfolios.
    _, first_rows, codes = np.unique(
        np.packbits(holdings > 0, axis=1), axis=0, return_index=True, return_inverse=True
    )
    holdings = holdings[first_rows]
    has_return = returns.notna()
    is_listed = has_return[::-1].cummax()[::-1]
    sums, listed_counts, return_counts = (
        pd.DataFrame((holdings @ frame.to_numpy(float).T).T, returns.index, copy=False)
        for frame in (returns.fillna(0), is_listed, has_return)
    )
    volatility = _annualize_columns(sums / listed_counts.where(return_counts > 0), periods_per_year)
    members = _annualize_columns(returns, periods_per_year)
    member_means = pd.Series(holdings @ np.nan_to_num(members)) / (holdings @ np.isfinite(members))
    risk = pd.DataFrame({"volatility": volatility, "kept": volatility / member_means})
    risk = risk.take(codes).reset_index(drop=True)
    if risk.iloc[0].hasnans:
        raise InputError("The picks do not move after that date. End the date range earlier.")
    return risk


def _annualize_columns(returns: pd.DataFrame, periods_per_year: float | None) -> np.ndarray:
    """Return each column's annual volatility on its own calendar. NaN without two returns."""
    is_usable = (returns.count() > 1).to_numpy()
    volatility = np.full(len(is_usable), np.nan)
    if is_usable.any():
        market = Market(
            returns.loc[:, is_usable], "returns", periods_per_year=periods_per_year, factors=()
        )
        volatility[is_usable] = compute_annual_volatility(market, is_complete=True)
    return volatility

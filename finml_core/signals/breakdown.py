"""Break a signal's result down by horizon, cost, year, sector and asset."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from finml_core.progress import track_progress
from finml_core.signals.result import SignalEvaluation, require_evaluation
from finml_core.signals.sample import (
    MAX_SAMPLED_CELLS,
    choose_stride,
    compute_forward_returns,
    encode_sectors,
    find_outcome_rows,
)
from finml_core.signals.sorting import sort_assets
from finml_core.stats.inference import adjust_pvalues_holm, estimate_mean_har
from finml_core.stats.ranks import compute_rank_ic, iter_row_blocks
from finml_core.stats.regression import tabulate_tests

_DECAY_TRADING_DAYS = (1, 5, 10, 21, 63, 126, 252)
_MIN_HORIZONS_IN_SAMPLE = 6
_DECAY_THINNING = 6  # the decay's many spans share the budget of sampled cells
_COSTS_BPS = (0, 5, 10, 20, 50, 100)


def compute_ic_decay(evaluation: SignalEvaluation) -> pd.DataFrame:
    """Compute the mean rank IC over longer horizons, and after longer delays.

    Parameters
    ----------
    evaluation
        The result of ``evaluate_signal``.

    Returns
    -------
    pandas.DataFrame
        ``rank_ic`` with its test and 95% interval, by ``measure`` and ``periods``. For "horizon",
        the return is over the next ``periods``. For "delay", it is over the evaluation's horizon,
        and starts ``periods`` later. A large panel is sampled on evenly spaced dates.
    """
    sample, horizon = require_evaluation(evaluation, "compute_ic_decay").sample, evaluation.horizon
    row_count, asset_count = sample.scores.shape
    windows = {sample.market.get_asset_window(days) for days in _DECAY_TRADING_DAYS}
    lengths = sorted({horizon} | {n for n in windows if _MIN_HORIZONS_IN_SAMPLE * n <= row_count})
    spans = {("horizon", n): (0, n) for n in lengths} | {
        ("delay", n): (n, horizon) for n in [0, *lengths] if n + horizon < row_count
    }
    # The evaluation's own span has been tested on every date.
    tests, values = {(0, horizon): evaluation.rank_ic_test}, sample.compute_values()
    values = np.ascontiguousarray(values)  # every span gathers rows
    spans_by_stride = defaultdict(list)
    for span in sorted(set(spans.values()) - set(tests)):
        # Returns that start a quarter of their length apart are nearly the same.
        max_stride = max(span[1] // 4, math.ceil(sample.scores.size / MAX_SAMPLED_CELLS))
        stride = choose_stride(_DECAY_THINNING * sample.scores.size, max_stride)
        spans_by_stride[stride].append(span)
    for stride, stride_spans in track_progress(list(spans_by_stride.items())):
        rows = np.arange(0, row_count - 1, stride)
        rank_ic = {span: np.full(len(rows), np.nan) for span in stride_spans}
        for block in iter_row_blocks((len(rows), asset_count)):
            sort = sort_assets(sample.scores[rows[block]], None, sample.sector_codes)
            for (delay, length), series in rank_ic.items():
                starts = rows[block] + delay
                is_known = starts + length < row_count
                returns = np.full(sort.sizes.shape, np.nan)
                returns[is_known] = compute_forward_returns(values, starts[is_known], length)
                series[block] = sort.correlate(returns)
        for span, series in rank_ic.items():
            tests[span] = estimate_mean_har(series, overlap=math.ceil(span[1] / stride))
    table = tabulate_tests({key: tests[span] for key, span in spans.items()}, "rank_ic")
    return table.rename_axis(["measure", "periods"])


def compare_signal_costs(evaluation: SignalEvaluation) -> pd.DataFrame:
    """Compute the long-short result at several trading costs.

    Parameters
    ----------
    evaluation
        The result of ``evaluate_signal``.

    Returns
    -------
    pandas.DataFrame
        By ``cost_bps``: the ``mean_return`` a year and the annual ``sharpe_ratio``, after costs.
    """
    gross = require_evaluation(evaluation, "compare_signal_costs").long_short_returns
    costs = pd.Index(sorted({*_COSTS_BPS, evaluation.cost_bps}), dtype=float, name="cost_bps")
    net = pd.DataFrame({cost: gross - cost / 1e4 * evaluation.turnover for cost in costs})
    periods = evaluation.periods_per_year
    return pd.DataFrame(
        {"mean_return": net.mean() * periods, "sharpe_ratio": net.mean() / net.std() * periods**0.5}
    ).set_axis(costs)


def split_signal_by_year(evaluation: SignalEvaluation) -> pd.DataFrame:
    """Summarise a signal in each calendar year.

    Parameters
    ----------
    evaluation
        The result of ``evaluate_signal``.

    Returns
    -------
    pandas.DataFrame
        By ``year``: the compounded ``gross`` and ``net`` long-short return, the mean ``rank_ic``,
        the total ``turnover``, and the number of ``periods``. A partial year is not annualised.
    """
    returns = require_evaluation(evaluation, "split_signal_by_year").returns
    years = pd.DatetimeIndex(returns.index).year.rename("year")
    rank_ic = evaluation.rank_ic
    return ((1 + returns.clip(lower=-1)).groupby(years).prod() - 1).assign(
        rank_ic=rank_ic.groupby(pd.DatetimeIndex(rank_ic.index).year).mean(),
        turnover=evaluation.turnover.groupby(years).sum(),
        periods=returns.groupby(years).size(),
    )


def split_signal_by_sector(evaluation: SignalEvaluation) -> pd.DataFrame:
    """Attribute the long-short return to sectors, and test the signal within each.

    Parameters
    ----------
    evaluation
        The result of ``evaluate_signal``, on a market with sectors.

    Returns
    -------
    pandas.DataFrame
        By ``sector``: its ``assets``, its mean ``net_weight``, its ``contribution`` to the mean
        gross return a year, and the mean ``rank_ic`` among its assets, with a ``p_value`` that is
        Holm-adjusted for the number of sectors. The last two are NaN with under three assets.
    """
    sample = require_evaluation(evaluation, "split_signal_by_sector").sample
    codes, sectors = encode_sectors(sample.market)
    horizon = evaluation.horizon
    rows, stride = find_outcome_rows(len(sample.dates), len(sample.assets), horizon)
    scores = sample.scores[rows]
    returns = compute_forward_returns(sample.compute_values(), rows, horizon)
    tests = {
        sector: estimate_mean_har(
            compute_rank_ic(scores[:, codes == code], returns[:, codes == code]),
            overlap=-(-horizon // stride),
        )
        for code, sector in enumerate(track_progress(sectors))
    }
    rank_ic = tabulate_tests(tests, "rank_ic")
    held_weights = evaluation.weights.to_numpy()[: len(evaluation.turnover)]
    table = pd.DataFrame(
        {
            "assets": np.bincount(codes),
            "net_weight": np.bincount(codes, held_weights.mean(axis=0)),
            "contribution": np.bincount(codes, evaluation.contributions)
            * evaluation.periods_per_year,
            "rank_ic": rank_ic["rank_ic"],
            "p_value": adjust_pvalues_holm(rank_ic["p_value"][rank_ic["t"].notna()]),
        },
        sectors,
    )
    return table.rename_axis("sector").sort_values("contribution", ascending=False)


def rank_latest_signal(evaluation: SignalEvaluation) -> pd.DataFrame:
    """Rank the assets on the last date that has a signal, the first to buy on top.

    Parameters
    ----------
    evaluation
        The result of ``evaluate_signal``.

    Returns
    -------
    pandas.DataFrame
        By ``asset``: the ``date``, the ``signal`` before any reversal or delay, its ``rank`` from
        1, its ``quantile``, its ``weight`` in the overlapping long-short portfolio on that date,
        and its ``sector`` if there is one. Quantiles are within sectors in a sector-neutral sort.
        An asset that is divided among several has their mean.
    """
    sample = require_evaluation(evaluation, "rank_latest_signal").sample
    signal = evaluation.latest_signal
    scores = (-signal if evaluation.reverse else signal).reindex(sample.assets)
    sort = sort_assets(scores.to_numpy()[None], None, sample.sector_codes)
    shares = np.concatenate(list(sort.iter_weights(evaluation.n_quantiles)))
    table = pd.DataFrame(
        {
            "date": signal.name,
            "signal": signal,
            "rank": scores.rank(ascending=False, method="min"),
            "quantile": (np.arange(1, evaluation.n_quantiles + 1) @ shares).round(6),
            "weight": evaluation.weights.reindex([signal.name], fill_value=0.0).iloc[0],
        },
        sample.assets,
    )
    if sample.market.sectors is not None:
        table["sector"] = sample.market.sectors[sample.assets].astype(str)
    ranking = table.dropna(subset="signal").astype({"rank": int})
    return ranking.sort_values("rank", kind="stable").rename_axis("asset")

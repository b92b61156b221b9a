"""Explain one cell: its return, the expected return, and any sign of a data error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.anomalies.detection import Alarms, compute_reported_returns, find_invalid_cells
from finml_core.anomalies.expectation import (
    SIGMA_PER_MEAN_ABSOLUTE,
    compute_period_returns,
    compute_volatility,
    iter_peer_regressions,
    partition_assets,
)
from finml_core.anomalies.point_in_time import get_date_index
from finml_core.anomalies.unexplained import compute_activity_ratios
from finml_core.data.market import Market
from finml_core.data.quality import check_health
from finml_core.errors import InputError
from finml_core.formatting import format_list

_BAND_SIGMAS = 2
_PEER_COUNT = 30  # other assets given to the quality check, to identify market-wide returns


@dataclass(frozen=True, eq=False)
class AlarmExplanation:
    """One cell's return and its causes. Only ``data_issues`` can depend on later dates.

    Returns are simple returns, or changes of levels.

    Attributes
    ----------
    market, date, asset
        The cell.
    move
        Its return.
    score, flagged
        From the detector of the alarms. The rest is the same for every detector.
    expected, low, high
        The return implied by the other assets, and two residual standard deviations either side.
    z_score, residual_z_score
        The return, and the return less ``expected``, in standard deviations.
    market_move
        The benchmark's move, or else the other assets' average. Levels can differ in their
        units, so they have no average, and this is NaN.
    cause
        "ordinary" if nothing stands out, "market" if the other assets account for a large move,
        "asset" if they do not, "both", or "alone" for a large move with nothing to compare.
        "invalid" is a price of zero or less, for which there is no expectation and no history.
    drivers
        By other asset, largest first: its ``move``, and its ``contribution`` to ``expected``.
    activity
        "volume" and "range" over their past means, where known.
    history
        ``move``, ``expected``, ``low`` and ``high`` for the quarter that ends on the date.
    data_issues
        A row for each sign of a data error: ``fault``, ``detail`` and ``uses_later_dates``.
    """

    market: Market
    date: pd.Timestamp
    asset: str
    score: float
    flagged: bool
    move: float
    expected: float
    low: float
    high: float
    z_score: float
    residual_z_score: float
    market_move: float
    cause: str
    drivers: pd.DataFrame
    activity: dict[str, float]
    history: pd.DataFrame
    data_issues: pd.DataFrame


def explain_alarm(alarms: Alarms, date: Any, asset: str) -> AlarmExplanation:
    """Explain any cell, flagged or not, with the default detector's model as of that date.

    Parameters
    ----------
    alarms
        The result of ``detect_anomalies``, with any detector.
    date
        One of the market's dates, in any form that ``pandas.Timestamp`` takes.
    asset
        One of the market's assets.

    Returns
    -------
    AlarmExplanation
        The return, its expected range, the assets behind that expectation, and data issues.
    """
    market = alarms.market
    if asset not in market.assets:
        raise InputError(f"There is no {asset} among {format_list(market.assets)}.")
    row, column = get_date_index(market, date), market.assets.tolist().index(asset)
    if find_invalid_cells(market)[row, column]:
        return _explain_invalid_cell(alarms, row, column)
    log_returns, period_scales = (part[: row + 1] for part in compute_period_returns(market))
    if np.isnan(log_returns[row, column]):
        raise InputError(f"{asset} has no return on {date}. Choose a date on which it has one.")
    first_row = max(0, row - market.window(63, least=24))
    expected, contributions, asset_volatility = _predict_returns(
        market, log_returns, column, first_row
    )
    asset_returns = log_returns[first_row:, column]
    period_scales = period_scales[first_row:, column]
    if np.isnan(expected[-1]):
        raise InputError(f"{asset} has too little history by {date}. Choose a later date.")

    abs_residuals = np.abs(asset_returns - expected)[:-1][asset_returns[:-1] != 0]
    abs_residuals = abs_residuals[~np.isnan(abs_residuals)]
    residual_scale = asset_volatility
    if len(abs_residuals) >= 10:
        mean_residual = np.minimum(abs_residuals, 6 * np.median(abs_residuals)).mean()
        residual_scale = max(SIGMA_PER_MEAN_ABSOLUTE * mean_residual, 0.01 * asset_volatility)
    bounds = {
        "low": expected - _BAND_SIGMAS * residual_scale,
        "high": expected + _BAND_SIGMAS * residual_scale,
    }
    history = pd.DataFrame(
        {"move": asset_returns, "expected": expected, **bounds}, market.dates[first_row : row + 1]
    ).mul(period_scales, axis=0)
    history = history if market.kind == "levels" else history.apply(np.expm1)
    last_row, returns = history.iloc[-1], market.returns().iloc[row]

    contributions *= last_row["expected"] / (contributions.sum() or 1)
    drivers = pd.DataFrame({"move": returns, "contribution": contributions}).drop(asset)
    drivers = drivers[drivers["contribution"] != 0]
    ratios = compute_activity_ratios(_select_columns(market, [asset]))
    activity = {k: float(v[row, 0]) for k, v in ratios.items() if np.isfinite(v[row, 0])}
    benchmark = market.get_benchmark_market()
    market_return = np.nan if benchmark is None else benchmark.returns().to_numpy()[row, 0]
    if np.isnan(market_return) and market.kind != "levels":
        market_return = returns[market.investable_assets].drop(asset, errors="ignore").mean()
    z_score = asset_returns[-1] / asset_volatility
    residual_z_score = (asset_returns[-1] - expected[-1]) / residual_scale
    score = _get_score(alarms, market.dates[row], asset)
    return AlarmExplanation(
        market=market,
        date=market.dates[row],
        asset=asset,
        score=score,
        flagged=score > alarms.threshold,
        move=float(returns[asset]),
        expected=float(last_row["expected"]),
        low=float(last_row["low"]),
        high=float(last_row["high"]),
        z_score=float(z_score),
        residual_z_score=float(residual_z_score),
        market_move=float(market_return),
        cause=_classify_cause(
            z_score, residual_z_score, expected[-1] / asset_volatility, has_no_peers=drivers.empty
        ),
        drivers=drivers.sort_values("contribution", key=abs, ascending=False),
        activity=activity,
        history=history,
        data_issues=_find_data_issues(market, row, asset, activity),
    )


def _get_score(alarms: Alarms, date: pd.Timestamp, asset: str) -> float:
    """Return the cell's score, or NaN if ``Alarms.select`` has removed it."""
    return float(alarms.scores[asset].get(date, np.nan)) if asset in alarms.scores else np.nan


def _explain_invalid_cell(alarms: Alarms, row: int, column: int) -> AlarmExplanation:
    market, asset = alarms.market, alarms.market.assets[column]
    return AlarmExplanation(
        market=market,
        date=market.dates[row],
        asset=asset,
        score=_get_score(alarms, market.dates[row], asset),
        flagged=True,
        move=float(compute_reported_returns(market).to_numpy()[row, column]),
        expected=np.nan,
        low=np.nan,
        high=np.nan,
        z_score=np.nan,
        residual_z_score=np.nan,
        market_move=np.nan,
        cause="invalid",
        drivers=pd.DataFrame(columns=["move", "contribution"], dtype=float),
        activity={},
        history=pd.DataFrame(columns=["move", "expected", "low", "high"], dtype=float),
        data_issues=_find_data_issues(market, row, asset, {}),
    )


def _predict_returns(
    market: Market, log_returns: np.ndarray, column: int, first_row: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Predict the asset ``column``.

    Returns
    -------
    tuple
        Its expected returns from ``first_row`` on, each asset's term in the last of them, and its
        volatility before the last row.
    """
    columns, anchor_count = next(g for g in partition_assets(log_returns) if column in g[0])
    group_returns = log_returns.take(columns, 1)
    volatility = compute_volatility(market, group_returns)
    scaled, group_index = group_returns / volatility, np.argmax(columns == column)
    expected, contributions = np.full(len(log_returns), np.nan), np.zeros(log_returns.shape[1])
    for test_rows, fit in iter_peer_regressions(
        market, scaled, can_reuse=anchor_count > 0, first_row=first_row
    ):
        expected[test_rows] = (
            fit.predict(scaled[test_rows])[:, group_index] * volatility[test_rows, group_index]
        )
        if test_rows.stop >= len(log_returns) and group_index in fit.assets:
            inputs = fit.clean_inputs(scaled[-1:, fit.assets])[0]
            contributions[columns[fit.assets]] = (
                inputs * fit.slopes[:, np.argmax(fit.assets == group_index)]
            )
    return expected[first_row:], contributions, float(volatility[-1, group_index])


def _classify_cause(
    z_score: float, residual_z_score: float, expected: float, *, has_no_peers: bool
) -> str:
    if max(abs(z_score), abs(residual_z_score)) <= _BAND_SIGMAS:
        return "ordinary"
    if has_no_peers:
        return "alone"
    share = expected / z_score if z_score else 0
    if abs(residual_z_score) <= _BAND_SIGMAS:
        return "market" if share > 1 / 3 else "ordinary"
    return "market" if 0.75 < share < 1.25 else "both" if share > 1 / 3 else "asset"


def _select_columns(market: Market, assets: list[str]) -> Market:
    """Select ``assets`` and keep every date. ``Market.select`` would drop the empty rows."""
    fields = {name: field[assets] for name, field in market.fields.items()}
    return Market(
        market.frame[assets], market.kind, fields, periods_per_year=market.periods_per_year
    )


def _find_data_issues(
    market: Market, row: int, asset: str, activity: dict[str, float]
) -> pd.DataFrame:
    """Find data faults that include the date, or that end on the previous observed date."""
    others = market.assets.drop(asset)
    peers = others[:: max(1, len(others) // _PEER_COUNT)]
    findings = check_health(_select_columns(market, [asset, *peers])).findings
    date, previous_date = market.dates[row], market.frame[asset].iloc[:row].last_valid_index()
    issues = []
    for finding in findings[findings["asset"] == asset].to_dict("records"):
        fault, start, end = finding["fault"], finding["date"], finding["end"]
        ends_before = end == previous_date and fault in {"spikes", "stale", "non_positive"}
        includes_date = start <= date <= end and (fault, start) != ("gaps", date)
        if fault == "stale" and includes_date:
            # One finding can cover years of filled weekends, between which prices are real.
            includes_date = market.returns()[asset].iloc[row] == 0
        if includes_date or ends_before:
            uses_later_dates = includes_date and fault in {"splits", "units", "spikes", "stale"}
            detail = finding["detail"] + (", just before this move" if ends_before else "")
            issues.append((fault, detail, uses_later_dates))
    if activity.get("volume") == 0 and market.returns()[asset].iloc[row] != 0:
        issues.append(("volume", "The price moved with no volume", False))
    return pd.DataFrame(issues, columns=["fault", "detail", "uses_later_dates"])

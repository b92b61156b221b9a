"""Forecast a market's returns, their direction or their volatility."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market, require_market
from finml_core.errors import InputError
from finml_core.features.compute import compute_features
from finml_core.features.targets import (
    TARGET,
    describe_target,
    find_outcome_rows,
    future_values,
    resolve_horizon,
)
from finml_core.formatting import format_count, format_list
from finml_core.models.tasks.exogenous import CLUSTERS, FACTORS, REGIMES, align_macro_features
from finml_core.models.tasks.feature_panels import compute_feature_panels, list_default_features
from finml_core.models.tasks.task import ReturnPanel, Task, parse_date_limit
from finml_core.models.tasks.volatility_inputs import VolatilityInputs, VolatilitySource
from finml_core.regimes.online import get_warm_up_rows
from finml_core.stats.splits import (
    FINAL,
    TRAIN_PERIODS,
    WINDOW,
    make_dated_folds,
    make_refit_schedule,
)

RELATIVE_RETURN = "relative_return"
FORECAST_TARGET = replace(
    TARGET,
    options={**TARGET.options, RELATIVE_RETURN: "Relative return"},
    help="A relative return is an asset's return less the average of all assets on that date.",
)


def forecast_task(
    market: Market,
    target: str = "return",
    horizon: int | None = None,
    *,
    assets: Iterable[str] | None = None,
    features: Iterable[str] | None = None,
    clusters: int = 0,
    factors: int = 0,
    regimes: bool = False,
    macro: Market | pd.DataFrame | None = None,
    publication_lag: int | None = None,
    macro_as: str = "changes",
    window: str = "expanding",
    train_periods: int | None = None,
    refit_every: int | None = None,
    start: Any = None,
    final: Any = None,
    seed: int = 0,
) -> Task:
    """Build a task that forecasts each asset's next ``horizon`` periods, walking forward.

    The features dated t use data up to t. Training rows whose outcomes are not yet known at the
    start of a test period are purged.

    Parameters
    ----------
    market
        Prices or returns.
    target
        "return" (log), "relative_return" (less the mean of the pooled assets over the same
        dates), "direction" or "volatility" (annualised root mean square).
    horizon
        Periods ahead. None is about a month.
    assets
        One asset, or those to pool; None is all but factors. Features still use the whole market.
    features
        Names as for ``compute_features``. None is the market's characteristics, recent returns,
        volatility, skew and z-score.
    clusters, factors
        Number of clusters, and of principal components, of past returns to add as features.
    regimes
        Whether to add the real-time probability of the turbulent regime (``track_regimes``).
    macro, publication_lag, macro_as
        Dated predictors, the calendar days until each figure is published, and "changes" or
        "levels".
    window, train_periods, refit_every
        "expanding" or "rolling"; the number of dates before the first test, which a rolling
        window keeps (a year, or three if rolling); and the number of dates between refits.
    start
        The first date to test. Earlier dates only warm up the features and train the models.
    final
        The first date of a final hold-out period, or its share of the dates.
    seed
        Seed of the models.

    Returns
    -------
    Task
        A row per date and asset that has its features and its outcome.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(assets=["AAPL", "XOM"], start="2018-01-01")
    >>> task = fm.forecast_task(market, "volatility", 5)
    >>> task.horizon, task.loss_name, task.features.index.names
    (5, 'QLIKE', FrozenList(['date', 'asset']))
    """
    require_market(market, "A forecast")
    is_relative = FORECAST_TARGET.check(target) == RELATIVE_RETURN
    target = "return" if is_relative else TARGET.check(target)
    horizon = resolve_horizon(market, horizon)
    names = list_default_features(market) if features is None else features
    notes = list(market.notes)
    if assets is None and len(market.investable_assets) < len(market.assets):
        assets = list(market.investable_assets)
        notes.append(f"Left out {format_list(market.assets.drop(assets))}: factors, not assets.")
    feature_set = compute_features(market, names=names, assets=assets)
    if feature_set.assets == ():
        raise InputError("There is no asset to forecast. Choose at least one.")
    target_market = market
    if feature_set.assets:
        target_market = market.replace(frame=market.frame[list(feature_set.assets)], truth=None)
    is_pooled = len(target_market.assets) > 1
    if is_relative and not is_pooled:
        raise InputError(
            f"A relative return needs several assets, and there is only {target_market.assets[0]}. "
            "Pool the assets, or forecast the return itself."
        )
    macro_frame = pd.DataFrame(index=market.dates)
    if macro is not None:
        macro_frame, note = align_macro_features(macro, market.dates, publication_lag, macro_as)
        notes.append(note)
    train_length = _choose_train_length(market, window, horizon, train_periods)
    stride = _choose_stride(target_market, horizon, train_length)
    panels = compute_feature_panels(
        feature_set,
        target_market,
        macro_frame,
        clusters=CLUSTERS.check(clusters),
        factors=FACTORS.check(factors),
        regimes=REGIMES.check(regimes),
        stride=stride,
    )
    is_ready = panels.is_ready.copy()
    if macro is not None:
        is_covered = macro_frame.notna().any(axis=1).to_numpy()
        if uncovered_count := int((is_ready.any(axis=1) & ~is_covered).sum()):
            dates_text = format_count(uncovered_count, "date")
            notes.append(f"Left out {dates_text} that the macro data does not cover.")
        is_ready &= is_covered[:, None]
    ewma = VolatilitySource(target_market).compute_ewma() if target == "volatility" else None
    if ewma is not None:
        is_ready &= ~np.isnan(ewma)

    future = future_values(target_market, target, horizon).to_numpy()
    is_row = is_ready & panels.has_rows[:, None]
    is_labeled, is_latest = is_row & ~np.isnan(future), np.zeros_like(is_row)
    is_latest[-1] = is_ready[-1]
    row, column = (indices.astype(np.int32) for indices in np.nonzero(is_labeled))
    known_at = find_outcome_rows(target_market, horizon).to_numpy()[is_labeled].astype(np.int32)
    first = int(is_ready.any(axis=1).argmax())
    schedule = make_refit_schedule(
        first, train_length, horizon, window=window, refit_every=refit_every, stride=stride
    )
    if start is not None:
        start_row = _find_start_row(market.dates, start, int(row.max(initial=0)))
        schedule = replace(schedule, first_test=max(schedule.first_test, start_row))
        if isinstance(final, Real) and final:  # a share of the dates after the warm-up
            date_count = np.ceil(FINAL.check(final) * (row.max() + 1 - start_row))
            final = market.dates[row.max() + 1 - int(date_count)]
    folds, holdout = make_dated_folds(schedule, market.dates, row, known_at, final)
    if not folds:
        raise InputError(
            f"A forecast {format_count(horizon, market.period)} ahead needs over "
            f"{format_count(train_length + 2 * horizon, market.period)} on which its features are "
            f"known, and ten rows to train on. This data has {int(is_ready.any(axis=1).sum()):,} "
            "such dates. "
            "Try a shorter horizon, shorter features or fewer training dates."
        )
    row_counts = np.bincount(column, minlength=len(target_market.assets))
    if len(excluded_assets := target_market.assets[row_counts == 0]):
        notes.append(
            f"Left out {format_list(excluded_assets)}: too little history for the features."
        )
    auxiliary: Mapping[str, np.ndarray] = {}
    latest_auxiliary: Mapping[str, np.ndarray] = {}
    baselines = {"zero": np.zeros(len(row))} if target == "return" else {}
    if ewma is not None:
        # The last date has no outcome, so its cells follow the labelled ones.
        auxiliary = VolatilityInputs(
            target_market, horizon, ewma, is_labeled | is_latest, slice(len(row))
        )
        latest_auxiliary = replace(auxiliary, rows=slice(len(row), None))
        baselines = {"ewma": auxiliary["ewma"]}
        notes.append(
            "Models that learn from features forecast the log ratio of volatility to EWMA, so "
            "their coefficients and trees describe that ratio."
        )
    if stride > 1:
        notes.append(f"Models train on one date in {stride}, since neighbouring targets overlap.")
    if panels.date_step > 1:
        notes.append("To bound the memory of so large a market, only those dates are tested too.")
    inputs = panels.select_rows(is_labeled)
    outcome = pd.Series(future[is_labeled], inputs.index, name=target, copy=False)
    if is_relative:
        outcome -= _compute_benchmark_returns(target_market, is_ready, row, known_at)
    panel = None
    if is_pooled and ewma is None:
        panel = ReturnPanel(target_market, panels.select_rows(is_row & ~is_labeled))
    return Task(
        name="relative " * is_relative + describe_target(market, target, horizon),
        features=inputs,
        target=outcome.astype(int) if target == "direction" else outcome,
        classes=("down", "up") if target == "direction" else None,
        folds=folds,
        dates=market.dates[row],
        horizon=horizon,
        fixed_baselines=baselines,
        # The baseline is each asset's own mean, because persistent differences are not skill.
        groups=None if ewma is None else column,
        notes=tuple(notes),
        seed=seed,
        kind=target,
        period=row,
        known_at=known_at,
        stride=stride,
        date_step=panels.date_step,
        entities=column,
        families=panels.families,
        auxiliary=auxiliary,
        volatility_reference=None if ewma is None else "ewma",
        final=holdout,
        schedule=schedule,
        panel=panel,
        latest_features=panels.select_rows(is_latest) if is_latest.any() else None,
        latest_auxiliary=latest_auxiliary,
    )


def count_warm_up_periods(market: Market, **options: Any) -> int:
    """Return about how many dates precede the first test of ``forecast_task`` with ``options``."""
    horizon = resolve_horizon(market, options.get("horizon"))
    feature_periods = market.window(252, least=12)
    if options.get("regimes"):
        feature_periods = get_warm_up_rows(market.periods_per_year)
    window = options.get("window", WINDOW.default)
    train_length = _choose_train_length(market, window, horizon, options.get("train_periods"))
    return int(feature_periods + train_length + horizon)


def _choose_train_length(market: Market, window: str, horizon: int, requested: int | None) -> int:
    if length := TRAIN_PERIODS.check(requested):
        return length
    if WINDOW.check(window) == "rolling":
        return market.window(756, least=60)
    return market.window(252, least=36) + horizon


def _choose_stride(market: Market, horizon: int, train_length: int) -> int:
    """Return n for training on every n-th date, since adjacent dates have overlapping targets."""
    if len(market.assets) == 1:
        return 1
    stride = max(1, min(horizon // 4, train_length // 20))
    # On a seven-day calendar, a multiple of 7 could select only weekends, when stocks are closed.
    is_weekly = stride % 7 == 0 and market.asset_periods_per_year.nunique() > 1
    return stride - 1 if is_weekly else stride


def _compute_benchmark_returns(
    market: Market, is_member: np.ndarray, row: np.ndarray, known_at: np.ndarray
) -> np.ndarray:
    """Return the mean log return, from ``row`` to ``known_at``, of the members on ``row``.

    An asset that stops trading counts with its last price. The mean of the assets' own outcomes
    would omit it, and would not be known until the slowest of them was.
    """
    path = market.compute_log_prices().ffill().to_numpy()
    codes, spans = pd.factorize(row.astype(np.int64) * len(path) + known_at)
    means = [
        (path[stop] - path[start])[is_member[start]].mean()
        for start, stop in zip(*np.divmod(spans, len(path)), strict=True)
    ]
    return np.array(means)[codes]


def _find_start_row(dates: pd.DatetimeIndex, start: Any, last_row: int) -> int:
    """Return the index of the first date from ``start``, which must not exceed ``last_row``."""
    start_row = int(dates.searchsorted(str(parse_date_limit("start", start))))
    if start_row > last_row:
        raise InputError(
            f"No forecast from {start} has its outcome in the data, which ends on "
            f"{dates[-1]:%Y-%m-%d}. Start earlier, or shorten the horizon."
        )
    return start_row

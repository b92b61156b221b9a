"""Pooled return forecasts as a trading signal."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.models.fit import fit_model
from finml_core.models.tasks.task import ReturnPanel, Task
from finml_core.signals.evaluation import evaluate_signal


def predict_signal(task: Task, key: Any, **options: Any) -> pd.DataFrame:
    """Forecast every listed asset on each test date, as a signal for ``evaluate_signal``.

    Where a row has an outcome, the forecast is that of ``fit_model``. The signal also covers the
    last dates, and an asset's dates before it delists, so it never implies a later price.

    Parameters
    ----------
    task
        The result of ``forecast_task`` for the return, relative return or direction of several
        assets.
    key, **options
        As for ``fit_model``.

    Returns
    -------
    DataFrame
        Dates × assets of out-of-sample forecasts (for direction, the probability of a rise), each
        dated when it was made. A final hold-out period is left out.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.simulate_market(30, 1000, characteristic_premium=0.3)
    >>> signal = fm.predict_signal(fm.forecast_task(market, "relative_return"), "ridge")
    >>> signal.index[-1] == market.dates[-1], signal.attrs["horizon"]
    (True, 21)
    """
    if not isinstance(task, Task) or task.panel is None:
        raise InputError(
            "A signal needs the result of forecast_task for the return, relative return or "
            "direction of several assets."
        )
    extended = _add_pending_rows(task, task.panel)
    fit = fit_model(extended, key, **options)
    if fit.failure:
        raise InputError(f"{fit.label} failed. {fit.failure}")
    signal = _make_signal_frame(extended, task.panel, fit.predictions)
    signal.attrs = {"horizon": task.horizon, "label": f"{fit.label} forecast"}
    return signal


def score_cross_section(task: Task, predictions: np.ndarray) -> dict[str, float]:
    """Return the mean rank IC and the long-short Sharpe ratio of a pooled return forecast.

    The result is empty if the forecasts cannot sort the assets, as when they are all equal.
    """
    if task.panel is None:
        return {}
    signal = _make_signal_frame(task, task.panel, predictions)
    try:
        result = evaluate_signal(task.panel.market, signal, horizon=task.horizon)
    except InputError:
        return {}
    return {"rank_ic": result.mean_rank_ic, "long_short_sharpe": result.sharpe_ratio}


def _add_pending_rows(task: Task, panel: ReturnPanel) -> Task:
    """Return ``task`` with the rows that have no outcome, which are tested but never trained on."""
    assert task.period is not None and task.known_at is not None and task.entities is not None
    assert task.schedule is not None
    pending, calendar = panel.pending_features[task.features.columns], panel.market.dates
    dates, assets = (pending.index.get_level_values(level) for level in ("date", "asset"))
    period = np.r_[task.period, calendar.get_indexer(dates)]
    entities = np.r_[task.entities, panel.market.assets.get_indexer(assets)]
    order = np.lexsort((entities, period))
    period, known_at = period[order], np.r_[task.known_at, [len(calendar)] * len(pending)][order]
    features = pd.concat([task.features, pending]).iloc[order]
    outcomes = np.r_[task.target, np.zeros(len(pending), task.target.to_numpy().dtype)]
    extended = replace(
        task,
        features=features,
        target=pd.Series(outcomes[order], features.index, name=task.target.name),
        folds=task.schedule.make_folds(period, known_at, calendar=calendar),
        dates=calendar[period],
        period=period,
        known_at=known_at,
        entities=entities[order],
        fixed_baselines={},
        final=None,
    )
    if task.final is not None:
        extended = extended.select_test_rows(period <= task.period[task.test_indices[-1]])
    return extended.select_test_period(*panel.test_dates)


def _make_signal_frame(task: Task, panel: ReturnPanel, predictions: np.ndarray) -> pd.DataFrame:
    """Arrange the predictions of ``task.test_indices`` as dates × assets."""
    assert task.period is not None and task.entities is not None
    rows, market = task.test_indices, panel.market
    first, last = task.period[rows[[0, -1]]]
    values = np.full((last + 1 - first, len(market.assets)), np.nan)
    values[task.period[rows] - first, task.entities[rows]] = (
        predictions[:, 1] if task.classes else predictions
    )
    signal = pd.DataFrame(values, market.dates[first : last + 1], market.assets, copy=False)
    return signal if task.date_step == 1 else signal.ffill(limit=task.date_step - 1)

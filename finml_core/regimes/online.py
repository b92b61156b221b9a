"""Regimes in real time: each date's label, parameters and number of regimes use no later date."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.calendar import scale_window
from finml_core.data.market import Market
from finml_core.progress import track_progress
from finml_core.regimes.hmm import fit_hmm_if_supported
from finml_core.regimes.methods import RegimeModel, RegimeSettings, prepare_inputs
from finml_core.regimes.observations import Observations
from finml_core.regimes.selection import choose_regime_count
from finml_core.stats.schedule import list_growing_blocks

_WARM_UP_DAYS, _MIN_WARM_UP_ROWS = 504, 40
_REFIT_DAYS, _MIN_REFIT_ROWS = 63, 4
_REFIT_GROWTH = 0.125  # of the history, once that exceeds a quarter
_REFITS_PER_SELECTION, _SAMPLED_REFITS_PER_SELECTION = 3, 9
_MAX_TRAINING_ROWS = 10_000
_REFIT_TOLERANCE = 0.05
_PRIOR_ROWS = 5


@dataclass(frozen=True, eq=False)
class OnlineRegimes:
    """What was known at the close of each date, from the end of the warm-up.

    Attributes
    ----------
    labels
        By date: the most probable regime, from 0 (the calmest) to ``n_regimes`` − 1.
    n_regimes
        By date: the number of regimes in use.
    names
        By date: the name of ``labels``, as an ordered categorical. Unlike a label, a name keeps
        its meaning when the number of regimes changes.
    probability
        By date: the probability of the most turbulent regime, or of a bear market.
    volatility
        By date: the root mean square of the index's next return, per period. It averages what
        followed each regime on earlier dates, weighted by the regimes' probabilities.
    refit_dates
        The first date that each set of parameters labelled.
    """

    labels: pd.Series
    n_regimes: pd.Series
    names: pd.Series
    probability: pd.Series
    volatility: pd.Series
    refit_dates: pd.DatetimeIndex


def get_warm_up_rows(periods_per_year: float) -> int:
    """Return the number of observations that precede the first real-time label."""
    return scale_window(_WARM_UP_DAYS, periods_per_year, min_periods=_MIN_WARM_UP_ROWS)


def get_history_rows(periods_per_year: float) -> int:
    """Return the number of earlier rows with which a selection has labels from its first date."""
    return get_warm_up_rows(periods_per_year) * 3 // 2


def track_regimes(
    market: Market,
    n_regimes: int | None = 2,
    *,
    method: str = "hmm",
    seed: int = 0,
    **options: Any,
) -> OnlineRegimes:
    """Label each date in real time, without the whole-period fit of ``detect_regimes``.

    Use it for a feature or a trading rule. Labels start after two years, and at least 40 periods.
    Parameters are refitted on earlier dates every quarter, or when the history has grown by an
    eighth if that takes longer.

    Parameters
    ----------
    market
        Prices, returns or levels of any number of assets.
    n_regimes
        2 to 5. None chooses the number on earlier dates, so it can change over time.
    method, seed, **options
        As in ``detect_regimes``.

    Returns
    -------
    OnlineRegimes
        The value dated *t* uses the rows up to and including *t*. Its series are empty if the
        market is no longer than the warm-up.

    Examples
    --------
    >>> import finml_core as fm
    >>> online = fm.track_regimes(fm.load_sample("us_stocks").select(start="2016"))
    >>> online.names["2020-03-16"], round(float(online.probability["2020-03-16"]), 2)
    ('Turbulent', 1.0)
    """
    observations, settings = prepare_inputs(market, method, n_regimes, seed, options)
    return run_walk_forward(observations, settings, market.dates)


def run_walk_forward(
    observations: Observations, settings: RegimeSettings, dates: pd.DatetimeIndex
) -> OnlineRegimes:
    """Refit and filter along ``observations``, and report the result on ``dates``."""
    warm_up = get_warm_up_rows(observations.periods_per_year)
    min_length = observations.get_window(_REFIT_DAYS, _MIN_REFIT_ROWS)
    blocks = list_growing_blocks(warm_up, len(observations), min_length, _REFIT_GROWTH)
    labels, counts, name_codes = np.zeros((3, len(observations)), dtype=int)
    probability, variance = np.zeros((2, len(observations)))
    all_names, count = settings.get_names(), settings.n_regimes or 2
    for index, block in enumerate(track_progress(blocks)):
        start, end = block.start, block.stop
        past = observations.select_rows(slice(start)).sample_blocks(_MAX_TRAINING_ROWS)
        likelihood = settings.spec.likelihood
        interval = _REFITS_PER_SELECTION if len(past) == start else _SAMPLED_REFITS_PER_SELECTION
        if likelihood and settings.n_regimes is None and index % interval == 0:
            count, _ = choose_regime_count(past, likelihood)
        model = _refit_model(past, count, settings)
        filtered = model.filter_probabilities(observations.select_rows(slice(end)))
        variances = _estimate_next_variances(filtered[:start], observations.returns[:start])
        filtered = filtered[start:]
        variance[start:end] = filtered @ variances
        codes = np.array([all_names.index(name) for name in settings.get_names(count)])
        labels[start:end], counts[start:end] = filtered.argmax(1), count
        name_codes[start:end], probability[start:end] = codes[labels[start:end]], filtered[:, -1]

    # A date without an observation keeps the values of the last one.
    rows = observations.dates.searchsorted(dates, side="right") - 1
    rows, dates = rows[rows >= warm_up], dates[rows >= warm_up]
    names = pd.Categorical.from_codes(name_codes[rows], pd.Index(all_names), ordered=True)
    return OnlineRegimes(
        labels=pd.Series(labels[rows], dates, name="regime"),
        n_regimes=pd.Series(counts[rows], dates, name="n_regimes"),
        names=pd.Series(names, dates, name="regime"),
        probability=pd.Series(probability[rows], dates, name="probability"),
        volatility=pd.Series(np.sqrt(variance[rows]), dates, name="volatility"),
        refit_dates=observations.dates[[block.start for block in blocks]],
    )


def _estimate_next_variances(probabilities: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Estimate the mean squared return after each regime, shrunk towards the overall mean."""
    weights, squares = probabilities[:-1], returns[1:] ** 2
    return (squares @ weights + _PRIOR_ROWS * squares.mean()) / (weights.sum(0) + _PRIOR_ROWS)


def _refit_model(past: Observations, n_regimes: int, settings: RegimeSettings) -> RegimeModel:
    spec = settings.spec
    if spec.likelihood and spec.is_probabilistic:
        options = replace(spec.likelihood, tolerance=_REFIT_TOLERANCE)
        return fit_hmm_if_supported(past, n_regimes, options)
    return settings.fit_model(past, n_regimes)

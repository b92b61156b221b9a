"""``detect_regimes``: divide a market's dates into regimes, in hindsight and in real time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.date_selection import select_dates_from
from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.regimes.hmm import HiddenMarkovModel
from finml_core.regimes.methods import RegimeModel, RegimeSettings, prepare_inputs
from finml_core.regimes.observations import MIN_DISPERSION_ASSETS, Observations
from finml_core.regimes.online import OnlineRegimes, get_warm_up_rows, run_walk_forward
from finml_core.regimes.selection import choose_regime_count

MIN_OBSERVATIONS = 30
_MIN_REPORTED_OBSERVATIONS = 8
_MAX_SELECTION_ROWS = 40_000
_ROUNDING_ERROR = 1e-14


@dataclass(frozen=True, eq=False)
class Regimes:
    """The result of ``detect_regimes``. Regime 0 is the calmest, or the bull market.

    Attributes
    ----------
    labels
        By date: the most probable regime, given the whole period. It uses later dates.
    probabilities
        Dates × regimes: the smoothed probabilities behind ``labels``. They are 0 or 1 for
        k-means and for the bull and bear rule.
    names
        By regime: "Calm", ..., "Turbulent", or "Bull" and "Bear".
    transition_matrix
        Regimes × regimes: the probability of moving from the row to the column in one period. A
        Markov model estimates it; for the other methods it is counted from ``labels``.
    parameters
        By regime: the ``mean`` and ``variance`` of the index's return per period under a Markov
        model. None for the other methods.
    log_likelihood
        Of a Markov model, with returns as decimals. NaN for the other methods.
    held_out_log_likelihood
        By number of regimes tried: the cross-validated mean per period. None if it was not chosen.
    market, observations, settings
        The inputs, including any warm-up before ``start``.
    notes
        What was dropped or assumed.
    """

    labels: pd.Series
    probabilities: pd.DataFrame
    names: tuple[str, ...]
    transition_matrix: pd.DataFrame
    parameters: pd.DataFrame | None
    log_likelihood: float
    held_out_log_likelihood: pd.Series | None
    market: Market
    observations: Observations
    settings: RegimeSettings
    notes: tuple[str, ...]

    @property
    def n_regimes(self) -> int:
        """The number of regimes of the whole-period fit."""
        return len(self.names)

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The dates of ``labels``."""
        return pd.DatetimeIndex(self.labels.index)

    @property
    def has_online_labels(self) -> bool:
        """Whether at least two dates follow the warm-up. This does not compute the labels."""
        return len(self.observations) > get_warm_up_rows(self.observations.periods_per_year) + 1

    @cached_property
    def named_labels(self) -> pd.Series:
        """``labels`` as an ordered categorical of ``names``."""
        names = pd.Categorical.from_codes(self.labels, pd.Index(self.names), ordered=True)
        return pd.Series(names, self.dates, name="regime")

    @cached_property  # lazy: it refits the model dozens of times
    def online(self) -> OnlineRegimes:
        """The real-time labels, names and probability, as ``track_regimes`` returns them."""
        return run_walk_forward(self.observations, self.settings, self.dates)

    @property
    def online_labels(self) -> pd.Series:
        """By date, after the warm-up: the regime as known at that date's close.

        If the number of regimes is chosen, a label counts within that date's
        ``online.n_regimes``, which can differ from ``n_regimes``. Compare ``online.names``.
        """
        return self.online.labels

    @property
    def expected_durations(self) -> pd.Series:
        """By regime: the mean length of a spell in periods, 1 / (1 − probability of staying)."""
        exit_rates = 1 - pd.Series(np.diag(self.transition_matrix), self.transition_matrix.index)
        return (1 / exit_rates.where(exit_rates > 0)).rename("expected_duration")

    @cached_property
    def spells(self) -> pd.DataFrame:
        """The runs of ``labels``, from 1: ``regime`` name, ``start``, ``end``, ``periods``."""
        return list_spells(self.named_labels)

    @property
    def history(self) -> pd.DataFrame:
        """By date: the regime and the probability of the last regime, in hindsight and online."""
        return pd.DataFrame(
            {
                "regime": self.named_labels.astype(str),
                "probability": self.probabilities.iloc[:, -1],
                "online_regime": self.online.names.astype(str),
                "online_probability": self.online.probability,
                "online_n_regimes": self.online.n_regimes.astype("Int64"),
            },
            self.dates,
        )


def detect_regimes(
    market: Market,
    n_regimes: int | None = None,
    *,
    method: str = "hmm",
    start: Any = None,
    seed: int = 0,
    **options: Any,
) -> Regimes:
    """Divide a market's dates into persistent regimes, ordered from calm to turbulent.

    Parameters
    ----------
    market
        Prices, returns or levels of any number of assets, with 30 to 500,000 dates.
    n_regimes
        2 to 5. None chooses 2 to 4 by held-out likelihood.
    method
        "hmm" reads the equal-weight index and the dispersion between assets. The others are
        "markov_switching" (the index alone, Gaussian), "kmeans" and "bull_bear".
    start
        The first date to report. Earlier rows are fitted too, and serve as the warm-up of the
        real-time labels.
    seed
        Seed of k-means.
    **options
        ``window`` in trading days for "kmeans"; ``threshold`` as a decimal for "bull_bear".

    Returns
    -------
    Regimes
        ``labels`` use the whole period. ``online_labels`` are point in time, including the
        parameters and the number of regimes, and start after two years and at least 40 periods.

    See Also
    --------
    check_regimes : Whether the regimes are more than noise.
    describe_regimes : What differs between them.

    Examples
    --------
    >>> import finml_core as fm
    >>> regimes = fm.detect_regimes(fm.load_sample("us_stocks").select(start="2016"), 2)
    >>> regimes.names
    ('Calm', 'Turbulent')
    >>> regimes.labels[["2017-06-01", "2020-03-16"]].tolist()
    [0, 1]
    """
    observations, settings = prepare_inputs(market, method, n_regimes, seed, options)
    dates = _select_dates(market, observations, start)
    count, held_out = settings.n_regimes or 2, None
    if settings.n_regimes is None and settings.spec.likelihood:
        sample = observations.sample_blocks(_MAX_SELECTION_ROWS)
        count, held_out = choose_regime_count(sample, settings.spec.likelihood)
    # The fit needs every row: a sample misses short spells, and its joins count as transitions.
    model = settings.fit_model(observations, count)

    regime_index = pd.RangeIndex(count, name="regime")
    rows = observations.dates.searchsorted(dates, side="right") - 1
    smoothed = model.smooth_probabilities(observations)[rows]
    labels = smoothed.argmax(1)
    parameters, log_likelihood = None, np.nan
    if isinstance(model, HiddenMarkovModel):
        parameters = pd.DataFrame({"mean": model.means, "variance": model.variances}, regime_index)
        log_likelihood = float(model.compute_posterior(observations).log_likelihoods.sum())
    return Regimes(
        labels=pd.Series(labels, dates, name="regime"),
        probabilities=pd.DataFrame(smoothed, dates, regime_index),
        names=settings.get_names(count),
        transition_matrix=pd.DataFrame(
            _estimate_transition(model, labels, count), regime_index, regime_index.rename("next")
        ),
        parameters=parameters,
        log_likelihood=log_likelihood,
        held_out_log_likelihood=held_out,
        market=market,
        observations=observations,
        settings=settings,
        notes=(*market.notes, *_describe_assumptions(market, observations, settings, dates)),
    )


def require_regimes(regimes: Any, caller: str) -> Regimes:
    """Return ``regimes``, or raise an ``InputError`` that names ``caller`` for another type."""
    if not isinstance(regimes, Regimes):
        raise InputError(
            f"{caller} needs the result of detect_regimes, and got a {type(regimes).__name__}."
        )
    return regimes


def list_spells(names: pd.Series) -> pd.DataFrame:
    """List the runs in a dated series: ``regime``, ``start``, ``end``, ``periods``."""
    first_rows = np.flatnonzero(names.ne(names.shift()))
    lengths = np.diff(first_rows, append=len(names))
    return pd.DataFrame(
        {
            "regime": names.to_numpy()[first_rows],
            "start": names.index[first_rows],
            "end": names.index[first_rows + lengths - 1],
            "periods": lengths,
        },
        pd.RangeIndex(1, len(first_rows) + 1, name="spell"),
    )


def _select_dates(market: Market, observations: Observations, start: Any) -> pd.DatetimeIndex:
    """Return the dates to label, or raise an ``InputError`` if there is too little to fit."""
    if len(observations) < MIN_OBSERVATIONS or np.ptp(observations.returns) < _ROUNDING_ERROR:
        raise InputError(
            f"Regime detection needs at least {format_count(MIN_OBSERVATIONS, market.period)} of "
            f"returns that vary. This data has {market.describe()}."
        )
    is_reported = select_dates_from(market.dates, start) & (market.dates >= observations.dates[0])
    dates = market.dates[is_reported]
    if (count := len(dates.intersection(observations.dates))) < _MIN_REPORTED_OBSERVATIONS:
        raise InputError(
            f"start is {start!r}, which leaves {format_count(count, market.period)}. Select at "
            f"least {_MIN_REPORTED_OBSERVATIONS}."
        )
    return dates


def _estimate_transition(model: RegimeModel, labels: np.ndarray, n_regimes: int) -> np.ndarray:
    if isinstance(model, HiddenMarkovModel):
        return model.transition
    counts = np.zeros((n_regimes, n_regimes))
    np.add.at(counts, (labels[:-1], labels[1:]), 1)
    counts += np.diag(counts.sum(1) == 0)  # a regime that is never left
    return counts / counts.sum(1, keepdims=True)


def _describe_assumptions(
    market: Market, observations: Observations, settings: RegimeSettings, dates: pd.DatetimeIndex
) -> Iterator[str]:
    likelihood = settings.spec.likelihood
    if market.kind == "levels":
        yield (
            "Each series' changes are standardised by its own history, in logs if they grow with "
            "its level. The index is their mean."
        )
    if likelihood and likelihood.uses_dispersion and np.isnan(observations.log_dispersion).all():
        yield f"Dispersion needs {MIN_DISPERSION_ASSETS} different assets. Only the index is used."
    if likelihood and market.frequency == "intraday":
        yield "Each bar is scaled by the usual size of a move at its time of day."
    if skipped_count := len(dates.difference(observations.dates)):
        yield (
            f"On {format_count(skipped_count, 'date')}, most assets have no return or none moves. "
            "The previous date's regime is kept."
        )
    if likelihood and settings.n_regimes is None and len(observations) > _MAX_SELECTION_ROWS:
        yield (
            f"The number of regimes is chosen on {_MAX_SELECTION_ROWS:,} of "
            f"{len(observations):,} dates, in evenly spaced blocks. The fit uses every date."
        )
    if observations.dates[0] < dates[0]:
        yield f"The fit includes a warm-up from {observations.dates[0]:%Y-%m-%d}."
    if len(observations) <= (warm_up := get_warm_up_rows(observations.periods_per_year)):
        yield f"Real-time labels need more than {format_count(warm_up, market.period)} of returns."

"""The ADF and KPSS tests of stationarity."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.columns import has_variation
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.stats.inference import ALPHA

MIN_POINTS = 20
MAX_POINTS = 20_000
_DRAW_COUNT, _MAX_BOOTSTRAP_STEPS = 400, 500


@dataclass(frozen=True)
class StationarityTest:
    """One test of one series. The null is a unit root for ADF, and stationarity for KPSS.

    Attributes
    ----------
    statistic, critical
        The test statistic, and its critical value at 5%.
    p_value
        For ADF, the larger of ``textbook_p_value`` and the wild bootstrap's p-value.
    textbook_p_value
        The p-value from statsmodels' tables.
    stationary
        The decision at 5%.
    lags
        Number of lags used.
    step
        Every ``step``-th value was used.
    """

    statistic: float
    critical: float
    p_value: float
    textbook_p_value: float
    stationary: bool
    lags: int
    step: int


def adf_test(
    values: np.ndarray | pd.Series, *, trend: bool = False, seed: int = 0
) -> StationarityTest:
    """Run the augmented Dickey–Fuller test with a constant, and lags chosen by AIC.

    MacKinnon's tables assume constant volatility and over-reject without it, so the p-value and the
    critical value are the more conservative of the tables' and a wild bootstrap's.

    Parameters
    ----------
    values
        One series of at least 20 values; missing ones are skipped. Above 20,000, evenly spaced
        values are used, which preserves a unit root and the time span that determines power.
    trend
        Test for stationarity around a linear trend instead of a constant.
    seed
        Seed of the wild bootstrap.

    Returns
    -------
    StationarityTest
        ``stationary`` is True if the unit root is rejected at 5%.
    """
    from statsmodels.tsa.stattools import adfuller

    series, step = _prepare_series(values, "The ADF test")
    result = adfuller(
        series, _select_lag_by_aic(series, trend), "ct" if trend else "c", None, result_object=True
    )
    null_distribution = _bootstrap_dickey_fuller(series, trend, np.random.default_rng(seed))
    p_value = float(max(result.pvalue, np.mean(null_distribution <= result.statistic)))
    return StationarityTest(
        statistic=float(result.statistic),
        critical=float(min(result.critical_values["5%"], np.quantile(null_distribution, ALPHA))),
        p_value=p_value,
        textbook_p_value=float(result.pvalue),
        stationary=p_value <= ALPHA,
        lags=int(result.lags),
        step=step,
    )


def kpss_test(values: np.ndarray | pd.Series, *, trend: bool = False) -> StationarityTest:
    """Run the KPSS test of stationarity.

    Parameters
    ----------
    values, trend
        As in ``adf_test``.

    Returns
    -------
    StationarityTest
        ``stationary`` is True unless rejected at 5%. The p-value is clipped to 0.01–0.10.
    """
    series, step = _prepare_series(values, "The KPSS test")
    from statsmodels.tools.sm_exceptions import InterpolationWarning
    from statsmodels.tsa.stattools import kpss

    with warnings.catch_warnings(action="ignore", category=InterpolationWarning):
        result = kpss(series, "ct" if trend else "c", result_object=True)
    return StationarityTest(
        statistic=float(result.statistic),
        critical=float(result.critical_values["5%"]),
        p_value=float(result.pvalue),
        textbook_p_value=float(result.pvalue),
        stationary=bool(result.pvalue > ALPHA),
        lags=int(result.lags),
        step=step,
    )


def _prepare_series(values: np.ndarray | pd.Series, test: str) -> tuple[np.ndarray, int]:
    series = np.asarray(values, dtype=float)
    if series.ndim != 1:
        raise InputError(f"{test} got an array of shape {series.shape}. Give one series.")
    series = series[np.isfinite(series)]
    if len(series) < MIN_POINTS:
        raise InputError(
            f"{test} needs at least {MIN_POINTS} values, and got "
            f"{format_count(len(series), 'value')}."
        )
    step = -(-len(series) // MAX_POINTS)
    series = series[::step]
    if not has_variation(series):
        raise InputError(f"{test} needs values that vary, and these are all {series[0]:g}.")
    return (series - series.mean()) / series.std(), step


def _select_lag_by_aic(series: np.ndarray, trend: bool) -> int:
    """Return the lag that statsmodels selects, from one QR factorisation, not a fit per lag."""
    size, fixed_term_count = len(series), 2 + trend
    # Schwert's bound, capped so that AIC cannot exhaust a short series' degrees of freedom.
    max_lag = min(int(np.ceil(12 * (size / 100) ** 0.25)), size // 10)
    changes = np.lib.stride_tricks.sliding_window_view(np.diff(series), max_lag + 1)
    rows = len(changes)
    terms = np.vander(np.linspace(-1, 1, rows), 1 + trend)
    design = np.column_stack([terms, series[max_lag:-1], changes[:, -2::-1], changes[:, -1]])
    factor = np.asarray(np.linalg.qr(design, mode="r"))
    residual_squares = np.cumsum(factor[::-1, -1] ** 2)[::-1][fixed_term_count:]
    # Drop lags that are collinear with earlier ones, as in a nearly constant series.
    independent = np.minimum.accumulate(np.abs(np.diag(factor)[:-1]))[fixed_term_count - 1 :] > 1e-8
    residual_squares = residual_squares[independent]
    if not len(residual_squares) or residual_squares[-1] <= 1e-16 * rows:
        raise InputError(
            "The ADF test needs a series with some randomness, and this one hardly moves, or "
            "follows an exact rule as a counter does."
        )
    return int(np.argmin(rows * np.log(residual_squares) + 2 * np.arange(len(residual_squares))))


def _bootstrap_dickey_fuller(
    series: np.ndarray, trend: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return Dickey–Fuller statistics of random walks from the sign-flipped differences.

    This wild bootstrap preserves each date's volatility (Cavaliere and Taylor 2008), and needs no
    lags. The null distribution depends only on how variance accumulates over time, so a long series
    is merged into at most 500 steps with the same variances.
    """
    changes = np.diff(series)
    starts = np.arange(0, len(changes), -(-len(changes) // _MAX_BOOTSTRAP_STEPS))
    changes = np.sqrt(np.add.reduceat((changes - changes.mean()) ** 2, starts), dtype=np.float32)
    size = len(changes)
    steps = changes * (2 * rng.integers(2, size=(_DRAW_COUNT, size), dtype=np.int8) - 1)
    levels = steps.cumsum(axis=1)
    lagged_levels, step_squares = levels[:, :-1], changes @ changes
    # Sums of squares and products after regression on the deterministic terms, which are
    # orthonormal. The first lagged level is zero, and the raw products telescope.
    terms = np.linalg.qr(np.vander(np.linspace(-1, 1, size), 1 + trend))[0].astype(np.float32)
    step_fit, level_fit = steps @ terms, lagged_levels @ terms[1:]
    product = (levels[:, -1] ** 2 - step_squares) / 2 - np.vecdot(step_fit, level_fit)
    level_squares = np.vecdot(lagged_levels, lagged_levels) - np.vecdot(level_fit, level_fit)
    step_squares = step_squares - np.vecdot(step_fit, step_fit)
    residual = (step_squares * level_squares - product**2) / (size - 2 - trend)
    return product / np.sqrt(residual.clip(min=1e-30))

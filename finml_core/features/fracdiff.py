"""Fractional differencing, and the choice of its order d on training dates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from finml_core.data.columns import has_variation
from finml_core.data.market import Market, require_market
from finml_core.errors import InputError
from finml_core.explore.stationarity import MAX_POINTS, adf_test, kpss_test
from finml_core.formatting import format_count, format_list
from finml_core.methods import NumberParameter
from finml_core.progress import track_progress

ORDER = NumberParameter(
    "d", "Order d", 0.6, 0.0, 1.0, 0.05, "0 keeps the price, and 1 gives the return."
)
# Dates per matrix product. Longer blocks multiply more zeros; shorter ones use BLAS inefficiently.
_BLOCK_ROWS = 64


def fractional_weights(d: float, size: int) -> NDArray[np.float64]:
    """Compute the binomial weights of (1 - B)^d, where B is the lag operator.

    Parameters
    ----------
    d
        Order of differencing.
    size
        Number of weights, at least 1.

    Returns
    -------
    numpy.ndarray
        Shape (size,). Element k is the weight of the value k periods earlier.

    Examples
    --------
    >>> fractional_weights(0.4, 4).round(3).tolist()
    [1.0, -0.4, -0.12, -0.064]
    """
    if size < 1:
        raise InputError(f"size is {size}. It must be at least 1.")
    lags = np.arange(1, size)
    return np.concatenate([[1.0], np.cumprod((lags - 1 - d) / lags)])


def fractional_difference(
    log_prices: pd.DataFrame, d: float = 0.6, window: int = 252
) -> pd.DataFrame:
    """Apply (1 - B)^d to each log price, measured from the price ``window`` periods earlier.

    Truncated weights do not sum to zero, so they leave a share of the price level in the result: a
    unit root, and a dependence on the currency unit. Here the weight at lag ``window`` absorbs the
    tail, which makes the result a weighted sum of the last ``window`` log returns.

    Parameters
    ----------
    log_prices
        Dates × assets.
    d
        From 0 (the return over the window) to 1 (the latest return).
    window
        Number of returns in the sum.

    Returns
    -------
    pandas.DataFrame
        Dates × assets, in log-return units. The value at t uses rows up to t, and is NaN if its
        window has a missing price.
    """
    d = ORDER.check(d)
    if window < 1:
        raise InputError(f"window is {window}. It must be at least 1 period.")
    returns = np.diff(log_prices.to_numpy(dtype=float), axis=0)
    is_missing = ~np.isfinite(returns)
    returns[is_missing] = 0.0

    # Each row of the band holds the weights, oldest first, shifted by one column. Later returns are
    # multiplied by exact zeros, whereas an FFT would leak their rounding error into the past.
    padded = np.pad(fractional_weights(d - 1, window)[::-1], _BLOCK_ROWS - 1)
    band = sliding_window_view(padded, window + _BLOCK_ROWS - 1)[::-1].copy()
    result = np.full(log_prices.shape, np.nan)
    for start in range(window, len(result), _BLOCK_ROWS):
        past = returns[start - window : start + _BLOCK_ROWS - 1]
        result[start : start + _BLOCK_ROWS] = band[: len(past) - window + 1, : len(past)] @ past

    gap_counts = np.zeros(result.shape, dtype=np.int32)
    np.cumsum(is_missing, axis=0, out=gap_counts[1:])
    result[window:][gap_counts[window:] > gap_counts[:-window]] = np.nan
    return pd.DataFrame(result, index=log_prices.index, columns=log_prices.columns, copy=False)


TRAINING = NumberParameter(
    "training", "Training share", 0.7, 0.3, 1.0, 0.05, "The earliest dates, which alone choose d."
)
_ORDERS = [step / 20 for step in range(21)]
MIN_TRAINING_VALUES = 50
_LOW_POWER_OBSERVATIONS = 250


@dataclass(frozen=True, eq=False)
class DifferencingScan:
    """The stationarity of (1 - B)^d of one asset's log price, for d from 0 to 1.

    Attributes
    ----------
    asset
        The asset that was tested.
    kind
        The market's kind. Levels are differenced without taking logs.
    path
        The log price, on training and later dates.
    training_end
        The last date used to choose d.
    table
        By d, on training dates: ``adf`` and ``kpss`` with their critical values, p-values and
        ``passes_*`` flags, and ``memory``, the correlation with the log price.
    smallest_adf
        The smallest d that passes ADF, or None.
    recommended
        The smallest d that passes ADF and KPSS, or None.
    holdout
        The row of ``table`` for ``recommended``, recomputed on later dates. None if they are too
        few.
    notes
        Truncation of the series, and warnings about power.
    """

    asset: str
    kind: str
    path: pd.Series
    training_end: pd.Timestamp
    table: pd.DataFrame
    smallest_adf: float | None
    recommended: float | None
    holdout: pd.Series | None
    notes: tuple[str, ...]

    def differenced(self, d: float | None = None) -> pd.Series:
        """The series on all dates, named after its d: by default the recommended one, or 1."""
        if d is None:
            d = 1.0 if self.recommended is None else self.recommended
        return _difference_expanding(self.path, ORDER.check(d)).rename(d)


def scan_differencing(
    market: Market, asset: str | None = None, *, training: float = 0.7, seed: int = 0
) -> DifferencingScan:
    """Run ADF and KPSS for each d, and measure memory as the correlation with the log price.

    The weights reach back to the asset's first date. A fixed window is itself a difference, and can
    let a random walk pass at d near 0.

    Parameters
    ----------
    market
        Prices, returns or levels.
    asset
        One of ``market.assets``. None is the first.
    training
        The share of the asset's dates, from the start, on which d is chosen.
    seed
        Seed passed to ``adf_test``.

    Returns
    -------
    DifferencingScan
        Both tests for d = 0, 0.05, ..., 1, and the smallest d that passes.
    """
    assets = require_market(market, "Fractional differencing").assets
    asset = assets[0] if asset is None else asset
    if asset not in assets:
        raise InputError(f"There is no {asset} among {format_list(assets)}.")
    training, notes = TRAINING.check(training), []
    path = market.compute_log_prices()[asset].dropna()
    if len(path) > MAX_POINTS:
        notes.append(f"The scan of d uses the last {MAX_POINTS:,} of {len(path):,} values.")
        path = path.iloc[-MAX_POINTS:]
    train = path.iloc[: round(training * len(path))]
    if len(train) < MIN_TRAINING_VALUES:
        raise InputError(
            f"Choosing d needs at least {MIN_TRAINING_VALUES} training values, and {asset} has "
            f"{len(train)} of {format_count(len(path), market.period)}. Use a longer history."
        )
    if not has_variation(train.to_numpy()):
        raise InputError(f"{asset} never moves on its training dates. Choose another asset.")
    if len(train) < _LOW_POWER_OBSERVATIONS:
        notes.append(f"With {len(train)} training values both tests are weak, so d is rough.")

    rows = [
        _test_stationarity(_difference_expanding(train, d, "fft"), train, seed)
        for d in track_progress(_ORDERS)
    ]
    table = pd.DataFrame(rows, pd.Index(_ORDERS, name="d"))
    smallest_adf, recommended = (
        float(passes.index[int(passes.argmax())]) if passes.any() else None
        for passes in (table["passes_adf"], table["passes_adf"] & table["passes_kpss"])
    )
    holdout, test = None, path.iloc[len(train) :]
    if (
        recommended is not None
        and len(test) >= MIN_TRAINING_VALUES
        and has_variation(test.to_numpy())
    ):
        try:
            holdout = pd.Series(
                _test_stationarity(_difference_expanding(path, recommended)[test.index], test, seed)
            )
        except InputError as error:
            notes.append(f"The later dates could not be tested. {error}")
    return DifferencingScan(
        asset,
        market.kind,
        path,
        train.index[-1],
        table,
        smallest_adf,
        recommended,
        holdout,
        tuple(notes),
    )


def _difference_expanding(
    path: pd.Series, d: float, method: Literal["direct", "fft"] = "direct"
) -> pd.Series:
    """``fractional_difference`` with a window that reaches back to the first value.

    The ``method`` "fft" is faster, but leaks the rounding error of later values into earlier ones.
    """
    from scipy.signal import convolve

    returns = np.diff(path.to_numpy())
    summed = convolve(returns, fractional_weights(d - 1, len(returns)), method=method)
    return pd.Series(summed[: len(returns)], path.index[1:])


def _test_stationarity(series: pd.Series, path: pd.Series, seed: int) -> dict[str, float]:
    adf, kpss = adf_test(series, seed=seed), kpss_test(series)
    return {
        "adf": adf.statistic,
        "adf_critical": adf.critical,
        "adf_p_value": adf.p_value,
        "passes_adf": adf.stationary,
        "kpss": kpss.statistic,
        "kpss_critical": kpss.critical,
        "kpss_p_value": kpss.p_value,
        "passes_kpss": kpss.stationary,
        "memory": np.corrcoef(series, path.iloc[-len(series) :])[0, 1],
    }

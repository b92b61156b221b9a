"""EWMA, HAR and GARCH forecasts and the log-HAR regressors: the auxiliary inputs of a task.

Each value uses returns up to its own date.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.calendar import has_gaps, scale_window
from finml_core.data.market import Market
from finml_core.data.returns import scale_long_gaps
from finml_core.features.garch import compute_garch_volatility
from finml_core.features.own_calendar import apply_on_own_calendar
from finml_core.features.volatility import compute_ewma_volatility
from finml_core.features.windows import apply_in_halves
from finml_core.models.dataset import slice_if_contiguous

DECAYS = {"ewma": 0.94, "ewma_0.90": 0.90, "ewma_0.97": 0.97, "ewma_0.99": 0.99}
# Trading days, and the minimum in periods that keeps the windows distinct in slower data.
HAR_WINDOWS = {"har_short": (1, 1), "har_medium": (5, 3), "har_long": (21, 12)}
# Half-lives in trading days, and their minimums in periods for weekly or monthly data.
_SQUARED_HALF_LIVES = {
    "ratio_2_days": (2, 1),
    "ratio_126_days": (126, 24),
    "ratio_504_days": (504, 60),
}
_ABSOLUTE_HALF_LIVES = {"absolute_11_days": (11, 11), "absolute_63_days": (63, 18)}
_RETURN_HALF_LIVES = {
    "leverage_3_days": (3, 1),
    "leverage_11_days": (11, 3),
    "leverage_63_days": (63, 12),
}
_MARKET_MEANS = {
    "ratio_2_days": "market_ratio_2_days",
    "ratio_126_days": "market_ratio_126_days",
    "leverage_3_days": "market_leverage",
}
LOG_HAR_TERMS = (
    *_SQUARED_HALF_LIVES,
    *_ABSOLUTE_HALF_LIVES,
    *_RETURN_HALF_LIVES,
    *_MARKET_MEANS.values(),
    "market_correlation",
    "relative_level",
    "quarterly_season",
)
_NAMES = (*DECAYS, *HAR_WINDOWS, "garch", *LOG_HAR_TERMS)
_CHUNK_VALUES = 450_000  # its temporaries are small enough for the allocator to reuse
_MAX_RATIO = 30.0
_SEASON_QUARTERS = 8
_MIN_QUARTER_PERIODS = 10
_MIN_SHARE_OF_LONG_RUN = 0.05
# Concurrent jobs must fit the GARCH only once. A lock on the instance could not be pickled.
_GARCH_LOCK = threading.Lock()

type NamedPanels = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class VolatilityInputs(Mapping[str, np.ndarray]):
    """The inputs of the cells in ``is_selected``, by date and then asset, sliced by ``rows``.

    Each is computed on first access, so listing the keys computes nothing. Copies with other
    ``rows`` share the values.
    """

    market: Market
    horizon: int
    ewma: np.ndarray  # dates × assets, as is the next
    is_selected: np.ndarray
    rows: slice
    computed: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(name)
        with _GARCH_LOCK if name == "garch" else nullcontext():
            if name not in self.computed:
                for key, panel in self._iter_panels(name):
                    values = np.broadcast_to(panel, self.ewma.shape)[self.is_selected]
                    self.computed[key] = values.astype(float) if key == "ewma" else values
        return self.computed[name][self.rows]

    def __contains__(self, name: object) -> bool:
        return name in _NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)

    def _iter_panels(self, name: str) -> NamedPanels:
        """Yield ``name`` and the inputs that are used with it, one panel in memory at a time."""
        if name == "ewma":
            yield name, self.ewma
            return
        source = VolatilitySource(self.market)
        if name in LOG_HAR_TERMS:
            yield from source.iter_log_har_terms(self.ewma, self.horizon)
        elif name in HAR_WINDOWS:
            yield from source.iter_har_terms()
        elif name in DECAYS:
            yield name, source.compute_ewma(DECAYS[name])
        else:  # EWMA stands in until an asset has enough history for its first GARCH fit
            garch = source.compute_garch(self.horizon)
            yield name, np.where(np.isnan(garch), self.ewma, garch)


class VolatilitySource:
    """A market's returns, from which inputs are computed as dates × assets in float32.

    Windows and half-lives count each asset's own observations. Volatilities are annualised.
    """

    def __init__(self, market: Market) -> None:
        self._returns = scale_long_gaps(market.compute_log_returns(), market).to_numpy()
        self._is_present = market.compute_log_prices().notna().to_numpy()
        self._periods_per_year = market.asset_periods_per_year.to_numpy()
        self._annualization = np.sqrt(self._periods_per_year, dtype=np.float32)

    def compute_ewma(self, decay: float = DECAYS["ewma"]) -> np.ndarray:
        def smooth_returns(_: float, returns: pd.DataFrame) -> np.ndarray:
            # Stale prices decay EWMA towards zero, and the next return would then dominate QLIKE.
            floor = _MIN_SHARE_OF_LONG_RUN * compute_ewma_volatility(returns, 0.998).to_numpy()
            ewma = np.maximum(compute_ewma_volatility(returns, decay).to_numpy(), floor)
            return np.where(floor > 0, ewma, np.nan)

        return self._map_assets(smooth_returns, self._returns) * self._annualization

    def compute_garch(self, horizon: int) -> np.ndarray:
        def forecast_volatility(periods_per_year: float, returns: pd.DataFrame) -> pd.DataFrame:
            refit = scale_window(252, periods_per_year, min_periods=12)
            return compute_garch_volatility(returns, refit, horizon=horizon)

        return self._map_assets(forecast_volatility, self._returns) * self._annualization

    def iter_har_terms(self) -> NamedPanels:
        """Yield the root mean square return over each of ``HAR_WINDOWS``."""
        for name, window in HAR_WINDOWS.items():
            compute_term = partial(_compute_rolling_rms, *window)
            yield (
                name,
                self._map_assets(compute_term, self._returns, packs=True) * self._annualization,
            )

    def iter_log_har_terms(self, ewma: np.ndarray, horizon: int) -> NamedPanels:
        """Yield each of ``LOG_HAR_TERMS``. A market-wide term has one column.

        Every term is free of units, so that one set of coefficients serves all assets.

        Parameters
        ----------
        ewma
            The result of ``compute_ewma``. The ``ratio`` and ``absolute`` terms are logs of other
            moving averages over this one, and the ``leverage`` terms are mean returns over it.
        horizon
            Periods ahead. ``quarterly_season`` averages the asset's surprises in the same window of
            past quarters, which anticipates earnings announcements.
        """
        period_ewma = ewma / self._annualization
        for half_lives, transform in (
            (_SQUARED_HALF_LIVES, np.square),
            (_ABSOLUTE_HALF_LIVES, np.abs),
            (_RETURN_HALF_LIVES, np.positive),
        ):
            for name, half_life in half_lives.items():
                term = self._map_assets(partial(_compute_ewm, transform, *half_life), self._returns)
                if transform is np.square:
                    np.sqrt(term, out=term)
                term /= period_ewma
                if transform is not np.positive:
                    np.log(term.clip(1 / _MAX_RATIO, _MAX_RATIO, out=term), out=term)
                yield name, term
                if name in _MARKET_MEANS:
                    yield _MARKET_MEANS[name], _average_assets(term)
        yield "relative_level", _subtract_market_mean(np.log(ewma))
        yield "market_correlation", _estimate_correlation(self._returns)
        # Market-wide shocks in past quarters do not recur on a schedule.
        surprises = _subtract_market_mean(
            self._map_assets(
                partial(_compute_surprises, horizon), self._returns, period_ewma, packs=True
            )
        )
        season = self._map_assets(partial(_average_past_quarters, horizon), surprises, packs=True)
        yield "quarterly_season", season

    def _map_assets(
        self, function: Callable[..., Any], *panels: np.ndarray, packs: bool = False
    ) -> np.ndarray:
        """Call ``function(periods_per_year, *frames)`` on a few assets of one frequency at a time.

        If ``packs``, the frames lack the dates on which each asset is absent. Those are NaN in
        the result.
        """
        result = np.empty(self._returns.shape, np.float32, order="F")
        chunk_size = max(_CHUNK_VALUES // len(result), 2)
        needs_packing = has_gaps(self._is_present) & packs
        for frequency, is_packed in product(np.unique(self._periods_per_year), (False, True)):
            is_member = (self._periods_per_year == frequency) & (needs_packing == is_packed)
            members, compute_chunk = np.flatnonzero(is_member), partial(function, frequency)
            for start in range(0, len(members), chunk_size):
                columns = slice_if_contiguous(members[start : start + chunk_size])
                frames = [pd.DataFrame(panel[:, columns], copy=False) for panel in panels]
                result[:, columns] = (
                    apply_on_own_calendar(compute_chunk, self._is_present[:, columns], *frames)
                    if is_packed
                    else compute_chunk(*frames)
                )
        np.copyto(result, np.nan, where=~self._is_present)
        return result


def _compute_ewm(
    transform: np.ufunc, days: int, min_periods: int, periods_per_year: float, returns: pd.DataFrame
) -> pd.DataFrame:
    half_life = scale_window(days, periods_per_year, min_periods=min_periods)
    return apply_in_halves(
        lambda half: transform(half).ewm(halflife=half_life, ignore_na=True).mean(), returns
    )


def _compute_rolling_rms(
    days: int, min_periods: int, periods_per_year: float, returns: pd.DataFrame
) -> pd.DataFrame:
    if (window := scale_window(days, periods_per_year, min_periods=min_periods)) == 1:
        return returns.abs()
    return apply_in_halves(lambda half: (half**2).rolling(window, 1).mean() ** 0.5, returns)


def _compute_surprises(
    horizon: int, _: float, returns: pd.DataFrame, ewma: pd.DataFrame
) -> pd.DataFrame:
    """Return the log of the recent squared returns over their forecasts."""
    ratios = ((returns / ewma.shift()).to_numpy() ** 2).clip(max=50)
    means = apply_in_halves(
        lambda half: half.rolling(max(horizon, 3), 1).mean(), pd.DataFrame(ratios, copy=False)
    )
    return pd.DataFrame(np.log(means.to_numpy(np.float32) + 0.3), copy=False)


def _average_past_quarters(
    horizon: int, periods_per_year: float, surprises: pd.DataFrame
) -> pd.DataFrame:
    """Return zeros if ``horizon`` spans a quarter, or a quarter has too few periods."""
    quarter = scale_window(63, periods_per_year)
    values = np.nan_to_num(surprises.to_numpy(np.float32))
    total = np.zeros_like(values)
    if horizon < quarter and quarter >= _MIN_QUARTER_PERIODS:
        for quarter_count in range(1, _SEASON_QUARTERS + 1):
            lag = quarter_count * quarter - (horizon + max(horizon, 3)) // 2
            total[lag:] += values[:-lag]
    return pd.DataFrame(total / _SEASON_QUARTERS, copy=False)


def _subtract_market_mean(values: np.ndarray) -> np.ndarray:
    return values - _average_assets(values)


def _estimate_correlation(returns: np.ndarray) -> np.ndarray:
    """Return the log of the mean return's recent variance over the assets' own, as a column."""
    values = returns.astype(np.float32)
    squares = pd.DataFrame(np.c_[_average_assets(values) ** 2, _average_assets(values**2)])
    common, total = squares.ewm(halflife=11).mean().to_numpy().T
    share = (common / np.where(total > 0, total, 1)).clip(min=1e-3)
    return np.log(share[:, None], dtype=np.float32)


def _average_assets(values: np.ndarray) -> np.ndarray:
    """Return the mean of each date's known values, as a column."""
    is_known, sum_rows = ~np.isnan(values), partial(np.sum, axis=1, keepdims=True, dtype=np.float32)
    return sum_rows(np.where(is_known, values, 0)) / sum_rows(is_known).clip(min=1)

"""What a feature or a model is asked to predict."""

import numpy as np
import pandas as pd

from finml_core.data.market import Market, require_market
from finml_core.data.returns import scale_long_gaps
from finml_core.features.own_calendar import apply_on_own_calendar
from finml_core.features.windows import compute_moving_sum
from finml_core.formatting import format_count
from finml_core.methods import ChoiceParameter, NumberParameter

TARGET = ChoiceParameter(
    "target",
    "Forecast",
    "return",
    {"volatility": "Volatility", "return": "Return", "direction": "Direction"},
)
HORIZON = NumberParameter(
    "horizon", "Horizon", None, 1, 504, help="Periods ahead, in the data's frequency."
)


def resolve_horizon(market: Market, horizon: int | None) -> int:
    """The horizon in the market's own periods. None is about a month."""
    return HORIZON.check(horizon) or market.get_asset_window(21)


def describe_target(market: Market, target: str, horizon: int) -> str:
    """Describe a target, as in "return over the next 21 days"."""
    noun = "change" if target == "return" and market.kind == "levels" else target
    span = market.period if horizon == 1 else format_count(horizon, market.period)
    return f"{noun} over the next {span}"


class TargetSource:
    """A market's observations, from which one target is computed at any horizon and dates."""

    def __init__(self, market: Market, target: str) -> None:
        self._target, self._periods_per_year = target, market.calendars.periods_per_year
        values = market.compute_log_prices().to_numpy()
        self._is_observed = ~np.isnan(values)
        if target == "volatility":
            values = scale_long_gaps(market.compute_log_returns(), market).to_numpy() ** 2
        # All assets' observations are concatenated, so that a horizon is an offset.
        self._values = values.T[self._is_observed.T]
        self._indices = self._is_observed.T.cumsum(dtype=np.int32).reshape(values.T.shape).T - 1

    def find_known_cells(self, horizon: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return dates × assets at ``rows``: whether ``horizon`` observations follow."""
        return self._is_observed[rows] & (self._indices[rows] <= self._indices[-1] - horizon)

    def compute_target(self, horizon: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return dates × assets at ``rows``, as ``future_values`` defines it."""
        indices, values = self._indices[rows], self._values
        is_known = self.find_known_cells(horizon, rows)
        if not is_known.any():
            return np.full(indices.shape, np.nan)
        if self._target == "volatility":
            sums = compute_moving_sum(values, horizon).take(indices.T + 1, mode="clip").T
            outcomes = np.sqrt(sums * (self._periods_per_year / horizon))
        else:
            outcomes = (values.take(indices.T + horizon, mode="clip") - values[indices.T]).T
        return np.where(is_known, outcomes > 0 if self._target == "direction" else outcomes, np.nan)


def future_values(
    market: Market, target: str = "return", horizon: int | None = None
) -> pd.DataFrame:
    """Compute the target that follows each date, over each asset's next ``horizon`` observations.

    Parameters
    ----------
    market
        Prices, returns or levels.
    target
        "return" (log return, or the change of a level), "direction" (1 if that is positive,
        otherwise 0) or "volatility" (annualised root mean square return).
    horizon
        Number of periods. None is about a month.

    Returns
    -------
    pandas.DataFrame
        Dates × assets. The value at t uses rows after t, so it must not be used as a feature. NaN
        where the horizon extends past the data.
    """
    require_market(market, "A target")
    target, horizon = TARGET.check(target), resolve_horizon(market, horizon)
    values = TargetSource(market, target).compute_target(horizon)
    return pd.DataFrame(values, market.dates, market.assets, copy=False)


def find_outcome_rows(market: Market, horizon: int) -> pd.DataFrame:
    """Return the row index at which each outcome is known: over ``horizon`` later after a gap."""
    path = market.compute_log_prices()
    rows = path * 0 + np.arange(len(path))[:, None]
    return apply_on_own_calendar(
        lambda packed: packed.shift(-horizon), path.notna().to_numpy(), rows
    )

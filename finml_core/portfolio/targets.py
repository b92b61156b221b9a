"""Turn one set of weights and a rebalancing rule into target weights by row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import ChoiceParameter
from finml_core.portfolio.backtest import (
    compute_holding_returns,
    find_listed_assets,
    require_investable,
)
from finml_core.portfolio.risk_free import RiskFree, compute_cash_returns
from finml_core.risk.weights import WEIGHTING, Weights, resolve_weights

REBALANCE = ChoiceParameter(
    "rebalance",
    "Rebalancing",
    "period",
    {
        "period": "Every period",
        "monthly": "Monthly",
        "quarterly": "Quarterly",
        "yearly": "Yearly",
        "never": "Buy and hold",
    },
    help="How often the portfolio is traded back to its weights. They drift in between.",
)
_MIN_VOLATILITY_RETURNS = 12
_MAX_LEVERAGE = 20


@dataclass(frozen=True, eq=False)
class Targets:
    """The arguments of ``simulate_holdings``, and the weights for the row after the last."""

    rows: np.ndarray
    weights: np.ndarray  # rows × assets
    current: pd.Series  # by asset
    notes: tuple[str, ...]

    def to_frame(self, market: Market) -> pd.DataFrame:
        """Return the weights, with ``current``, dated by the close at which they are traded."""
        rows = np.append(self.rows, len(market.dates))
        weights = np.vstack([self.weights, self.current])[rows > 0]
        return pd.DataFrame(weights, market.dates[rows[rows > 0] - 1], self.current.index)


def resolve_current_weights(market: Market, weights: Weights) -> pd.Series:
    """Return the non-zero target weights of the assets that are listed on the last date."""
    base = _resolve_base_weights(require_investable(market, "A portfolio"), weights)
    columns = market.assets.get_indexer(base.index)
    sizes = find_listed_assets(market)[-1:, columns] * base.to_numpy()
    if _is_inverse_volatility(weights):
        returns = compute_holding_returns(market).to_numpy()[:, columns]
        sizes *= _compute_inverse_volatility(returns)[-1]
    _rescale_sides(sizes, base.to_numpy())
    current = pd.Series(sizes[0], base.index)
    if not current.any():
        raise InputError(f"None of {format_list(current.index)} is listed on the last date.")
    return current[current != 0]


def build_targets(
    market: Market, weights: Weights, rebalance: str = "period", risk_free: RiskFree = 0.0
) -> Targets:
    """Schedule ``weights``. That of an unlisted asset goes pro rata to the others on its side."""
    base = _resolve_base_weights(require_investable(market, "A portfolio"), weights)
    columns = market.assets.get_indexer(base.index)
    returns = compute_holding_returns(market).to_numpy()[:, columns]
    # Row i describes the start of row i, and the extra row is the close of the last date.
    is_listed = np.vstack([np.zeros(len(base), bool), find_listed_assets(market)[:, columns]])
    # A first return in a file of returns implies a price on the previous row.
    if market.kind == "returns":
        is_listed[(~np.isnan(returns)).argmax(0), np.arange(len(base))] = True
    is_listed[0] = ~np.isnan(returns[0])
    sizes = is_listed * base.to_numpy()
    if _is_inverse_volatility(weights):
        sizes *= _compute_inverse_volatility(returns)
    is_invested = _rescale_sides(sizes, base.to_numpy())
    if not is_invested[:-1].any():
        raise InputError(f"The holdings {format_list(base.index)} have no return in these dates.")

    first_row = int(is_invested.argmax())
    entry_rows = is_listed.argmax(0)
    if rebalance == "never":
        rows = np.unique(entry_rows.clip(first_row, len(returns)))
        rows = rows[rows < len(returns)]
        cash_returns = compute_cash_returns(market, risk_free).to_numpy()
        targets = _buy_and_hold(sizes, rows, entry_rows, 1 + np.nan_to_num(returns), cash_returns)
    else:
        rows = _find_rebalance_rows(market.dates, rebalance, first_row)
        targets = sizes[rows]
    notes = []
    if len(late := base.index[entry_rows > first_row]):
        notes.append(
            f"Listed after the start, with the weight shared among the other holdings until then: "
            f"{format_list(late)}."
        )
    if len(ended := base.index[~is_listed[-1]]):
        notes.append(f"No longer listed, and valued at the last price: {format_list(ended)}.")
    return Targets(rows, targets, pd.Series(sizes[-1], base.index), tuple(notes))


def _is_inverse_volatility(weights: Weights) -> bool:
    return isinstance(weights, str) and weights == "inverse_volatility"


def _rescale_sides(sizes: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Scale each row's long and short ``sizes`` to the totals of ``base``, in place.

    Return, by row, whether every side of ``base`` has a holding.
    """
    is_invested = np.ones(len(sizes), bool)
    for side in (base > 0, base < 0):
        if side.any():
            totals = sizes @ side
            is_invested &= totals != 0
            scale = base[side].sum() / np.where(totals != 0, totals, np.inf)
            np.multiply(sizes, scale[:, None], out=sizes, where=side)
    return is_invested


def _resolve_base_weights(market: Market, weights: Weights) -> pd.Series:
    """Return the non-zero weights by asset. Both rules start from equal weights."""
    has_return = market.returns().notna().any()
    if not has_return.any():
        raise InputError(f"A portfolio needs at least 3 dates. This data has {market.describe()}.")
    if weights is None or isinstance(weights, str):
        WEIGHTING.check(weights)
    base, _ = resolve_weights(weights, pd.Series(1.0, market.assets[has_return]), market)
    if not base.any():
        raise InputError("The portfolio holds only cash. Give at least one asset a weight.")
    if (leverage := base.abs().sum()) > _MAX_LEVERAGE:
        raise InputError(
            f"The weights add up to {leverage:,.0f} times the capital, long and short, and the "
            f"limit is {_MAX_LEVERAGE}. Give shares of capital, such as 0.05 for 5%."
        )
    return base[base != 0]


def _compute_inverse_volatility(returns: np.ndarray) -> np.ndarray:
    """Invert the volatility of all earlier rows. A short history takes the median asset's."""
    volatility = pd.DataFrame(returns).expanding(_MIN_VOLATILITY_RETURNS).std().to_numpy()
    inverse = pd.DataFrame(1 / np.where(volatility < 1e-12, np.inf, volatility))
    median = inverse.where(inverse > 0).median(axis=1).fillna(1.0).to_numpy()
    filled = np.where(inverse.isna(), median[:, None], inverse)
    return np.vstack([np.ones(returns.shape[1]), filled])


def _find_rebalance_rows(dates: pd.DatetimeIndex, rebalance: str, first_row: int) -> np.ndarray:
    rows = np.arange(first_row, len(dates))
    if rebalance == "period":
        return rows
    periods = dates[first_row:].to_period(calendar.RESAMPLING[rebalance])
    return rows[~periods.duplicated()]


def _buy_and_hold(
    sizes: np.ndarray,
    rows: np.ndarray,
    entry_rows: np.ndarray,
    growth: np.ndarray,
    cash_returns: np.ndarray,
) -> np.ndarray:
    """Trade only to buy each late listing, which the holdings on its side pay for pro rata."""
    targets = sizes[rows]
    for index in range(1, len(rows)):
        span, previous = slice(rows[index - 1], rows[index]), targets[index - 1]
        values = previous * growth[span].prod(0)
        capital = values.sum() + (1 - previous.sum()) * (1 + cash_returns[span]).prod()
        values /= capital if capital > 0 else np.inf
        target, is_new = sizes[rows[index]], entry_rows == rows[index]
        for sign in (1, -1):
            if (is_bought := is_new & (sign * target > 0)).any():
                shares = target[is_bought] / target[sign * target > 0].sum()
                is_sold = sign * values > 0
                values[is_bought] = shares * values[is_sold].sum()
                values[is_sold] *= 1 - shares.sum()
        targets[index] = values
    return targets

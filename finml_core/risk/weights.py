"""A portfolio's weights, from a rule or from the user."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.asset_names import is_cash_name
from finml_core.data.market import Market
from finml_core.data.returns import find_cash_holdings
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter

type Weights = Mapping[Any, float] | pd.Series | Sequence[float] | np.ndarray | str | None
WEIGHTING = ChoiceParameter(
    "weights",
    "Portfolio",
    "equal",
    {"equal": "Equal weights", "inverse_volatility": "1 / volatility"},
)
_MAX_WEIGHT = 1e30  # above any position in currency, and too small to overflow a variance


def resolve_weights(
    weights: Weights, volatility: pd.Series, market: Market
) -> tuple[pd.Series, float]:
    """Return a weight for each asset of ``volatility``, and the total weight of cash.

    Given weights are not rescaled, and an asset that they do not name has none. A list or an
    array follows the order of ``market.assets``. The rules hold neither cash nor factors.
    """
    if weights is None or isinstance(weights, str):
        raw = volatility ** (0 if WEIGHTING.check(weights) == "equal" else -1)
        if (is_investable := raw.index.isin(market.investable_assets)).any():
            raw = raw.where(is_investable, 0.0)
        return raw / raw.sum(), 0.0
    given = _index_by_asset(weights, market.assets)
    is_valid = [isinstance(value, Real) and abs(float(value)) < _MAX_WEIGHT for value in given]
    if not all(is_valid):
        invalid = (f"{asset} ({value!r})" for asset, value in given[~np.array(is_valid)].items())
        raise InputError(
            f"There is no usable weight for {format_list(invalid)}. "
            "Give numbers, such as 0.05 for 5%, or 0 for an asset that is not held."
        )
    nonzero = given[given != 0].astype(float)
    if nonzero.empty:
        raise InputError("Every weight is zero. Give at least one asset a weight.")
    unmeasured = nonzero.index.difference(volatility.index)
    cash = find_cash_holdings(market, unmeasured) if len(unmeasured) else []
    if len(unmeasured := unmeasured.difference(cash)):
        raise InputError(
            f"The portfolio holds {format_list(unmeasured)}, with too little history or movement "
            "to measure risk. Use more dates, or a weight of 0."
        )
    return nonzero.reindex(volatility.index, fill_value=0.0), float(nonzero[cash].sum())


def _index_by_asset(weights: Any, assets: pd.Index) -> pd.Series:
    """Return the unvalidated values of ``weights``, with labels matched to ``assets``."""
    if isinstance(weights, list | tuple) or (isinstance(weights, np.ndarray) and weights.ndim == 1):
        if len(weights) != len(assets):
            raise InputError(
                f"There are {format_count(len(weights), 'weight')} for "
                f"{format_count(len(assets), 'asset')}. Give one for each, in order, or name them "
                "in a dict."
            )
        return pd.Series(list(weights), assets, dtype=object)
    if not isinstance(weights, Mapping | pd.Series):
        raise InputError(
            f"The weights are a {type(weights).__name__}. "
            "Give a dict or Series by asset, or a flat list with one number for each."
        )
    folded = assets.str.strip().str.casefold()
    unambiguous = ~folded.duplicated(keep=False)
    spelling = dict(zip(folded[unambiguous], assets[unambiguous], strict=True))
    names, values = [], []
    for label, value in weights.items():
        name = str(label)
        names.append(name if name in assets else spelling.get(name.strip().casefold(), name))
        values.append(value)
    given = pd.Series(values, names, dtype=object)
    if unknown := [name for name in given.index.difference(assets) if not is_cash_name(name)]:
        raise InputError(
            f"The weights name {format_list(unknown)}, which the data does not have. "
            f"It has {format_list(assets)}."
        )
    if given.index.has_duplicates:
        repeated = given.index[given.index.duplicated()].unique()
        raise InputError(f"The weights repeat {format_list(repeated)}. Give each asset one.")
    return given

"""The units in which portfolio weights are written, and their conversion to decimals."""

import pandas as pd

from finml_core.methods import ChoiceParameter

WEIGHT_UNIT = ChoiceParameter(
    "weight_unit",
    "Unit of the weights",
    None,
    {
        "decimal": "Decimal",
        "percent": "Percent",
        "basis_points": "Basis points",
        "market_value": "Market value",
    },
    "Decimals are used as written. Market values are divided by their total.",
)
_DIVISORS = {"decimal": 1, "percent": 100, "basis_points": 10_000}
_MAX_POSITION, _MAX_NET_EXPOSURE, _MAX_GROSS_EXPOSURE = 3.5, 5.0, 10.0
_MAX_GROSS_IF_FULLY_INVESTED = 25.0
_MAX_GROSS_TO_NET = 5.0


def infer_weight_unit(values: pd.Series) -> str:
    """Return the first of "decimal" and "percent" with plausible leverage, or "market_value"."""
    for unit in ("decimal", "percent"):
        weights = values / _DIVISORS[unit]
        gross_exposure = weights.abs().sum()
        if is_fully_invested(weights) and gross_exposure <= _MAX_GROSS_IF_FULLY_INVESTED:
            return unit
        if (
            not (weights.abs() > _MAX_POSITION).any()
            and abs(weights.sum()) <= _MAX_NET_EXPOSURE
            and gross_exposure <= _MAX_GROSS_EXPOSURE
        ):
            return unit
    return "market_value"


def is_fully_invested(weights: pd.Series) -> bool:
    """Whether decimal ``weights`` sum to 1, within rounding."""
    return bool(abs(weights.sum() - 1) <= 0.011)


def is_market_neutral(values: pd.Series) -> bool:
    """Whether the net of ``values`` is too small, or negative, to stand for the capital."""
    return bool(values.abs().sum() > _MAX_GROSS_TO_NET * values.sum())


def convert_weights(values: pd.Series, unit: str) -> pd.Series:
    """Convert ``values``, written in ``unit``, to decimal weights.

    Market values are divided by their net total, or by the larger of the long and the short
    total if ``is_market_neutral``.
    """
    if unit != "market_value":
        return values / _DIVISORS[unit]
    larger_side = max(values.clip(lower=0).sum(), -values.clip(upper=0).sum())
    return values / ((larger_side if is_market_neutral(values) else values.sum()) or 1)

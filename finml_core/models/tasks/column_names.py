"""Read the timing of a table's target and predictors from their names."""

import re

import numpy as np
import pandas as pd

_DAYS_PER_UNIT = {
    r"mins?|minutes?": 1 / 1440,
    r"h|hours?": 1 / 24,
    r"d|days?": 1.0,
    r"w|wks?|weeks?": 7.0,
    r"m|mos?|mths?|months?": 365.25 / 12,
    r"q|qtrs?|quarters?": 365.25 / 4,
    r"y|yrs?|years?": 365.25,
}
_UNIT = "|".join(_DAYS_PER_UNIT)
_PERIOD = rf"(\d+ )?({_UNIT}|periods?)"
_OUTCOME = (
    r"(returns?|rets?|excess|log|vol|volatility|variance|drawdown|growth|change|direction|up|down"
    r"|sign|class|label|target|outcome|loss|profit|sales|revenue|earnings|inflation|recession)"
)
# "future", "lead" and "next" also name contracts, a metal and a company, so they need a context.
_FORWARD_NAME = re.compile(
    rf"\b(next ({_PERIOD}|{_OUTCOME}|\d+|close|open|price|value|eps|rating|state|regime)"
    rf"|^future ({_PERIOD}|{_OUTCOME})"
    rf"|({_PERIOD}|{_OUTCOME}) (next|ahead)"
    rf"|{_OUTCOME} (future|lead)( \d+| {_PERIOD})?$"
    r"|tomorrow|subsequent)\b"
)
_FORWARD_OR_QUOTE_NAME = re.compile(
    rf"\b((fwd|forward) ({_PERIOD}|{_OUTCOME}|\d+)|({_PERIOD}|{_OUTCOME}) (fwd|forward))\b"
)
_QUOTE_WORDS = {"rate", "price", "premium", "points", "spread", "pe", "eps", "curve"}
_EVENT_WORDS = {"default", "defaulted", "bankrupt", "bankruptcy", "churn", "churned", "fraud"}
_PAST_WORDS = {"lag", "lagged", "prev", "previous", "prior"}


def is_forward_name(name: str) -> bool:
    """Whether ``name`` is unambiguously that of a later outcome, such as ``next_return``."""
    words = _split_words(name)
    if "NEXT" in name and re.search(r"[a-z]{2}", name):  # a ticker, as in NEXT_return
        words = [word for word in words if word != "next"]
    text = " ".join(words)
    return bool(
        _FORWARD_NAME.search(text)
        or (_FORWARD_OR_QUOTE_NAME.search(text) and _QUOTE_WORDS.isdisjoint(words))
        or re.search(r"(?<![a-z])t\s*\+\s*\d", name.lower())
    )


def is_order_implied_by_names(target: str, predictors: pd.Index, *, is_numeric: bool) -> bool:
    """Whether the target is named as a later outcome, or every predictor as an earlier value."""
    return bool(
        is_forward_name(target)
        or (_EVENT_WORDS.intersection(_split_words(target)) and not is_numeric)
        or all(_PAST_WORDS.intersection(_split_words(str(name))) for name in predictors)
    )


def parse_horizon(name: str, calendar: pd.DatetimeIndex) -> int | None:
    """Return the dates of the sorted ``calendar`` that a period in ``name`` spans, or None.

    ``12m``, ``1y`` and ``next_year`` each span 12 monthly dates, and ``t+3`` spans 3 of any kind.
    """
    if offset := re.search(r"(?<![a-z])t\s*\+\s*([1-9]\d*)(?![\da-z])", name.lower()):
        return int(offset[1])
    text = " ".join(_split_words(name))
    match = re.search(rf"\b(\d+) ({_UNIT})\b", text) or re.search(rf"\bnext ()({_UNIT})\b", text)
    if not match or len(calendar) < 2:
        return None
    count, unit = int(match[1] or 1), match[2]
    days = ((calendar - calendar[0]) / pd.Timedelta(days=1)).to_numpy()
    gap = np.median(np.diff(days))
    unit = "min" if unit == "m" and gap < 1 / 24 else unit
    unit_days = next(size for key, size in _DAYS_PER_UNIT.items() if re.fullmatch(key, unit))
    if unit_days == 1 and gap == 1:  # trading days
        return count
    end_indices = np.searchsorted(days, days + count * unit_days - gap / 2)
    return max(int((end_indices - np.arange(len(days))).max()), 1)


def _split_words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())

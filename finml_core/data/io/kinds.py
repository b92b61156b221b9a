"""Tell prices, returns and levels apart, and returns in percent from decimals."""

from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.asset_names import parse_years_to_maturity
from finml_core.data.calendar import infer_periods_per_year
from finml_core.data.io import behavior
from finml_core.data.io.hints import (
    ASSET_WORD,
    EXCHANGE_WORD,
    PERCENT_WORD,
    PRICE_WORD,
    RATE_WORD,
    RETURN_WORD,
    STATISTICS_WORD,
    Hints,
    has_rate_unit,
    is_rate_name,
)
from finml_core.data.io.names import is_ticker_like
from finml_core.errors import AmbiguousError
from finml_core.formatting import quote_text

MISSING_RETURN_CODE = -99
_MAX_JUDGED = 12
_MIN_COUNT_TO_ASK = 10
# Rates in percent rarely have a median above this, and prices below it are unusual.
_MAX_RATE_MEDIAN = 10

type _Series = dict[str, np.ndarray]


def _sample_series(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    step = -(-frame.shape[1] // _MAX_JUDGED)
    columns = zip(frame.columns[::step], frame.to_numpy().T[::step], strict=True)
    series = {
        str(name): values[(np.abs(values) < 1e100) & (values != MISSING_RETURN_CODE)]
        for name, values in columns
    }
    return {name: values for name, values in series.items() if len(values)}


def _is_majority(flags: list[Any]) -> bool:
    return 2 * sum(flags) > len(flags)


def infer_kind(frame: pd.DataFrame, hints: Hints) -> str:
    """Return "prices", "returns" or "levels" for a dates × assets frame.

    Raises
    ------
    AmbiguousError
        If the values could be low prices or rates, and nothing in the file says which.
    """
    series = _sample_series(frame)
    if not series:
        return "prices"
    is_rate = _is_named_as_rate(series, hints)
    if _has_returns(series, hints, is_rate) or has_gross_returns(frame, hints):
        return "returns"
    values = frame.to_numpy().T
    signed = values[np.fmin.reduce(values, axis=1) < 0]
    if is_rate or hints.has_percent_sign or any(map(behavior.is_signed_series, signed)):
        return "levels"
    if hints.role != "series" or hints.has_volume or hints.has_match(EXCHANGE_WORD):
        return "prices"
    if _is_majority([_is_rate_like(values) for values in series.values()]):
        return "levels"
    if _is_price_or_rate(series, hints):
        name, example = next(iter(series.items()))
        raise AmbiguousError(
            f"{hints.source}: is {example[-1]:g} in {quote_text(name)} a price, or a rate such as "
            f"{example[-1]:g}%? Prices are compared by returns, and rates by differences.",
            {"Prices": {"kind": "prices"}, "Rates or other levels": {"kind": "levels"}},
        )
    return "prices"


def _has_returns(series: _Series, hints: Hints, is_rate: bool) -> bool:
    sizes = {name: 2 * np.abs(values).mean() for name, values in series.items()}
    if _is_majority([size > 100 for size in sizes.values()]):
        return False  # an index, a profit or a flow
    is_named = hints.role == "return" or hints.has_match(RETURN_WORD, "labels", "stem")
    if is_named and not hints.has_match(r"cum|收益率", "labels"):
        # A file named "returns" may hold the growth of 1, or prices.
        is_growth = [
            behavior.is_price_like(v) and np.median(v) > 0.5 and not has_rate_unit(name)
            for name, v in series.items()
        ]
        if not any(is_growth) or (hints.role == "return" and max(sizes.values()) < 2):
            return True
    if is_rate and not is_named and hints.has_match(RATE_WORD, "labels"):
        return False
    if hints.role in {"close", "adjusted"}:
        return _is_majority(
            [(v < 0).mean() > 0.2 and behavior.is_return_like(v) for v in series.values()]
        )
    returns = [name for name, values in series.items() if behavior.is_return_like(values)]
    # A bill's return persists, and is no larger than the others.
    largest = max((sizes[name] for name in returns), default=0)
    is_small = [size <= largest for size in sizes.values()]
    return 2 * len(returns) > len(series) or (3 * len(returns) >= len(series) and all(is_small))


def has_gross_returns(frame: pd.DataFrame, hints: Hints) -> bool:
    """Whether returns are written as price relatives: 1.01 for 1%."""
    is_priced = hints.role in {"close", "adjusted"} or any(
        map(hints.has_match, (PRICE_WORD, EXCHANGE_WORD))
    )
    if is_priced and not hints.has_match(RETURN_WORD):
        return False
    return _is_majority([behavior.is_gross_return_like(v) for v in _sample_series(frame).values()])


def _is_named_as_rate(series: _Series, hints: Hints) -> bool:
    names, means = list(series), [values.mean() for values in series.values()]
    if _is_majority([is_rate_name(name) and has_rate_unit(name) for name in names]):
        return True
    if hints.has_volume and not is_rate_name(hints.labels):
        return False
    if hints.has_match(PERCENT_WORD, "titles") and not hints.has_match(PRICE_WORD, "titles"):
        return bool(max(means) < 100)
    is_large = _is_majority([mean >= 30 for mean in means]) or max(means) >= 60
    if is_large or hints.has_match(EXCHANGE_WORD, "titles", "stem"):
        return False
    is_tenor = [parse_years_to_maturity(name) is not None for name in names]
    is_moody = {"AAA", "BAA"} <= set(names)
    if is_moody or _is_majority(is_tenor) or _is_majority(list(map(is_rate_name, names))):
        return True
    if hints.has_match(ASSET_WORD) or hints.has_match(EXCHANGE_WORD):
        return False
    return hints.has_match(RATE_WORD, "titles") or is_rate_name(hints.stem)


def _count_decimals(values: np.ndarray) -> int:
    """Return the decimals that nearly all values need, up to 6."""
    fits = (np.isclose(values.round(n), values, 1e-7, 0).mean() > 0.98 for n in range(6))
    return next((n for n, is_fit in enumerate(fits) if is_fit), 6)


def _is_rate_like(values: np.ndarray) -> bool:
    """Whether a series does what no price does: moves in policy steps, or leaves zero again."""
    if len(values) < 20 or values.max() > 25:
        return False
    changes = np.diff(values)
    is_stepped = 0 < (changes != 0).mean() < 0.2 and bool(np.all(values * 8 % 1 == 0))
    is_near_zero = (values < 0.03 * values.max()) & (values < 0.2)
    recovers = is_near_zero.sum() > 5 and values[is_near_zero.argmax() :].max() > 0.5 * values.max()
    is_smooth = np.quantile(np.abs(changes), 0.99) < 0.15 * values.max() and values[0] > 0.2
    return is_stepped or bool(recovers and is_smooth and _count_decimals(values) <= 3)


def _is_price_or_rate(series: _Series, hints: Hints) -> bool:
    if any(map(hints.has_match, (PRICE_WORD, ASSET_WORD))) or hints.has_match(
        r"index|ticker|symbol"
    ):
        return False
    if _is_majority(list(map(is_ticker_like, series))) and not hints.has_match(STATISTICS_WORD):
        return False
    is_growth = all(abs(v[0] - 1) < 0.1 and _count_decimals(v) > 3 for v in series.values())
    is_low = all(np.median(v) < _MAX_RATE_MEDIAN and v.max() < 25 for v in series.values())
    return is_low and not is_growth and max(map(len, series.values())) >= _MIN_COUNT_TO_ASK


def find_undersized_returns(returns: pd.DataFrame) -> pd.Index:
    """Return the columns that change sign, yet are as small as decimals beside percent."""
    sizes = returns.abs().mean()
    return returns.columns[(sizes < sizes.median() / 30) & ((returns < 0).mean() > 0.2)]


def find_non_returns(returns: pd.DataFrame) -> pd.Index:
    """Return the columns of a file of returns that are prices or other large levels."""
    values = returns.to_numpy()
    is_positive = np.fmin.reduce(values) > 0
    if not is_positive.any() or is_positive.all():
        return returns.columns[:0]
    largest_return = np.nanquantile(np.fmax.reduce(np.abs(values[:, ~is_positive])), 0.5)
    candidates = returns.loc[:, is_positive]
    return candidates.columns[candidates.median() > 2 * largest_return]


def infer_percent(returns: pd.DataFrame, hints: Hints) -> bool:
    """Whether returns are written in percent.

    Raises
    ------
    AmbiguousError
        If they are plausible both for a calm asset in percent and for a wild one in decimals.
    """
    series = list(_sample_series(returns).values())
    if hints.has_percent_sign or not series:
        return hints.has_percent_sign
    values = np.concatenate(series)
    impossible_count = (values < -1).sum()
    if impossible_count > max(0.002 * len(values), len(returns) > 50):
        return True
    periods_per_year = infer_periods_per_year(pd.DatetimeIndex(returns.index))
    deviation = np.median([np.quantile(np.abs(each), 0.9) for each in series]) / 1.645
    volatility = deviation * np.sqrt(periods_per_year)  # a year, if the values are decimals
    is_coarse = _count_decimals(values) <= 2
    if hints.has_match(PERCENT_WORD):
        # A spreadsheet stores 0.0058 for a cell that it shows as 0.58%, under the same heading.
        if volatility >= 0.6 or _count_decimals(values) <= 3:
            return True
    elif volatility < (0.3 if is_coarse else 0.9) or hints.has_match("decimal"):
        return False
    if volatility > 0.9 and hints.has_match(r"\bpct\b(?! ch)") and _count_decimals(values) <= 4:
        return True  # pandas' pct_change gives decimals, and with all their digits
    log_growth = [np.log1p(np.maximum(each, -0.999)) for each in series]
    is_absurd = [abs(g.sum()) > 9 and abs(g.mean()) * periods_per_year > 1.5 for g in log_growth]
    if volatility > 3 or _is_majority(is_absurd) or (impossible_count and volatility > 0.9):
        return True
    example = float(np.quantile(np.abs(values), 0.75, method="nearest"))
    answers = [
        (f"Decimals: {100 * example:.3g}%", {"percent": False}),
        (f"Percent: {example:.3g}%", {"percent": True}),
    ]
    raise AmbiguousError(
        f"{hints.source}: is the return {example:.3g} a decimal ({100 * example:.3g}%) or in "
        f"percent ({example:.3g}%)? Annual volatility would be about {volatility:.0%} or "
        f"{volatility / 100:.1%}.",
        dict(answers[::-1] if volatility > 2 else answers),
    )

"""Detect non-positive prices and inconsistent open, high, low and close values."""

import numpy as np

from finml_core.data.quality.context import DetectedIssues, QualityCheckContext, find_runs
from finml_core.data.validation import find_total_losses
from finml_core.formatting import format_count

BAR_FIELDS = ("open", "high", "low")
_ROUNDING_TOLERANCE = 1e-4
_PROBLEMS = (
    "An open, high or low of zero or less",
    "The high is below the low",
    "The close is outside the high and low",
    "The open is outside the high and low",
    "Negative volume",
)


def find_non_positive_values(context: QualityCheckContext) -> DetectedIssues:
    """Find prices of zero or less, or returns below −100%."""
    is_prices = context.market.kind == "prices"
    cells = np.flatnonzero(context.values <= 0 if is_prices else context.values < -1)
    # Indices among the cells with a value, so that another asset's dates do not split a run.
    indices = np.flatnonzero(~np.isnan(context.values)).searchsorted(cells) if len(cells) else cells
    starts, periods = find_runs(indices, cells // context.shape[1])
    detail = [
        f"A {'price' if is_prices else 'return'} of {value:g}".replace("-", "−")
        + _describe_duration(context, period_count)
        for value, period_count in zip(context.values[cells[starts]], periods, strict=True)
    ]
    if is_prices:
        rows, columns = find_total_losses(context.market.frame.to_numpy())
        for index in np.searchsorted(cells[starts], columns * context.shape[1] + rows, "right") - 1:
            detail[index] += ", which counts as a total loss"
    size = np.full(len(starts), np.nan)
    return DetectedIssues(cells[starts], cells[starts + periods - 1], periods, size, detail, cells)


def find_invalid_bars(context: QualityCheckContext) -> DetectedIssues:
    """Find bars whose open or close lies outside the high and low by more than rounding error."""
    market = context.market
    fields = {name: field.to_numpy() for name, field in market.fields.items()}
    close = market.frame.to_numpy()
    row, asset = np.nonzero(_screen_bars(close, fields, market.kind))
    cells = np.sort(asset * context.shape[1] + row)

    opens, high, low, volume = (context.get_field(name, cells) for name in (*BAR_FIELDS, "volume"))
    close = context.values[cells]
    not_positive = np.zeros(len(cells), dtype=bool)
    if market.kind == "prices":
        not_positive = np.fmin.reduce([opens, high, low]) <= 0
        close = np.where(close > 0, close, np.nan)
    excess = np.array(
        [low - high, np.fmax(close - high, low - close), np.fmax(opens - high, low - opens)]
    )
    scale = np.fmax.reduce(np.abs([close, high, low]))
    problems = np.vstack([not_positive, excess > _ROUNDING_TOLERANCE * scale, volume < 0])
    # find_non_positive_values reports a close of zero or less.
    is_invalid = problems.any(axis=0) & ~((context.values[cells] <= 0) & (market.kind == "prices"))

    max_excess = np.where(problems[1:4].any(axis=0) & ~not_positive, np.fmax.reduce(excess), np.nan)
    max_excess = (max_excess / close if market.kind == "prices" else max_excess)[is_invalid]
    cells, problem = cells[is_invalid], problems.argmax(axis=0)[is_invalid]
    starts, periods = find_runs(
        np.searchsorted(context.observations.cells, cells), cells // context.shape[1]
    )
    detail = [
        _PROBLEMS[problem_index] + _describe_duration(context, period_count)
        for problem_index, period_count in zip(problem[starts], periods, strict=True)
    ]
    size = np.fmax.reduceat(max_excess, starts)
    return DetectedIssues(cells[starts], cells[starts + periods - 1], periods, size, detail, cells)


def _screen_bars(close: np.ndarray, fields: dict[str, np.ndarray], kind: str) -> np.ndarray:
    """Flag the cells that violate any ordering of a bar, without allocating a float array."""
    prices = {name: fields[name] for name in BAR_FIELDS if name in fields} | {"close": close}
    is_suspect = np.zeros_like(close, dtype=bool)
    for name, values in prices.items():
        if name != "high" and "high" in prices:
            is_suspect |= values > prices["high"]
        if name in {"open", "close"} and "low" in prices:
            is_suspect |= values < prices["low"]
        if name != "close" and kind == "prices":
            is_suspect |= values <= 0
    if "volume" in fields:
        is_suspect |= fields["volume"] < 0
    return is_suspect


def _describe_duration(context: QualityCheckContext, periods: int) -> str:
    return f", for {format_count(periods, context.market.period)}" if periods > 1 else ""

"""The refit schedule and the score scale that all detectors share.

A score of s means that about 1 reference value in 10ˢ was as large.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.progress import track_progress
from finml_core.stats.schedule import list_growing_blocks

_INTRADAY_REFIT_GROWTH = 0.01
_KNOT_COUNT = 40
_TARGET_REFERENCE_SIZE = 120_000  # older dates are dropped once there are this many values
_MIN_REFERENCE_SIZE = 20
_MAX_HISTORY_CELLS = 3_000_000


def get_warmup_length(market: Market) -> int:
    """Return the rows before the first fit. Tail scores start after twice as many."""
    return market.window(126, least=24)


def choose_history_length(market: Market) -> int:
    """Return how many earlier rows to warm up on: three years, or more while that is cheap."""
    affordable_rows = _MAX_HISTORY_CELLS // len(market.assets) - len(market.dates)
    return max(market.window(756, least=60), affordable_rows)


def get_date_index(market: Market, date: Any) -> int:
    """Return the row of ``date`` in ``market``, or raise ``InputError``."""
    try:
        return cast("int", market.dates.get_loc(pd.Timestamp(date)))  # dates are unique
    except KeyError, TypeError, ValueError:
        raise InputError(
            f"{date!r} is not a date of this data ({market.describe()}). Give one of its dates."
        ) from None


def select_cells(
    frame: pd.DataFrame, assets: Iterable[str] | None, start: Any, end: Any
) -> pd.DataFrame:
    """Select the columns ``assets`` (None for all) and an inclusive range of dates."""
    try:
        frame = frame.loc[start:end]
    except TypeError, ValueError, KeyError:
        raise InputError(
            f"The range {start!r} to {end!r} is not two dates. Write them as 2020-01-31."
        ) from None
    if assets is not None:
        names = pd.Index([assets] if isinstance(assets, str) else list(dict.fromkeys(assets)))
        if len(unknown := names.difference(frame.columns)):
            raise InputError(
                f"There is no {format_list(unknown)} among {format_list(frame.columns)}."
            )
        frame = frame[names]
    if frame.empty:
        raise InputError("That selection has no dates or no assets. Widen it.")
    return frame


def get_refit_interval(market: Market) -> int:
    return market.window(63, least=8)


def list_refit_blocks(market: Market, first_row: int) -> list[slice]:
    """List the rows between refits. A long intraday history is refitted as it grows by 1%."""
    growth = _INTRADAY_REFIT_GROWTH if market.frequency == "intraday" else 0
    return list_growing_blocks(first_row, len(market.dates), get_refit_interval(market), growth)


def get_training_rows(market: Market, block: slice, length: int) -> slice:
    """Return the ``length`` rows before ``block``, or more in proportion to a longer block."""
    length = length * (block.stop - block.start) // get_refit_interval(market)
    return slice(max(0, block.start - length), block.start)


def list_refit_periods(market: Market) -> Iterator[tuple[slice, slice]]:
    """Yield (train rows, following rows to score), counted from the first date."""
    train_length = market.window(756, least=60)
    for block in track_progress(list_refit_blocks(market, get_warmup_length(market))):
        yield get_training_rows(market, block, train_length), block


def compute_tail_score(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compute −log₁₀ of the share of ``reference`` that is at least as large as each value.

    A power law extrapolates above the largest reference values, so the score stays increasing.
    """
    sorted_reference = np.sort(reference[np.isfinite(reference)])
    size = len(sorted_reference)
    if size < _MIN_REFERENCE_SIZE:
        return np.full(values.shape, np.nan)
    tail_counts = np.geomspace(size, min(3 + size // 20_000, size), _KNOT_COUNT).round().astype(int)
    knots = np.unique(sorted_reference[size - tail_counts])
    levels = np.log10((size + 1) / (size - np.searchsorted(sorted_reference, knots)))
    scores = np.interp(values, knots, levels)
    # The tail's scale is the range of values over the last unit of score.
    tail_scale = knots[-1] - np.interp(levels[-1] - 1, levels, knots) or abs(knots[-1]) or 1.0
    is_extrapolated = values > knots[-1]
    scores[is_extrapolated] += 2 * np.log1p((values[is_extrapolated] - knots[-1]) / tail_scale)
    return scores


def compute_expanding_tail_score(raw_scores: np.ndarray, market: Market) -> np.ndarray:
    """Compute each row's tail scores against the earlier rows of all assets."""
    scores = np.full_like(raw_scores, np.nan)
    counts = np.r_[0, np.isfinite(raw_scores).sum(1).cumsum()]
    lengths = market.window(504, least=48), market.window(5040, least=480)
    for block in list_refit_blocks(market, 2 * get_warmup_length(market)):
        latest, earliest = (get_training_rows(market, block, n).start for n in lengths)
        sufficient = counts.searchsorted(counts[block.start] - _TARGET_REFERENCE_SIZE, "right") - 1
        first = max(earliest, min(int(sufficient), latest))
        step = max(1, (counts[block.start] - counts[first]) // _TARGET_REFERENCE_SIZE)
        reference = raw_scores[first : block.start].ravel("K")[::step].astype(np.float32)
        scores[block] = compute_tail_score(raw_scores[block], reference)
    return scores

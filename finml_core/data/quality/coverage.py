"""Measure the share of non-missing values, by column and by block of rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.asset_calendars import find_open_rows
from finml_core.data.market import Market


@dataclass(frozen=True, eq=False)
class Coverage:
    """The result of ``map_coverage``.

    Attributes
    ----------
    shares
        Blocks × columns: the share of cells with a value, from 0 to 1. A block is labelled by its
        first row. A market's assets are ordered by their first value.
    missing
        The share of missing cells. For a market, only cells between an asset's first and last
        value, on dates of its calendar, are counted.
    late_assets, ended_assets
        The assets that start over five trading days after the first date, or end as long before the
        last. Empty for a table.
    """

    shares: pd.DataFrame
    missing: float
    late_assets: tuple[str, ...]
    ended_assets: tuple[str, ...]


def map_coverage(data: Market | pd.DataFrame, *, stretches: int = 240) -> Coverage:
    """Measure where a market or a table has values.

    Parameters
    ----------
    data
        A market, or any table.
    stretches
        The maximum number of blocks into which consecutive rows are averaged.

    Returns
    -------
    Coverage
        The share of values in each block and column, and the overall share that is missing.

    Examples
    --------
    >>> import finml_core as fm
    >>> fm.map_coverage(fm.load_sample("treasury_yields")).late_assets
    ('1month', '20year')
    """
    frame = data.frame if isinstance(data, Market) else data
    present = frame.notna().to_numpy()
    if not isinstance(data, Market):
        return Coverage(_average_row_blocks(present, frame, stretches), 1 - present.mean(), (), ())
    leading_rows, trailing_rows = present.argmax(0), present[::-1].argmax(0)
    rows = np.arange(len(frame))[:, None]
    is_listed = (rows >= leading_rows) & (rows < len(frame) - trailing_rows)
    # In a panel with a seven-day asset, a stock's weekends do not count as missing.
    is_open = find_open_rows(present, data.calendars.periods_per_year)
    missing = (is_listed & is_open & ~present).sum() / max((is_listed & is_open).sum(), 1)
    shares = _average_row_blocks(present | (is_listed & ~is_open), frame, stretches)
    tolerance = data.window(5)
    return Coverage(
        shares.iloc[:, np.lexsort((trailing_rows, leading_rows))],
        float(missing),
        tuple(frame.columns[leading_rows > tolerance]),
        tuple(frame.columns[trailing_rows > tolerance]),
    )


def _average_row_blocks(
    is_covered: np.ndarray, frame: pd.DataFrame, block_count: int
) -> pd.DataFrame:
    starts = np.unique(np.linspace(0, len(frame), block_count, endpoint=False).astype(int))
    counts = np.add.reduceat(is_covered, starts, dtype=np.int32)
    sizes = np.diff(starts, append=len(frame))[:, None]
    return pd.DataFrame(counts / sizes, frame.index[starts], frame.columns)

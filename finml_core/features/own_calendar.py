"""Run a time-series function on the dates on which each asset is observed."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from finml_core.data.calendar import has_gaps


class OwnCalendar:
    """Removes the dates on which each asset is not ``present`` (pack), and restores them (unpack).

    A 21-period window then holds 21 observations of the asset, so a holiday, or a weekend in a
    panel with cryptocurrencies, neither makes the window NaN nor counts as a zero return.
    """

    def __init__(self, present: np.ndarray) -> None:
        self._mask = np.asfortranarray(np.where(present, 1.0, np.nan))
        self._gap_columns = np.flatnonzero(has_gaps(present))
        # A stable sort moves each asset's observed rows to the bottom, in date order.
        self._order = np.argsort(present[:, self._gap_columns], axis=0, kind="stable")
        self._packed_rows = np.argsort(self._order, axis=0, kind="stable")

    def pack(self, frame: pd.DataFrame) -> pd.DataFrame:
        values = np.multiply(frame.to_numpy(dtype=float), self._mask, order="F")
        values[:, self._gap_columns] = values[self._order, self._gap_columns]
        return pd.DataFrame(values, frame.index, frame.columns, copy=False)

    def unpack(self, frame: pd.DataFrame, rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
        """Restore the dates at ``rows``, which count from the end if they are negative.

        ``frame`` needs no row above the first of them, since packing moves values only down.
        """
        packed, columns = frame.to_numpy(dtype=float), self._gap_columns
        values = packed[rows] * self._mask[rows]
        packed_rows = self._packed_rows[rows] - (len(self._mask) - len(packed))
        values[:, columns] = packed[packed_rows.clip(min=0), columns] * self._mask[rows][:, columns]
        return pd.DataFrame(values, frame.index[rows], frame.columns, copy=False)


def apply_on_own_calendar(
    function: Callable[..., pd.DataFrame], present: np.ndarray, *frames: pd.DataFrame
) -> pd.DataFrame:
    """Apply ``function`` as if the dates on which an asset is not ``present`` did not exist."""
    calendar = OwnCalendar(present)
    return calendar.unpack(function(*map(calendar.pack, frames)))

"""The arrays that all quality checks share, and the type that they return.

The dates × assets frame is flattened by asset, so that a *cell* is ``asset * date_count + row``,
and missing cells are skipped. Adjacent elements are then consecutive observations of one asset on
any calendar, and each check is an array operation over the whole market.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from finml_core.data.market import Market

NEIGHBOR_COUNT = 20
_BEFORE, _AFTER = np.arange(-NEIGHBOR_COUNT, 0), np.arange(1, NEIGHBOR_COUNT + 1)
_SIGMA_PER_MEDIAN = 1.4826  # of a normal variable's absolute value
_MIN_NEIGHBORS, _MIN_PEERS, _MAX_PEERS = 4, 3, 60
_SAMPLE_SIZE = 200
# Without this cap, an error in a whole row would be explained as a market-wide return.
_MAX_MARKET_SIGMAS = 5.0


class DetectedIssues(NamedTuple):
    """The findings of one check.

    Attributes
    ----------
    first, last
        By finding: its first and last cell.
    periods, size, detail
        By finding, as in ``DataQualityReport.findings``.
    cells
        Every faulty cell, ascending.
    ratio
        For splits and unit changes, by element of ``cells``: new shares per old share.
    """

    first: np.ndarray
    last: np.ndarray
    periods: np.ndarray
    size: np.ndarray
    detail: Sequence[str]
    cells: np.ndarray
    ratio: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class CellSeries:
    """Some of a market's cells, ascending, with the log return (or change of level) into each."""

    cells: np.ndarray
    returns: np.ndarray  # NaN into an asset's first price or level
    shape: tuple[int, int]  # assets × dates

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each asset's first element, followed by the total length."""
        return np.searchsorted(self.cells, np.arange(self.shape[0] + 1) * self.shape[1])

    def get_assets(self, indices: np.ndarray) -> np.ndarray:
        return self.cells[indices] // self.shape[1]

    def get_rows(self, indices: np.ndarray) -> np.ndarray:
        return self.cells[indices] % self.shape[1]

    def take_neighbors(
        self, values: np.ndarray, indices: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """Return ``values`` at ``indices`` × ``offsets``, with NaN outside the same asset."""
        asset, index = self.get_assets(indices)[:, None], indices[:, None] + offsets
        is_same_asset = (index >= self.starts[asset]) & (index < self.starts[asset + 1])
        return np.where(is_same_asset, values.take(index, mode="clip"), np.nan)


class QualityCheckContext:
    """A market with the lazily computed arrays that several checks read."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.shape = market.frame.shape[::-1]

    @cached_property
    def values(self) -> np.ndarray:
        """The market's value in each cell."""
        return self.market.frame.to_numpy().T.ravel()

    def get_field(self, name: str, cells: np.ndarray) -> np.ndarray:
        """Return a field's values in ``cells``, or NaN if the market has no such field."""
        if name not in self.market.fields:
            return np.full(cells.shape, np.nan)
        asset, row = np.divmod(cells, self.shape[1])
        return self.market.fields[name].to_numpy()[row, asset]

    @cached_property
    def observations(self) -> CellSeries:
        """The cells with a valid value."""
        kind = self.market.kind
        cells = np.flatnonzero(self.values > {"prices": 0, "returns": -1, "levels": -np.inf}[kind])
        values = self.values[cells]
        if kind == "returns":
            return CellSeries(cells, np.log1p(values), self.shape)
        path = np.log(values, out=values) if kind == "prices" else values
        series = CellSeries(cells, np.empty_like(path), self.shape)
        np.subtract(path[1:], path[:-1], out=series.returns[1:])
        series.returns[series.starts[series.starts < len(cells)]] = np.nan
        return series

    @cached_property
    def changes(self) -> CellSeries:
        """The observations with a non-zero return.

        Forward-filled cells are excluded, because they would lower the volatility estimates and
        separate a spike from its reversal.
        """
        has_changed = self.observations.returns != 0
        return CellSeries(
            self.observations.cells[has_changed], self.observations.returns[has_changed], self.shape
        )

    @cached_property
    def robust_sigma(self) -> np.ndarray:
        """Standard deviation by asset, from the median of evenly spaced absolute ``changes``."""
        starts = self.changes.starts
        lengths = np.diff(starts)
        has_changes = lengths > 0
        sample = starts[:-1, None] + lengths[:, None] * np.arange(_SAMPLE_SIZE) // _SAMPLE_SIZE
        sigma = np.full(self.shape[0], np.nan)
        sigma[has_changes] = _SIGMA_PER_MEDIAN * compute_row_medians(
            np.abs(self.changes.returns[sample[has_changes]])
        )
        return sigma

    def estimate_local_sigma(self, indices: np.ndarray) -> np.ndarray:
        """Return the larger of the standard deviations before and after ``changes[indices]``."""
        before, after = (
            compute_row_medians(
                np.abs(self.changes.take_neighbors(self.changes.returns, indices, offsets)),
                _MIN_NEIGHBORS,
            )
            for offsets in (_BEFORE, _AFTER)
        )
        return _SIGMA_PER_MEDIAN * np.fmax(before, after)

    def estimate_market_sigma(self, indices: np.ndarray) -> np.ndarray:
        """Estimate the standard deviation of ``changes[indices]`` from other assets' returns."""
        observations, asset = self.observations, self.changes.get_assets(indices)
        peers = np.unique(np.linspace(0, self.shape[0] - 1, _MAX_PEERS).astype(int))
        cells = peers * self.shape[1] + self.changes.get_rows(indices)[:, None]
        index = np.minimum(np.searchsorted(observations.cells, cells), len(observations.cells) - 1)
        is_observed = (observations.cells[index] == cells) & (peers != asset[:, None])
        sizes = (
            np.where(is_observed, np.abs(observations.returns[index]), np.nan)
            / self.robust_sigma[peers]
        )
        market_sigmas = np.minimum(
            _SIGMA_PER_MEDIAN * compute_row_medians(sizes, _MIN_PEERS), _MAX_MARKET_SIGMAS
        )
        return market_sigmas * self.robust_sigma[asset]

    def to_simple_returns(self, returns: np.ndarray) -> np.ndarray:
        """Convert log returns to the units of ``Market.returns``."""
        return returns if self.market.kind == "levels" else np.expm1(returns)


def compute_row_medians(values: np.ndarray, min_count: int = 1) -> np.ndarray:
    """Compute each row's median, or NaN if it has fewer than ``min_count`` values.

    ``np.nanmedian`` is slow on short rows.
    """
    ordered, counts = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1)
    rows = np.arange(len(values))
    middle = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return np.where(counts >= min_count, middle, np.nan)


def find_runs(positions: np.ndarray, assets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start index and length of each run of consecutive ``positions`` in one asset."""
    is_run_start = (np.diff(positions, prepend=-2) != 1) | (np.diff(assets, prepend=-1) != 0)
    starts = np.flatnonzero(is_run_start)
    return starts, np.diff(starts, append=len(positions))

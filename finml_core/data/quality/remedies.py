"""The remedies, each of which changes one asset in place. None imputes a value."""

from dataclasses import dataclass

import numpy as np

from finml_core.data.market import Market
from finml_core.data.quality.context import DetectedIssues
from finml_core.data.quality.invalid_values import BAR_FIELDS


@dataclass(frozen=True, eq=False)
class AssetHistory:
    """One asset's values and fields by row, which remedies change in place."""

    asset: int
    kind: str
    values: np.ndarray
    fields: dict[str, np.ndarray]

    @classmethod
    def from_market(cls, market: Market, asset: int) -> AssetHistory:
        fields = {name: field.to_numpy()[:, asset].copy() for name, field in market.fields.items()}
        return cls(asset, market.kind, market.frame.to_numpy()[:, asset].copy(), fields)

    def get_slice(self, cells: np.ndarray) -> slice:
        """Return the slice of the ascending ``cells`` that belongs to this asset."""
        return slice(
            *np.searchsorted(
                cells, [self.asset * self.row_count, (self.asset + 1) * self.row_count]
            )
        )

    def get_rows(self, cells: np.ndarray) -> np.ndarray:
        return cells[self.get_slice(cells)] % self.row_count

    @property
    def row_count(self) -> int:
        return len(self.values)

    def mask_rows(self, rows: np.ndarray | int) -> None:
        for values in (self.values, *self.fields.values()):
            values[rows] = np.nan

    def rescale_before(self, row: int, factor: float) -> None:
        """Multiply the prices before ``row`` by ``factor``, leaving later ones as quoted."""
        for values in (
            self.values,
            *(self.fields[name] for name in BAR_FIELDS if name in self.fields),
        ):
            values[:row] *= factor


def mask_values(history: AssetHistory, issues: DetectedIssues) -> None:
    history.mask_rows(history.get_rows(issues.cells))


def mask_bars(history: AssetHistory, issues: DetectedIssues) -> None:
    """Mask the open, high and low, because it is unknown which is wrong, and negative volume."""
    rows = history.get_rows(issues.cells)
    for name, values in history.fields.items():
        if name in BAR_FIELDS:
            values[rows] = np.nan
        elif name == "volume":
            values[values < 0] = np.nan


def mask_spikes(history: AssetHistory, issues: DetectedIssues) -> None:
    if history.kind == "returns":
        # Compound the spike into its reversal, as masking a price would.
        growth = 1 + history.values
        for first, last in zip(*map(history.get_rows, (issues.first, issues.last)), strict=True):
            reversal_row = last + 1 + np.argmax(growth[last + 1 :] > 0)
            history.values[reversal_row] = (
                np.nanprod(growth[first : last + 1]) * growth[reversal_row] - 1
            )
    mask_values(history, issues)


def adjust_splits(
    history: AssetHistory, issues: DetectedIssues, *, adjust_volume: bool = True
) -> None:
    assert issues.ratio is not None
    ratios = issues.ratio[history.get_slice(issues.cells)]
    for row, ratio in zip(history.get_rows(issues.cells), ratios, strict=True):
        if history.kind == "returns":
            history.values[row] = (1 + history.values[row]) * ratio - 1
        else:
            history.rescale_before(row, 1 / ratio)
        if adjust_volume and "volume" in history.fields:
            history.fields["volume"][:row] *= ratio


def close_gaps(history: AssetHistory, issues: DetectedIssues) -> None:
    ends = history.get_rows(issues.cells)
    if history.kind != "prices":
        # Levels cannot be rescaled, so keep the longest segment without a gap.
        segment_ids = np.searchsorted(ends, np.arange(history.row_count), side="right")
        history.mask_rows(
            segment_ids != np.bincount(segment_ids, ~np.isnan(history.values)).argmax()
        )
        return
    for end in ends:
        valid_rows = np.flatnonzero(history.values > 0)
        before, after = valid_rows[valid_rows < end], valid_rows[valid_rows >= end]
        if len(before) and len(after):
            # After rescaling, the prices on both sides of the gap are equal. Mask the later one, or
            # it would be a zero return.
            history.rescale_before(end, history.values[after[0]] / history.values[before[-1]])
            history.mask_rows(after[0])

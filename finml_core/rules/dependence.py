"""Design effects of rules in tables whose rows share an entity or a date."""

import numpy as np


class RowDependence:
    """Correlation of an item between rows, by class of row pair.

    The classes are pairs of one group, by bands of their distance in time, and pairs of any
    two rows, by bands of the lag between their periods. For independent items x and y, the variance
    of their covariance is inflated by 1 + Σ (pairs per row) ρx ρy over the classes. That is
    Moulton's factor for equal correlations, and Bartlett's formula for one series.

    Parameters
    ----------
    groups, periods
        One integer per row, or None. A negative period is missing.
    """

    def __init__(self, groups: np.ndarray | None, periods: np.ndarray | None) -> None:
        self._partitions: list[_Partition] = []
        self.max_group_inflation = np.inf
        if groups is not None:
            self._partitions.append(_Partition(groups, periods))
            if periods is None:
                self.max_group_inflation = _compute_effective_group_size(groups)
        if periods is not None:
            self._partitions.append(_Partition(np.zeros_like(periods), periods))
        self._row_count = len(self._partitions[0].cell_of)
        self._pair_counts = self._sum_pair_products(np.ones(self._row_count))
        # Large groups dominate the far tail by more than they dominate the variance.
        self._tail_weights = np.ones(len(self._pair_counts))
        if groups is not None:
            sizes = np.bincount(groups).astype(float)
            mean_size = (sizes**2).sum() / sizes.sum()
            group_class_count = len(self._partitions[0].band_edges)
            self._tail_weights[:group_class_count] = (
                _compute_effective_group_size(groups) / mean_size
            )

    def compute_loadings(self, residuals: np.ndarray) -> np.ndarray:
        """One item's correlations, scaled so that the dot product of two items' is the sum above.

        ``residuals`` is the item's indicator less its mean, and 0 where it is not observed.
        """
        variance = max(float(residuals @ residuals) / self._row_count, 1e-12)
        pair_counts = self._pair_counts.clip(min=1)
        correlations = self._sum_pair_products(residuals) / (pair_counts * variance)
        weights = self._tail_weights * self._pair_counts / self._row_count
        return np.asarray(correlations * np.sqrt(weights))

    def _sum_pair_products(self, values: np.ndarray) -> np.ndarray:
        sums = [partition.sum_pair_products(values) for partition in self._partitions]
        return np.concatenate(sums)


class _Partition:
    """Rows as cells of (group, period), in that order."""

    def __init__(self, groups: np.ndarray, periods: np.ndarray | None) -> None:
        periods = np.zeros_like(groups) if periods is None else periods + 1
        period_count = int(periods.max()) + 1
        cells, self.cell_of = np.unique(
            groups.astype(np.int64) * period_count + periods, return_inverse=True
        )
        cell_groups, indices = cells // period_count, np.arange(len(cells))
        stops = np.searchsorted(cell_groups, cell_groups, side="right")
        max_lag = int((stops - indices).max()) - 1
        # Lags 1, 2 to 3, 4 to 7 and so on: wide bands average the noise of distant lags.
        self.band_edges = 2 ** np.arange(max_lag.bit_length() + 1)
        self._band_starts = np.minimum(indices + self.band_edges[:, None], stops)

    def sum_pair_products(self, values: np.ndarray) -> np.ndarray:
        """Sums over ordered pairs of distinct rows: within a cell, then for each band of lags."""
        cell_sums = np.bincount(self.cell_of, values)
        cumulative = np.concatenate([[0.0], cell_sums.cumsum()])
        lagged = 2 * np.diff(cumulative[self._band_starts] @ cell_sums)
        return np.concatenate([[cell_sums @ cell_sums - values @ values], lagged])


def _compute_effective_group_size(groups: np.ndarray) -> float:
    """Size of equal groups whose sum has the same ratio of third to second cumulant."""
    sizes = np.bincount(groups).astype(float)
    return float((sizes**3).sum() / (sizes**2).sum())

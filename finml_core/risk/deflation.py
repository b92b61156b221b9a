"""Residuals of a panel with gaps after removing its leading factors.

Factors are fitted to the observed values, with each asset divided by its specific volatility. Plain
PCA would leave two spurious factors: one from late listings, and one from unequal specific
variances.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from finml_core.stats.correlation import standardize_columns
from finml_core.stats.linalg import sum_column_squares

_MIN_SPECIFIC_SHARE = 1e-3  # of an asset's variance; stops one asset from becoming a factor
_MAX_VALUES_PER_FIT = 8e6  # summed over iterations


class _MissingPatterns:
    """The distinct patterns of missing values. Rows with one pattern share a Gram matrix."""

    def __init__(self, present: np.ndarray) -> None:
        packed = np.ascontiguousarray(np.packbits(present, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, self.pattern = np.unique(keys, return_index=True, return_inverse=True)
        self.masks = present[first].astype(np.float32)

    def invert_grams(self, design: np.ndarray) -> np.ndarray:
        """Compute (X′X)⁻¹ for each pattern, over its observed rows of ``design``."""
        size, regressors = design.shape[1], np.ascontiguousarray(design.T)
        if len(self.masks) == 1:
            grams = ((regressors * self.masks) @ design)[None]
        else:
            grams = np.empty((len(self.masks), size, size), np.float32)
            for i, regressor in enumerate(regressors):
                grams[:, i, i:] = grams[:, i:, i] = self.masks @ (regressor * regressors[i:]).T
        # The columns of ``design`` are orthonormal. The ridge keeps a date with fewer assets than
        # factors solvable.
        return np.linalg.inv(grams + 1e-5 * np.eye(size))

    def expand_to_rows(self, inverses: np.ndarray) -> np.ndarray:
        """Return one inverse per row, or a single one if all rows share a pattern."""
        return inverses.astype(np.float32)[self.pattern if len(inverses) > 1 else [0]]


def _regress_rows(rows: np.ndarray, design: np.ndarray, inverse_grams: np.ndarray) -> np.ndarray:
    moments = rows @ design
    return (
        moments @ inverse_grams[0]
        if len(inverse_grams) == 1
        else (inverse_grams @ moments[:, :, None])[:, :, 0]
    )


def _build_orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis whose first column is a multiple of the first of ``columns``.

    A Cholesky factor of the Gram matrix is several times faster than ``np.linalg.qr``.
    """
    precise = columns.astype(float)
    gram = precise.T @ precise
    gram += np.diag(1e-13 * np.diag(gram) + 1e-30)
    return (precise @ np.linalg.inv(np.linalg.cholesky(gram)).T).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FactorResiduals:
    """The residuals of a factor fit, and the two regressions that produced them."""

    residuals: np.ndarray  # dates × assets, zero in gaps; unrelated noise has eigenvalues near 1
    noise: np.ndarray  # the residuals, rescaled by the variance that the fit absorbed
    panel: StandardizedPanel
    factors: np.ndarray  # dates × (1 + factors), starting with a constant
    loadings: np.ndarray  # assets × factors, in specific volatilities
    date_inverses: np.ndarray
    asset_inverses: np.ndarray

    @cached_property
    def _sum_squares(self) -> np.ndarray:
        return sum_column_squares(self.residuals)

    def residualize_noise(self, values: np.ndarray) -> np.ndarray:
        """Apply the same regressions to ``values``, and match the residuals' scale."""
        if self.loadings.size:
            scores = _regress_rows(values, self.loadings, self.date_inverses)
            values = self.panel.subtract_fit(values, scores, self.loadings)
        betas = _regress_rows(values.T, self.factors, self.asset_inverses)
        values = self.panel.subtract_fit(values, self.factors, betas)
        values *= np.sqrt(self._sum_squares / sum_column_squares(values).clip(min=1e-20))
        return values


class StandardizedPanel:
    """Standardized returns in single precision, with zeros in the gaps."""

    def __init__(self, returns: np.ndarray) -> None:
        self.present = np.ascontiguousarray(~np.isnan(returns))
        self.counts = self.present.sum(0).astype(np.float32)
        self.has_gaps = not self.present.all()
        self.values = np.ascontiguousarray(standardize_columns(returns)[0], dtype=np.float32)
        self.values *= np.sqrt(self.counts)
        self._dates, self._assets = _MissingPatterns(self.present), _MissingPatterns(self.present.T)

    def subtract_fit(self, values: np.ndarray, scores: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """Return ``values`` less ``scores`` × ``betas``′, with zeros in the gaps."""
        residuals = scores @ betas.T
        np.subtract(values, residuals, out=residuals)
        if self.has_gaps:
            residuals *= self.present
        return residuals

    def fit_factors(self, initial_factors: np.ndarray) -> FactorResiduals:
        """Fit factors by alternating least squares from ``initial_factors`` (dates × factors)."""
        width, rank = len(self.counts), initial_factors.shape[1]
        degrees_of_freedom = (self.counts - rank - 1).clip(min=1)
        # Histories short enough to be fitted exactly get zero weight.
        is_informative = self.counts > 2 * rank + 2
        specific, leverage = np.ones(width, np.float32), np.zeros(width, np.float32)
        max_iterations = int(np.clip(_MAX_VALUES_PER_FIT / self.values.size, 3, 30)) if rank else 1
        for iteration in range(1, max_iterations + 1):
            factors = _build_orthonormal_basis(np.insert(initial_factors, 0, 1, axis=1))
            asset_inverses = self._assets.expand_to_rows(self._assets.invert_grams(factors))
            betas = _regress_rows(self.values.T, factors, asset_inverses)
            residuals = self.subtract_fit(self.values, factors, betas)
            previous_specific = specific
            specific = sum_column_squares(residuals) / degrees_of_freedom / (1 - leverage)
            specific = specific.clip(_MIN_SPECIFIC_SHARE, 2)
            weights = is_informative / np.sqrt(specific)
            loadings = np.linalg.qr(betas[:, 1:] * weights[:, None])[0]
            inverses = self._dates.invert_grams(loadings)
            date_inverses = self._dates.expand_to_rows(inverses)
            leverage = self._compute_leverage(loadings, inverses)
            step = _regress_rows(residuals, loadings * weights[:, None], date_inverses)
            has_converged = iteration > 2 and np.abs(specific / previous_specific - 1).max() < 3e-3
            if has_converged:
                break
            initial_factors = step + factors[:, 1:] @ ((betas[:, 1:].T * weights) @ loadings)
        residuals *= weights
        residuals = self.subtract_fit(residuals, step, loadings)
        noise = residuals / np.sqrt(1 - leverage)
        noise /= np.sqrt(1 - sum_column_squares(factors.T).clip(max=0.95))[:, None]
        residuals /= np.sqrt(degrees_of_freedom)
        return FactorResiduals(
            residuals, noise, self, factors, loadings, date_inverses, asset_inverses
        )

    def _compute_leverage(self, loadings: np.ndarray, inverses: np.ndarray) -> np.ndarray:
        """Average each asset's leverage over the cross-sectional regressions of its dates."""
        date_counts = self._dates.masks.T * np.bincount(self._dates.pattern)
        summed_inverses = np.tensordot(date_counts, inverses, 1)
        totals = np.vecdot(np.matvec(summed_inverses, loadings), loadings)
        return (totals / self.counts).clip(0, 0.999).astype(np.float32)

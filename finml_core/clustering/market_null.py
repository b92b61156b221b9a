"""The null model of a clustered market: one factor, and residuals with random signs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from finml_core.stats.correlation import standardize_columns

_MIN_BLOCKS = 21  # with fewer, the sign of each date is drawn separately
_DRAWS_PER_BATCH = 25
_MAX_EM_ITERATIONS = 12
_EM_TOLERANCE = 0.1  # root-mean-square change of the betas, in standard errors


@dataclass(frozen=True, eq=False)
class _Panels:
    """A batch of panels, each ``signs * scores + loadings * factor * present``.

    ``signs`` and ``loadings`` are constant within a block of dates. So the panels are never formed,
    and one matrix product per block serves the whole batch.
    """

    scores: np.ndarray  # blocks × dates × assets, 0 in gaps
    present: np.ndarray  # blocks × dates × assets
    signs: np.ndarray  # blocks × draws × assets
    loadings: np.ndarray  # blocks × draws × assets
    factor: np.ndarray  # blocks × draws × dates

    def sum_over_assets(self, weights: np.ndarray, assets: slice = slice(None)) -> np.ndarray:
        """Return blocks × draws × dates, from ``weights`` of draws × ``assets``."""
        flipped = (self.signs[..., assets] * weights) @ self.scores[..., assets].mT
        exposure = (self.loadings[..., assets] * weights) @ self.present[..., assets].mT
        return flipped + self.factor * exposure

    def sum_over_dates(self, weights: np.ndarray) -> np.ndarray:
        """Return draws × assets, from ``weights`` of blocks × draws × dates."""
        flipped = _sum_over_blocks(self.signs, weights @ self.scores)
        return flipped + _sum_over_blocks(self.loadings, (weights * self.factor) @ self.present)

    def sum_squares(self) -> np.ndarray:
        """Return draws × assets."""
        # A loading is nonzero only where the sign is −1.
        change = self.loadings * (self.factor**2 @ self.present) - 2 * self.factor @ self.scores
        unchanged = np.einsum("btj,btj->j", self.scores, self.scores)
        return unchanged + _sum_over_blocks(self.loadings, change)


@dataclass(frozen=True, eq=False)
class _FactorFit:
    betas: np.ndarray  # draws × assets
    factor: np.ndarray  # blocks × draws × dates: the posterior mean
    factor_variance: np.ndarray  # blocks × draws × dates: the posterior variance
    residual_squares: np.ndarray  # draws × assets: the posterior mean of their sum over dates


def simulate_cohesion(
    returns: np.ndarray, labels: np.ndarray, block_length: int, rng: np.random.Generator
) -> tuple[float, Iterator[float]]:
    """Measure an asset's mean correlation with the rest of its cluster, net of one factor.

    Parameters
    ----------
    returns
        Dates × assets, NaN in gaps.
    labels
        By asset. Noise (0) and singleton clusters enter only the factor.
    block_length
        Number of consecutive dates that share a sign, which preserves their autocorrelation.

    Returns
    -------
    observed : float
        The statistic of ``returns``.
    null_statistics : iterator of float
        Endless draws that keep the factor, the betas, the gaps and the size of each residual.
    """
    order = np.argsort(labels, kind="stable")
    edges = np.bincount(labels).cumsum()
    clusters = [slice(start, stop) for start, stop in pairwise(edges) if stop - start > 1]
    scores, present = _split_into_blocks(returns[:, order], block_length)
    block_count, date_count, asset_count = scores.shape
    signs = np.ones((block_count, 1, asset_count), np.float32)
    factor = np.zeros((block_count, 1, date_count), np.float32)
    panel = _Panels(scores, present, signs, np.zeros_like(signs), factor)
    fit = _fit_one_factor(panel)

    def iter_null_statistics() -> Iterator[float]:
        while True:
            # Sample the factor from its posterior: residuals from its posterior mean are too small
            # and negatively correlated.
            noise = rng.standard_normal((block_count, _DRAWS_PER_BATCH, date_count), np.float32)
            factor = fit.factor + np.sqrt(fit.factor_variance) * noise
            is_flipped = rng.integers(2, size=(*noise.shape[:2], asset_count), dtype=bool)
            shifts = is_flipped * np.float32(2)
            panels = _Panels(scores, present, 1 - shifts, shifts * fit.betas, factor)
            yield from _compute_cohesion(panels, _fit_one_factor(panels), clusters).tolist()

    return _compute_cohesion(panel, fit, clusters).item(), iter_null_statistics()


def _split_into_blocks(returns: np.ndarray, block_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return z-scores and a 0/1 mask, blocks × dates × assets. Gaps fill the last block."""
    if len(returns) <= (_MIN_BLOCKS - 1) * block_length:
        block_length = 1
    padded = np.pad(returns, ((0, -len(returns) % block_length), (0, 0)), constant_values=np.nan)
    present = ~np.isnan(padded)
    scores = standardize_columns(padded.astype(float))[0] * np.sqrt(present.sum(0))
    shape = -1, block_length, returns.shape[1]
    return (
        scores.astype(np.float32, order="C").reshape(shape),
        present.astype(np.float32, order="C").reshape(shape),
    )


def _fit_one_factor(panels: _Panels) -> _FactorFit:
    """Fit each panel by EM, which unlike scikit-learn's ``FactorAnalysis`` allows gaps."""
    counts, sum_of_squares = panels.present.sum((0, 1)).clip(min=1), panels.sum_squares()
    next_betas = np.full_like(sum_of_squares, 0.5)
    specific_variance = 1 - next_betas**2
    for _ in range(_MAX_EM_ITERATIONS + 1):
        betas = next_betas
        factor_variance = 1 / (1 + (betas**2 / specific_variance) @ panels.present.mT)
        factor = factor_variance * panels.sum_over_assets(betas / specific_variance)
        second_moment, cross_products = factor**2 + factor_variance, panels.sum_over_dates(factor)
        factor_squares = np.tensordot(second_moment, panels.present, ((0, 2), (0, 1)))
        next_betas = cross_products / factor_squares.clip(min=1e-6)
        specific_variance = ((sum_of_squares - next_betas * cross_products) / counts).clip(min=0.01)
        # Keeping the factor at unit variance makes EM converge in a few iterations.
        next_betas *= np.sqrt(second_moment.mean((0, 2)))[:, None]
        if np.mean((next_betas - betas) ** 2 * counts) < _EM_TOLERANCE**2:
            break
    residual_squares = sum_of_squares - 2 * betas * cross_products + betas**2 * factor_squares
    return _FactorFit(betas, factor, factor_variance, residual_squares)


def _compute_cohesion(panels: _Panels, fit: _FactorFit, clusters: list[slice]) -> np.ndarray:
    """Compute by draw an asset's mean residual correlation with the rest of its cluster."""
    total, member_count = np.zeros(len(fit.betas)), 0
    for assets in clusters:
        squares, size = fit.residual_squares[:, assets], assets.stop - assets.start
        weights = 1 / np.sqrt(squares.clip(min=1e-6))
        exposure = (weights * fit.betas[:, assets]) @ panels.present[..., assets].mT
        residual_sums = panels.sum_over_assets(weights, assets) - fit.factor * exposure
        # The variance term offsets the negative correlation from estimating the factor.
        pair_sums = (residual_sums**2 + fit.factor_variance * exposure**2).sum((0, 2), dtype=float)
        total += (pair_sums - (squares * weights**2).sum(1)) / (size - 1)
        member_count += size
    return total / member_count


def _sum_over_blocks(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("bdj,bdj->dj", first, second)

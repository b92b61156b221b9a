"""Each asset's expected return, by point-in-time regression on the other assets' returns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finml_core.anomalies.point_in_time import list_refit_periods
from finml_core.anomalies.running_scale import MIN_OBSERVATIONS, compute_running_scale
from finml_core.anomalies.time_of_day import estimate_time_of_day_factors
from finml_core.data import calendar
from finml_core.data.market import Market

SIGMA_PER_MEAN_ABSOLUTE = 1.25  # √(π/2), for a normal variable
_CLIP_SIGMAS, _RESIDUAL_CLIP_SIGMAS = 3, 1.8
_GROUP_SIZE, _ANCHOR_COUNT = 600, 150
_MAX_HOLIDAY_ROWS = 4
_MAX_REUSED_SHARE = 0.125  # of the history: the age up to which a later group keeps its slopes
_MAX_REUSED_DAYS = 252


def compute_volatility(market: Market, returns: np.ndarray) -> np.ndarray:
    """Compute the volatility known before each row of dates × assets ``returns``."""
    return SIGMA_PER_MEAN_ABSOLUTE * compute_running_scale(returns, market.window(45, least=18))


def compute_period_returns(market: Market) -> tuple[np.ndarray, np.ndarray]:
    """Return log returns per period, and their divisors, both dates × assets.

    A divisor is the square root of the length of the gap that the return spans, or its time-of-day
    factor. A market of several groups has single precision, which halves the time of its scores.
    """
    returns = market.compute_log_returns().to_numpy()
    period_scales = np.ones_like(returns, dtype=np.float32)
    if market.frequency == "intraday":
        period_scales *= estimate_time_of_day_factors(market, returns)
    if market.kind != "returns":
        is_observed = market.frame.notna().to_numpy()
        columns_with_gaps = np.flatnonzero(
            (is_observed[1:] & ~is_observed[:-1]).sum(0) + is_observed[0] > 1
        )
        rows = np.arange(len(returns))[:, None]
        elapsed_rows = rows[1:] - np.maximum.accumulate(
            is_observed[:-1, columns_with_gaps] * rows[:-1]
        )
        lengths = np.where(elapsed_rows > _MAX_HOLIDAY_ROWS, elapsed_rows, 1)
        if market.frequency == "intraday":
            # The factor of the opening bar already covers the rows of a night or a weekend.
            lengths = np.where(elapsed_rows > market.periods_per_year / 52, elapsed_rows, 1)
        period_scales[1:, columns_with_gaps] = np.where(
            lengths > 1, np.sqrt(lengths), period_scales[1:, columns_with_gaps]
        )
        period_scales = _rescale_calendar_gaps(market, period_scales)
    dtype = np.float32 if returns.shape[1] > _GROUP_SIZE else float
    return np.ascontiguousarray(np.divide(returns, period_scales, dtype=dtype)), period_scales


def _rescale_calendar_gaps(market: Market, period_scales: np.ndarray) -> np.ndarray:
    """Raise ``period_scales`` on the rows that follow a long gap in the market's dates."""
    steps = np.diff(calendar.to_days(market.dates), prepend=np.nan)
    rows = np.flatnonzero(steps > calendar.get_max_step_days(market.periods_per_year))
    periods = steps[rows] * market.periods_per_year / calendar.DAYS_PER_YEAR
    period_scales[rows] = np.maximum(period_scales[rows], np.sqrt(periods)[:, None])
    return period_scales


@dataclass(frozen=True, eq=False)
class PeerRegression:
    """Each asset regressed on the others, all in units of their own volatility."""

    assets: np.ndarray  # column indices in the group
    betas: np.ndarray  # on the cross-sectional average
    slopes: np.ndarray  # column j holds the weights that predict asset j
    residual_scale: np.ndarray

    def predict(self, returns: np.ndarray) -> np.ndarray:
        """Predict rows of the whole group. An asset that is not in the fit gets 0."""
        expected = np.zeros_like(returns)
        expected[:, self.assets] = self.clean_inputs(returns.take(self.assets, 1)) @ self.slopes
        return expected

    def clean_inputs(self, returns: np.ndarray) -> np.ndarray:
        """Impute gaps and winsorize single-asset shocks in rows of the returns of ``assets``."""
        is_missing = np.isnan(returns)
        clipped, row_scale, average = _winsorize_rows(returns, is_missing)
        np.multiply(average, self.betas, out=clipped, where=is_missing)
        expected = clipped @ self.slopes
        limit = _RESIDUAL_CLIP_SIGMAS * self.residual_scale * row_scale
        # Shrink only towards zero: if two correlated assets disagree, distrust the larger return.
        bounded = np.minimum(clipped, np.maximum(expected + limit, 0))
        np.maximum(bounded, np.minimum(expected - limit, 0), out=bounded)
        np.copyto(bounded, expected, where=is_missing)
        return bounded


def partition_assets(returns: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Return each group's columns, and how many of the first are regressors only.

    Groups keep the work linear in the number of assets. They are filled in order of listing, so
    a later listing changes no earlier fit.
    """
    present = ~np.isnan(returns)
    order = np.argsort(np.where(present.any(0), present.argmax(0), len(returns)), kind="stable")
    new_asset_count = _GROUP_SIZE - _ANCHOR_COUNT
    starts = range(_GROUP_SIZE, len(order), new_asset_count)
    return [(order[:_GROUP_SIZE], 0)] + [
        (np.r_[order[:_ANCHOR_COUNT], order[start : start + new_asset_count]], _ANCHOR_COUNT)
        for start in starts
    ]


def iter_peer_regressions(
    market: Market, returns: np.ndarray, *, can_reuse: bool, first_row: int = 0
) -> Iterator[tuple[slice, PeerRegression]]:
    """Yield the rows to score and their regression, for one group's standardized returns.

    The cross-sectional average is modelled separately from the residual covariance, so that a short
    history does not shrink a beta.

    Parameters
    ----------
    can_reuse
        Keep a regression for up to a year while no asset joins it.
    first_row
        Skip the regressions that serve only earlier rows.
    """
    n, summed_rows, decay_rows = returns.shape[1], 0, market.window(1000, least=80)
    products = np.zeros((n, n), returns.dtype)
    counts, cross_products, average_squares = np.zeros((3, n), returns.dtype)
    max_age = market.window(_MAX_REUSED_DAYS) if can_reuse else 0
    fit_row, assets, fit = 0, np.arange(0), None
    for _, test_rows in list_refit_periods(market):
        if test_rows.start >= len(returns):
            return
        rows, summed_rows = returns[summed_rows : test_rows.start], test_rows.start
        is_missing, decay = np.isnan(rows), math.exp(-len(rows) / decay_rows)
        clipped, row_scale, average = _winsorize_rows(rows, is_missing)
        clipped, average = clipped / row_scale, (average / row_scale)[:, 0]
        present = (~is_missing).astype(returns.dtype)
        counts = decay * counts + present.sum(0)
        cross_products = decay * cross_products + average @ clipped
        average_squares = decay * average_squares + average**2 @ present
        betas = cross_products / (average_squares + 1e-12)
        residuals = present * (clipped - np.outer(average, betas))
        products *= decay
        products += residuals.T @ residuals

        is_usable = (counts >= 2 * MIN_OBSERVATIONS) & clipped.any(0)
        is_recent = summed_rows - fit_row < min(max_age, _MAX_REUSED_SHARE * summed_rows)
        if not is_recent or is_usable.sum() > is_usable[assets].sum():
            fit_row, assets, fit = summed_rows, np.flatnonzero(is_usable), None
        if fit is None and test_rows.stop + max_age > first_row:
            loadings = betas * np.sqrt(average_squares.sum() / max(counts.sum(), 1))
            fit = _fit_peer_regression(
                assets, products, counts[assets], betas[assets], loadings[assets]
            )
        if fit is not None and test_rows.stop > first_row:
            yield test_rows, fit


def _winsorize_rows(
    returns: np.ndarray, is_missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return returns clipped in proportion to each row's scale, that scale, and row means.

    Gaps become 0.
    """
    ones = np.ones((returns.shape[1], 1), returns.dtype)  # a product is faster than a sum by row
    count, clipped = ~is_missing @ ones, returns.copy()
    clipped[is_missing] = 0
    total = np.minimum(np.abs(clipped), 8) @ ones
    row_scale = np.maximum((SIGMA_PER_MEAN_ABSOLUTE * total + 3) / (count + 3), 1)
    clipped.clip(-_CLIP_SIGMAS * row_scale, _CLIP_SIGMAS * row_scale, out=clipped)
    return clipped, row_scale, clipped @ ones / np.maximum(count, 1)


def _fit_peer_regression(
    assets: np.ndarray,
    products: np.ndarray,
    counts: np.ndarray,
    betas: np.ndarray,
    loadings: np.ndarray,
) -> PeerRegression:
    """Read every asset's ridge regression from the inverse of one matrix of cross-products.

    ``products`` are the whole group's residual cross-products. The other arrays are by member of
    ``assets``, and ``loadings`` are the ``betas`` on an average with a volatility of 1.
    """
    from scipy.linalg import blas, lapack

    n, dtype = len(assets), products.dtype
    if n < 2:
        return PeerRegression(assets, betas, np.zeros((n, n), dtype), np.ones(n, dtype))
    # Groups are in order of listing, so the assets are often the first n.
    members = products[:n, :n] if assets[-1] == n - 1 else products.take(assets, 0).take(assets, 1)
    roots = np.sqrt(counts)
    sum_squares = members.diagonal() + counts * loadings**2
    ridge = 0.02 + n / counts.clip(min=counts.max() / 4)
    # Single precision halves the time, and the ridge keeps the matrix far from singular.
    matrix = blas.ssyr(1, roots * loadings, lower=1, a=members.astype("f").T, overwrite_a=1)
    np.fill_diagonal(matrix, (1 + ridge) * sum_squares)
    cholesky, _ = lapack.spotrf(matrix, lower=1, overwrite_a=1)
    triangle, _ = lapack.spotri(cholesky, lower=1, overwrite_c=1)
    slopes = (triangle + triangle.T).astype(dtype, copy=False)
    slopes *= roots[:, None]
    slopes *= -1 / (roots * triangle.diagonal())
    np.fill_diagonal(slopes, 0)
    residual_variances = 1 / (triangle.diagonal() * sum_squares) - ridge
    return PeerRegression(assets, betas, slopes, np.sqrt(residual_variances.clip(0.02, 1)))

"""Impute missing dates, for distances that compare assets date by date."""

import numpy as np
import pandas as pd

from finml_core.clustering.space import compute_principal_scores, normalize_rows
from finml_core.data.market import Market
from finml_core.formatting import format_list
from finml_core.stats.correlation import standardize_columns

_MAX_FACTORS = 12
_MIN_LENGTH_SHARE = 0.8  # of the longest history, for an asset to enter the factor model
_SHARED_DRAW_COUNT = 8


def build_aligned_paths(
    market: Market, assets: pd.Index, *, seed: int = 0
) -> tuple[np.ndarray, list[str]]:
    """Return log prices or levels without gaps (assets × dates), and notes on the imputation.

    Observed values are preserved. A missing return is the asset's factor-model fit plus one of its
    residuals from another date. Imputing zero or the fit alone would give all short histories a low
    volatility on the same dates, and so cluster them together.
    """
    if market.kind == "returns":
        log_prices, returns = None, market.compute_log_returns()[assets].dropna(how="all")
    else:
        log_prices = market.compute_log_prices()[assets].dropna(how="all")
        returns = market.compute_log_returns().loc[log_prices.index[1:], assets]
    missing = returns.isna().to_numpy()
    incomplete_columns = np.flatnonzero(missing.any(0))
    filled = _impute_returns(returns.to_numpy(), incomplete_columns, np.random.default_rng(seed))
    paths = np.pad(filled.cumsum(1), ((0, 0), (1, 0)))
    if log_prices is not None:
        dates = np.arange(len(log_prices))
        for path, observed in zip(paths, log_prices.to_numpy().T, strict=True):
            is_observed = ~np.isnan(observed)
            path += np.interp(dates, dates[is_observed], (observed - path)[is_observed])
            path[is_observed] = observed[is_observed]
    note = (
        f"Missing dates of {format_list(assets[incomplete_columns])} ({missing.mean():.1%} of all "
        "values) were simulated from each asset's own factor loadings and residuals, so that "
        "short histories do not look alike. The shorter a history, the less sure its cluster."
    )
    return paths, [note] if len(incomplete_columns) else []


def _impute_returns(
    returns: np.ndarray, incomplete_columns: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return assets × dates without NaN, from ``returns`` of dates × assets."""
    filled = np.array(returns.T, order="C")
    if not len(incomplete_columns):
        return filled
    present = ~np.isnan(filled)
    counts, date_count = present.sum(1), len(returns)
    is_long = counts >= _MIN_LENGTH_SHARE * counts.max()
    factor_count = int(np.clip(min(is_long.sum(), date_count // 10) // 2, 1, _MAX_FACTORS))
    components = compute_principal_scores(standardize_columns(returns[:, is_long])[0], factor_count)
    factors = normalize_rows(components.T).T * np.sqrt(date_count)
    # The mean of a short history is too noisy to extrapolate, so use the median drift.
    drift = np.median(np.nanmean(filled[is_long], axis=1))
    # Sharing donor dates preserves the residual correlation between late listings.
    shared_donors = rng.integers(date_count, size=(_SHARED_DRAW_COUNT, date_count))
    for asset in incomplete_columns:
        observed_rows = np.flatnonzero(present[asset])
        missing_rows = np.flatnonzero(~present[asset])
        design = factors[observed_rows] - factors[observed_rows].mean(0)
        response = filled[asset, observed_rows] - filled[asset, observed_rows].mean()
        ridge = design.shape[1] * np.eye(design.shape[1])
        loadings = np.linalg.solve(design.T @ design + ridge, design.T @ response)
        residuals = np.zeros(date_count)
        residuals[observed_rows] = response - design @ loadings
        donors = rng.choice(observed_rows, len(missing_rows))
        for draw in shared_donors[:, missing_rows]:
            donors = np.where(present[asset, draw], draw, donors)
        filled[asset, missing_rows] = drift + factors[missing_rows] @ loadings + residuals[donors]
    return filled

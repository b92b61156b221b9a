"""Market turbulence: the distance of each date's returns from a trailing window's distribution.

Turbulence is Kritzman and Li's squared Mahalanobis distance, here per asset present. Its split
into size and correlation surprise is Kinlaw and Turkington's.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.anomalies.point_in_time import (
    compute_expanding_tail_score,
    get_date_index,
    get_warmup_length,
    list_refit_periods,
    select_cells,
)
from finml_core.anomalies.running_scale import NORMAL_MAD
from finml_core.anomalies.time_of_day import remove_time_of_day
from finml_core.data.market import Market, require_market
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.stats.linalg import compute_top_eigenpairs, sum_column_squares

_MAX_FULL_RANK_ASSETS = 40  # above this, a factor model replaces the full correlation matrix
_MAX_FACTORS = 16
_PCA_COMPONENTS = 3
_MAX_Z_SCORE = 8.0  # cap on one asset's z-score
_MAX_RATIO_TO_PEERS = 4.0  # raises that cap to this multiple of the date's typical z-score
_MAX_TRAIN_RATIO = 15.0  # cap on training returns, in mean absolute returns


@dataclass(frozen=True, eq=False)
class Turbulence:
    """A market's turbulence on each date, point in time.

    Attributes
    ----------
    market
        The input.
    table
        By date, NaN during the warm-up. "turbulence" is the squared Mahalanobis distance per asset
        present, about 1 on an ordinary date. It is the product of "size", the mean squared z-score,
        and "correlation_surprise". "pca_error" is the mean squared residual from three principal
        components. A "score" of s means that about 1 earlier date in 10ˢ was as turbulent.
    residuals
        Dates × assets: each return less its expectation given the others, in standard deviations.
    notes
        Whether a factor model was used.
    """

    market: Market
    table: pd.DataFrame
    residuals: pd.DataFrame
    notes: tuple[str, ...]

    def select(self, *, start: Any = None, end: Any = None) -> Turbulence:
        """Keep the dates from ``start`` to ``end``, inclusive. No value changes."""
        table = select_cells(self.table, None, start, end)
        return replace(self, table=table, residuals=self.residuals.loc[start:end])

    def select_top_dates(self, count: int = 10) -> pd.DataFrame:
        """Return the rows of ``table`` for the ``count`` most turbulent dates."""
        return self.table.dropna(subset="turbulence").nlargest(count, "turbulence")


@dataclass(frozen=True, eq=False)
class TurbulenceAttribution:
    """One date's turbulence, split among the assets.

    Attributes
    ----------
    market, date
        The inputs.
    turbulence, size
        As in ``Turbulence.table``.
    table
        By asset, largest contribution first: "move", "z_score" and "contribution". Contributions
        sum to ``turbulence``, and can be negative.
    capped
        The assets whose z-scores were capped as outliers.
    """

    market: Market
    date: pd.Timestamp
    turbulence: float
    size: float
    table: pd.DataFrame
    capped: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _FactorModel:
    """The assets with enough history. Their correlation is loadings·loadings′ + diag(specific)."""

    assets: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    loadings: np.ndarray  # on the principal components, largest first
    specific: np.ndarray

    def compute_z_scores(self, returns: np.ndarray) -> np.ndarray:
        return np.subtract(returns[:, self.assets], self.mean, order="C") / self.deviation

    def apply_precision(self, z: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Multiply each row by the inverse correlation of its present assets (Woodbury)."""
        root = np.sqrt(self.specific)
        return (
            _compute_ridge_residuals(z / root, present, self.loadings / root[:, None], 1.0) / root
        )

    def compute_precision_diagonal(self) -> np.ndarray:
        weighted = self.loadings / self.specific[:, None]
        inner = np.linalg.inv(np.eye(weighted.shape[1]) + self.loadings.T @ weighted)
        return 1 / self.specific - np.einsum("ik,ik->i", weighted @ inner, weighted)


def measure_turbulence(market: Market) -> Turbulence:
    """Score each date's returns against the mean and covariance of a trailing window.

    Parameters
    ----------
    market
        Prices, returns or levels, with over half a year of daily data. Gaps are allowed.

    Returns
    -------
    Turbulence
        One row per date. The model is refitted each quarter on up to three earlier years.
    """
    returns = _prepare_returns(market)
    sums = np.full((len(returns), 3), np.nan)
    residuals = np.full(returns.shape, np.nan, dtype=np.float32)
    min_observations = get_warmup_length(market) // 2
    max_asset_count = 0
    for train_rows, test_rows in list_refit_periods(market):
        if (model := _fit_factor_model(returns[train_rows], min_observations)) is None:
            continue
        raw = model.compute_z_scores(returns[test_rows])
        present, diagonal = ~np.isnan(raw), model.compute_precision_diagonal()
        z, precision_z = _cap_z_scores(raw, present, model, diagonal)
        leading = model.loadings[:, : min(_PCA_COMPONENTS, len(model.assets) // 2)]
        error = _compute_ridge_residuals(z, present, leading, 1e-9)
        n_present = present.sum(1)
        for column, (a, b) in enumerate(((z, precision_z), (z, z), (error, error))):
            sums[test_rows, column] = np.einsum("ti,ti->t", a, b) / np.where(
                n_present, n_present, np.nan
            )
        sums[test_rows, 2][n_present <= max(1, leading.shape[1])] = np.nan
        residuals[test_rows, model.assets] = (precision_z + (raw - z) * diagonal) / np.sqrt(
            diagonal
        )
        max_asset_count = max(max_asset_count, len(model.assets))

    turbulence, size, pca_error = sums.T
    if np.isnan(turbulence).all():
        raise InputError(
            "Turbulence needs a moving asset with over "
            f"{format_count(get_warmup_length(market), market.period)} of history. This data has "
            f"none ({market.describe()})."
        )
    table = {
        "turbulence": turbulence,
        "size": size,
        "correlation_surprise": turbulence / np.where(size > 0, size, np.nan),
        "pca_error": pca_error,
        "score": compute_expanding_tail_score(turbulence[:, None], market)[:, 0],
    }
    factor_note = (
        f"Past {_MAX_FULL_RANK_ASSETS} assets, turbulence uses up to {_MAX_FACTORS} common factors."
    )
    return Turbulence(
        market,
        pd.DataFrame(table, market.dates),
        pd.DataFrame(residuals, market.dates, market.assets, copy=False),
        (factor_note,) if max_asset_count > _MAX_FULL_RANK_ASSETS else (),
    )


def explain_day(market: Market, date: Any) -> TurbulenceAttribution:
    """Split one date's turbulence among the assets.

    Parameters
    ----------
    market
        As in ``measure_turbulence``.
    date
        One of the market's dates, after the warm-up.

    Returns
    -------
    TurbulenceAttribution
        One row per asset with a return and enough history. It uses no later date.
    """
    returns = _prepare_returns(market)
    row = get_date_index(market, date)
    periods = list_refit_periods(market)
    train_rows = next((train for train, test in periods if test.start <= row < test.stop), None)
    model = train_rows and _fit_factor_model(returns[train_rows], get_warmup_length(market) // 2)
    if not model or np.isnan(returns[row, model.assets]).all():
        raise InputError(f"No asset has both a return and enough history on {date}. Choose later.")
    raw = model.compute_z_scores(returns[[row]])
    present = ~np.isnan(raw)
    z, precision_z = (
        array[present]
        for array in _cap_z_scores(raw, present, model, model.compute_precision_diagonal())
    )
    columns = model.assets[present[0]]
    table = pd.DataFrame(
        {
            "move": market.returns().to_numpy()[row, columns],
            "z_score": raw[present],
            "contribution": z * precision_z / len(z),
        },
        market.assets[columns].rename("asset"),
    )
    return TurbulenceAttribution(
        market=market,
        date=market.dates[row],
        turbulence=float(np.mean(z * precision_z)),
        size=float(np.mean(z * z)),
        table=table.sort_values("contribution", ascending=False),
        capped=tuple(table.index[z != raw[present]]),
    )


def _prepare_returns(market: Market) -> np.ndarray:
    returns = require_market(market, "Turbulence").returns()
    if market.kind == "prices" and (returns.to_numpy() == -1).any():
        # Whether a zero price is a total loss depends on later rows.
        returns = returns.where(market.frame > 0)
    return remove_time_of_day(market, returns).to_numpy()


def _fit_factor_model(history: np.ndarray, min_observations: int) -> _FactorModel | None:
    z = history.astype(np.float32, order="F")
    is_missing, ones = np.isnan(z), np.ones(len(z), np.float32)  # a product is faster than a sum
    np.copyto(z, 0, where=is_missing)
    counts = len(z) - is_missing.sum(0, dtype=np.int32)
    divisor = counts.clip(min=2).astype(np.float32)
    unit = ones @ np.abs(z) / divisor
    z /= np.where(unit > 0, unit, 1)
    z.clip(-_MAX_TRAIN_RATIO, _MAX_TRAIN_RATIO, out=z)
    mean = ones @ z / divisor
    z -= mean
    np.copyto(z, 0, where=is_missing)
    length = np.sqrt(sum_column_squares(z))
    deviation = length / np.sqrt(divisor - 1)
    assets = np.flatnonzero((counts >= min_observations) & (deviation > 1e-4))
    if not len(assets):
        return None
    # With unit columns z′z is a valid correlation matrix whatever the gaps, and it shrinks an
    # asset's correlations towards zero for as long as its history is short.
    z = z if len(assets) == z.shape[1] else z[:, assets]
    z /= length[assets]
    loadings, specific = (
        _factorize_full_rank(z) if len(assets) <= _MAX_FULL_RANK_ASSETS else _factorize_low_rank(z)
    )
    unit = unit.astype(float)
    return _FactorModel(
        assets, (mean * unit)[assets], (deviation * unit)[assets], loadings, specific
    )


def _factorize_full_rank(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factorize the sample correlation, with shrinkage that vanishes for a long history."""
    n_dates, n_assets = z.shape
    shrinkage = np.clip(2 * (n_assets / (n_assets + n_dates)) ** 2, 1e-4, 0.9)
    eigenvalues, vectors = compute_top_eigenpairs((z.T @ z).astype(float))
    loadings = vectors * np.sqrt((1 - shrinkage) * eigenvalues.clip(min=0))
    return loadings, np.full(n_assets, shrinkage)


def _factorize_low_rank(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find leading components by subspace iteration, in time linear in the asset count.

    The start is a sum of rows, so unlike a random one it is unaffected by the order of assets.
    """
    n_dates, n_assets = z.shape
    k = max(1, min(_MAX_FACTORS, n_dates // 12, n_assets // 4))
    # Centred rows sum to zero, so k sums that used every row would span only k − 1 directions.
    loadings = z.T @ np.eye(k + 1, k, dtype=z.dtype)[np.arange(n_dates) % (k + 1)]
    for _ in range(2):
        factors = (z @ loadings).astype(float)
        variances, axes = compute_top_eigenpairs(factors.T @ factors)
        whitened = factors @ (axes / np.sqrt(variances.clip(min=1e-12 * variances[0] + 1e-30)))
        loadings = z.T @ whitened.astype(np.float32)
    loadings = loadings.astype(float)
    loadings = loadings @ compute_top_eigenpairs(loadings.T @ loadings)[1]
    # Residuals are smaller on the dates fitted than they will be on new ones.
    specific = (1 - np.einsum("ik,ik->i", loadings, loadings)) * (n_dates + k) / (n_dates - k)
    return loadings, specific.clip(min=0.02)


def _compute_ridge_residuals(
    rows: np.ndarray, present: np.ndarray, basis: np.ndarray, ridge: float
) -> np.ndarray:
    """Compute each row's ridge residuals on ``basis``. Gaps must hold zero, and are ignored."""
    gram = basis.T @ basis + ridge * np.eye(basis.shape[1])
    projected = rows @ basis
    weights = np.linalg.solve(gram, projected.T).T
    incomplete_rows, incomplete_columns = ~present.all(1), ~present.all(0)
    if incomplete_rows.any():
        missing_basis = basis[incomplete_columns]
        grams = gram - np.tensordot(
            ~present[incomplete_rows][:, incomplete_columns],
            missing_basis[:, :, None] * missing_basis[:, None],
            1,
        )
        weights[incomplete_rows] = np.linalg.solve(grams, projected[incomplete_rows, :, None])[
            ..., 0
        ]
    return (rows - weights @ basis.T) * present


def _cap_z_scores(
    raw: np.ndarray, present: np.ndarray, model: _FactorModel, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return z-scores with isolated outliers capped, and their product with the precision.

    The caps rise with the other assets' z-scores, so that a market crash is not capped.
    """
    rows, n_present = np.arange(len(raw)), present.sum(1)
    row_scale = np.sort(np.abs(raw), axis=1)[rows, n_present // 2] / NORMAL_MAD
    limit = np.fmax(_MAX_Z_SCORE, _MAX_RATIO_TO_PEERS * row_scale)[:, None]
    z = np.where(present, raw.clip(-limit, limit), 0)
    precision_z = model.apply_precision(z, present)

    # Also cap the largest residual: among highly correlated assets, even a small return can be an
    # outlier.
    worst = (precision_z * precision_z / diagonal).argmax(1)
    residual = precision_z[rows, worst] / np.sqrt(diagonal[worst])
    peer_mean_square = (np.einsum("ti,ti->t", z, precision_z) - residual**2) / (n_present - 1).clip(
        min=1
    )
    residual_limit = np.fmax(
        _MAX_Z_SCORE, _MAX_RATIO_TO_PEERS * np.sqrt(peer_mean_square.clip(min=0))
    )
    excess = (residual - residual.clip(-residual_limit, residual_limit)) * (n_present > 2)
    if (is_outlier := excess != 0).any():
        z[rows, worst] -= excess / np.sqrt(diagonal[worst])
        precision_z[is_outlier] = model.apply_precision(z[is_outlier], present[is_outlier])
    return z, precision_z

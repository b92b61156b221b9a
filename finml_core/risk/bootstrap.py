"""Block-bootstrap confidence bands on variance shares and loadings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.progress import track_progress
from finml_core.risk.covariance import ESTIMATORS, MAX_DOUBLE_ASSETS, split_covariance
from finml_core.risk.decomposition import RiskDecomposition
from finml_core.stats.inference import ALPHA, sample_block_indices
from finml_core.stats.linalg import compute_top_eigenpairs, reduce_precision

_MAX_ASSETS = 1000
_MAX_COMPONENTS = 8
_MIN_PERIODS = 20
_DRAW_COUNT_RANGE = (20, 200)
_MAX_OPERATIONS = 1e10  # multiplications in all draws
_MAX_VALUES = 6e7  # in all draws


@dataclass(frozen=True, eq=False)
class RiskBands:
    """Pointwise 95% confidence bands on up to eight leading components.

    Attributes
    ----------
    shares
        Components × ("share", "low", "high"): shares of the total variance.
    loadings
        Assets × components: the point estimates.
    margins
        Assets × components: half the width of each loading's band.
    stability
        By component: the median cosine with its match in the draws.
    draws
        Number of bootstrap samples.
    block_length
        In periods.
    """

    shares: pd.DataFrame
    loadings: pd.DataFrame
    margins: pd.DataFrame
    stability: pd.Series
    draws: int
    block_length: int

    @property
    def excludes_zero(self) -> pd.DataFrame:
        return self.loadings.abs() > self.margins


def can_bootstrap(risk: RiskDecomposition) -> bool:
    length, width = risk.returns.shape
    return width <= _MAX_ASSETS and length >= _MIN_PERIODS


def bootstrap_risk(risk: RiskDecomposition, *, seed: int = 0) -> RiskBands:
    """Repeat the decomposition on blocks of dates drawn with replacement.

    Each draw's components are matched to the original ones in order and sign. Bands are Student t
    intervals from the bootstrap standard error, which need fewer draws than percentiles.

    Parameters
    ----------
    risk
        The result of ``decompose_risk``, with at most 1,000 assets and at least 20 returns.
    seed
        For the draws.

    Returns
    -------
    RiskBands
        Whole-period 95% bands on variance shares and loadings.
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.special import stdtrit

    values, method = risk.returns.to_numpy(), ESTIMATORS.get_method(risk.estimator)
    length, width = values.shape
    if not can_bootstrap(risk):
        raise InputError(
            f"Bands need at most {_MAX_ASSETS:,} assets and at least {_MIN_PERIODS} returns. "
            f"This data has {width:,} and {length:,}. Choose fewer assets or more dates."
        )
    rng, is_local = np.random.default_rng(seed), risk.estimator == "ewma"
    block_length = round(length ** (1 / 3)) if not is_local else 3
    max_draws = min(_MAX_OPERATIONS / (width**2 * (length + 10 * width)), _MAX_VALUES / values.size)
    draws = int(np.clip(max_draws, *_DRAW_COUNT_RANGE))
    loadings = risk.loadings.iloc[:, : min(_MAX_COMPONENTS, length - 1)]
    original = loadings.to_numpy()
    shares, matches = [], []
    # The estimators do not depend on units, so standardized values can take single precision.
    volatility = risk.volatility.to_numpy()
    values = reduce_precision(values / volatility, MAX_DOUBLE_ASSETS)
    for _ in track_progress(range(draws)):
        dates = sample_block_indices(length, block_length, rng, local=is_local)
        sample = values.T.take(dates, axis=1).T  # column-major, which is faster to reduce
        # Restore columns that the draw missed: they keep variance but lose correlations.
        is_constant = ~(np.fmax.reduce(sample) > np.fmin.reduce(sample))
        sample[:, is_constant] = values[:, is_constant]
        matrix = method(sample, **risk.options) * np.outer(volatility, volatility)
        if risk.matrix == "correlation":
            matrix, _ = split_covariance(matrix)
        eigenvalues, vectors = compute_top_eigenpairs(matrix)
        cosines = original.T @ vectors
        rows, match = linear_sum_assignment(cosines**2, maximize=True)
        shares.append(eigenvalues[match] / eigenvalues.sum())
        matches.append(vectors[:, match] * np.where(cosines[rows, match] < 0, -1, 1))

    t_critical = stdtrit(min(draws, length // block_length) - 1, 1 - ALPHA / 2)
    share = risk.variance_share[loadings.columns]
    share_margin = t_critical * np.std(shares, axis=0, ddof=1)
    bounds = {
        "low": (share - share_margin).clip(lower=0),
        "high": (share + share_margin).clip(upper=1),
    }
    # Use the RMS distance from the estimate, since rotation also biases the draws' mean.
    margins = t_critical * np.sqrt(np.mean((np.array(matches) - original) ** 2, axis=0))
    return RiskBands(
        shares=pd.DataFrame({"share": share, **bounds}),
        loadings=loadings,
        margins=pd.DataFrame(margins, loadings.index, loadings.columns),
        stability=pd.Series(
            np.median((np.array(matches) * original).sum(1), axis=0), loadings.columns
        ),
        draws=draws,
        block_length=block_length,
    )

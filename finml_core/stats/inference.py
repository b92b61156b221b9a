"""Significance tests and row resampling that several analyses share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

ALPHA = 0.05
"""The significance level of every test."""


@dataclass(frozen=True, eq=False)
class MonteCarloTest:
    """A one-sided test of a statistic against its simulated null distribution.

    Attributes
    ----------
    observed
        The statistic of the data.
    null_distribution
        The statistic of each draw under the null hypothesis.
    """

    observed: float
    null_distribution: np.ndarray

    @property
    def p_value(self) -> float:
        """Share of draws at least as large, counting the data as one (so never zero)."""
        return float(1 + np.sum(~(self.null_distribution < self.observed))) / (
            1 + len(self.null_distribution)
        )

    @property
    def significant(self) -> bool:
        return self.p_value <= ALPHA


@dataclass(frozen=True)
class TTestResult:
    """A t test of whether a mean is zero.

    Attributes
    ----------
    mean, standard_error
        In the units of the sample. ``standard_error`` is NaN if the sample is too short.
    degrees_of_freedom
        Of the t distribution of their ratio.
    """

    mean: float
    standard_error: float
    degrees_of_freedom: float

    @property
    def t(self) -> float:
        return self.mean / self.standard_error if self.standard_error > 0 else np.nan

    @property
    def p_above_zero(self) -> float:
        """One-sided p-value; 1 where there is nothing to test."""
        from scipy.special import stdtr

        return float(np.nan_to_num(stdtr(self.degrees_of_freedom, -self.t), nan=1.0))

    @property
    def p_value(self) -> float:
        """Two-sided p-value; 1 where there is nothing to test."""
        from scipy.special import stdtr

        return float(np.nan_to_num(2 * stdtr(self.degrees_of_freedom, -abs(self.t)), nan=1.0))

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2)) * self.standard_error


def estimate_mean_har(values: np.ndarray | pd.Series, *, overlap: int = 1) -> TTestResult:
    """Estimate the mean of a serially dependent series, skipping gaps.

    The standard error is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and
    Watson (2018), whose t ratio follows Student's t. Newey–West with normal critical values
    rejects too often on the overlapping, persistent series of finance.

    Parameters
    ----------
    overlap
        Number of periods that each value spans. Only cycles much longer than that measure the
        variance of the mean, so a long overlap leaves few degrees of freedom.
    """
    from scipy.fft import dct

    series = np.asarray(values, dtype=float)
    series = series[np.isfinite(series)]
    size = len(series)
    degrees_of_freedom = int(min(0.4 * size ** (2 / 3), size / (3 * overlap)))
    if degrees_of_freedom < 1:
        return TTestResult(float(series.mean()) if size else np.nan, np.nan, np.nan)
    cosines = dct(series - series.mean(), norm="ortho")[1 : degrees_of_freedom + 1]
    return TTestResult(
        float(series.mean()), float(np.sqrt(np.mean(cosines**2) / size)), degrees_of_freedom
    )


def adjust_pvalues_holm(p_values: pd.Series) -> pd.Series:
    """Correct p-values for the number of tests (Holm 1979). NaN counts as 1.

    Equals statsmodels' ``multipletests(method="holm")``, which is not used because the first page
    needs this correction and must start without importing statsmodels. SciPy has none.
    """
    values = p_values.fillna(1.0).to_numpy(dtype=float)
    order = np.argsort(values, kind="stable")
    corrected = np.empty(len(values))
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return pd.Series(corrected.clip(max=1.0), index=p_values.index)


def sample_row_indices(size: int, max_count: int, seed: int | np.random.Generator) -> np.ndarray:
    """Return sorted indices below ``size``: all of them, or ``max_count`` drawn at random."""
    return np.sort(np.random.default_rng(seed).choice(size, min(size, max_count), replace=False))


def sample_block_indices(
    length: int, block_length: int, rng: np.random.Generator, *, local: bool = False
) -> np.ndarray:
    """Draw ``length`` row indices by the circular block bootstrap.

    With ``local``, each block starts within five block lengths of the position that it fills, which
    preserves the recency that exponential weights depend on.
    """
    offsets = np.arange(0, length, block_length)
    if local:
        radius = 5 * block_length
        starts = rng.integers(
            (offsets - radius).clip(min=0), (offsets + radius).clip(max=length - block_length) + 1
        )
    else:
        starts = rng.integers(length, size=len(offsets))
    return (starts[:, None] + np.arange(block_length)).ravel()[:length] % length

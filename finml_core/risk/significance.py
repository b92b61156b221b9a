"""Test how many principal components are significant."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.progress import track_progress
from finml_core.risk.covariance import MAX_DOUBLE_ASSETS
from finml_core.risk.deflation import StandardizedPanel
from finml_core.risk.returns import prepare_returns
from finml_core.risk.sign_flips import simulate_thresholds
from finml_core.stats.inference import sample_row_indices
from finml_core.stats.linalg import (
    compute_gram_matrix,
    compute_top_eigenpairs,
    reduce_precision,
    sum_column_squares,
)

_MAX_COMPONENTS = 30
MIN_EIGENVALUE = 0.2
"""Smaller components are not counted: a long history makes almost any one significant."""
MIN_CURVE_SHARE = 0.05
"""Neighbouring tenors share their noise, so a curve's fourth component must carry this much."""

_MAX_ASSETS = 600  # unless there are fewer dates than this
_MAX_VALUES = 3_600_000
_MAX_TABLE_ROWS = 3000  # with more, slight nonlinearity in a factor counts as another factor
_MIN_ROWS_PER_DATE = 5
_MIN_SUBSET_SIZE = 200  # below it, importing SciPy costs more than its solver saves
_MAX_AUTOCORRELATION = 0.08


@dataclass(frozen=True)
class MarchenkoPastur:
    """The distribution of the correlation eigenvalues of independent, thin-tailed series.

    Attributes
    ----------
    n_assets, n_periods
        The shape of the panel. With gaps, ``n_periods`` is an effective length.
    variance
        The mean eigenvalue.
    """

    n_assets: int
    n_periods: float
    variance: float = 1.0

    @property
    def edges(self) -> tuple[float, float]:
        root = (self.n_assets / self.n_periods) ** 0.5
        return self.variance * (1 - root) ** 2, self.variance * (1 + root) ** 2

    def compute_density(self, point_count: int = 200) -> pd.Series:
        """Compute the density by eigenvalue, without the mass at zero of a wide panel."""
        low, high = self.edges
        grid = low + (high - low) * np.sin(np.linspace(1e-3, np.pi / 2, point_count)) ** 2
        normalizer = 2 * np.pi * self.variance * self.n_assets / self.n_periods
        return pd.Series(
            np.sqrt(((high - grid) * (grid - low)).clip(min=0)) / (normalizer * grid), grid
        )


@dataclass(frozen=True, eq=False)
class ComponentCheck:
    """The number of significant principal components, and the tests behind it.

    Attributes
    ----------
    n_signal
        Number of significant components.
    limit
        None if a failed test ended the count. Otherwise "size" or "curve" (the next component is
        too small), "data" (too few assets or dates) or "cap" (30 components).
    eigenvalues
        Of the correlation matrix, by component, without those that must be zero.
    tests
        Components × ("eigenvalue", "threshold"), measured after removing larger components.
    null_spectrum
        The Marchenko–Pastur distribution for a panel of this shape.
    notes
        Whether the data was subsampled.
    """

    n_signal: int
    limit: str | None
    eigenvalues: pd.Series
    tests: pd.DataFrame
    null_spectrum: MarchenkoPastur
    notes: tuple[str, ...]

    @property
    def signal_share(self) -> float:
        """Share of the standardized variance that the counted components carry."""
        return float(self.eigenvalues.iloc[: self.n_signal].sum() / self.null_spectrum.n_assets)

    @property
    def residual_null_spectrum(self) -> MarchenkoPastur:
        """The distribution at the variance left by the counted components (Laloux et al. 1999)."""
        residual_count = self.null_spectrum.n_assets - self.n_signal
        variance = max(1 - self.signal_share, 1e-6) * self.null_spectrum.n_assets / residual_count
        return MarchenkoPastur(residual_count, self.null_spectrum.n_periods, variance)


def check_components(market: Market, *, seed: int = 0) -> ComponentCheck:
    """Count the common factors of the standardized returns, by a sign-flip test.

    The largest eigenvalue is compared with that of the same returns with random signs, which
    preserves fat tails, gaps and shared volatility. Significant components are removed and the
    residuals tested again, so that a strong market factor hides no weak sector.

    Parameters
    ----------
    market
        Prices, returns or levels. Gaps are allowed.
    seed
        For the random signs, and for subsampling a large market.

    Returns
    -------
    ComponentCheck
        The count over the whole period, at a significance level of 5%.
    """
    return_panel, rng = prepare_returns(market), np.random.default_rng(seed)
    returns, notes = _subsample_returns(return_panel.returns.to_numpy(), rng)
    return _count_components(returns, rng, notes, is_curve=return_panel.maturities is not None)


def check_table_components(
    values: np.ndarray, structure: TableStructure, *, seed: int = 0
) -> ComponentCheck:
    """Apply the test of ``check_components`` to a table's rows × columns, with NaN in gaps.

    A time series is tested in date order. Otherwise the rows of one entity share their random
    signs, and the mean of each date is removed, since a date's rows share its shocks.
    """
    rng, row_count, notes = np.random.default_rng(seed), len(values), []
    rows, groups = np.flatnonzero(~np.isnan(values).all(1) & ~structure.is_duplicate), None
    if structure.periods is not None and structure.is_time_series:
        rows = rows[np.argsort(structure.periods[rows])][-_MAX_TABLE_ROWS:]
        sample = values[rows]
    else:
        rows = rows[sample_row_indices(len(rows), _MAX_TABLE_ROWS, rng)]
        sample, groups = values[rows], pd.factorize(structure.groups[rows])[0]
        if structure.periods is not None and _has_cross_sections(structure.periods):
            means = pd.DataFrame(values).groupby(structure.periods).mean()
            sample = sample - means.loc[structure.periods[rows]].to_numpy()
            notes.append("The noise check compares rows within each date.")
    if row_count > _MAX_TABLE_ROWS == len(rows):
        notes.append(
            f"The noise check uses {len(rows):,} of the {row_count:,} rows. It may miss components "
            "whose correlations are below about 0.05."
        )
    sample = sample[:, np.fmax.reduce(sample) - np.fmin.reduce(sample) > 1e-9]
    if sample.shape[1] < 2:
        raise InputError("Fewer than two columns vary between the rows that can be compared.")
    return _count_components(sample, rng, notes, groups=groups)


def _has_cross_sections(periods: np.ndarray) -> bool:
    return len(periods) >= _MIN_ROWS_PER_DATE * (periods.max() + 1)


def _count_components(
    returns: np.ndarray,
    rng: np.random.Generator,
    notes: list[str],
    *,
    is_curve: bool = False,
    groups: np.ndarray | None = None,
) -> ComponentCheck:
    """Run the sequential test. Rows of one of ``groups`` share a sign; None is a time series."""
    panel = StandardizedPanel(returns)
    length, width = returns.shape
    scores = reduce_precision(panel.values / np.sqrt(panel.counts, dtype=float), MAX_DOUBLE_ASSETS)
    spectrum = np.linalg.eigvalsh(compute_gram_matrix(scores).astype(float))
    spectrum = spectrum[::-1][: length - 1].clip(min=0)
    limits = {
        "cap": _MAX_COMPONENTS,
        "data": _count_testable_factors(width, int(np.median(panel.counts))),
    }
    if not is_curve:
        limits["size"] = int(np.sum(spectrum >= MIN_EIGENVALUE))
    else:
        limits["curve"] = max(3, int(np.sum(spectrum >= MIN_CURVE_SHARE * width)))
    limit: str | None
    limit, max_rank = min(limits.items(), key=lambda item: item[1])

    autocorrelation = _estimate_autocorrelation(panel.values) if groups is None else 0
    if abs(autocorrelation) > _MAX_AUTOCORRELATION:
        panel = StandardizedPanel(_prewhiten_returns(panel, autocorrelation))
    signal_factors = np.empty((length, 0), np.float32)
    tests: list[tuple[float, float]] = []
    for _ in track_progress(range(max_rank)):
        rank = signal_factors.shape[1]
        fit = panel.fit_factors(signal_factors)
        eigenvalues, factors = _compute_top_components(fit.residuals, max_rank - rank)
        threshold, early_stop_threshold = simulate_thresholds(fit, eigenvalues[0], groups, rng)
        if eigenvalues[0] <= threshold:
            tests += [(eigenvalue, threshold) for eigenvalue in eigenvalues[:3]]
            limit = None
            break
        # Gaps give each factor artefacts under half its size, which deflation removes.
        min_eigenvalue = max(early_stop_threshold, panel.has_gaps * eigenvalues[0] / 2)
        passed_count = max(1, int(np.sum(eigenvalues > min_eigenvalue)))
        tests += [(eigenvalue, threshold) for eigenvalue in eigenvalues[:passed_count]]
        signal_factors = np.column_stack([fit.factors[:, 1:], factors[:, :passed_count]])
        if signal_factors.shape[1] == max_rank:
            break

    names = [f"PC{i + 1}" for i in range(len(spectrum))]
    return ComponentCheck(
        n_signal=signal_factors.shape[1],
        limit=limit,
        eigenvalues=pd.Series(spectrum, names),
        tests=pd.DataFrame(tests, names[: len(tests)], ["eigenvalue", "threshold"], dtype=float),
        null_spectrum=MarchenkoPastur(width, _compute_effective_periods(panel)),
        notes=tuple(notes),
    )


def _subsample_returns(
    returns: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[str]]:
    length, width = returns.shape
    if length > _MAX_ASSETS < width:
        returns = returns[:, sample_row_indices(width, _MAX_ASSETS, rng)]
    if returns.size > _MAX_VALUES:
        recent = returns[-(_MAX_VALUES // returns.shape[1]) :]
        has_variance = np.fmax.reduce(recent) > np.fmin.reduce(recent)
        returns = recent[:, has_variance] if has_variance.sum() > 1 else returns
    if returns.shape == (length, width):
        return returns, []
    return returns, [
        f"The noise check uses {returns.shape[1]:,} of the {width:,} assets, drawn at random, and "
        f"{len(returns):,} of the {length:,} dates, the latest. It may miss small components."
    ]


def _estimate_autocorrelation(values: np.ndarray) -> float:
    """Estimate the pooled lag-1 autocorrelation, with Kendall's (1954) bias correction."""
    pooled = np.einsum("ij,ij->j", values[1:], values[:-1]).sum() / sum_column_squares(values).sum()
    return float(np.clip(pooled + (1 + 4 * pooled) / len(values), -0.95, 0.95))


def _prewhiten_returns(panel: StandardizedPanel, autocorrelation: float) -> np.ndarray:
    """Apply one AR(1) filter to all series. Block flips alone fail on short panels."""
    values, has_previous = panel.values * (1 - autocorrelation**2) ** 0.5, panel.present[:-1]
    values[1:] = np.where(
        has_previous, panel.values[1:] - autocorrelation * panel.values[:-1], values[1:]
    )
    return np.where(panel.present, values, np.nan)


def _count_testable_factors(assets: int, periods: int) -> int:
    """Return Ledermann's bound on identifiable factors plus one, at most ``periods`` / 3."""
    ranks = np.arange(assets)
    return max(1, min(int(np.sum((assets - ranks) ** 2 > assets + ranks)), periods // 3))


def _compute_effective_periods(panel: StandardizedPanel) -> float:
    """Compute the length of a complete panel whose correlations have the same variance."""
    shares, width = 1 / panel.counts.astype(float), len(panel.counts)
    variance = np.sum((panel.present @ shares) ** 2) - shares.sum()
    return float(width * (width - 1) / variance) if variance > 1e-12 else float(len(panel.values))


def _compute_top_components(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the top eigenvalues of X′X, and their scores up to scale, dates × ``count``."""
    gram = compute_gram_matrix(values)
    eigenvalues, vectors = compute_top_eigenpairs(
        gram, count, solver="subset" if len(gram) > _MIN_SUBSET_SIZE else "full"
    )
    return eigenvalues, values @ vectors if len(values) >= values.shape[1] else vectors

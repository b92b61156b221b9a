"""Principal components of a market, and a portfolio's variance along them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.returns import compute_annual_volatility, get_return_frequency
from finml_core.formatting import format_list
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.risk.components import (
    MAX_NAMED_COMPONENTS,
    PrincipalComponents,
    decompose_covariance,
    estimate_scores,
)
from finml_core.risk.covariance import (
    ESTIMATORS,
    MAX_LOW_FREQUENCY_SHARE,
    adjust_low_frequency_covariance,
)
from finml_core.risk.loadings import (
    describe_component,
    describe_curve_component,
)
from finml_core.risk.returns import ReturnPanel, prepare_returns
from finml_core.risk.significance import check_components
from finml_core.risk.weights import Weights, resolve_weights

MATRIX = ChoiceParameter(
    "matrix",
    "Matrix",
    None,
    {"covariance": "Covariance", "correlation": "Correlation"},
    "Covariance lets volatile assets count for more. Correlation gives each the same say.",
)
REST = "Rest"
"""The label of the variance outside the components that were computed."""
_MAX_FULL_ASSETS, _LEADING_COMPONENT_COUNT = 1500, 40
_COMPONENT_COUNT = NumberParameter("n_components", "Components", None, 1, 1_000_000)
_MAX_LISTED_ASSETS = 20  # in a note
N_FACTORS = NumberParameter("n_factors", "Components kept", 3, 1, MAX_NAMED_COMPONENTS)


@dataclass(frozen=True, eq=False)
class RiskDecomposition(PrincipalComponents):
    """The principal components of a market over the whole period, and a portfolio.

    Attributes
    ----------
    market
        The input.
    returns
        Dates × assets: the simple returns, or changes of levels, that were decomposed. NaN in gaps.
    matrix, estimator, options
        The arguments of ``decompose_risk``, with defaults filled in.
    covariance
        Assets × assets, per period.
    scale
        The divisor of each asset's returns: its volatility for "correlation", and otherwise 1.
    eigenvalues
        By component ("PC1", "PC2", ...), in descending order. Past 1,500 assets, only the leading
        ones by default.
    loadings
        Assets × components, with columns of unit length.
    weights
        By risky asset.
    cash_weight
        The total weight of the holdings without risk.
    periods_per_year
        Of the rows of ``returns``.
    maturities
        In years by asset, if the assets are a yield curve.
    has_mixed_units
        Whether the series are levels in different units, so that no portfolio is meaningful.
    notes
        What was dropped, assumed or estimated.
    seed
        For the resampling behind ``n_signal``.
    """

    market: Market
    returns: pd.DataFrame
    matrix: str
    estimator: str
    options: dict[str, Any]
    covariance: pd.DataFrame
    scale: pd.Series
    eigenvalues: pd.Series
    loadings: pd.DataFrame
    weights: pd.Series
    cash_weight: float
    periods_per_year: float
    maturities: pd.Series | None
    has_mixed_units: bool
    notes: tuple[str, ...]
    seed: int

    @property
    def volatility(self) -> pd.Series:
        """The standard deviation of each asset's returns, per period."""
        return self.standard_deviations

    @property
    def exposures(self) -> pd.Series:
        """The portfolio's return per unit change in each component."""
        return (self.weights * self.scale) @ self.loadings

    @cached_property
    def contributions(self) -> pd.Series:
        """The portfolio's variance by component. It sums to w′Σw."""
        return self.split_variance(self.weights)

    @property
    def risk_share(self) -> pd.Series:
        """Each component's share of the portfolio's variance."""
        contributions = self.contributions
        return (contributions / (contributions.sum() or 1)).rename("risk_share")

    @property
    def partly_estimated(self) -> pd.Series:
        """The share of rows without a return, for each asset that has any, largest first.

        These assets' covariances are partly inferred from the other assets' factors.
        """
        return _compute_missing_shares(self.returns)

    @property
    def annual_volatility(self) -> float:
        return float(np.sqrt(self.contributions.sum() * self.periods_per_year))

    @cached_property
    def n_signal(self) -> int:
        """Number of components that stand above noise. Resamples on first use."""
        return check_components(self.market, seed=self.seed).n_signal

    @cached_property
    def descriptions(self) -> pd.Series:
        """The leading components in words: "the market", "Energy against Technology"."""
        common_label = "all together" if self.market.kind == "levels" else "the market"
        names: dict[str, str] = {}
        for rank, (key, loading) in enumerate(
            self.loadings.iloc[:, :MAX_NAMED_COMPONENTS].items(), 1
        ):
            shape = None if self.maturities is None else describe_curve_component(loading, rank)
            is_unused = shape not in names.values()
            names[str(key)] = (is_unused and shape) or describe_component(
                loading, self.market.sectors, common_label=common_label
            )
        return pd.Series(names)

    def split_variance(self, weights: pd.Series) -> pd.Series:
        """Split w′Σw by component. The components that were not computed are one entry, "Rest"."""
        parts = ((weights * self.scale) @ self.loadings) ** 2 * self.eigenvalues
        if len(parts) < len(weights):
            parts[REST] = max(weights @ (self.covariance @ weights) - parts.sum(), 0)
        return parts

    def with_weights(self, weights: Weights) -> RiskDecomposition:
        """Return a copy with the same components and other ``weights``."""
        resolved_weights, cash_weight = resolve_weights(weights, self.volatility, self.market)
        return replace(self, weights=resolved_weights, cash_weight=cash_weight)


def choose_default_matrix(market: Market) -> str:
    """Return "covariance", or "correlation" for levels in mixed units."""
    has_mixed_units = market.kind == "levels" and prepare_returns(market).has_mixed_units
    return "correlation" if has_mixed_units else "covariance"


def decompose_risk(
    market: Market,
    weights: Weights = None,
    *,
    matrix: str | None = None,
    estimator: str = "sample",
    n_components: int | None = None,
    seed: int = 0,
    **options: Any,
) -> RiskDecomposition:
    """Find the principal components of returns, and split a portfolio's variance among them.

    Parameters
    ----------
    market
        Prices, returns or levels. Gaps are allowed.
    weights
        Shares of capital by asset, long or short and not rescaled; or "equal" (None) or
        "inverse_volatility". A constant column, or a cash label with no column, has no risk.
    matrix
        "covariance" or "correlation". None is covariance, unless levels are in mixed units.
    estimator
        "sample", "ewma", "ledoit_wolf" or "denoised".
    n_components
        Number of leading components to compute. None is all of them, or 40 past 1,500 assets.
    seed
        For the resampling behind the result's ``n_signal``.
    **options
        The estimator's parameters: ``half_life``, in periods, for "ewma".

    Returns
    -------
    RiskDecomposition
        Fitted on the whole period, so it is not point in time. Variances are per period.

    Examples
    --------
    >>> import finml_core as fm
    >>> risk = fm.decompose_risk(fm.load_sample("us_stocks"))
    >>> risk.variance_share.head(3).round(2).tolist()
    [0.32, 0.13, 0.11]
    """
    panel, method = prepare_returns(market), ESTIMATORS.get_method(estimator)
    returns, notes = panel.returns, [*market.notes, *panel.notes]
    matrix = MATRIX.check(matrix) or choose_default_matrix(market)
    if panel.has_mixed_units and matrix == "correlation":
        notes.append("The series are in different units, so their correlation is decomposed.")

    assets = returns.columns
    covariance = method(returns.to_numpy(), **options)
    covariance = _adjust_to_asset_calendars(covariance, panel, market)
    if len(missing := _compute_missing_shares(returns)):
        labels = [f"{name} ({max(share, 0.001):.1%})" for name, share in missing.items()]
        notes.append(
            "Covariances are partly estimated from the other assets, for the share of dates "
            f"without a return: {format_list(labels, max_count=_MAX_LISTED_ASSETS)}."
        )
    volatility = pd.Series(np.sqrt(np.diag(covariance)), assets)
    scale = volatility if matrix == "correlation" else volatility**0
    resolved_weights, cash_weight = resolve_weights(weights, volatility, market)
    count = _COMPONENT_COUNT.check(n_components)
    if count is None and len(assets) > _MAX_FULL_ASSETS:
        count = _LEADING_COMPONENT_COUNT
    eigenvalues, loadings = decompose_covariance(
        covariance, scale, count=count, curve=panel.maturities is not None
    )
    if len(eigenvalues) < len(assets):
        notes.append(
            f"Only {len(eigenvalues):,} of the {len(assets):,} components are computed. The rest "
            "count as one source of risk, so the effective number of bets is a lower bound."
        )
    return RiskDecomposition(
        market=market,
        returns=returns,
        matrix=matrix,
        estimator=method.key,
        options=method.resolve_options(options),
        covariance=pd.DataFrame(covariance, assets, assets, copy=False),
        scale=scale,
        eigenvalues=eigenvalues,
        loadings=loadings,
        weights=resolved_weights,
        cash_weight=cash_weight,
        periods_per_year=panel.periods_per_year,
        maturities=panel.maturities,
        has_mixed_units=panel.has_mixed_units,
        notes=tuple(notes),
        seed=seed,
    )


def _compute_missing_shares(returns: pd.DataFrame) -> pd.Series:
    shares = 1 - returns.count() / len(returns)
    return shares[shares > 0].sort_values(ascending=False, kind="stable")


def _adjust_to_asset_calendars(
    covariance: np.ndarray, panel: ReturnPanel, market: Market
) -> np.ndarray:
    """Rescale each asset's variance, and re-estimate its correlations, for its calendar."""
    returns, periods = panel.returns, panel.periods_per_year
    columns = market.assets.get_indexer(returns.columns)
    asset_periods = market.calendars.periods_per_year[columns]
    if (
        is_low_frequency := asset_periods < MAX_LOW_FREQUENCY_SHARE * periods
    ).any() and not is_low_frequency.all():
        covariance = adjust_low_frequency_covariance(
            covariance, returns.to_numpy(), is_low_frequency
        )
    ratios = np.sqrt(get_return_frequency(market)[columns] / np.minimum(asset_periods, periods))
    if (is_merged := asset_periods > periods).any() and market.kind != "levels":
        annual_volatility = compute_annual_volatility(market).to_numpy()[columns]
        ratios = np.where(
            is_merged, annual_volatility / returns.std().to_numpy() / np.sqrt(periods), ratios
        )
    elif is_merged.any():
        ratios[is_merged] = 1
    return covariance if (ratios == 1).all() else covariance * np.outer(ratios, ratios)


@dataclass(frozen=True, eq=False)
class RiskFactors:
    """The leading components as factors, fitted on the whole period.

    Attributes
    ----------
    returns
        Dates × components. Without gaps, the variance of each is its eigenvalue.
    correlations
        Assets × components.
    shares
        Assets × (components and "specific"): shares of each asset's variance, which sum to 1.
    sector_loadings
        Sectors × components: mean loadings. None if the market has no sectors.
    """

    returns: pd.DataFrame
    correlations: pd.DataFrame
    shares: pd.DataFrame
    sector_loadings: pd.DataFrame | None

    @property
    def systematic(self) -> pd.Series:
        return 1 - self.shares["specific"]


def extract_factors(risk: RiskDecomposition, n_factors: int = 3) -> RiskFactors:
    """Treat the leading components as systematic risk, and the rest as specific.

    Parameters
    ----------
    risk
        The result of ``decompose_risk``.
    n_factors
        Number of components, from 1 to 12. It is capped at the number of assets.

    Returns
    -------
    RiskFactors
        Factor returns per period, and the share of each asset's variance that they explain.
    """
    factor_count = min(N_FACTORS.check(n_factors), len(risk.eigenvalues))
    loadings = risk.loadings.iloc[:, :factor_count]
    correlations = risk.compute_correlations(factor_count)
    scores = estimate_scores(
        risk.returns.to_numpy() / risk.scale.to_numpy(),
        loadings.to_numpy(),
        risk.eigenvalues.to_numpy(),
        risk.total_variance,
    )
    shares = correlations**2
    sectors = risk.market.sectors
    return RiskFactors(
        returns=pd.DataFrame(scores, risk.returns.index, loadings.columns),
        correlations=correlations,
        shares=shares.assign(specific=(1 - shares.sum(axis=1)).clip(lower=0)),
        sector_loadings=None if sectors is None else loadings.groupby(sectors).mean(),
    )

"""A portfolio's total and active risk: by component, by sector and by name."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.risk.covariance import ESTIMATORS
from finml_core.risk.decomposition import RiskDecomposition
from finml_core.risk.returns import align_calendars
from finml_core.risk.weights import Weights, resolve_weights
from finml_core.stats.linalg import compute_top_eigenpairs

BENCHMARK_RESIDUAL = "Benchmark's own risk"
STRESS_SIGMAS = 3
_MIN_DATES = 20
_MIN_DATES_PER_ASSET = 5
_MIN_VARIANCE_RATIO = 0.25  # a direction's variance on the benchmark's dates over that on all


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A benchmark as a portfolio of the assets, plus an uncorrelated residual.

    Attributes
    ----------
    name
        The name of the benchmark's series.
    weights
        By asset: the replicating portfolio.
    residual_variance
        Per period. None if the benchmark consists of the assets.
    notes
        Caveats about the regression.
    """

    name: str
    weights: pd.Series
    residual_variance: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class RiskSplit:
    """A portfolio's variance per period, split three ways. Each split sums to ``variance``.

    Attributes
    ----------
    weights
        By asset. For active risk, the portfolio's less the benchmark's.
    by_component, by_sector, by_name
        Contributions to the variance; a hedge's is negative. Against an external benchmark, each
        ends with the row "Benchmark's own risk". ``by_sector`` is None without sectors.
    stress
        By component: the one-period return if it rises by 3σ and the others do not change.
    periods_per_year
        For annualizing.
    """

    weights: pd.Series
    by_component: pd.Series
    by_sector: pd.Series | None
    by_name: pd.Series
    stress: pd.Series
    periods_per_year: float

    @property
    def variance(self) -> float:
        return float(self.by_component.sum())

    @property
    def annual_volatility(self) -> float:
        """For active risk, this is the tracking error."""
        return float(np.sqrt(self.variance * self.periods_per_year))

    @property
    def effective_bets(self) -> float:
        return effective_bets(self.by_component)

    def table(self, by: str = "name") -> pd.DataFrame:
        """Each part's variance, its share, and that share of the annual volatility."""
        parts = {"component": self.by_component, "sector": self.by_sector, "name": self.by_name}
        if (variance := parts.get(by)) is None:
            available = [key for key, part in parts.items() if part is not None]
            raise InputError(f"There is no split by {by}. Choose {' or '.join(available)}.")
        share = variance / (self.variance or 1)
        return pd.DataFrame(
            {"variance": variance, "share": share, "volatility": share * self.annual_volatility}
        ).rename_axis(by)

    def rank_contributions(self, by: str = "name") -> pd.DataFrame:
        """The rows of ``table`` that are held, largest first, with the assets' weights."""
        table = self.table(by)
        if by == "name":
            table.insert(0, "weight", self.weights)
        return table[table.any(axis=1)].sort_values("variance", ascending=False)


@dataclass(frozen=True, eq=False)
class PortfolioSplit:
    """A portfolio's total risk, and its active risk against a benchmark.

    Attributes
    ----------
    total
        The split of the portfolio's variance.
    active
        The split of the variance of the portfolio less the benchmark. None without a benchmark.
    beta
        The slope of the portfolio's returns on the benchmark's. None without a benchmark.
    notes
        Caveats about the benchmark, or why it is unusable.
    """

    total: RiskSplit
    active: RiskSplit | None = None
    beta: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def tracking_error(self) -> float | None:
        """The annual volatility of the active return."""
        return None if self.active is None else self.active.annual_volatility


def effective_bets(contributions: pd.Series | np.ndarray) -> float:
    """Compute Meucci's effective number of bets, exp(−Σ p ln p) over variance shares p.

    Parameters
    ----------
    contributions
        The variances of uncorrelated sources of risk, in any one unit.

    Returns
    -------
    float
        1 if one source has all the variance, N if N have equal parts, and 0 without risk.
    """
    parts = np.asarray(contributions, dtype=float)
    shares = parts[parts > 0] / parts[parts > 0].sum()
    return float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0


def split_portfolio(
    risk: RiskDecomposition, *, benchmark: Benchmark | Weights = None
) -> PortfolioSplit:
    """Split the portfolio's total and active risk by component, sector and asset.

    Parameters
    ----------
    risk
        The result of ``decompose_risk``, whose ``weights`` are the portfolio.
    benchmark
        Weights in any form that ``decompose_risk`` takes, or the result of ``replicate_benchmark``.
        None is the market's benchmark, if it has a usable one.

    Returns
    -------
    PortfolioSplit
        Whole-period variances per period, with the annual tracking error and beta.

    Examples
    --------
    >>> import finml_core as fm
    >>> risk = fm.decompose_risk(fm.load_sample("us_stocks"), {"AAPL": 1.0})
    >>> split = fm.split_portfolio(risk, benchmark={"AAPL": 0.5})
    >>> round(split.beta, 2)
    2.0
    """
    total = _split_variance(risk, risk.weights)
    if benchmark is None:
        if risk.market.benchmark is None:
            return PortfolioSplit(total)
        try:
            benchmark = replicate_benchmark(risk)
        except InputError as error:
            return PortfolioSplit(total, notes=(str(error),))
    weights = benchmark.weights if isinstance(benchmark, Benchmark) else benchmark
    weights, _ = resolve_weights(weights, risk.volatility, risk.market)
    if not isinstance(benchmark, Benchmark):
        benchmark = Benchmark("Benchmark", weights)
    asset_covariances = risk.covariance @ weights
    variance = weights @ asset_covariances + (benchmark.residual_variance or 0)
    beta = float(risk.weights @ asset_covariances / variance) if variance > 0 else np.nan
    active = _split_variance(risk, risk.weights - weights, benchmark.residual_variance)
    return PortfolioSplit(total, active, beta, benchmark.notes)


def replicate_benchmark(risk: RiskDecomposition) -> Benchmark:
    """Express the market's benchmark as weights on the assets.

    Parameters
    ----------
    risk
        The result of ``decompose_risk`` on a market with a benchmark. Its weights are not used.

    Returns
    -------
    Benchmark
        A weight of 1 if the benchmark is one of the assets, and otherwise the slopes of a
        whole-period regression on them.
    """
    market, assets = align_calendars(risk.market)[0], risk.weights.index
    if (series := market.benchmark) is None:
        raise InputError("The data has no benchmark. Give the Market one, or use weights.")
    name = str(series.name)
    if name in assets and series.equals(market.frame[name]):
        return Benchmark(name, pd.Series(assets == name, assets, dtype=float))

    # Drop returns that span a gap in the benchmark: they cover several asset periods.
    previous = series.shift()
    target = series if market.kind == "returns" else series - previous
    if market.kind == "prices":
        target = target / previous.where((previous > 0) & (series > 0))
    target = target.reindex(risk.returns.index).dropna()
    returns = risk.returns.loc[target.index]
    returns = returns.loc[:, (returns.count() >= _MIN_DATES) & (returns.std() > 1e-14)]
    if returns.empty or not target.std() > 1e-14:
        raise InputError(
            f"The benchmark {name} shares {format_count(len(target), 'return')} with the assets. "
            f"Active risk needs at least {_MIN_DATES}, and a benchmark that moves."
        )

    # Shrinking or denoising the benchmark with the assets would give an exact tracker an error.
    joint = np.column_stack([returns, target])
    is_ewma = risk.estimator == "ewma"
    joint = ESTIMATORS["ewma"](joint, **risk.options) if is_ewma else ESTIMATORS["sample"](joint)
    covariance = risk.covariance.loc[returns.columns, returns.columns].to_numpy()
    slopes, residual_variance = _regress_benchmark(joint, covariance)
    notes = [
        f"{name} is not one of the assets, so active weights are measured from the mix of them "
        f"that tracks it best over {format_count(len(target), market.period)}. "
        "What that mix misses is the benchmark's own risk."
    ]
    if len(target) < _MIN_DATES_PER_ASSET * returns.shape[1]:
        notes.append(
            f"With so few dates for each asset, the mix that tracks {name} is partly chance: "
            "its own risk is understated, and active risk by name is unreliable."
        )
    weights = pd.Series(slopes, returns.columns).reindex(assets, fill_value=0.0)
    return Benchmark(name, weights, residual_variance, tuple(notes))


def _regress_benchmark(joint: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the slopes of ``joint``'s last series on the others, and its residual variance."""
    scale = np.sqrt(np.diag(covariance))
    sample_variances, directions = compute_top_eigenpairs(joint[:-1, :-1] / np.outer(scale, scale))
    directions = directions / scale[:, None]
    # Drop directions with little variance on these dates: their slopes are noise, which
    # ``covariance`` would amplify.
    model_variances = (directions * (covariance @ directions)).sum(axis=0)
    is_identified = sample_variances > np.maximum(_MIN_VARIANCE_RATIO * model_variances, 1e-10)
    cross_covariances = joint[-1, :-1] @ directions[:, is_identified]
    slopes = cross_covariances / sample_variances[is_identified]
    return directions[:, is_identified] @ slopes, max(
        float(joint[-1, -1] - cross_covariances @ slopes), 0.0
    )


def _split_variance(
    risk: RiskDecomposition, weights: pd.Series, residual_variance: float | None = None
) -> RiskSplit:
    sigma_returns = (weights * risk.scale) @ risk.loadings * np.sqrt(risk.eigenvalues)
    by_name = weights * (risk.covariance @ weights)

    def append_residual(parts: pd.Series) -> pd.Series:
        if residual_variance is None:
            return parts
        return pd.concat([parts, pd.Series({BENCHMARK_RESIDUAL: residual_variance})])

    by_sector = None
    if (sectors := risk.market.sectors) is not None:
        by_sector = append_residual(by_name.groupby(sectors[weights.index].astype(str)).sum())
    return RiskSplit(
        weights=weights,
        by_component=append_residual(risk.split_variance(weights)),
        by_sector=by_sector,
        by_name=append_residual(by_name),
        stress=STRESS_SIGMAS * sigma_returns,
        periods_per_year=risk.periods_per_year,
    )

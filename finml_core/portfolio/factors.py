"""Regress returns on factor returns: alpha and exposures, over the whole period and rolling."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.asset_names import is_bill_rate_name
from finml_core.data.io.hints import Hints
from finml_core.data.io.kinds import infer_percent
from finml_core.data.market import Market
from finml_core.data.readers.reading import read_market
from finml_core.data.validation import validate_panel
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import NumberParameter
from finml_core.portfolio.backtest import require_investable
from finml_core.portfolio.factor_alignment import AlignedPeriods, align_periods
from finml_core.portfolio.risk_free import (
    RiskFree,
    compute_risk_free_returns,
    find_bill_column,
    is_marked_excess,
)
from finml_core.stats.inference import ALPHA
from finml_core.stats.regression import fit_ols_har, fit_rolling_ols, tabulate_tests

MAX_FACTORS = 30
MIN_SPARE_PERIODS = 10
ROLLING_WINDOW = NumberParameter(
    "window",
    "Rolling window",
    None,
    6,
    10_000,
    help="Periods in each rolling regression. Automatic is a year, and at least 36 periods.",
)
_MISSING_CODES = (-99.99, -999.0)  # of Kenneth French's data library


@dataclass(frozen=True, eq=False)
class FactorRegression:
    """The least-squares fit of return = alpha + betas · factors + residual.

    Attributes
    ----------
    table
        A row for "alpha" (per period) and for each factor: ``coefficient``, HAC ``standard_error``,
        ``t``, two-sided ``p_value``, and the 95% interval from ``low`` to ``high``.
    r_squared
        The share of the return's variance that the factors explain.
    residuals
        By date, for the periods in the regression.
    rolling
        Dates × coefficients, each row fitted on the ``window`` periods up to its date.
    window
        The length of the rolling window, in periods.
    periods_per_year
        Of the regression: the lower of the returns' and the factors' frequencies.
    notes
        Conversions of units and frequency, and the periods left out.
    """

    table: pd.DataFrame
    r_squared: float
    residuals: pd.Series
    rolling: pd.DataFrame
    window: int
    periods_per_year: float
    notes: tuple[str, ...]

    @property
    def alpha(self) -> float:
        """The intercept, per period of the regression."""
        return float(self.table["coefficient"].iloc[0])

    @property
    def annual_alpha(self) -> float:
        """``alpha`` times ``periods_per_year``."""
        return self.alpha * self.periods_per_year

    @property
    def summary(self) -> pd.DataFrame:
        """``table`` with alpha annualised, and ``r_squared`` and ``n_periods`` in its first row."""
        table = self.table.rename(index={"alpha": "annual_alpha"})
        table.loc["annual_alpha", ["coefficient", "standard_error", "low", "high"]] *= (
            self.periods_per_year
        )
        fit = {"r_squared": self.r_squared, "n_periods": len(self.residuals)}
        return table.join(pd.DataFrame(fit, table.index[:1]))

    @property
    def betas(self) -> pd.Series:
        """The exposure to each factor."""
        return self.table["coefficient"].iloc[1:].rename("beta")

    @property
    def p_value(self) -> float:
        """Two-sided, for a zero alpha."""
        return float(self.table["p_value"].iloc[0])

    @property
    def significant(self) -> bool:
        """Whether alpha differs from zero at the 5% level."""
        return self.p_value <= ALPHA


def regress_on_factors(
    returns: pd.Series,
    factors: pd.DataFrame | pd.Series | Market,
    *,
    names: Iterable[str] | None = None,
    subtract_risk_free: bool | None = None,
    percent: bool | None = None,
    window: int | None = None,
) -> FactorRegression:
    """Estimate alpha and factor exposures, with HAC standard errors.

    If the two differ in frequency, the more frequent is compounded over the periods of the other.
    Where a return of one spans dates that only the other has, the other is compounded over them.

    Parameters
    ----------
    returns
        Simple returns by date, as decimals.
    factors
        Dates × factor returns, or a market such as ``read_factors(path)``. A column named RF is the
        risk-free return per period, and is not a regressor.
    names
        The columns of ``factors`` to use. None is a market's ``factors`` if it has any among other
        assets, and otherwise every column.
    subtract_risk_free
        Whether to subtract the RF column, if there is one, from ``returns``. None does, except
        from a signal's long-short returns and a report's ``excess_returns``. Pass False for excess
        returns of your own.
    percent
        Whether a frame of ``factors`` is in percent. None infers it from the size of the values.
    window
        Periods in each rolling regression. None is a year, and at least 36 periods.

    Returns
    -------
    FactorRegression
        ``alpha`` per period, ``annual_alpha``, ``betas``, tests in ``table``, and ``rolling``.

    Examples
    --------
    >>> import finml_core as fm
    >>> industries = fm.load_sample("industries")
    >>> small_value = industries.returns()["S1V5"]
    >>> fit = fm.regress_on_factors(small_value, industries, names=["MktRF", "SMB", "HML"])
    >>> round(fit.alpha, 4), fit.betas.round(2).tolist()
    (0.0012, [0.96, 1.09, 0.7])
    """
    window = ROLLING_WINDOW.check(window)
    if subtract_risk_free is None:
        subtract_risk_free = not is_marked_excess(returns)
    notes: list[str] = []
    series = _validate_returns(returns, notes)
    regressors, risk_free = _select_factors(factors, names, percent, notes)
    factor_table = regressors.join(risk_free) if subtract_risk_free else regressors
    periods = align_periods(series, factor_table)
    aligned, periods_per_year = periods.returns, periods.periods_per_year
    notes += periods.notes
    required_count = regressors.shape[1] + 1 + MIN_SPARE_PERIODS
    if len(aligned) < required_count:
        raise InputError(
            f"The returns ({_describe_span(series)}) and the factors "
            f"({_describe_span(regressors)}) share {format_count(len(aligned), 'period')}. "
            f"The regression needs {required_count} that end on the same dates in both."
        )
    if _is_partly_covered(series, periods):
        notes.append(
            f"The factors cover only part of the returns: the regression uses "
            f"{format_count(len(aligned), 'period')}, {_describe_span(aligned)}."
        )
    target = aligned.to_numpy()
    if subtract_risk_free and risk_free.shape[1]:
        target = target - periods.factors[risk_free.columns[0]].to_numpy()
        notes.append("The regression is of returns in excess of the risk-free rate.")
    elif risk_free.shape[1]:
        notes.append("The returns are taken as excess returns, so RF is not subtracted.")
    # A row that spans several periods earns alpha in each, and has their summed variance.
    scale = np.sqrt(periods.lengths)
    design = np.column_stack([periods.lengths, periods.factors[regressors.columns]])
    design, target = design / scale[:, None], target / scale
    _check_rank(design, regressors.columns)

    terms = pd.Index(["alpha", *regressors.columns], name="term")
    tests = fit_ols_har(design, target)
    table = tabulate_tests(dict(enumerate(tests)), "coefficient").set_axis(terms)
    residuals = target - design @ table["coefficient"].to_numpy()
    if residuals.std() <= 1e-10 * np.abs(target).max():  # t ratios of rounding errors
        table["t"], table["p_value"] = np.nan, (table["coefficient"].abs() < 1e-10).astype(float)
        notes.append("The factors reproduce the returns exactly.")
    default_window = max(calendar.scale_window(252, periods_per_year), 36, 3 * len(terms))
    window = min(max(window or default_window, len(terms) + 2), len(target))
    return FactorRegression(
        table=table,
        r_squared=float(1 - residuals.var() / target.var()) if np.ptp(target) else np.nan,
        residuals=pd.Series(residuals * scale, aligned.index, name="residual"),
        rolling=pd.DataFrame(
            fit_rolling_ols(design, target, window), aligned.index[window - 1 :], terms.rename(None)
        ),
        window=window,
        periods_per_year=periods_per_year,
        notes=tuple(notes),
    )


def read_factors(source: Any, **options: Any) -> Market:
    """Read a file of factor returns, in percent or decimals, such as those of Fama and French.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``. A file of prices is converted when it is used.
    **options
        The keyword arguments of ``read_data``.

    Returns
    -------
    Market
        A column per factor, for ``regress_on_factors``.
    """
    factors = read_market(source, **options)
    list_factor_names(factors)
    return factors


def list_factor_names(factors: Market) -> list[str]:
    """List the columns of ``factors`` that are regressors by default."""
    if factors.kind == "levels":
        raise InputError(f"The factors are {factors.describe()}. Give returns or prices.")
    # A table of mostly named factors is a factor file, whose other columns are factors too.
    has_assets = 0 < 2 * len(factors.factors) < len(factors.assets)
    columns = factors.factors if has_assets else factors.assets
    bill_column = find_bill_column(factors)
    return [name for name in columns if name != bill_column]


def compute_market_factor(market: Market, *, risk_free: RiskFree = 0.0) -> pd.DataFrame:
    """Compute the market's excess return: the benchmark's, or without one, the average asset's.

    Parameters
    ----------
    market
        Prices or returns.
    risk_free
        As in ``evaluate_portfolio``.

    Returns
    -------
    pandas.DataFrame
        By date, as decimals: "Market", and "RF" unless the rate is zero.
    """
    require_investable(market, "The market factor")
    if (benchmark := market.get_benchmark_market()) is not None:
        returns = benchmark.returns().iloc[:, 0]
    else:
        returns = market.returns()[market.investable_assets].mean(axis=1)
    rates = compute_risk_free_returns(market, risk_free)
    table = pd.DataFrame({"Market": returns - rates, "RF": rates})
    return table if rates.any() else table[["Market"]]


def _validate_returns(returns: Any, notes: list[str]) -> pd.DataFrame:
    frame = validate_panel(
        returns.returns() if isinstance(returns, Market) else returns, "The argument returns"
    ).dropna()
    if frame.shape[1] > 1 or frame.empty:
        raise InputError(
            f"returns has {format_count(frame.shape[1], 'column')} and "
            f"{format_count(len(frame), 'complete row')}. Give one series of returns."
        )
    values = frame.to_numpy()
    if values.min() > 0 and np.median(values) > 0.5:
        raise InputError("returns looks like prices. Give simple returns, such as 0.01 for 1%.")
    if (values < -1).mean() > 0.02:
        notes.append("The returns are in percent, and were divided by 100.")
        return frame / 100
    return frame


def _select_factors(
    factors: Any, names: Iterable[str] | None, percent: bool | None, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the regressors and the risk-free column, if any, as decimal returns."""
    if isinstance(factors, Market):
        default_names, table = list_factor_names(factors), factors.returns()
        rate_names = [name] if (name := find_bill_column(factors)) else []
    else:
        table = validate_panel(factors, "The argument factors")
        table = table.mask(table.isin(_MISSING_CODES))
        default_names = [name for name in table.columns if not is_bill_rate_name(name)]
        rate_names = list(filter(is_bill_rate_name, table.columns))[:1]
    requested = [names] if isinstance(names, str) else default_names if names is None else names
    selected = [name for name in dict.fromkeys(requested) if name not in rate_names]
    if unknown := [name for name in selected if name not in table.columns]:
        raise InputError(f"There is no {format_list(unknown)} among {format_list(table.columns)}.")
    if not 0 < len(selected) <= MAX_FACTORS:
        raise InputError(f"There are {len(selected)} factors. Choose from 1 to {MAX_FACTORS}.")
    regressors = table[selected].dropna(how="all")
    if regressors.empty:
        raise InputError(f"The factors {format_list(selected)} have no values.")
    if not isinstance(factors, Market) and _is_percent(regressors, percent):
        notes.append("The factors are in percent, and were divided by 100.")
        return regressors / 100, table[rate_names] / 100
    return regressors, table[rate_names]


def _is_percent(regressors: pd.DataFrame, percent: bool | None) -> bool:
    if percent is not None:
        return percent
    try:
        return infer_percent(regressors, Hints("factors", "return", False, "", "", ""))
    except AmbiguousError:
        # Only published tables are in percent, and they are rounded. Computed returns are not.
        values = regressors.fillna(0).to_numpy()
        if np.allclose(values, values.round(4), rtol=0, atol=1e-12):
            raise
        return False


def _check_rank(design: np.ndarray, names: pd.Index) -> None:
    scaled = design / np.linalg.norm(design, axis=0).clip(min=1e-300)
    is_redundant = np.abs(np.diag(np.linalg.qr(scaled, mode="r")))[1:] < 1e-7
    if is_redundant.any():
        raise InputError(
            f"The factor {format_list(names[is_redundant])} is constant, or a combination of the "
            "factors before it. Leave it out."
        )


def _is_partly_covered(series: pd.DataFrame, periods: AlignedPeriods) -> bool:
    """Whether ``periods`` lacks more of ``series`` than its partial first and last period."""
    years = len(series) / calendar.infer_periods_per_year(pd.DatetimeIndex(series.index))
    return bool(periods.lengths.sum() < 0.97 * years * periods.periods_per_year - 2)


def _describe_span(table: pd.DataFrame | pd.Series) -> str:
    return f"{table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}"

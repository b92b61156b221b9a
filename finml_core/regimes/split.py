"""Split a series of returns by the regime that was known before each of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.calendar import infer_periods_per_year
from finml_core.data.validation import validate_panel
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.portfolio.statistics import compute_sharpe_influence
from finml_core.regimes.detection import Regimes
from finml_core.regimes.online import OnlineRegimes
from finml_core.stats.inference import ALPHA, TTestResult, adjust_pvalues_holm, estimate_mean_har
from finml_core.threads import suppress_warnings

MIN_REGIME_PERIODS = 20


@dataclass(frozen=True, eq=False)
class RegimeContrast:
    """The regime whose mean differs most from that of all other dates.

    Attributes
    ----------
    regime
        Its name. With two regimes, the more turbulent one.
    test
        A t test of its mean less the others', robust to heteroskedasticity and autocorrelation.
    p_value
        Two-sided, and Holm-adjusted for the regimes compared.
    """

    regime: str
    test: TTestResult
    p_value: float

    @property
    def significant(self) -> bool:
        return self.p_value <= ALPHA


@dataclass(frozen=True, eq=False)
class RegimeSplit:
    """The result of ``split_by_regime``.

    Attributes
    ----------
    returns
        By date: the ``return``, and the ``regime`` that was known before it began.
    table
        By regime: ``periods``, their ``share``, ``mean_return`` (arithmetic, per year),
        ``annual_return`` (compound), ``annual_volatility`` and ``sharpe_ratio``
        (without a risk-free rate).
    mean_contrast, size_contrast
        Tests of the mean return and of the mean absolute deviation, annualised by the number of
        periods and by its root. None unless two regimes have 20 returns each.
    notes
        What was dropped.
    """

    returns: pd.DataFrame
    table: pd.DataFrame
    mean_contrast: RegimeContrast | None
    size_contrast: RegimeContrast | None
    notes: tuple[str, ...]

    @property
    def significant(self) -> bool:
        """Whether the mean return differs between regimes at the 5% level."""
        return self.mean_contrast is not None and self.mean_contrast.significant


def split_by_regime(returns: pd.Series, regimes: Regimes | OnlineRegimes) -> RegimeSplit:
    """Compare a strategy's returns between the regimes that were known in real time.

    Parameters
    ----------
    returns
        Simple returns as decimals, by date, at any frequency. Each covers the time since the
        previous date of the series, and gets the regime known on that previous date.
    regimes
        The result of ``detect_regimes`` or ``track_regimes``.

    Returns
    -------
    RegimeSplit
        Without the first return, and those that precede the first real-time label.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(start="2016")
    >>> split = fm.split_by_regime(market.returns()["KO"], fm.track_regimes(market))
    >>> split.significant, split.size_contrast.significant
    (False, True)
    """
    if not isinstance(returns, pd.Series) or not isinstance(regimes, Regimes | OnlineRegimes):
        raise InputError(
            f"returns is a {type(returns).__name__} and regimes a {type(regimes).__name__}. Give "
            "a dated Series, and the result of detect_regimes or track_regimes."
        )
    series = validate_panel(returns, "returns").iloc[:, 0].dropna()
    online = regimes.online if isinstance(regimes, Regimes) else regimes
    labelled = label_with_previous_regime(series, online.names)
    if len(labelled) < 2:
        raise InputError(
            "Fewer than 2 returns follow a real-time regime label. Labels start after two years "
            "of history, and at least 40 periods."
        )
    periods_per_year = infer_periods_per_year(pd.DatetimeIndex(series.index))
    values, names = labelled["return"], labelled["regime"]
    sizes = (values - values.mean()).abs()
    notes = []
    if (dropped_count := len(series) - len(labelled)) > 1:
        notes.append(
            f"The split by regime starts on {labelled.index[0]:%Y-%m-%d}: "
            f"{format_count(dropped_count, 'return')} had no earlier real-time label."
        )
    return RegimeSplit(
        returns=labelled,
        table=summarize_by_regime(values, names, periods_per_year),
        mean_contrast=compare_regime_means(values * periods_per_year, names),
        size_contrast=compare_regime_means(sizes * periods_per_year**0.5, names),
        notes=tuple(notes),
    )


def label_with_previous_regime(returns: pd.Series, names: pd.Series) -> pd.DataFrame:
    """Pair each ``return`` with the ``regime`` in ``names`` as of the previous return's date."""
    rows = names.index.searchsorted(returns.index[:-1], side="right") - 1
    is_labelled = rows >= 0
    labelled = returns.iloc[1:][is_labelled].to_frame("return")
    return labelled.assign(regime=names.iloc[rows[is_labelled]].array)


def compute_annual_figures(
    returns: pd.DataFrame, periods_per_year: float | np.ndarray, *, is_level: bool = False
) -> pd.DataFrame:
    """Annualise each column's mean and volatility over rows that need not be consecutive.

    Returns compound. With ``is_level``, the columns are changes of levels, which add up.
    """
    values = returns.to_numpy()
    with suppress_warnings():  # of a total loss, or a column with under two values
        growth = values if is_level else np.log1p(values.clip(min=-1))
        rates = np.nanmean(growth, axis=0) * periods_per_year
        figures = {
            "annual_return": rates if is_level else np.expm1(rates),
            "annual_volatility": np.nanstd(values, axis=0, ddof=1) * periods_per_year**0.5,
        }
    return pd.DataFrame(figures, returns.columns)


def summarize_by_regime(
    returns: pd.Series, names: pd.Series, periods_per_year: float
) -> pd.DataFrame:
    """Compute ``RegimeSplit.table`` from ``returns`` and the regime ``names`` on their dates."""
    rows = {
        name: {
            "periods": len(group),
            "share": len(group) / len(returns),
            "mean_return": group.mean() * periods_per_year,
            **compute_annual_figures(group.to_frame(), periods_per_year).iloc[0].to_dict(),
            "sharpe_ratio": compute_sharpe_influence(group.to_numpy())[0] * periods_per_year**0.5,
        }
        for name, group in returns.groupby(names, observed=True)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("regime")


def compare_regime_means(values: pd.Series, names: pd.Series) -> RegimeContrast | None:
    """Test the mean of ``values`` in each regime of the categorical ``names`` against the rest."""
    counts = names.value_counts(sort=False)
    testable = counts.index[counts >= MIN_REGIME_PERIODS]
    if len(testable) < 2:
        return None
    tests = {
        name: _compare_with_rest(values.to_numpy(), (names == name).to_numpy())
        for name in (testable[1:] if len(testable) == 2 else testable)
    }
    p_values = pd.Series({name: test.p_value for name, test in tests.items()})
    name = p_values.idxmin()
    return RegimeContrast(str(name), tests[name], float(adjust_pvalues_holm(p_values).min()))


def _compare_with_rest(values: np.ndarray, is_member: np.ndarray) -> TTestResult:
    members, others = values[is_member], values[~is_member]
    influence = len(values) * np.where(
        is_member, (values - members.mean()) / len(members), (others.mean() - values) / len(others)
    )
    test = estimate_mean_har(influence)
    # Residuals sum to zero within a regime of one short spell, so their low-frequency variance
    # understates the error. Welch's standard error is a floor for that case.
    welch_error = np.sqrt(members.var(ddof=1) / len(members) + others.var(ddof=1) / len(others))
    return replace(
        test,
        mean=float(members.mean() - others.mean()),
        standard_error=float(max(test.standard_error, welch_error)),
    )

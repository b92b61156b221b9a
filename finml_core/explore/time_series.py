"""Autocorrelation, volatility clustering and unit roots of one time series."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from finml_core.data.columns import Data, has_variation, resolve_data_structure, select_columns
from finml_core.data.market import Market
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.explore.stationarity import MIN_POINTS, StationarityTest, adf_test, kpss_test
from finml_core.methods import BooleanParameter, NumberParameter
from finml_core.stats.dependence import compute_autocorrelation, is_persistent, standardize_series
from finml_core.stats.inference import ALPHA

LAGS = NumberParameter(
    "lags", "Lags", 20, 1, 60, help="At most a fifth of the number of dates is used."
)
TREND = BooleanParameter(
    "trend", "Allow a trend", False, "The level may return to a straight line."
)
_NULL_DRAW_COUNT = 4000


@dataclass(frozen=True, eq=False)
class Correlogram:
    """Autocorrelations with a joint test.

    Attributes
    ----------
    table
        By lag: ``correlation``, and the ``low`` and ``high`` ends of the 95% null band.
    p_value
        That all the autocorrelations are zero. NaN for a constant series.
    """

    table: pd.DataFrame
    p_value: float


@dataclass(frozen=True, eq=False)
class Autocorrelation:
    """Autocorrelation of a series and of its squares.

    Attributes
    ----------
    column, unit
        The column's name and unit.
    values, squares
        Correlograms of the series, and of its squared deviations from the mean.
    is_persistent
        Whether the series trends or drifts, which alone causes autocorrelation.
    notes
        Caveats for display.
    """

    column: str
    unit: str
    values: Correlogram
    squares: Correlogram
    is_persistent: bool
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class UnitRootTests:
    """ADF and KPSS tests of a series and of its first differences.

    Attributes
    ----------
    column
        The column's name.
    level
        What was tested: "log price", "cumulative log return" or "level".
    trend
        Whether the tests of the level allow a linear trend.
    tests
        The fields of ``StationarityTest``, by series ("level" or "changes") and test.
    notes
        Says if the series was subsampled.
    """

    column: str
    level: str
    trend: bool
    tests: pd.DataFrame
    notes: tuple[str, ...] = ()


def measure_memory(
    data: Data,
    column: str,
    *,
    of: str | None = None,
    lags: int = 20,
    structure: TableStructure | None = None,
    seed: int = 0,
) -> Autocorrelation:
    """Compute the autocorrelation of a series and of its squares.

    Parameters
    ----------
    data, column
        A market and an asset, or a dated table and a numeric column.
    of, structure
        As in ``describe_columns``.
    lags
        Maximum lag, capped at a fifth of the length. Missing values are skipped, so lags count
        observations.
    seed
        Seed of the permutations that give the band of the squares.

    Returns
    -------
    Autocorrelation
        Whole-period correlograms from lag 1, with heteroskedasticity-robust tests.
    """
    series, unit = _select_time_series(data, column, of, "Autocorrelation", structure)
    scores = standardize_series(series)
    lags = min(LAGS.check(lags), len(scores) // 5)
    squares = _test_volatility_clustering(scores * scores, lags, np.random.default_rng(seed))
    return Autocorrelation(
        str(column), unit, _test_autocorrelation(scores, lags), squares, is_persistent(scores)
    )


def check_unit_roots(
    data: Data,
    column: str,
    *,
    trend: bool = False,
    structure: TableStructure | None = None,
    seed: int = 0,
) -> UnitRootTests:
    """Run ADF and KPSS on a series' level (for a market, its log price) and on its changes.

    Parameters
    ----------
    data, column
        A market and an asset, or a dated table and a numeric column.
    trend
        Test the level for stationarity around a linear trend instead of a constant.
    structure
        As in ``describe_columns``.
    seed
        As in ``adf_test``.

    Returns
    -------
    UnitRootTests
        Four whole-period tests.
    """
    level, name = (
        _select_time_series(data, column, "values", "A unit-root test", structure)[0],
        "level",
    )
    if isinstance(data, Market) and data.kind != "levels":
        level = data.select(assets=[column]).compute_log_prices()[column].dropna().to_numpy()
        name = "log price" if data.kind == "prices" else "cumulative log return"
    parts = {"level": (level, trend), "changes": (np.diff(level), False)}
    test_functions: dict[str, Callable[..., StationarityTest]] = {
        "ADF": partial(adf_test, seed=seed),
        "KPSS": kpss_test,
    }
    tests = pd.DataFrame.from_dict(
        {
            (part, label): vars(test(values, trend=has_trend))
            for part, (values, has_trend) in parts.items()
            for label, test in test_functions.items()
        },
        orient="index",
    ).rename_axis(["series", "test"])
    step = tests["step"].max()
    notes = (f"The unit-root tests of {column} use one value in {step}.",) if step > 1 else ()
    return UnitRootTests(str(column), name, trend, tests, notes)


def _select_time_series(
    data: Data, column: str, of: str | None, analysis: str, structure: TableStructure | None
) -> tuple[np.ndarray, str]:
    columns = select_columns(
        data, [column], of=of, structure=resolve_data_structure(data, structure)
    )
    if not columns.dated:
        raise InputError(
            f"{analysis} needs a time series, and this table has no column that gives each row "
            "its own date."
        )
    return columns.require_numeric_rows(analysis, min_rows=MIN_POINTS + 1).iloc[
        :, 0
    ].to_numpy(), columns.unit


def _test_autocorrelation(scores: np.ndarray, lags: int) -> Correlogram:
    """Run the robust Box–Pierce test of Lobato, Nankervis and Savin (2001).

    Each lag's variance is estimated from its own products, which allows for heteroskedasticity.
    """
    from scipy.special import chdtrc, ndtri

    size = len(scores)
    lag = np.arange(1, lags + 1)
    correlation = compute_autocorrelation(scores)[lag]
    squares = scores * scores
    variance = np.array([squares[k:] @ squares[:-k] for k in lag])
    # Floor the variance at that of independent values: with rare jumps, the products are near zero
    # at most lags, and the bands would be too narrow.
    error = np.sqrt(np.maximum(variance, size - lag)) / size
    band = ndtri(1 - ALPHA / 2) * error
    p_value = chdtrc(lags, np.sum((correlation / error) ** 2))
    return _build_correlogram(correlation, -band, band, p_value)


def _test_volatility_clustering(
    squares: np.ndarray, lags: int, rng: np.random.Generator
) -> Correlogram:
    """Use permutation bands and a Ljung–Box test on ranks, because squares are heavy-tailed."""
    from scipy.special import chdtrc

    size, lag = len(squares), np.arange(1, lags + 1)
    if not has_variation(squares):
        return _build_correlogram(np.full(lags, np.nan), np.nan, np.nan, np.nan)
    # After permutation all short lags have the same distribution, so each lag is one draw.
    lags_per_permutation = max(lags, size // 20)
    shuffled = [
        compute_autocorrelation(rng.permutation(squares))[1 : lags_per_permutation + 1]
        for _ in range(-(-_NULL_DRAW_COUNT // lags_per_permutation))
    ]
    low, high = np.quantile(shuffled, [ALPHA / 2, 1 - ALPHA / 2])
    rank_correlation = compute_autocorrelation(pd.Series(squares).rank().to_numpy())[lag]
    ljung_box = size * (size + 2) * np.sum(rank_correlation**2 / (size - lag))
    p_value = chdtrc(lags, ljung_box)
    return _build_correlogram(compute_autocorrelation(squares)[lag], low, high, p_value)


def _build_correlogram(
    correlation: np.ndarray, low: np.ndarray | float, high: np.ndarray | float, p_value: float
) -> Correlogram:
    lags = pd.RangeIndex(1, len(correlation) + 1, name="lag")
    table = pd.DataFrame({"correlation": correlation, "low": low, "high": high}, lags)
    return Correlogram(table, float(p_value))

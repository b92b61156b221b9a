"""Tests of price impact, and of order-book imbalance as a predictor of the mid-price."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.columns import has_variation
from finml_core.features.orderbook.book import BookTruth, OrderBook, require_book
from finml_core.features.orderbook.measures import BOOK_FEATURES
from finml_core.formatting import format_count
from finml_core.stats.inference import ALPHA, TTestResult, adjust_pvalues_holm, estimate_mean_har

_MIN_BARS = 50
_MIN_NONZERO_VALUES = 20
_QUANTILE_COUNT = 10


@dataclass(frozen=True, eq=False)
class SlopeEstimate:
    """A regression of mid-price changes on one predictor.

    Attributes
    ----------
    slope, intercept
        In price per unit of the predictor, and in price.
    margin
        Half the width of the slope's 95% interval.
    p_value
        Two-sided, with Holm's correction for the number of regressions.
    r2, n_bars
        The coefficient of determination, and the number of bars.
    predictor_std
        The predictor's standard deviation.
    groups
        By decile of the predictor: its mean (``cause``), the mean price change (``move``) with its
        95% ``margin``, and the number of ``bars``.
    """

    slope: float
    margin: float
    p_value: float
    intercept: float
    r2: float
    n_bars: int
    predictor_std: float
    groups: pd.DataFrame

    @property
    def significant(self) -> bool:
        return self.p_value <= ALPHA

    @property
    def interval(self) -> tuple[float, float]:
        return self.slope - self.margin, self.slope + self.margin

    @property
    def change_per_std(self) -> float:
        """The price change associated with one standard deviation of the predictor."""
        return self.slope * self.predictor_std


@dataclass(frozen=True, eq=False)
class BookCheck:
    """The result of ``check_book``, for the whole period.

    Attributes
    ----------
    bar, levels
        The bar length in seconds, and the depth of the imbalance.
    spread
        Mean bid–ask spread, as a fraction of the mid-price.
    half_spread
        Mean half spread, in price: the cost of a market order.
    impact
        A bar's price change on its signed volume; the slope is Kyle's lambda. None if untestable.
    signal
        The next bar's price change on the imbalance. None if untestable.
    truth
        The parameters of a simulated book; otherwise None.
    notes
        Why a regression is None.
    """

    bar: float
    levels: int
    spread: float
    half_spread: float
    impact: SlopeEstimate | None
    signal: SlopeEstimate | None
    truth: BookTruth | None
    notes: tuple[str, ...]


def check_book(book: OrderBook, *, bar: float = 10, levels: int = 1) -> BookCheck:
    """Estimate Kyle's lambda, and test whether imbalance predicts the next bar's price change.

    Standard errors allow for heteroscedasticity, autocorrelation and high-leverage trades.

    Parameters
    ----------
    book
        The result of ``read_book`` or ``simulate_book``.
    bar
        Bar length, in seconds.
    levels
        Number of price levels in the imbalance.

    Returns
    -------
    BookCheck
        The mean spread and both regressions.

    Examples
    --------
    >>> import finml_core as fm
    >>> check = fm.check_book(fm.simulate_book(3600, impact=2e-5))
    >>> low, high = check.impact.interval
    >>> bool(0 < low < 2e-5 < high)
    True
    """
    bars = require_book(book, "Checking quotes and trades").bars(bar)
    imbalance = BOOK_FEATURES["imbalance"]
    predictors = {
        "kyle_lambda": bars.flow,
        "imbalance": imbalance.compute_series(bars, levels=levels).shift()
        if imbalance.supports_bars(bars)
        else None,
    }
    pairs, notes = {}, []
    for key, predictor in predictors.items():
        feature = BOOK_FEATURES[key]
        if predictor is None:
            notes.append(f"{feature.label} needs {feature.requirement}, and this book has none.")
            continue
        pair = pd.DataFrame({"cause": predictor, "move": bars.mid_change}).dropna()
        if problem := _find_sample_problem(pair, feature.requirement):
            notes.append(f"{feature.label} is not tested: {problem}.")
        else:
            pairs[key] = pair
    slopes = {key: _estimate_slope(pair) for key, pair in pairs.items()}
    p_values = adjust_pvalues_holm(
        pd.Series({key: slope.p_value for key, slope in slopes.items()}, dtype=float)
    )
    estimates = {
        key: _summarize_regression(pair, slopes[key], p_values[key]) for key, pair in pairs.items()
    }
    return BookCheck(
        bar=bars.seconds,
        levels=levels,
        spread=float(BOOK_FEATURES["relative_spread"].compute_series(bars).mean()),
        half_spread=float((bars.ask - bars.bid).mean() / 2),
        impact=estimates.get("kyle_lambda"),
        signal=estimates.get("imbalance"),
        truth=book.truth,
        notes=tuple(notes),
    )


def _find_sample_problem(pair: pd.DataFrame, requirement: str) -> str | None:
    if len(pair) < _MIN_BARS:
        return (
            f"it takes {_MIN_BARS} bars that follow one another within a day, and there are "
            f"{len(pair)}. Use shorter bars or more data"
        )
    if (change_count := (pair["move"] != 0).sum()) < _MIN_NONZERO_VALUES:
        return (
            f"the mid-price moves in {format_count(change_count, 'bar')}, and it takes "
            f"{_MIN_NONZERO_VALUES}"
        )
    predictor = pair["cause"]
    if (
        not has_variation(predictor.to_numpy())
        or (predictor != predictor.median()).sum() < _MIN_NONZERO_VALUES
    ):
        return (
            f"it takes {_MIN_NONZERO_VALUES} bars in which the {requirement} differ from the usual"
        )
    return None


def _estimate_slope(pair: pd.DataFrame) -> TTestResult:
    """Estimate the OLS slope, with the HAR standard error of the mean of its influence function."""
    x, y = (pair - pair.mean()).to_numpy().T
    slope = x @ y / (x @ x)
    # Leave-one-out residuals (HC3), because a high-leverage bar shrinks its own residual.
    leverage = 1 / len(x) + x**2 / (x @ x)
    influence = x * (y - slope * x) / (1 - leverage).clip(min=1e-12) / np.mean(x**2)
    test = estimate_mean_har(influence)
    # Satterthwaite's degrees of freedom, which are low if a few bars hold most of the variance.
    effective_count = np.sum(x**2) ** 2 / np.sum(x**4)
    return TTestResult(
        float(slope), test.standard_error, min(test.degrees_of_freedom, float(effective_count))
    )


def _summarize_regression(pair: pd.DataFrame, slope: TTestResult, p_value: float) -> SlopeEstimate:
    predictor, change = pair["cause"], pair["move"]
    # Equal values share a rank, so that the many bars without a trade stay in one group.
    deciles = pair.groupby(np.ceil(predictor.rank(pct=True) * _QUANTILE_COUNT))
    groups = deciles.mean().assign(
        margin=deciles["move"].agg(lambda changes: estimate_mean_har(changes).margin),
        bars=deciles.size(),
    )
    return SlopeEstimate(
        slope=slope.mean,
        margin=slope.margin,
        p_value=float(p_value),
        intercept=float(change.mean() - slope.mean * predictor.mean()),
        r2=float(predictor.corr(change) ** 2),
        n_bars=len(pair),
        predictor_std=float(predictor.std()),
        groups=groups.reset_index(drop=True),
    )

"""Spurious correlation, multiple testing and survivorship bias, on simulated noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.stats.inference import ALPHA, TTestResult

DEMONSTRATION = ChoiceParameter(
    "show",
    "Demonstration",
    "prices",
    {"prices": "Prices", "search": "Best of many", "survivors": "Survivors"},
)
DAYS = NumberParameter("days", "Days of history", 500, 50, 2000, 50)
PREDICTORS = NumberParameter("predictors", "Predictors tried", 1000, 10, 1000, 10)
CLOSING_LOSS = NumberParameter("loss", "A fund closes once down (%)", 20, 10, 90, 10)
DRAW = NumberParameter("draw", "Which random draw", 1, 1, 20)

_PAIR_COUNT = 500
_FUND_COUNT, FUND_YEARS, _FUND_VOLATILITY = 2000, 10, 0.2
_DAYS_PER_YEAR = 252
_SEARCH_YEARS = 2  # in sample, and as many again out of sample
_DAILY_VOLATILITY = 0.01


@dataclass(frozen=True, eq=False)
class UnrelatedWalks:
    """The result of :func:`unrelated_walks`.

    Attributes
    ----------
    correlations
        Pairs × ``prices`` and ``returns``.
    rejection_rate
        For prices and returns: the share of pairs that a 5% t test calls correlated.
    top_pair
        Index of the pair with the highest price correlation.
    top_pair_prices
        Days × that pair's two walks.
    """

    correlations: pd.DataFrame
    rejection_rate: pd.Series
    top_pair: int
    top_pair_prices: pd.DataFrame


@dataclass(frozen=True, eq=False)
class PredictorSearch:
    """The result of :func:`search_predictors`.

    Attributes
    ----------
    sharpe
        Annual Sharpe ratios, predictors × ``in_sample`` and ``out_of_sample``.
    profit
        Cumulative sum of returns, months × predictors, indexed in years.
    best
        Index of the predictor with the highest in-sample Sharpe ratio.
    selection_year
        The end of the in-sample period.
    p_value
        One-sided, for ``best`` as if it were the only predictor.
    adjusted_p_value
        The same with Šidák's correction for the number of predictors.
    """

    sharpe: pd.DataFrame
    profit: pd.DataFrame
    best: int
    selection_year: int
    p_value: float
    adjusted_p_value: float


@dataclass(frozen=True, eq=False)
class FundSurvival:
    """The result of :func:`surviving_funds`. Tables are monthly, indexed in years.

    Attributes
    ----------
    values
        Value of 1 invested in each fund; NaN after it has closed.
    survived
        By fund: whether it is open at the end.
    closing_value
        The value at or below which a fund closes.
    average
        Mean value of ``survivors`` and of ``all`` funds; a closed fund keeps its last value.
    gain
        For the same two groups: a t test of the total return.
    """

    values: pd.DataFrame
    survived: pd.Series
    closing_value: float
    average: pd.DataFrame
    gain: dict[str, TTestResult]


def unrelated_walks(*, days: int = 500, seed: int = 1) -> UnrelatedWalks:
    """Correlate 500 pairs of independent random walks, as log prices and as returns.

    Parameters
    ----------
    days
        Length of each walk, from 50 to 2,000.
    seed
        Seed of the random draws.

    Returns
    -------
    UnrelatedWalks
        The correlations, and how often the t test rejects.
    """
    from scipy.special import stdtrit

    days = DAYS.check(days)
    returns = np.random.default_rng(seed).standard_normal((2, _PAIR_COUNT, days), dtype=np.float32)
    paths = returns.cumsum(2)
    correlations = pd.DataFrame(
        {"prices": _correlate_pairs(paths), "returns": _correlate_pairs(returns)}
    )
    t = stdtrit(days - 2, 1 - ALPHA / 2)
    critical = t / np.sqrt(days - 2 + t**2)
    top_pair = int(correlations["prices"].argmax())
    return UnrelatedWalks(
        correlations,
        (correlations.abs() > critical).mean(),
        top_pair,
        pd.DataFrame(100 * np.exp(_DAILY_VOLATILITY * paths[:, top_pair].T), columns=["A", "B"]),
    )


def search_predictors(*, predictors: int = 1000, seed: int = 1) -> PredictorSearch:
    """Select the best of many random daily long/short signals, then test it out of sample.

    Parameters
    ----------
    predictors
        Number of signals, from 10 to 1,000.
    seed
        Seed of the random draws.

    Returns
    -------
    PredictorSearch
        Performance over two years in sample and two years out of sample.
    """
    predictors, days = PREDICTORS.check(predictors), _SEARCH_YEARS * _DAYS_PER_YEAR
    rng = np.random.default_rng(seed)
    market = rng.normal(0, _DAILY_VOLATILITY, 2 * days)
    # One predictor per row, so that a larger search contains every smaller one.
    returns = np.where(rng.random((predictors, 2 * days)) < 0.5, market, -market)
    halves = returns.reshape(predictors, 2, days)
    daily_sharpe = halves.mean(2) / halves.std(2, ddof=1)
    best = int(daily_sharpe[:, 0].argmax())
    p_value = TTestResult(daily_sharpe[best, 0], days**-0.5, days - 1).p_above_zero
    profit = np.pad(returns.cumsum(1), ((0, 0), (1, 0)))[:, :: _DAYS_PER_YEAR // 12].T
    return PredictorSearch(
        pd.DataFrame(
            daily_sharpe * np.sqrt(_DAYS_PER_YEAR), columns=["in_sample", "out_of_sample"]
        ),
        pd.DataFrame(profit, np.arange(len(profit)) / 12),
        best,
        _SEARCH_YEARS,
        p_value,
        1 - (1 - p_value) ** predictors,
    )


def surviving_funds(*, loss: int = 20, seed: int = 1) -> FundSurvival:
    """Simulate ten years of 2,000 funds with zero expected return, which close after a loss.

    Parameters
    ----------
    loss
        A fund closes at the first month end with this loss since launch, in percent (10 to 90).
    seed
        Seed of the random draws.

    Returns
    -------
    FundSurvival
        The values, and the mean return of the survivors and of all funds.
    """
    closing_value, months = 1 - CLOSING_LOSS.check(loss) / 100, 12 * FUND_YEARS
    monthly_volatility = _FUND_VOLATILITY / np.sqrt(12)
    log_returns = np.random.default_rng(seed).normal(
        -(monthly_volatility**2) / 2, monthly_volatility, (months, _FUND_COUNT)
    )
    years = np.arange(months + 1) / 12
    values = pd.DataFrame(np.exp(np.pad(log_returns.cumsum(0), ((1, 0), (0, 0)))), years)
    closed = values.cummin() <= closing_value
    values, survived = values.mask(closed.shift(fill_value=False)), ~closed.iloc[-1]
    groups = {"survivors": values.loc[:, survived], "all": values.ffill()}
    final = {name: group.iloc[-1] for name, group in groups.items()}
    return FundSurvival(
        values,
        survived,
        closing_value,
        pd.DataFrame({name: group.mean(axis=1) for name, group in groups.items()}),
        {name: TTestResult(end.mean() - 1, end.sem(), len(end) - 1) for name, end in final.items()},
    )


def _correlate_pairs(pairs: np.ndarray) -> np.ndarray:
    """Compute Pearson's r within each pair (2 × pairs × days), without loading ``scipy.stats``."""
    centered = pairs - pairs.mean(2, keepdims=True)
    products = np.einsum("apd,bpd->abp", centered, centered).astype(float)
    return products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])

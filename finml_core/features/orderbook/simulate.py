"""Simulate an order book with a known spread, price impact and imbalance signal."""

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.orderbook.book import BookTruth, OrderBook
from finml_core.methods import NumberParameter

SECONDS = NumberParameter("seconds", "Seconds", 23_400, 10, 500_000)
DEPTH = NumberParameter("levels", "Levels", 5, 1, 20)
SPREAD = NumberParameter(
    "spread", "True spread", 0.0004, 0.0, 0.05, 0.0001, "As a share of the mid-price."
)
IMPACT = NumberParameter(
    "impact", "True lambda", 2e-5, 0.0, 1e-4, 5e-6, "The move in price for each share bought."
)
SIGNAL = NumberParameter(
    "signal", "True signal", 0.02, 0.0, 0.1, 0.005, "The move that follows an imbalance of 1."
)
_OPEN_TIME = pd.Timestamp("2024-01-02 09:30")
_INITIAL_PRICE = 100.0
_NOISE_STD = 0.006  # of the price change per second that trades and imbalance do not explain
_PERSISTENCE = 0.9


def simulate_book(
    seconds: int = 23_400,
    *,
    levels: int = 5,
    spread: float = 0.0004,
    impact: float = 2e-5,
    signal: float = 0.02,
    seed: int = 0,
) -> OrderBook:
    """Simulate one quote per second, and a trade at the bid or ask in about half of the seconds.

    The mid-price starts at 100 and moves with trades, with the earlier imbalance and with Student-t
    noise. Spread and noise are largest at the open. There is no tick size.

    Parameters
    ----------
    seconds
        Length of the session. The default is 6.5 hours.
    levels
        Number of price levels on each side.
    spread
        Mean bid–ask spread, as a fraction of the mid-price.
    impact
        Kyle's lambda: the permanent price change per share bought.
    signal
        The cumulative price change that follows an imbalance of 1 at the best quotes.
    seed
        Seed of the random generator.

    Returns
    -------
    OrderBook
        Quotes and trades, with these parameters in ``truth``.
    """
    size, levels = SECONDS.check(seconds), DEPTH.check(levels)
    truth = BookTruth(
        SPREAD.check(spread), IMPACT.check(impact), SIGNAL.check(signal), _PERSISTENCE
    )
    rng = np.random.default_rng(seed)
    session_fraction = np.linspace(0, 1, size)
    seasonality = (
        1 + 1.5 * np.exp(-12 * session_fraction) + 0.4 * np.exp(-15 * (1 - session_fraction))
    )
    seasonality /= seasonality.mean()

    imbalance = _apply_persistence(2 * rng.beta(3, 3, size) - 1, _PERSISTENCE, rng)
    # Large orders are split, so one buy tends to follow another.
    side = _apply_persistence(rng.choice([-1.0, 1.0], size), 0.5, rng)
    shares = np.ceil(rng.lognormal(5, 0.8, size)) * (rng.random(size) < 0.5)
    noise = _NOISE_STD * seasonality * rng.standard_t(5, size) * np.sqrt(3 / 5)
    changes = truth.impact * side * shares + truth.signal * (1 - _PERSISTENCE) * imbalance + noise
    mid = _INITIAL_PRICE + np.r_[0, changes[:-1].cumsum()]
    half_spread = (
        mid
        * truth.spread
        / 2
        * seasonality
        * _apply_persistence(rng.gamma(25, 1 / 25, size), 0.98, rng)
    )
    if (mid - half_spread).min() <= 0.01 * levels:
        raise InputError("The simulated price fell to zero. Use fewer seconds or a lower impact.")

    columns = {}
    for level in range(levels):
        # Deeper levels share only part of the best quotes' imbalance.
        level_imbalance = (
            imbalance + level * _apply_persistence(rng.uniform(-1, 1, size), 0.95, rng)
        ) / (1 + level)
        depth = (1 + level / 2) * _apply_persistence(rng.lognormal(6.5, 0.3, size), 0.8, rng)
        for name, sign in (("bid", 1), ("ask", -1)):
            columns[f"{name}_{level + 1}"] = mid - sign * (half_spread + 0.01 * level)
            columns[f"{name}_size_{level + 1}"] = np.ceil(depth * (1 + sign * level_imbalance))
    times = pd.date_range(_OPEN_TIME, periods=size, freq="s")
    trades = pd.DataFrame(
        {"price": mid + side * half_spread, "size": shares, "side": side},
        times + pd.Timedelta("500ms"),
    ).iloc[:-1]
    quotes = pd.DataFrame(columns, times)
    return OrderBook(quotes, trades[trades["size"] > 0], name="Simulated", truth=truth)


def _apply_persistence(
    draws: np.ndarray, persistence: float, rng: np.random.Generator
) -> np.ndarray:
    """Repeat the previous value with probability ``persistence``, the lag-1 autocorrelation."""
    renewed = rng.random(len(draws)) >= persistence
    return draws[np.maximum.accumulate(np.arange(len(draws)) * renewed)]

"""The rule screen and the hold-out test. A run rejects if any rule is significant."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.calibration.scenario import Scenario
from tests import rule_data

_SWAP_ROUNDS = 30


@cache
def _load_groceries() -> fm.Baskets:
    return fm.load_baskets()


@cache
def _load_stock_returns() -> pd.DataFrame:
    return fm.load_sample("us_stocks").select(start="2010").compute_log_returns().dropna()


def make_swapped_groceries(seed: int) -> fm.Baskets:
    """Swap items between random pairs of baskets, which keeps basket sizes and item counts."""
    rng, groceries = np.random.default_rng(seed), _load_groceries()
    basket_of, item_of = groceries.basket_of, groceries.item_of.copy()
    item_count = len(groceries.items)
    for _ in range(_SWAP_ROUNDS):
        is_present = np.zeros(len(groceries) * item_count, dtype=bool)
        is_present[basket_of * item_count + item_of] = True
        pairs = rng.permutation(len(item_of))[: len(item_of) // 2 * 2].reshape(2, -1)
        proposals = basket_of[pairs] * item_count + item_of[pairs[::-1]]
        is_repeated = pd.Index(proposals.ravel()).duplicated(keep=False).reshape(2, -1)
        accepted = pairs[:, ~(is_present[proposals] | is_repeated).any(axis=0)]
        item_of[accepted] = item_of[accepted[::-1]]
    return replace(groceries, item_of=item_of)


def make_shifted_residual_days(seed: int) -> fm.Baskets:
    """Real stocks with their market component, and each one's residuals shifted in time.

    Flipping signs would not give a null: the residuals of two banks are large on the same dates.
    """
    rng, returns = np.random.default_rng(seed), _load_stock_returns()
    market = returns.mean(axis=1)
    common = np.outer(market, market @ returns / (market @ market))
    shifts = iter(rng.permutation(len(returns)))
    residuals = (returns - common).apply(lambda column: np.roll(column, next(shifts)))
    return fm.market_baskets(fm.Market(np.exp((common + residuals).cumsum())))


def make_flipped_next_days(seed: int) -> fm.Baskets:
    """Ten real stocks with one random sign per date."""
    returns = _load_stock_returns().iloc[:, :10]
    signs = np.random.default_rng(seed).choice([-1, 1], (len(returns), 1))
    return fm.market_baskets(fm.Market((returns * signs).cumsum().transform(np.exp)), timing="next")


def _run_screen(make_baskets: Callable[[int], Any], rng: np.random.Generator) -> bool:
    return rule_data.has_significant_rule(make_baskets(int(rng.integers(2**31))))


def _run_hold_out(make_baskets: Callable[[int], Any], rng: np.random.Generator) -> bool:
    """Whether the unscreened pair rule with the highest lift in the training part holds up."""
    baskets = make_baskets(int(rng.integers(2**31)))
    rules = fm.mine_rules(baskets, min_confidence=0, max_items=2, screen=False)
    return bool(fm.hold_out_rules(rules).rediscovered["held_up"].iloc[0])


_NULLS = {
    "swap-randomised groceries": make_swapped_groceries,
    "real stocks, residuals shifted in time": make_shifted_residual_days,
    "next day, real stocks with flipped signs": make_flipped_next_days,
    **rule_data.NOISE,
}
SCENARIOS = (
    *(Scenario("Rule screen", name, partial(_run_screen, make)) for name, make in _NULLS.items()),
    *(
        Scenario("Rule screen", name, partial(_run_screen, make), has_effect=True)
        for name, make in rule_data.SIGNAL.items()
    ),
    *(
        Scenario("Rule hold-out", name, partial(_run_hold_out, _NULLS[name]))
        for name in ("basket size alone", "one-factor market days", "repeated customers")
    ),
    Scenario(
        "Rule hold-out",
        "planted rule, 6 items",
        partial(_run_hold_out, rule_data.SIGNAL["planted rule, 6 items"]),
        has_effect=True,
    ),
)

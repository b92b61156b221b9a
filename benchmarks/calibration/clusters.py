"""Size and power of ``check_clusters``, on markets and on tables."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.calibration import _tables as tables
from benchmarks.calibration.explore import load_returns
from benchmarks.calibration.scenario import Scenario

type Generator = Callable[[np.random.Generator], pd.DataFrame]


def sample_returns(rng: np.random.Generator) -> pd.DataFrame:
    returns = load_returns()
    start = rng.integers(len(returns) - 500)
    return returns.iloc[start : start + 500]


def flip_returns(rng: np.random.Generator) -> pd.DataFrame:
    returns = sample_returns(rng)
    return returns * rng.choice([-1, 1], returns.shape)


def flip_residuals(rng: np.random.Generator) -> pd.DataFrame:
    """Keep the market factor and the betas, and give the residuals random signs."""
    returns = sample_returns(rng)
    factor = returns.mean(axis=1).to_numpy()
    common = np.outer(factor, factor @ returns.to_numpy() / (factor @ factor))
    return common + (returns - common) * rng.choice([-1, 1], returns.shape)


def make_cloud(rng: np.random.Generator) -> pd.DataFrame:
    return tables.make_independent_rows(rng, 150) + rng.standard_normal((150, 1))


def make_groups(rng: np.random.Generator) -> pd.DataFrame:
    return tables.make_independent_rows(rng, 150) + 4 * np.eye(4)[rng.integers(3, size=150)]


def make_ratio_and_total(rng: np.random.Generator, shift: float = 0.0) -> pd.DataFrame:
    a, b = np.exp(0.5 * rng.standard_normal((2, 150)) + shift * rng.integers(2, size=150))
    return pd.DataFrame({"a": a, "b": b, "ratio": a / b, "total": a + b})


def make_accounts(rng: np.random.Generator) -> pd.DataFrame:
    """Derive five rounded columns from three, and shuffle their order."""
    price, units, cost = np.exp(0.4 * rng.standard_normal((3, 150)) + [[3], [4], [6.5]])
    sales = price * units
    table = pd.DataFrame({"price": price, "units": units, "cost": cost, "sales": sales})
    table = table.assign(profit=sales - cost, margin=1 - cost / sales, log_sales=np.log(sales))
    return table.assign(unit_cost=cost / units).round(2).sample(frac=1, axis=1, random_state=rng)


def make_grouped_panel(rng: np.random.Generator) -> pd.DataFrame:
    panel = tables.make_panel(rng, 60, 10)
    panel[tables.COLUMNS] += 4 * np.tile(np.eye(4)[rng.integers(3, size=60)], (10, 1))
    return panel


def run_market_trial(generate: Generator, count: int | None, rng: np.random.Generator) -> bool:
    clusters = fm.cluster_assets(fm.Market(generate(rng), "returns"), count)
    return fm.check_clusters(clusters, seed=int(rng.integers(2**31))).significant


def run_table_trial(
    generate: Generator, method: str, count: int | None, rng: np.random.Generator
) -> bool:
    clusters = fm.cluster_rows(generate(rng), count, method=method)
    return fm.check_clusters(clusters, seed=int(rng.integers(2**31))).significant


TABLES: dict[str, tuple[Generator, bool]] = {
    "one correlated cloud": (make_cloud, False),
    "one skewed cloud": (lambda rng: make_cloud(rng).div(2).transform(np.exp), False),
    "one fat-tailed cloud": (
        lambda rng: make_cloud(rng).div(np.sqrt(rng.chisquare(5, 150) / 5), axis=0),
        False,
    ),
    "derived ratio and total": (make_ratio_and_total, False),
    "five derived columns, rounded": (make_accounts, False),
    "50 firms × 8 quarters, common trends": (
        partial(tables.make_panel, date_count=8, date_persistence=0.9),
        False,
    ),
    "customers without an identifier": (partial(tables.make_customers, has_id=False), False),
    "one AR(1) series, 0.9": (tables.make_series, False),
    "three groups": (make_groups, True),
    "two groups, derived ratio and total": (partial(make_ratio_and_total, shift=2.0), True),
    "three groups of firms in a panel": (make_grouped_panel, True),
}
# Choosing the number of clusters by k-means takes seconds per trial.
WARD_ONLY = {
    "one fat-tailed cloud",
    "one skewed cloud",
    "customers without an identifier",
    "one AR(1) series, 0.9",
    "three groups of firms in a panel",
}
MARKETS: dict[str, tuple[Generator, int | None, bool]] = {
    "real returns, signs flipped": (flip_returns, None, False),
    "real market factor, residual signs flipped": (flip_residuals, None, False),
    "the same, cut into 8": (flip_residuals, 8, False),
    "20 real stocks, 500 days": (sample_returns, None, True),
}
SCENARIOS = (
    *(
        Scenario("Market clusters", data, partial(run_market_trial, generate, count), has_effect)
        for data, (generate, count, has_effect) in MARKETS.items()
    ),
    *(
        Scenario(
            f"Table clusters, {label}",
            data,
            partial(run_table_trial, generate, method, None),
            has_effect,
        )
        for method, label in {"kmeans": "k-means", "ward": "Ward"}.items()
        for data, (generate, has_effect) in TABLES.items()
        if method == "ward" or data not in WARD_ONLY
    ),
    *(
        Scenario(
            f"Table clusters, {label}",
            data,
            partial(run_table_trial, TABLES[data][0], method, count),
            TABLES[data][1],
        )
        for label, method, count in (
            ("k-means cut into 6", "kmeans", 6),
            ("average linkage", "average", None),
            ("HDBSCAN", "hdbscan", None),
        )
        for data in ("one correlated cloud", "derived ratio and total", "three groups")
    ),
)

"""Size and power of the Data page's tests."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.calibration import _tables as tables
from benchmarks.calibration.scenario import Scenario
from finml_core.stats.inference import ALPHA

type Generator = Callable[[np.random.Generator], pd.DataFrame]
type Test = Callable[[pd.DataFrame], float]


@cache
def load_returns() -> pd.DataFrame:
    return fm.load_sample("us_stocks").select(start="2010-01-01").compute_log_returns().dropna()


def flip_returns(rng: np.random.Generator) -> pd.DataFrame:
    """Give 1,000 real daily returns of four stocks independent random signs."""
    returns = load_returns()
    start = rng.integers(len(returns) - 1000)
    window = returns.iloc[start : start + 1000, rng.choice(returns.shape[1], 4, replace=False)]
    return (window * rng.choice([-1, 1], window.shape)).set_axis(tables.COLUMNS, axis=1)


def plant_correlation(generate: Generator, value: float) -> Generator:
    def generate_correlated(rng: np.random.Generator) -> pd.DataFrame:
        table = generate(rng)
        return table.assign(b=value * table["a"] + np.sqrt(1 - value**2) * table["b"])

    return generate_correlated


def build_scenario(
    check: str, test: Test, data: str, generate: Generator, *, has_effect: bool = False
) -> Scenario:
    return Scenario(check, data, lambda rng: bool(test(generate(rng)) <= ALPHA), has_effect)


PANEL, COMMON_TREND = "50 firms × 40 quarters, persistent", "the same with common trends"
NULLS: dict[str, Generator] = {
    PANEL: tables.make_panel,
    COMMON_TREND: partial(tables.make_panel, date_persistence=0.98),
    "30 firms × 60 quarters, common shocks": partial(
        tables.make_panel, firm_count=30, date_count=60, persistence=0.5, date_persistence=0.5
    ),
    "4 firms × 120 quarters, persistent": partial(
        tables.make_panel, firm_count=4, date_count=120, persistence=0.95
    ),
    "customers with several rows": tables.make_customers,
    "the same without an identifier": partial(tables.make_customers, has_id=False),
    "duplicate rows": tables.make_duplicates,
    "one AR(1) series, 0.9": tables.make_series,
}
ASSOCIATION_TESTS: dict[str, Test] = {
    "Correlation": lambda table: fm.relate_columns(table, "a", "b").correlation.p_value,
    "Strongest of 6 correlations": lambda table: fm.correlate_columns(table).p_value,
    "Cross-tab": lambda table: fm.cross_tabulate(table, "a", "b").p_value,
    "Group comparison": lambda table: (
        fm.compare_groups(table.assign(b=table["b"] > 0), "a", "b").test.p_value
    ),
}
SINGLE_COLUMN_TESTS: dict[str, tuple[Test, str, Callable[[pd.Series], pd.Series]]] = {
    "Commonest class": (
        lambda table: fm.count_values(table, "a", bins="sign").p_value,
        "shares of 69% and 31%",
        lambda column: column + 0.5,
    ),
    "Normality": (
        lambda table: fm.describe_distribution(table, "a").statistics["p_normal"],
        "lognormal",
        lambda column: column.mul(0.5).transform(np.exp),
    ),
}


def list_scenarios() -> list[Scenario]:
    scenarios = []
    flipped = "real returns, signs flipped"
    for check, test in ASSOCIATION_TESTS.items():
        nulls = (
            NULLS if check in {"Cross-tab", "Group comparison"} else NULLS | {flipped: flip_returns}
        )
        scenarios += [build_scenario(check, test, *null) for null in nulls.items()]
        for data in (PANEL, COMMON_TREND, "4 firms × 120 quarters, persistent"):
            generate = plant_correlation(NULLS[data], 0.5)
            scenarios.append(
                build_scenario(check, test, f"{data}, r = 0.5", generate, has_effect=True)
            )
    for check, (test, effect, transform) in SINGLE_COLUMN_TESTS.items():
        scenarios += [build_scenario(check, test, *null) for null in NULLS.items()]

        def generate_effect(
            rng: np.random.Generator, transform: Callable[..., pd.Series] = transform
        ) -> pd.DataFrame:
            return tables.make_panel(rng).assign(a=lambda table: transform(table["a"]))

        scenarios.append(
            build_scenario(check, test, f"{PANEL}, {effect}", generate_effect, has_effect=True)
        )

    def shuffle_returns(rng: np.random.Generator) -> pd.DataFrame:
        return flip_returns(rng).transform(rng.permutation)

    def accumulate_returns(rng: np.random.Generator) -> pd.DataFrame:
        return flip_returns(rng).cumsum()

    def make_baskets(
        rng: np.random.Generator, lead: float = 0, dispersion: float = 0
    ) -> pd.DataFrame:
        rates = np.r_[0.5 + lead, 0.5, np.linspace(0.3, 0.01, 18)]
        return pd.DataFrame(rng.random((500, 20)) < rates * rng.lognormal(0, dispersion, (500, 1)))

    other_tests: list[tuple[str, Test, str, Generator, str, Generator]] = [
        (
            "Autocorrelation",
            lambda table: fm.measure_memory(table, "a").values.p_value,
            *(flipped, flip_returns),
            *("AR(1), 0.25", partial(tables.make_series, persistence=0.25)),
        ),
        (
            "Volatility clustering",
            lambda table: fm.measure_memory(table, "a").squares.p_value,
            *("real returns, shuffled", shuffle_returns),
            *(flipped, flip_returns),
        ),
        (
            "ADF",
            lambda table: fm.adf_test(table["a"]).p_value,
            *("sums of real returns, signs flipped", accumulate_returns),
            *("AR(1), 0.9", tables.make_series),
        ),
        (
            "KPSS",
            lambda table: fm.kpss_test(table["a"]).p_value,
            *(flipped, flip_returns),
            *("sums of real returns, signs flipped", accumulate_returns),
        ),
        (
            "Commonest item",
            lambda table: fm.describe_baskets(table).lead_p_value,
            *("two items in half of 500 baskets", make_baskets),
            *("60% against 50%", partial(make_baskets, lead=0.1)),
        ),
        (
            "Basket sizes",
            lambda table: fm.describe_baskets(table).dispersion_p_value,
            *("independent items", make_baskets),
            *("shoppers of unequal size", partial(make_baskets, dispersion=0.3)),
        ),
    ]
    for check, test, null_name, null, effect_name, planted in other_tests:
        scenarios.append(build_scenario(check, test, null_name, null))
        scenarios.append(build_scenario(check, test, effect_name, planted, has_effect=True))
    return scenarios


SCENARIOS = tuple(list_scenarios())

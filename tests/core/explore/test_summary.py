import datetime

import numpy as np
import pandas as pd
from scipy import stats

import finml_core as fm
from finml_core.data.columns import infer_layout
from finml_core.explore.summary import describe_columns
from tests.helpers import make_prices


def test_the_summary_agrees_with_pandas_and_scipy(credit):
    incomplete = credit.assign(age=credit["age_in_years"].where(credit.index % 4 > 0))
    result, age = describe_columns(incomplete), incomplete["age"].dropna()
    row = result.numbers.loc["age"]
    described = ["count", "mean", "std", "min", "q1", "median", "q3", "max"]
    np.testing.assert_allclose(row[described], age.describe())
    np.testing.assert_allclose(
        row[["missing", "skewness", "kurtosis", "p_normal"]],
        [250, stats.skew(age), stats.kurtosis(age), stats.jarque_bera(age).pvalue],
    )
    assert result.categories.loc["creditability", ["commonest", "share"]].tolist() == ["good", 0.7]
    assert result.missing_share == 250 / 22_000


def test_a_market_is_described_by_its_returns_or_its_values():
    market = fm.Market(make_prices(A=[100, 110, np.nan, 99]))
    returns = describe_columns(market).numbers.loc["A"]
    np.testing.assert_allclose(returns[["count", "missing", "min", "max"]], [2, 1, -0.1, 0.1])
    assert describe_columns(market, of="values").numbers.loc["A", "median"] == 100


def test_columns_of_any_type_get_a_role():
    mixed = pd.DataFrame(
        {
            0: pd.array([1, None, 3], dtype="Int64"),
            "wild": [1.0, np.inf, 2.0],
            "flag": [True, False, True],
            "things": [[1], "a", None],
            "born": [datetime.date(1990, 1, 1), None, datetime.date(1980, 1, 1)],
        }
    )
    result = describe_columns(mixed)
    assert result.numbers["mean"].to_dict() == {"0": 2, "wild": 1.5}
    assert result.categories["count"].to_dict() == {"flag": 3, "things": 2}
    assert result.dates.loc["born", "first"] == pd.Timestamp("1980-01-01")
    assert not infer_layout(mixed).dated

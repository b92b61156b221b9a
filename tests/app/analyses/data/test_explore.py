import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm
from finml_app.analyses.data.charts import plot_columns
from finml_app.formatting import format_fixed
from finml_app.page_registry import ROOT
from finml_app.ui import downloads, page
from finml_app.ui.dataset import Dataset
from tests.helpers import make_prices

LABELS = [
    "Summary",
    "Distribution",
    "Autocorrelation",
    "Correlations",
    "Frequencies",
    "Items",
    "Basket sizes",
]


def get_markdown(app):
    return " ".join(element.value for element in app.markdown)


@pytest.fixture
def use_data(monkeypatch):
    """Make the pages use this data in place of a sample."""

    def set_data(data, key):
        def select_dataset(runner, notice):
            runner.call_log.register_value(data, "data", key)
            return Dataset(key, key, data)

        monkeypatch.setattr(page, "render_sidebar", select_dataset)

    return set_data


@pytest.fixture(scope="module")
def prices():
    return fm.load_sample("us_stocks").select(start="2005-01-03").frame


@pytest.fixture(scope="module")
def returns(prices):
    return prices.pct_change().iloc[1:]


def test_the_summary_tab_counts_scipys_rejections_and_tukeys_outliers(visit, returns):
    rejected_count = (stats.jarque_bera(returns, axis=0).pvalue <= 0.05).sum()
    low, high = returns.quantile(0.25), returns.quantile(0.75)
    is_outlier = (returns < low - 1.5 * (high - low)) | (returns > high + 1.5 * (high - low))
    app = visit("data")
    assert f"normality in {rejected_count} of 20 columns" in get_markdown(app)
    assert f"{len(returns):,} rows with no gaps, {is_outlier.mean(axis=None):.1%}" in get_markdown(
        app
    )
    np.testing.assert_allclose(app.dataframe[0].value["std"], 100 * returns.std())


def test_the_autocorrelation_tab_states_statsmodels_figures(visit, prices, returns):
    from statsmodels.tsa.stattools import acf, adfuller

    app = visit("data", tab="memory", column="MSFT")
    assert f"({format_fixed(acf(returns['MSFT'])[1])} at lag 1" in get_markdown(app)
    assert "large moves cluster" in get_markdown(app)
    assert "log price of MSFT could have a unit root" in get_markdown(app)
    tests = app.dataframe[0].value.set_index(["series", "test"])
    lag_count = int(tests.loc[("level", "ADF"), "lags"])
    expected = adfuller(np.log(prices["MSFT"]), lag_count, autolag=None, result_object=False)
    assert tests.loc[("level", "ADF"), "statistic"] == pytest.approx(expected[0], abs=0.01)


def test_prices_get_no_distribution_and_no_test_of_their_correlation(visit, prices):
    assert "no fixed distribution" in get_markdown(visit("data", tab="distribution", of="values"))
    expected = f"correlation of {prices['AAPL'].corr(prices['MSFT']):.2f} is no evidence of a link"
    assert expected in get_markdown(visit("data", tab="relations", of="values", against="MSFT"))


def test_the_frequencies_tab_states_the_joint_count_and_cramers_v(visit, returns):
    both_down = ((returns["CVX"] < 0) & (returns["XOM"] < 0)).sum()
    app = visit("data", tab="counts", column="CVX", cross="XOM")
    assert f"“Down” meets “Down” {both_down:,} times" in get_markdown(app)
    credit = fm.load_table("german_credit")
    counts = pd.crosstab(credit["housing"], credit["creditability"])
    expected = f"linked beyond chance:** Cramér's V is {stats.contingency.association(counts):.2f}"
    assert expected in get_markdown(
        visit("data", tab="counts", data="german_credit", column="housing")
    )


def test_groups_are_described_by_pandas_medians(visit):
    medians = fm.load_table("credit_default").groupby("default")["balance"].median()
    app = visit("data", tab="distribution", data="credit_default", by="default")
    assert "differ by default beyond chance" in get_markdown(app)
    assert f"from {medians['No']:,.0f} (No) to {medians['Yes']:,.0f} (Yes)" in get_markdown(app)


def test_the_basket_tabs_state_the_top_support_and_the_size_moments(visit):
    baskets = fm.load_baskets("grocery_baskets")[:]
    item, count = Counter(item for basket in baskets for item in basket).most_common(1)[0]
    expected = f"commonest item is “{item}” ({count / len(baskets):.1%})"
    assert expected in get_markdown(visit("data", tab="items", data="grocery_baskets"))
    sizes = np.array([len(basket) for basket in baskets])
    markdown = get_markdown(visit("data", tab="sizes", data="grocery_baskets"))
    assert f"holds {sizes.mean():.3g} items on average, and sizes vary more than chance" in markdown
    assert f"a standard deviation of {sizes.std():.3g}" in markdown


def test_downloads_follow_the_controls_of_closed_tabs(visit, monkeypatch, returns):
    registered = {}
    monkeypatch.setattr(downloads, "render_downloads", registered.update)
    visit("data", tab="reading", measure="spearman", column="JPM", lags="5")
    tables = {name: download.make_table() for name, download in registered.items()}
    matrix = tables["Correlations"]
    np.testing.assert_allclose(matrix, returns[matrix.columns].corr("spearman"), atol=1e-6)
    assert tables["Autocorrelation"].index.tolist() == [1, 2, 3, 4, 5]
    assert tables["Frequencies"].loc["Up", "count"] == (returns["JPM"] > 0).sum()
    np.testing.assert_allclose(tables["Summary of numbers"]["mean"], returns.mean())


def test_a_complete_table_opens_on_its_histograms():
    table = pd.DataFrame({"id": list("abcd"), "grade": list("xxxy"), "term": [12, 12, 24, 36]})
    grade, term = plot_columns(table).data
    assert (list(grade.x), list(grade.y)) == (["x", "y"], [0.75, 0.25])
    assert (list(term.x), list(term.y)) == ([12, 24, 36], [0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("nasdaq_ohlcv", ["Summary", "Distribution", "Autocorrelation", "Frequencies"]),
        ("german_credit", ["Summary", "Distribution", "Correlations", "Frequencies"]),
        ("grocery_baskets", ["Items", "Basket sizes"]),
    ],
)
def test_only_the_tabs_that_suit_the_data_are_offered(visit, sample, expected):
    app = visit("data", data=sample, tab=expected[0].lower())
    assert [tab.label for tab in app.tabs if tab.label in LABELS] == expected


@pytest.mark.parametrize("tab", ["summary", "distribution", "memory", "relations", "counts"])
def test_ten_rows_with_a_constant_answer_or_say_what_they_need(visit, use_data, tab):
    use_data(fm.Market(make_prices(A=[5] * 10, B=[1, 2, 4, 3, 5, 4, 6, 8, 7, 9])), "ten rows")
    app = visit("data", tab=tab)
    assert (
        "1 column tested" in get_markdown(app) if tab == "summary" else "needs" in app.info[0].value
    )


def test_the_distribution_tab_states_scipys_moments(visit, returns):
    skewness, kurtosis = stats.skew(returns["JPM"]), stats.kurtosis(returns["JPM"])
    expected = f"beyond chance:** skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}"
    assert expected in get_markdown(visit("data", tab="distribution", column="JPM"))


def test_the_correlation_tab_states_pandas_correlation(visit, returns):
    expected = returns["CVX"].corr(returns["XOM"])
    assert f"CVX and XOM at {expected:.2f}" in get_markdown(visit("data", tab="relations"))


def test_a_dated_table_has_autocorrelation_and_counts_by_year(visit, use_data):
    from statsmodels.tsa.stattools import acf

    table = fm.load_table("us_macro").reset_index()
    use_data(table, "macro")
    first_lag = acf(table["realgdp"].diff().dropna())[1]
    expected = f"changes of realgdp are autocorrelated beyond chance** ({first_lag:.2f} at lag 1"
    assert expected in get_markdown(visit("data", tab="memory", of="returns"))
    app = visit("data", tab="counts", column="date", cross="cpi")
    assert "Both columns trend" in get_markdown(app)
    assert app.dataframe[0].value.sum(axis=None) == len(table)


def test_names_stay_text_and_charts_stay_small(visit, use_data):
    rng, name = np.random.default_rng(0), "<b>[x](y)"
    numbers = pd.DataFrame(rng.normal(size=(100_000, 2)), columns=[name, "z"])
    use_data(numbers.assign(who=[f"<i>{i}" for i in range(100_000)]), "large")
    for tab in ("distribution", "relations", "counts"):
        app = visit("data", tab=tab)
        specs = [chart.proto.spec for chart in app.get("plotly_chart")]
        assert r"\<b\>\[x\](y)" in get_markdown(app)
        assert 0 < sum(map(len, specs)) < 200_000
        assert not any(tag in spec for spec in specs for tag in ("<b>", "<i>", r"\u003cb"))


def test_the_first_tabs_load_neither_scipy_nor_statsmodels():
    program = (
        "import sys, finml_core as fm\n"
        "from finml_app.analyses.data.explore.view import text\n"
        "text.summarize_normality(fm.describe_columns(fm.load_sample('tech_ohlcv')))\n"
        "text.summarize_item_counts(fm.describe_baskets([['a', 'b'], ['a']]))\n"
        "print({'scipy', 'statsmodels'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).strip() == b"set()"

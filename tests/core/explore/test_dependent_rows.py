"""Checks on tables whose rows share an entity or a date, or whose columns are derived."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.signal import lfilter

import finml_core as fm
from finml_core.clustering.derived_columns import find_formulas
from finml_core.explore.counts import _encode_contrasts
from finml_core.stats.dependence import Design, estimate_variance


def make_panel(seed, firm_count=50, date_count=30, *, has_trends=False):
    rng = np.random.default_rng(seed)
    shocks = rng.standard_normal((date_count + 100, firm_count, 3))
    values = 0.2 * lfilter([1], [1, -0.98], shocks, axis=0)[100:]
    if has_trends:
        values += np.linspace(0, 5, date_count)[:, None, None]
    return pd.DataFrame(values.reshape(-1, 3), columns=list("abc")).assign(
        date=pd.date_range("2000", periods=date_count, freq="QE").repeat(firm_count),
        firm=np.tile(np.arange(firm_count), date_count),
    )


P_VALUES = {
    "correlation": lambda table, **kw: fm.relate_columns(table, "a", "b", **kw).correlation.p_value,
    "matrix": lambda table, **kw: fm.correlate_columns(table, **kw).p_value,
    "cross-tab": lambda table, **kw: fm.cross_tabulate(table, "a", "b", **kw).p_value,
    "groups": lambda table, **kw: fm.compare_groups(table, "a", "b", **kw).test.p_value,
}


@pytest.mark.parametrize("check", P_VALUES)
@pytest.mark.parametrize("has_trends", [False, True])
def test_panel_tests_hold_their_size_and_find_a_real_correlation(check, has_trends):
    panels = [make_panel(seed, has_trends=has_trends) for seed in range(10)]
    assert sum(P_VALUES[check](panel) <= 0.05 for panel in panels) <= 2
    assert P_VALUES[check](panels[0].eval("b = a + b")) < 0.01


def test_overriding_the_structure_gives_the_test_for_independent_rows():
    panel = make_panel(0)
    structure = fm.infer_structure(panel, entity=False, date=False)
    result = fm.cross_tabulate(panel, "a", "b", structure=structure)
    assert result.p_value == pytest.approx(stats.chi2_contingency(result.counts).pvalue)
    with pytest.raises(fm.InputError, match="does not describe this table"):
        fm.cross_tabulate(panel.head(50), "a", "b", structure=structure)


def test_common_trend_is_removed_before_the_test():
    panel = make_panel(0, has_trends=True)
    result = fm.relate_columns(panel, "a", "b").correlation
    within = panel[["a", "b"]] - panel.groupby("date")[["a", "b"]].transform("mean")
    assert result.value == pytest.approx(panel["a"].corr(panel["b"]))
    assert result.basis == "within dates"
    assert result.basis_value == pytest.approx(within["a"].corr(within["b"]))


def test_entities_can_be_compared_with_each_other():
    panel = make_panel(0, 6, 60)
    panel["a"] = np.random.default_rng(0).standard_normal(360) + panel["firm"]
    assert fm.compare_groups(panel, "a", "firm").test.p_value < 0.01


@pytest.mark.parametrize("check", P_VALUES)
def test_duplicate_rows_add_no_evidence(check):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((120, 3)), columns=list("abc"))
    assert P_VALUES[check](pd.concat([table] * 3)) == pytest.approx(P_VALUES[check](table))


def test_clustered_variance_matches_statsmodels():
    panel = make_panel(0, 400, 5)
    values, firms = (panel["a"] - panel["a"].mean()).to_numpy(), panel["firm"].to_numpy()
    fit = sm.OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": firms})
    variance = estimate_variance(Design((values[:, None],), firms, None))
    assert np.sqrt(variance.trace) / len(values) == pytest.approx(fit.bse[0], rel=0.02)


def test_contrasts_reproduce_chi_square():
    first, second = np.random.default_rng(0).integers([3, 5], size=(200, 2)).T
    products = _encode_contrasts(first).T @ _encode_contrasts(second)
    expected = stats.chi2_contingency(pd.crosstab(first, second)).statistic
    assert np.sum(products**2) / 200 == pytest.approx(expected)


@pytest.mark.parametrize(
    "formula", ["a + b", "a - b", "a * b", "a / b", "log(a)", "a / (a + b)", "(a - b) / c"]
)
def test_derived_column_is_recomputed_from_the_others(formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(0, 0.5, (200, 3)), columns=list("abc"))
    assert find_formulas(table.to_numpy(), rng) == []
    values = table.assign(d=table.eval(formula)).to_numpy()
    (fitted_formula,) = find_formulas(values, rng)
    np.testing.assert_allclose(
        fitted_formula.simulate_column(values, rng), values[:, fitted_formula.column], atol=1e-6
    )


@pytest.mark.slow
def test_ratio_and_total_do_not_make_clusters_but_do_not_hide_them():
    def has_clusters(seed, shift):
        rng = np.random.default_rng(seed)
        a, b = np.exp(0.5 * rng.standard_normal((2, 150)) + shift * rng.integers(2, size=150))
        table = pd.DataFrame({"a": a, "b": b, "ratio": a / b, "total": a + b})
        return fm.check_clusters(fm.cluster_rows(table, method="ward")).significant

    assert sum(has_clusters(seed, 0) for seed in range(8)) <= 1
    assert has_clusters(0, 2.5)


def test_clusters_of_a_panel_count_each_firm_once():
    clusters = fm.cluster_rows(make_panel(0, 40, 10), 3)
    assert list(clusters.table) == list("abc")
    assert fm.check_clusters(clusters).independent_rows == 40
    assert fm.bootstrap_clusters(clusters).unit == "entities"


def test_number_of_clusters_is_not_the_number_of_firms():
    rng = np.random.default_rng(0)
    firms = rng.standard_normal((24, 3)) + 8 * np.eye(3)[np.arange(24) % 3]
    rows = firms.repeat(8, axis=0) + rng.normal(0, 0.01, (192, 3))
    table = pd.DataFrame(rows).assign(firm=np.arange(24).repeat(8))
    assert fm.cluster_rows(table, method="ward").n_clusters == 3


def test_one_cluster_is_never_significant():
    clusters = fm.cluster_assets(fm.load_sample("us_stocks").select(start="2018-01-01"))
    assert fm.check_clusters(clusters).significant
    assert not fm.check_clusters(clusters.cut(1)).significant


def test_rows_of_one_extreme_firm_are_not_separate_outliers():
    panels = [make_panel(seed, 60, 10) for seed in range(8)]
    assert sum(not fm.check_rows(fm.score_rows(panel)).outliers.empty for panel in panels) <= 1
    panels[0].loc[[400, 460], "a"] = [90, 100]  # two dates of one firm
    assert 460 in fm.check_rows(fm.score_rows(panels[0])).outliers.index

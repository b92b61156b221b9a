"""Tables whose rows are not independent: entities, duplicates, same-date and overlapping values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

import finml_core as fm
from finml_core.models.preprocessing.preprocessor import fit_preprocessor
from finml_core.models.preprocessing.rebalance import rebalance_dataset
from finml_core.models.tasks.timing import detect_overlap


def make_customers(*, slope=0.0, customer_count=200):
    rng = np.random.default_rng(0)
    customers = pd.DataFrame(rng.standard_normal((customer_count, 3)), columns=list("abc"))
    customers["label"] = (slope * customers["a"] + rng.standard_normal(customer_count) > 0.5) * 1
    customers["holder"] = [f"C{number}" for number in range(customer_count)]
    rows = customers.loc[customers.index.repeat(3)].reset_index(drop=True)
    return rows.assign(amount=rng.lognormal(size=len(rows)))


def make_panel(firm_count=40, date_count=24):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2010-03-31", periods=date_count, freq="QE").repeat(firm_count)
    panel = pd.DataFrame({"date": dates, "firm": [f"F{i}" for i in range(firm_count)] * date_count})
    panel["size"] = np.tile(rng.standard_normal(firm_count), date_count)
    return panel.assign(size=panel["size"] + rng.normal(0, 1e-3, len(panel))), rng


def make_series(size=400):
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.04, size)
    dates = pd.date_range("1970-01-31", periods=size, freq="ME")
    return pd.DataFrame({"date": dates, "x": returns + rng.normal(0, 0.02, size), "y": returns})


@pytest.mark.parametrize("split", ["kfold", "repeated", "holdout"])
@pytest.mark.parametrize("has_identifier", [True, False])
def test_no_outer_or_inner_fold_splits_an_entity(split, has_identifier):
    table = make_customers()
    holders = table["holder"].to_numpy()
    options = {"entity": "holder"} if has_identifier else {}
    table = table if has_identifier else table.drop(columns="holder")
    task = fm.table_task(table, "label", split=split, **options)
    assert "holder" not in task.features
    for fold in task.folds:
        assert not set(holders[fold.train]) & set(holders[fold.test])
        assert task.target.iloc[fold.test].mean() == pytest.approx(task.target.mean(), abs=0.03)
    rows = fit_preprocessor(task, task.folds[0].train)[1]
    for variant in (rows, rebalance_dataset(rows, "downsample"), rebalance_dataset(rows, "smote")):
        assert variant.make_inner_splits()
        for inner in variant.make_inner_splits():
            assert not set(variant.x[inner.train, 0]) & set(variant.x[inner.test, 0])


def test_memorised_entities_do_not_win_but_real_skill_does():
    noise = fm.compare_models(fm.table_task(make_customers(), "label"), ["knn"], search="random")
    assert noise.leaderboard.loc["knn", "auc"] < 0.62
    assert len(noise.losses) == 200
    skill = fm.compare_models(fm.table_task(make_customers(slope=1.5), "label"), ["logistic"])
    assert (noise.winner, skill.winner) == (None, "logistic")


def test_duplicating_rows_adds_no_evidence():
    table = make_series(200).drop(columns="date")
    once, thrice = (
        fm.compare_models(fm.table_task(rows, "y"), ["ols"]).leaderboard.loc["ols", "skill_margin"]
        for rows in (table, pd.concat([table] * 3, ignore_index=True))
    )
    assert thrice == pytest.approx(once, rel=0.05)  # the folds are drawn differently


def test_coefficient_errors_are_clustered_by_entity_as_in_statsmodels():
    table = make_customers(slope=0.5)
    actual = fm.coefficients(fm.train_model(fm.table_task(table, "label"), "logistic")).table
    expected = sm.Logit(table["label"], sm.add_constant(table[[*"abc", "amount"]])).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": pd.factorize(table["holder"])[0]}
    )
    np.testing.assert_allclose(actual["std_error"], expected.bse, rtol=0.02)


def test_a_persistent_class_has_a_last_class_baseline():
    panel, rng = make_panel()
    switch_counts = (rng.random((24, 40)) < 0.03).cumsum(axis=0)
    panel["junk"] = ((switch_counts + rng.integers(2, size=40)) % 2).ravel()
    comparison = fm.compare_models(fm.table_task(panel, "junk"), ["knn"])
    assert (comparison.best_baseline, comparison.winner) == ("last", None)
    previous = panel.groupby("firm")["junk"].shift().to_numpy()[-40:]
    assert np.array_equal(comparison.predictions["last"].to_numpy()[-40:] > 0.5, previous)


def test_recognising_a_firm_is_not_skill():
    panel, rng = make_panel()
    panel["y"] = np.tile(rng.standard_normal(40), 24) + rng.standard_normal(len(panel))
    comparison = fm.compare_models(fm.table_task(panel, "y"), ["knn"])
    loss = comparison.leaderboard["test_loss"]
    assert loss["entity_mean"] < loss["knn"] < min(loss["mean"], loss["last"])
    assert comparison.winner is None


def test_same_date_predictors_are_delayed_unless_said_to_precede():
    table = make_series()
    task = fm.table_task(table, "y")
    assert np.array_equal(task.features["x"], table["x"][:-1])
    assert any("may not precede" in note for note in task.notes)
    assert fm.compare_models(task, ["ols"]).winner is None
    assert fm.compare_models(fm.table_task(table, "y", publication_lag=0), ["ols"]).winner == "ols"


@pytest.mark.parametrize(
    ("name", "expected_lag"),
    [("next_return", 0), ("fwdRet", 0), ("forward_rate", 1), ("default_spread", 1)],
)
def test_a_target_named_as_later_is_not_delayed(name, expected_lag):
    table = make_series().rename(columns={"y": name})
    assert fm.table_task(table, name).publication_lag == expected_lag


@pytest.mark.parametrize("day_count", [50, 1000, 100_000, None])
def test_loans_keep_their_own_predictors(day_count):
    rng = np.random.default_rng(0)
    days = np.arange(300) if day_count is None else rng.integers(day_count, size=300)
    table = pd.DataFrame(
        {
            "issued": pd.Timestamp("1900-01-01") + pd.to_timedelta(days, "D"),
            "income": rng.lognormal(size=300),
            "score": rng.uniform(300, 850, 300),
        }
    )
    task = fm.table_task(table.assign(bad=table["score"] < rng.uniform(0, 900, 300)), "bad")
    assert (task.publication_lag, len(task.target)) == (0, 300)


@pytest.mark.parametrize("overlap", [2, 3, 12, 36])
def test_overlapping_sums_are_detected_and_purged(overlap):
    table = make_series(600)
    table["y"] = table["y"].rolling(overlap).sum().shift(-overlap)
    task = fm.table_task(table, "y")
    assert task.horizon == overlap
    assert fm.compare_models(task, ["ols"]).best_baseline == "mean"


def test_persistence_seasons_and_trends_are_not_overlap():
    rng, period = np.random.default_rng(0), np.arange(500)
    series = [lfilter([1], [1, -phi], rng.standard_normal(500)) for phi in (0, 0.5, 0.9, 1) * 10]
    series += [np.sin(period * np.pi / 6) + rng.normal(0, 0.05, 500), period * 0.1]
    assert {detect_overlap(values, period, None) for values in series} == {1}

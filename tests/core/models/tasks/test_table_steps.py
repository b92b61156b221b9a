"""How ``table_task`` treats the columns that ``transform_table`` made."""

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.models.preprocessing.preprocessor import fit_preprocessor

LEAD = {"step": "lead", "columns": ["y"], "periods": 6, "name": "later"}
PEER = {"step": "peer", "column": "price", "group": "product", "name": "relative"}
UNLABELLED = {"step": "unlabelled", "column": "status", "values": ["unknown"]}


def make_series():
    values = np.random.default_rng(0).normal(size=(150, 3))
    table = pd.DataFrame(values, columns=["x", "z", "y"])
    return table.assign(date=pd.date_range("2000-01-31", periods=150, freq="ME"))


def make_sales():
    rng = np.random.default_rng(0)
    product, markup = rng.integers(8, size=400), rng.lognormal(0, 0.3, 400)
    status = np.where(markup * rng.lognormal(0, 0.2, 400) > 1.3, "fraud", "ok")
    table = pd.DataFrame({"product": [f"p{code}" for code in product], "status": status})
    table.loc[::4, "status"] = "unknown"
    return table.assign(price=markup * 2.0**product)


def test_a_lead_and_its_descendants_are_never_predictors():
    derived = {"step": "difference", "column": "later", "other": "x", "name": "excess"}
    table = fm.transform_table(make_series(), [LEAD, derived])
    assert list(fm.table_task(table, "z").features) == ["x", "y"]
    assert list(fm.table_task(table, "z", columns=["x", "later"]).features) == ["x"]
    assert list(fm.table_task(table, "excess").features) == ["x", "z", "y"]


@pytest.mark.parametrize("has_dates", [True, False])
@pytest.mark.parametrize("horizon", [None, 1])
def test_a_leads_horizon_purges_the_folds(has_dates, horizon):
    raw = make_series() if has_dates else make_series().drop(columns="date")
    task = fm.table_task(fm.transform_table(raw, [LEAD]), "later", horizon=horizon)
    np.testing.assert_array_equal(task.features["x"], raw["x"][:-6])
    assert {fold.test.min() - fold.train.max() for fold in task.folds} == {6}
    assert task.unlabeled_rows["x"].tolist() == raw["x"].tail(6).tolist()


def test_a_lagged_column_is_not_delayed_again():
    raw = make_series()
    table = fm.transform_table(raw, [{"step": "lag", "columns": ["x"], "name": "old"}])
    features = fm.table_task(table, "y", columns=["old", "z"]).features
    np.testing.assert_array_equal(features, raw[["x", "z"]][:-1])
    assert fm.table_task(table, "y", columns=["old"]).publication_lag == 0


def test_a_column_computed_from_the_target_is_left_out():
    step = {"step": "product", "column": "y", "other": "x", "name": "leak"}
    table = fm.transform_table(make_series().drop(columns="date"), [step])
    assert list(fm.table_task(table, "y").features) == ["x", "z"]


def test_unlabelled_rows_are_scored_but_are_no_class():
    task = fm.table_task(fm.transform_table(make_sales(), [UNLABELLED, PEER]), "status")
    assert (task.classes, len(task.target)) == (("ok", "fraud"), 300)
    scores = fm.predict_rows(fm.train_model(task, "logistic"), task.unlabeled_rows)
    assert scores["P(fraud)"].dropna().index.tolist() == list(range(1, 400, 4))


def test_peer_medians_ignore_the_test_rows():
    raw = make_sales().query("status != 'unknown'").reset_index(drop=True)
    task = fm.table_task(fm.transform_table(raw, [PEER]), "status", entity=False)
    fold = task.folds[0]
    medians = raw.iloc[fold.train].groupby("product")["price"].median()
    expected = raw["price"] / raw["product"].map(medians)
    preprocessor = fit_preprocessor(task, fold.train)[0]
    features = preprocessor.select_features(task, np.arange(len(raw)))
    np.testing.assert_allclose(features["relative"], expected)
    trained = fm.train_model(task, "logistic", on="last_fold")
    test = task.folds[-1].test
    np.testing.assert_allclose(
        fm.fit_model(task, "logistic").predictions[-len(test) :], trained.predict_rows(test)
    )


def test_raw_rows_get_their_derived_columns():
    raw = make_sales()
    task = fm.table_task(fm.transform_table(raw, [UNLABELLED, PEER]), "status")
    median = raw.loc[raw["product"] == "p3", "price"].median()
    features = task.extract_features(pd.DataFrame({"Product": ["p3"], "price": [2 * median]}))
    assert features["relative"].tolist() == pytest.approx([2])


def test_quantile_bins_ignore_the_test_rows():
    raw = make_series().drop(columns="date")
    step = {"step": "quantiles", "column": "x", "count": 4, "name": "bin"}
    task = fm.table_task(fm.transform_table(raw, [step]), "y")
    train = task.folds[0].train
    features = fit_preprocessor(task, train)[0].select_features(task, train)
    assert features["bin"].cat.codes.tolist() == pd.qcut(raw["x"][train], 4, labels=False).tolist()
    new_features = task.extract_features(pd.DataFrame({"x": [-99, 99], "z": 0}))
    assert new_features["bin"].tolist() == ["Q1", "Q4"]


def test_a_missing_value_code_is_missing_in_new_rows():
    raw = make_series().drop(columns="date")
    raw.loc[::10, "x"] = -999
    table = fm.transform_table(raw, [{"step": "missing", "column": "x", "values": [-999]}])
    trained = fm.train_model(fm.table_task(table, "y"), "ols")
    scores = fm.predict_rows(trained, pd.DataFrame({"x": [-999, None], "z": 0}))
    assert scores["imputed"].tolist() == ["x", "x"]
    assert scores["prediction"][0] == pytest.approx(scores["prediction"][1])


def test_numeric_new_rows_skip_the_edits_of_a_text_column():
    raw = make_series().drop(columns="date").astype({"x": "str"})
    raw.loc[::10, "x"] = "refused"
    steps = [
        {"step": "missing", "column": "x", "values": ["refused"]},
        {"step": "retype", "column": "x", "to": "number"},
        {"step": "product", "column": "x", "other": "z", "name": "xz"},
    ]
    task = fm.table_task(fm.transform_table(raw, steps), "y")
    assert task.extract_features(pd.DataFrame({"x": [2.0], "z": 3.0}))["xz"].tolist() == [6]


def test_derived_columns_match_categories_in_any_case():
    indicator = {"step": "indicator", "column": "product", "values": ["p3"], "name": "is_p3"}
    table = fm.transform_table(make_sales(), [UNLABELLED, PEER, indicator])
    task = fm.table_task(table, "status", columns=["relative", "is_p3"], entity=False)
    features = task.extract_features(pd.DataFrame({"product": ["p3", "P3"], "price": 8.0}))
    assert features["is_p3"].tolist() == [1, 1]
    assert features["relative"][1] == features["relative"][0]


def make_rolling_sums():
    rng = np.random.default_rng(0)
    sums = pd.Series(rng.normal(size=411)).rolling(12).sum().dropna().to_numpy()
    dates = pd.date_range("1980-01-31", periods=400, freq="ME")
    return pd.DataFrame({"date": dates, "y": sums, "x": rng.normal(size=400)})


def test_the_last_value_baseline_of_a_lead_is_its_current_source():
    table = fm.transform_table(make_rolling_sums(), [LEAD | {"periods": 1}])
    task = fm.table_task(table, "later")
    assert task.horizon == 12
    np.testing.assert_array_equal(task.fixed_baselines["last"][1:], task.features["y"][1:])


@pytest.mark.parametrize("options", [{"horizon": 12}, {"publication_lag": 0}])
def test_a_lag_that_overlaps_the_target_is_left_out(options):
    steps = [{"step": "lag", "columns": ["y"], "periods": periods} for periods in (1, 12)]
    task = fm.table_task(fm.transform_table(make_rolling_sums(), steps), "y", **options)
    assert list(task.features) == ["x", "y (lag 12)"]


def test_lags_shorter_than_a_rolling_sum_are_delayed():
    table = fm.transform_table(make_rolling_sums(), [{"step": "lag", "columns": ["x"]}])
    assert fm.table_task(table, "y", columns=["x (lag 1)"]).publication_lag == 12


def test_an_undated_table_with_lags_is_split_in_row_order():
    raw = make_series().drop(columns="date")
    table = fm.transform_table(raw, [{"step": "lag", "columns": ["x"]}])
    assert all(fold.train.max() < fold.test.min() for fold in fm.table_task(table, "y").folds)
    assert fm.table_task(table, "y", date=False).dates is None


def test_a_lead_of_descending_dates_needs_its_date_column():
    table = fm.transform_table(make_series()[::-1], [LEAD, {"step": "drop", "columns": ["date"]}])
    with pytest.raises(fm.InputError, match="Keep the date column"):
        fm.table_task(table, "later")


def test_new_rows_get_lags_and_dated_comparisons_from_the_tables_history():
    rng = np.random.default_rng(0)
    keys = [pd.date_range("2000-01-31", periods=30, freq="ME"), [f"firm {n}" for n in range(8)]]
    raw = pd.MultiIndex.from_product(keys, names=["date", "firm"]).to_frame(index=False)
    raw = raw.assign(sector=["a", "b"] * 120, x=rng.normal(size=240), y=rng.normal(size=240))
    steps = [
        {"step": "lag", "columns": ["x"], "name": "earlier"},
        {"step": "difference", "column": "x", "other": "earlier", "name": "rise"},
        {"step": "peer", "column": "rise", "group": "sector", "name": "relative"},
    ]
    columns = ["earlier", "rise", "relative"]
    task = fm.table_task(fm.transform_table(raw[:-16], steps), "y", columns=columns)
    rows = raw[-16:].drop(columns="y").astype({"date": str}).iloc[::-1]
    expected = fm.transform_table(raw, steps)[columns][-16:].iloc[::-1]
    np.testing.assert_allclose(task.extract_features(rows), expected, rtol=1e-6)
    for key in ("date", "firm"):
        with pytest.raises(fm.InputError, match="lack earlier"):
            task.extract_features(rows.drop(columns=key))

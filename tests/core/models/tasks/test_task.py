import pickle

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.models.tasks import volatility_inputs
from tests.helpers import make_alternative_futures, make_independent_market, make_ragged_market


def make_loans(size=400, seed=0):
    rng = np.random.default_rng(seed)
    score = rng.normal(size=size)
    amount = np.exp(score + 0.3 * rng.normal(size=size))
    region = rng.choice([1, 2, 3], size)
    return pd.DataFrame({"score": score, "region": region, "amount": amount})


def make_panel(n_dates=80, seed=0):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2000-01-31", periods=n_dates, freq="ME").strftime("%Y-%m-%d")
    level = rng.normal(size=(n_dates, 3)).cumsum(axis=0) + np.array([0, 100, 200])
    columns = {"when": dates.repeat(3), "firm": ["A", "B", "C"] * n_dates, "level": level.ravel()}
    return pd.DataFrame(columns | {"x": rng.normal(size=3 * n_dates)})


def assert_same_past(whole, other, rows):
    pd.testing.assert_frame_equal(whole.features.iloc[:rows], other.features.iloc[:rows])
    pairs = [(a, b) for a, b in zip(whole.folds, other.folds, strict=False) if a.test[0] < rows]
    assert len(pairs) > 1
    for a, b in pairs:
        assert np.array_equal(a.train, b.train)
        assert np.array_equal(a.test[a.test < rows], b.test[b.test < rows])


@pytest.mark.parametrize("window", ["expanding", "rolling"])
def test_later_rows_change_no_earlier_feature_or_fold(window):
    market = make_ragged_market()
    macro = pd.DataFrame(
        {"rate": np.arange(200.0) ** 2}, market.dates[:1].append(market.dates[4::3])[:200]
    )
    options = {"clusters": 2, "factors": 2, "macro": macro, "window": window, "train_periods": 100}
    options["features"] = ["rank:log_return_5", "beta_63", "volatility_21"]
    whole = fm.forecast_task(market, "volatility", 5, **options)
    rows = int((whole.period < 480).sum())
    for future in make_alternative_futures(market, 500):
        other = fm.forecast_task(future, "volatility", 5, **options)
        assert_same_past(whole, other, rows)
        for name in ("ewma_0.97", "har_long"):
            assert np.array_equal(whole.auxiliary[name][:rows], other.auxiliary[name][:rows])


def test_folds_are_purged_and_exclude_the_final_period():
    market = make_independent_market(3, 900, 0)
    task = fm.forecast_task(
        market,
        horizon=3,
        window="rolling",
        train_periods=100,
        refit_every=150,
        final=market.dates[800],
    )
    for fold in (*task.folds, task.final):
        train, start = task.period[fold.train], task.period[fold.test[0]]
        assert (train.min(), train.max()) == (start - 103, start - 4)
        assert len(fold.test) % 3 == 0
    assert task.period[task.test_indices].max() + 3 == 799
    assert task.period[task.final.test[0]] == 800
    assert fm.fold_table(task)["purged_rows"].tolist() == [9] * 5
    with pytest.raises(fm.InputError, match="hold-out"):
        fm.forecast_task(market, final="1900-01-01")


def test_one_asset_is_ranked_in_the_whole_market_and_forecast_from_the_last_date():
    market = make_independent_market(4, 400, 1)
    asset = market.assets[2]
    task = fm.forecast_task(market, horizon=2, assets=asset, features=["rank:log_return_1"])
    logs = np.log(market.frame[asset])
    assert np.allclose(task.target, (logs.shift(-2) - logs)[task.dates])
    assert task.features.iloc[:, 0].nunique() == 4
    assert task.latest_features.index.tolist() == [(market.dates[-1], asset)]


def test_auxiliary_inputs_follow_their_formulas_and_garch_is_lazy(monkeypatch):
    market = make_independent_market(1, 500, 2)
    monkeypatch.setattr(volatility_inputs, "compute_garch_volatility", None)
    task = pickle.loads(pickle.dumps(fm.forecast_task(market, "volatility", 5)))
    assert "garch" in task.auxiliary
    week = np.log(market.frame).diff().to_numpy()[-5:]
    expected = np.sqrt(market.periods_per_year * (week**2).mean())
    assert task.latest_auxiliary["har_medium"] == pytest.approx([expected], rel=1e-5)
    monkeypatch.undo()
    assert (task.auxiliary["garch"] > 0).all()
    assert (task.auxiliary["garch"] != task.auxiliary["ewma"]).any()


def test_cluster_labels_and_factor_signs_are_stable_across_refits():
    rng = np.random.default_rng(0)
    common = rng.normal(size=(600, 1)) + rng.normal(size=(600, 2))
    returns = 0.01 * (common.repeat([4, 3], axis=1) + 0.3 * rng.normal(size=(600, 7)))
    market = fm.Market(pd.DataFrame(returns, pd.bdate_range("2020", periods=600)), "returns")
    features = fm.forecast_task(market, clusters=2, factors=2).features
    assert (features["cluster"].groupby("asset").nunique() == 1).all()
    assert features["cluster"].nunique() == 2
    assert (features["factor_1_loading"] > 0.5).all()
    assert (np.sign(features["factor_2_loading"]).groupby("asset").nunique() == 1).all()


def test_a_macro_figure_arrives_after_its_lag():
    market = make_independent_market(1, 600, 0)
    stamps = pd.date_range(market.dates[0], market.dates[-1], freq="ME")
    macro = pd.DataFrame({"month": stamps, "day": (stamps - stamps[0]).days})
    task = fm.forecast_task(market, macro=macro, publication_lag=45, macro_as="levels")
    age = (task.dates - stamps[0]).days - task.features["macro:day"].to_numpy()
    assert age.min() == 45
    assert age.max() < 45 + 31
    assert any("revised" in note for note in task.notes)


def test_copies_and_identifiers_are_dropped_but_strong_predictors_are_not():
    table = make_loans()
    amount = table["amount"]
    table = table.assign(id=range(400), cents=-100 * amount, log=np.log(amount))
    task = fm.table_task(table.assign(band=pd.qcut(amount, 12).astype(str)), "amount")
    assert list(task.features) == ["score", "region"]
    assert "Left out cents, log and band: nearly a copy of the target." in task.notes
    assert list(fm.table_task(table, "amount", columns=["log"]).features) == ["log"]

    bad = amount > 2
    table = make_loans().assign(bad=bad, word=np.where(bad, "lost", "paid"), owed=amount.where(bad))
    assert list(fm.table_task(table, "bad").features) == ["score", "region"]


@pytest.mark.parametrize(("split", "times"), [("kfold", 1), ("repeated", 3), ("holdout", 0.25)])
def test_undated_splits_are_stratified(split, times):
    task = fm.table_task(make_loans(), "region", problem="classification", split=split)
    assert task.classes == ("1", "2", "3")
    assert len(task.test_indices) == 400 * times
    for fold in task.folds:
        assert sorted([*fold.train, *fold.test]) == list(range(400))
        expected = np.bincount(task.target) * len(fold.test) / 400
        assert np.abs(np.bincount(task.target.iloc[fold.test]) - expected).max() <= 1


def test_a_panel_has_each_firms_last_known_outcome_and_lagged_predictors():
    table = make_panel()
    task = fm.table_task(
        table.sample(frac=1, random_state=0), "level", horizon=3, publication_lag=2
    )
    ordered = table.set_index("level").loc[task.target]
    by_firm = table.groupby("firm")
    expected = table.assign(x=by_firm["x"].shift(2), last=by_firm["level"].shift(3))
    expected = expected.set_index("level").loc[ordered.index]
    assert list(task.features) == ["x"]
    assert np.array_equal(task.features["x"], expected["x"])
    assert np.array_equal(
        task.fixed_baselines["last"][task.test_indices], expected["last"].iloc[task.test_indices]
    )
    assert all(task.period[f.train].max() + 3 == task.period[f.test].min() for f in task.folds)


def test_later_rows_of_a_table_change_no_earlier_choice():
    table = make_panel().assign(late=np.arange(240) // 200, trend=lambda t: t["level"] + t["x"])
    table["state"] = np.where(np.arange(240) % 4 == 0, "calm", "wild")
    altered = table.copy()
    altered.loc[150:, ["state", "late"]] = "calm", 0
    for target in ("level", "state"):
        whole = fm.table_task(table, target)
        for future in (table.iloc[:150], altered):
            other = fm.table_task(future, target)
            assert_same_past(whole, other, 147)  # the first date has no earlier predictors
            assert other.classes == whole.classes
    assert "trend" in fm.table_task(table, "level").features


def test_new_rows_take_the_form_of_the_features():
    table = make_loans()
    task = fm.table_task(table, "amount")
    pd.testing.assert_frame_equal(task.extract_features(table), task.features)
    new = task.extract_features(pd.DataFrame({"region": ["2", "9", None], "score": [1, 2, 3]}))
    assert new["region"].cat.codes.tolist() == [1, 3, -1]
    with pytest.raises(fm.InputError, match="lack region"):
        task.extract_features(table[["score"]])
    with pytest.raises(fm.InputError, match="has no dates"):
        fm.table_task(table, "amount", horizon=5)

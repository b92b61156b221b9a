from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import finml_core as fm
from finml_core.models.fit import fit_models
from finml_core.models.preprocessing.preprocessor import fit_preprocessor
from finml_core.models.preprocessing.rebalance import rebalance_classes, rebalance_dataset
from tests.core.models.helpers import make_rare_event_task, make_table

ALL_TRANSFORMS = {
    "winsorise": 2,
    "logs": True,
    "ratios": True,
    "interactions": True,
    "mark_gaps": True,
}


def test_predictions_match_a_scikit_learn_pipeline():
    task = fm.table_task(make_table().drop(columns="kind"), "y").prepared(pca=1)
    steps = SimpleImputer(strategy="median"), StandardScaler(), PCA(1), LinearRegression()
    splits = [(fold.train, fold.test) for fold in task.folds]
    expected = cross_val_predict(make_pipeline(*steps), task.features, task.target, cv=splits)
    assert fm.fit_model(task, "ols").predictions == pytest.approx(expected[task.test_indices])


@pytest.mark.parametrize(
    "options",
    [
        {},
        ALL_TRANSFORMS,
        {"bins": 4, "select": 3},
        {"pca": 2, "scale": "robust", "encode": "ordinal"},
        {"impute": "mean", "scale": "range"},
    ],
)
def test_preprocessor_ignores_rows_outside_training(task, options):
    train = np.arange(200)
    features, target = task.features.copy(), task.target.copy()
    features.iloc[200:, :2] *= -50
    target.iloc[200:] = 99
    preprocessor, rows = fit_preprocessor(task.prepared(**options), train)
    _, other = fit_preprocessor(
        replace(task, features=features, target=target).prepared(**options), train
    )
    assert np.array_equal(rows.x, other.x)
    assert preprocessor.transform(task.features.iloc[train], {}).x == pytest.approx(rows.x)
    assert np.isfinite(preprocessor.transform(features, {}).x).all()


def test_columns_match_their_names(task):
    preprocessor, rows = fit_preprocessor(
        task.prepared(logs=True, ratios=True, interactions=True), np.arange(300)
    )
    raw = pd.DataFrame(
        rows.x * preprocessor.scales + preprocessor.centers, columns=preprocessor.names
    )
    a, b = task.features.a, task.features.b.fillna(task.features.b.median())
    kind = task.features.kind
    expected = {
        "a": a,
        "log(b)": np.log(b),
        "kind = z": kind == "z",
        "kind = x": kind == "x",
        "a × b": a * b,
        "a / b": a / b,
    }
    pd.testing.assert_frame_equal(raw, pd.DataFrame(expected).astype(float))
    assert preprocessor.sources == ("a", "b", "kind", "kind", "a", "a")


def test_rare_and_unseen_categories_are_pooled(task):
    features = task.features.assign(kind=["p", "q", *task.features.kind[2:]])
    preprocessor, rows = fit_preprocessor(replace(task, features=features), np.arange(300))
    other = preprocessor.names.index("kind = (other)")
    assert np.flatnonzero(rows.x[:, other]).tolist() == [0, 1]
    assert preprocessor.transform(features[:1].assign(kind="new"), {}).x[0, other] == 1


def test_lags_are_the_same_assets_earlier_rows(market_task):
    trained = fm.train_model(market_task.prepared(lags=2, date_parts=True, scale="none"), "tree")
    name = market_task.features.columns[0]
    index = trained.preprocessor.names.index(f"{name} (lag 2)")
    expected = market_task.features[name].groupby(level=1).shift(10).to_numpy()
    assert trained.rows.x[30:, index] == pytest.approx(expected[30:])
    assert np.array_equal(
        trained.preprocessor.transform(market_task.features[-9:], {}).x, trained.rows.x[-9:]
    )
    latest = trained.preprocessor.transform(market_task.latest_features, {}).x[
        :, trained.preprocessor.names.index(f"{name} (lag 1)")
    ]
    assert latest == pytest.approx(market_task.features[name].to_numpy()[-3:])


@pytest.mark.parametrize("method", ["weights", "downsample", "smote"])
def test_rebalancing_equalizes_the_classes_but_probabilities_keep_the_base_rate(method):
    task = make_rare_event_task()
    balanced = rebalance_classes(task.features[["a"]].to_numpy(), task.target.to_numpy(), method)
    assert np.average(balanced.y, weights=balanced.weights) == pytest.approx(0.5)
    for fit in fit_models(task.prepared(balance=method), ["logistic", "lda"]):
        assert fit.predictions[:, 1].mean() == pytest.approx(task.target.mean(), abs=0.02)


@pytest.mark.parametrize("dated", [False, True])
def test_synthetic_rows_share_a_split_with_their_parents(dated):
    _, rows = fit_preprocessor(make_rare_event_task(400, dated=dated), np.arange(400))
    # With an identity matrix as x, a synthetic row's nonzero columns identify its parents.
    balanced = rebalance_dataset(replace(rows, x=np.eye(400)), "smote")
    assert len(balanced) > 600 and len(balanced.make_inner_splits()) == 3
    for split in (
        *balanced.make_inner_splits(),
        *balanced.make_inner_splits(1),
        *balanced.take(np.arange(500)).make_inner_splits(2),
    ):
        assert not (balanced.x[split.train].any(axis=0) & balanced.x[split.test].any(axis=0)).any()
        if dated:
            assert balanced.known_at[split.train].max() < balanced.period[split.test].min()
            assert (np.diff(balanced.period) >= 0).all()

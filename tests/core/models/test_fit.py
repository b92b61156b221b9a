import gc
import pickle
import threading
import warnings
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import finml_core as fm
from finml_core.methods import NumberParameter
from finml_core.models import training
from finml_core.models.dataset import FittedEstimator
from finml_core.models.estimators import MODELS
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.fit import fit_models
from finml_core.models.preprocessing.preprocessor import fit_preprocessor
from finml_core.progress import watch
from finml_core.stats.splits import Fold
from tests.core.models.helpers import make_rare_event_task, make_table


@pytest.fixture
def register_model(monkeypatch):
    def register_spec(function, **fields):
        monkeypatch.setitem(MODELS._specs, "toy", ModelSpec("toy", "Toy", function, "", **fields))
        monkeypatch.setitem(MODELS.choice.options, "toy", "Toy")

    return register_spec


def fit_constant(rows, level=0.0, other=0.0):
    return FittedEstimator(DummyRegressor(strategy="constant", constant=level).fit(rows.x, rows.y))


def test_folds_are_preprocessed_once_and_freed_with_the_task(monkeypatch):
    references = []

    def record_call(task, train):
        preprocessor, rows = fit_preprocessor(task, train)
        references.append(weakref.ref(rows))
        return preprocessor, rows

    monkeypatch.setattr(training, "fit_preprocessor", record_call)
    task = fm.table_task(make_table(), "y")
    fit_models(task, ["ols", "ridge"])
    fm.fit_model(task, "ols")
    assert len(references) == 5
    task.fold_cache.clear()
    assert task.fold_cache.nbytes == 0
    fm.fit_model(task, "ols")
    assert len(references) == 10
    del task
    gc.collect()
    assert not any(rows() for rows in references)


def test_a_trainer_can_be_pickled_without_its_cache(market_task):
    task, train = market_task.prepared(lags=1), market_task.folds[0].train
    trainer = training.Trainer(task, MODELS["logistic"], task.fold_cache)
    expected = trainer.preprocess_training_rows(train).balanced.x
    actual = pickle.loads(pickle.dumps(trainer)).preprocess_training_rows(train).balanced.x
    assert np.array_equal(actual, expected)
    assert pickle.loads(pickle.dumps(task)).fold_cache.nbytes == 0 < task.fold_cache.nbytes


def test_a_failure_is_reported_and_other_models_finish(task, register_model):
    register_model(lambda rows: 1 / 0)
    toy, ols = fit_models(task, ["toy", "ols"])
    assert "division by zero" in toy.failure and len(ols.predictions) == 300
    register_model(
        lambda rows: FittedEstimator(None, predict_function=lambda new: np.full(len(new), np.nan))
    )
    assert "undefined" in fm.fit_model(task, "toy").failure
    register_model(fit_constant, package="no_such_package")
    assert "pip install" in fm.fit_model(task, "toy").failure


@pytest.mark.parametrize(
    "call",
    [
        lambda task: fm.fit_model(task, "nonsense"),
        lambda task: fm.fit_model(task, "lda"),
        lambda task: fm.fit_model(task, "ols", depth=3),
        lambda task: fm.fit_model(task, "ols", search="all"),
        lambda task: task.prepared(bins=-1),
        lambda task: fm.fit_model(task.prepared(lags=1), "ols"),
        lambda task: fm.train_model(task, "ols", on="final"),
    ],
)
def test_invalid_requests_raise_input_error(task, call):
    with pytest.raises(fm.InputError):
        call(task)


def test_warnings_are_suppressed_and_subsampling_is_noted(task, register_model, recwarn):
    def fit_with_warning(rows):
        warnings.warn("no convergence", stacklevel=1)
        return replace(fit_constant(rows), fitted_params={"rows": len(rows)})

    register_model(fit_with_warning, max_rows=50)
    fit = fm.fit_model(task, "toy")
    assert fit.fitted_params == ({"rows": 50},) * 5 and "random 50" in fit.notes[0]
    assert not recwarn


def test_a_fold_with_one_class_gives_its_base_rate():
    task = make_rare_event_task(300)
    fold = Fold(np.flatnonzero(task.target == 0)[:49], np.arange(290, 300))
    fit = fm.fit_model(replace(task, folds=(fold,)).prepared(balance="smote"), "logistic")
    assert fit.predictions[:, 1] == pytest.approx(0.5 / 50)


def test_search_finds_the_best_candidate_and_leaves_fixed_parameters(register_model):
    params = NumberParameter("level", "", 0, -9, 9), NumberParameter("other", "", 0, -9, 9)
    register_model(fit_constant, params=params, grid={"level": [0, 3, 6], "other": [1, 2, 3]})
    frame = make_table()
    task = fm.table_task(frame.assign(y=frame.y + 3), "y")
    fit = fm.fit_model(task, "toy", search="grid", other=5)
    assert (fit.predictions == 3).all() and fit.options == {"other": 5, "search": "grid"}
    assert list(fit.trials) == ["fold", "level", "loss"] and len(fit.trials) == 15
    assert len(fm.fit_model(task, "toy", search="random").trials) == 30
    assert fm.train_model(task, "toy", search="grid", other=5).settings == {"level": 3, "other": 5}


def test_search_on_dated_rows_ignores_later_outcomes():
    task = fm.table_task(make_table(dated=True), "y")
    first = task.folds[0]
    is_earlier = np.arange(len(task.target)) < first.test[0]
    altered = replace(task, target=task.target.where(is_earlier, 50.0))
    one, other = (
        fm.fit_model(replace(variant, folds=(first,)), "knn", search="random")
        for variant in (task, altered)
    )
    pd.testing.assert_frame_equal(one.trials, other.trials)


def test_a_watcher_cancels_pending_fits(task, register_model, recwarn):
    started, release = [], threading.Event()

    def fit_blocking(rows):
        started.append(1)
        release.wait(5)
        return fit_constant(rows)

    def raise_interrupt(share):
        raise KeyboardInterrupt

    register_model(fit_blocking)
    with watch(raise_interrupt), pytest.raises(KeyboardInterrupt):
        fm.fit_model(replace(task, folds=task.folds * 100), "toy")
    release.set()
    assert len(started) < 500 and not recwarn

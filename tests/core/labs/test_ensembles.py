from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from finml_core.errors import InputError
from finml_core.labs.ensembles import race_ensembles


@cache
def fit_noisy_ensembles(seed):
    return race_ensembles(25, seed=seed)


@pytest.mark.parametrize(
    ("method", "round_number", "model"),
    [
        ("tree", 1, DecisionTreeClassifier(max_leaf_nodes=2, random_state=0)),
        ("tree", 17, DecisionTreeClassifier(max_leaf_nodes=18, random_state=0)),
        ("bagging", 7, RandomForestClassifier(7, max_features=2, random_state=0)),
        ("forest", 7, RandomForestClassifier(7, max_features=1, random_state=0)),
    ],
)
def test_a_round_equals_a_model_fitted_to_that_size(method, round_number, model):
    curves = fit_noisy_ensembles(0)
    train, test = curves.plane.train, curves.plane.test
    model.fit(train.x, train.y)
    comparison = curves.standing(method, round_number)
    assert comparison.training_error == pytest.approx(1 - model.score(train.x, train.y))
    assert comparison.test_error == pytest.approx(1 - model.score(test.x, test.y))
    grid_predictions = curves.score[method][round_number - 1].ravel() > 0
    assert (grid_predictions == model.predict(curves.plane.grid.x)).all()


def test_true_boundary_error_equals_the_flip_probability():
    curves = fit_noisy_ensembles(0)
    points = curves.plane.points.to_numpy()
    first, second = (curves.plane.test.x * points.std(axis=0) + points.mean(axis=0)).T
    above = second > np.interp(first, curves.truth.index, curves.truth)
    assert (above != curves.plane.test.y).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_averaging_converges_while_a_tree_and_boosting_overfit(seed):
    errors = fit_noisy_ensembles(seed).test_error
    best, last = errors.min(), errors.loc[100]
    for method in ("bagging", "forest"):
        assert last[method] < min(last["tree"] - 0.02, best[method] + 0.015)
    for method in ("tree", "boosting"):
        assert errors[method].idxmin() < 30
        assert last[method] > best[method] + 0.03


def test_round_out_of_range_raises():
    with pytest.raises(InputError, match="from 1 to 100"):
        fit_noisy_ensembles(0).standing("forest", 101)

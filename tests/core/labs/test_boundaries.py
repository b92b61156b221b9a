import numpy as np
import pytest
from scipy.stats import norm
from sklearn.neighbors import KNeighborsClassifier

from finml_core.errors import InputError
from finml_core.labs.boundaries import customer_x_vote, decision_boundary, two_feature_data
from finml_core.labs.plane import compute_mcnemar_p_value


def test_customer_x_has_the_lectures_distances():
    distances = customer_x_vote().customers["Distance"].sort_index()
    assert distances.round(4).tolist() == [0.4347, 0.1726, 0.2010, 0.4482, 0.3090]


def test_customer_x_wins_three_to_two_and_ties_with_two_voters():
    votes = [customer_x_vote(k) for k in range(1, 6)]
    assert [(v.yes, v.no) for v in votes] == [(1, 0), (1, 1), (2, 1), (3, 1), (3, 2)]


def test_neighbors_match_scikit_learn_on_the_grid():
    plane = two_feature_data()
    model = KNeighborsClassifier(15).fit(plane.train.x, plane.train.y)
    grid_points = np.array([(x, y) for y in plane.grid_y for x in plane.grid_x])
    scaled = (grid_points - plane.points.to_numpy().mean(axis=0)) / plane.points.to_numpy().std(
        axis=0
    )
    boundary = decision_boundary(plane)
    assert ((boundary.score > 0).ravel() == model.predict(scaled)).all()
    assert boundary.accuracy["test"] == pytest.approx(model.score(plane.test.x, plane.test.y))


def test_a_line_nears_the_bayes_rate_on_two_clouds():
    boundary = decision_boundary(two_feature_data("clouds"), "lda")
    assert boundary.accuracy["test"] == pytest.approx(norm.cdf(2**0.5), abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_one_neighbour_memorizes(seed):
    plane = two_feature_data(seed=seed)
    one, many = (decision_boundary(plane, setting=k).accuracy for k in (1, 15))
    assert one["training"] == 1
    assert one["test"] < many["test"]


@pytest.mark.parametrize("seed", range(3))
def test_rings_need_a_kernel_and_higher_cost_gives_fewer_support_vectors(seed):
    plane = two_feature_data("rings", seed=seed)
    low_cost, high_cost = (decision_boundary(plane, "svm_radial", setting=c) for c in (0.1, 10))
    assert (
        decision_boundary(plane, "svm_linear").accuracy["test"] < 0.7 < high_cost.accuracy["test"]
    )
    assert len(high_cost.support_indices) < len(low_cost.support_indices)


def test_199_neighbors_predict_the_majority_class():
    plane = two_feature_data("credit")
    assert plane.train.y.sum() + plane.test.y.sum() == 300
    boundary = decision_boundary(plane, setting=199)
    assert boundary.accuracy["test"] == pytest.approx(1 - plane.test.y.mean())
    assert boundary.p_value == 1


def test_the_paired_test_counts_only_disagreements():
    # 17 discordant rows: the binomial coefficients C(17, 0) to C(17, 4) sum to 3,214.
    errors, baseline_errors = np.repeat(
        [[True, False, True], [False, True, True]], [4, 13, 30], axis=1
    )
    assert compute_mcnemar_p_value(errors, baseline_errors) == pytest.approx(2 * 3214 / 2**17)
    assert compute_mcnemar_p_value(errors, errors) == 1


def test_setting_for_a_model_without_a_hyperparameter_raises():
    with pytest.raises(InputError, match="no setting"):
        decision_boundary(two_feature_data(), "lda", setting=3)

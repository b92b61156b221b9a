import numpy as np
import pytest

from finml_core.errors import InputError
from finml_core.labs.shrinkage import race_components, race_penalties


@pytest.fixture(scope="module", params=[(dense, seed) for dense in (0, 1) for seed in (0, 1, 2)])
def penalty_case(request):
    dense, seed = request.param
    return dense, race_penalties(dense=bool(dense), samples=3, seed=seed)


def test_the_penalty_that_suits_the_truth_wins(penalty_case):
    dense, comparison = penalty_case
    winner, loser = ("ridge", "lasso") if dense else ("lasso", "ridge")
    assert comparison.median_scores[winner][80] > comparison.median_scores[loser][80]
    assert comparison.count_wins(80, winner, loser) in {(2, 3), (3, 3)}


def test_least_squares_is_worst_with_as_many_features_as_rows(penalty_case):
    medians = penalty_case[1].median_scores
    assert medians["ols"].idxmin() == 50
    assert medians["ols"][50] < -1 < 0 < medians.loc[50].drop("ols").min()


def test_exact_scores_match_fresh_rows(penalty_case):
    comparison = penalty_case[1]
    slopes, rng = comparison.slopes[20], np.random.default_rng(0)
    indices = np.arange(20)
    x = rng.multivariate_normal(np.zeros(20), 0.3 ** abs(indices - indices[:, None]), 20_000)
    y = x @ slopes["truth"].to_numpy() + rng.normal(0, 0.5, len(x))
    assert y.var() == pytest.approx(1, abs=0.03)
    for method, score in comparison.scores.loc[20, 0].items():
        # The fitted intercept, which this leaves out, can only cost a little.
        without_intercept = 1 - np.mean((y - x @ slopes[method].to_numpy()) ** 2)
        assert -0.015 < without_intercept - score < 0.08


def test_only_the_l1_penalty_drops_features(penalty_case):
    nonzero_count = (penalty_case[1].slopes[100] != 0).sum()
    assert nonzero_count["lasso"] < 50
    assert nonzero_count["ridge"] == nonzero_count["ols"] == 100
    assert penalty_case[1].nearest(83) == 80


@pytest.mark.parametrize("seed", range(3))
def test_pls_needs_fewer_components_for_a_low_variance_direction(seed):
    assert race_components(1, seed=seed).required_components.max() <= 2
    comparison = race_components(12, seed=seed)
    assert comparison.required_components["pcr"] >= 12
    assert comparison.required_components["pls"] <= 4
    # Least squares with Gaussian features: σ² (1 + 1/n) (n − 2) / (n − p − 2).
    expected = 1 - 0.25 * (1 + 1 / 200) * 198 / 182
    np.testing.assert_allclose(comparison.scores.loc[16], expected, atol=0.006)


def test_options_out_of_range_raise():
    with pytest.raises(InputError, match="1 to 16"):
        race_components(17)
    with pytest.raises(InputError, match="1 to 200"):
        race_penalties(samples=0)

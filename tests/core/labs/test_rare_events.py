import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from finml_core.errors import InputError
from finml_core.labs.rare_events import fit_default_model, flag_defaults, sample_training_indices


def test_event_counts_of_each_sampling_scheme():
    classes = (np.arange(1000) % 10 == 0).astype(int)

    def count_events(sampling):
        samples = [sample_training_indices(classes, sampling, seed=seed) for seed in range(30)]
        assert {len(set(sample)) for sample in samples} == {100}
        return {classes[sample].sum() for sample in samples}

    assert count_events("stratified") == {10}
    assert count_events("systematic") == {0, 100}  # the stride equals the period of the classes
    assert len(count_events("random")) > 5


def test_scores_agree_with_scikit_learn():
    model = fit_default_model()
    rows = model.training
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    reference.fit(rows[["balance", "income"]], rows["default"])
    assert model.logit.coef_ == pytest.approx(reference.coef_, rel=0.01)
    evaluation = flag_defaults(model, threshold=0.2, miss_cost=7)
    flagged = model.probabilities > 0.2
    _, false_positives, false_negatives, true_positives = metrics.confusion_matrix(
        model.defaulted, flagged
    ).ravel()
    assert (evaluation.true_positives, evaluation.false_positives) == (
        true_positives,
        false_positives,
    )
    assert evaluation.accuracy == pytest.approx(metrics.accuracy_score(model.defaulted, flagged))
    assert [evaluation.cost, evaluation.costs[0.2]] == pytest.approx(
        [(7 * false_negatives + false_positives) / 50] * 2
    )
    assert evaluation.theoretical_threshold == pytest.approx(1 / 8)
    on_line = np.column_stack([evaluation.boundary, evaluation.boundary.index])
    assert model.logit.predict_proba(on_line)[:, 1] == pytest.approx(0.2)


@pytest.mark.parametrize("seed", range(4))
def test_a_less_accurate_threshold_is_cheaper(seed):
    model = fit_default_model(seed=seed)
    default, low = flag_defaults(model), flag_defaults(model, threshold=0.09)
    assert low.accuracy < low.baseline_accuracy < default.accuracy
    assert low.cost < 0.8 * default.cost


@pytest.mark.parametrize("sampling", ["downsample", "smote"])
@pytest.mark.parametrize("seed", range(3))
def test_rebalancing_keeps_the_test_rows_and_only_shifts_the_threshold(sampling, seed):
    unbalanced, balanced = fit_default_model(seed=seed), fit_default_model(sampling, seed=seed)
    assert balanced.training["default"].mean() == 0.5
    assert np.array_equal(balanced.defaulted, unbalanced.defaulted)
    real = balanced.training.loc[~balanced.training["synthetic"], "income"]
    assert real.round(4).isin(unbalanced.training["income"].round(4)).all()
    shifted = flag_defaults(balanced, threshold=0.74)
    assert shifted.theoretical_threshold == pytest.approx(2.9 / 3.9, abs=0.005)
    assert shifted.cost == pytest.approx(flag_defaults(unbalanced, threshold=0.09).cost, rel=0.1)


def test_invalid_options_raise():
    with pytest.raises(InputError, match="sampling"):
        fit_default_model("cluster")
    with pytest.raises(InputError, match="threshold"):
        flag_defaults(fit_default_model(), threshold=1)

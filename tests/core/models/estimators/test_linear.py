from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import gaussian_kde
from sklearn import (
    cross_decomposition,
    decomposition,
    discriminant_analysis,
    linear_model,
    naive_bayes,
)
from sklearn.pipeline import make_pipeline

from finml_core.errors import InputError
from finml_core.models.dataset import Dataset
from finml_core.models.estimators import MODELS, generative, linear, splines
from finml_core.models.estimators.linear import PATH_MODELS, compute_regularization_path
from finml_core.stats.metrics import compute_losses

FEATURE_MODELS = (*linear.SPECS, *splines.SPECS, *generative.SPECS)
SLOPES = np.array([1.0, -0.5, 0.3, 0, 0, 0])


def make_dataset(x, y, **fields):
    names = tuple(f"x{i}" for i in range(x.shape[1]))
    return Dataset(x, y, names, fields.pop("families", names), **fields)


def simulate_dataset(classes=0, size=400):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(size, 6)) + 0.6 * rng.normal(size=(size, 1))
    x = (x - x.mean(0)) / x.std(0)
    y = x @ SLOPES + rng.normal(size=size)
    if classes:
        return make_dataset(x, np.digitize(y, [0.4, 1.2][: classes - 1]), n_classes=classes)
    return make_dataset(x, y / y.std())


def predict_in_sample(key, dataset, **options):
    return MODELS[key](dataset, **options).predict(dataset)


def test_least_squares_is_statsmodels_across_blocks_and_with_weights():
    dataset = simulate_dataset(size=5000)
    dataset = replace(dataset, x=dataset.x + 1e4, weights=np.linspace(0.1, 3, 5000))
    expected = sm.WLS(dataset.y, sm.add_constant(dataset.x), dataset.weights).fit()
    np.testing.assert_allclose(predict_in_sample("ols", dataset), expected.fittedvalues, atol=1e-6)


def test_recency_halves_the_weight_each_half_life():
    period = np.arange(401)
    dataset = replace(simulate_dataset(size=401), period=period, known_at=period + 1)
    expected = sm.WLS(dataset.y, sm.add_constant(dataset.x), 2 ** (period / 100)).fit().fittedvalues
    np.testing.assert_allclose(predict_in_sample("wls", dataset, weighting="recency"), expected)


def test_modelling_the_variance_sharpens_the_slopes():
    rng, errors = np.random.default_rng(1), {"ols": 0, "wls": 0}
    for _ in range(10):
        x = rng.normal(size=(400, 6))
        dataset = make_dataset(x, x @ SLOPES + np.exp(x[:, 5]) * rng.normal(size=400))
        for key in errors:
            errors[key] += ((MODELS[key](dataset).estimator.coef_ - SLOPES) ** 2).sum()
    assert errors["wls"] < errors["ols"] / 4


@pytest.mark.parametrize(
    ("key", "options", "reference"),
    [
        ("ridge", {"penalty": 0.1}, linear_model.Ridge(40)),
        ("lasso", {"penalty": 0.05}, linear_model.Lasso(0.05, tol=1e-10)),
        (
            "elastic_net",
            {"penalty": 0.1, "mix": 0.3},
            linear_model.ElasticNet(0.1, l1_ratio=0.3, tol=1e-10),
        ),
        ("pls", {"components": 2}, cross_decomposition.PLSRegression(2)),
        (
            "pcr",
            {"components": 3},
            make_pipeline(decomposition.PCA(3), linear_model.LinearRegression()),
        ),
    ],
)
def test_regressions_are_scikit_learns(key, options, reference):
    dataset = simulate_dataset()
    expected = reference.fit(dataset.x, dataset.y).predict(dataset.x)
    np.testing.assert_allclose(predict_in_sample(key, dataset, **options), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("key", "options", "reference"),
    [
        ("logistic", {}, linear_model.LogisticRegression(C=10, tol=1e-9)),
        (
            "elastic_net",
            {"penalty": 0.025},
            linear_model.LogisticRegression(
                C=0.1, l1_ratio=0.5, solver="saga", tol=1e-8, max_iter=999, random_state=0
            ),
        ),
        (
            "lda",
            {"shrinkage": 1e-6},
            discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr"),
        ),
        (
            "qda",
            {"shrinkage": 1e-6, "pooling": 0},
            discriminant_analysis.QuadraticDiscriminantAnalysis(),
        ),
        ("naive_bayes", {}, naive_bayes.GaussianNB()),
    ],
)
def test_classifiers_are_scikit_learns(key, options, reference, classes):
    dataset = simulate_dataset(classes)
    expected = reference.fit(dataset.x, dataset.y).predict_proba(dataset.x)
    np.testing.assert_allclose(predict_in_sample(key, dataset, **options), expected, atol=1e-4)


def test_post_lasso_refits_and_the_adaptive_lasso_shrinks_less():
    dataset = simulate_dataset()
    lasso, adaptive, post = (
        MODELS[key](dataset, penalty=0.05).estimator.coef_
        for key in ("lasso", "adaptive_lasso", "post_lasso")
    )
    refit = sm.OLS(dataset.y, sm.add_constant(dataset.x[:, lasso != 0])).fit().params[1:]
    np.testing.assert_allclose(post[lasso != 0], refit)
    first = np.abs(linear_model.Ridge(4).fit(dataset.x, dataset.y).coef_)
    weights = first / first.max()
    expected = (
        linear_model.Lasso(0.05, tol=1e-10).fit(dataset.x * weights, dataset.y).coef_ * weights
    )
    np.testing.assert_allclose(adaptive, expected, atol=1e-5)


def test_the_group_lasso_meets_its_optimality_conditions():
    dataset = replace(simulate_dataset(), families=tuple("aabbcc"))
    regression = MODELS["group_lasso"](dataset, penalty=0.06).estimator
    gradients = (dataset.x.T @ (dataset.y - regression.predict(dataset.x)) / 400).reshape(3, 2)
    slopes, bound = regression.coef_.reshape(3, 2), 0.06 * np.sqrt(2)
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
    np.testing.assert_allclose(gradients[:2], bound * slopes[:2] / lengths[:2], atol=1e-5)
    assert lengths[2] == 0
    assert np.linalg.norm(gradients[2]) < bound


def test_the_ridge_penalty_has_the_least_error_on_the_forward_splits():
    period = np.arange(120)
    dataset = replace(simulate_dataset(size=120), period=period, known_at=period + 5)

    def compute_error(penalty):
        return sum(
            compute_losses(
                dataset.y[fold.test],
                MODELS["ridge"](dataset.take(fold.train), penalty=penalty).predict(
                    dataset.take(fold.test)
                ),
            ).sum()
            for fold in dataset.make_inner_splits()
        )

    best = min(compute_regularization_path(dataset, "ridge").index, key=compute_error)
    assert MODELS["ridge"](dataset).fitted_params == {"penalty": best}


def test_bic_finds_two_planted_factors():
    rng = np.random.default_rng(2)
    factors = rng.normal(size=(500, 2))
    x = factors[:, [0] * 7 + [1] * 3] + 0.2 * rng.normal(size=(500, 10))
    dataset = make_dataset(x, factors.sum(1) + rng.normal(size=500))
    assert MODELS["pcr"](dataset, criterion="bic").fitted_params == {"components": 2}


@pytest.mark.parametrize("key", PATH_MODELS)
def test_paths_end_at_least_squares(key):
    dataset = simulate_dataset()
    expected = sm.OLS(dataset.y, sm.add_constant(dataset.x)).fit().params[1:]
    np.testing.assert_allclose(
        compute_regularization_path(dataset, key).iloc[-1], expected, atol=0.02
    )


def test_a_path_for_classes_runs_from_zero_to_the_logit():
    dataset = simulate_dataset(2)
    path = compute_regularization_path(dataset, "lasso")
    assert not path.iloc[0].any()
    expected = sm.Logit(dataset.y, sm.add_constant(dataset.x)).fit(disp=0).params[1:]
    np.testing.assert_allclose(path.iloc[-1], expected, atol=0.03)
    with pytest.raises(InputError, match="no regularisation path"):
        compute_regularization_path(dataset, "pls")


@pytest.mark.parametrize("key", ["polynomial", "splines", "gam", "logistic_gam"])
def test_curves_find_a_parabola_and_stay_flat_beyond_it(key):
    rng = np.random.default_rng(3)
    x = rng.uniform(-2, 2, (1500, 2))
    truth = x[:, 0] ** 2 - 1
    if key == "logistic_gam":
        truth = 1 / (1 + np.exp(-truth))
        dataset = make_dataset(x, (rng.random(1500) < truth).astype(int), n_classes=2)
    else:
        dataset = make_dataset(x, truth + rng.normal(0, 0.5, 1500))
    fitted = MODELS[key](dataset)
    assert (fitted.predict(dataset).reshape(1500, -1)[:, -1] - truth).std() < 0.2 * truth.std()
    edge, far = fitted.predict(replace(dataset, x=np.array([[2.0, 0], [200, 0]])))
    assert far == pytest.approx(edge)


def test_qda_pools_unless_the_classes_covariances_differ():
    rng = np.random.default_rng(7)
    x, y = rng.normal(size=(300, 15)), np.arange(300) % 2
    assert MODELS["qda"](make_dataset(x, y, n_classes=2)).fitted_params == {"pooling": 0.9}
    unequal = make_dataset(x * (1 + y[:, None]), y, n_classes=2)
    assert MODELS["qda"](unequal).fitted_params["pooling"] <= 0.4


def test_the_binned_kernel_is_close_to_the_exact_one():
    rng = np.random.default_rng(4)
    first, second = rng.normal(size=1000), rng.normal(rng.choice([-1, 1], 1000), 0.3)
    dataset = make_dataset(np.r_[first, second][:, None], np.repeat([0, 1], 1000), n_classes=2)
    grid = np.linspace(-2, 2, 40)
    a, b = (gaussian_kde(part, 0.9 * 1000**-0.2)(grid) for part in (first, second))
    actual = MODELS["naive_bayes"](dataset, density="kernel").predict(
        replace(dataset, x=grid[:, None], y=grid)
    )
    np.testing.assert_allclose(actual[:, 1], b / (a + b), atol=0.02)


def test_categorical_naive_bayes_is_scikit_learns():
    dataset = simulate_dataset(3)
    dataset = replace(dataset, x=np.digitize(dataset.x, [-1, 0, 1]).astype(float))
    expected = naive_bayes.CategoricalNB().fit(dataset.x, dataset.y).predict_proba(dataset.x)
    np.testing.assert_allclose(
        predict_in_sample("naive_bayes", dataset, density="categorical"), expected
    )


def test_volatility_models_read_their_auxiliary_inputs():
    rng = np.random.default_rng(5)
    names = [name for key in ("har", "ewma_tuned", "garch") for name in MODELS[key].required_inputs]
    auxiliary = {name: rng.uniform(0.1, 0.4, 400) for name in names}
    dataset = replace(
        simulate_dataset(),
        auxiliary=auxiliary,
        y=0.02 + 0.2 * auxiliary["har_short"] + 0.6 * auxiliary["har_long"],
    )
    np.testing.assert_allclose(predict_in_sample("har", dataset), dataset.y)
    np.testing.assert_array_equal(predict_in_sample("garch", dataset), auxiliary["garch"])
    assert MODELS["ewma_tuned"](replace(dataset, y=auxiliary["ewma_0.97"])).fitted_params == {
        "decay": 0.97
    }


@pytest.mark.parametrize(
    "model",
    [spec for spec in FEATURE_MODELS if spec.supports_regression],
    ids=lambda spec: spec.key,
)
def test_defaults_do_not_depend_on_the_units_of_the_target(model):
    dataset = simulate_dataset(size=100)
    large = predict_in_sample(model.key, replace(dataset, y=5e4 * dataset.y + 1e5))
    np.testing.assert_allclose(
        (large - 1e5) / 5e4, predict_in_sample(model.key, dataset), atol=1e-5
    )


@pytest.mark.parametrize("model", FEATURE_MODELS, ids=lambda spec: spec.key)
def test_degenerate_samples_give_finite_predictions(model):
    x = np.random.default_rng(6).normal(size=(15, 20)).astype(np.float32)
    x[:, 1], x[:, 2], x[:, 3] = 0.1, x[:, 0], x[:, 0] > 0
    for columns in (x, x[:, 1:2]):
        if model.supports_regression:
            assert np.isfinite(
                predict_in_sample(model.key, make_dataset(columns, x[:, 0] + x[:, 4]))
            ).all()
            np.testing.assert_allclose(
                predict_in_sample(model.key, make_dataset(columns, np.full(15, 0.1))), 0.1
            )
        for y in (2 * (x[:, 0] > 0), np.full(15, 2)) if model.supports_classification else ():
            probabilities = predict_in_sample(model.key, make_dataset(columns, y, n_classes=3))
            np.testing.assert_allclose(probabilities.sum(1), 1)
            assert not probabilities[:, 1].any()

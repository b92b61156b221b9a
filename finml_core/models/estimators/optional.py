"""XGBoost, LightGBM, CatBoost and BART, whose libraries are optional."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from finml_core.methods import NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.boosting import (
    BOOSTING_ROW_SHARE,
    LEARNING_RATE,
    N_ITER_NO_CHANGE,
    ROUNDS,
)
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.trees import DEPTH
from finml_core.models.estimators.wrappers import (
    fit_constant,
    handle_degenerate_target,
    list_complete_splits,
    standardize_target,
)
from finml_core.progress import track_progress

# Fits `dataset`, stops early on `validation` if given, and returns the model and its best round.
Booster = Callable[..., tuple[Any, int]]
_NO_VARYING_FEATURE = "No feature varies in some training rows."


def _fit_xgboost(dataset: Dataset, validation: Dataset | None, **options: Any) -> tuple[Any, int]:
    from xgboost import XGBClassifier, XGBRegressor

    model = (XGBClassifier if dataset.n_classes else XGBRegressor)(
        n_jobs=1,
        verbosity=0,
        early_stopping_rounds=N_ITER_NO_CHANGE if validation else None,
        **options,
    )
    fit_model = partial(model.fit, dataset.x, dataset.y, sample_weight=dataset.weights)
    if not validation:
        return fit_model(), 0
    eval_set = [(validation.x, validation.y)]
    fit_model(eval_set=eval_set, sample_weight_eval_set=[validation.weights], verbose=False)
    return model, model.best_iteration + 1


def _fit_lightgbm(dataset: Dataset, validation: Dataset | None, **options: Any) -> tuple[Any, int]:
    from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

    model = (LGBMClassifier if dataset.n_classes else LGBMRegressor)(
        n_jobs=1,
        verbose=-1,
        deterministic=True,
        force_col_wise=True,
        min_child_samples=int(np.clip(len(dataset) // 10, 2, 20)),
        **options,
    )
    fit_model = partial(model.fit, dataset.x, dataset.y, sample_weight=dataset.weights)
    if not validation:
        return fit_model(), 0
    fit_model(
        eval_X=(validation.x,),
        eval_y=(validation.y,),
        eval_sample_weight=None if validation.weights is None else [validation.weights],
        callbacks=[early_stopping(N_ITER_NO_CHANGE, verbose=False)],
    )
    return model, model.best_iteration_


def _fit_catboost(dataset: Dataset, validation: Dataset | None, **options: Any) -> tuple[Any, int]:
    from catboost import CatBoostClassifier, CatBoostRegressor, Pool

    def make_pool(part: Dataset) -> Any:
        return Pool(part.x.copy(), part.y, weight=part.weights, thread_count=1)

    model = (CatBoostClassifier if dataset.n_classes else CatBoostRegressor)(
        thread_count=1, logging_level="Silent", allow_writing_files=False, **options
    )
    if not validation:
        return model.fit(make_pool(dataset)), 0
    model.fit(
        make_pool(dataset), eval_set=make_pool(validation), early_stopping_rounds=N_ITER_NO_CHANGE
    )
    return model, model.best_iteration_ + 1


# Without these, a library ignores `subsample` or rejects it for several classes.
_SUBSAMPLING_OPTIONS: dict[Booster, dict[str, Any]] = {
    _fit_lightgbm: {"subsample_freq": 1},
    _fit_catboost: {"bootstrap_type": "Bernoulli"},
}


def _has_varying_feature(dataset: Dataset) -> bool:
    """CatBoost and BART raise an error if every feature is constant."""
    return bool(np.ptp(dataset.x, axis=0).any())


@handle_degenerate_target
@standardize_target
def _fit_booster(
    dataset: Dataset, booster: Booster, rounds: int, row_share: float, **options: Any
) -> FittedEstimator:
    if not _has_varying_feature(dataset):
        return fit_constant(dataset, _NO_VARYING_FEATURE)
    if row_share < 1:
        options |= {"subsample": row_share, **_SUBSAMPLING_OPTIONS.get(booster, {})}
    fit_booster = partial(booster, random_state=dataset.seed, **options)
    folds = list_complete_splits(dataset)
    if folds and _has_varying_feature(train := dataset.take(folds[-1].train)):
        rounds = max(1, fit_booster(train, dataset.take(folds[-1].test), n_estimators=rounds)[1])
    else:
        rounds = min(rounds, ROUNDS.check(None))
    model, _ = fit_booster(dataset, None, n_estimators=rounds)
    fitted = FittedEstimator(model, {"rounds": rounds})
    if booster is not _fit_catboost:
        return fitted
    # CatBoost predicts on all cores by default, and makes its input arrays read-only.
    predict = model.predict_proba if dataset.n_classes else model.predict
    return replace(
        fitted, predict_function=lambda new_data: predict(new_data.x.copy(), thread_count=1)
    )


@handle_degenerate_target
@standardize_target
def _fit_bart(dataset: Dataset, trees: int, draws: int) -> FittedEstimator:
    """Predict the posterior mean. Classes use a probit link, one versus rest if over two."""
    if not _has_varying_feature(dataset):
        return fit_constant(dataset, _NO_VARYING_FEATURE)
    import stochtree

    n_classes = dataset.n_classes
    general_params = {"random_seed": dataset.seed, "num_threads": 1}
    targets = [dataset.y]
    if n_classes:
        general_params["outcome_model"] = stochtree.OutcomeModel(outcome="binary", link="probit")
        general_params["sample_sigma2_global"] = False
        targets = [dataset.y == code for code in range(n_classes == 2, n_classes)]
    models = [stochtree.BARTModel() for _ in targets]
    for model, target in track_progress(list(zip(models, targets, strict=True))):
        model.sample(
            dataset.x.astype(float),
            target.astype(float),
            observation_weights=None
            if n_classes or dataset.weights is None
            else dataset.weights.copy(),
            num_gfr=0,
            num_burnin=draws,
            num_mcmc=draws,
            general_params=general_params,
            mean_forest_params={"num_trees": trees},
        )

    def predict_new(new_data: Dataset) -> np.ndarray:
        scale, x = "probability" if n_classes else "linear", new_data.x.astype(float)
        means = [
            np.ravel(model.predict(x, type="mean", terms="y_hat", scale=scale)) for model in models
        ]
        if not n_classes:
            return means[0]
        return np.column_stack([1 - means[0], means[0]] if n_classes == 2 else means)

    ignores_weights = n_classes and dataset.weights is not None
    notes = ("BART does not use weights when it classifies.",) if ignores_weights else ()
    return FittedEstimator(models, notes=notes, predict_function=predict_new).limit_batch_size()


def _make_booster_spec(
    key: str, label: str, booster: Booster, summary: str, seconds: float
) -> ModelSpec:
    return ModelSpec(
        key,
        label,
        partial(_fit_booster, booster=booster),
        summary,
        (replace(ROUNDS, default=300), LEARNING_RATE, DEPTH, BOOSTING_ROW_SHARE),
        grid={"max_depth": (2, 3, 5), "learning_rate": (0.03, 0.1)},
        fit_seconds=seconds,
        package=key,
    )


SPECS = (
    _make_booster_spec(
        "xgboost",
        "XGBoost",
        _fit_xgboost,
        "Boosted trees with second-order steps and penalised leaves.",
        0.3,
    ),
    _make_booster_spec(
        "lightgbm",
        "LightGBM",
        _fit_lightgbm,
        "Boosted trees that grow by their most promising leaf.",
        0.25,
    ),
    _make_booster_spec(
        "catboost",
        "CatBoost",
        _fit_catboost,
        "Boosted trees that ask one question at each level.",
        0.5,
    ),
    ModelSpec(
        "bart",
        "BART",
        _fit_bart,
        "A Bayesian sum of small trees, averaged over draws from its posterior.",
        (
            NumberParameter("trees", "Trees", 50, 5, 400),
            NumberParameter(
                "draws", "Posterior draws", 100, 10, 2000, help="After as many again to burn in."
            ),
        ),
        grid={"trees": (20, 100)},
        max_rows=10_000,
        fit_seconds=2.5,
        package="stochtree",
    ),
)

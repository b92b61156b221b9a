"""EWMA, HAR and GARCH, which read the task's auxiliary inputs and ignore its features."""

from dataclasses import replace
from functools import partial

import numpy as np

from finml_core.methods import NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator, LinearForm
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.solvers.least_squares import fit_least_squares
from finml_core.models.solvers.moments import compute_moments
from finml_core.models.tasks.volatility_inputs import DECAYS, HAR_WINDOWS, LOG_HAR_TERMS
from finml_core.stats.metrics import compute_losses

_HAR_TERMS = tuple(HAR_WINDOWS)
_MONTHLY_PENALTY = 0.1
_PRIOR_OUTCOMES = 20  # weight of the prior that the slopes are zero, in independent outcomes


def _fit_tuned_ewma(dataset: Dataset) -> FittedEstimator:
    # Nothing is estimated, so every training row is already out of sample for every decay.
    best = min(
        DECAYS,
        key=lambda name: compute_losses(
            dataset.y, dataset.auxiliary[name], dataset.auxiliary["ewma"]
        ).mean(),
    )
    return FittedEstimator(
        None, {"decay": DECAYS[best]}, predict_function=lambda new_data: new_data.auxiliary[best]
    )


def _regress_on_terms(
    dataset: Dataset, terms: tuple[str, ...], penalty: float = 0.0
) -> FittedEstimator:
    def select_terms(source: Dataset) -> Dataset:
        return replace(source, x=np.array([source.auxiliary[name] for name in terms]).T)

    solve = partial(fit_least_squares, level=penalty)
    regression = solve(compute_moments(select_terms(dataset)))
    return FittedEstimator(
        None,
        {
            "intercept": regression.intercept_,
            **dict(zip(terms, regression.coef_.tolist(), strict=True)),
        },
        predict_function=lambda new_data: regression.predict(select_terms(new_data).x),
        linear_form=LinearForm(solve, select_terms),
    )


def _fit_log_har(dataset: Dataset, penalty: float | None) -> FittedEstimator:
    if penalty is None:
        assert dataset.period is not None
        overlap = dataset.overlap
        rows_per_date = len(dataset) / (1 + np.count_nonzero(np.diff(dataset.period)))
        outcome_count = rows_per_date * (np.ptp(dataset.period) / overlap + 1)  # without overlap
        penalty = max(_MONTHLY_PENALTY * max(1, overlap / 21), _PRIOR_OUTCOMES / outcome_count)
    return _regress_on_terms(dataset, LOG_HAR_TERMS, penalty)


def _fit_garch(dataset: Dataset) -> FittedEstimator:
    return FittedEstimator(None, predict_function=lambda new_data: new_data.auxiliary["garch"])


_make_spec = partial(ModelSpec, supports_classification=False, ignores_features=True)
SPECS = (
    _make_spec(
        "ewma_tuned",
        "EWMA, tuned",
        _fit_tuned_ewma,
        "A moving average of squared returns, with the decay that did best on the training rows.",
        required_inputs=tuple(DECAYS),
        volatility_target="none",
        fit_seconds=0.001,
    ),
    _make_spec(
        "har",
        "HAR",
        partial(_regress_on_terms, terms=_HAR_TERMS),
        "A regression on the volatility of the last day, week and month.",
        required_inputs=_HAR_TERMS,
        volatility_target="level",
        has_linear_form=True,
        fit_seconds=0.002,
    ),
    _make_spec(
        "log_har",
        "Pooled log-HAR",
        _fit_log_har,
        "A ridge regression in logs on the asset's and the market's volatility over several spans.",
        (
            NumberParameter(
                "penalty",
                "Penalty",
                None,
                0.0,
                100.0,
                0.01,
                "By default 0.1, and more for a horizon over 21 periods or few outcomes.",
            ),
        ),
        required_inputs=LOG_HAR_TERMS,
        grid={"penalty": (0.01, 0.1, 1.0)},
        has_linear_form=True,
        fit_seconds=0.004,
    ),
    _make_spec(
        "garch",
        "GARCH(1,1)",
        _fit_garch,
        "Volatility that jumps with each shock and reverts to a long-run level.",
        required_inputs=("garch",),
        volatility_target="none",
        fit_seconds=0.001,
    ),
)

"""Coefficients of linear models, with standard errors, and regularisation paths."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.models.coefficient_tests import (
    UNPENALIZED_MODELS,
    UntestableError,
    estimate_coefficient_tests,
)
from finml_core.models.estimators.linear import (
    PATH_MODELS,
    compute_regularization_path,
)
from finml_core.models.fit import TrainedModel
from finml_core.stats.inference import TTestResult, adjust_pvalues_holm

LINEAR_MODELS = (*UNPENALIZED_MODELS, *PATH_MODELS)
"""The models whose prediction, or log odds, is a weighted sum of the design matrix's columns."""

_INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A linear model's coefficients, per unit of each feature before scaling.

    Attributes
    ----------
    table
        A row per term: ``coefficient``, ``std_error``, ``statistic``, ``p_value``, the 95%
        interval (``low``, ``high``), Holm's ``corrected_p`` among the slopes, and the effect of one
        standard deviation (``per_sd``, ``per_sd_margin``). Untested entries are NaN. For
        post-LASSO, ``model_coefficient`` is the one that the model predicts with. If there are
        categories or bins, ``reference`` is the omitted level with which a term is compared.
    is_log_odds
        Whether the coefficients are in log odds.
    notes
        How the standard errors were estimated, or why there are none.
    """

    table: pd.DataFrame
    is_log_odds: bool
    notes: tuple[str, ...]

    @property
    def has_standard_errors(self) -> bool:
        return bool(self.table["std_error"].notna().any())

    @property
    def slopes(self) -> pd.DataFrame:
        return self.table[self.table["per_sd"].notna()]


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """A regularisation path.

    Attributes
    ----------
    coefficients
        Indexed by "penalty" or by number of "components", with a column per scaled feature.
    selected_value
        The penalty, or number of components, of the trained model.
    nonzero_count
        Number of columns to which that model gives a coefficient.
    notes
        Caveats.
    """

    coefficients: pd.DataFrame
    selected_value: float
    nonzero_count: int
    notes: tuple[str, ...]


def coefficients(trained: TrainedModel) -> Coefficients:
    """Tabulate the coefficients of a linear model.

    Unpenalised models have standard errors: those of maximum likelihood for a logit, and HC3 for
    least squares. On dated rows they allow for shared dates and overlapping outcomes, and in a
    table with entities they are clustered by entity. Post-LASSO has the estimates and errors of
    double selection, for every column.

    Parameters
    ----------
    trained
        The result of ``train_model`` for a linear model.

    Returns
    -------
    Coefficients
        In-sample estimates, in target units or log odds per unit of each feature.

    Examples
    --------
    >>> import finml_core as fm
    >>> trained = fm.train_model(fm.table_task(fm.load_table("credit_default")), "logistic")
    >>> print(fm.coefficients(trained).table.loc["balance", "coefficient"].round(4))
    0.0057
    """
    if trained.key not in LINEAR_MODELS:
        keys = format_list(LINEAR_MODELS, max_count=12)
        raise InputError(f"{trained.spec.label} has no coefficients. Try {keys}.")
    _require_dense_model(trained)
    dataset, classes = trained.rows, trained.task.classes
    centers, scales = trained.preprocessor.get_scaling()
    unscale = np.diag(np.r_[1.0, 1 / scales])
    unscale[0, 1:] = -centers / scales
    try:
        tests, notes = estimate_coefficient_tests(trained, unscale)
    except UntestableError as reason:
        tests = [
            TTestResult(value, np.nan, np.nan)
            for value in (unscale @ _stack_coefficients(trained)).T.ravel()
        ]
        notes = [f"There are no standard errors: {reason}"]

    if trained.task.preprocessing.get("select") and not np.isnan(tests[-1].standard_error):
        notes.append("The columns were selected on these same rows, so the p-values are too small.")
    terms = [_INTERCEPT, *dataset.names]
    standard_deviations = np.r_[np.nan, dataset.x.std(axis=0, dtype=float) * scales]
    if classes:
        event = f"“{classes[1]}”" if len(classes) == 2 else "each class"
        notes.insert(0, f"Coefficients are in log odds of {event} against “{classes[0]}”.")
    if classes and len(classes) > 2:
        terms = [f"{label}: {term}" for label in classes[1:] for term in terms]
        standard_deviations = np.tile(standard_deviations, len(classes) - 1)
    table = pd.DataFrame(
        [(test.mean, test.standard_error, test.t, test.p_value) for test in tests],
        pd.Index(terms, name="term"),
        ["coefficient", "std_error", "statistic", "p_value"],
    )
    margin = np.array([test.margin for test in tests])
    table["p_value"] = table["p_value"].where(table["std_error"] > 0)
    table["low"], table["high"] = table["coefficient"] - margin, table["coefficient"] + margin
    is_slope = table["p_value"].notna().to_numpy() & ~np.isnan(standard_deviations)
    table["corrected_p"] = np.nan
    table.loc[is_slope, "corrected_p"] = adjust_pvalues_holm(table["p_value"][is_slope]).to_numpy()
    table["per_sd"] = table["coefficient"] * standard_deviations
    table["per_sd_margin"] = margin * standard_deviations
    if trained.key == "post_lasso":
        table["model_coefficient"] = (unscale @ _stack_coefficients(trained)).ravel()
    if any(levels := trained.preprocessor.list_reference_levels()):
        table["reference"] = ["", *levels] * (len(table) // (len(levels) + 1))
        notes.append("A category's coefficient is its difference from the reference level.")
    in_sample_note = (
        f"Fitted to {len(dataset):,} rows, so this describes them and is no test of forecasts."
    )
    return Coefficients(table, classes is not None, (*notes, in_sample_note))


def penalty_path(trained: TrainedModel) -> PenaltyPath:
    """Compute a penalised model's coefficients over a range of penalties.

    Parameters
    ----------
    trained
        The result of ``train_model`` for a ridge, LASSO, elastic net, PCR or PLS model.

    Returns
    -------
    PenaltyPath
        Coefficients of the scaled columns, fitted to the model's training rows.
    """
    if trained.key not in PATH_MODELS:
        keys = format_list(PATH_MODELS, max_count=12)
        raise InputError(f"{trained.spec.label} has no regularisation path. Try {keys}.")
    _require_dense_model(trained)
    options = {**trained.settings, **trained.fitted.fitted_params}
    path = compute_regularization_path(trained.rows, trained.key, options.get("mix"))
    notes = []
    if trained.rows.n_classes > 2:
        notes.append("The path is that of the last class's log odds against the average class.")
    nonzero_count = int(_stack_coefficients(trained)[1:].any(axis=1).sum())
    return PenaltyPath(path, float(options[str(path.index.name)]), nonzero_count, tuple(notes))


def _require_dense_model(trained: TrainedModel) -> None:
    if trained.task.text_columns and trained.spec.text_function:
        raise InputError(
            f"{trained.spec.label} has a coefficient for each term of the text. Use rank_terms."
        )


def _stack_coefficients(trained: TrainedModel) -> np.ndarray:
    """Return the estimator's intercept and scaled coefficients, as terms × equations."""
    model = trained.fitted.estimator
    stacked = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
    return (stacked if len(stacked) == 1 else stacked[1:] - stacked[0]).T

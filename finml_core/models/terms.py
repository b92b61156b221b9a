"""The words and word pairs that count most in a model of free text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import NumberParameter
from finml_core.models.estimators import MODELS
from finml_core.models.estimators.text import TermWeights
from finml_core.models.fit import TrainedModel
from finml_core.models.preprocessing.table_dataset import get_tfidf

TERM_COUNT = NumberParameter("n_terms", "Terms", 15, 1, 50)


@dataclass(frozen=True, eq=False)
class TermRanking:
    """The terms that move a text model's prediction most towards each outcome.

    Attributes
    ----------
    table
        Indexed by ``outcome`` (a class, or "higher" and "lower") and ``term``, largest first: its
        text ``column``, its ``coefficient`` towards that outcome per unit of TF-IDF, its ``weight``
        (per standard deviation of TF-IDF), and the training ``documents`` that contain it.
    vocabulary_size
        Number of terms in the model.
    notes
        Caveats.
    """

    table: pd.DataFrame
    vocabulary_size: int
    notes: tuple[str, ...]


def rank_terms(trained: TrainedModel, *, n_terms: int = 15) -> TermRanking:
    """List the terms that count most towards each class, or towards higher and lower values.

    Parameters
    ----------
    trained
        The result of ``train_model`` for "logistic", "ridge", "linear_svm" or "naive_bayes", on a
        task with a text column.
    n_terms
        Number of terms for each outcome.

    Returns
    -------
    TermRanking
        In-sample weights, on the model's own scale.
    """
    n_terms, encoder = TERM_COUNT.check(n_terms), trained.preprocessor.text_encoder
    if encoder is None:
        raise InputError("The task has no free text. Name a column in text_columns of table_task.")
    if not isinstance(weights := trained.fitted.estimator, TermWeights):
        keys = format_list(key for key, spec in MODELS.items() if spec.text_function)
        raise InputError(f"{trained.spec.label} has no weight for each term. Try {keys}.")
    from sklearn.utils.sparsefuncs import mean_variance_axis

    tfidf, classes = get_tfidf(trained.rows), trained.task.classes
    coefficients = weights.coefficients
    outcomes = (
        [classes[code] for code in np.unique(trained.rows.y)] if classes else ["lower", "higher"]
    )
    if len(coefficients) == 1:
        coefficients = np.vstack([-coefficients, coefficients])
    deviations, documents = np.sqrt(mean_variance_axis(tfidf, axis=0)[1]), tfidf.getnnz(axis=0)
    tables = {
        outcome: pd.DataFrame(
            {"coefficient": row, "weight": row * deviations, "documents": documents}, encoder.terms
        )
        .query("weight > 0")
        .nlargest(n_terms, "weight")
        .reset_index("column")
        for outcome, row in zip(outcomes, coefficients, strict=True)
    }
    note = (
        "Term weights describe the training rows, and even noise has some. The leaderboard tests "
        "whether the model predicts unseen rows. #number stands for any number."
    )
    return TermRanking(pd.concat(tables, names=["outcome"]), len(encoder.terms), (note,))

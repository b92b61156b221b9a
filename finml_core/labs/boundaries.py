"""Decision boundaries of the registered classifiers, and a worked nearest-neighbor vote."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.samples import load_table
from finml_core.errors import InputError
from finml_core.labs.plane import GRID_SIZE, PlaneData, compute_mcnemar_p_value, split_plane
from finml_core.methods import ChoiceParameter, NumberParameter, Parameter
from finml_core.models.dataset import Dataset
from finml_core.models.estimators import MODELS

_TRAIN_SIZE, _TEST_SIZE = 200, 2000

SHAPE = ChoiceParameter(
    "data",
    "Data",
    "moons",
    {
        "moons": "Two moons",
        "clouds": "Two clouds",
        "rings": "Rings",
        "corners": "Opposite corners",
        "credit": "German credit (real)",
    },
)
NEIGHBOR_COUNT = NumberParameter("neighbours", "Neighbours, k", 15, 1, 199)
COST = ChoiceParameter(
    "cost", "Cost of a violation, C", 1, {c: f"{c:g}" for c in (0.01, 0.1, 1, 10, 100)}
)
DEPTH = NumberParameter("max_depth", "Depth", 4, 1, 12)
VOTER_COUNT = NumberParameter("k", "Neighbours, k", 5, 1, 5)


@dataclass(frozen=True)
class ClassifierSpec:
    """A key of ``MODELS``, with the one hyperparameter that the lab exposes."""

    label: str
    model: str
    parameter: Parameter | None = None
    fixed_options: Mapping[str, Any] = field(default_factory=dict)


def _build_classifier_specs() -> dict[str, ClassifierSpec]:
    kernels = next(
        p for p in MODELS["svm"].params if isinstance(p, ChoiceParameter) and p.key == "kernel"
    )
    specs = {"knn": ClassifierSpec(MODELS["knn"].label, "knn", NEIGHBOR_COUNT)}
    for kernel in kernels.options:
        label = f"SVM, {kernel} kernel"
        specs[f"svm_{kernel}"] = ClassifierSpec(label, "svm", COST, {"kernel": kernel})
    specs["tree"] = ClassifierSpec(
        MODELS["tree"].label, "tree", DEPTH, {"min_leaf": 1, "pruning": 0}
    )
    return specs | {
        key: ClassifierSpec(model.label, key)
        for key, model in MODELS.items()
        if model.supports_classification
        and model.is_installed
        and not model.required_inputs
        and key not in {"svm", *specs}
    }


CLASSIFIERS = _build_classifier_specs()
CLASSIFIER = ChoiceParameter(
    "model", "Classifier", "knn", {k: c.label for k, c in CLASSIFIERS.items()}
)


@dataclass(frozen=True, eq=False)
class DecisionBoundary:
    """A fitted classifier's scores on the grid, and its accuracy.

    Attributes
    ----------
    plane
        The data.
    score
        Grid y × grid x, positive where class 1 is predicted. For an SVM it is the decision
        function, with margins at ±1; otherwise the difference between the class probabilities.
    support_indices
        Indices of an SVM's support vectors in ``plane.points``; None for other models.
    accuracy
        ``training``, ``test``, and ``guess``: the test accuracy of the majority training class.
    p_value
        McNemar's two-sided test of ``test`` against ``guess``.
    notes
        The estimator's notes.
    """

    plane: PlaneData
    score: np.ndarray
    support_indices: np.ndarray | None
    accuracy: pd.Series
    p_value: float
    notes: tuple[str, ...]


def two_feature_data(shape: str = "moons", *, seed: int = 0) -> PlaneData:
    """Make a binary classification problem with two features.

    Parameters
    ----------
    shape
        ``"moons"``, ``"clouds"``, ``"rings"``, ``"corners"``, or ``"credit"`` for real loans.
    seed
        Seed of the random draws.

    Returns
    -------
    PlaneData
        200 training rows, and 2,000 test rows (800 for the loans).
    """
    shape, rng, size = SHAPE.check(shape), np.random.default_rng(seed), _TRAIN_SIZE + _TEST_SIZE
    if shape == "credit":
        loans = load_table("german_credit").sample(frac=1, random_state=rng)
        names = {"duration_in_month": "Duration (months)", "credit_amount": "Amount (DM)"}
        features = loans[list(names)].rename(columns=names)
        is_bad = (loans["creditability"] == "bad").to_numpy(int)
        return split_plane(
            features, is_bad, _TRAIN_SIZE, classes=("Good", "Bad"), logarithmic=True, seed=seed
        )
    from sklearn import datasets

    if shape == "moons":
        x, y = datasets.make_moons(size, noise=0.3, random_state=seed)
    elif shape == "rings":
        x, y = datasets.make_circles(size, noise=0.2, factor=0.45, random_state=seed)
    elif shape == "clouds":
        y = rng.integers(2, size=size)
        x = rng.normal(size=(size, 2)) + (2 * y - 1)[:, None]
    else:
        corner = rng.choice([-1, 1], (size, 2))
        x, y = corner + rng.normal(0, 0.6, (size, 2)), (corner.prod(axis=1) > 0).astype(int)
    return split_plane(
        pd.DataFrame(x, columns=["Feature 1", "Feature 2"]), y, _TRAIN_SIZE, seed=seed
    )


def decision_boundary(
    plane: PlaneData, classifier: str = "knn", *, setting: float | None = None
) -> DecisionBoundary:
    """Fit one classifier and score the grid.

    Parameters
    ----------
    plane
        The result of :func:`two_feature_data`.
    classifier
        A key of ``CLASSIFIERS``.
    setting
        k for nearest neighbors, C for an SVM, or a tree's depth. None selects the default.

    Returns
    -------
    DecisionBoundary
        The scores on the grid, and the training and test accuracy.
    """
    spec = CLASSIFIERS[CLASSIFIER.check(classifier)]
    if spec.parameter is None and setting is not None:
        raise InputError(f"{spec.label} has no setting here, but was given {setting!r}. Omit it.")
    options = {spec.parameter.key: spec.parameter.check(setting)} if spec.parameter else {}
    fitted = MODELS[spec.model](plane.train, **spec.fixed_options, **options)
    has_margin = spec.model == "svm"

    def compute_score(rows: Dataset) -> np.ndarray:
        # Calibrated probabilities would move an SVM's boundary off the middle of its margin.
        if has_margin:
            return fitted.estimator.decision_function(rows.x)
        return 2 * fitted.predict(rows)[:, 1] - 1

    errors = {
        "training": (compute_score(plane.train) > 0) != plane.train.y,
        "test": (compute_score(plane.test) > 0) != plane.test.y,
        "guess": plane.test.y != np.bincount(plane.train.y).argmax(),
    }
    return DecisionBoundary(
        plane,
        compute_score(plane.grid).reshape(GRID_SIZE, GRID_SIZE),
        fitted.estimator.support_ if has_margin else None,
        pd.Series({name: 1 - is_error.mean() for name, is_error in errors.items()}),
        compute_mcnemar_p_value(errors["test"], errors["guess"]),
        fitted.notes,
    )


# The lecture's five nearest customers and the applicant, each feature scaled to 0–1.
_CUSTOMERS = pd.DataFrame(
    [
        (0.0000, 0.0303, 0.04, "yes"),
        (0.1714, 0.3333, 0.36, "yes"),
        (0.3143, 0.1818, 0.20, "no"),
        (0.4286, 0.3939, 0.60, "no"),
        (0.4857, 0.2121, 0.12, "yes"),
    ],
    pd.Index(list("ACEFG"), name="Customer"),
    ["Age", "Income", "Costs", "Creditworthy"],
)
_APPLICANT = pd.Series({"Age": 0.2286, "Income": 0.3636, "Costs": 0.2}, name="X")


@dataclass(frozen=True, eq=False)
class NeighborVote:
    """The result of :func:`customer_x_vote`.

    Attributes
    ----------
    applicant
        Customer X's features, scaled to 0–1.
    customers
        Nearest first, with the columns ``Distance`` and ``Votes`` (among the k nearest).
    yes, no
        Numbers of votes for and against creditworthiness.
    """

    applicant: pd.Series
    customers: pd.DataFrame
    yes: int
    no: int


def customer_x_vote(k: int = 5) -> NeighborVote:
    """Classify customer X by the vote of its nearest neighbors, written out to teach the method.

    Parameters
    ----------
    k
        Number of neighbors by Euclidean distance, from 1 to 5.

    Returns
    -------
    NeighborVote
        The distances and the vote.

    Examples
    --------
    >>> vote = customer_x_vote(3)
    >>> vote.yes, vote.no
    (2, 1)
    """
    k = VOTER_COUNT.check(k)
    distance = np.linalg.norm(_CUSTOMERS[_APPLICANT.index] - _APPLICANT, axis=1)
    customers = _CUSTOMERS.assign(Distance=distance).sort_values("Distance")
    customers["Votes"] = np.arange(len(customers)) < k
    yes = int((customers["Creditworthy"].iloc[:k] == "yes").sum())
    return NeighborVote(_APPLICANT, customers, yes, k - yes)

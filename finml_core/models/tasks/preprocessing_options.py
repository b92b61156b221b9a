"""The options of ``Task.prepared``."""

from collections.abc import Mapping
from typing import Any

from finml_core.methods import (
    BooleanParameter,
    ChoiceParameter,
    MethodSpec,
    NumberParameter,
    Parameter,
)

BALANCE = ChoiceParameter(
    "balance",
    "Rare classes",
    "none",
    {
        "none": "Leave as they are",
        "weights": "Class weights",
        "downsample": "Downsample",
        "smote": "SMOTE",
    },
    "Even out the classes in the training rows. Test rows are never touched.",
)
MAX_COMBINED_FEATURES = 6  # gives at most 15 products and 30 ratios
_COMBINED_HELP = (
    f"of the {MAX_COMBINED_FEATURES} numeric features most related to the target in training"
)
PREPROCESSING_PARAMETERS: tuple[Parameter, ...] = (
    ChoiceParameter(
        "impute", "Fill gaps with", "median", {"median": "Median", "mean": "Mean", "zero": "Zero"}
    ),
    ChoiceParameter(
        "scale",
        "Scaling",
        "standard",
        {
            "standard": "Z-scores",
            "robust": "Median and quartiles",
            "range": "0 to 1",
            "none": "None",
        },
    ),
    ChoiceParameter(
        "encode",
        "Categories",
        "one_hot",
        {"one_hot": "One-hot", "ordinal": "Ordinal"},
        "Ordinal codes follow a category's declared order, or else the alphabet.",
    ),
    BALANCE,
    NumberParameter("rare", "Pool categories under (%)", 1.0, 0, 20, 0.5),
    NumberParameter("winsorise", "Winsorise each tail (%)", 0.0, 0, 10, 0.5),
    NumberParameter(
        "bins",
        "Bins",
        1,
        1,
        10,
        help="Cut each number into ranges of equal count. 1 leaves it whole.",
    ),
    NumberParameter(
        "lags", "Lags", 0, 0, 5, help="Add each number's values one, two or more horizons earlier."
    ),
    NumberParameter(
        "select", "Keep the best columns", 0, 0, 100, help="By F statistic. 0 keeps all."
    ),
    NumberParameter(
        "pca", "Principal components", 0, 0, 50, help="Replace the columns by these. 0 does not."
    ),
    BooleanParameter(
        "logs", "Logs", False, "Take logs of features that are skewed right and never negative."
    ),
    BooleanParameter("ratios", "Ratios", False, f"Add ratios {_COMBINED_HELP}."),
    BooleanParameter("interactions", "Interactions", False, f"Add products {_COMBINED_HELP}."),
    BooleanParameter("date_parts", "Date parts", False, "Add the month and the day of the week."),
    BooleanParameter(
        "mark_gaps", "Mark gaps", False, "Add a column that says where a number was missing."
    ),
)


PREPROCESSING = MethodSpec("preparation", "Preparation", dict, "", PREPROCESSING_PARAMETERS)


def validate_preprocessing_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Raise ``InputError`` on invalid options, and return those that differ from the defaults."""
    settings = PREPROCESSING.resolve_options(options)
    return {
        param.key: settings[param.key]
        for param in PREPROCESSING_PARAMETERS
        if settings[param.key] != param.default
    }

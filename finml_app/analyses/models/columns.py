"""The result columns of a model comparison."""

from dataclasses import replace

import finml_core as fm
from finml_app.columns import Column, Columns

_HOLM = "Corrected for the number of models."


METRICS = {
    "skill": Column("Skill", "percent", 2, help="Share of the best baseline's loss that is saved."),
    "skill_margin": Column(
        "95% margin", "percent", 2, help="Half the 95% interval of skill, for this model alone."
    ),
    "p_value": Column(
        "p-value",
        "p_value",
        help=f"For beating every baseline and, on dated rows, covarying with the outcomes. {_HOLM}",
    ),
    "qlike": Column("QLIKE", "fixed", 4, help="The loss that ranks forecasts of variance."),
    "rank_ic": Column(
        "Rank IC",
        "fixed",
        3,
        help="Spearman's correlation of forecasts and returns across assets, averaged over dates.",
    ),
    "long_short_sharpe": Column(
        "Long-short Sharpe ratio",
        "fixed",
        help="Of buying the top quantile of forecasts and selling the bottom one, before costs.",
    ),
    "r2_zero": Column(
        "R² against zero", "percent", 2, help="Share of squared returns that is explained."
    ),
    "auc": Column("AUC", "fixed", 3, help="Averaged over folds. A random ranking scores 0.5."),
    "gini": Column("Gini", "fixed", 3, help="2 × AUC − 1, also called the accuracy ratio."),
    "average_precision": Column(
        "Average precision",
        "fixed",
        3,
        help="The area under the precision–recall curve. A random ranking scores the base rate.",
    ),
    "brier": Column("Brier score", "fixed", 4, help="Mean squared error of the probabilities."),
    "log_loss": Column("Log loss", "fixed", 4),
    "p_signal": Column(
        "Signal p-value",
        "p_value",
        help=f"The next tests combined, allowing for persistent predictors. {_HOLM}",
    ),
    "p_clark_west": Column(
        "Clark–West p-value",
        "p_value",
        help=f"For information beyond every baseline, before estimation error. {_HOLM}",
    ),
    "p_cross_section": Column(
        "Cross-sectional p-value", "p_value", help=f"For ordering the assets on each date. {_HOLM}"
    ),
    "mse": Column("MSE"),
    "rmse": Column("RMSE"),
    "mae": Column("MAE"),
    "mape": Column("MAPE", "percent"),
    "accuracy": Column("Accuracy", "percent"),
    "balanced_accuracy": Column("Balanced accuracy", "percent", help="The classes' mean recall."),
    "precision": Column("Precision", "percent"),
    "recall": Column("Recall", "percent"),
    "specificity": Column("Specificity", "percent"),
    "f1": Column("F1", "fixed", 3),
    "ks": Column("KS", "fixed", 3, help="The Kolmogorov–Smirnov statistic, averaged over folds."),
    "train_loss": Column("Training loss", help="On the rows that the model learnt from."),
    "out_of_bag": Column("Out-of-bag loss", help="Under the trees that did not see each row."),
}
"""The leaderboard's columns that its grid shows, in order."""
_LEADERBOARD = METRICS | {
    "key": Column("Key"),
    "model": Column("Model"),
    "baseline": Column("Baseline"),
    "failure": Column("Why it failed"),
    "r2_oos": Column("Out-of-sample R²", "percent", 2),
    "test_loss": Column("Test loss"),
    "p_baselines": Column("p-value against the baselines", "p_value"),
}
ROW_KEYS = {"date": Column("Date"), "asset": Column("Asset"), "row": Column("Row")}
CURVES = {
    "model": Column("Model"),
    "false_positive_rate": Column("False positive rate", "percent"),
    "recall": METRICS["recall"],
    "precision": METRICS["precision"],
    "predicted": Column("Predicted probability", "percent"),
    "observed": Column("Observed frequency", "percent"),
    "rows": Column("Rows", "integer"),
}
FOLDS = {"fold": Column("Fold")} | {
    f"{part}_{suffix}": Column(f"{label} {suffix}", "integer")
    for part, label in {"train": "Training", "purged": "Purged", "test": "Test"}.items()
    for suffix in ("rows", "from", "to")
}
SINGLE_PREDICTORS = {
    "predictor": Column("Predictor"),
    "r2_in_sample": Column(
        "In-sample R²", "percent", 2, help="Of one regression on all dates up to the test's end."
    ),
    "r2_oos": Column(
        "Out-of-sample R²", "percent", 2, help="Share of the running mean's squared error saved."
    ),
    "clark_west": Column("Clark–West t", "fixed"),
    "p_clark_west": Column("Clark–West p-value", "p_value", help="One-sided, for this row alone."),
    "p_value": Column(
        "Corrected p-value",
        "p_value",
        help="Allows for a persistent predictor's bias, and for the number of rows in this table.",
    ),
    "slope": Column("Latest slope", "significant"),
    "date_count": Column("Test dates", "integer"),
    "test_from": FOLDS["test_from"],
    "test_to": FOLDS["test_to"],
    "actual": Column("Actual"),
    "running_mean": Column("Running mean"),
} | ROW_KEYS


def get_leaderboard_columns(task: fm.Task) -> Columns:
    """Return the leaderboard's columns. Under squared error, skill is the out-of-sample R²."""
    if task.loss_name != "squared error":
        return _LEADERBOARD
    return _LEADERBOARD | {"skill": replace(METRICS["skill"], heading="Out-of-sample R²")}


def get_model_columns(comparison: fm.ModelComparison, *, is_share: bool = False) -> Columns:
    """Return the columns of a table that has one for each model."""
    models = {
        key: Column(label, "percent", 2) if is_share else Column(label)
        for key, label in comparison.leaderboard["model"].items()
    }
    return {**ROW_KEYS, "actual": Column("Actual"), **models}

"""The sampling error of Shapley values, and the AUC that a scorecard's bins lose."""

import numpy as np
import pandas as pd
from scipy.special import expit

import finml_core as fm


def report_shapley_error() -> None:
    table = fm.load_table("german_credit")
    trained = fm.train_model(fm.table_task(table.head(800), "creditability"), "logistic")
    first, second = (
        fm.explain_predictions(trained, table.tail(200), seed=seed).contributions for seed in (0, 1)
    )
    change = 100 * abs(first - second).to_numpy().mean()
    print(f"Another seed moves a contribution by {change:.2f} percentage points on average")


def report_binning_loss() -> None:
    aucs = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.standard_normal((2000, 5))).add_prefix("x")
        table["event"] = rng.random(len(table)) < expit(0.5 * table.sum(axis=1) - 1)
        comparison = fm.compare_models(fm.table_task(table, "event"), ["logistic", "scorecard"])
        aucs.append(comparison.leaderboard["auc"])
    print("Mean AUC with linear log odds:", pd.DataFrame(aucs).mean().round(3).to_dict())


REPORTS = (report_shapley_error, report_binning_loss)

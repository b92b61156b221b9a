"""Nine classifiers against PyCaret, and the volatility comparison against a plain script.

PyCaret needs an older Python: name its interpreter in FINML_PYCARET_PYTHON.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison, Timing

_TARGETS = {"german_credit": "creditability", "credit_default": "default"}
_PYCARET_KEYS = {
    "logistic": "lr",
    "lda": "lda",
    "qda": "qda",
    "naive_bayes": "nb",
    "knn": "knn",
    "tree": "dt",
    "random_forest": "rf",
    "adaboost": "ada",
    "gradient_boosting": "gbc",
}
# PyCaret requires a hold-out set. Passing copies of rows keeps every row in its five folds.
_PYCARET_SCRIPT = """
import json, sys, time
import pandas as pd
from pycaret.classification import ClassificationExperiment
from sklearn.model_selection import PredefinedSplit

frame = pd.read_csv(sys.argv[1], keep_default_na=False)
folds = PredefinedSplit(frame.pop("fold"))
start = time.perf_counter()
experiment = ClassificationExperiment()
experiment.setup(
    frame, target="target", test_data=frame.head(50), index=False, fold_strategy=folds,
    session_id=0, verbose=False, html=False, system_log=False,
)
experiment.compare_models(include=sys.argv[2:], sort="AUC", verbose=False)
print(json.dumps([time.perf_counter() - start, float(experiment.pull()["AUC"].max())]))
"""


def compare_with_finml(table: pd.DataFrame, target: str) -> float:
    """Return the best model's mean AUC over the folds, as PyCaret reports it."""
    task = fm.table_task(table, target)
    fits = fm.fit_models(task, _PYCARET_KEYS)
    if failures := {fit.key: fit.failure for fit in fits if fit.failure}:
        raise RuntimeError(failures)
    return fm.compare_models(task, fits).leaderboard["auc"].max()


def compare_with_pycaret(table: pd.DataFrame, target: str) -> Timing:
    """Return PyCaret's time without its imports, and its best AUC on the same folds."""
    if not (python := os.environ.get("FINML_PYCARET_PYTHON")):
        raise ModuleNotFoundError("FINML_PYCARET_PYTHON is not set")
    task = fm.table_task(table, target)
    fold_numbers = np.empty(len(task.target), dtype=int)
    for number, fold in enumerate(task.folds):
        fold_numbers[fold.test] = number
    with tempfile.TemporaryDirectory() as working_directory:  # for PyCaret's log
        path = Path(working_directory, "rows.csv")
        task.features.assign(target=task.target, fold=fold_numbers).to_csv(path, index=False)
        command = [python, "-c", _PYCARET_SCRIPT, str(path), *_PYCARET_KEYS.values()]
        output = subprocess.check_output(command, cwd=working_directory, text=True)
    return Timing(*json.loads(output.splitlines()[-1]))


def run_plain_volatility_script(prices: pd.DataFrame) -> dict[str, float]:
    """Refit the same four kinds of model yearly, on every fifth date, and return their QLIKE."""
    returns = prices.transform(np.log).diff()
    squares = returns**2
    ewma = squares.ewm(alpha=0.06, min_periods=20).mean() ** 0.5
    features = {f"return_{n}": returns.rolling(n).sum() for n in (1, 5, 21, 63, 126)}
    features |= {f"volatility_{n}": returns.rolling(n).std() for n in (5, 21, 63)}
    features |= {"ewma": ewma, "skew": returns.rolling(63).skew()}
    features["zscore"] = (prices - prices.rolling(63).mean()) / prices.rolling(63).std()
    har = {f"har_{n}": squares.rolling(n).mean() ** 0.5 for n in (1, 5, 21)}
    ratios = {
        f"ratio_{n}": np.log(squares.ewm(halflife=n).mean() ** 0.5 / ewma)
        for n in (2, 32, 126, 504)
    }
    panels = features | har | ratios | {"target": squares.rolling(21).mean().shift(-21) ** 0.5}
    rows = pd.DataFrame({name: pd.DataFrame(panel).stack() for name, panel in panels.items()})
    rows = rows.replace([np.inf, -np.inf], np.nan).dropna().query("target > 0 and ewma > 0")
    period = prices.index.get_indexer(rows.index.get_level_values(0))
    boosting = HistGradientBoostingRegressor(max_iter=50, max_depth=3, early_stopping=False)
    models = {
        "ridge": (make_pipeline(StandardScaler(), Ridge()), list(features)),
        "har": (LinearRegression(), list(har)),
        "log_har": (make_pipeline(StandardScaler(), Ridge()), list(ratios)),
        "gradient_boosting": (boosting, list(features)),
    }
    losses: dict[str, list[pd.Series]] = {key: [] for key in models}
    for start in range(period[0] + 294, period[-1], 252):
        train = rows[(period < start - 21) & (period % 5 == 0)]
        test = rows[(period >= start) & (period < start + 252)]
        for key, (model, columns) in models.items():
            target = train["target"] if key == "har" else np.log(train["target"] / train["ewma"])
            forecast = model.fit(train[columns], target).predict(test[columns])
            forecast = forecast if key == "har" else test["ewma"] * np.exp(forecast)
            ratio = (test["target"] / forecast) ** 2
            losses[key].append(ratio - np.log(ratio) - 1)
    return {key: float(pd.concat(parts).mean()) for key, parts in losses.items()}


def iter_comparisons() -> Iterator[Comparison]:
    for name, target in _TARGETS.items():
        table = fm.load_table(name)
        yield Comparison(
            f"Nine classifiers, five folds, `{name}`",
            "PyCaret on the same folds",
            partial(compare_with_finml, table, target),
            partial(compare_with_pycaret, table, target),
            "Best AUC {:.4f} against {:.4f}".format,
        )
    market = load_broad_market()
    yield Comparison(
        "Default volatility comparison, 504 stocks, yearly refits",
        "pandas and scikit-learn, with the same kinds of model",
        lambda: fm.compare_models(fm.forecast_task(market.replace(), "volatility")),
        partial(run_plain_volatility_script, market.frame),
    )

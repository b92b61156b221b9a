"""The data at each size, and the results that other functions take as arguments."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.datasets import ItemLists, make_market, make_minute_market, make_zipf_baskets
from finml_core.anomalies.marks import CONFIRMED

_SCALE = {"large": 1, "tenfold": 10}


class Inputs:
    """Lazily built arguments. The table has about as many values as the market.

    For the size "minutes", only the markets differ from the samples.
    """

    def __init__(self, size: str, directory: Path) -> None:
        self.size, self.directory, self.scale = size, directory, _SCALE.get(size, 0)

    @cached_property
    def _market(self) -> fm.Market:
        return make_market(self.size)

    @property
    def market(self) -> fm.Market:
        """A new copy on each access, so that no call finds the returns cached."""
        return self._market.replace()

    @property
    def prices(self) -> pd.DataFrame:
        return self._market.frame

    @property
    def asset(self) -> str:
        return self._market.assets[0]

    @property
    def date(self) -> pd.Timestamp:
        return self._market.dates[-10]

    @property
    def marks(self) -> list[tuple[str, str, str]]:
        return [(f"{self.date:%Y-%m-%d}", self.asset, CONFIRMED)]

    @cached_property
    def table(self) -> pd.DataFrame:
        table = fm.load_table("credit_default")
        if not self.scale:
            return table
        rng, row_count = np.random.default_rng(0), 100_000 * self.scale
        extra_columns = pd.DataFrame(rng.standard_t(5, (row_count, 21))).add_prefix("x")
        resampled = table.sample(row_count, replace=True, random_state=0, ignore_index=True)
        # Add jitter, so that the resampled rows are distinct.
        resampled[["balance", "income"]] += rng.random((row_count, 2))
        return resampled.join(extra_columns)

    @cached_property
    def series(self) -> pd.DataFrame:
        """One random walk, as long as the table."""
        increments = np.random.default_rng(0).normal(size=len(self.table))
        return pd.DataFrame(
            {"x": increments.cumsum()}, pd.date_range("2000", periods=len(increments), freq="min")
        )

    @cached_property
    def item_lists(self) -> ItemLists:
        return (
            make_zipf_baskets(100_000 * self.scale, 1.0) if self.scale else list(fm.load_baskets())
        )

    @cached_property
    def baskets(self) -> fm.Baskets:
        return fm.mine_rules(self.item_lists, screen=False).baskets

    @cached_property
    def rules(self) -> fm.Rules:
        return fm.mine_rules(self.baskets, min_confidence=0.2)

    @property
    def book_seconds(self) -> int:
        return 23_400 * self.scale or 3_600

    @cached_property
    def book(self) -> fm.OrderBook:
        return fm.simulate_book(self.book_seconds)

    @cached_property
    def ohlcv_market(self) -> fm.Market:
        if self.size == "minutes":
            return make_minute_market(ohlcv=True)
        return (
            fm.simulate_market(50 * self.scale, 5000)
            if self.scale
            else fm.load_sample("tech_ohlcv")
        )

    @property
    def features(self) -> fm.FeatureSet:
        return fm.compute_features(self.market)

    @cached_property
    def evidence(self) -> fm.FeatureEvidence:
        return fm.check_features(self.features)

    @cached_property
    def risk(self) -> fm.RiskDecomposition:
        return fm.decompose_risk(self.market)

    @cached_property
    def benchmark_risk(self) -> fm.RiskDecomposition:
        index = (1 + self._market.returns().mean(axis=1).fillna(0)).cumprod().rename("Index")
        return fm.decompose_risk(self._market.replace(benchmark=index))

    @cached_property
    def clusters(self) -> fm.Clusters:
        return fm.cluster_assets(self.market)

    @cached_property
    def segments(self) -> fm.Clusters:
        return fm.cluster_rows(self.table, 4)

    @cached_property
    def alarms(self) -> fm.Alarms:
        return fm.detect_anomalies(self.market)

    @cached_property
    def alarm_pair(self) -> list[fm.Alarms]:
        return [self.alarms, fm.detect_anomalies(self.market, detector="zscore")]

    @cached_property
    def row_scores(self) -> fm.RowScores:
        return fm.score_rows(self.table)

    @property
    def task(self) -> fm.Task:
        """A new task on each access, because a task caches its prepared folds."""
        return fm.table_task(self.table, "default")

    @cached_property
    def contest(self) -> fm.ModelComparison:
        return fm.compare_models(self.task, ["logistic", "lda"])

    @cached_property
    def grid_search(self) -> fm.ModelComparison:
        return fm.compare_models(self.task, ["logistic"], search="grid")

    @cached_property
    def trained(self) -> fm.TrainedModel:
        return fm.train_model(self.task, "logistic")

    @cached_property
    def forecasts(self) -> fm.ModelComparison:
        return fm.compare_models(fm.forecast_task(self.market, "volatility", final=0.2), ["ridge"])

    @cached_property
    def signal(self) -> fm.SignalEvaluation:
        return fm.evaluate_signal(self.market, "momentum_252_21")

    @cached_property
    def regimes(self) -> fm.Regimes:
        return fm.detect_regimes(self.market)

    @cached_property
    def characteristic_market(self) -> fm.Market:
        return self.market.add_characteristics({"size": self.prices.iloc[::21]})

    def write_csv(self, name: str, content: pd.DataFrame) -> Path:
        if not (path := self.directory / f"{self.size}_{name}.csv").exists():
            content.round(4).to_csv(path, index=isinstance(content.index, pd.DatetimeIndex))
        return path

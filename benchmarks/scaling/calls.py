"""One call of each public function. Building the arguments is not timed."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.scaling.inputs import Inputs

CallFactory = Callable[[Inputs], Callable[[], object]]

UNTIMED = {"fetch_yahoo": "it is bound by the network", "watch": "it only registers a callback"}

# Functions whose only argument is one of the inputs.
_FUNCTIONS_BY_INPUT = {
    "market": "check_components check_growth check_health cluster_assets compare_distances "
    "correlate_columns decompose_risk describe_columns detect_anomalies find_alerts forecast_task "
    "future_values map_coverage market_baskets measure_turbulence plant_shocks scan_differencing "
    "summarize_market compute_market_factor detect_regimes market_to_table track_regimes",
    "table": "decompose_table get_lineage rank_peer_groups "
    "cluster_rows compare_row_detectors infer_structure score_rows table_baskets "
    "table_task",
    "item_lists": "mine_rules",
    "baskets": "describe_baskets pair_lifts",
    "rules": "hold_out_rules",
    "book": "book_features check_book",
    "features": "check_features relate_features",
    "evidence": "measure_information select_features",
    "risk": "bootstrap_risk extract_factors split_portfolio",
    "benchmark_risk": "replicate_benchmark",
    "clusters": "bootstrap_clusters check_clusters count_clusters diversify map_clusters "
    "match_sectors ordered_correlation profile_clusters spanning_tree track_clusters",
    "segments": "profile_segments",
    "alarms": "check_alarms review_alarms",
    "alarm_pair": "check_events compare_detectors",
    "row_scores": "check_rows",
    "task": "fold_table",
    "contest": "class_curves confidence_set",
    "trained": "coefficients",
    "forecasts": "score_final",
    "regimes": "check_regimes describe_regimes measure_regime_delays",
    "signal": "check_signal compare_signal_costs compute_ic_decay rank_latest_signal "
    "split_signal_by_sector split_signal_by_year summarize_quantiles",
    "characteristic_market": "measure_coverage",
}


def _bind_input(function: str, source: str, *args: Any, **options: Any) -> CallFactory:
    return lambda inputs: partial(getattr(fm, function), getattr(inputs, source), *args, **options)


def _compute_every_feature(market: fm.Market) -> None:
    deque(fm.compute_features(market).values(), 0)  # the mapping is lazy


def _compute_momentum(market: fm.Market) -> pd.DataFrame:
    return market.frame.pct_change(21)


def _make_quotes(inputs: Inputs) -> pd.DataFrame:
    bid = 100 + inputs.series["x"].abs() / 100
    return pd.DataFrame({"bid": bid, "ask": bid + 0.02, "bid_size": 100, "ask_size": 200})


def _make_sector_table(inputs: Inputs) -> pd.DataFrame:
    return pd.Series(inputs.market.sectors, name="sector").rename_axis("ticker").reset_index()


def _make_purchases(inputs: Inputs) -> pd.DataFrame:
    return pd.Series(inputs.item_lists, name="item").explode().rename_axis("basket").reset_index()


CALLS: dict[str, CallFactory] = {
    **{
        name: _bind_input(name, source)
        for source, names in _FUNCTIONS_BY_INPUT.items()
        for name in names.split()
    },
    "adf_test": lambda inputs: partial(fm.adf_test, inputs.series["x"]),
    "audit_feature": lambda inputs: partial(fm.audit_feature, _compute_momentum, inputs.market),
    "baskets_behind": lambda inputs: partial(
        fm.baskets_behind, inputs.baskets, inputs.item_lists[0][:1], inputs.item_lists[1][0]
    ),
    "backtest_value_at_risk": lambda inputs: partial(
        fm.backtest_value_at_risk, fm.evaluate_portfolio(inputs.market).returns, 0.95, window=50
    ),
    "compare_allocations": _bind_input(
        "compare_allocations", "market", window=100, rebalance_every=252
    ),
    "compare_estimators": _bind_input(
        "compare_estimators", "market", window=100, rebalance_every=252
    ),
    "evaluate_portfolio": _bind_input("evaluate_portfolio", "market"),
    "forecast_tail_risk": _bind_input("forecast_tail_risk", "market"),
    "replay_crises": _bind_input("replay_crises", "market"),
    "run_backtest": lambda inputs: partial(
        fm.run_backtest, inputs.market, inputs.prices.notna() / inputs.prices.shape[1]
    ),
    "shock_portfolio": _bind_input("shock_portfolio", "risk", "PC1", by="component"),
    "check_unit_roots": _bind_input("check_unit_roots", "series", "x"),
    "compare_groups": _bind_input("compare_groups", "table", "balance", "default"),
    "compare_models": _bind_input("compare_models", "task", ["logistic", "lda"]),
    "compare_volatility": lambda inputs: partial(
        fm.compare_volatility, inputs.ohlcv_market, inputs.ohlcv_market.assets[0]
    ),
    "compute_features": lambda inputs: partial(_compute_every_feature, inputs.market),
    "confusion_matrix": _bind_input("confusion_matrix", "contest", "logistic"),
    "count_values": _bind_input("count_values", "table", "balance"),
    "cross_tabulate": _bind_input("cross_tabulate", "table", "balance", "default"),
    "describe_distribution": _bind_input("describe_distribution", "table", "balance"),
    "effective_bets": lambda inputs: partial(fm.effective_bets, np.ones(inputs.prices.shape[1])),
    "estimate_seconds": _bind_input("estimate_seconds", "task", "logistic"),
    "explain_alarm": lambda inputs: partial(
        fm.explain_alarm, inputs.alarms, inputs.date, inputs.asset
    ),
    "explain_day": lambda inputs: partial(fm.explain_day, inputs.market, inputs.date),
    "fit_model": _bind_input("fit_model", "task", "logistic"),
    "fit_models": _bind_input("fit_models", "task", ["logistic", "lda"]),
    "forecast_latest": lambda inputs: partial(
        fm.forecast_latest, fm.train_model(inputs.forecasts.task, "ridge")
    ),
    "fractional_difference": lambda inputs: partial(
        fm.fractional_difference, inputs.prices.transform(np.log)
    ),
    "fractional_weights": lambda inputs: partial(fm.fractional_weights, 0.5, len(inputs.table)),
    "gavrilov_similarity": lambda inputs: partial(
        fm.gavrilov_similarity, inputs.market.sectors, np.arange(inputs.prices.shape[1]) % 7
    ),
    "kpss_test": lambda inputs: partial(fm.kpss_test, inputs.series["x"]),
    "label_marks": lambda inputs: partial(fm.label_marks, inputs.market, inputs.marks),
    "load_baskets": lambda _: fm.load_baskets,
    "load_sample": lambda _: fm.load_sample,
    "load_table": lambda _: fm.load_table,
    "measure_memory": _bind_input("measure_memory", "series", "x"),
    "model_residuals": _bind_input("model_residuals", "forecasts", "ridge"),
    "most_similar": lambda inputs: partial(fm.most_similar, inputs.clusters, inputs.asset),
    "partial_dependence": _bind_input("partial_dependence", "trained", "balance"),
    "penalty_path": lambda inputs: partial(
        fm.penalty_path, fm.train_model(inputs.forecasts.task, "ridge")
    ),
    "permutation_importance": _bind_input("permutation_importance", "task", "logistic"),
    "build_scorecard": _bind_input("build_scorecard", "task"),
    "explain_predictions": lambda inputs: partial(
        fm.explain_predictions, inputs.trained, inputs.table.head(100)
    ),
    "make_template": _bind_input("make_template", "task"),
    "measure_stability": lambda inputs: partial(fm.measure_stability, inputs.trained, inputs.table),
    "rank_terms": lambda inputs: partial(
        fm.rank_terms,
        fm.train_model(fm.table_task(inputs.table, text_columns=["student"]), "naive_bayes"),
    ),
    "read_new_rows": lambda inputs: partial(
        fm.read_new_rows, inputs.write_csv("new", inputs.table), types=inputs.task.column_types
    ),
    "tabulate_gains": _bind_input("tabulate_gains", "contest"),
    "predict_rows": lambda inputs: partial(fm.predict_rows, inputs.trained, inputs.table),
    "profile_feature": lambda inputs: partial(
        fm.profile_feature, inputs.evidence, next(iter(inputs.features))
    ),
    "read_anomalies": lambda inputs: partial(
        fm.read_anomalies,
        inputs.write_csv(
            "anomalies",
            pd.DataFrame({"date": str(inputs.date.date()), "asset": inputs.prices.columns}),
        ),
        market=inputs.market,
    ),
    "read_baskets": lambda inputs: partial(
        fm.read_baskets, inputs.write_csv("baskets", _make_purchases(inputs))
    ),
    "read_book": lambda inputs: partial(
        fm.read_book, inputs.write_csv("quotes", _make_quotes(inputs).rename_axis("time"))
    ),
    "read_data": lambda inputs: partial(fm.read_data, inputs.write_csv("prices", inputs.prices)),
    "read_labels": lambda inputs: partial(
        fm.read_labels, inputs.write_csv("labels", _make_sector_table(inputs))
    ),
    "read_market": lambda inputs: partial(
        fm.read_market, inputs.write_csv("prices", inputs.prices)
    ),
    "read_table": lambda inputs: partial(fm.read_table, inputs.write_csv("table", inputs.table)),
    "relate_columns": _bind_input("relate_columns", "table", "balance", "income"),
    "repair_market": _bind_input("repair_market", "market", ["splits", "spikes"]),
    "roll_risk": _bind_input("roll_risk", "risk", 252, 42),
    "row_labels": _bind_input("row_labels", "table", "default"),
    "score_against_labels": lambda inputs: partial(
        fm.score_against_labels, inputs.alarms.scores, inputs.market.returns().abs() > 0.1, 3.0
    ),
    "simulate_book": _bind_input("simulate_book", "book_seconds"),
    "simulate_market": lambda inputs: partial(
        fm.simulate_market, *inputs.prices.shape[::-1], ohlcv=False
    ),
    "train_model": _bind_input("train_model", "task", "logistic"),
    "tree_nodes": lambda inputs: partial(fm.tree_nodes, fm.train_model(inputs.task, "tree")),
    "compare_predictors": lambda inputs: partial(
        fm.compare_predictors,
        fm.forecast_task(inputs.market.select(assets=[inputs.asset]), "return"),
    ),
    "compare_signals": lambda inputs: partial(
        fm.compare_signals, [inputs.signal, fm.evaluate_signal(inputs.market, "volatility_63")]
    ),
    "compute_deflated_sharpe_ratio": lambda _: partial(
        fm.compute_deflated_sharpe_ratio, 1.0, n_periods=1250, n_trials=100
    ),
    "describe_returns_by_regime": lambda inputs: partial(
        fm.describe_returns_by_regime, inputs.signal.long_short_returns, inputs.regimes
    ),
    "double_sort_signal": _bind_input("double_sort_signal", "signal", "volatility_63"),
    "evaluate_signal": _bind_input("evaluate_signal", "market", "momentum_252_21"),
    "is_characteristics_file": lambda inputs: partial(
        fm.is_characteristics_file,
        inputs.write_csv("prices", inputs.prices),
        assets=list(inputs.market.assets),
    ),
    "predict_signal": lambda inputs: partial(
        fm.predict_signal, fm.forecast_task(inputs.market, "return"), "ridge"
    ),
    "read_characteristics": lambda inputs: partial(
        fm.read_characteristics, inputs.write_csv("size", inputs.prices.iloc[::21])
    ),
    "read_factors": lambda inputs: partial(
        fm.read_factors, inputs.write_csv("factors", inputs.market.returns().iloc[1:, :3])
    ),
    "regress_fama_macbeth": _bind_input(
        "regress_fama_macbeth", "market", ["momentum_252_21", "volatility_63"]
    ),
    "regress_on_factors": lambda inputs: partial(
        fm.regress_on_factors,
        inputs.signal.long_short_returns,
        fm.compute_market_factor(inputs.market),
    ),
    "split_by_regime": lambda inputs: partial(
        fm.split_by_regime, inputs.signal.long_short_returns, inputs.regimes.online
    ),
    "table_to_market": lambda inputs: partial(
        fm.table_to_market, fm.market_to_table(inputs.market)
    ),
    "transform_table": _bind_input(
        "transform_table", "table", [{"step": "ratio", "column": "balance", "other": "income"}]
    ),
    "tuning_results": _bind_input("tuning_results", "grid_search", "logistic"),
}

"""Bring prices or a table, see what is in them, and be told whether it is more than noise."""

from finml_core.anomalies.alerts import find_alerts, review_alarms
from finml_core.anomalies.detection import Alarms, detect_anomalies
from finml_core.anomalies.explanation import AlarmExplanation, explain_alarm
from finml_core.anomalies.label_columns import row_labels
from finml_core.anomalies.labels import (
    InjectedShocks,
    LabelMetrics,
    plant_shocks,
    score_against_labels,
)
from finml_core.anomalies.marks import KnownAnomalies, label_marks, read_anomalies
from finml_core.anomalies.peers import rank_peer_groups
from finml_core.anomalies.row_scores import RowScores
from finml_core.anomalies.row_significance import RowCheck, check_rows
from finml_core.anomalies.rows import compare_row_detectors, score_rows
from finml_core.anomalies.significance import AlarmEvidence, check_alarms
from finml_core.anomalies.turbulence import (
    Turbulence,
    TurbulenceAttribution,
    explain_day,
    measure_turbulence,
)
from finml_core.anomalies.validation import (
    DetectorAgreement,
    EventCheck,
    check_events,
    compare_detectors,
)
from finml_core.clustering.distance_comparison import (
    DistanceComparison,
    compare_distances,
    gavrilov_similarity,
)
from finml_core.clustering.diversification import DiversificationBacktest, diversify
from finml_core.clustering.fit import ClusterCounts, Clusters, cluster_assets, count_clusters
from finml_core.clustering.profiles import (
    ClusterProfiles,
    NearestAssets,
    SectorMatch,
    match_sectors,
    most_similar,
    ordered_correlation,
    profile_clusters,
)
from finml_core.clustering.projection import ClusterMap, map_clusters
from finml_core.clustering.rolling import ClusterHistory, track_clusters
from finml_core.clustering.segments import Segments, cluster_rows, profile_segments
from finml_core.clustering.significance import ClusterCheck, check_clusters
from finml_core.clustering.spanning_tree import SpanningTree, spanning_tree
from finml_core.clustering.stability import ClusterStability, bootstrap_clusters
from finml_core.data.baskets import Baskets
from finml_core.data.characteristic_coverage import CharacteristicCoverage, measure_coverage
from finml_core.data.characteristics import Characteristic, Characteristics
from finml_core.data.io.characteristics import CharacteristicsReading, read_characteristics
from finml_core.data.io.grid import File
from finml_core.data.market import Market
from finml_core.data.quality import DataQualityReport, check_health, repair_market
from finml_core.data.quality.coverage import Coverage, map_coverage
from finml_core.data.readers.characteristic_detection import is_characteristics_file
from finml_core.data.readers.labels import read_labels
from finml_core.data.readers.reading import (
    Reading,
    read_baskets,
    read_data,
    read_market,
    read_table,
)
from finml_core.data.readers.ticker_lists import TICKER_LISTS
from finml_core.data.readers.yahoo import fetch_yahoo
from finml_core.data.samples import SAMPLES, load_baskets, load_sample, load_table
from finml_core.data.simulate import simulate_market
from finml_core.data.steps.lineage import TableLineage, get_lineage
from finml_core.data.steps.shape import market_to_table, table_to_market
from finml_core.data.steps.transform import transform_table
from finml_core.data.structure import TableStructure, infer_structure
from finml_core.data.truth import SimulationTruth
from finml_core.errors import AmbiguousError, InputError
from finml_core.explore.correlation import (
    ColumnRelation,
    CorrelationEstimate,
    CorrelationMatrix,
    correlate_columns,
    relate_columns,
)
from finml_core.explore.counts import (
    BasketCounts,
    CrossTab,
    Frequencies,
    count_values,
    cross_tabulate,
    describe_baskets,
)
from finml_core.explore.distribution import (
    BoxPlots,
    Distribution,
    GroupComparison,
    compare_groups,
    describe_distribution,
)
from finml_core.explore.performance import GrowthCheck, Performance, check_growth, summarize_market
from finml_core.explore.stationarity import StationarityTest, adf_test, kpss_test
from finml_core.explore.summary import ColumnSummary, describe_columns
from finml_core.explore.time_series import (
    Autocorrelation,
    Correlogram,
    UnitRootTests,
    check_unit_roots,
    measure_memory,
)
from finml_core.features.audit import LookAheadAudit, audit_feature
from finml_core.features.compute import FeatureSet, compute_features
from finml_core.features.evidence.correlation import FeatureEvidence, check_features
from finml_core.features.evidence.information import MutualInformation, measure_information
from finml_core.features.evidence.lasso import FeatureSelection, select_features
from finml_core.features.evidence.profile import FeatureProfile, profile_feature
from finml_core.features.evidence.redundancy import FeatureCorrelation, relate_features
from finml_core.features.fracdiff import (
    DifferencingScan,
    fractional_difference,
    fractional_weights,
    scan_differencing,
)
from finml_core.features.orderbook.book import OrderBook
from finml_core.features.orderbook.measures import book_features
from finml_core.features.orderbook.read import read_book
from finml_core.features.orderbook.significance import BookCheck, check_book
from finml_core.features.orderbook.simulate import simulate_book
from finml_core.features.targets import future_values
from finml_core.features.volatility_comparison import VolatilityComparison, compare_volatility
from finml_core.models.coefficients import Coefficients, PenaltyPath, coefficients, penalty_path
from finml_core.models.compare import (
    FinalScore,
    ModelComparison,
    compare_models,
    confidence_set,
    score_final,
)
from finml_core.models.credit.gains import GainsTable, tabulate_gains
from finml_core.models.credit.scorecard import Scorecard, build_scorecard
from finml_core.models.credit.stability import PopulationStability, measure_stability
from finml_core.models.cross_section import predict_signal
from finml_core.models.diagnostics import (
    ClassCurves,
    ConfusionMatrix,
    CostAnalysis,
    Residuals,
    class_curves,
    confusion_matrix,
    model_residuals,
)
from finml_core.models.explain import Explanation, explain_predictions
from finml_core.models.fit import TrainedModel, estimate_seconds, fit_model, fit_models, train_model
from finml_core.models.inspection import (
    PartialDependence,
    PermutationImportance,
    TreeNodes,
    TuningResult,
    partial_dependence,
    permutation_importance,
    tree_nodes,
    tuning_results,
)
from finml_core.models.predict import forecast_latest, make_template, predict_rows
from finml_core.models.results import ModelFit
from finml_core.models.single_predictors import PredictorComparison, compare_predictors
from finml_core.models.tasks.forecast import forecast_task
from finml_core.models.tasks.new_rows import read_new_rows
from finml_core.models.tasks.table import table_task
from finml_core.models.tasks.task import Task, fold_table
from finml_core.models.terms import TermRanking, rank_terms
from finml_core.portfolio.backtest import Backtest, run_backtest
from finml_core.portfolio.comparison import (
    AllocationComparison,
    compare_allocations,
    compare_estimators,
)
from finml_core.portfolio.factors import (
    FactorRegression,
    compute_market_factor,
    read_factors,
    regress_on_factors,
)
from finml_core.portfolio.report import PortfolioReport, evaluate_portfolio
from finml_core.portfolio.stress import CrisisReplay, ShockResult, replay_crises, shock_portfolio
from finml_core.portfolio.tail_risk import TailRisk, forecast_tail_risk
from finml_core.portfolio.value_at_risk import ValueAtRiskBacktest, backtest_value_at_risk
from finml_core.progress import watch
from finml_core.regimes.delays import RegimeDelays, measure_regime_delays
from finml_core.regimes.detection import Regimes, detect_regimes
from finml_core.regimes.online import OnlineRegimes, track_regimes
from finml_core.regimes.profiles import RegimeProfile, describe_regimes, describe_returns_by_regime
from finml_core.regimes.significance import RegimeCheck, VolatilityForecastTest, check_regimes
from finml_core.regimes.split import RegimeContrast, RegimeSplit, split_by_regime
from finml_core.risk.bootstrap import RiskBands, bootstrap_risk
from finml_core.risk.decomposition import (
    RiskDecomposition,
    RiskFactors,
    decompose_risk,
    extract_factors,
)
from finml_core.risk.portfolio import (
    Benchmark,
    PortfolioSplit,
    RiskSplit,
    effective_bets,
    replicate_benchmark,
    split_portfolio,
)
from finml_core.risk.rolling import RollingRisk, roll_risk
from finml_core.risk.significance import ComponentCheck, MarchenkoPastur, check_components
from finml_core.risk.table import TableDecomposition, decompose_table
from finml_core.rules.holdout import HeldOutRules, hold_out_rules
from finml_core.rules.inspection import baskets_behind, pair_lifts
from finml_core.rules.market_baskets import market_baskets
from finml_core.rules.mine import Rules, mine_rules
from finml_core.rules.table_baskets import table_baskets
from finml_core.signals.breakdown import (
    compare_signal_costs,
    compute_ic_decay,
    rank_latest_signal,
    split_signal_by_sector,
    split_signal_by_year,
)
from finml_core.signals.double_sort import DoubleSort, double_sort_signal
from finml_core.signals.evaluation import evaluate_signal
from finml_core.signals.fama_macbeth import FamaMacBeth, regress_fama_macbeth
from finml_core.signals.result import SignalEvaluation
from finml_core.signals.significance import SignalCheck, check_signal, compute_deflated_sharpe_ratio
from finml_core.signals.summary import compare_signals, summarize_quantiles

__all__ = [
    "SAMPLES",
    "TICKER_LISTS",
    "AlarmEvidence",
    "AlarmExplanation",
    "Alarms",
    "AllocationComparison",
    "AmbiguousError",
    "Autocorrelation",
    "Backtest",
    "BasketCounts",
    "Baskets",
    "Benchmark",
    "BookCheck",
    "BoxPlots",
    "Characteristic",
    "CharacteristicCoverage",
    "Characteristics",
    "CharacteristicsReading",
    "ClassCurves",
    "ClusterCheck",
    "ClusterCounts",
    "ClusterHistory",
    "ClusterMap",
    "ClusterProfiles",
    "ClusterStability",
    "Clusters",
    "Coefficients",
    "ColumnRelation",
    "ColumnSummary",
    "ComponentCheck",
    "ConfusionMatrix",
    "CorrelationEstimate",
    "CorrelationMatrix",
    "Correlogram",
    "CostAnalysis",
    "Coverage",
    "CrisisReplay",
    "CrossTab",
    "DataQualityReport",
    "DetectorAgreement",
    "DifferencingScan",
    "DistanceComparison",
    "Distribution",
    "DiversificationBacktest",
    "DoubleSort",
    "EventCheck",
    "Explanation",
    "FactorRegression",
    "FamaMacBeth",
    "FeatureCorrelation",
    "FeatureEvidence",
    "FeatureProfile",
    "FeatureSelection",
    "FeatureSet",
    "File",
    "FinalScore",
    "Frequencies",
    "GainsTable",
    "GroupComparison",
    "GrowthCheck",
    "HeldOutRules",
    "InjectedShocks",
    "InputError",
    "KnownAnomalies",
    "LabelMetrics",
    "LookAheadAudit",
    "MarchenkoPastur",
    "Market",
    "ModelComparison",
    "ModelFit",
    "MutualInformation",
    "NearestAssets",
    "OnlineRegimes",
    "OrderBook",
    "PartialDependence",
    "PenaltyPath",
    "Performance",
    "PermutationImportance",
    "PopulationStability",
    "PortfolioReport",
    "PortfolioSplit",
    "PredictorComparison",
    "Reading",
    "RegimeCheck",
    "RegimeContrast",
    "RegimeDelays",
    "RegimeProfile",
    "RegimeSplit",
    "Regimes",
    "Residuals",
    "RiskBands",
    "RiskDecomposition",
    "RiskFactors",
    "RiskSplit",
    "RollingRisk",
    "RowCheck",
    "RowScores",
    "Rules",
    "Scorecard",
    "SectorMatch",
    "Segments",
    "ShockResult",
    "SignalCheck",
    "SignalEvaluation",
    "SimulationTruth",
    "SpanningTree",
    "StationarityTest",
    "TableDecomposition",
    "TableLineage",
    "TableStructure",
    "TailRisk",
    "Task",
    "TermRanking",
    "TrainedModel",
    "TreeNodes",
    "TuningResult",
    "Turbulence",
    "TurbulenceAttribution",
    "UnitRootTests",
    "ValueAtRiskBacktest",
    "VolatilityComparison",
    "VolatilityForecastTest",
    "adf_test",
    "audit_feature",
    "backtest_value_at_risk",
    "baskets_behind",
    "book_features",
    "bootstrap_clusters",
    "bootstrap_risk",
    "build_scorecard",
    "check_alarms",
    "check_book",
    "check_clusters",
    "check_components",
    "check_events",
    "check_features",
    "check_growth",
    "check_health",
    "check_regimes",
    "check_rows",
    "check_signal",
    "check_unit_roots",
    "class_curves",
    "cluster_assets",
    "cluster_rows",
    "coefficients",
    "compare_allocations",
    "compare_detectors",
    "compare_distances",
    "compare_estimators",
    "compare_groups",
    "compare_models",
    "compare_predictors",
    "compare_row_detectors",
    "compare_signal_costs",
    "compare_signals",
    "compare_volatility",
    "compute_deflated_sharpe_ratio",
    "compute_features",
    "compute_ic_decay",
    "compute_market_factor",
    "confidence_set",
    "confusion_matrix",
    "correlate_columns",
    "count_clusters",
    "count_values",
    "cross_tabulate",
    "decompose_risk",
    "decompose_table",
    "describe_baskets",
    "describe_columns",
    "describe_distribution",
    "describe_regimes",
    "describe_returns_by_regime",
    "detect_anomalies",
    "detect_regimes",
    "diversify",
    "double_sort_signal",
    "effective_bets",
    "estimate_seconds",
    "evaluate_portfolio",
    "evaluate_signal",
    "explain_alarm",
    "explain_day",
    "explain_predictions",
    "extract_factors",
    "fetch_yahoo",
    "find_alerts",
    "fit_model",
    "fit_models",
    "fold_table",
    "forecast_latest",
    "forecast_tail_risk",
    "forecast_task",
    "fractional_difference",
    "fractional_weights",
    "future_values",
    "gavrilov_similarity",
    "get_lineage",
    "hold_out_rules",
    "infer_structure",
    "is_characteristics_file",
    "kpss_test",
    "label_marks",
    "load_baskets",
    "load_sample",
    "load_table",
    "make_template",
    "map_clusters",
    "map_coverage",
    "market_baskets",
    "market_to_table",
    "match_sectors",
    "measure_coverage",
    "measure_information",
    "measure_memory",
    "measure_regime_delays",
    "measure_stability",
    "measure_turbulence",
    "mine_rules",
    "model_residuals",
    "most_similar",
    "ordered_correlation",
    "pair_lifts",
    "partial_dependence",
    "penalty_path",
    "permutation_importance",
    "plant_shocks",
    "predict_rows",
    "predict_signal",
    "profile_clusters",
    "profile_feature",
    "profile_segments",
    "rank_latest_signal",
    "rank_peer_groups",
    "rank_terms",
    "read_anomalies",
    "read_baskets",
    "read_book",
    "read_characteristics",
    "read_data",
    "read_factors",
    "read_labels",
    "read_market",
    "read_new_rows",
    "read_table",
    "regress_fama_macbeth",
    "regress_on_factors",
    "relate_columns",
    "relate_features",
    "repair_market",
    "replay_crises",
    "replicate_benchmark",
    "review_alarms",
    "roll_risk",
    "row_labels",
    "run_backtest",
    "scan_differencing",
    "score_against_labels",
    "score_final",
    "score_rows",
    "select_features",
    "shock_portfolio",
    "simulate_book",
    "simulate_market",
    "spanning_tree",
    "split_by_regime",
    "split_portfolio",
    "split_signal_by_sector",
    "split_signal_by_year",
    "summarize_market",
    "summarize_quantiles",
    "table_baskets",
    "table_task",
    "table_to_market",
    "tabulate_gains",
    "track_clusters",
    "track_regimes",
    "train_model",
    "transform_table",
    "tree_nodes",
    "tuning_results",
    "watch",
]

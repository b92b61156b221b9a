"""The detectors. Each gives raw scores, dates × assets: larger is more unusual."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from finml_core.anomalies.estimators import (
    ESTIMATORS,
    MIN_TRAIN_ROWS,
    Scorer,
    average_scores,
    fit_iqr,
    fit_pca_residuals,
    fit_robust_zscore,
)
from finml_core.anomalies.point_in_time import (
    compute_expanding_tail_score,
    get_refit_interval,
    get_training_rows,
    get_warmup_length,
    list_refit_periods,
)
from finml_core.anomalies.time_of_day import remove_time_of_day
from finml_core.anomalies.unexplained import compute_z_scores, score_unexplained_returns
from finml_core.data.market import Market
from finml_core.data.returns import select_usable_returns
from finml_core.errors import InputError
from finml_core.methods import MethodRegistry, MethodSpec

CONSENSUS_MEMBERS = ("unexplained", "zscore", "knn", "isolation_forest", "pca")
_MAX_CELLS = 6_000_000  # for the detectors that score one asset-day at a time
_TRAIN_SAMPLE_SIZE = 800
_CLIP_SIGMAS = 4.0  # training values are winsorized at this many volatilities


def _build_cell_features(market: Market) -> np.ndarray:
    """Build point-in-time features, dates × assets × features.

    They are the z-score of the return, that less the date's median, and, where the market has them,
    log volume and log range less their recent means. The first is NaN without a return. Other
    missing features are 0.
    """
    returns, fields = compute_z_scores(market), market.fields
    traded = returns.dropna(how="all")
    extra_features = [returns.sub(traded.median(axis=1), axis=0)]
    activity = [fields["volume"]] if "volume" in fields else []
    if "high" in fields and "low" in fields:
        activity.append(fields["high"] - fields["low"])
    for amount in activity:
        adjusted = remove_time_of_day(market, amount.where(amount > 0))
        logs = pd.DataFrame(np.log(adjusted.to_numpy()), adjusted.index, adjusted.columns)
        extra_features.append(logs - logs.ewm(span=market.window(63, least=8)).mean().shift())
    return np.stack(
        [returns.to_numpy(), *(np.nan_to_num(feature) for feature in extra_features)], axis=-1
    )


def _score_pooled_cells(key: str, market: Market, seed: int, **options: Any) -> np.ndarray:
    """Score cells with one model for all assets, fitted on a sample of earlier cells."""
    _check_size(market, ESTIMATORS[key].label)
    features = _build_cell_features(market)
    present = np.isfinite(features[..., 0])
    scores = np.full(present.shape, np.nan)
    for train_rows, test_rows in list_refit_periods(market):
        cells = np.flatnonzero(present[train_rows])
        rng = np.random.default_rng([seed, test_rows.start])
        if len(cells) < MIN_TRAIN_ROWS or not present[test_rows].any():
            continue
        sampled_cells = rng.choice(cells, min(_TRAIN_SAMPLE_SIZE, len(cells)), replace=False)
        train = features[train_rows][np.divmod(sampled_cells, present.shape[1])]
        scale = train.clip(-_CLIP_SIGMAS, _CLIP_SIGMAS).std(0)
        scale[scale < 1e-9] = 1
        score = ESTIMATORS[key](train / scale, int(rng.integers(2**31)), **options)
        scores[test_rows][present[test_rows]] = score(
            features[test_rows][present[test_rows]] / scale
        )
    return scores


def _score_asset_columns(
    returns: pd.DataFrame,
    market: Market,
    fit: Callable[[np.ndarray], Scorer],
    train_length: int,
) -> np.ndarray:
    """Score with assets as columns, fitted on the last ``train_length`` rows."""
    values = returns.to_numpy()
    scores = np.full(values.shape, np.nan)
    for _, test_rows in list_refit_periods(market):
        history = values[get_training_rows(market, test_rows, train_length)]
        has_variance = np.fmax.reduce(history) > np.fmin.reduce(history)
        is_usable = has_variance & (np.isfinite(history).sum(0) >= MIN_TRAIN_ROWS)
        if is_usable.any():
            scores[test_rows, is_usable] = fit(history[:, is_usable])(
                values[test_rows][:, is_usable]
            )
    return scores


def _score_against_trailing_year(
    fit: Callable[[np.ndarray], Scorer], market: Market, seed: int
) -> np.ndarray:
    returns = remove_time_of_day(market, market.compute_log_returns())
    return _score_asset_columns(returns, market, fit, market.window(252, least=36))


def _score_zscore(market: Market, seed: int) -> np.ndarray:
    scores = np.abs(compute_z_scores(market).to_numpy())
    scores[: get_warmup_length(market)] = np.nan
    return scores


def _score_reconstruction_error(market: Market, seed: int, components: int) -> np.ndarray:
    def fit_scorer(history: np.ndarray) -> Scorer:
        clipped_history = history.clip(-_CLIP_SIGMAS, _CLIP_SIGMAS)
        residuals = fit_pca_residuals(clipped_history, seed, components)
        residual_scale = np.nanstd(residuals(clipped_history), 0).clip(min=0.1)

        def score_rows(values_to_score: np.ndarray) -> np.ndarray:
            # Add the clipped excess to its cell only, so that one shock flags one cell.
            clipped = values_to_score.clip(-_CLIP_SIGMAS, _CLIP_SIGMAS)
            return abs(residuals(clipped) + values_to_score - clipped) / residual_scale

        return score_rows

    return _score_asset_columns(
        compute_z_scores(market), market, fit_scorer, market.window(756, least=60)
    )


def _score_consensus(market: Market, seed: int) -> np.ndarray:
    _check_size(market, "Consensus")
    select_usable_returns(
        market,
        "Consensus",
        min_periods=2 * get_warmup_length(market) + get_refit_interval(market) + 5,
    )
    return average_scores(
        compute_expanding_tail_score(DETECTORS[key](market, seed), market)
        for key in CONSENSUS_MEMBERS
    )


def _check_size(market: Market, label: str) -> None:
    if market.frame.size > _MAX_CELLS:
        raise InputError(
            f"{label} takes up to {_MAX_CELLS:,} values, and this data has {market.frame.size:,}. "
            "Choose fewer assets or dates, or the default detector."
        )


def _make_market_detector(
    key: str, function: Callable[..., np.ndarray], summary: str = ""
) -> MethodSpec:
    return replace(ESTIMATORS[key], function=function, summary=summary or ESTIMATORS[key].summary)


# The first three have the highest recall on planted shocks.
DETECTORS: MethodRegistry[MethodSpec] = MethodRegistry(
    "detector",
    "Detector",
    MethodSpec(
        "unexplained",
        "Unexplained move",
        score_unexplained_returns,
        "What the asset's own volatility and the other assets' moves leave unexplained.",
    ),
    _make_market_detector(
        "consensus",
        _score_consensus,
        "The mean of unexplained move, z-score, nearest neighbours, Isolation Forest and PCA.",
    ),
    _make_market_detector("pca", _score_reconstruction_error),
    _make_market_detector(
        "robust_zscore", partial(_score_against_trailing_year, fit_robust_zscore)
    ),
    _make_market_detector(
        "zscore", _score_zscore, "The move, in units of the asset's recent volatility."
    ),
    _make_market_detector("iqr", partial(_score_against_trailing_year, fit_iqr)),
    *(
        _make_market_detector(key, partial(_score_pooled_cells, key))
        for key in ("isolation_forest", "knn", "lof", "dbscan", "one_class_svm")
    ),
)

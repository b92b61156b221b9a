"""The predictors of a market forecast, as dates × assets arrays and as rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.features.catalogue import CHARACTERISTICS_FAMILY
from finml_core.features.compute import FeatureSet
from finml_core.features.names import parse_name
from finml_core.formatting import format_count
from finml_core.models.tasks.exogenous import (
    compute_cluster_labels,
    compute_factor_features,
    compute_regime_feature,
)
from finml_core.models.tasks.task import MAX_CELLS

_MACRO_FAMILY = "Macro"
_CLUSTER, _REGIME = "cluster", "turbulent_regime_probability"


def list_default_features(market: Market) -> list[str]:
    """Return the characteristics, and return, volatility and shape features of up to six months.

    Among several assets a characteristic is ranked, because size and ratios are very skewed.
    """

    def scale_days(days: int, min_periods: int = 1) -> int:
        return market.get_asset_window(days, min_periods=min_periods)

    return_windows = {scale_days(1), scale_days(5, 2), scale_days(21, 3), scale_days(63, 6)}
    quarter = scale_days(63, 12)
    volatility_windows = {scale_days(5, 3), scale_days(21, 6), quarter}
    prefix = "rank:" if len(market.assets) > 1 else ""
    names = [
        *(f"{prefix}{name}" for name in market.characteristics),
        *(f"log_return_{periods}" for periods in sorted(return_windows)),
        f"momentum_{scale_days(126, 12)}_{scale_days(21)}",
        *(f"volatility_{periods}" for periods in sorted(volatility_windows)),
        "ewma_volatility",
        f"skew_{quarter}",
        f"zscore_{quarter}",
    ]
    return [name for name in names if _is_valid_feature(name, market)]


def _is_valid_feature(name: str, market: Market) -> bool:
    """Return False if, as for six months of minute bars, the window exceeds the feature's limit."""
    try:
        parse_name(name, market)
    except InputError:
        return False
    return True


@dataclass(frozen=True, eq=False)
class FeaturePanels:
    """The features of ``market`` on the dates that can have rows.

    Attributes
    ----------
    market
        The assets that are forecast.
    date_step
        Rows are on every n-th date, and on the last.
    has_rows
        By date of ``market``: whether it is one of those.
    panels, families
        By feature: its values as those dates × assets, and its family.
    is_ready
        All dates × assets: whether the asset has a price, and is past every feature's warm-up.
    cluster_count
        The number of categories of the cluster feature.
    """

    market: Market
    date_step: int
    has_rows: np.ndarray
    panels: dict[str, np.ndarray]
    families: dict[str, str]
    is_ready: np.ndarray
    cluster_count: int

    def select_rows(self, is_selected: np.ndarray) -> pd.DataFrame:
        """Return (date, asset) × features, for a mask of all dates × assets."""
        codes: list[Any] = list(np.nonzero(is_selected))
        mask = is_selected[self.has_rows]
        values = np.empty((len(self.panels), len(codes[0])), np.float32)
        for feature_values, panel in zip(values, self.panels.values(), strict=True):
            feature_values[:] = panel[mask]
            feature_values[np.isinf(feature_values)] = np.nan
        levels: list[Any] = [self.market.dates, self.market.assets]
        index = pd.MultiIndex(levels, codes, names=["date", "asset"], verify_integrity=False)
        frame = pd.DataFrame(values.T, index, list(self.panels), copy=False)
        if self.cluster_count:
            labels = pd.Index([str(code + 1) for code in range(self.cluster_count)])
            cluster_codes = frame[_CLUSTER].fillna(-1).to_numpy(np.int8)
            frame[_CLUSTER] = pd.Categorical.from_codes(cluster_codes, labels)
        return frame


def compute_feature_panels(
    feature_set: FeatureSet,
    target_market: Market,
    macro_frame: pd.DataFrame,
    *,
    clusters: int,
    factors: int,
    regimes: bool,
    stride: int,
) -> FeaturePanels:
    """Keep every date or, if that exceeds ``MAX_CELLS``, only the training dates of ``stride``."""
    market, shape = feature_set.market, target_market.frame.shape
    width = len(feature_set) + bool(clusters) + 2 * factors + regimes + macro_frame.shape[1]
    if not width:
        raise InputError("There is no feature to forecast from. Choose at least one.")
    cell_count = target_market.frame.size * width
    if cell_count > MAX_CELLS * stride:
        raise InputError(
            f"{format_count(shape[0], 'date')} of {format_count(shape[1], 'asset')} with "
            f"{format_count(width, 'feature')} are more than {MAX_CELLS * stride:,} values, the "
            "limit at this horizon. Choose fewer."
        )
    date_step = stride if cell_count > MAX_CELLS else 1
    has_rows = np.arange(shape[0]) % date_step == 0
    has_rows[-1] = True
    asset_indices = market.assets.get_indexer(target_market.assets)

    def iter_features() -> Iterator[tuple[str, str, np.ndarray]]:
        for name, frame in feature_set.items():
            yield name, feature_set.get_family(name), frame.to_numpy(np.float32)
        if clusters:
            yield _CLUSTER, "Clusters", compute_cluster_labels(market, clusters)[:, asset_indices]
        for name, values in (compute_factor_features(market, factors) if factors else {}).items():
            yield name, "Factors", values if values.shape[1] == 1 else values[:, asset_indices]
        if regimes:
            yield _REGIME, "Regimes", compute_regime_feature(market)
        for name in macro_frame.columns:
            yield name, _MACRO_FAMILY, macro_frame[[name]].to_numpy(np.float32)

    panels, families, first_rows = {}, {}, np.zeros(shape[1], int)
    for name, family, values in iter_features():
        kept_values = values[has_rows] if date_step > 1 else values
        panels[name] = np.broadcast_to(kept_values, (len(kept_values), shape[1]))
        families[name] = family
        # Only the warm-up drops rows. Preprocessing imputes later gaps, and a characteristic that
        # an asset has not yet reported.
        if family not in {_MACRO_FAMILY, CHARACTERISTICS_FAMILY}:
            is_missing = np.isnan(values)
            first_known = np.where(is_missing.all(axis=0), shape[0], is_missing.argmin(axis=0))
            first_rows = np.maximum(first_rows, first_known)
    is_ready = np.arange(shape[0])[:, None] >= first_rows
    is_ready &= target_market.compute_log_prices().notna().to_numpy()
    return FeaturePanels(target_market, date_step, has_rows, panels, families, is_ready, clusters)

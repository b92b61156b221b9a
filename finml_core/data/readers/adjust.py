"""From a vendor's closes, adjusted closes and splits to one consistent set of bars."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from finml_core.formatting import format_list

Frames = dict[str, pd.DataFrame]
_RATIOS = np.log(
    np.unique([n / m for m in (1, 2, 3, 4) for n in range(m + 1, 5 * m)] + [*range(5, 201)])
)
_SPLIT_SIZED = np.log(1.2)


def adjust_bars(fields: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, Frames, list[str]]:
    """The adjusted close, the other fields on its scale, and notes on what was done."""
    bars = {name: fields[name] for name in ("open", "high", "low", "volume") if name in fields}
    if "close" not in fields:
        prices = fields["adjusted"]
        if {"high", "low"} <= set(bars):
            outside = (prices > bars["high"] * 1.001) | (prices < bars["low"] * 0.999)
            if outside.sum(axis=None) > 0.1 * prices.count().sum():
                note = "Left out open, high and low: with no raw close they cannot be adjusted."
                return prices, {k: v for k, v in bars.items() if k == "volume"}, [note]
        return prices, bars, []
    close = fields["close"]
    if not {"adjusted", "split", "factor", "return"} & set(fields):
        return close, bars, []

    splits = _find_unadjusted_splits(fields)
    share_ratio = np.e ** (splits[::-1].cumsum()[::-1] - splits)  # today's shares per share then
    prices, notes = close / share_ratio, []
    split = close.columns[splits.any()]
    if "adjusted" in fields:
        given = fields["adjusted"].columns[fields["adjusted"].notna().any()]
        prices[given] = fields["adjusted"][given]
        scaled = ", with open, high and low scaled to match" if set(bars) - {"volume"} else ""
        notes.append(f"Prices are the adjusted close{scaled}.")
        split = split.difference(given)
    if len(split):
        notes.append(f"Adjusted the prices of {format_list(split)} for the splits in the file.")
    scale = prices / close.where(close > 0)
    bars = {name: frame if name == "volume" else frame * scale for name, frame in bars.items()}
    if "volume" in bars and _is_volume_raw(bars["volume"], splits):
        bars["volume"] = bars["volume"] * share_ratio
        notes.append(
            f"Adjusted the volume of {format_list(close.columns[splits.any()])} for splits."
        )
    return prices, bars, notes


def _compute_logs(frame: pd.DataFrame) -> pd.DataFrame:
    values = frame.to_numpy()
    return pd.DataFrame(np.log(np.where(values > 0, values, np.nan)), frame.index, frame.columns)


def _compute_log_changes(frame: pd.DataFrame) -> pd.DataFrame:
    logs = _compute_logs(frame)
    return logs - logs.ffill().shift()


def _find_unadjusted_splits(fields: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The log ratio of each split that the close still jumps at, and zero elsewhere.

    Yahoo lists splits beside a close that already allows for them, and those must not count.
    """
    raw_change = _compute_log_changes(fields["close"])
    adjusted_change = raw_change * np.nan
    if "return" in fields:
        adjusted_change = _compute_logs(1 + fields["return"])
        # A column in percent, or of something else, says nothing about splits.
        adjusted_change = adjusted_change.loc[
            :, (adjusted_change - raw_change).abs().median() < 1e-3
        ].reindex_like(raw_change)
        adjusted_change = adjusted_change.where(fields["close"].shift().notna())
    if "factor" in fields:
        adjusted_change = (raw_change - _compute_log_changes(fields["factor"])).fillna(
            adjusted_change
        )
    if "adjusted" in fields:
        adjusted_change = _compute_log_changes(fields["adjusted"]).fillna(adjusted_change)
    jump = (adjusted_change - raw_change).to_numpy()

    splits = np.zeros(raw_change.shape)
    large = np.abs(np.nan_to_num(jump)) > _SPLIT_SIZED
    sizes = np.abs(jump[large])
    nearest = _RATIOS[np.abs(sizes[:, None] - _RATIOS).argmin(axis=1)]
    # A spin-off or a special dividend also moves the factor, but seldom by a round ratio.
    splits[large] = np.where(np.abs(sizes - nearest) < 0.012, np.sign(jump[large]) * nearest, 0)
    if "split" in fields:
        listed = _compute_logs(fields["split"]).to_numpy()
        observed = np.where(np.isnan(jump), -raw_change, jump)
        is_visible = np.abs(observed - listed) < np.abs(observed)
        splits = np.where(np.isnan(listed).all(axis=0), splits, np.where(is_visible, listed, 0))
    return pd.DataFrame(splits, raw_change.index, raw_change.columns)


def _is_volume_raw(volume: pd.DataFrame, splits: pd.DataFrame, days: int = 40) -> bool:
    """Whether volume steps at the splits. Some vendors adjust it while leaving the close raw."""
    logs = _compute_logs(volume)
    rows, assets = np.nonzero(splits.to_numpy())
    sizes = splits.to_numpy()[rows, assets]
    steps = np.array(
        [
            logs.iloc[row : row + days, asset].mean()
            - logs.iloc[max(row - days, 0) : row, asset].mean()
            for row, asset in zip(rows, assets, strict=True)
        ]
    )
    known = ~np.isnan(steps)
    # Turnover tends to fall after a split, so raw volume steps by less than the full ratio.
    return bool(steps[known] @ sizes[known] > 0.35 * sizes[known] @ sizes[known])

"""Volume and liquidity from daily bars. The value at t uses rows up to t. Prices are in logs."""

import numpy as np
import pandas as pd

from finml_core.features.windows import compute_rolling_mean
from finml_core.progress import track_progress


def compute_relative_volume(volume: pd.DataFrame, window: int) -> pd.DataFrame:
    """Volume over the mean of the ``window`` periods before it."""
    mean_volume = compute_rolling_mean(volume, window).shift()
    return volume / mean_volume.where(mean_volume > 0)


def compute_volume_weighted_return(
    returns: pd.DataFrame, volume: pd.DataFrame, window: int
) -> pd.DataFrame:
    return returns * compute_relative_volume(volume, window)


def compute_amihud(
    returns: pd.DataFrame, log_prices: pd.DataFrame, volume: pd.DataFrame, window: int
) -> pd.DataFrame:
    """Mean absolute return per million of money traded, over the periods that had trades."""
    traded = (volume > 0).astype(float).where(returns.notna())
    impact = returns.transform(np.expm1).abs() / (log_prices.transform(np.exp) * volume / 1e6)
    return compute_rolling_mean(impact.where(traded > 0, traded), window) / compute_rolling_mean(
        traded, window
    )


def estimate_edge_spread(
    opening: pd.DataFrame, high: pd.DataFrame, low: pd.DataFrame, close: pd.DataFrame, window: int
) -> pd.DataFrame:
    """The effective bid–ask spread, as a share of the price (Ardia, Guidotti and Kroencke 2024)."""
    from bidask import edge_rolling

    bars = {"open": opening, "high": high, "low": low, "close": close}
    spreads = {
        asset: edge_rolling(
            np.exp(pd.DataFrame({name: bars[name][asset] for name in bars})), window
        )
        for asset in track_progress(close.columns)
    }
    return pd.DataFrame(spreads, columns=close.columns)

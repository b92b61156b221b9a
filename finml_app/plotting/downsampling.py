"""Reduce data to about the number of points that a screen can show."""

import math

import numpy as np
import pandas as pd

MAX_LINE_POINTS = 1200


def downsample_min_max(series: pd.Series, max_points: int = MAX_LINE_POINTS) -> pd.Series:
    """Keep the minimum and maximum of each block of values, and both ends. NaN is dropped."""
    series = series.dropna()
    if len(series) <= max_points:
        return series
    block_size = math.ceil(2 * len(series) / max_points)
    padded = np.pad(series.to_numpy(), (0, -len(series) % block_size), mode="edge")
    blocks = padded.reshape(-1, block_size)
    starts = np.arange(len(blocks)) * block_size
    indices = np.r_[0, starts + blocks.argmin(1), starts + blocks.argmax(1), len(series) - 1]
    return series.iloc[np.unique(indices)]


def downsample_table(table: pd.DataFrame, max_points: int = MAX_LINE_POINTS) -> pd.DataFrame:
    """Keep the union of the rows that ``downsample_min_max`` selects in each column."""
    if len(table) <= max_points:
        return table
    points_per_column = max(max_points // table.shape[1], 2)
    indices: set[int] = set()
    for _, column in table.reset_index(drop=True).items():
        indices.update(downsample_min_max(column, points_per_column).index)
    return table.iloc[sorted(indices)]


def average_blocks(values: pd.DataFrame, max_points: int) -> pd.DataFrame:
    """Average adjacent rows into at most ``max_points`` blocks, each labelled by its first row."""
    block_size = math.ceil(len(values) / max_points)
    if block_size <= 1:
        return values
    means = values.groupby(np.arange(len(values)) // block_size).mean()
    return means.set_axis(values.index[::block_size])

"""Plotly traces as plain dictionaries, which are faster to build than graph objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from finml_app.plotting.downsampling import MAX_LINE_POINTS, average_blocks, downsample_min_max
from finml_app.plotting.theme import (
    BLUE,
    DIVERGING,
    FONT_SIZE,
    HEIGHT,
    MAX_TICKS,
    ORANGE,
    Trace,
    escape_label,
    escape_labels,
    make_category_axis,
    make_figure,
    to_rgba,
)


def to_milliseconds(dates: pd.Index) -> np.ndarray:
    """Convert dates to epoch milliseconds, which Plotly serializes as a binary array."""
    return dates.to_numpy(dtype="datetime64[ms]").astype(float)


def make_line(
    series: pd.Series,
    name: object,
    color: str,
    *,
    width: float = 2,
    max_points: int = MAX_LINE_POINTS,
    **trace: Any,
) -> Trace:
    """Return a downsampled line trace of a series indexed by date."""
    series = downsample_min_max(series, max_points)
    return {
        "type": "scatter",
        "mode": "lines",
        "x": to_milliseconds(series.index),
        "y": series.to_numpy(dtype=np.float32),
        "name": escape_label(name),
        "line": {"color": color, "width": width, "dash": trace.pop("dash", "solid")},
        **trace,
    }


def make_bars(values: pd.Series, name: str, color: str | Sequence[str], **trace: Any) -> Trace:
    """Return one bar per label of ``values``, horizontal if ``orientation="h"``."""
    label_axis, value_axis = ("y", "x") if trace.get("orientation") == "h" else ("x", "y")
    return {
        "type": "bar",
        label_axis: escape_labels(values.index),
        value_axis: values.to_numpy(dtype=float),
        "name": name,
        "marker": {"color": color, "cornerradius": 3},
        **trace,
    }


def make_cumulative_line(shares: pd.Series) -> Trace:
    """Return the cumulative line of a scree plot."""
    return {
        "type": "scatter",
        "x": list(shares.index),
        "y": shares.cumsum().to_numpy(),
        "name": "Cumulative",
        "line": {"color": ORANGE},
    }


def add_cell_text(heatmap: Trace, *, size: int = FONT_SIZE - 1) -> list[Trace]:
    """Return ``heatmap`` and a trace that writes its ``text`` in the theme's font colour.

    Plotly's automatic text colour ignores the opacity of the cells.
    """
    columns, rows = list(heatmap["x"]), list(heatmap["y"])
    text = {
        "type": "scatter",
        "mode": "text",
        "x": columns * len(rows),
        "y": [row for row in rows for _ in columns],
        "text": np.ravel(heatmap["text"]),
        "textfont": {"size": size},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    return [heatmap, text]


def make_colorbar(title: str = "", **options: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "side": "right"},
        "thickness": 12,
        "outlinewidth": 0,
        **options,
    }


def plot_matrix(
    values: pd.DataFrame,
    title: str,
    unit: str,
    *,
    limit: float = 1.0,
    height: int = HEIGHT,
    max_points: int = 250,
    shares: bool = False,
) -> go.Figure:
    """Plot a heatmap on a diverging scale from ``-limit`` to ``limit``.

    More than ``max_points`` rows or columns are averaged in blocks. If ``shares`` is true, the
    scale starts at zero and each cell shows its value as a percentage.
    """
    values = average_blocks(average_blocks(values, max_points).T, max_points).T
    trace = {
        "type": "heatmap",
        "z": values.to_numpy(dtype=np.float32),
        "x": escape_labels(values.columns),
        "y": escape_labels(values.index),
        "zmin": -limit,
        "zmax": limit,
        "colorscale": DIVERGING,
        "colorbar": make_colorbar(unit),
        "hovertemplate": "%{y}, %{x}: %{z:.2f}<extra></extra>",
        "hoverongaps": False,
    }
    if len(values) <= MAX_TICKS:
        trace |= {"xgap": 1, "ygap": 1}
    traces = [trace]
    if shares:
        scale, text = [[0, to_rgba(BLUE, 0)], [1, to_rgba(BLUE, 0.7)]], values.map("{:.0%}".format)
        traces = add_cell_text(trace | {"zmin": 0, "colorscale": scale, "text": text.to_numpy()})
    tick_step = 1 if len(values) * 15 < height else None  # label every row if all labels fit
    y_axis = make_category_axis(autorange="reversed", dtick=tick_step)
    return make_figure(traces, title, x=make_category_axis(), y=y_axis, height=height)

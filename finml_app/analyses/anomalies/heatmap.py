"""The Anomalies page's main chart: a heatmap of scores under the turbulence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.plotting import theme
from finml_app.plotting.label_layout import separate_positions
from finml_app.plotting.theme import Trace, make_axis, make_date_axis, make_figure
from finml_app.plotting.traces import make_colorbar, make_line, to_milliseconds
from finml_core.anomalies.validation import list_events

_MAX_COLUMNS, _MAX_ROWS = 240, 110
_MAX_NAMED_ASSETS, _MAX_TICK_LABELS = 26, 14
_MAX_CLICKABLE_CELLS = 1500
_MAX_MARKERS = 300
_MIN_HEIGHT, _ROW_HEIGHT, _MARGINS = 330, 14, {"t": 32, "b": 56}


@dataclass(frozen=True, eq=False)
class PooledScores:
    """Blocks of dates × assets. ``row`` and ``column`` locate each block's highest score."""

    maxima: np.ndarray
    row: np.ndarray
    column: np.ndarray
    dates_per_block: int
    assets_per_block: int


def pool_by_maximum(scores: pd.DataFrame, max_dates: int, max_assets: int) -> PooledScores:
    """Max-pool ``scores`` to at most ``max_dates`` × ``max_assets`` blocks."""
    dates_per_block = -(-len(scores) // max_dates)
    assets_per_block = -(-scores.shape[1] // max_assets)
    n_rows, n_columns = -(-len(scores) // dates_per_block), -(-scores.shape[1] // assets_per_block)
    padded = np.full(
        (n_rows * dates_per_block, n_columns * assets_per_block), -np.inf, dtype=np.float32
    )
    padded[: len(scores), : scores.shape[1]] = np.fmax(scores.to_numpy(), -np.inf)
    blocks = padded.reshape(n_rows, dates_per_block, n_columns, assets_per_block).swapaxes(1, 2)
    row_offsets, column_offsets = np.divmod(
        blocks.reshape(n_rows, n_columns, -1).argmax(2), assets_per_block
    )
    row = row_offsets + dates_per_block * np.arange(n_rows)[:, None]
    column = column_offsets + assets_per_block * np.arange(n_columns)
    maxima = padded[row, column]
    return PooledScores(
        np.where(maxima > -np.inf, maxima, np.nan), row, column, dates_per_block, assets_per_block
    )


def plot_score_heatmap(
    alarms: fm.Alarms,
    turbulence: fm.Turbulence,
    groups: pd.Series | None,
    shows_events: bool,
    clicked_cell: list[str] | None,
    evidence: fm.AlarmEvidence | None = None,
    is_one_group: bool = False,
) -> go.Figure:
    """Plot scores under turbulence. A point's ``customdata`` is its block's top date and asset."""
    scores = alarms.scores
    if groups is not None:
        groups = groups[groups.index.isin(scores.columns)].sort_values(kind="stable")
        scores = scores[groups.index.union(scores.columns, sort=False)]
    # Turbulence has the shorter warm-up.
    scores = scores.loc[turbulence.table["turbulence"].first_valid_index() :]
    pooled = pool_by_maximum(scores, _MAX_COLUMNS, _MAX_ROWS)
    times = to_milliseconds(scores.index)
    first = np.arange(0, len(times), pooled.dates_per_block)
    block_centers = (times[first] + times[np.r_[first[1:], len(times)] - 1]) / 2
    # Start the colour scale at the score that a block's maximum reaches under the null.
    low = max(
        np.log10(pooled.dates_per_block * pooled.assets_per_block) + 0.3, alarms.threshold - 1
    )
    cells = {
        "type": "heatmap",
        "z": pooled.maxima.T,
        "x": block_centers,
        "zmin": low,
        "zmax": low + 2.5,
        "colorscale": theme.HEAT,
        "colorbar": make_score_colorbar(low, low + 2.5, len=0.8, y=0.4),
        "hoverinfo": "skip",
    }

    # Streamlit reports no clicks on heatmaps, so overlay transparent points on the top cells.
    top_cells = np.argsort(-pooled.maxima, axis=None)[:_MAX_CLICKABLE_CELLS]
    date_blocks, asset_blocks = np.unravel_index(
        top_cells[np.isfinite(pooled.maxima.flat[top_cells])], pooled.row.shape
    )
    dates = scores.index[pooled.row[date_blocks, asset_blocks]]
    assets = scores.columns[pooled.column[date_blocks, asset_blocks]]
    timestamps = dates.astype(str)
    clickable = {
        "type": "scatter",
        "mode": "markers",
        "x": block_centers[date_blocks],
        "y": asset_blocks,
        "customdata": list(zip(timestamps, assets, strict=True)),
        "text": [
            f"{theme.escape_label(asset)}, {timestamp}: score {score:.1f}"
            for asset, timestamp, score in zip(
                assets, timestamps, pooled.maxima[date_blocks, asset_blocks], strict=True
            )
        ],
        "hovertemplate": "%{text}<br>Click to explain<extra></extra>",
        # Points receive clicks without being rendered, and rendering them is slow.
        "marker": {"size": 7, "color": "rgba(0,0,0,0)", "maxdisplayed": 1},
        "showlegend": False,
    }
    turbulence_values = turbulence.table["turbulence"].loc[scores.index[0] :]
    traces: list[Trace] = [
        cells,
        make_line(
            turbulence_values,
            "Turbulence",
            theme.BLUE,
            width=1,
            yaxis="y2",
            fill="tozeroy",
            showlegend=False,
        ),
        clickable,
    ]
    if evidence is not None:
        traces += _make_significance_markers(
            evidence.select(
                pd.DatetimeIndex(scores.index), scores.columns if is_one_group else None
            ),
            scores,
            turbulence_values,
            block_centers,
            pooled.dates_per_block,
            pooled.assets_per_block,
        )
    highlights = []
    if clicked_cell is not None:
        timestamp, asset = clicked_cell
        date_block = scores.index.searchsorted(pd.Timestamp(timestamp)) // pooled.dates_per_block
        asset_block = scores.columns.tolist().index(asset) // pooled.assets_per_block
        highlights.append(_make_highlight(block_centers[date_block], asset_block))
    rows, dividers = _make_asset_axis(scores.columns, groups, pooled.assets_per_block)
    events = [
        e for e in list_events(alarms.market) if scores.index[0] <= e.peak <= scores.index[-1]
    ]
    events = events if shows_events else []
    row_count = scores.shape[1] if scores.shape[1] <= _MAX_NAMED_ASSETS else 0
    half_block = (block_centers[-1] - block_centers[0]) / max(2 * len(block_centers) - 2, 1)
    return make_figure(
        traces,
        x=make_date_axis(
            range=[block_centers[0] - half_block, block_centers[-1] + half_block], showgrid=False
        ),
        y=make_axis(domain=[0, 0.82], showgrid=False, zeroline=False, **rows),
        yaxis2=make_axis(
            domain=[0.86, 1], tickvals=[0], ticktext=["Turbulence"], rangemode="tozero"
        ),
        height=max(_MIN_HEIGHT, _ROW_HEIGHT * row_count + sum(_MARGINS.values())),
        margin=_MARGINS,
        # Inside the bottom margin, so that adding the markers does not resize the plot.
        legend={
            "orientation": "h",
            "x": 0,
            "y": -0.12,
            "yanchor": "top",
            "bgcolor": "rgba(0,0,0,0)",
        },
        shapes=[*dividers, *(_make_event_line(event.peak) for event in events), *highlights],
        annotations=[
            _make_event_label(event.name, event.peak, i % 2) for i, event in enumerate(events)
        ],
    )


def _make_significance_markers(
    evidence: fm.AlarmEvidence,
    scores: pd.DataFrame,
    turbulence_values: pd.Series,
    block_centers: np.ndarray,
    dates_per_block: int,
    assets_per_block: int,
) -> list[Trace]:
    extremes = evidence.extremes.sort_values("p_value")
    row = scores.index.get_indexer(pd.Index(extremes["date"]))
    column = scores.columns.get_indexer(pd.Index(extremes["asset"]))
    visible = np.flatnonzero((row >= 0) & (column >= 0))[:_MAX_MARKERS]
    date_clusters = (
        turbulence_values.reindex(evidence.date_clusters.index).dropna().nlargest(_MAX_MARKERS)
    )
    marker_style = {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "showlegend": True}
    marker_style["unselected"] = {"marker": {"opacity": 1}}
    return [
        {
            **marker_style,
            "name": "Significant move",
            "x": block_centers[row[visible] // dates_per_block],
            "y": column[visible] // assets_per_block,
            "marker": {"symbol": "circle-open", "size": 11, "color": theme.BLUE},
        },
        {
            **marker_style,
            "name": "Significant cluster of alarms",
            "x": to_milliseconds(date_clusters.index),
            "y": date_clusters.to_numpy(),
            "yaxis": "y2",
            "marker": {"symbol": "triangle-down", "size": 8, "color": theme.RED},
        },
    ]


def _make_asset_axis(
    assets: pd.Index, groups: pd.Series | None, assets_per_block: int
) -> tuple[Trace, list[Trace]]:
    """Return axis options, labelled by asset or else by group, and the group dividers."""
    n_rows = -(-len(assets) // assets_per_block)
    step = 1 if n_rows <= _MAX_NAMED_ASSETS else -(-n_rows // _MAX_TICK_LABELS)
    positions, texts = np.arange(0, n_rows, step), list(assets[:: assets_per_block * step])
    edges = np.zeros(0)
    if groups is not None and groups.nunique() > 1:
        sizes = groups.groupby(groups, sort=False, observed=True).size()
        edges = sizes.cumsum().to_numpy() / assets_per_block - 0.5
        if len(assets) > _MAX_NAMED_ASSETS:
            fits_label = (sizes > len(assets) / 45).to_numpy()
            named = sizes.index[fits_label]
            block_centers = (edges - sizes.to_numpy() / assets_per_block / 2)[fits_label]
            positions = separate_positions(
                block_centers, n_rows / _MAX_TICK_LABELS, -0.4, n_rows - 0.6
            )
            texts = (
                [f"Cluster {name}" for name in named] if groups.name == "cluster" else list(named)
            )
    divider = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    divider["line"] = {"color": theme.to_rgba(theme.GREY, 0.4), "width": 1}
    labels = {
        "tickvals": positions,
        "ticktext": theme.escape_labels(texts),
        "tickfont": {"size": 12},
        "range": [n_rows - 0.5, -0.5],
    }
    return labels, [{**divider, "y0": edge, "y1": edge} for edge in edges[:-1][:40]]


def make_score_colorbar(low: float, high: float, **options: Any) -> Trace:
    powers = list(range(int(np.ceil(low)), int(high) + 1))
    texts = [f"1 in {10**power:,}" for power in powers]
    return make_colorbar(tickvals=powers, ticktext=texts, **options)


def _make_highlight(x: float, y: int) -> Trace:
    """Make a frame of fixed pixel size, since a cell can be two pixels wide."""
    return {
        "type": "rect",
        "name": "highlight",
        **dict.fromkeys(["xsizemode", "ysizemode"], "pixel"),
        **{"xanchor": x, "yanchor": y, "x0": -11, "x1": 11, "y0": -11, "y1": 11},
        "line": {"color": theme.GREEN, "width": 3},
    }


def _make_event_line(date: pd.Timestamp) -> Trace:
    style = {"color": theme.to_rgba(theme.GREY, 0.7), "width": 1, "dash": "dot"}
    return {
        "type": "line",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "x0": date,
        "x1": date,
        "line": style,
    }


def _make_event_label(name: str, date: pd.Timestamp, tier: int) -> Trace:
    position = {"x": date, "yref": "paper", "y": 1, "yanchor": "bottom", "yshift": 14 * tier}
    return {"text": theme.escape_label(name), "showarrow": False, "font": {"size": 12}, **position}

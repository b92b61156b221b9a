"""The dendrogram, the correlation heatmap, the projection and the spanning tree."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.formatting import format_label
from finml_app.plotting import theme
from finml_app.plotting.label_layout import layout_point_labels
from finml_app.plotting.labels import shorten_middle
from finml_app.plotting.theme import Trace, make_axis, make_figure
from finml_app.plotting.traces import plot_matrix
from finml_core.clustering.fit import Clusters
from finml_core.clustering.profiles import get_leaf_order
from finml_core.clustering.projection import PROJECTIONS
from finml_core.clustering.spanning_tree import SpanningTree

HEIGHT = 320
_MAX_NAMED_ITEMS = 40
_ZOOMED_LEAVES = 30
_MIN_NUMBERED_SHARE = 0.025  # of the items, for a cluster's number to fit in the chart
_MAP_PIXELS = 260, 220  # that the points span in a window of 1280 pixels
_SYMBOLS = ("circle", "diamond", "square", "triangle-up")
_MAX_HEATMAP_SIZE = 260  # on a side
_MAX_NAMED_NODES = 60
_MAX_NAMED_HUBS = 14


def plot_dendrogram(
    clusters: fm.Clusters, color_by: str, highlighted_asset: str | None = None
) -> go.Figure:
    """Colour leaves by cluster or sector. A large tree is zoomed to ``highlighted_asset``."""
    tree, labels, order = clusters.tree, clusters.labels.to_numpy(), get_leaf_order(clusters)
    assert tree is not None
    item_count = len(labels)
    x, height = np.zeros(2 * item_count - 1), np.r_[np.zeros(item_count), tree[:, 2]]
    node_labels = np.r_[labels, np.zeros(item_count - 1, dtype=int)]
    x[order] = np.arange(item_count)
    left, right = tree[:, :2].astype(int).T
    for node, (a, b) in enumerate(zip(left, right, strict=True), item_count):
        x[node] = (x[a] + x[b]) / 2
        node_labels[node] = node_labels[a] * (node_labels[a] == node_labels[b])

    line_break = np.full(item_count - 1, np.nan)
    xs = np.column_stack([x[left], x[left], x[right], x[right], line_break]).astype(np.float32)
    ys = np.column_stack(
        [height[left], height[item_count:], height[item_count:], height[right], line_break]
    )
    # Branches are grey when the leaves are coloured by sector.
    branch_labels = node_labels[item_count:] * (color_by == "cluster")
    colors = {0: theme.GREY} | theme.map_group_colors(clusters.labels)
    is_small = item_count <= _MAX_NAMED_ITEMS
    traces: list[Trace] = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": xs[branch_labels == cluster].ravel(),
            "y": ys[branch_labels == cluster].ravel().astype(np.float32),
            "line": {"color": colors[cluster], "width": 2 if is_small else 1},
            "hoverinfo": "skip",
            "showlegend": False,
        }
        for cluster in np.unique(branch_labels)
    ]
    top, leaf_x = height.max() or 1.0, pd.Series(x[:item_count], clusters.labels.index)
    traces += _make_leaf_bars(_get_color_groups(clusters, color_by), leaf_x, top, is_small)

    span, annotations = [-0.6, item_count - 0.4], []
    if color_by == "cluster":
        blocks = leaf_x.groupby(labels).agg(["mean", "size"])
        blocks = blocks[blocks["size"] >= _MIN_NUMBERED_SHARE * item_count]
        annotations = [
            _make_number_annotation(number, center, -0.06 * top)
            for number, center in blocks["mean"].items()
        ]
    if highlighted_asset is not None:
        asset_x = float(leaf_x[highlighted_asset])
        annotations.append(_make_arrow_annotation(highlighted_asset, asset_x, 0))
        if not is_small:
            first = np.clip(asset_x - _ZOOMED_LEAVES / 2, 0, item_count - _ZOOMED_LEAVES) - 0.5
            span = [first, first + _ZOOMED_LEAVES]
    # Automatic ticks with aliases thin the names as the user zooms out, which fixed ticks do not.
    names = theme.escape_labels(shorten_middle(name, 14) for name in leaf_x.index[order])
    aliases = {str(index): name for index, name in enumerate(names)}
    aliases |= {
        f"{index - 0.5:f}".rstrip("0").replace("-", "−"): " " for index in range(item_count + 1)
    }
    x_axis = make_axis(
        "",
        "~f",
        labelalias=aliases,
        **{"dtick": 1} if is_small else {"nticks": _ZOOMED_LEAVES + 2},
        tickformatstops=[{"dtickrange": [None, 0.3], "value": "d"}],
        tickangle=-90,
        tickfont={"size": 11 if item_count > 25 else 13},
        range=span,
        minallowed=-0.6,
        maxallowed=item_count - 0.4,
        showgrid=False,
        zeroline=False,
    )
    has_legend = color_by != "cluster"
    return make_figure(
        traces,
        "Dendrogram" if is_small else "Dendrogram (zoom in for every name)",
        x=x_axis,
        y=make_axis("Distance", zeroline=False, range=[-0.12 * top, 1.04 * top]),
        height=HEIGHT + 100 * has_legend,
        legend=theme.LEGEND_BELOW | {"font": {"size": 12}},
        showlegend=has_legend,
        barmode="overlay",
        shapes=_make_cut_line(height[item_count:], node_labels[item_count:] > 0),
        annotations=annotations,
    )


def _make_leaf_bars(groups: pd.Series, x: pd.Series, top: float, has_gaps: bool) -> list[Trace]:
    """Return a strip of bars under the leaves, which keep their width relative to the zoom."""
    by_sector = isinstance(groups.dtype, pd.CategoricalDtype)
    return [
        {
            "type": "bar",
            "x": members.to_numpy(),
            "y": np.full(len(members), 0.1 * top),
            "base": -0.11 * top,
            "width": 0.92 if has_gaps and by_sector else 1,
            "hovertext": theme.escape_labels(members.index),
            "name": _format_group_name(group, by_sector),
            "marker": {"color": color, "line": {"width": 0}},
            "hovertemplate": "%{hovertext}",
        }
        for group, color in theme.map_group_colors(groups).items()
        for members in [x[groups == group]]
    ]


def _make_number_annotation(number: object, x: float, y: float, **style: object) -> Trace:
    font = {"color": "#ffffff", "size": 12, "shadow": "0 0 2px #000000"}
    return {"x": x, "y": y, "text": f"<b>{number}</b>", "showarrow": False, "font": font, **style}


def plot_correlation_heatmap(
    clusters: fm.Clusters, correlation: pd.DataFrame, beyond_market: bool, height: int
) -> go.Figure:
    size = len(correlation)
    off_diagonal = correlation.to_numpy()[~np.eye(size, dtype=bool)]
    limit = float(np.clip(np.quantile(np.abs(np.nan_to_num(off_diagonal)), 0.99), 0.1, 1))
    title = f"Correlation{' beyond the market' * beyond_market}, with the clusters outlined"
    chart = plot_matrix(
        correlation, title, "Correlation", limit=limit, height=height, max_points=_MAX_HEATMAP_SIZE
    )
    labels = clusters.labels[correlation.index].to_numpy()
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    edges = np.r_[starts, size] / -(-size // _MAX_HEATMAP_SIZE) - 0.5
    boxes = [
        {"type": "rect", "x0": a, "y0": a, "x1": b, "y1": b, "line": {"color": theme.ORANGE}}
        for a, b, label in zip(edges[:-1], edges[1:], labels[starts], strict=True)
        if label and b - a > edges[-1] / 150
    ]
    return chart.update_layout(shapes=boxes)


def plot_cluster_map(
    clusters: fm.Clusters,
    projection: fm.ClusterMap,
    color_by: str,
    highlighted_asset: str | None = None,
) -> go.Figure:
    """Plot the projection. ``customdata`` holds each point's row of ``projection.positions``."""
    positions, is_small = projection.positions, len(projection.positions) <= _MAX_NAMED_ITEMS
    groups = _get_color_groups(clusters, color_by).iloc[projection.rows]
    # Fixed ranges, because the labels are positioned for a known scale.
    padding = 0.06 * (positions.max() - positions.min()).replace(0, 1)
    x_axis, y_axis = (
        make_axis(visible=False, range=[values.min() - pad, values.max() + pad])
        for (_, values), pad in zip(positions.items(), padding, strict=True)
    )
    annotations, is_numbered = [], color_by == "cluster" and not is_small
    if is_numbered:
        colors = theme.map_group_colors(groups)
        annotations = [
            _make_number_annotation(number, *members.median(), bgcolor=colors[number], width=16)
            | {"bordercolor": "#ffffff"}
            for number, members in positions.groupby(groups.to_numpy())
            if number and len(members) >= _MIN_NUMBERED_SHARE * len(positions)
        ]
    if highlighted_asset is not None:
        x, y = positions.loc[highlighted_asset].to_numpy()
        direction = {"ay": 45 if y > np.mean(y_axis["range"]) else -45}  # towards the centre
        annotations.append(_make_arrow_annotation(highlighted_asset, x, y) | direction)
    has_dendrogram = clusters.market is not None and clusters.tree is not None
    has_legend = not is_numbered and not has_dendrogram
    return make_figure(
        _make_point_traces(groups, positions, show_names=is_small),
        f"{PROJECTIONS[projection.projection].label} map",
        x=x_axis,
        y=y_axis,
        height=HEIGHT - 30 + 100 * has_legend,
        showlegend=has_legend,
        legend=theme.LEGEND_BELOW | {"font": {"size": 12}},
        dragmode="lasso",
        margin={"l": 24, "r": 24},  # for names beside the outermost points
        annotations=annotations,
    )


def _get_color_groups(clusters: fm.Clusters, color_by: str) -> pd.Series:
    sectors = clusters.sectors
    return sectors if color_by == "sector" and sectors is not None else clusters.labels


def make_marker(group: object, color: str, size: float | np.ndarray, **style: object) -> Trace:
    """Return a group's marker. The symbol changes past the palette, where colours look alike."""
    number = int(group) if isinstance(group, int | np.integer) else 1
    symbol = _SYMBOLS[max(number - 1, 0) // len(theme.PALETTE) % len(_SYMBOLS)]
    return {"color": color, "size": size, "symbol": symbol, **style}


def make_point_trace(points: pd.DataFrame, name: str, marker: Trace, **options: object) -> Trace:
    """Return a scatter trace of the first two columns of ``points``, with its index on hover."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": points.iloc[:, 0].to_numpy(np.float32),
        "y": points.iloc[:, 1].to_numpy(np.float32),
        "hovertext": theme.escape_labels(map(format_label, points.index)),
        "name": name,
        "marker": marker,
        **options,
    }


def _format_group_name(group: object, by_sector: bool) -> str:
    if by_sector:
        return theme.escape_label(group)
    return f"Cluster {group}" if group else "Noise"


def _make_point_traces(
    groups: pd.Series, positions: pd.DataFrame, *, show_names: bool
) -> list[Trace]:
    traces: list[Trace] = []
    labels = layout_point_labels(positions, *_MAP_PIXELS) if show_names else None
    by_sector = isinstance(groups.dtype, pd.CategoricalDtype)
    for group, color in theme.map_group_colors(groups).items():
        rows = np.flatnonzero(groups == group)
        trace = make_point_trace(
            positions.iloc[rows],
            _format_group_name(group, by_sector),
            make_marker(group, color, 10 if show_names else 6),
            customdata=rows.tolist(),
            hovertemplate="%{hovertext}",
        )
        traces.append(trace if labels is None else trace | make_label_keys(labels.iloc[rows]))
    return traces


def make_label_keys(labels: pd.DataFrame) -> Trace:
    """Return the keys of a scatter trace that write rows of ``layout_point_labels``."""
    return {
        "mode": "markers+text",
        "text": theme.escape_labels(labels["text"]),
        "textposition": labels["textposition"].tolist(),
        "textfont": {"size": 12},
        "cliponaxis": False,
    }


def _make_cut_line(heights: np.ndarray, is_merged: np.ndarray) -> list[Trace]:
    if is_merged.all():
        return []
    level = (heights[is_merged].max(initial=0) + heights[~is_merged].min()) / 2
    horizontal_line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": level, "y1": level}
    return [{**horizontal_line, "line": {"color": theme.RED, "dash": "dash", "width": 1.5}}]


def _make_arrow_annotation(name: str, x: float, y: float) -> Trace:
    text = {
        "text": f"<b>{theme.escape_label(name)}</b>",
        "font": {"color": "#ffffff"},
        "borderpad": 3,
    }
    return {
        "x": x,
        "y": y,
        "ax": 0,
        "ay": -55,
        "arrowcolor": theme.RED,
        "bgcolor": theme.RED,
        **text,
    }


def plot_spanning_tree(tree: SpanningTree, clusters: Clusters, by_sector: bool) -> go.Figure:
    nodes = tree.nodes
    is_small = len(nodes) <= _MAX_NAMED_NODES
    groups = _get_color_groups(clusters, "sector" if by_sector else "cluster")
    groups = groups.iloc[nodes["position"]]
    positions = nodes[["x", "y"]].to_numpy(dtype=np.float32)
    path = np.pad(positions[tree.ends], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": path[..., 0].ravel(),
            "y": path[..., 1].ravel(),
            "line": {"color": theme.to_rgba(theme.GREY, 0.7), "width": 1.5 if is_small else 1},
            "hoverinfo": "skip",
            "showlegend": False,
        }
    ]
    scale = 11 if is_small else 5 if len(nodes) <= 1000 else 3
    nodes = nodes.assign(size=scale * np.sqrt(nodes["links"].clip(upper=16)))
    for key, color in theme.map_group_colors(groups).items():
        members, name = nodes[(groups == key).to_numpy()], _format_group_name(key, by_sector)
        marker = make_marker(key, color, members["size"].to_numpy(), opacity=1, line={"width": 0})
        hover = f"<b>%{{hovertext}}</b><br>{name}<br>Links: %{{customdata}}<extra></extra>"
        links = members["links"].to_numpy()
        traces.append(
            make_point_trace(members, name, marker, customdata=links, hovertemplate=hover)
        )
    named = nodes if is_small else nodes.nlargest(_MAX_NAMED_HUBS, "links")
    labels = layout_point_labels(named[["x", "y"]], 640, 400 if is_small else 580)
    # Invisible markers as large as the nodes, which Plotly offsets each label by.
    marker = {"size": named["size"].to_numpy(), "opacity": 0}
    label_trace = make_point_trace(named, "", marker, hoverinfo="skip", showlegend=False)
    traces.append(label_trace | make_label_keys(labels))
    hidden = theme.make_axis(visible=False)
    return theme.make_figure(
        traces, x=hidden, y=hidden, height=460 if is_small else 640, margin={"l": 24}
    )

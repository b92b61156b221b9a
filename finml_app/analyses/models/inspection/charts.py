"""Charts of one model's interpretation and forecasts."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from finml_app.analyses.models.inspection.text import format_hyperparameter
from finml_app.analyses.models.traces import make_rule, make_scatter
from finml_app.formatting import format_number, format_percent
from finml_app.plotting import theme
from finml_app.plotting.label_layout import compute_tree_layout
from finml_app.plotting.labels import shorten_label
from finml_app.plotting.traces import make_bars, make_colorbar
from finml_core.models.coefficients import Coefficients, PenaltyPath
from finml_core.models.inspection import (
    PartialDependence,
    PermutationImportance,
    TreeNodes,
    TuningResult,
)
from finml_core.models.predict import get_probability_column
from finml_core.models.tasks.task import Task
from finml_core.stats.inference import ALPHA

_MAX_BARS = 15
_MAX_LEGEND_ENTRIES = 10
_MAX_NAME_LENGTH = 22
_MAX_LEAVES_PER_ROW = 8  # a tree with more leaves is plotted left to right


def plot_coefficients(result: Coefficients) -> go.Figure:
    """Plot effects per standard deviation, because raw coefficients have different units."""
    slopes = result.slopes.assign(p_value=lambda table: table["corrected_p"])
    slopes = slopes.iloc[np.argsort(-slopes["per_sd"].abs().to_numpy(), kind="stable")]
    if "reference" in slopes:
        references = slopes["reference"].map(lambda name: shorten_label(name, _MAX_NAME_LENGTH))
        suffixes = (" (vs " + references + ")").where(references != "", "")
        slopes = slopes.set_axis(slopes.index + suffixes.to_numpy())
    unit = "log odds" if result.is_log_odds else "prediction"
    axis = theme.make_axis(f"Change in the {unit} per standard deviation")
    return _plot_ranked_bars(slopes, "per_sd", "per_sd_margin", "Standardised coefficients", axis)


def plot_importance(result: PermutationImportance) -> go.Figure:
    axis = theme.make_axis("Increase in test loss when shuffled", ".1~%")
    return _plot_ranked_bars(result.table, "rise", "margin", "Permutation importance", axis)


def _plot_ranked_bars(
    table: pd.DataFrame, value: str, margin: str, title: str, axis: theme.Trace
) -> go.Figure:
    if len(table) > _MAX_BARS:
        title += f": the largest {_MAX_BARS} of {len(table):,}"
    table = table.head(_MAX_BARS)
    has_intervals = table[margin].notna().any()
    colors = [theme.GREY if has_intervals and p > ALPHA else theme.BLUE for p in table["p_value"]]
    trace = make_bars(table[value], "", colors, orientation="h")
    if has_intervals:
        trace["error_x"] = {"array": table[margin].to_numpy(), "color": theme.ORANGE, "width": 4}
        title += ", with 95% intervals (grey: not significant)"
    names = theme.make_category_axis(autorange="reversed", dtick=1)
    return theme.make_figure(
        [trace], title, x=axis, y=names, height=max(240, 110 + 26 * len(table))
    )


def plot_penalty_path(result: PenaltyPath) -> go.Figure:
    table = result.coefficients
    order = table.abs().max().sort_values(ascending=False).index[: theme.MAX_TICKS]
    unlabeled: theme.Trace = {"showlegend": False, "line": {"width": 1}}
    traces = [
        make_scatter(table.index, table[name], name, theme.get_color(rank), showlegend=True)
        if rank < _MAX_LEGEND_ENTRIES
        else make_scatter(
            table.index, table[name], name, theme.to_rgba(theme.GREY, 0.5), **unlabeled
        )
        for rank, name in enumerate(order)
    ]
    return theme.make_figure(
        traces,
        "Regularisation path"
        + (f" of the largest {len(order)} coefficients" if len(order) < table.shape[1] else "")
        + " (dashed: the model)",
        x=theme.make_axis("Penalty", type="log", exponentformat="power", dtick=1)
        if table.index.name == "penalty"
        else theme.make_axis("Components"),
        y=theme.make_axis("Coefficient of the scaled feature"),
        shapes=[make_rule("x", result.selected_value, "dash")],
    )


def plot_partial_dependence(result: PartialDependence) -> go.Figure:
    curves, traces = result.curves, []
    for index, (name, values) in enumerate(curves.items()):
        color = theme.get_color(index)
        traces.append(
            make_scatter(curves.index, values, name, color, "lines+markers")
            if result.is_numeric
            else make_bars(values, theme.escape_label(name), color)
        )
    feature, has_multiple_classes = theme.escape_label(curves.index.name), len(curves.columns) > 1
    outcome = "each class" if has_multiple_classes else theme.escape_label(curves.columns[0])
    return theme.make_figure(
        traces,
        f"Partial dependence of {outcome} on {feature}",
        x=theme.make_axis(feature) if result.is_numeric else theme.make_category_axis(feature),
        y=theme.make_axis("Probability", ".1~%")
        if result.is_probability
        else theme.make_axis("Prediction"),
        showlegend=has_multiple_classes,
    )


def plot_tuning_surface(result: TuningResult) -> go.Figure:
    """Plot the loss on category axes, because a grid can mix powers of ten and strings."""
    assert result.surface is not None
    title, unit = "Validation loss by hyperparameter", "Above each fold's best"
    names = theme.escape_labels(result.surface.index.names)
    if len(names) == 1:
        ticks = _format_ticks(result.surface.index)
        line = make_scatter(ticks, result.surface, "", theme.BLUE, "lines+markers")
        return theme.make_figure(
            [line], title, x=theme.make_category_axis(names[0]), y=theme.make_axis(unit, ".2~%")
        )
    grid = result.surface.unstack()
    cells = {
        "type": "heatmap",
        "z": grid.to_numpy(),
        "x": _format_ticks(grid.columns),
        "y": _format_ticks(grid.index),
        "colorscale": [[0, theme.to_rgba(theme.BLUE, 0.7)], [1, theme.to_rgba(theme.BLUE, 0.05)]],
        "colorbar": make_colorbar(unit, tickformat=".2~%"),
        "hovertemplate": "%{y}, %{x}: %{z:.2%}<extra></extra>",
        "hoverongaps": False,
        "xgap": 2,
        "ygap": 2,
    }
    return theme.make_figure(
        [cells], title, x=theme.make_category_axis(names[1]), y=theme.make_category_axis(names[0])
    )


def plot_forecasts(table: pd.DataFrame, task: Task, baseline: str) -> go.Figure:
    """Plot each asset's forecast, or only the highest and lowest if the labels would overlap."""
    column = get_probability_column(task.classes[1]) if task.classes else "forecast"
    table = table.droplevel("date").sort_values(column, ascending=False)
    title, half = f"Forecast of {theme.escape_label(task.name)}", theme.MAX_TICKS // 2
    if len(table) > 2 * half:
        table = pd.concat([table.head(half), table.tail(half)])
        title += f": the highest and lowest {half}"
    points = theme.escape_labels(table.index), table["baseline"]
    baseline_markers = make_scatter(*points, f"Baseline: {baseline}", theme.ORANGE, "markers")
    baseline_markers["marker"] |= {"size": 10, "symbol": "diamond"}
    unit = {"volatility": "Volatility, annualised", "return": "Log return"}.get(task.kind, column)
    return theme.make_figure(
        [make_bars(table[column], "Model", theme.BLUE), baseline_markers],
        title,
        x=theme.make_category_axis(),
        y=theme.make_axis(unit, ".1~%"),
    )


def _format_ticks(values: pd.Index) -> list[str]:
    return theme.escape_labels(map(format_hyperparameter, values))


def plot_tree(tree: TreeNodes) -> go.Figure:
    nodes = tree.nodes
    texts, branches = [], []
    for node in nodes.to_dict("records"):
        value = format_number(node["value"])
        feature, outcome = (
            theme.escape_label(shorten_label(node[key], _MAX_NAME_LENGTH))
            for key in ("feature", "outcome")
        )
        if outcome:
            value = f"{outcome}: {format_percent(node['value'], 1)}"
        size = f"{node['rows']:,} rows" + (" …" if node["cut"] else "")
        texts.append(f"<b>{feature}</b><br>" * bool(feature) + f"{value}<br>{size}")
        threshold = nodes["threshold"].get(node["parent"], np.nan)
        branches.append(
            node["branch"] + ("" if np.isnan(threshold) else f" {format_number(threshold, 4)}")
        )
    values = nodes["value"]
    shade = (values - values.min()) / (np.ptp(values) or 1)
    table = nodes[["parent"]].assign(text=texts, branch=branches, shade=shade)
    return plot_node_table(table, f"The tree's prediction of {theme.escape_label(tree.target)}")


def plot_node_table(nodes: pd.DataFrame, title: str = "") -> go.Figure:
    """Plot a table of nodes in depth-first order. A node may have any number of children.

    Its columns are ``parent`` (a row index, or −1), ``text`` and ``branch`` (both already
    escaped) and ``shade`` (0 to 1).
    """
    parents = nodes["parent"].to_numpy()
    offsets, depths = compute_tree_layout(parents)
    leaf_count = int(offsets.max()) + 1
    is_horizontal = leaf_count > _MAX_LEAVES_PER_ROW
    x, y = (depths, offsets) if is_horizontal else (offsets, depths)
    line_x: list[float] = []
    line_y: list[float] = []
    boxes = []
    for index, node in enumerate(nodes.to_dict("records")):
        style = {"showarrow": False, "font": {"size": 13}}
        # Lines stop short of the boxes, which are translucent so as to suit both themes.
        if (parent := parents[index]) >= 0:
            elbow = depths[parent] + 0.45
            edge_depths = [depths[parent] + 0.3, elbow, elbow, depths[index] - 0.3, np.nan]
            edge_offsets = [
                offsets[parent],
                offsets[parent],
                offsets[index],
                offsets[index],
                np.nan,
            ]
            line_x += edge_depths if is_horizontal else edge_offsets
            line_y += edge_offsets if is_horizontal else edge_depths
            position = {"x": offsets[index], "y": elbow + 0.13, "xanchor": "left"}
            if is_horizontal:
                position = {"x": elbow, "y": offsets[index], "xanchor": "left", "yanchor": "bottom"}
            boxes.append({"text": node["branch"], **position, **style})
        fill = theme.to_rgba(theme.BLUE, round(0.06 + 0.5 * node["shade"], 2))
        frame = {"bgcolor": fill, "bordercolor": theme.GREY, "borderpad": 4}
        boxes.append({"text": node["text"], "x": x[index], "y": y[index], **frame, **style})
    lines = make_scatter(line_x, line_y, "", theme.GREY, line={"width": 1.5}, hoverinfo="skip")
    return theme.make_figure(
        [lines],
        title,
        x={"visible": False, "range": [-0.55, x.max() + 0.55]},
        y={"visible": False, "range": [y.max() + 0.5, -0.5]},
        height=50 + (60 * leaf_count if is_horizontal else 120 * (int(depths.max()) + 1)),
        annotations=boxes,
        showlegend=False,
    )

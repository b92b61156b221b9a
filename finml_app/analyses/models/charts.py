"""Charts of a model comparison: skill, classification curves and residuals."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.analyses.models.text import get_model_label, get_model_row
from finml_app.analyses.models.traces import make_reference_line, make_rule, make_scatter
from finml_app.formatting import format_percent
from finml_app.plotting import theme
from finml_app.plotting.theme import (
    Trace,
    make_axis,
    make_category_axis,
    make_date_axis,
    make_figure,
)
from finml_app.plotting.traces import add_cell_text, make_bars, make_line

_MAX_LINES = 6
_MAX_BARS = 12
_MAIN_HEIGHT = 300


def _map_model_colors(comparison: fm.ModelComparison) -> dict[str, str]:
    """Color the top models by order of selection, so that a change of rank keeps the colors."""
    top_keys = select_top_models(comparison, _MAX_BARS)
    return {
        k: theme.get_color(i) for i, k in enumerate(k for k in comparison.fits if k in top_keys)
    }


def select_top_models(comparison: fm.ModelComparison, max_count: int = _MAX_LINES) -> list[str]:
    """Select the best ``max_count`` models in rank order, always including the winner."""
    top_keys = sorted(comparison.ranked_models, key=lambda key: key != comparison.winner)[
        :max_count
    ]
    return [key for key in comparison.ranked_models if key in top_keys]


def plot_skill(comparison: fm.ModelComparison) -> go.Figure:
    keys, colors = select_top_models(comparison, _MAX_BARS), _map_model_colors(comparison)
    models = comparison.leaderboard.loc[keys]
    skill, margin = models["skill"].to_numpy(), models["skill_margin"].fillna(0).to_numpy()
    min_skill = _compute_min_plotted_skill(comparison)
    is_clipped = skill < min_skill
    margin = np.where(is_clipped, 0, margin)
    clipped_skill = skill.clip(min=min_skill)
    above = np.minimum(margin, 1 - clipped_skill)
    below = np.minimum(margin, clipped_skill - min_skill)
    trace = make_bars(
        pd.Series(clipped_skill, models["model"]),
        "Skill",
        [
            theme.to_rgba(colors[k], 0.15 if clipped else 1)
            for k, clipped in zip(keys, is_clipped, strict=True)
        ],
        orientation="h",
        width=min(0.6, 0.2 * len(keys)),
        error_x={"array": above, "arrayminus": below, "color": theme.GREY, "thickness": 2},
        text=[
            _format_clipped_skill(v) if clipped else ""
            for v, clipped in zip(skill, is_clipped, strict=True)
        ],
        textposition="auto",
        # Plotly's automatic text color ignores the bar's opacity.
        insidetextfont={"color": theme.GREY, "weight": "bold", "size": 16},
        customdata=skill,
        hovertemplate="%{y}: %{customdata:.2%}<extra></extra>",
    )
    total = len(comparison.ranked_models)
    title = f"The best {len(keys)} of {total}" if len(keys) < total else "Out-of-sample skill"
    return make_figure(
        [trace],
        f"{title}, with 95% intervals",
        x=make_axis(
            f"{_format_loss_name(comparison)} saved against “{_get_baseline_label(comparison)}”",
            ".3~%",
            zeroline=True,
            zerolinecolor=theme.GREY,
            showgrid=True,
        ),
        y=make_category_axis(autorange="reversed", dtick=1),
        height=_get_main_height(comparison),
    )


def plot_cumulative_gain(comparison: fm.ModelComparison) -> go.Figure:
    """Plot it beside ``plot_skill``, whose bars have the same colors and serve as the legend."""
    keys, colors = select_top_models(comparison), _map_model_colors(comparison)
    gain, leaderboard = comparison.cumulative_gain()[keys], comparison.leaderboard
    traces = [
        make_line(gain[key], leaderboard.loc[key, "model"], colors[key], max_points=600)
        for key in keys
    ]
    # Models below the minimum plotted skill do not set the axis range.
    in_range = gain.loc[:, gain.iloc[-1] >= _compute_min_plotted_skill(comparison)].to_numpy()
    low, high = in_range.min(initial=0), in_range.max(initial=0)
    if high - low < 1e-6:  # all of them equal the baseline, so show the other models instead
        low = _compute_min_plotted_skill(comparison)
    padding = 0.08 * (high - low)
    return make_figure(
        traces,
        "Cumulative gain over the baseline" + _describe_selection(comparison, len(keys)),
        x=make_date_axis(),
        y=make_axis(
            "Share of loss saved",
            ".3~%",
            zerolinecolor=theme.GREY,
            range=[low - padding, high + padding],
        ),
        height=_get_main_height(comparison),
        showlegend=False,
    )


def plot_train_test_loss(comparison: fm.ModelComparison) -> go.Figure:
    leaderboard = comparison.leaderboard
    table = (
        comparison.train_against_test()
        / get_model_row(comparison, comparison.best_baseline)["test_loss"]
    )
    styles = {
        "train_loss": ("Training", theme.ORANGE, "circle-open"),
        "out_of_bag": ("Out of bag", theme.GREEN, "diamond"),
        "test_loss": ("Test", theme.BLUE, "circle"),
    }
    max_loss = 2 - _compute_min_plotted_skill(comparison)
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": table[column].clip(upper=max_loss).to_numpy(),
            "y": theme.escape_labels(leaderboard.loc[table.index, "model"]),
            "name": name,
            "customdata": table[column].to_numpy(),
            "hovertemplate": "%{y}: %{customdata:.1%}",
            "marker": {
                "color": color,
                "size": 13,
                "symbol": np.where(table[column] > max_loss, "triangle-right", symbol),
                "line": {"width": 2, "color": color},
            },
        }
        for column, (name, color, symbol) in styles.items()
        if table[column].notna().any()
    ]
    return make_figure(
        traces,
        "Training and test loss",
        x=make_axis(
            f"{_format_loss_name(comparison)}, where the test loss of "
            f"“{_get_baseline_label(comparison)}” is 100%",
            ".1~%",
        ),
        y=make_category_axis(autorange="reversed", dtick=1) | {"showgrid": True},
        height=max(280, 150 + 28 * len(table)),
        shapes=[make_rule("x", 1, "dot")],
        legend=theme.LEGEND_BELOW,
        showlegend=True,
    )


def _describe_selection(comparison: fm.ModelComparison, shown_count: int) -> str:
    total = len(comparison.ranked_models)
    return f" (best {shown_count} of {total})" if shown_count < total else ""


def _get_main_height(comparison: fm.ModelComparison) -> int:
    """Return a height that keeps the verdict in view, unless many models need more."""
    return _MAIN_HEIGHT + 20 * max(0, len(select_top_models(comparison, _MAX_BARS)) - 4)


def _compute_min_plotted_skill(comparison: fm.ModelComparison) -> float:
    """Compute the lower axis limit, so that one outlier does not compress the other models."""
    best = get_model_row(comparison, comparison.ranked_models[0])
    extent = abs(best["skill"]) + np.nan_to_num(best["skill_margin"])
    return -float(max(0.1, 3 * extent))


def _format_clipped_skill(value: float) -> str:
    return f"◂ {format_percent(value)}" if value > -100 else "◂ off the scale"


def _format_loss_name(comparison: fm.ModelComparison) -> str:
    name = comparison.task.loss_name
    return name[0].upper() + name[1:]


def _get_baseline_label(comparison: fm.ModelComparison) -> str:
    return get_model_label(comparison, comparison.best_baseline)


def plot_roc(comparison: fm.ModelComparison, curves: fm.ClassCurves) -> go.Figure:
    traces = [
        *_make_model_curves(comparison, curves.roc),
        make_reference_line([0, 1], [0, 1], "Random"),
    ]
    title = f"ROC curves for {_format_event(comparison, curves)}"
    return _plot_curves(traces, title, "False positive rate", "True positive rate")


def plot_main_roc(comparison: fm.ModelComparison, curves: fm.ClassCurves) -> go.Figure:
    """Plot it beside ``plot_skill``, whose bars have the same colors and serve as the legend."""
    figure = plot_roc(comparison, curves)
    figure.layout.title.text += _describe_selection(comparison, len(curves.roc))
    return figure.update_layout(showlegend=False, height=_get_main_height(comparison))


def plot_precision_recall(comparison: fm.ModelComparison, curves: fm.ClassCurves) -> go.Figure:
    baseline_line = make_reference_line([0, 1], [curves.base_rate] * 2, "Random")
    traces = [*_make_model_curves(comparison, curves.pr), baseline_line]
    return _plot_curves(traces, "Precision–recall curves", "Recall", "Precision")


def plot_calibration(comparison: fm.ModelComparison, curves: fm.ClassCurves) -> go.Figure:
    points = pd.concat(curves.calibration)[["predicted", "observed"]].to_numpy()
    limits = [points.min(), points.max()]
    traces = [
        *_make_model_curves(comparison, curves.calibration, "lines+markers"),
        make_reference_line(limits, limits, "Perfect"),
    ]
    return _plot_curves(traces, "Calibration", "Predicted probability", "Observed frequency")


def plot_confusion_matrix(result: fm.ConfusionMatrix) -> go.Figure:
    counts = result.counts
    trace = {
        "type": "heatmap",
        "z": counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy(),
        "x": theme.escape_labels(counts.columns),
        "y": theme.escape_labels(counts.index),
        "text": counts.map("{:,.0f}".format).to_numpy(),
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, theme.to_rgba(theme.BLUE, 0.05)], [1, theme.to_rgba(theme.BLUE, 0.7)]],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{z:.1%} of %{y} were predicted as %{x}<extra></extra>",
    }
    y_axis = make_category_axis("Actual", autorange="reversed")
    traces = add_cell_text(trace, size=22 if len(counts) <= 5 else 11)
    return make_figure(traces, "Confusion matrix", x=make_category_axis("Predicted"), y=y_axis)


def plot_cost_curve(result: fm.ConfusionMatrix) -> go.Figure:
    costs = result.costs
    assert costs is not None
    in_theory = costs.theoretical_threshold, costs.theoretical_cost
    thresholds = (
        ("In use", costs.threshold, costs.cost, theme.BLUE, "circle-open", 20),
        ("In theory", *in_theory, theme.GREEN, "circle", 11),
        ("With hindsight", costs.hindsight_threshold, costs.hindsight_cost, theme.ORANGE, "x", 11),
    )
    traces = [
        make_scatter(costs.curve.index, costs.curve, "Cost", theme.BLUE, showlegend=False),
        make_reference_line([0, 1], [costs.no_model_cost] * 2, "No model"),
        *(
            make_scatter([x], [y], name, color, "markers", marker={"symbol": symbol, "size": size})
            for name, x, y, color, symbol, size in thresholds
        ),
    ]
    max_cost = 1.1 * min(costs.curve.max(), 2 * max(costs.no_model_cost, costs.cost))
    return make_figure(
        traces,
        "Cost at each threshold",
        x=make_axis("Threshold", ".0%"),
        y=make_axis("Mean cost per row", range=[0, max_cost]),
        legend=theme.LEGEND_BELOW,
    )


def plot_outcomes(result: fm.Residuals, model: str) -> go.Figure:
    limits = [result.sample["predicted"].min(), result.sample["predicted"].max()]
    title = f"{theme.escape_label(model)}: actual against predicted"
    line = make_reference_line(limits, limits, "Perfect")
    return _plot_against_prediction(result, "actual", title, line, _MAIN_HEIGHT)


def plot_residuals(result: fm.Residuals) -> go.Figure:
    limits = [result.sample["predicted"].min(), result.sample["predicted"].max()]
    line = make_reference_line(limits, [0, 0], "No bias")
    return _plot_against_prediction(result, "residual", "Residuals against predicted", line)


def plot_residual_histogram(result: fm.Residuals) -> go.Figure:
    shares = result.histogram
    trace = {"type": "bar", "x": shares.index, "y": shares, "marker": {"color": theme.BLUE}}
    return make_figure(
        [trace],
        "Distribution of residuals",
        x=make_axis("Residual (the end bars hold the tails)"),
        y=make_axis("Share of rows", ".0%"),
        bargap=0.05,
    )


def _plot_against_prediction(
    result: fm.Residuals, column: str, title: str, reference_line: Trace, height: int = theme.HEIGHT
) -> go.Figure:
    sample, binned = result.sample, result.binned
    name = "Rows" if len(sample) == result.n_rows else f"{len(sample):,} of {result.n_rows:,} rows"
    markers = make_scatter(
        sample["predicted"], sample[column], name, theme.to_rgba(theme.BLUE, 0.4), "markers"
    )
    means = make_scatter(
        binned["predicted"], binned[column], "Mean by decile", theme.ORANGE, "lines+markers"
    )
    return make_figure(
        [markers, reference_line, means],
        title,
        x=make_axis("Predicted"),
        y=make_axis(column.capitalize()),
        height=height,
        legend=theme.LEGEND_BELOW,
    )


def _plot_curves(traces: list[Trace], title: str, x_title: str, y_title: str) -> go.Figure:
    # In a narrow column each entry of the legend takes a line.
    height = theme.HEIGHT + 20 * max(0, len(traces) - 3)
    return make_figure(
        traces,
        title,
        x=make_axis(x_title, ".0%"),
        y=make_axis(y_title, ".0%"),
        height=height,
        legend=theme.LEGEND_BELOW,
    )


def _make_model_curves(
    comparison: fm.ModelComparison, curves: dict[str, pd.DataFrame], mode: str = "lines"
) -> list[Trace]:
    colors, names = _map_model_colors(comparison), comparison.leaderboard["model"]
    return [
        make_scatter(
            curve.iloc[:, 0], curve.iloc[:, 1], names[key], colors.get(key, theme.GREY), mode
        )
        for key, curve in curves.items()
    ]


def _format_event(comparison: fm.ModelComparison, curves: fm.ClassCurves) -> str:
    task = comparison.task
    return theme.escape_label(
        f"{task.name} = {curves.event}" if task.kind == "table" else curves.event
    )

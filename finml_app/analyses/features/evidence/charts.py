"""Charts of feature significance, selection and correlation."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from finml_app.plotting import theme
from finml_app.plotting.theme import Trace, make_axis, make_category_axis, make_figure
from finml_app.plotting.traces import make_bars, make_cumulative_line, plot_matrix
from finml_core.features.compute import FeatureSet
from finml_core.features.evidence.correlation import FeatureEvidence
from finml_core.features.evidence.information import MutualInformation
from finml_core.features.evidence.lasso import LASSOS, FeatureSelection
from finml_core.features.evidence.profile import FeatureProfile
from finml_core.features.evidence.redundancy import VARIANCE_THRESHOLD, FeatureCorrelation
from finml_core.features.evidence.sample import COMPARISON

_COMPARISON_COLORS = {"time": theme.BLUE, "assets": theme.ORANGE, "within": theme.GREEN}
_METHOD_COLORS = {"lasso": theme.GREEN, "adaptive": theme.PINK}
_ROW_HEIGHT = 25
_SMALL_HEIGHT = 310
_MAX_ROWS = 15
_MAX_COMPONENTS = 6
_ZERO_LINE: dict[str, Any] = {"zeroline": True, "zerolinecolor": theme.GREY, "zerolinewidth": 1}


def plot_correlation_intervals(evidence: FeatureEvidence) -> go.Figure:
    row_of = {name: row for row, name in enumerate(evidence.distinct)}
    comparisons = evidence.sample.comparisons
    traces = []
    for keys, tests in evidence.tests.groupby(["comparison", "significant"], sort=False):
        comparison, is_significant = str(keys[0]), bool(keys[1])
        names = tests.index.get_level_values("feature")
        shift = 0.28 * (comparisons.index(comparison) - (len(comparisons) - 1) / 2)
        color = theme.to_rgba(_COMPARISON_COLORS[comparison], 1 if is_significant else 0.55)
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "x": tests["correlation"].to_numpy(),
                "y": np.array([row_of[name] + shift for name in names]),
                "error_x": _make_error_bars(tests, "correlation", color),
                "marker": {
                    "color": _COMPARISON_COLORS[comparison],
                    "size": 9 if is_significant else 7,
                }
                | {"symbol": "circle" if is_significant else "circle-open"},
                "name": COMPARISON.options[comparison]
                + (": significant" if is_significant else ""),
                "legendrank": 2 * comparisons.index(comparison) + int(is_significant),
                "text": theme.escape_labels(_get_labels(evidence.features, names)),
                "customdata": tests["p_value"].to_numpy(),
                "hovertemplate": "%{text}: %{x:.3f}, corrected p = %{customdata:.3f}",
            }
        )
    y_axis = make_axis(
        tickvals=list(row_of.values()),
        ticktext=theme.escape_labels(_get_labels(evidence.features, row_of)),
        range=[len(row_of) - 0.4, -0.6],
        zeroline=False,
    )
    return make_figure(
        traces,
        f"Each feature against the {evidence.sample.target_description}",
        x=make_axis("Rank correlation, with its own 95% interval", **_ZERO_LINE),
        y=y_axis,
        height=_compute_height(len(row_of)) + 6 * len(row_of) * (len(comparisons) > 2),
        legend=theme.LEGEND_BELOW,
        showlegend=True,
    )


def plot_decay(profile: FeatureProfile) -> go.Figure:
    color = _COMPARISON_COLORS[profile.comparison]
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": theme.escape_labels(profile.decay.index),
        "y": profile.decay["correlation"].to_numpy(),
        "error_y": _make_error_bars(profile.decay, "correlation", theme.to_rgba(color, 0.6)),
        "line": {"color": color},
        "hovertemplate": "%{x} ahead: %{y:.3f}<extra></extra>",
    }
    return make_figure(
        [trace],
        "By horizon",
        x=make_category_axis(f"{profile.evidence.sample.market.period.capitalize()}s ahead"),
        y=make_axis("Rank correlation", rangemode="tozero", **_ZERO_LINE),
        height=_SMALL_HEIGHT,
    )


def plot_quintiles(profile: FeatureProfile) -> go.Figure:
    sample, table = profile.evidence.sample, profile.quintiles
    is_levels = sample.market.kind == "levels" and sample.target != "direction"
    method = sample.resolve_comparison(profile.comparison)
    return_label = "Mean simple return" if method == "assets" else "Mean log return"
    label = {
        "return": "Mean change" if is_levels else return_label,
        "direction": "Share above the median" if method == "assets" else "Share of rises",
        "volatility": "Mean volatility",
    }[sample.target]
    means = table["mean"].rename({1: "Lowest", 5: "Highest"})
    color = theme.to_rgba(_COMPARISON_COLORS[profile.comparison], 0.8)
    trace = make_bars(means, label, color, error_y=_make_error_bars(table, "mean", theme.GREY))
    detail = {"time": "", "assets": ", sorted on each date", "within": ", less each date's average"}
    chart = make_figure(
        [trace],
        f"By quintile{detail[method]}",
        x=make_category_axis("Quintile of the feature"),
        y=make_axis(label + " (std. dev.)" * profile.standardised, None if is_levels else ".2~%"),
        height=_SMALL_HEIGHT,
    )
    return chart.add_hline(profile.average, line={"color": theme.GREY, "dash": "dot", "width": 1})


def plot_information(information: MutualInformation) -> go.Figure:
    table = information.table.head(_MAX_ROWS)
    table = table.set_axis(_get_labels(information.evidence.features, table.index))
    color = _COMPARISON_COLORS[information.comparison]
    colors = [
        theme.to_rgba(color, 1 if is_significant else 0.45)
        for is_significant in table["significant"]
    ]
    traces = [make_bars(table["information"], "Information", colors, orientation="h")]
    if information.evidence.sample.target == "return":
        name = "On the move's size alone"
        traces.append(
            make_bars(table["about_size"], name, theme.to_rgba(theme.GREY, 0.3), orientation="h")
        )
    threshold = {
        "type": "scatter",
        "mode": "markers",
        "x": table["threshold"].to_numpy(),
        "y": theme.escape_labels(table.index),
        "name": "Critical value",
        "marker": {"symbol": "line-ns-open", "size": 14, "color": theme.PINK, "line": {"width": 2}},
    }
    title_suffix = f": the top {len(table)}" if len(table) < len(information.table) else ""
    return make_figure(
        [*traces, threshold],
        f"Mutual information{title_suffix}",
        x=make_axis("Bits", exponentformat="none", hoverformat=".4f"),
        y=make_category_axis(autorange="reversed", dtick=1),
        height=_compute_height(len(table)),
        barmode="stack",
        legend=theme.LEGEND_BELOW | {"traceorder": "normal"},
    )


def plot_validation(selection: FeatureSelection) -> go.Figure:
    traces: list[Trace] = []
    for method in selection.validation.columns:
        r2 = selection.validation[method]
        is_chosen = r2.index == selection.penalty[method]
        traces.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "x": r2.index.to_numpy(),
                "y": r2.to_numpy(),
                "name": LASSOS[method],
                "line": {"color": _METHOD_COLORS[method]},
                "marker": {"size": 13 * is_chosen, "opacity": 1},
                "hovertemplate": "Penalty %{x:.3f}: %{y:.2%}",
            }
        )
    return make_figure(
        traces,
        "Fit on later dates; a dot marks each choice",
        x=make_axis("Penalty (1 keeps nothing)", type="log", autorange="reversed", dtick=1),
        y=make_axis("R² of the outcome's rank", ".2~%", **_ZERO_LINE),
        height=_compute_height(_MAX_ROWS),
        legend=theme.LEGEND_BELOW,
    )


def plot_weights(selection: FeatureSelection) -> go.Figure:
    sizes = selection.weights.abs().max(axis=1).sort_values(ascending=False)
    selected = selection.weights.loc[sizes.index[sizes > 0]]
    selected = selected.set_axis(_get_labels(selection.evidence.features, selected.index))
    return make_figure(
        [
            make_bars(selected[key], name, _METHOD_COLORS[key], orientation="h")
            for key, name in LASSOS.items()
        ],
        "The features that are kept",
        x=make_axis("Weight on the standardised rank", hoverformat=".3f", **_ZERO_LINE),
        y=make_category_axis(autorange="reversed", dtick=1),
        height=_compute_height(len(selected) + 2),
        legend=theme.LEGEND_BELOW,
    )


def plot_feature_correlation(result: FeatureCorrelation) -> go.Figure:
    labels = _get_labels(result.features, result.correlation.index)
    matrix = result.correlation.set_axis(labels).set_axis(labels, axis=1)
    title, height = "Which features move together", _compute_height(len(labels)) + 40
    return plot_matrix(matrix, title, "Rank correlation", height=height)


def plot_scree(result: FeatureCorrelation) -> go.Figure:
    share = result.variance_share.head(max(_MAX_ROWS, result.n_components))
    cumulative = make_cumulative_line(share)
    chart = make_figure(
        [make_bars(share, "Each", theme.BLUE), cumulative],
        "Principal components of the features",
        x=make_category_axis(),
        y=make_axis("Share of their variance", ".0%", range=[0, 1.03]),
        height=_compute_height(len(result.loadings)),
        legend=theme.LEGEND_BELOW,
    )
    return chart.add_hline(
        VARIANCE_THRESHOLD, line={"color": theme.GREY, "dash": "dot", "width": 1}
    )


def plot_loadings(result: FeatureCorrelation) -> go.Figure:
    loadings = result.loadings.iloc[:, :_MAX_COMPONENTS]
    loadings = loadings.set_axis(_get_labels(result.features, loadings.index))
    return plot_matrix(
        loadings, "What each component holds", "Correlation", height=_compute_height(len(loadings))
    )


def _get_labels(features: FeatureSet, names: Iterable[str]) -> list[str]:
    return [features.label(name) for name in names]


def _compute_height(row_count: int) -> int:
    return max(130 + _ROW_HEIGHT * row_count, 260)


def _make_error_bars(table: pd.DataFrame, center_column: str, color: str) -> dict[str, Any]:
    return {
        "array": (table["high"] - table[center_column]).to_numpy(),
        "arrayminus": (table[center_column] - table["low"]).to_numpy(),
        "color": color,
        "thickness": 1.5,
        "width": 0,
    }

"""Charts of gains and lift, and of the scorecard."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.analyses.models.traces import make_reference_line, make_rule, make_scatter
from finml_app.plotting import theme
from finml_app.plotting.labels import shorten_label
from finml_app.plotting.traces import make_bars

_HEIGHT = 340
_MAX_BARS = 10
_MAX_LABEL_LENGTH = 28


def plot_gains(gains: fm.GainsTable) -> go.Figure:
    shares, gain = np.r_[0, gains.table["cumulative_share"]], np.r_[0, gains.table["gain"]]
    traces = [
        make_reference_line([0, gains.base_rate, 1], [0, 1, 1], "Perfect"),
        make_scatter(shares, gain, "Model", theme.BLUE, "lines+markers"),
        make_reference_line([0, 1], [0, 1], "Random", "dash"),
    ]
    return theme.make_figure(
        traces,
        "Cumulative gains",
        x=theme.make_axis("Share of rows, highest probability first", ".0%"),
        y=theme.make_axis(f"Share of “{theme.escape_label(gains.event)}”", ".0%"),
        height=_HEIGHT,
        legend={"x": 1, "xanchor": "right", "y": 0.02, "bgcolor": "rgba(0,0,0,0)"},
    )


def plot_lift(gains: fm.GainsTable) -> go.Figure:
    return theme.make_figure(
        [make_bars(gains.table["lift"], "", theme.BLUE)],
        "Lift by decile (dashed: random)",
        x=theme.make_category_axis("Decile"),
        y=theme.make_axis("Lift", hoverformat=".2f"),
        height=_HEIGHT,
        shapes=[make_rule("y", 1, "dash")],
    )


def plot_information_values(scorecard: fm.Scorecard) -> go.Figure:
    values, title = scorecard.features["information_value"], "Information value"
    if len(values) > _MAX_BARS:
        title += f": the highest {_MAX_BARS} of {len(values):,}"
    return _plot_bars(values.head(_MAX_BARS), theme.BLUE, title, "Information value")


def plot_woe(scorecard: fm.Scorecard, feature: str) -> go.Figure:
    woe = scorecard.table["woe"].loc[feature]
    colors = [theme.BLUE if value >= 0 else theme.RED for value in woe]
    title = f"Bins of {theme.escape_label(shorten_label(feature, _MAX_LABEL_LENGTH))}"
    return _plot_bars(woe, colors, title, "Weight of evidence")


def _plot_bars(values: pd.Series, color: str | list[str], title: str, unit: str) -> go.Figure:
    ticks: theme.Trace = {
        "tickvals": theme.escape_labels(values.index),
        "ticktext": theme.escape_labels(
            shorten_label(label, _MAX_LABEL_LENGTH) for label in values.index
        ),
    }
    return theme.make_figure(
        [make_bars(values, "", color, orientation="h")],
        title,
        x=theme.make_axis(unit, hoverformat=".3f"),
        y=theme.make_category_axis(autorange="reversed", **ticks),
        height=max(_HEIGHT, 100 + 20 * len(values)),
        margin={"l": 0},
    )

"""Charts of quotes and trades."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from finml_app.plotting import theme
from finml_app.plotting.traces import make_line, to_milliseconds
from finml_core.features.orderbook.book import MAX_QUOTE_AGE, OrderBook
from finml_core.features.orderbook.measures import BOOK_FEATURES
from finml_core.features.orderbook.significance import BookCheck, SlopeEstimate

_HEIGHT = 340
_MAX_AXIS_BREAKS = 60


def plot_book_feature(book: OrderBook, features: pd.DataFrame, key: str) -> go.Figure:
    """One feature under the mid-price, with its true value if the book is simulated."""
    feature, values = BOOK_FEATURES[key], features[key]
    scale, unit = (1e4, "basis points") if key == "relative_spread" else (1, feature.unit)
    traces = [
        make_line(features["mid"], "Mid-price", theme.GREY, width=1.5),
        make_line(values * scale, f"{feature.label} ({unit})", theme.BLUE, width=1.2, yaxis="y2"),
    ]
    if book.truth:
        truths = {"relative_spread": book.truth.spread, "kyle_lambda": book.truth.impact}
        if key in truths:
            level = pd.Series(truths[key] * scale, features.index[[0, -1]])
            traces.append(make_line(level, "True mean", theme.ORANGE, dash="dash", yaxis="y2"))

    times = to_milliseconds(features.index)
    gap_indices = np.flatnonzero(np.diff(features.index.to_numpy()) > MAX_QUOTE_AGE)
    breaks = [{"bounds": [times[i] + 1, times[i + 1] - 1]} for i in gap_indices]
    return theme.make_figure(
        traces,
        f"{theme.escape_label(book.name)}: {feature.label}",
        x=theme.make_date_axis(
            anchor="y2",
            rangebreaks=breaks if len(breaks) <= _MAX_AXIS_BREAKS else [],
            **({} if book.has_dates else {"tickformat": "%H:%M:%S", "hoverformat": "%H:%M:%S.%L"}),
        ),
        y=theme.make_axis("Mid-price", domain=(0.62, 1)),
        yaxis2=theme.make_axis(
            feature.label.split()[-1].capitalize(), domain=(0, 0.55), exponentformat="e"
        ),
        height=380,
        legend=theme.LEGEND_BELOW,
        hovermode="x",
    )


def plot_price_impact(check: BookCheck, estimate: SlopeEstimate) -> go.Figure:
    true_slope = check.truth.impact if check.truth else None
    titles = "Do trades move the price?", "Size bought less size sold", "Move in the same bar"
    return _plot_regression(estimate, true_slope, *titles)


def plot_imbalance_signal(check: BookCheck, estimate: SlopeEstimate) -> go.Figure:
    true_slope = (
        check.truth.compute_bar_signal(check.bar) if check.truth and check.levels == 1 else None
    )
    x_title = f"Imbalance to level {check.levels}"
    return _plot_regression(
        estimate, true_slope, "Does the book foretell it?", x_title, "Move in the next bar"
    )


def _plot_regression(
    estimate: SlopeEstimate, true_slope: float | None, title: str, x_title: str, y_title: str
) -> go.Figure:
    groups = estimate.groups
    ends = groups["cause"].to_numpy()[[0, -1]]
    traces: list[theme.Trace] = [
        {
            "x": groups["cause"],
            "y": groups["move"],
            "error_y": {"array": groups["margin"], "thickness": 1.2, "width": 0},
            "customdata": groups["bars"],
            "mode": "markers",
            "marker": {"color": theme.BLUE, "size": 9},
            "name": "Mean of like bars, 95%",
            "hovertemplate": "%{customdata:,} bars near %{x:.3g}: %{y:.3g}<extra></extra>",
        }
    ]
    lines = [("Fitted", estimate.intercept + estimate.slope * ends, theme.GREY, "solid")]
    if true_slope is not None:
        lines.append(("True", true_slope * ends, theme.ORANGE, "dash"))
    traces += [
        {"x": ends, "y": y, "name": name, "mode": "lines", "line": {"color": color, "dash": dash}}
        for name, y, color, dash in lines
    ]
    return theme.make_figure(
        traces,
        title,
        x=theme.make_axis(x_title),
        y=theme.make_axis(y_title, exponentformat="e"),
        height=_HEIGHT,
        legend=theme.LEGEND_BELOW,
    )

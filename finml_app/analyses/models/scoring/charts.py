"""Charts of a scored row's reasons, and of population stability."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.analyses.models.traces import make_rule
from finml_app.plotting import theme
from finml_app.plotting.traces import make_bars
from finml_core.formatting import format_count
from finml_core.models.explain import describe_value

_MAX_BARS = 10
_AXIS_TITLES = {"probability": "Probability", "log_odds": "Log odds", "value": "Prediction"}


def plot_contributions(explanation: fm.Explanation, index: int) -> go.Figure:
    """Plot the row at position ``index`` as a waterfall, from the base value to its score."""
    contributions, values = explanation.contributions.iloc[index], explanation.values.iloc[index]
    contributions = contributions.iloc[np.argsort(-contributions.abs().to_numpy(), kind="stable")]
    steps = contributions.head(_MAX_BARS).rename(
        lambda name: describe_value(name, values[name]) if name in values else name
    )
    if len(others := contributions.iloc[_MAX_BARS:]):
        steps[format_count(len(others), "other column")] = others.sum()
    base, score = explanation.base_values.iloc[index], explanation.scores.iloc[index]
    number_format = ".1%" if explanation.scale == "probability" else ".3g"
    bars = make_bars(
        steps,
        "",
        [theme.RED if step > 0 else theme.BLUE for step in steps],
        orientation="h",
        base=(base + steps.cumsum() - steps).to_numpy(),
        text=[f"{step:+{number_format}}".replace("-", "−") for step in steps],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="y+text",
    )
    outcome = theme.escape_label(explanation.outcomes.iloc[index])
    levels = np.r_[base, base + steps.cumsum()]
    margin = 0.12 * np.ptp(levels) or 1
    return theme.make_figure(
        [bars],
        "From the base value (dotted) to the score (solid): Shapley values",
        x=theme.make_axis(
            f"{_AXIS_TITLES[explanation.scale]} of {outcome}",
            ".1~%" if explanation.scale == "probability" else None,
            range=[levels.min() - margin, levels.max() + margin],
        ),
        y=theme.make_category_axis(autorange="reversed", dtick=1),
        height=max(220, 110 + 28 * len(steps)),
        shapes=[
            make_rule("x", x, dash) | {"layer": "below"}
            for x, dash in ((base, "dot"), (score, "solid"))
        ],
    )


def plot_bin_shares(result: fm.PopulationStability, name: str) -> go.Figure:
    bins = pd.DataFrame(result.bins.xs(name, level="feature"))
    traces = [
        make_bars(bins["training"], "Training rows", theme.GREY),
        make_bars(bins["new"], "New rows", theme.BLUE),
    ]
    return theme.make_figure(
        traces,
        f"Distribution of {theme.escape_label(name)} (PSI {bins['psi'].sum():.3f})",
        x=theme.make_category_axis(),
        y=theme.make_axis("Share of rows", ".0%"),
        height=340,
    )

"""Charts of a portfolio's risk contributions and stress returns."""

import math

import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.analyses.risk.charts import make_wrapped_axis
from finml_app.analyses.risk.portfolio.text import format_amount
from finml_app.plotting import theme
from finml_app.plotting.theme import make_axis, make_figure
from finml_app.plotting.traces import make_bars
from finml_core.risk.portfolio import BENCHMARK_RESIDUAL, STRESS_SIGMAS

_MAX_BARS = {"component": 7, "sector": 12, "name": 12}
_HEIGHT = 420


def plot_split(
    risk: fm.RiskDecomposition, current: fm.RiskSplit, previous: fm.RiskSplit | None, by: str
) -> go.Figure:
    """Plot the largest contributions, and the others as one bar, so that they sum to the total."""
    parts = _join_before_and_now(
        current.table(by)["volatility"], previous.table(by)["volatility"] if previous else None
    )
    residual = parts[parts.index == BENCHMARK_RESIDUAL]
    parts = parts.drop(residual.index)
    parts = parts[parts.any(axis=1)]
    largest = _select_largest(parts, _MAX_BARS[by])
    if by != "component":
        largest = largest.sort_values("Now", ascending=False)
    others = parts.drop(largest.index)
    if len(others) > 1:
        others = others.sum().to_frame(f"The other {len(others):,}").T
    parts = pd.concat([largest, others, residual])

    colors = [theme.GREEN] * len(parts)
    if by != "component" and (sectors := risk.market.sectors) is not None:
        palette = theme.map_group_colors(sectors)
        groups = parts.index.map(sectors.astype(str).to_dict()) if by == "name" else parts.index
        colors = [palette.get(group, theme.GREY) for group in groups]
    if by == "component":
        parts = parts.rename(index=risk.label)
    title = f"Where the volatility of {format_amount(risk, current.annual_volatility)} comes from"
    return _plot_bars(risk, parts, colors, title, "Contribution to annual volatility")


def plot_stress(
    risk: fm.RiskDecomposition, current: fm.RiskSplit, previous: fm.RiskSplit | None
) -> go.Figure:
    stress_returns = _select_largest(
        _join_before_and_now(current.stress, previous.stress if previous else None),
        _MAX_BARS["component"],
    )
    colors = [
        theme.BLUE if stress_return >= 0 else theme.RED for stress_return in stress_returns["Now"]
    ]
    return _plot_bars(
        risk,
        stress_returns.rename(index=risk.label),
        colors,
        f"Stress test: a {STRESS_SIGMAS}σ rise (the {len(stress_returns)} largest effects)",
        f"Gain in one {risk.market.period}",
    )


def _join_before_and_now(current: pd.Series, previous: pd.Series | None) -> pd.DataFrame:
    return pd.DataFrame(
        {"Now": current} if previous is None else {"Before": previous, "Now": current}
    )


def _select_largest(parts: pd.DataFrame, count: int) -> pd.DataFrame:
    """Select the ``count`` rows with the largest absolute values, in their original order."""
    return parts[parts.index.isin(parts.abs().max(axis=1).nlargest(count).index)]


def _plot_bars(
    risk: fm.RiskDecomposition, parts: pd.DataFrame, colors: list[str], title: str, measure: str
) -> go.Figure:
    is_levels, has_previous = risk.market.kind == "levels", "Before" in parts
    low, high = parts.to_numpy().min(initial=0), parts.to_numpy().max(initial=0)
    decimals = max(0, 2 - math.floor(math.log10(high - low or 1)))
    value_format = f"%{{x:,.{decimals}f}}" if is_levels else "%{x:.2%}"
    traces = [
        make_bars(
            values,
            str(name),
            theme.to_rgba(theme.GREY, 0.5) if name == "Before" else colors,
            orientation="h",
            texttemplate=value_format,
            textposition="outside",
            cliponaxis=False,
            constraintext="none",
            textfont={"size": 12 if has_previous else 14},
            hovertemplate=f"%{{y}}: {value_format}",
        )
        for name, values in parts.items()
    ]
    padding = 0.35 * (high - low) or 0.01  # for the labels at the ends of the bars
    return make_figure(
        traces,
        title,
        x=make_axis(
            f"{measure}, in the data's units" if is_levels else measure,
            None if is_levels else ".2~%",
            range=[low - padding * (low < 0), high + padding],
            zeroline=True,
        ),
        y=make_wrapped_axis(parts.index),
        height=_HEIGHT,
        showlegend=has_previous,
        legend=theme.LEGEND_BELOW,
    )

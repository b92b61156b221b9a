"""A strategy's returns by real-time regime, for a tab of any page."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

import finml_core as fm
from finml_app.columns import Column
from finml_app.formatting import SignificanceSummary, format_p_value, format_percent
from finml_app.plotting import theme
from finml_app.plotting.theme import make_axis, make_category_axis, make_figure, make_panel_title
from finml_app.plotting.traces import make_bars
from finml_app.ui.page import Page
from finml_core.regimes.online import get_history_rows, get_warm_up_rows
from finml_core.regimes.split import MIN_REGIME_PERIODS

SPLIT_COLUMNS = {
    "date": Column("Date"),
    "regime": Column("Regime"),
    "return": Column("Return", "percent", 2),
    "periods": Column("Periods", "integer"),
    "share": Column("Share of dates", "percent"),
    "mean_return": Column("Mean return", "percent", unit="annualised"),
    "annual_return": Column("Annual return", "percent", help="Compounded."),
    "annual_volatility": Column("Annual volatility", "percent"),
    "sharpe_ratio": Column("Sharpe ratio", "fixed", help="With a risk-free rate of zero."),
}
_CHART_HEIGHT = 260


def get_regime_history(page: Page) -> tuple[fm.Market, str | None]:
    """Return the selection with enough earlier rows to label it from its first date."""
    return page.get_history(get_history_rows(page.require_market().periods_per_year))


def has_regime_history(page: Page) -> bool:
    """Return whether the selection has enough real-time labels for a split."""
    market = get_regime_history(page)[0]
    return len(market.dates) > get_warm_up_rows(market.periods_per_year) + 2 * MIN_REGIME_PERIODS


def render_regime_split(page: Page, returns: pd.Series) -> None:
    """Render the logged ``returns`` by the calm or turbulent regime known before each."""
    market = get_regime_history(page)[0]
    online = page.run_queued("Tracking regimes", "online", fm.track_regimes, market)
    render_split(page, page.run("split", fm.split_by_regime, returns, online))
    st.caption(
        "Two regimes of a hidden Markov model of the selected assets, refitted on earlier dates "
        "only. The Regimes page shows them when its number of regimes is 2."
    )


def add_regime_split_download(page: Page, returns: pd.Series) -> None:
    """Offer each of ``returns`` with its regime as a download, whichever tab is open."""
    market = get_regime_history(page)[0]
    page.add_download(
        "Returns by regime",
        lambda: fm.split_by_regime(returns, fm.track_regimes(market)).returns,
        SPLIT_COLUMNS,
    )


def render_split(page: Page, split: fm.RegimeSplit) -> None:
    """Render the verdict, chart and table of a logged ``split``."""
    page.render_text(summarize_split(split).to_markdown())
    page.render_chart(plot_split, split)
    page.render_table(split.table, SPLIT_COLUMNS)
    page.add_report_table("Performance by real-time regime", split, "table", SPLIT_COLUMNS)
    page.add_notes(split.notes)


def summarize_split(split: fm.RegimeSplit) -> SignificanceSummary:
    """Say whether the mean and the size of the returns depend on the preceding regime."""
    mean, size = split.mean_contrast, split.size_contrast
    if mean is None or size is None:
        return SignificanceSummary(
            False,
            "There is too little evidence to compare regimes.",
            f"The test needs two regimes with {MIN_REGIME_PERIODS} returns each.",
        )
    difference, margin = mean.test.mean, mean.test.margin
    detail = (
        f"After a {mean.regime.lower()} date, the mean return is "
        f"{format_percent(abs(difference), 1)} a year {'higher' if difference > 0 else 'lower'} "
        f"than otherwise, ± {format_percent(margin, 1)} "
        f"at 95% confidence ({format_p_value(mean.p_value)}). "
    )
    if size.significant:
        direction = "larger" if size.test.mean > 0 else "smaller"
        detail += f"Risk differs: moves are {direction} after a {size.regime.lower()} date"
    else:
        detail += "The size of the moves does not differ significantly"
    detail += f" ({format_p_value(size.p_value)})."
    if mean.significant:
        return SignificanceSummary(True, "Returns differ by the regime known beforehand.", detail)
    return SignificanceSummary(False, "Returns do not differ significantly by regime.", detail)


def get_regime_colors(names: Iterable[str]) -> list[str]:
    return [theme.REGIME_COLORS[name] for name in names]


def plot_split(split: fm.RegimeSplit) -> go.Figure:
    """Plot the mean return and volatility after each regime, side by side."""
    traces, titles = [], []
    layout: dict[str, Any] = {}
    for suffix, key, left in (("", "mean_return", 0.0), ("2", "annual_volatility", 0.54)):
        values, heading = split.table[key], SPLIT_COLUMNS[key].label
        bars = make_bars(
            values,
            heading,
            get_regime_colors(values.index),
            text=[format_percent(value, 1) for value in values],
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
        )
        traces.append(bars | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
        padding = 0.2 * values.abs().max()
        limits = [min(values.min() - padding, 0), max(values.max() + padding, 0)]
        layout[f"xaxis{suffix}"] = make_category_axis(
            "Regime known beforehand", domain=[left, left + 0.46], anchor=f"y{suffix}"
        )
        layout[f"yaxis{suffix}"] = make_axis("", ".0%", anchor=f"x{suffix}", range=limits)
        titles.append(make_panel_title(heading, 1, left))
    return make_figure(
        traces,
        x=layout.pop("xaxis"),
        y=layout.pop("yaxis"),
        height=_CHART_HEIGHT,
        annotations=titles,
        showlegend=False,
        margin={"t": 30},
        **layout,
    )

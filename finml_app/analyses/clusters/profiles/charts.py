"""Charts of cluster members, sectors, neighbours, portfolios and segment profiles."""

import textwrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from finml_app.analyses.clusters.charts import (
    HEIGHT,
    make_label_keys,
    make_marker,
    make_point_trace,
)
from finml_app.formatting import format_number, format_percent
from finml_app.plotting import theme
from finml_app.plotting.label_layout import layout_point_labels
from finml_app.plotting.labels import shorten_middle
from finml_app.plotting.traces import add_cell_text, make_bars, make_colorbar
from finml_core.clustering.diversification import DiversificationBacktest
from finml_core.clustering.profiles import ClusterProfiles, NearestAssets, SectorMatch
from finml_core.clustering.segments import Segments

_MAX_LEGEND_CLUSTERS = 24
_MAX_CROSSTAB_SIZE = 60
_RISK_LABELS = {
    "volatility": ("Out-of-sample volatility", "Annual volatility"),
    "kept": ("Volatility ratio", "Portfolio's volatility ÷ its members'"),
}
_MAX_SEGMENTS, _MAX_ANNOTATED_SEGMENTS, _MAX_TRAITS = 24, 8, 11
_MAX_NAMED_ASSETS = 40
_LEGEND_WIDTH = 30  # in characters
# Translucent, so that the text stays legible on the most extreme cells.
_PROFILE_SCALE = [
    [0, theme.to_rgba(theme.RED, 0.65)],
    [0.5, theme.to_rgba(theme.RED, 0)],
    [0.5, theme.to_rgba(theme.BLUE, 0)],
    [1, theme.to_rgba(theme.BLUE, 0.65)],
]


def plot_risk_and_return(profiles: ClusterProfiles) -> go.Figure:
    assets = profiles.assets
    points = assets[["annual_volatility", "annual_return"]]
    is_small = len(assets) <= _MAX_NAMED_ASSETS
    labels = layout_point_labels(points, 540, 280) if is_small else None
    colors = theme.map_group_colors(assets["cluster"])
    legend_groups = assets["cluster"].clip(upper=_MAX_LEGEND_CLUSTERS + 1)
    traces, legend_lines = [], 0
    for number in legend_groups.unique():
        rows, is_listed = np.flatnonzero(legend_groups == number), number <= _MAX_LEGEND_CLUSTERS
        name = f"{number or ''} {profiles.table['name'][number]}" if is_listed else "Smaller ones"
        lines = textwrap.wrap(name, _LEGEND_WIDTH)
        legend_lines += len(lines)
        color = colors[number] if is_listed else theme.GREY
        trace = make_point_trace(
            points.iloc[rows],
            "<br>".join(theme.escape_labels(lines)),
            make_marker(number, color, 10 if is_small else 7, opacity=0.85),
            hovertemplate="%{hovertext}: %{y} a year, volatility %{x}",
        )
        traces.append(trace if labels is None else trace | make_label_keys(labels.iloc[rows]))
    tick_format, measure = (None, "change") if profiles.kind == "levels" else (".0%", "return")
    return theme.make_figure(
        traces,
        f"{measure.capitalize()} and risk of each member",
        x=theme.make_axis("Annual volatility", tick_format),
        y=theme.make_axis(f"Annual {measure}", tick_format),
        height=max(theme.HEIGHT, 110 + 21 * legend_lines),
    )


def _make_heatmap(
    values: pd.DataFrame, texts: pd.DataFrame, hovertemplate: str, **style: object
) -> theme.Trace:
    """Return a heatmap with a column per cluster, by default on a scale from 0 to 1."""
    return {
        "type": "heatmap",
        "z": values.to_numpy(dtype=np.float32),
        "x": [str(number or "None") for number in values.columns],
        "y": theme.escape_labels(values.index),
        "text": texts.to_numpy().tolist(),
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
        "colorscale": _PROFILE_SCALE,
        "hovertemplate": f"{hovertemplate}<extra></extra>",
        **style,
    }


def plot_characteristic_ranks(profiles: ClusterProfiles) -> go.Figure:
    """Plot characteristics × clusters, coloured by mean percentile and annotated with medians."""
    ranks = profiles.characteristic_ranks.iloc[:_MAX_SEGMENTS].T
    ranks = ranks.loc[(ranks - 0.5).abs().max(axis=1).nlargest(_MAX_TRAITS).index]
    medians = profiles.characteristics.T.loc[ranks.index, ranks.columns]
    hover = "%{y} in cluster %{x}: median %{text}, percentile %{z:.0%}"
    colorbar = make_colorbar("Percentile", tickformat=".0%")
    trace = _make_heatmap(ranks, medians.map(_format_compact), hover, colorbar=colorbar)
    title = "Median characteristics of each cluster"
    if ranks.size < profiles.characteristics.size:
        title += f" ({len(ranks)} that differ most, first {ranks.shape[1]} clusters)"
    return theme.make_figure(
        add_cell_text(trace, size=12) if ranks.shape[1] <= 14 else [trace],
        title,
        x=theme.make_category_axis("Cluster"),
        y=theme.make_category_axis(autorange="reversed"),
        height=max(220, 110 + 28 * len(ranks)),
    )


def _format_compact(value: float) -> str:
    """Format three significant digits in about five characters: 0.123, 12.3, 1.23k or 12.3M."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return format_number(value / size) + suffix
    return format_number(value, 3 if abs(value) >= 1 else 2)


def plot_sector_counts(match: SectorMatch) -> go.Figure:
    counts = match.counts.iloc[:_MAX_CROSSTAB_SIZE, :_MAX_CROSSTAB_SIZE]
    shares = counts.div(match.counts.sum(axis=1)[counts.index], axis=0)
    trace = _make_heatmap(
        shares,
        counts.astype(str).replace("0", ""),
        "%{z:.0%} of %{y} is in cluster %{x}",
        colorscale=[[0, theme.to_rgba(theme.BLUE, 0.04)], [1, theme.to_rgba(theme.BLUE, 0.7)]],
        colorbar=make_colorbar("Share of the sector", tickformat=".0%"),
    )
    title_suffix = (
        "" if counts.shape == match.counts.shape else f" (the first {_MAX_CROSSTAB_SIZE})"
    )
    return theme.make_figure(
        add_cell_text(trace),
        f"Assets by sector and cluster{title_suffix}",
        x=theme.make_category_axis("Cluster"),
        y=theme.make_category_axis(autorange="reversed", dtick=1),
        height=max(theme.HEIGHT, 100 + 18 * len(counts)),
    )


def plot_nearest_assets(nearest: NearestAssets) -> go.Figure:
    table = nearest.table
    colors = table["cluster"].map(theme.map_group_colors(table["cluster"])).tolist()
    hover = "%{y}: %{x:.3g}<extra></extra>"
    figure = theme.make_figure(
        [make_bars(table["distance"], "Distance", colors, orientation="h", hovertemplate=hover)],
        f"Nearest to {theme.escape_label(nearest.asset)}, coloured by cluster",
        x=theme.make_axis("Distance (shorter is more alike)"),
        y=theme.make_category_axis(autorange="reversed", dtick=1),
        height=max(260, 110 + 26 * len(table)),
    )
    return figure.add_vline(
        nearest.median_distance,
        line={"color": theme.GREY, "dash": "dash"},
        annotation={"text": "Median asset"},
        annotation_position="top left",
    )


def plot_random_portfolios(backtest: DiversificationBacktest, measure: str) -> go.Figure:
    """``measure`` is "volatility" or "kept"."""
    title, axis_title = _RISK_LABELS[measure]
    draws = {
        "Random picks": (backtest.random[measure], theme.GREY),
        "Any member of each cluster": (backtest.random_members[measure], theme.BLUE),
    }
    observed = backtest.volatility if measure == "volatility" else backtest.volatility_ratio
    edges = np.histogram_bin_edges(
        np.r_[backtest.random[measure], backtest.random_members[measure]], 30
    )
    traces: list[theme.Trace] = [
        {
            "type": "bar",
            "x": (edges[1:] + edges[:-1]) / 2,
            "y": np.histogram(values, edges)[0] / len(values),
            "name": name,
            "marker": {"color": theme.to_rgba(color, 0.55)},
        }
        for name, (values, color) in draws.items()
    ]
    top = 1.05 * max(trace["y"].max() for trace in traces)
    line = {"mode": "lines", "name": "The picks", "line": {"color": theme.ORANGE, "width": 4}}
    traces.append({"type": "scatter", "x": [observed] * 2, "y": [0, top], **line})
    return theme.make_figure(
        traces,
        f"{title} (lower is better)",
        x=theme.make_axis(axis_title, ".1~%", hoverformat=".1%"),
        y=theme.make_axis("Share of draws", ".0%"),
        height=360,
        barmode="overlay",
        bargap=0.05,
        legend=theme.LEGEND_BELOW,
    )


def plot_segment_profiles(segments: Segments) -> go.Figure:
    """Plot traits × segments, coloured by standardised mean and annotated with the mean."""
    traits = segments.traits
    # The second category of a binary column is redundant.
    is_binary = traits.groupby("column")["column"].transform("size") == 2
    traits = traits[~(is_binary & traits.duplicated("column"))]
    shown, sizes = traits.iloc[:_MAX_TRAITS], segments.sizes.iloc[:_MAX_SEGMENTS]
    means = segments.means.loc[shown.index, sizes.index].assign(all=shown["overall"])
    standing = segments.standing.loc[shown.index, sizes.index].assign(all=0.0)
    text = [
        [_format_compact(value) if is_numeric else format_percent(value) for value in row]
        for row, is_numeric in zip(means.to_numpy(), shown["level"].isna(), strict=True)
    ]
    has_room = len(sizes) <= _MAX_ANNOTATED_SEGMENTS
    headings = [
        f"{segment or '–'}<br><span style='color:{color}'>●</span>"
        for segment, color in theme.map_group_colors(sizes.index.to_series()).items()
    ]
    hover = "%{y}: %{text}<br>%{z:+.2f} standard deviations"
    trace = _make_heatmap(
        standing, pd.DataFrame(text), hover, x=[*headings, "All"], zmin=-2, zmax=2, showscale=False
    )
    limits = [
        *[f"top {len(shown)} of {len(traits)} traits"] * (len(shown) < len(traits)),
        *[f"first {len(sizes)} segments"] * (len(sizes) < len(segments.sizes)),
    ]
    ticks = theme.escape_labels(shorten_middle(name, 31) for name in shown.index)
    rows = theme.make_category_axis(
        autorange="reversed", tickvals=trace["y"], ticktext=ticks, tickfont={"size": 12}
    )
    return theme.make_figure(
        add_cell_text(trace, size=12) if has_room else [trace],
        f"Segment means ({', '.join(limits)})" if limits else "Segment means",
        x=theme.make_category_axis(
            "Segment: blue is above the mean, orange below",
            tickangle=0,
            dtick=1,
            tickfont={"size": 13 if len(sizes) <= 16 else 10},
        ),
        y=rows,
        height=HEIGHT + 20,
    )

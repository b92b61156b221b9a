"""Charts of the components: eigenvalues, loadings, factor returns and significance."""

import textwrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import finml_core as fm
from finml_app.plotting import theme
from finml_app.plotting.labels import shorten_label
from finml_app.plotting.theme import (
    Trace,
    make_axis,
    make_category_axis,
    make_date_axis,
    make_figure,
)
from finml_app.plotting.traces import make_bars, make_cumulative_line, make_line, plot_matrix
from finml_core.risk.bootstrap import RiskBands
from finml_core.risk.decomposition import REST
from finml_core.risk.significance import ComponentCheck

type Decomposition = fm.RiskDecomposition | fm.TableDecomposition

HEATMAP_COMPONENT_COUNT = 6
_MAIN_HEIGHT = 300
_MAX_TOP_LOADINGS = 10
_MAX_SCREE_COMPONENTS = 10
_MAX_NAMED_SHARES = 5
_TICK_LINE_LENGTH = 30
_MAX_BARS = 50
_LOG_TICKS = [step * 10.0**power for power in range(-4, 4) for step in (1, 2, 5)]


def plot_scree(risk: Decomposition) -> go.Figure:
    share = risk.variance_share.head(_MAX_SCREE_COMPONENTS)
    title = "Scree plot"
    if len(share) < len(risk.loadings):
        title += f" (first {len(share)} of {len(risk.loadings):,} components)"
    cumulative = make_cumulative_line(share)
    bars = make_bars(
        share,
        "Each component",
        theme.BLUE,
        texttemplate="%{y:.0%}",
        textposition=[
            "inside" if share.iloc[0] > 0.08 else "outside",
            *["outside"] * _MAX_SCREE_COMPONENTS,
        ],
        insidetextanchor="middle",
        textangle=0,
        constraintext="none",
        hovertext=theme.escape_labels(map(risk.label, share.index)),
        hovertemplate="%{hovertext}<br>%{y:.1%}<extra></extra>",
    )
    return make_figure(
        [bars, cumulative],
        title,
        x=make_category_axis(),
        y=make_axis("Explained variance", ".0%", range=[0, 1.06]),
        height=_MAIN_HEIGHT,
        legend=theme.LEGEND_BELOW,
    )


def plot_risk_shares(risk: fm.RiskDecomposition) -> go.Figure:
    """Plot the components with the largest shares of the portfolio's variance."""
    largest = risk.risk_share.drop(REST, errors="ignore").nlargest(_MAX_NAMED_SHARES)
    share = largest.rename(risk.label)
    colors = [theme.GREEN] * len(share)
    if len(risk.risk_share) > _MAX_NAMED_SHARES:
        share["All others"] = max(1 - largest.sum(), 0)
        colors.append(theme.GREY)
    text = {"texttemplate": "%{x:.1%}", "textposition": "auto", "cliponaxis": False}
    return make_figure(
        [make_bars(share, "Portfolio", colors, orientation="h", **text)],
        "What drives the portfolio",
        x=make_axis("Share of its variance", ".0%", rangemode="tozero"),
        y=make_wrapped_axis(share.index),
        height=_MAIN_HEIGHT,
        margin={"r": 30},
    )


def make_wrapped_axis(labels: pd.Index) -> dict[str, object]:
    """Return a vertical category axis that runs downwards, with ``labels`` on up to two lines."""
    lines = (
        textwrap.wrap(label, _TICK_LINE_LENGTH, max_lines=2, placeholder="…") for label in labels
    )
    return make_category_axis(
        autorange="reversed",
        tickvals=theme.escape_labels(labels),
        ticktext=["<br>".join(theme.escape_labels(label_lines)) for label_lines in lines],
    )


def plot_curve_loadings(risk: fm.RiskDecomposition) -> go.Figure:
    assert risk.maturities is not None
    traces = [
        {
            "type": "scatter",
            "x": theme.escape_labels(risk.maturities.index),
            "y": risk.loadings[key].to_numpy(),
            "name": f"{theme.escape_label(shorten_label(risk.label(key)))} "
            f"({risk.variance_share[key]:.0%})",
            "line": {"color": theme.get_color(i), "width": 3},
            "marker": {"size": 8},
        }
        for i, key in enumerate(risk.loadings.columns[:3])
    ]
    return make_figure(
        traces,
        "How the curve moves",
        x=make_category_axis(),
        y=make_axis("Loading", zeroline=True, zerolinecolor=theme.GREY),
        height=_MAIN_HEIGHT,
        legend=theme.LEGEND_BELOW,
    )


def plot_top_loadings(result: Decomposition) -> go.Figure:
    """Plot the first component's largest loadings, by absolute value."""
    loading, title = result.loadings["PC1"], "Loadings on PC1"
    if len(loading) > _MAX_TOP_LOADINGS:
        title += f" ({_MAX_TOP_LOADINGS} largest of {len(loading):,})"
    top = loading[loading.abs().nlargest(_MAX_TOP_LOADINGS).index].sort_values(ascending=False)
    colors = [theme.BLUE if value >= 0 else theme.RED for value in top]
    ticks = theme.escape_labels(shorten_label(str(name), 26) for name in top.index)
    return make_figure(
        [make_bars(top, "Loading", colors, orientation="h")],
        title,
        x=make_axis(hoverformat=".3f"),
        y=make_category_axis(
            autorange="reversed", tickvals=theme.escape_labels(top.index), ticktext=ticks
        ),
        height=_MAIN_HEIGHT,
    )


def plot_loading_bars(risk: Decomposition, key: str) -> go.Figure:
    """Plot one component by variable: above ``_MAX_BARS`` of them, the highest and lowest."""
    loading, title = risk.loadings[key], theme.escape_label(shorten_label(risk.label(key), 60))
    if not _is_curve(risk):
        loading = loading.sort_values(ascending=False)
    if len(loading) > _MAX_BARS:
        loading = pd.concat([loading.head(_MAX_BARS // 2), loading.tail(_MAX_BARS // 2)])
        title += f" (the {_MAX_BARS // 2} highest and lowest of {len(risk.loadings):,})"
    groups = group_by_sector(risk, loading.index)
    traces = [make_bars(loading[names], name, color) for name, color, names in groups]
    return make_figure(
        traces,
        title,
        x=make_category_axis(
            categoryorder="array", categoryarray=theme.escape_labels(loading.index), dtick=1
        ),
        y=make_axis("Loading"),
        showlegend=len(groups) > 1,
        legend=theme.LEGEND_BELOW,
        barmode="relative",
    )


def plot_loading_heatmap(result: Decomposition) -> go.Figure:
    loadings = result.loadings.iloc[:, :HEATMAP_COMPONENT_COUNT]
    if (sectors := _get_sectors(result)) is not None and not _is_curve(result):
        loadings = loadings.loc[sectors[loadings.index].sort_values(kind="stable").index]
    return _plot_loading_matrix(loadings, f"Loadings on the first {loadings.shape[1]} components")


def plot_sector_loadings(factors: fm.RiskFactors) -> go.Figure:
    assert factors.sector_loadings is not None
    return _plot_loading_matrix(factors.sector_loadings, "Mean loading by sector")


def _plot_loading_matrix(loadings: pd.DataFrame, title: str) -> go.Figure:
    limit = float(np.nanmax(loadings.abs().to_numpy()))
    return plot_matrix(
        loadings.T, title, "Loading", limit=limit, height=220 + 30 * loadings.shape[1]
    )


def plot_factor_paths(risk: fm.RiskDecomposition, factors: fm.RiskFactors) -> go.Figure:
    """Plot cumulative factor returns in standard deviations, since loadings are not weights."""
    returns = factors.returns.loc[:, factors.returns.std() > 0]
    if risk.market.kind == "levels":  # Steady growth would hide every cycle.
        returns = returns - returns.mean()
    paths = (returns / returns.std()).cumsum() / np.sqrt(risk.periods_per_year)
    traces = [
        make_line(paths[key], shorten_label(risk.label(key)), theme.get_color(i), max_points=800)
        for i, key in enumerate(paths)
    ]
    return make_figure(
        traces,
        "Cumulative factor returns",
        x=make_date_axis(),
        y=make_axis("Annual standard deviations"),
        legend=theme.LEGEND_BELOW,
        showlegend=True,
    )


def plot_systematic_shares(risk: fm.RiskDecomposition, factors: fm.RiskFactors) -> go.Figure:
    shares = factors.shares.loc[factors.systematic.sort_values(ascending=False).index]
    title = "Systematic and specific variance"
    if len(shares) > _MAX_BARS:
        shares = shares.iloc[np.linspace(0, len(shares) - 1, _MAX_BARS).round().astype(int)]
        title += f" ({_MAX_BARS} of {len(factors.shares):,}, evenly spaced in rank)"
    colors = [*map(theme.get_color, range(shares.shape[1] - 1)), theme.to_rgba(theme.GREY, 0.35)]
    names = [
        *(theme.escape_label(shorten_label(risk.label(key))) for key in shares.columns[:-1]),
        "Specific",
    ]
    return make_figure(
        map(make_bars, (shares[key] for key in shares), names, colors, strict=True),
        title,
        x=make_category_axis(dtick=1),
        y=make_axis("Share of its variance", ".0%"),
        barmode="stack",
        legend=theme.LEGEND_BELOW | {"traceorder": "normal"},
    )


def _is_curve(result: Decomposition) -> bool:
    return isinstance(result, fm.RiskDecomposition) and result.maturities is not None


def _get_sectors(result: Decomposition) -> pd.Series | None:
    return result.market.sectors if isinstance(result, fm.RiskDecomposition) else None


def group_by_sector(result: Decomposition, assets: pd.Index) -> list[tuple[str, str, pd.Index]]:
    """Return the name, colour and assets of each sector, or one group of all variables."""
    if (sectors := _get_sectors(result)) is None:
        is_table = isinstance(result, fm.TableDecomposition)
        return [("Columns" if is_table else "Assets", theme.BLUE, assets)]
    sectors = sectors[assets]
    return [
        (theme.escape_label(name), color, assets[sectors == name])
        for name, color in theme.map_group_colors(sectors).items()
    ]


def _make_log_axis(title: str, span: float) -> dict[str, object]:
    ticks = _LOG_TICKS[:: 3 if span > 2000 else 1] if span > 5 else None
    return make_axis(title, "~g", type="log", tickvals=ticks)


def plot_spectrum(check: ComponentCheck) -> go.Figure:
    """Plot a histogram of eigenvalues on a log axis, which fits both bulk and outliers."""
    values = check.eigenvalues.to_numpy().clip(min=1e-3)
    # Use more bins when the null distribution is narrow, as it is for a long history.
    widths = np.log(values.max() / values.min()) / np.log(check.null_spectrum.edges[1])
    bins = int(np.clip(max(3 * len(values) ** 0.5, 2 * widths), 12, 90))
    edges = np.geomspace(values.min() / 1.05, values.max() * 1.05, bins + 1)
    heights = np.histogram(values, edges)[0]
    traces: list[Trace] = [
        {
            "type": "scatter",
            "mode": "none",
            "x": edges.repeat(2),
            "y": np.r_[0, heights.repeat(2), 0],
            "fill": "tozeroy",
            "fillcolor": theme.to_rgba(theme.GREY, 0.5),
            "name": "Eigenvalues",
        }
    ]
    distributions = [("Pure noise", check.null_spectrum, theme.ORANGE)]
    if check.n_signal:
        distributions.append(
            ("Noise left after the signal", check.residual_null_spectrum, theme.GREEN)
        )
    for name, distribution, color in distributions:
        density = distribution.compute_density().loc[edges[0] / 2 :]
        grid = density.index.to_numpy()
        expected = density.to_numpy() * grid * distribution.n_assets * np.log(edges[1] / edges[0])
        traces.append(
            {"mode": "lines", "x": grid, "y": expected, "name": name, "line": {"color": color}}
        )
    signal = check.eigenvalues.head(check.n_signal)
    traces.append(
        {
            "mode": "markers",
            "x": signal.to_numpy(),
            "y": np.zeros(len(signal)),
            "text": list(signal.index),
            "name": "Counted",
            "marker": {"color": theme.BLUE, "size": 11, "symbol": "diamond"},
            "hovertemplate": "%{text}: %{x:.2f}<extra></extra>",
        }
    )
    return make_figure(
        traces,
        "Eigenvalues and the Marchenko–Pastur law",
        x=_make_log_axis("Eigenvalue of the correlation matrix", edges[-1] / edges[0]),
        y=make_axis("Number of eigenvalues"),
        legend=theme.LEGEND_BELOW,
    )


def plot_component_tests(check: ComponentCheck) -> go.Figure:
    table, signal_count = check.tests, check.n_signal
    parts = (
        ("Above noise", table["eigenvalue"].iloc[:signal_count], theme.BLUE, "circle"),
        ("Noise", table["eigenvalue"].iloc[signal_count:], theme.GREY, "circle"),
        ("Critical value", table["threshold"], theme.ORANGE, "line-ew-open"),
    )
    traces = [
        {
            "mode": "markers",
            "x": list(values.index),
            "y": values.to_numpy(),
            "name": name,
            "marker": {"color": color, "size": 11, "symbol": symbol}
            | ({} if symbol == "circle" else {"size": 16, "line": {"width": 3}}),
        }
        for name, values, color, symbol in parts
    ]
    span = table.to_numpy().max() / max(table.to_numpy().min(), 1e-3)
    return make_figure(
        traces,
        "Sequential test of the components",
        x=make_category_axis(),
        y=_make_log_axis("Eigenvalue of the residuals", span),
        legend=theme.LEGEND_BELOW,
    )


def plot_share_bands(bands: RiskBands) -> go.Figure:
    share, low, high = (bands.shares[key] for key in ("share", "low", "high"))
    whiskers = {"array": high - share, "arrayminus": share - low, "color": theme.ORANGE}
    return make_figure(
        [make_bars(share, "Share", theme.BLUE, error_y=whiskers)],
        "Variance shares with 95% bands",
        x=make_category_axis(),
        y=make_axis("Share of variance", ".0%"),
    )


def plot_loading_bands(bands: RiskBands, component: str, *, in_order: bool = False) -> go.Figure:
    """Plot loadings with error bars, sorted unless the assets are ``in_order`` like tenors."""
    loading = bands.loadings[component]
    loading = loading if in_order else loading.sort_values(ascending=False)
    margin, excludes_zero = bands.margins[component], bands.excludes_zero[component][loading.index]
    hides_labels = len(loading) > theme.MAX_TICKS

    def make_points(values: pd.Series, name: str, color: str) -> Trace:
        whiskers = {
            "color": theme.to_rgba(color, 0.35 if hides_labels else 1),
            "width": 0 if hides_labels else 3,
        }
        return {
            "mode": "markers",
            "x": theme.escape_labels(values.index),
            "y": values.to_numpy(),
            "name": name,
            "marker": {"color": color, "size": 4 if hides_labels else 9},
            "error_y": {"array": margin[values.index].to_numpy(), **whiskers},
        }

    return make_figure(
        [
            make_points(loading[excludes_zero], "Clear of zero", theme.BLUE),
            make_points(loading[~excludes_zero], "Could be zero", theme.GREY),
        ],
        f"Loadings on {component} with 95% bands",
        x=make_category_axis(
            f"{len(loading):,} assets, by loading (hover for names)" if hides_labels else "",
            categoryarray=theme.escape_labels(loading.index),
            showticklabels=not hides_labels,
            dtick=None if hides_labels else 1,
        ),
        y=make_axis("Loading", hoverformat=".3f", rangemode="tozero"),
        legend=theme.LEGEND_BELOW,
        showlegend=True,
    )

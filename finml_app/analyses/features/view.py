"""The Features page's downloads, and its tabs for the screen, volatility and differencing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.features import charts, columns, text
from finml_app.analyses.features.controls import FeatureSets
from finml_app.export.tables import EXCEL_LIMITS
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page
from finml_core.features.catalogue import WINDOW
from finml_core.features.fracdiff import MIN_TRAINING_VALUES, ORDER, TRAINING, scan_differencing
from finml_core.features.volatility_comparison import MIN_ESTIMATES
from finml_core.methods import ChoiceParameter, NumberParameter

_MAX_DOWNLOAD_VALUES = 50_000_000
_ESTIMATORS_PREFIX, _FRACDIFF_PREFIX = "estimators.", "fracdiff."
_SHOWN_ORDER = replace(ORDER, label="d to show", default=None, help="Else the recommended one.")


def make_tabs(page: Page, feature_sets: FeatureSets) -> dict[str, tuple[str, Callable[[], None]]]:
    """Return entries for ``page.render_tabs``, without those that the data is too short for."""
    market = page.require_market()
    tabs: dict[str, tuple[str, Callable[[], None]]] = {
        "screen": ("Screen", partial(_render_screen, page, feature_sets.screened))
    }
    if _can_compare_volatility(market):
        tabs["volatility"] = (
            "Volatility estimators",
            partial(_render_volatility, page, feature_sets),
        )
    if _can_difference(market):
        tabs["fracdiff"] = "Fractional differencing", partial(_render_fracdiff, page)
    return tabs


def add_downloads(page: Page, feature_sets: FeatureSets) -> None:
    """Offer the charted features, and the tables of ``make_tabs`` whichever tab is open."""
    market, charted, screened = page.require_market(), feature_sets.charted, feature_sets.screened
    matrix = replace(screened, names=tuple(dict.fromkeys([*screened, *charted])))
    feature_columns = columns.make_feature_columns(matrix)
    page.add_download("Charted features", charted.matrix, feature_columns)
    row_count = page.compute_cached(_count_prices, market)
    if row_count <= min(EXCEL_LIMITS.rows, _MAX_DOWNLOAD_VALUES // len(matrix)):
        page.add_download("Feature matrix", matrix.matrix, feature_columns)
    else:
        subset = replace(matrix, assets=charted.assets)
        page.add_download("Feature matrix of the charted assets", subset.matrix, feature_columns)
        page.add_notes(
            [
                f"The feature matrix of all assets has {row_count:,} rows of {len(matrix)} values, "
                "too many to download. Choose fewer dates, or call features.matrix() in Python."
            ]
        )
    page.add_download("Screen", lambda: _add_sectors(screened.latest(), market), feature_columns)
    if _can_compare_volatility(market):
        _add_volatility_downloads(page, feature_sets)
    if _can_difference(market):
        _add_fracdiff_downloads(page)


def _count_prices(market: fm.Market) -> int:
    return int(market.frame.count().sum())


def _can_compare_volatility(market: fm.Market) -> bool:
    return len(market.dates) > MIN_ESTIMATES


def _can_difference(market: fm.Market) -> bool:
    return len(market.dates) >= MIN_TRAINING_VALUES


def _add_sectors(table: pd.DataFrame, market: fm.Market) -> pd.DataFrame:
    if market.sectors is None or "sector" in table:
        return table
    return pd.concat([market.sectors[table.index].astype(str), table], axis=1).rename_axis("asset")


def _render_screen(page: Page, features: fm.FeatureSet) -> None:
    market = features.market
    table = page.run_queued("Computing features", "latest", features.latest)
    st.caption(f"Every asset on {market.dates[-1]:%Y-%m-%d}. Click a heading to sort by it.")
    page.render_table(_add_sectors(table, market), columns.make_feature_columns(features))


def _make_asset_choice(market: fm.Market, label: str, default: str) -> ChoiceParameter:
    return ChoiceParameter("asset", label, default, {name: name for name in market.assets})


def _select_asset(choice: ChoiceParameter, prefix: str) -> str:
    return select_option(prefix + choice.key, choice.label, choice.options, choice.default)


def _declare_volatility_controls(
    feature_sets: FeatureSets,
) -> tuple[ChoiceParameter, NumberParameter]:
    market, assets = feature_sets.charted.market, feature_sets.charted.assets
    assert assets is not None
    window = replace(WINDOW, default=market.window(21, least=6), low=2, high=252)
    return _make_asset_choice(market, "Asset", assets[0]), window


def _render_volatility(page: Page, feature_sets: FeatureSets) -> None:
    market = page.require_market()
    asset_choice, window_parameter = _declare_volatility_controls(feature_sets)
    with page.make_control_row():
        asset = _select_asset(asset_choice, _ESTIMATORS_PREFIX)
        window = render_control(window_parameter, prefix=_ESTIMATORS_PREFIX)
    comparison = page.run_queued(
        "Fitting GARCH",
        "estimators",
        fm.compare_volatility,
        feature_sets.history,
        asset,
        window=window,
        **feature_sets.start_option,
    )
    page.render_text(text.summarize_volatility_comparison(comparison).to_markdown())
    page.render_chart(charts.plot_volatility_estimates, comparison, market.kind != "levels")
    page.render_table(comparison.table, columns.ESTIMATOR_COLUMNS)
    if comparison.truth is None:
        st.caption("Choose the simulated stocks to see each estimator against the true volatility.")
    page.add_notes(comparison.notes)


def _add_volatility_downloads(page: Page, feature_sets: FeatureSets) -> None:
    asset, window = (
        get_control_value(parameter, prefix=_ESTIMATORS_PREFIX)
        for parameter in _declare_volatility_controls(feature_sets)
    )
    compare = partial(
        fm.compare_volatility,
        feature_sets.history,
        asset,
        window=window,
        **feature_sets.start_option,
    )
    page.add_download(
        f"Volatility estimates of {asset}",
        lambda: compare().estimates,
        columns.make_estimate_columns(feature_sets.history),
    )
    page.add_download("Estimator losses", lambda: compare().table, columns.ESTIMATOR_COLUMNS)


def _declare_fracdiff_asset(market: fm.Market) -> ChoiceParameter:
    return _make_asset_choice(market, "Asset to difference", market.assets[0])


def _render_fracdiff(page: Page) -> None:
    market = page.require_market()
    summary_container = st.container()
    with page.make_control_row():
        asset = _select_asset(_declare_fracdiff_asset(market), _FRACDIFF_PREFIX)
        training = render_control(TRAINING, prefix=_FRACDIFF_PREFIX)
        d = render_control(_SHOWN_ORDER, prefix=_FRACDIFF_PREFIX)
    scan = page.run_queued(
        "Testing each d", "scan", scan_differencing, market, asset, training=training
    )
    series = page.run("differenced", scan.differenced, d)
    summary_container.markdown(text.format_differencing_summary(scan))

    left, right = st.columns(2)
    with left:
        page.render_chart(charts.plot_differencing_scan, scan)
    with right:
        page.render_chart(charts.plot_differenced_series, scan, series)
    if summary := text.summarize_differencing_holdout(scan):
        page.render_text(summary.to_markdown())
    page.add_notes(scan.notes)


def _add_fracdiff_downloads(page: Page) -> None:
    market = page.require_market()
    asset, training, d = (
        get_control_value(parameter, prefix=_FRACDIFF_PREFIX)
        for parameter in (_declare_fracdiff_asset(market), TRAINING, _SHOWN_ORDER)
    )
    scan = partial(scan_differencing, market, asset, training=training)

    def make_differenced_table() -> pd.DataFrame:
        series = scan().differenced(d)
        return series.to_frame(f"{asset} d={series.name:g}")

    page.add_download("Tests by d", lambda: scan().table, columns.DIFFERENCING_COLUMNS)
    page.add_download("Differenced series", make_differenced_table, columns.DIFFERENCING_COLUMNS)

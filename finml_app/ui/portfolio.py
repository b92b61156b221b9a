"""The weights and the risk-free rate, which every page that shows a portfolio shares."""

from dataclasses import replace
from typing import Any

import streamlit as st

import finml_core as fm
from finml_app.formatting import format_names, format_percent
from finml_app.ui.controls import render_control
from finml_app.ui.factors import FACTORS_ROLE
from finml_app.ui.page import Page
from finml_core.data.returns import find_cash_holdings
from finml_core.features.compute import RISK_FREE
from finml_core.formatting import format_count
from finml_core.portfolio.risk_free import RiskFree, find_bill_column
from finml_core.risk.returns import prepare_returns
from finml_core.risk.weights import WEIGHTING

USER_WEIGHTS = "own"
_WEIGHTING_WITH_USER = replace(
    WEIGHTING, default=USER_WEIGHTS, options={**WEIGHTING.options, USER_WEIGHTS: "Yours"}
)


def choose_weights(page: Page, warning_container: Any = st) -> str | dict[str, float]:
    """Render the weighting control; return a rule, or the user's measurable holdings."""
    user_weights = page.dataset.annotations.weights
    choice = render_control(_WEIGHTING_WITH_USER if user_weights else WEIGHTING)
    if not user_weights or choice != USER_WEIGHTS:
        return choice
    measurable, excluded = partition_holdings(page, user_weights)
    if not measurable:
        reason = (
            describe_excluded_holdings(user_weights, excluded)
            if excluded
            else "Your weights hold no risky asset."
        )
        warning_container.badge(
            "Equal weights shown instead", color="orange", icon=":material/warning:", help=reason
        )
    elif excluded:
        label = f"{format_count(len(excluded), 'holding')} left out"
        reason = describe_excluded_holdings(user_weights, excluded)
        warning_container.badge(label, color="orange", icon=":material/warning:", help=reason)
    return measurable or WEIGHTING.default


def choose_risk_free(page: Page) -> RiskFree:
    """Render the rate's control. Left empty, it gives an RF column of the data or factors, or 0."""
    automatic = "Automatic is the RF column of the data or of your factor file, or else zero."
    rate = render_control(replace(RISK_FREE, help=f"{RISK_FREE.help} {automatic}"))
    if rate is not None:
        return rate
    return find_bill_column(page.require_market()) or _read_factors_with_bills(page) or 0.0


def _read_factors_with_bills(page: Page) -> fm.Market | None:
    """Return the user's factor file, if it has a risk-free return from the data's first date."""
    if (upload := page.dataset.annotations.files.get(FACTORS_ROLE)) is None:
        return None
    try:
        factors = upload.read(page, "factor_file", fm.read_factors)
    except fm.InputError:
        return None  # the Factors tab shows the error
    first_date = (page.dataset.unrepaired or page.require_market()).dates[0]
    name = find_bill_column(factors)
    return factors if name and factors.returns()[name].loc[:first_date].count() else None


def describe_excluded_holdings(weights: dict[str, float], excluded_assets: list[str]) -> str:
    share = sum(abs(weights[asset]) for asset in excluded_assets) / sum(map(abs, weights.values()))
    return (
        f"These results leave out {format_names(excluded_assets)}: **{format_percent(share, 1)}** "
        "of your gross position. The sidebar's choice of assets or dates excludes them, or "
        "leaves too little history. Your weights are kept, and the others are not rescaled."
    )


def partition_holdings(page: Page, weights: dict[str, float]) -> tuple[dict[str, float], list[str]]:
    """Return the holdings whose risk the selected data can measure, and the others' names."""
    nonzero = {asset: float(weight) for asset, weight in weights.items() if weight}
    usable = page.compute_cached(_find_measurable_assets, page.require_market())
    is_cash_only = usable.isdisjoint(nonzero)
    if others := [asset for asset in nonzero if asset not in usable]:
        # Test on the full market: CASH is also a ticker, which the selection may exclude.
        full_market = page.dataset.unrepaired or page.require_market()
        cash = page.compute_cached(find_cash_holdings, full_market, others)
        usable |= set(page.compute_cached(find_cash_holdings, page.require_market(), cash))
    measurable = {} if is_cash_only else {a: w for a, w in nonzero.items() if a in usable}
    return measurable, [asset for asset in nonzero if asset not in usable]


def _find_measurable_assets(market: fm.Market) -> frozenset[str]:
    return frozenset(prepare_returns(market).returns.columns)

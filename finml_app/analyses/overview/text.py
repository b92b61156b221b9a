"""The Overview page's sentences."""

import math

import finml_core as fm
from finml_app.formatting import (
    SignificanceSummary,
    escape_markdown,
    format_date,
    format_fixed,
    format_names,
    format_number,
    format_percent,
)
from finml_core.explore.performance import GrowthCheck
from finml_core.formatting import format_count
from finml_core.stats.inference import ALPHA

USER_PORTFOLIO = "Your portfolio"


def format_levels_summary(performance: fm.Performance) -> str:
    table, dates = performance.table, performance.growth.index
    rising_count = int((table["annual_return"] > 0).sum())
    sentence = (
        f"From {format_date(dates[0])} to {format_date(dates[-1])}, "
        f"**{rising_count} of {len(table)} series rose**."
    )
    if math.isfinite(mean_correlation := performance.mean_correlation):
        correlation = format_number(mean_correlation, 2)
        sentence += f" Their changes have an average correlation of **{correlation}**."
    return sentence


def format_portfolio_summary(
    performance: fm.Performance, portfolio: fm.PortfolioReport, label: str
) -> str:
    """Give the portfolio's annual figures, and its market's best and worst assets."""
    figures, holdings = portfolio.statistics, list(performance.holdings)
    subject = f"{label} in {len(holdings):,} assets"
    if len(holdings) == 1 and portfolio.weights.sum() == 1:
        subject = escape_markdown(holdings[0])
    elif label == USER_PORTFOLIO:
        subject = label
    sharpe_ratio = figures["sharpe_ratio"]
    sentence = (
        f"{subject} returned **{format_percent(figures['annual_return'], 1)} a year**, with "
        f"volatility **{format_percent(figures['annual_volatility'], 1)}**, Sharpe ratio "
        f"**{format_fixed(sharpe_ratio) if math.isfinite(sharpe_ratio) else 'n/a'}** and max "
        f"drawdown **{format_percent(abs(figures['max_drawdown']), 1)}**."
    )
    returns = performance.table.loc[performance.long_lived_holdings, "annual_return"].dropna()
    if returns.nunique() > 1:
        best, worst = (
            f"**{escape_markdown(asset)}** ({format_percent(value, 1)}"
            for asset, value in returns.sort_values().iloc[[-1, 0]].items()
        )
        is_subset = len(performance.long_lived_holdings) < len(holdings)
        subject = "Short histories aside, the best" if is_subset else "The best"
        sentence += f" {subject} asset was {best} a year), and the worst {worst})."
    return sentence


def summarize_growth_check(check: GrowthCheck) -> SignificanceSummary:
    significant_assets, tested_count = check.significant_assets, len(check.p_values)
    if check.growth is None:
        if not significant_assets:
            detail = "Random walks can wander this far, so a real trend could go undetected."
            return SignificanceSummary(False, "No trend is significant.", detail)
        return SignificanceSummary(
            True,
            f"{format_count(len(significant_assets), 'series', 'series')} of {tested_count} "
            "trend beyond chance:",
            f"{format_names(significant_assets)}, after allowing for the number tested.",
        )
    growth = check.growth
    if check.total_losses and not tested_count:
        return SignificanceSummary(
            False, "A total loss.", "Its log return is undefined, so no test applies."
        )
    if not math.isfinite(growth.margin):
        return SignificanceSummary(
            False, "Too short to tell.", "Growth cannot be tested on so few dates."
        )
    low, high = (
        format_percent(math.expm1(min(growth.mean + sign * growth.margin, 50)), 1)
        for sign in (-1, 1)
    )
    detail = f"The 95% interval for this period's growth rate is {low} to {high} a year."
    if significant_assets:
        detail += (
            f" The growth of {format_names(significant_assets)} differs from the average "
            "beyond chance."
        )
    elif tested_count > 1:
        detail += " No asset's growth differs significantly from the average."
    if check.total_losses:
        detail += f" Total losses count in the portfolio: {format_names(check.total_losses)}."
    if check.survivors_only:
        subject = (
            "Every asset lasts to the final date. If the list"
            if tested_count > 1
            else "If the asset"
        )
        detail += (
            f" {subject} was chosen with hindsight, survivorship bias overstates the growth, "
            "and the test cannot allow for that."
        )
    if growth.p_value > ALPHA:
        return SignificanceSummary(False, "This growth could be luck.", detail)
    if growth.mean > 0 and check.survivors_only and tested_count > 1:
        return SignificanceSummary(True, "The growth is more than noise, among survivors.", detail)
    return SignificanceSummary(
        True, f"The {'growth' if growth.mean > 0 else 'decline'} is more than noise.", detail
    )

"""The Signals page's answer, verdict and the sentences of its tabs."""

import math

import pandas as pd

import finml_core as fm
from finml_app.formatting import (
    SignificanceSummary,
    escape_markdown,
    format_date,
    format_fixed,
    format_names,
    format_p_value,
    format_percent,
)
from finml_core.formatting import format_count
from finml_core.stats.inference import ALPHA

_WORTHWHILE_SHARPE_RATIO = 0.4  # about that of the stock market
_IMPLAUSIBLE_SHARPE_RATIO = 3
_QUANTILE_NAMES = {2: "half", 3: "third", 4: "quartile", 5: "quintile", 10: "decile"}
_MAX_NAMED_ASSETS = 3


def format_horizon(evaluation: fm.SignalEvaluation) -> str:
    return format_count(evaluation.horizon, evaluation.sample.market.period)


def format_signal_summary(evaluation: fm.SignalEvaluation, check: fm.SignalCheck) -> str:
    """Answer with the mean long-short return before and after costs."""
    gross, net = evaluation.returns.mean() * evaluation.periods_per_year
    group = _QUANTILE_NAMES.get(evaluation.n_quantiles, "quantile")
    bought, sold = ("lowest", "highest") if evaluation.reverse else ("highest", "lowest")
    verb = "paid" if net > 0 else "paid only before costs" if gross > 0 else "did not pay"
    if net > 0 and evaluation.growth["net"].iloc[-1] < 1:
        verb = "paid on average, but lost when compounded"
    return (
        f"**{escape_markdown(evaluation.label)}** {verb}: buying the {bought} {group} and selling "
        f"the {sold} averaged **{format_percent(gross, 1)}** a year before costs, and "
        f"**{format_percent(net, 1)}** after."
        f"{'' if check.significant or gross <= 0 else ' That could be noise.'}"
    )


def summarize_check(check: fm.SignalCheck, *, can_have_delistings: bool) -> SignificanceSummary:
    """Give the verdict on the long-short return, with the Sharpe ratio and its deflation."""
    caveat = (
        " **Survivors only:** next to no asset leaves this data, so failed ones may be missing, "
        "which biases the result."
        if check.has_only_survivors and can_have_delistings
        else ""
    )
    if not check.is_testable:
        detail = f"The long-short return needs more periods, in which it varies.{caveat}"
        return SignificanceSummary(False, "There is too little history to test.", detail)
    sharpe_ratio, margin = check.sharpe_test.mean, check.sharpe_test.margin
    variants = format_count(check.n_trials, "variant")
    is_reversed = sharpe_ratio < 0 and check.p_value <= ALPHA
    deflated = check.reversed_deflated_sharpe_ratio if is_reversed else check.deflated_sharpe_ratio
    if check.significant:
        headline = "More than noise" + (", in the opposite direction." if is_reversed else ".")
    elif check.p_value <= ALPHA and check.n_trials > 1:
        headline = f"It could be the luckiest of {variants}."
    elif sharpe_ratio + margin < _WORTHWHILE_SHARPE_RATIO:
        headline = "It could be noise, and a large premium is ruled out."
    else:
        headline = "It could be noise: there is too little evidence either way."
    detail = (
        f"Before costs, the Sharpe ratio is {format_fixed(sharpe_ratio)} (95% interval "
        f"{format_fixed(sharpe_ratio - margin)} to {format_fixed(sharpe_ratio + margin)}), and the "
        f"mean return has {format_p_value(check.p_value)}. For {variants} tried, the deflated "
        f"Sharpe ratio{' of the opposite position' if is_reversed else ''} is "
        # Rounding up would show 95% for a result that does not pass.
        f"{format_percent(min(math.floor(100 * deflated), 99) / 100)}"
        f"{' or more' if deflated >= 0.99 else ''}, where 95% is needed."
    )
    if abs(sharpe_ratio) - margin > _IMPLAUSIBLE_SHARPE_RATIO:
        detail += " Real signals are rarely this good: check that each value was known on its date."
    return SignificanceSummary(check.significant, headline, detail + caveat)


def describe_quantiles(table: pd.DataFrame, evaluation: fm.SignalEvaluation) -> str:
    spread, group = table.iloc[-1], _QUANTILE_NAMES.get(evaluation.n_quantiles, "quantile")
    return (
        f"Over {format_horizon(evaluation)}, the highest {group} less the lowest averages "
        f"**{format_percent(spread['forward_return'], 2)}** ({format_p_value(spread['p_value'])})."
        + " The signal is reversed."
        * evaluation.reverse
    )


def describe_comparison(table: pd.DataFrame, factor_names: list[str] | None) -> str:
    significant, dates = table.index[table["significant"]], table["first_date"]
    starts = " to ".join(dict.fromkeys(map(format_date, (dates.min(), dates.max()))))
    names = "; ".join(map(escape_markdown, significant)) or "none"
    return (
        f"Allowing for {format_count(table['n_trials'].iloc[0], 'variant')}, these are more than "
        f"noise before costs: **{names}**. Each signal starts as early as it can ({starts}), and "
        "buys its highest quantile unless it is reversed. Alpha is on "
        f"{format_names(factor_names) if factor_names else 'the market'}."
    )


def describe_rank_ic(evaluation: fm.SignalEvaluation) -> str:
    test, rank_ic = evaluation.rank_ic_test, evaluation.rank_ic
    if rank_ic.empty:
        return "The forward returns are equal on every date, so there is no rank IC."
    evidence = (
        f"95% interval {format_fixed(test.mean - test.margin, 3)} to "
        f"{format_fixed(test.mean + test.margin, 3)}, {format_p_value(test.p_value)}"
        if math.isfinite(test.t)
        else "too few independent periods for a test"
    )
    return (
        f"At a horizon of {format_horizon(evaluation)}, the rank IC "
        f"averages **{format_fixed(test.mean, 3)}** ({evidence}), and is positive on "
        f"{format_percent((rank_ic > 0).mean())} of dates."
    )


def describe_costs(evaluation: fm.SignalEvaluation) -> str:
    turnover, break_even = evaluation.annual_turnover, evaluation.break_even_cost_bps
    outcome = (
        f"The mean profit vanishes at a cost of **{format_fixed(break_even, 1)} basis points**."
        if break_even > 0
        else "There is no profit even without costs."
    )
    return (
        f"Purchases and sales come to **{format_fixed(turnover, 1)} times** one leg's value a "
        f"year. At {evaluation.cost_bps:g} basis points that costs "
        f"{format_percent(turnover * evaluation.cost_bps / 1e4, 1)} a year. {outcome}"
    )


def describe_years(years: pd.DataFrame) -> str:
    net = years["net"]
    return (
        f"After costs, the long-short portfolio gained in **{(net > 0).sum()} of {len(net)}** "
        f"calendar years. The best was {net.idxmax()} ({format_percent(net.max(), 1)}), and the "
        f"worst {net.idxmin()} ({format_percent(net.min(), 1)}). The first and last may be partial."
    )


def describe_sectors(sectors: pd.DataFrame) -> str:
    contributions, tested = sectors["contribution"], sectors["p_value"].dropna()
    sentence = (
        f"**{escape_markdown(contributions.idxmax())}** contributed most to the gross return "
        f"({format_percent(contributions.max(), 1)} a year), and "
        f"**{escape_markdown(contributions.idxmin())}** least "
        f"({format_percent(contributions.min(), 1)}). "
    )
    if tested.empty:
        return f"{sentence}No sector has enough assets and dates for a rank IC of its own."
    if (significant := tested.index[tested <= ALPHA]).empty:
        count = format_count(len(tested), "sector")
        return f"{sentence}The rank IC is significant within none of the {count} tested."
    return f"{sentence}The rank IC is significant within {format_names(significant)}."


def describe_ranking(ranking: pd.DataFrame) -> str:
    count = min(_MAX_NAMED_ASSETS, len(ranking) // 2) or 1
    return (
        f"On {format_date(ranking['date'].iloc[0])}, the last date with a signal, it ranks "
        f"**{format_names(ranking.index[:count])}** first of "
        f"{format_count(len(ranking), 'asset')}, and "
        f"**{format_names(ranking.index[-count:])}** last."
    )

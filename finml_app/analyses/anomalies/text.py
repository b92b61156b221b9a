"""The Anomalies page's sentences on a market's alarms, their significance and turbulence."""

import numpy as np
import pandas as pd

import finml_core as fm
from finml_app.formatting import (
    SignificanceSummary,
    escape_markdown,
    format_date,
    format_names,
    format_number,
    format_p_value,
    format_percent,
)
from finml_core.anomalies.detection import Alarms, compute_reported_returns, find_invalid_cells
from finml_core.anomalies.significance import RUN_LENGTH, AlarmEvidence
from finml_core.anomalies.turbulence import Turbulence, TurbulenceAttribution
from finml_core.data.market import Market
from finml_core.formatting import format_count, format_list


def format_timestamp(date: pd.Timestamp, market: Market) -> str:
    return format_date(date) + (f" {date:%H:%M}" if market.frequency == "intraday" else "")


def describe_warmup(history: Market, market: Market) -> str:
    row_count = int(history.dates.searchsorted(market.dates[0]))
    return (
        f"The {format_count(row_count, market.period)} before {format_date(market.dates[0])} "
        "serve as the warm-up. They are not shown or tested."
    )


def describe_turbulence(turbulence: Turbulence, group: str | None = None) -> str:
    top, market = turbulence.select_top_dates(1)["turbulence"], turbulence.market
    if top.empty:
        raise fm.InputError("No date in this range has enough history to be scored. Widen it.")
    subject = market.period if group is None else f"{market.period} in {escape_markdown(group)}"
    return (
        f"The most turbulent {subject} was **{format_timestamp(top.index[0], market)}**, at "
        f"{format_number(top.iloc[0])} against a median of "
        f"{format_number(turbulence.table['turbulence'].median(), 2)}. Turbulence is high when "
        "moves are large for the preceding years, or when assets that moved together part ways."
    )


def describe_attribution(attribution: TurbulenceAttribution) -> str:
    timestamp = format_timestamp(attribution.date, attribution.market)
    if len(attribution.table) == 1 or not attribution.turbulence > 0:
        z_score = format_number(attribution.table["z_score"].iloc[0], 2)
        asset = format_names(attribution.table.index[:1])
        return f"On {timestamp}, {asset} moved {z_score} standard deviations."
    surprise = attribution.turbulence / attribution.size
    pattern = (
        "against their usual correlations"
        if surprise > 1
        else "in line with their usual correlations"
    )
    top_contributions = attribution.table["contribution"].head(min(3, len(attribution.table) // 2))
    offset = (
        ", and others took some back" if top_contributions.sum() > attribution.turbulence else ""
    )
    capped = (
        " Far out of line with the rest, and so counted only in part: "
        f"{format_names(attribution.capped)}."
        if attribution.capped
        else ""
    )
    return (
        f"On {timestamp}, assets moved about {format_number(attribution.size**0.5, 2)} standard "
        f"deviations, **{pattern}** (correlation surprise {format_number(surprise, 2)}). "
        f"{format_names(top_contributions.index)} added {format_number(top_contributions.sum())} "
        f"to a turbulence of {format_number(attribution.turbulence)}{offset}.{capped}"
    )


def format_anomaly_summary(
    alarms: fm.Alarms, turbulence: fm.Turbulence, group: str | None = None
) -> str:
    """Name the most turbulent date and the top cell of results selected for ``group``."""
    scores, turbulence_values = alarms.scores, turbulence.table["turbulence"].dropna()
    if turbulence_values.empty or np.isnan(scores.to_numpy()).all():
        return "No date in this range has enough history to be scored."
    row, column = divmod(int(np.nanargmax(scores)), scores.shape[1])
    date, asset = scores.index[row], scores.columns[column]
    move = compute_reported_returns(alarms.market)[asset].loc[date]
    size = format_number(move) if alarms.market.kind == "levels" else format_percent(move, 1)
    cell = alarms.market.dates.get_loc(date), alarms.market.assets.get_loc(asset)
    if alarms.market.kind == "prices" and find_invalid_cells(alarms.market)[cell]:
        size += ", to a price of zero or less"
    peak_date = turbulence_values.index[int(turbulence_values.argmax())]
    subject = "The market" if group is None else escape_markdown(group[0].upper() + group[1:])
    return (
        f"{subject} was most turbulent on **{format_date(peak_date)}**. "
        f"{'The' if group is None else 'Its'} most unusual move of a single name was "
        f"**{escape_markdown(asset)}** on **{format_date(date)}** ({size})."
    )


def summarize_alarm_check(
    evidence: AlarmEvidence, alarms: Alarms, assets: list[str] | None = None
) -> SignificanceSummary:
    """Summarise the tests for the cells of ``alarms``. ``assets`` is None for the whole market."""
    market, scores = alarms.market, alarms.scores
    evidence = evidence.select(pd.DatetimeIndex(scores.index), assets)
    rate_description = (
        f"{format_percent(alarms.realised_rate, 2)} of the cells shown are flagged; the alarm rate "
        f"would flag {format_percent(alarms.alarm_rate, 2)} of pure noise too."
    )
    is_invalid = pd.DataFrame(find_invalid_cells(market), market.dates, market.assets)
    if invalid_count := int(is_invalid.loc[scores.index, scores.columns].to_numpy().sum()):
        rate_description += (
            f" Not tested: {format_count(invalid_count, 'flagged fall')} to zero or below."
        )
    null_description = (
        f"a fat-tailed market would produce by chance in {format_count(evidence.n_cells, 'cell')}"
    )
    if not evidence.significant:
        detail = (
            f"No move, date or cluster of alarms shown goes beyond what {null_description}. That "
            f"does not make them ordinary: the test is strict. {rate_description}"
        )
        return SignificanceSummary(False, "Fat tails could explain these alarms.", detail)
    kinds = (
        (evidence.extremes, "extreme move", "{asset} on {date}"),
        (evidence.market_days, f"extreme market {market.period}", "{date}"),
        (evidence.date_clusters, "same-date cluster", "{alarms} alarms on {date}"),
        (evidence.runs.rename(columns={"end": "date"}), "run", "{asset} up to {date}"),
    )
    nonempty_kinds = [(table, noun, template) for table, noun, template in kinds if len(table)]
    table, _, template = min(nonempty_kinds, key=lambda kind: kind[0]["p_value"].iloc[0])
    best = table.reset_index().iloc[0].to_dict()
    best_description = escape_markdown(
        template.format_map(best | {"date": format_timestamp(best["date"], market)})
    )
    return SignificanceSummary(
        True,
        "Some moves shown are more than fat tails.",
        f"Beyond what {null_description}: "
        f"{format_list(format_count(len(table), noun) for table, noun, _ in nonempty_kinds)}. The "
        f"clearest is {best_description} ({format_p_value(best['p_value'])}). {rate_description}",
    )


def describe_null_model(evidence: AlarmEvidence, alarms: Alarms) -> str:
    index = evidence.tail_index
    fitted = f" (tail index {format_number(index, 2)}; lower is fatter)" if index > 0 else ""
    return (
        "**The null:** assets share common factors. Beyond those, each moves on its own, with "
        f"changing volatility and a power-law tail fitted on earlier dates{fitted}. Four tests "
        "look for what that cannot explain: one extreme move, a leap in turbulence, many alarms "
        "on one date, and many in one asset within "
        f"{format_count(RUN_LENGTH, alarms.market.period)}. The p-values allow for all "
        f"{format_count(evidence.n_cells, 'cell')} and {format_count(evidence.n_dates, 'date')} "
        "examined, so even a famous crash may not pass."
    )

"""Sentences on the absorption ratio and the portfolio's volatility through time."""

import math

from finml_app.formatting import format_date, format_number, format_percent
from finml_core.formatting import format_count
from finml_core.risk.rolling import RollingRisk

_LARGE_SHIFT = 1  # standard deviations, as in Kritzman et al. (2011)


def describe_absorption(rolling: RollingRisk) -> str:
    ratio, span = rolling.absorption, format_count(rolling.window, rolling.risk.market.period)
    latest_ratio, last, peak = ratio.iloc[-1], ratio.index[-1], ratio.index[int(ratio.argmax())]
    absorbed = (
        f"the top fifth of components absorbed **{format_percent(ratio.max())}** of the variance"
    )
    if len(ratio) == 1:
        return f"There is one window, the {span} to {format_date(last)}. In it {absorbed}."
    sentence = (
        f"The assets were most tightly coupled in the {span} to **{format_date(peak)}**, when "
    )
    if peak == last:
        sentence += f"{absorbed}. That is the latest window."
    else:
        sentence += (
            f"{absorbed}. In the latest window, to {format_date(last)}, it is "
            f"**{format_percent(latest_ratio)}**, higher than in "
            f"{format_percent((ratio.iloc[:-1] < latest_ratio).mean())} of earlier windows."
        )
    if math.isnan(shift := rolling.absorption_shift.iloc[-1]):
        return sentence
    if abs(shift) < _LARGE_SHIFT:
        return f"{sentence} The ratio is within a standard deviation of its recent average."
    side = "above" if shift > 0 else "below"
    return (
        f"{sentence} The ratio is {abs(shift):.1f} standard deviations {side} its recent average."
    )


def describe_volatility(rolling: RollingRisk) -> str:
    volatility = rolling.annual_volatility.dropna()
    peak, last = volatility.index[int(volatility.argmax())], volatility.index[-1]
    is_levels = rolling.risk.market.kind == "levels"

    def format_volatility(value: float) -> str:
        return format_number(value) if is_levels else format_percent(value, 1)

    sentence = (
        f"The portfolio's annual volatility{', in the units of the data,' if is_levels else ''} "
        f"peaked at **{format_volatility(volatility.max())}** in the window to {format_date(peak)}"
    )
    if peak != last:
        latest = format_volatility(volatility.iloc[-1])
        sentence += f", and is **{latest}** in the window to {format_date(last)}"
    if rolling.uncovered.max() >= 0.005:
        sentence += f". Windows lack up to {format_percent(rolling.uncovered.max())} of its weight"
    return f"{sentence}."

"""Summaries of the Order book tab."""

from finml_app.formatting import (
    SignificanceSummary,
    escape_markdown,
    format_number,
    format_p_value,
    format_percent,
)
from finml_core.features.orderbook.book import OrderBook
from finml_core.features.orderbook.significance import BookCheck, SlopeEstimate


def format_bar_length(seconds: float) -> str:
    return f"{seconds / 60:g} min" if seconds >= 60 else f"{seconds:g} s"


def format_book_summary(book: OrderBook, check: BookCheck) -> str:
    subject = "In this **simulated** book" if book.truth else f"For {escape_markdown(book.name)}"
    truth_text = f" (true: {format_number(book.truth.spread * 1e4)})" if book.truth else ""
    sentence = (
        f"{subject}, the spread averages **{format_number(check.spread * 1e4)} basis "
        f"points**{truth_text}."
    )
    if check.impact and check.impact.significant:
        sentence += (
            f" Net buying of {format_number(check.impact.predictor_std, 2)} units in "
            f"{format_bar_length(check.bar)}, a usual amount, goes with a move of "
            f"**{format_number(check.impact.change_per_std, 2)}** in the mid-price."
        )
    return sentence


def summarize_price_impact(check: BookCheck) -> SignificanceSummary | None:
    if (estimate := check.impact) is None:
        return None
    headline = "No price impact shows above chance."
    if estimate.significant:
        headline = f"The price moves {'with' if estimate.slope > 0 else 'against'} the trades."
    low, high = map(format_number, estimate.interval)
    truth_text = _format_true_slope(estimate, check.truth.impact) if check.truth else ""
    return SignificanceSummary(
        estimate.significant,
        headline,
        f"Kyle's lambda is {format_number(estimate.slope)} a unit (95% interval {low} to {high}, "
        f"{format_p_value(estimate.p_value)}{truth_text}). Trades account for "
        f"{format_percent(estimate.r2, 1)} of the variance of {estimate.n_bars:,} moves.",
    )


def summarize_imbalance_signal(check: BookCheck) -> SignificanceSummary | None:
    if (estimate := check.signal) is None:
        return None
    low, high = (format_number(end, 2) for end in estimate.interval)
    truth_text = ""
    if check.truth and check.levels == 1:
        truth_text = _format_true_slope(estimate, check.truth.compute_bar_signal(check.bar))
    detail = (
        f"A book with only bids is followed by a move of {format_number(estimate.slope, 2)} "
        f"(95% interval {low} to {high}, {format_p_value(estimate.p_value)}{truth_text})."
    )
    if not estimate.significant:
        return SignificanceSummary(
            False, "Imbalance is not shown to predict the next move.", detail
        )
    relation = "less" if abs(estimate.slope) < check.half_spread else "more"
    return SignificanceSummary(
        True,
        f"Imbalance predicts the next move{'' if estimate.slope > 0 else ', in reverse'}.",
        f"{detail} It accounts for {format_percent(estimate.r2, 1)} of the variance, and is "
        f"{relation} than the {format_number(check.half_spread, 2)} that it costs to cross half "
        "the spread.",
    )


def _format_true_slope(estimate: SlopeEstimate, true_slope: float) -> str:
    is_outside = abs(estimate.slope - true_slope) > estimate.margin
    return (
        f"; the truth is {format_number(true_slope, 2)}"
        + ", outside it as on one day in 20" * is_outside
    )

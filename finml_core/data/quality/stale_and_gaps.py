"""Detect stale prices and gaps: dates on which an asset has no new value."""

import numpy as np

from finml_core.data.asset_calendars import find_open_rows
from finml_core.data.baskets import concatenate_ranges
from finml_core.data.calendar import MAX_HOLIDAY_DAYS, MAX_STEP_PERIODS
from finml_core.data.quality.context import (
    NEIGHBOR_COUNT,
    DetectedIssues,
    QualityCheckContext,
    compute_row_medians,
    find_runs,
)
from finml_core.formatting import format_count, format_list

_WEEKDAYS = np.array(
    ["Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays"]
)
_MIN_REPEATS = {"bar": 30, "day": 5}
_DEFAULT_MIN_REPEATS = 3
_ALWAYS_STALE_FACTOR = 3  # multiple of the minimum run length
_MAX_EXPECTED_RUNS = 0.05  # under independence, in the asset's whole history
_CASH_VOLATILITY = 0.01
_MIN_CLOSED_REPEAT_SHARE, _MAX_OPEN_REPEAT_SHARE = 0.9, 0.75
_MAX_CLOSED_P_VALUE, _MIN_ACTIVE_ASSETS = 1e-6, 5

_MIN_MISSING_ROWS = 3
_ROWS_PER_HOLIDAY = 126


def find_stale_prices(context: QualityCheckContext) -> DetectedIssues:
    """Find long runs of one price, and prices forward-filled over non-trading days."""
    repeats = np.flatnonzero(context.observations.returns == 0)
    is_filled, closed_weekdays = _find_filled_days(context, repeats)
    parts = (
        _summarize_filled_days(context, repeats[is_filled], closed_weekdays),
        _find_stale_runs(context, repeats, is_filled),
    )
    first, last, periods, size, detail, cells = (
        np.concatenate([part[i] for part in parts]) for i in range(6)
    )
    return DetectedIssues(first, last, periods, size, detail.tolist(), np.sort(cells))


def find_gaps(context: QualityCheckContext) -> DetectedIssues:
    """Find missing dates within an asset's history that no weekend or holiday explains."""
    observations, dates = context.observations, context.market.dates
    days = (dates - dates[0]).total_seconds().to_numpy() / 86_400
    spacing = np.diff(days, prepend=0)
    max_step_days = max(MAX_HOLIDAY_DAYS, MAX_STEP_PERIODS * np.median(spacing))

    # Observations that follow missing rows, or dates that the whole market lacks.
    follows_gap = np.r_[False, np.diff(observations.cells) > 1, False]
    rows_after_breaks = np.flatnonzero(spacing > max_step_days)
    cells_after_breaks = np.arange(context.shape[0])[:, None] * len(dates) + rows_after_breaks
    follows_gap[np.searchsorted(observations.cells, cells_after_breaks)] = True
    follows_gap[observations.starts] = False
    indices = np.flatnonzero(follows_gap)
    asset = observations.get_assets(indices)
    missing = observations.cells[indices] - observations.cells[indices - 1] - 1
    start_rows, end_rows = observations.get_rows(indices - 1), observations.get_rows(indices)
    elapsed = days[end_rows] - days[start_rows]
    if np.ptp(periods_per_year := context.market.calendars.periods_per_year):
        # Count only the rows of the asset's calendar: a stock does not miss weekends.
        open_count = find_open_rows(context.market.frame.notna().to_numpy(), periods_per_year)
        open_count = open_count.cumsum(0, dtype=np.int32)
        missing = open_count[end_rows - 1, asset] - open_count[start_rows, asset]
        is_absent = (missing > 0) | (elapsed > max_step_days)
        indices, asset, missing, elapsed = (
            x[is_absent] for x in (indices, asset, missing, elapsed)
        )

    # An asset with frequent absences follows another calendar, so only a long absence is a gap.
    other_absences = np.bincount(asset, minlength=context.shape[0]) - 1
    often_absent = other_absences * _ROWS_PER_HOLIDAY >= np.diff(observations.starts)
    is_gap = (elapsed > max_step_days) | (~often_absent[asset] & (missing >= _MIN_MISSING_ROWS))
    indices, elapsed, missing = indices[is_gap], elapsed[is_gap], missing[is_gap]

    # Compare with the asset's spacing, so that a quarterly series in a daily panel has no gaps.
    rows = observations.take_neighbors(
        observations.cells, indices, np.arange(-NEIGHBOR_COUNT, NEIGHBOR_COUNT)
    ) % len(dates)
    asset_spacing = compute_row_medians(np.diff(np.interp(rows, np.arange(len(dates)), days)))
    is_gap = elapsed > MAX_STEP_PERIODS * asset_spacing
    indices, elapsed, periods = indices[is_gap], elapsed[is_gap], missing[is_gap]

    before, after = observations.cells[indices - 1], observations.cells[indices]
    size = context.to_simple_returns(observations.returns[indices])
    detail = [
        f"No value for {format_count(period_count, context.market.period)}"
        if period_count >= _MIN_MISSING_ROWS or gap < max_step_days
        else f"{gap:,.0f} days pass between two values"
        for period_count, gap in zip(periods, elapsed, strict=True)
    ]
    if context.market.kind == "returns":
        size = np.full(len(indices), np.nan)
    return DetectedIssues(before, after, periods, size, detail, after)


def _find_filled_days(
    context: QualityCheckContext, repeats: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Flag the ``repeats`` on non-trading days, and each asset's closed weekdays (assets × 7)."""
    observations, (n_assets, n_dates) = context.observations, context.shape
    if context.market.period != "day":
        return np.zeros(len(repeats), dtype=bool), np.zeros((n_assets, 7), dtype=bool)
    asset, row = np.divmod(observations.cells[repeats], n_dates)
    weekday = context.market.dates.day_of_week.to_numpy()
    has_return = np.zeros(context.shape, dtype=bool)
    has_return.ravel()[observations.cells] = ~np.isnan(observations.returns)

    return_counts = np.stack(
        [has_return[:, weekday == day].sum(axis=1) for day in range(7)], axis=1
    )
    repeat_counts = np.bincount(asset * 7 + weekday[row], minlength=n_assets * 7).reshape(-1, 7)
    is_closed = (return_counts > 0) & (repeat_counts >= _MIN_CLOSED_REPEAT_SHARE * return_counts)
    open_repeats = (repeat_counts * ~is_closed).sum(axis=1)
    open_rate = (open_repeats + 0.5) / ((return_counts * ~is_closed).sum(axis=1) + 1)
    log_p_value = np.log(open_rate) * (repeat_counts * is_closed).sum(axis=1)
    is_significant = log_p_value < np.log(_MAX_CLOSED_P_VALUE)
    is_closed &= (is_significant & (open_rate < _MAX_OPEN_REPEAT_SHARE))[:, None]
    is_padded = is_closed.any(axis=1)

    def compute_repeat_share(group: np.ndarray) -> np.ndarray:
        repeating = np.bincount(row[group[asset]], minlength=n_dates)
        return repeating / np.maximum(has_return[group].sum(axis=0), 1)

    # If an asset's weekends are forward-filled, so are its holidays.
    is_holiday = compute_repeat_share(is_padded) > 0.5
    is_filled = is_closed[asset, weekday[row]] | (is_padded[asset] & is_holiday[row])
    if context.market.kind != "levels":
        is_active = np.bincount(asset, minlength=n_assets) < 0.5 * return_counts.sum(axis=1)
        has_enough_assets = has_return[is_active].sum(axis=0) >= _MIN_ACTIVE_ASSETS
        is_market_flat = compute_repeat_share(is_active) >= _MIN_CLOSED_REPEAT_SHARE
        is_filled |= (has_enough_assets & is_market_flat)[row]
    return is_filled, is_closed


def _summarize_filled_days(
    context: QualityCheckContext, filled_indices: np.ndarray, closed_weekdays: np.ndarray
) -> DetectedIssues:
    """Return one finding per asset for all of its forward-filled days."""
    cells = context.observations.cells[filled_indices]
    assets, starts, periods = np.unique(
        cells // context.shape[1], return_index=True, return_counts=True
    )
    detail = []
    for asset, period_count in zip(assets, periods, strict=True):
        weekdays = list(_WEEKDAYS[closed_weekdays[asset]])
        day_names = (
            format_list([*weekdays, "holidays"], max_count=7) if weekdays else "market holidays"
        )
        detail.append(f"Carried over {day_names}: {format_count(period_count, 'day')}")
    size = np.full(len(assets), np.nan)
    return DetectedIssues(cells[starts], cells[starts + periods - 1], periods, size, detail, cells)


def _find_stale_runs(
    context: QualityCheckContext, repeats: np.ndarray, is_filled: np.ndarray
) -> DetectedIssues:
    """Find runs of repeats that are improbably long, not counting forward-filled days."""
    market, observations = context.market, context.observations
    if market.kind == "levels":  # a policy rate can be constant for years
        repeats, is_filled = repeats[:0], is_filled[:0]
    repeat_assets = observations.get_assets(repeats)
    starts, lengths = find_runs(repeats, repeat_assets)
    run_repeats = np.add.reduceat(~is_filled, starts, dtype=int)
    min_repeats = _MIN_REPEATS.get(market.period, _DEFAULT_MIN_REPEATS)
    is_long = run_repeats >= min_repeats
    first, run_repeats = repeats[starts[is_long]], run_repeats[is_long]
    asset, after = observations.get_assets(first), first + lengths[is_long]
    lengths = np.maximum.reduceat(repeats * ~is_filled, starts)[is_long] - first + 1

    # A low price with a coarse tick often repeats, so use each asset's repeat rate.
    n_filled = np.bincount(repeat_assets[is_filled], minlength=context.shape[0])
    n_observations = np.diff(observations.starts) - n_filled
    n_repeats = np.bincount(repeat_assets[~is_filled], minlength=context.shape[0])
    repeat_rate = (n_repeats[asset] - run_repeats + 0.5) / (n_observations[asset] - run_repeats + 1)
    expected_runs = n_observations[asset] * repeat_rate**run_repeats
    is_stale = (expected_runs < _MAX_EXPECTED_RUNS) | (
        run_repeats >= _ALWAYS_STALE_FACTOR * min_repeats
    )

    first_price = observations.starts[asset] + (market.kind == "prices")
    is_at_start, is_at_end = first == first_price, after == observations.starts[asset + 1]
    # The returns of cash funds and currency pegs are smaller than their rounding error.
    has_changes = ~(is_at_start & is_at_end)
    nearest = (
        np.searchsorted(context.changes.cells, observations.cells[first[has_changes]])
        - is_at_end[has_changes]
    )
    volatility = context.estimate_local_sigma(nearest) * np.sqrt(
        market.calendars.periods_per_year[asset[has_changes]]
    )
    is_stale[has_changes] &= ~(volatility < _CASH_VOLATILITY)

    first, lengths, after, is_at_start, is_at_end = (
        x[is_stale] for x in (first, lengths, after, is_at_start, is_at_end)
    )
    size = np.where(
        is_at_end, np.nan, context.to_simple_returns(observations.returns.take(after, mode="clip"))
    )
    suffixes = np.select(
        [is_at_start & is_at_end, is_at_start, is_at_end],
        [": all of them", " from the start", " to the end"],
        "",
    )
    detail = [
        f"Unchanged for {format_count(period_count, market.period)}{suffix}"
        for period_count, suffix in zip(lengths, suffixes, strict=True)
    ]
    # Prices before a listing are back-filled, so the last of a leading run is the valid one.
    first = first - (is_at_start & (market.kind == "prices"))
    cells = observations.cells[concatenate_ranges(first, lengths)]
    first_cells, last_cells = observations.cells[first], observations.cells[first + lengths - 1]
    return DetectedIssues(first_cells, last_cells, lengths, size, detail, cells)

"""Join the panels of one or more files into a Market."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.io import kinds
from finml_core.data.io.characteristics import CharacteristicsReading
from finml_core.data.io.dropped import Dropped, summarize_losses
from finml_core.data.io.hints import LOG_RETURN_WORD, is_rate_name, split_words
from finml_core.data.io.names import is_ticker_like
from finml_core.data.limits import get_limits
from finml_core.data.market import Market
from finml_core.data.observations import join_observations
from finml_core.data.readers.adjust import adjust_bars
from finml_core.data.readers.panel import MAIN_ROLES, Panel, make_conflict_error
from finml_core.errors import InputError
from finml_core.formatting import format_list

_FILE_NAME_NOISE = re.compile(
    r"(?i)[ _-]*(historical[ _]?(data|prices)|historische daten)|[ _-]*\(\d+\)$"
    r"|(?<=[a-z])([ _-]++(to|(?=\d{4})\d++)([ _-]\d\d?\b)*+)++$"
    r"|^quote-equity-|(?<=\w)-(EQ|BE|ALL)-\d\d-.*"
)
_CRSP_MISSING_RETURNS = (-66, -77, -88, -99)


def build_market(
    panels: list[Panel], kind: str | None, percent: bool | None, skipped: Dropped
) -> tuple[Market, bool]:
    """Return the market, and whether its returns were written in percent.

    ``skipped`` lists the sheets and files that gave no panel.
    """
    _assign_file_names(panels)
    priced = [panel for panel in panels if panel.main_role]
    if not priced:
        raise InputError(f"{panels[0].source} has no closes. Add the file that has them.")
    kind = kind or _infer_common_kind(priced)
    if kind == "returns":
        is_percent = any([_convert_returns(panel, percent) for panel in priced])  # noqa: C419
    else:
        is_percent = False
        for panel in priced:
            _rename_values_as_close(panel)
    notes = [note for panel in panels for note in panel.notes]
    has_several_sources = len({panel.source for panel in panels}) > 1
    dropped = [
        (f"{what} in {panel.source}" if has_several_sources else what, reason)
        for panel in panels
        for what, reason in panel.dropped
    ]

    fields = _join_fields(panels)
    if kind == "returns":
        frame, bars = fields["close"], {k: v for k, v in fields.items() if k == "volume"}
    else:
        frame, bars, adjustment_notes = adjust_bars(fields)
        notes += adjustment_notes
    if np.isnan(np.fmin.reduce(frame.to_numpy(), axis=None)):
        sources = format_list(dict.fromkeys(panel.source for panel in panels))
        raise InputError(f"{sources} has dates but no values.")
    frame = _drop_empty(frame, dropped)
    dropped = list(dict.fromkeys([*dropped, *skipped]))
    notes += [*summarize_losses(dropped), *_describe_mixed_kinds(frame, kind)]
    bars = {name: values for name, values in bars.items() if values.notna().any(axis=None)}
    sectors = {asset: sector for panel in panels for asset, sector in panel.sectors.items()}
    market = Market(frame, kind, bars, sectors or None, notes=notes, dropped=dropped)
    return _resample_to_coarsest(_add_characteristics(market, panels), priced), is_percent


def _add_characteristics(market: Market, panels: list[Panel]) -> Market:
    """Add the extra columns of long files. A fault in them keeps the prices."""
    parts = defaultdict(list)
    for panel in panels:
        for name, series in panel.characteristics.items():
            parts[name].append(series)
    if not parts:
        return market
    try:
        joined = {name: join_observations(name, series) for name, series in parts.items()}
        return market.add_characteristics(CharacteristicsReading(joined))
    except InputError as error:
        return market.replace(notes=[*market.notes, f"Left out the extra columns. {error}"])


def infer_panel_kind(panel: Panel) -> str | None:
    """Return the kind of a panel's values, or None if it has only a field such as volume."""
    return panel.main_role and kinds.infer_kind(panel.fields[panel.main_role], panel.hints)


def infer_panel_frequency(panel: Panel) -> str:
    return calendar.get_frequency_name(calendar.infer_periods_per_year(panel.dates))


def _infer_common_kind(panels: list[Panel]) -> str:
    by_kind = {str(infer_panel_kind(panel)): panel for panel in panels}
    if len(by_kind) > 1:
        contents = format_list(f"{panel.source} has {kind}" for kind, panel in by_kind.items())
        raise InputError(f"{contents}. Open them apart, or say which kind they all are.")
    return next(iter(by_kind))


def _rename_values_as_close(panel: Panel) -> None:
    role = panel.main_role
    if role in {"series", "return"}:
        panel.fields["close"] = panel.fields.pop(role)
    elif "series" in panel.fields:
        parts = [panel.fields.get("close"), panel.fields.pop("series")]
        panel.fields["close"] = pd.concat(parts, axis=1)


def _convert_returns(panel: Panel, percent: bool | None) -> bool:
    """Put simple decimal returns under "close", and return whether they were in percent."""
    role = "return" if "return" in panel.fields else str(panel.main_role)
    returns = panel.fields.pop(role)
    codes = _CRSP_MISSING_RETURNS if role == "return" else [kinds.MISSING_RETURN_CODE]
    if (is_code := returns.isin(codes)).any(axis=None):
        returns = returns.mask(is_code)
        panel.dropped.append(("Returns such as −99", "A code for a missing value"))
    if kinds.has_gross_returns(returns, panel.hints) and not percent:
        returns, percent = returns - 1, False
        panel.notes.append("Returns are written as price relatives, so 1 was subtracted.")
    levels = kinds.find_non_returns(returns)
    panel.dropped += [(f"Column {name}", "Not returns, unlike the others") for name in levels]
    returns = returns.drop(columns=levels)
    if percent is None:
        percent = kinds.infer_percent(returns, panel.hints)
    if percent:
        returns = returns / 100
        panel.notes.append("Returns are written in percent, and were divided by 100.")
        if len(small := kinds.find_undersized_returns(returns)):
            panel.notes.append(
                f"{format_list(small)}: 30 times smaller than the rest. Check the unit."
            )
    logs = [name for name in returns.columns if LOG_RETURN_WORD.search(split_words(name))]
    if logs := logs or (list(returns.columns) if panel.hints.has_match(LOG_RETURN_WORD) else []):
        returns[logs] = np.expm1(returns[logs].clip(upper=700))
        panel.notes.append(
            f"The log returns of {format_list(logs)} were converted to simple returns."
        )
    panel.fields["close"] = returns
    return percent


def _assign_file_names(panels: list[Panel]) -> None:
    """Name assets after their files: BTC-2024 and BTC-2025 are one, unless their dates overlap."""
    by_label = defaultdict(list)
    for panel in panels:
        if panel.is_named and panel.any_frame.shape[1] == 1:
            by_label[panel.any_frame.columns[0]].append(panel)
    for label, group in by_label.items():
        # Files named AAPL and MSFT whose columns are both "Unit value" are two assets.
        stems = [panel.hints.stem for panel in group]
        is_generic = not is_ticker_like(label) and not any(
            label.lower() in s.lower() for s in stems
        )
        if (
            is_generic
            and len(set(stems)) > 1
            and (_has_overlapping_dates(group) or all(map(is_ticker_like, stems)))
        ):
            for panel in group:
                _rename_asset(panel, panel.hints.stem)
                panel.is_named = False
    by_name = defaultdict(list)
    for panel in panels:
        if not panel.is_named:
            stem = panel.any_frame.columns[0]
            by_name[_FILE_NAME_NOISE.sub("", stem[:200]).strip(" _-") or stem].append(panel)
    for name, group in by_name.items():
        if not _has_overlapping_dates(group):
            for panel in group:
                _rename_asset(panel, name)


def _has_overlapping_dates(panels: list[Panel]) -> bool:
    """Whether the panels share more dates than the ends of consecutive downloads do."""
    dates = np.concatenate([panel.dates for panel in panels])
    return len(dates) - len(np.unique(dates)) >= len(panels)


def _rename_asset(panel: Panel, name: str) -> None:
    panel.fields = {role: frame.set_axis([name], axis=1) for role, frame in panel.fields.items()}
    panel.characteristics = {
        label: series.rename(lambda _: name, level="asset")
        for label, series in panel.characteristics.items()
    }


def _join_fields(panels: list[Panel]) -> dict[str, pd.DataFrame]:
    """Return every field on the same dates and assets."""
    frames = [(panel, role, frame) for panel in panels for role, frame in panel.fields.items()]
    if len(frames) == 1:
        return panels[0].fields
    dates = pd.DatetimeIndex(np.unique(np.concatenate([frame.index for *_, frame in frames])))
    assets = pd.Index(dict.fromkeys(name for *_, frame in frames for name in frame.columns))
    roles = dict.fromkeys(role for _, role, _ in frames)
    get_limits().check_assets(len(assets), "The data")
    get_limits().check_values(len(dates) * len(assets) * len(roles), "The data, joined by date,")
    joined = {role: np.full((len(assets), len(dates)), np.nan) for role in roles}
    for panel, role, frame in frames:
        cells = np.ix_(assets.get_indexer(frame.columns), dates.get_indexer(frame.index))
        old, new = joined[role][cells], frame.to_numpy().T
        is_conflict = np.abs(old - new) > 1e-6 * np.abs(new)
        if is_conflict.any() and role in MAIN_ROLES:
            j, i = np.argwhere(is_conflict)[0]
            source = f"{panel.source}, with the files before it,"
            raise make_conflict_error(
                source, frame.columns[j], frame.index[i], old[j, i], new[j, i]
            )
        joined[role][cells] = np.where(np.isnan(new), old, new)
    return {
        role: pd.DataFrame(values.T, dates, assets, copy=False) for role, values in joined.items()
    }


def _drop_empty(frame: pd.DataFrame, dropped: Dropped) -> pd.DataFrame:
    is_missing = np.isnan(frame.to_numpy())
    empty_assets, empty_dates = is_missing.all(axis=0), is_missing.all(axis=1)
    named = (name for name in frame.columns[empty_assets] if not re.fullmatch(r"Column \d+", name))
    dropped += [(name, "No values") for name in named]
    dropped += [(f"Row {date}", "No values") for date in frame.index[empty_dates].astype(str)]
    return (
        frame.loc[~empty_dates, ~empty_assets] if empty_assets.any() or empty_dates.any() else frame
    )


def _describe_mixed_kinds(frame: pd.DataFrame, kind: str) -> list[str]:
    """Name the columns that do not fit the one kind that a market has."""
    if kind != "prices" or not 1 < frame.shape[1] <= 200:
        return []
    rates = [name for name in frame.columns if is_rate_name(name) and frame[name].median() < 30]
    if not rates or len(rates) == frame.shape[1]:
        return []
    return [f"{format_list(rates)}: named like a rate, but read as a price like the other columns."]


def _resample_to_coarsest(market: Market, panels: list[Panel]) -> Market:
    """A monthly file beside a daily one can only be compared by the month."""
    if len(panels) == 1:
        return market
    indexes = [panel.dates for panel in panels]
    periods = [calendar.infer_periods_per_year(index) for index in indexes if len(index) > 2]
    coarsest = calendar.get_frequency_name(min(periods, default=market.periods_per_year))
    is_all_daily = coarsest == "daily" and max(periods, default=0) < 367
    if is_all_daily or coarsest not in {
        market.frequency,
        *calendar.list_coarser_frequencies(market.periods_per_year),
    } & set(calendar.RESAMPLING):
        return market
    aligned = market.resample(coarsest)
    if len(aligned.dates) == len(market.dates):
        return market
    note = f"The files have different dates or frequencies, so all were made {coarsest}."
    return aligned.replace(notes=[*aligned.notes, note])

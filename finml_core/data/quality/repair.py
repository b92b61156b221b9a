"""Apply selected remedies to a market."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from finml_core.data.market import Market, require_market
from finml_core.data.quality.context import QualityCheckContext
from finml_core.data.quality.faults import FAULTS
from finml_core.data.quality.remedies import AssetHistory
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list

# Mask invalid values before rescaling, and close gaps last, using the remaining prices.
_REMEDY_ORDER = ("non_positive", "bars", "spikes", "stale", "splits", "units", "gaps")


def get_remedy_key(fault: str, asset: str) -> str:
    """Return the key that applies a fault's remedy to one asset, such as "splits:AAPL"."""
    return f"{fault}:{asset}"


def repair_market(market: Market, remedies: Iterable[str] | str) -> Market:
    """Repair the faults that ``check_health`` finds.

    Faults are detected once, in ``market`` as given, so the order of ``remedies`` has no effect.

    Parameters
    ----------
    market
        Prices, returns or levels.
    remedies
        Fault keys: "splits", "units", "stale", "spikes", "bars", "non_positive" or "gaps". A key
        such as "splits:AAPL" repairs one asset.

    Returns
    -------
    Market
        A repaired copy, whose ``notes`` list the changes. Assets and dates that have no values left
        are removed and listed in ``dropped``.

    Examples
    --------
    >>> import finml_core as fm
    >>> prices = fm.load_sample("us_stocks").select(start="2019", end="2019").frame.copy()
    >>> prices.loc[:"2019-06-14", "KO"] *= 2
    >>> fm.repair_market(fm.Market(prices), "splits").notes[0].split(". ")[0]
    'Repaired 1 likely unadjusted split in KO'
    """
    context = QualityCheckContext(require_market(market, "A repair"))
    is_selected = _parse_remedies(market, [remedies] if isinstance(remedies, str) else remedies)
    histories: dict[int, AssetHistory] = {}
    notes = []
    for key in _REMEDY_ORDER:
        fault = FAULTS[key]
        if not is_selected[key].any() or market.kind not in fault.remedy:
            continue
        issues = fault(context)
        finding_assets = issues.first // len(market.dates)
        finding_assets = finding_assets[is_selected[key][finding_assets]]
        assets = np.unique(finding_assets)
        for asset in assets:
            if asset not in histories:
                histories[asset] = AssetHistory.from_market(market, asset)
            fault.repair(histories[asset], issues)
        if len(assets):
            notes.append(
                f"Repaired {fault.format_count(len(finding_assets))} in "
                f"{format_list(market.assets[assets])}. "
                f"The remedy {fault.remedy[market.kind][0].lower()}{fault.remedy[market.kind][1:]}"
            )
    return _build_repaired_market(market, histories, notes) if histories else market.replace()


def _parse_remedies(market: Market, remedies: Iterable[str]) -> dict[str, np.ndarray]:
    """Return, by fault key, a mask of the assets to repair."""
    is_selected = {key: np.zeros(len(market.assets), dtype=bool) for key in FAULTS}
    for remedy in remedies:
        key, colon, asset = str(remedy).partition(":")
        if colon and asset not in market.assets:
            raise InputError(
                f"The remedy {remedy!r} names no asset. "
                f"The assets are {format_list(market.assets)}."
            )
        is_selected[FAULTS.get_method(key).key][
            market.assets.get_loc(asset) if colon else slice(None)
        ] = True
    for key, fault in FAULTS.items():
        if fault.included_in:
            is_selected[key] |= is_selected[fault.included_in]
    return is_selected


def _build_repaired_market(
    market: Market, histories: dict[int, AssetHistory], notes: list[str]
) -> Market:
    """Return ``market`` with the repaired ``histories``, without empty assets and dates."""
    assets = list(histories)

    def replace_columns(frame: pd.DataFrame, columns: list[np.ndarray]) -> pd.DataFrame:
        values = frame.to_numpy(copy=True)
        values[:, assets] = np.column_stack(columns)
        return pd.DataFrame(values, frame.index, frame.columns, copy=False)

    frame = replace_columns(market.frame, [history.values for history in histories.values()])
    fields = {
        name: replace_columns(field, [history.fields[name] for history in histories.values()])
        for name, field in market.fields.items()
    }
    benchmark = market.benchmark
    if benchmark is not None and (name := str(benchmark.name)) in frame:
        benchmark = frame[name] if benchmark.equals(market.frame[name]) else benchmark

    repaired_assets = market.assets[assets]
    empty_assets = repaired_assets[frame[repaired_assets].count() < 1 + (market.kind != "returns")]
    frame = frame.drop(columns=empty_assets)
    if not frame.count().any():
        # An error would leave the dashboard without data, and so without its Undo button.
        return market.replace(notes=[*market.notes, "Not repaired: no returns would be left."])
    dropped = [(asset, "No returns left after repairs") for asset in empty_assets]
    if len(empty_assets):
        notes.append(f"{format_list(empty_assets)}: no returns left after repairs, so left out.")

    is_empty_row = frame.isna().all(axis=1) & market.frame.notna().any(axis=1)
    if benchmark is not None and market.kind == "returns":
        is_empty_row &= benchmark.fillna(0) == 0
    if is_empty_row.any():
        frame = frame[~is_empty_row]
        dropped.append(
            (format_count(int(is_empty_row.sum()), "date"), "No values left after repairs")
        )
    return market.replace(
        frame=frame,
        fields=fields,
        benchmark=benchmark,
        periods_per_year=market.get_subset_periods(frame),
        notes=[*market.notes, *notes],
        dropped=[*market.dropped, *dropped],
    )

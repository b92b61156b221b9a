"""Run every quality check on a market, and tabulate the findings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.market import Market, require_market
from finml_core.data.quality.context import DetectedIssues, QualityCheckContext
from finml_core.data.quality.faults import FAULTS
from finml_core.data.quality.invalid_values import BAR_FIELDS
from finml_core.data.quality.remedies import AssetHistory
from finml_core.data.quality.repair import get_remedy_key
from finml_core.errors import InputError

_CONTEXT_ROWS, _BAR_CONTEXT_ROWS, _FILLED_ROWS = 30, 10, 45


@dataclass(frozen=True, eq=False)
class DataQualityReport:
    """The result of ``check_health``.

    Attributes
    ----------
    market
        The market that was checked.
    findings
        One row per finding, sorted by ``fault`` and then by severity. ``asset`` names the column.
        ``date`` and ``end`` are the first and last faulty dates or, for a gap, the dates on either
        side. ``periods`` counts the faulty rows. ``size`` is a simple return (or change of level):
        the jump, the return that ends a stale run or a gap, or a bar's largest inconsistency.
        ``detail`` describes the finding.
    found
        By key of each fault that applies to this data: the cells that its remedy would change.
    """

    market: Market
    findings: pd.DataFrame
    found: Mapping[str, DetectedIssues]

    def within(self, market: Market) -> DataQualityReport:
        """Keep the findings within the dates and assets of ``market``, including dropped assets."""
        findings, assets = self.findings, [*market.assets, *(name for name, _ in market.dropped)]
        # Widen the range by one date, so that a finding stays listed after its remedy removes the
        # first or last row.
        dates = self.market.dates
        rows = dates.searchsorted(market.dates[[0, -1]]) + np.array([-1, 1])
        first, last = dates[rows.clip(0, len(dates) - 1)]
        is_in_range = (findings["end"] >= first) & (findings["date"] <= last)
        return replace(self, findings=findings[is_in_range & findings["asset"].isin(assets)])

    def flag_repaired(self, remedies: Iterable[str]) -> pd.Series:
        """Return, for each finding, whether one of ``remedies`` covers it."""
        remedies, faults = list(remedies), self.findings["fault"]
        is_covered = pd.Series(False, faults.index)
        for keys in (faults, faults.map(lambda key: FAULTS[key].included_in or key)):
            asset_keys = map(get_remedy_key, keys, self.findings["asset"], strict=True)
            is_covered |= keys.isin(remedies) | pd.Series(asset_keys, keys.index, dtype=str).isin(
                remedies
            )
        return is_covered

    def preview(self, finding: int) -> pd.DataFrame:
        """Show the effect of a finding's remedy on the surrounding dates.

        Parameters
        ----------
        finding
            A label of ``findings.index``.

        Returns
        -------
        pandas.DataFrame
            By date: the asset's values ``before`` and ``after`` the remedy, and ``at_fault``, which
            marks the faulty dates. An impossible bar also has its open, high and low.
        """
        if finding not in self.findings.index:
            raise InputError(f"There is no finding {finding!r}. Give a label of findings.index.")
        market, row = self.market, self.findings.loc[[finding]].to_dict("records")[0]
        fault, issues = row["fault"], self.found[row["fault"]]
        history = AssetHistory.from_market(market, market.assets.tolist().index(row["asset"]))
        table = pd.DataFrame({"before": history.values}, market.dates)
        if fault == "bars":
            table = table.assign(**{k: v for k, v in history.fields.items() if k in BAR_FIELDS})
        FAULTS[fault].repair(history, issues)
        table["after"] = history.values
        table["at_fault"] = np.isin(np.arange(len(table)), history.get_rows(issues.cells))

        first, last = market.dates.get_indexer(pd.Index([row["date"], row["end"]])).tolist()
        if fault == "stale" and last - first > 2 * row["periods"]:
            last = min(last, first + _FILLED_ROWS)  # filled weekends can span years
        context_rows = (
            _BAR_CONTEXT_ROWS if fault == "bars" else max(_CONTEXT_ROWS, (last - first) // 2)
        )
        return table.iloc[max(first - context_rows, 0) : last + context_rows + 1]


def check_health(market: Market) -> DataQualityReport:
    """Detect splits, unit changes, stale prices, spikes, invalid bars or prices, and gaps.

    The checks use data on both sides of a date. The result is for cleaning data, and is not point
    in time.

    Parameters
    ----------
    market
        Prices, returns or levels. Open, high, low and volume are used if present.

    Returns
    -------
    DataQualityReport
        Its ``findings`` has one row per suspected fault.

    Examples
    --------
    >>> import finml_core as fm
    >>> findings = fm.check_health(fm.load_sample("treasury_yields")).findings
    >>> findings[["fault", "asset", "periods"]].to_dict("records")
    [{'fault': 'gaps', 'asset': '30year', 'periods': 994}]
    """
    context = QualityCheckContext(require_market(market, "The health check"))
    has_bars = bool({*BAR_FIELDS, "volume"} & set(market.fields))
    issues = {
        key: fault(context)
        for key, fault in FAULTS.items()
        if market.kind in fault.remedy and (has_bars or key != "bars")
    }
    tables = [_tabulate_issues(market, key, fault_issues) for key, fault_issues in issues.items()]
    return DataQualityReport(market, pd.concat(tables, ignore_index=True), issues)


def _tabulate_issues(market: Market, fault: str, issues: DetectedIssues) -> pd.DataFrame:
    asset, first = np.divmod(issues.first, len(market.dates))
    table = pd.DataFrame(
        {
            "fault": fault,
            "asset": market.assets[asset],
            "date": market.dates[first],
            "end": market.dates[issues.last % len(market.dates)],
            "periods": issues.periods,
            "size": issues.size,
            "detail": pd.array(issues.detail, dtype=str),
        }
    )
    # Rank jumps by log return, so that a halving equals a doubling.
    is_jump = fault in {"splits", "units", "spikes"} and market.kind != "levels"
    size = np.abs(np.log1p(issues.size) if is_jump else issues.size)
    return table.iloc[np.lexsort((-size,) if is_jump else (-size, -issues.periods))]

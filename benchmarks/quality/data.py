"""Recall and precision of ``check_health`` on injected faults and on real unadjusted splits."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.datasets import load_broad_market, load_daily_bars

Panel = dict[str, np.ndarray]  # "close" and any fields, dates × assets
Injector = Callable[[Panel, int, int], None]
_BAR_FIELDS = ("close", "open", "high", "low")
_MARGIN_ROWS = 60


def inject_split(panel: Panel, row: int, asset: int, *, ratio: float) -> None:
    for name, values in panel.items():
        values[:row, asset] *= ratio if name in _BAR_FIELDS else 1 / ratio


def inject_spike(panel: Panel, row: int, asset: int, *, factor: float, rows: int = 1) -> None:
    panel["close"][row : row + rows, asset] *= factor


def inject_stale_run(panel: Panel, row: int, asset: int, *, rows: int) -> None:
    for values in panel.values():
        values[row : row + rows, asset] = values[row - 1, asset]


def inject_gap(panel: Panel, row: int, asset: int, *, rows: int) -> None:
    for values in panel.values():
        values[row : row + rows, asset] = np.nan


def inject_invalid_high(panel: Panel, row: int, asset: int) -> None:
    panel["high"][row, asset] = 0.99 * panel["close"][row, asset]


SPLITS: list[tuple[str, str, Injector]] = [
    ("splits", "3-for-2 split", partial(inject_split, ratio=1.5)),
    ("splits", "2-for-1 split", partial(inject_split, ratio=2)),
    ("splits", "4-for-1 split", partial(inject_split, ratio=4)),
    ("splits", "1-for-10 reverse split", partial(inject_split, ratio=0.1)),
]
CLOSE_FAULTS: list[tuple[str, str, Injector]] = [
    *SPLITS,
    ("spikes", "Spike of +20%", partial(inject_spike, factor=1.2)),
    ("spikes", "Spike of +50%", partial(inject_spike, factor=1.5)),
    ("spikes", "Decimal point out, 2 days", partial(inject_spike, factor=10, rows=2)),
    ("stale", "Frozen for 5 days", partial(inject_stale_run, rows=5)),
    ("stale", "Frozen for 20 days", partial(inject_stale_run, rows=20)),
    ("non_positive", "Price of zero", partial(inject_spike, factor=0)),
    ("gaps", "Missing for 3 days", partial(inject_gap, rows=3)),
    ("gaps", "Missing for 40 days", partial(inject_gap, rows=40)),
]
BAR_FAULTS = [*SPLITS, ("bars", "High 1% under the close", inject_invalid_high)]


def score_injected(
    market: fm.Market, fault: str, inject: Injector, rounds: int
) -> tuple[int, int, int]:
    """Return the counts of injected faults, detected faults and false positives.

    Each round changes only a tenth of the assets, because many splits lower the threshold.
    """
    rng = np.random.default_rng(0)
    frames = {"close": market.frame, **market.fields}
    baseline = fm.check_health(market).findings[["fault", "asset", "date"]]
    n_injected = n_detected = n_false_positives = 0
    for _ in range(rounds):
        panel = {name: frame.to_numpy(copy=True) for name, frame in frames.items()}
        injection_dates = {}
        for asset in rng.choice(
            len(market.assets), len(market.assets) // 10, replace=False
        ).tolist():
            row = int(rng.choice(np.flatnonzero(panel["close"][:, asset] > 0)[1:-_MARGIN_ROWS]))
            inject(panel, row, asset)
            injection_dates[market.assets[asset]] = market.dates[row]
        fields = {k: pd.DataFrame(v, market.dates, market.assets) for k, v in panel.items()}
        findings = fm.check_health(fm.Market(fields.pop("close"), fields=fields)).findings
        new = findings.merge(baseline, how="left", indicator=True).query("_merge == 'left_only'")
        expected_dates = new["asset"].map(pd.Series(injection_dates))
        is_hit = (
            (new["fault"] == fault)
            & (new["date"] <= expected_dates)
            & (expected_dates <= new["end"])
        )
        n_injected += len(injection_dates)
        n_detected += is_hit.sum()
        n_false_positives += (~is_hit).sum()
    return n_injected, n_detected, n_false_positives


def count_findings(market: fm.Market) -> dict[Hashable, int]:
    return fm.check_health(market).findings["fault"].value_counts().to_dict()


def print_scores(name: str, actual: int, detected: int, false_positives: int) -> None:
    recall, precision = detected / actual, detected / max(detected + false_positives, 1)
    print(f"{name:48} recall {recall:4.0%} ({detected}/{actual}), precision {precision:4.0%}")


def report_faults_in_closes() -> None:
    market = load_broad_market()
    print(f"{market.describe()}: finds {count_findings(market)}")
    for fault, name, inject in CLOSE_FAULTS:
        print_scores(name, *score_injected(market, fault, inject, rounds=10))


def report_faults_in_bars() -> None:
    if not (bars := load_daily_bars()):
        return
    adjustment = bars["adjusted_close"] / bars["close"]
    fields = {name: bars[name] * adjustment for name in ("open", "high", "low")}
    fields["volume"] = bars["volume"] / adjustment
    market = fm.Market(bars["adjusted_close"], fields=fields)
    print(f"{market.describe()}: finds {count_findings(market)}")
    for fault, name, inject in BAR_FAULTS:
        print_scores(name, *score_injected(market, fault, inject, rounds=100))


def report_real_splits() -> None:
    if not (bars := load_daily_bars()):
        return
    # Coefficients near 1 are spin-offs, and the one below 1 has no jump in the raw close.
    coefficients = pd.Series(bars["split_coefficient"].stack())
    actual = set(coefficients.index[coefficients > 1.25])
    bar_fields = {name: bars[name] for name in ("open", "high", "low", "volume")}
    for name, fields in (("Closes only", None), ("With bars", bar_fields)):
        findings = fm.check_health(fm.Market(bars["close"], fields=fields)).findings
        splits = findings[findings["fault"] == "splits"]
        detected = set(zip(splits["date"], splits["asset"], strict=True))
        print_scores(name, len(actual), len(detected & actual), len(detected - actual))
        unlisted = [f"{asset} {date:%Y-%m-%d}" for date, asset in sorted(detected - actual)]
        print("  not in the vendor's list:", *unlisted)


REPORTS = (report_faults_in_closes, report_faults_in_bars, report_real_splits)

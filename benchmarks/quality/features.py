"""Interval coverage of ``check_book``, and the order d chosen for random walks."""

import numpy as np
import pandas as pd

import finml_core as fm

_BOOK_COUNT = 400
_WALK_COUNT = 60


def _print_coverage(seconds: int, bar: float) -> None:
    rows = []
    for seed in range(_BOOK_COUNT):
        check = fm.check_book(fm.simulate_book(seconds, levels=1, seed=seed), bar=bar)
        assert check.impact
        assert check.signal
        assert check.truth
        rows.append(
            {
                "lambda covered": abs(check.impact.slope - check.truth.impact)
                <= check.impact.margin,
                "signal covered": abs(check.signal.slope - check.truth.compute_bar_signal(bar))
                <= check.signal.margin,
            }
        )
    shares = ", ".join(f"{name} {share:.1%}" for name, share in pd.DataFrame(rows).mean().items())
    print(f"{_BOOK_COUNT} books of {seconds:,} s, bars of {bar:g} s: {shares}")


def report_book_intervals() -> None:
    for seconds, bar in ((23_400, 10), (3_600, 1), (3_600, 30)):
        _print_coverage(seconds, bar)


def report_differencing_orders() -> None:
    steps = np.random.default_rng(0).normal(0, 0.01, (2520, _WALK_COUNT))
    market = fm.Market(pd.DataFrame(np.exp(steps.cumsum(0)), pd.bdate_range("2010", periods=2520)))
    scans = [fm.scan_differencing(market, asset) for asset in market.assets]
    for rule in ("smallest_adf", "recommended"):
        orders = pd.Series([getattr(scan, rule) for scan in scans], dtype=float)
        print(
            f"{_WALK_COUNT} random walks, {rule}: median d {orders.median():g}, "
            f"0.5 or less in {(orders <= 0.5).mean():.0%}, none in {orders.isna().mean():.0%}"
        )


REPORTS = (report_book_intervals, report_differencing_orders)

"""The numbers of itemsets and rules on known baskets, and the miner's peak memory."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

import psutil

import finml_core as fm
from benchmarks.datasets import load_groceries, make_down_day_baskets, make_zipf_baskets
from benchmarks.memory import PeakMemory


def report_rule_counts() -> None:
    groceries = fm.mine_rules(load_groceries(), 0.001, 0.5, None, screen=False)
    print(f"Groceries at 0.001: {groceries.n_itemsets:,} itemsets, {len(groceries.rules):,} rules")
    down_days = fm.mine_rules(make_down_day_baskets(200), 0.01, screen=False)
    print(f"200 stocks at 0.01: {len(down_days.rules):,} rules")
    print("grocery_baskets:", fm.mine_rules(fm.load_baskets("grocery_baskets")).funnel.to_dict())


def measure_peak_mb(skew: float, support: float | None) -> float:
    lists = make_zipf_baskets(100_000, skew)
    with PeakMemory(psutil.Process()) as memory, suppress(fm.InputError):  # raised past the limit
        fm.mine_rules(lists, support, screen=False)
        fm.mine_rules(lists, support)
    return memory.peak_mb


def report_peak_memory() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for skew in (0.0, 1.0):
            for support in (None, 1e-4, 2e-5, 1e-5):
                peak_mb = pool.submit(measure_peak_mb, skew, support).result()
                print(f"100,000 baskets, skew {skew:g}, support {support}: {peak_mb:.0f} MB")


REPORTS = (report_rule_counts, report_peak_memory)

"""Every page, tab and lab in Chromium, as multiples of the floor app's interaction."""

import argparse
import math
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Error, Page

from benchmarks.browser import (
    MAIN_SELECTOR,
    StepTiming,
    focus_slider,
    measure_floor,
    move_end_date,
    open_app,
    time_menu_click,
    time_step,
    upload_file,
)
from benchmarks.datasets import SIZES, make_market
from benchmarks.memory import PeakMemory, find_server_process
from finml_app.labs import LABS
from finml_app.page_registry import PAGES
from tests import browser as web

# Multiples of the floor app's time. On the sample, the targets apply to the median.
_LAUNCH_TARGET, _MAX_SAMPLE_RATIO = 1.3, 8
_TARGETS = {
    "seen": "2.5",
    "new": "4",
    "large": "50, and 15 to the first chart",
    "tenfold": "80 to the first chart",
}
_PANEL_SELECTOR = f"{MAIN_SELECTOR} [role=tabpanel]"


def _time_tabs(tab: Page, name: str) -> Iterator[StepTiming]:
    """Time opening each tab of the page ``name`` after its first, and then return to that."""
    tabs = tab.locator(MAIN_SELECTOR).get_by_role("tablist").first.get_by_role("tab")
    labels = tabs.all_inner_texts()
    for index, label in enumerate(labels[1:], 1):
        yield time_step(tab, f"{name}: {label}", tabs.nth(index).click, _PANEL_SELECTOR)
    if labels[1:]:
        time_step(tab, name, tabs.first.click, _PANEL_SELECTOR)


def _time_labs(tab: Page, url: str) -> Iterator[tuple[StepTiming, StepTiming]]:
    """Time moving each lab's first slider to a new value, and back to the cached one."""
    for key in LABS:
        name = f"Lab: {key}"
        try:
            tab.goto(f"{url}/labs?lab={key}")
            web.wait_until_rendered(tab)
            move_forward, move_back = (
                partial(tab.keyboard.press, key_name) for key_name in focus_slider(tab)
            )
        except Error as error:
            yield (StepTiming(name, failure=error.message),) * 2
            continue
        yield time_step(tab, name, move_forward), time_step(tab, name, move_back)


class _TimingTable:
    """Prints each step as it ends, and a summary by scenario and kind of step."""

    def __init__(self, floor_seconds: float) -> None:
        self._floor_seconds = floor_seconds
        self._ratios: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)

    def add_step(self, scenario: str, kind: str, step: StepTiming) -> None:
        ratio = math.inf if step.failure else step.complete_seconds / self._floor_seconds
        self._ratios[scenario, kind][step.name] = ratio
        print(
            f"{scenario:8}{kind:8}{step.name:42}{ratio:6.1f}×, first chart "
            f"{step.first_chart_seconds / self._floor_seconds:6.1f}× "
            + " ".join((step.failure or step.message).split())[:100],
            flush=True,
        )

    def print_summary(self) -> None:
        print(
            "\n| Scenario | Step | Count | Median | Target | Slowest |", "|---" * 6 + "|", sep="\n"
        )
        for (scenario, kind), ratios in self._ratios.items():
            ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
            slowest = [name for name in ranked[:8] if ratios[name] > _MAX_SAMPLE_RATIO]
            names = ", ".join(f"{name} {ratios[name]:.1f}" for name in slowest or ranked[:1])
            median, target = statistics.median(ratios.values()), _TARGETS.get(scenario, "")
            print(f"| {scenario} | {kind} | {len(ratios)} | {median:.1f} | {target} | {names} |")


def _time_pages(
    tab: Page, keys: list[str], table: _TimingTable, scenario: str, *, with_tabs: bool
) -> None:
    time_menu_click(tab, "labs")  # it reads little data, and is not among ``keys``
    for key in keys:
        table.add_step(scenario, "page", time_menu_click(tab, key))
        for step in _time_tabs(tab, PAGES[key].name) if with_tabs else ():
            table.add_step(scenario, "tab", step)


def _time_sample(tab: Page, keys: list[str], table: _TimingTable, *, with_tabs: bool) -> None:
    """Time each page and tab with new dates, then from the cache, then a control on each page."""
    time_menu_click(tab, "data")
    time_step(tab, "New dates", partial(move_end_date, tab, "ArrowDown"))
    for scenario in ("new", "seen"):
        _time_pages(tab, keys, table, scenario, with_tabs=with_tabs)
    for key in keys:
        time_menu_click(tab, key)
        for scenario, arrow in (("new", "ArrowDown"), ("seen", "ArrowUp")):
            step = time_step(tab, PAGES[key].name, partial(move_end_date, tab, arrow))
            table.add_step(scenario, "control", step)


def _time_size(
    tab: Page, url: str, size: str, table: _TimingTable, args: argparse.Namespace
) -> None:
    keys = [key for key in args.pages or PAGES if key != "labs"]
    tab.goto(f"{url}/labs")
    web.wait_until_rendered(tab)
    _time_pages(tab, keys, table, "cold", with_tabs=False)  # loads the libraries
    if size != "sample":
        time_menu_click(tab, "overview")
        with tempfile.TemporaryDirectory() as directory:
            make_market(size).frame.to_parquet(path := Path(directory, "stocks.parquet"))
            step = time_step(tab, "Upload to Overview", partial(upload_file, tab, path))
        table.add_step(size, "upload", step)
        if not step.failure:  # or the pages would show the sample
            _time_pages(tab, keys, table, size, with_tabs=args.tabs)
        return
    _time_sample(tab, keys, table, with_tabs=args.tabs)
    for steps in _time_labs(tab, url) if "labs" in (args.pages or PAGES) else ():
        for scenario, step in zip(("new", "seen"), steps, strict=True):
            table.add_step(scenario, "lab", step)


def _time_launch(browser: Browser, round_count: int) -> float:
    """Print the launch's ratios, and return the seconds of the floor app's interaction."""
    ratios, interactions = [], []
    for _ in range(round_count):  # interleaved, so that background load affects both equally
        floor_launch, interaction_seconds = measure_floor(browser)
        with open_app(browser) as (_, launch):
            ratios.append(np.divide(launch, floor_launch))
        interactions.append(interaction_seconds)
    launch_ratio, new_tab_ratio = np.median(ratios, axis=0)
    print(
        f"Floor: launch {floor_launch.launch_seconds:.1f} s, "
        f"interaction {statistics.median(interactions):.3f} s\n"
        f"Launch {launch_ratio:.2f}×, new tab {new_tab_ratio:.2f}× (target {_LAUNCH_TARGET})"
    )
    return statistics.median(interactions)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pages", nargs="*", choices=PAGES, help="(default: all)")
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--tabs", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--launches", type=int, default=3, help="rounds of the floor and launch")
    parser.add_argument("--timeout", type=float, default=180, help="seconds allowed for a step")


def main(args: argparse.Namespace) -> None:
    with web.launch_chromium() as browser:
        table = _TimingTable(_time_launch(browser, args.launches))
        for size in args.sizes:
            print(f"\nPages, {SIZES[size]}: to the complete view, and to the first chart")
            tab = web.open_tab(browser)
            tab.set_default_timeout(1000 * args.timeout)
            with (
                tab.context,
                web.start_server() as url,
                PeakMemory(find_server_process(url), interval_seconds=0.05) as memory,
            ):
                _time_size(tab, url, size, table, args)
            print(f"The server's peak memory: {memory.peak_mb:,.0f} MB")
    table.print_summary()

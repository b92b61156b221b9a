"""Load test with 30 users on one server: errors, session isolation, memory and latency.

In each round, 30 new WebSocket clients and one Chromium open every page, with a think time of
2 to 6 s. Of the 30, 16 use the default sample, 6 select dates that are not cached, 4 upload a
private file, 2 also compute a UMAP, and 2 also start a long model comparison.

An interaction is **light** if it opens any page but Models, whether or not its results are
cached. Models, an upload, a UMAP and a comparison are **heavy**. A light interaction is timed to
the first chart, and a heavy one to the complete page. One untimed client first opens every page,
to load the libraries. A round with all 30 on the default sample precedes the mixed rounds.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import psutil
from playwright.sync_api import Browser

import finml_core as fm
from benchmarks.browser import measure_floor, time_menu_click
from benchmarks.load_client import (
    TIMEOUT_SECONDS,
    Response,
    connect_client,
    find_ticker_owners,
    make_private_ticker,
)
from benchmarks.memory import PeakMemory, find_server_process, get_resident_mb
from finml_app.page_registry import PAGES
from finml_core.clustering.projection import COMPILE_UMAP
from tests import browser as web

ROLES = 16 * ["sample"] + 6 * ["unique dates"] + 4 * ["private file"] + 2 * ["UMAP", "comparison"]
THINK_SECONDS = (2, 6)
MAX_MB = 1200
MAX_FLOOR_RATIO = 6  # target for the 95th percentile of light interactions
MAX_PEAK_GROWTH = 1.1  # the last round's peak memory, relative to the previous round's
_SLOW_MODELS = ["ridge", "random_forest", "gradient_boosting", "bagging", "stack"]


@dataclass
class LoadResults:
    light: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    heavy: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    browser: list[float] = field(default_factory=list)
    queued_counts: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)

    def add_response(self, kind: str, response: Response, *, light: bool, page: str = "") -> None:
        errors = response.errors or ([] if response.first_chart_seconds else ["no chart"])
        self.errors += [f"{kind} {page}: {error}" for error in errors]
        self.queued_counts.update([kind] * response.was_queued)
        if light:
            self.light[kind].append(response.first_chart_seconds or response.complete_seconds)
        else:
            self.heavy[kind].append(response.complete_seconds)


class ServerMemory(PeakMemory):
    """The server's memory, with the one-time process that compiles UMAP counted separately."""

    umap_compiler_mb = 0.0

    def list_processes(self) -> list[psutil.Process]:
        processes = [self.process]
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                if COMPILE_UMAP in child.cmdline():
                    self.umap_compiler_mb = max(self.umap_compiler_mb, get_resident_mb(child))
                # Between fork and exec, a child reports its parent's command line and memory.
                elif child.cmdline() != self.process.cmdline():
                    processes.append(child)
        return processes


def measure_umap_compilation() -> tuple[float, float]:
    """Return the peak MB and the seconds of compiling UMAP with an empty Numba cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        start = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, "-W", "ignore", "-c", COMPILE_UMAP],
            env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
        )
        with PeakMemory(process, interval_seconds=0.1) as memory:
            process.wait()
    return memory.peak_mb, time.perf_counter() - start


def make_private_csv(owner: int) -> bytes:
    """Return six years of prices of 25 assets whose tickers identify ``owner``."""
    frame = fm.simulate_market(25, 1500, ohlcv=False, seed=owner).frame
    names = [make_private_ticker(owner, index) for index in range(frame.shape[1])]
    return frame.set_axis(names, axis=1).round(4).to_csv().encode()


def simulate_user(url: str, results: LoadResults, user_id: int, role: str) -> None:
    rng = random.Random(user_id)
    unique_dates = {"end": date(2022, 6, 30) - timedelta(weeks=user_id)}
    query: dict[str, Any] = unique_dates if role == "unique dates" else {}

    def run_after_delay(action: Callable[[], Response]) -> Response:
        time.sleep(rng.uniform(*THINK_SECONDS))
        return action()

    with connect_client(url) as client:
        for page in PAGES:
            response = run_after_delay(partial(client.open_page, page, **query))
            kind = "Models page" if page == "models" else role if query else "sample"
            results.add_response(kind, response, light=page != "models", page=page)
            if page != "overview":
                continue
            if role == "private file":
                response = run_after_delay(
                    partial(client.upload_file, "prices.csv", make_private_csv(user_id))
                )
                results.add_response("upload", response, light=False)
                query = {"data": "upload"}
            elif role == "UMAP":
                umap = partial(client.open_page, "clusters", projection="umap", **unique_dates)
                results.add_response(role, run_after_delay(umap), light=False)
            elif role == "comparison":
                run_after_delay(
                    partial(client.open_page, "models", models=_SLOW_MODELS, **unique_dates)
                )
                results.add_response(
                    role, run_after_delay(partial(client.click_button, "Fit ")), light=False
                )
                client.open_page("overview", data="us_stocks")
    # Requiring an uploader's own tickers shows that the check can detect a leak.
    if client.ticker_owners != ({user_id} if role == "private file" else set()):
        results.errors.append(
            f"User {user_id} ({role}) received the tickers of {client.ticker_owners}"
        )


def simulate_browser_user(url: str, results: LoadResults, browser: Browser) -> None:
    tab = web.open_tab(browser)
    tab.set_default_timeout(1000 * TIMEOUT_SECONDS)
    with tab.context:
        tab.goto(url)
        web.wait_until_rendered(tab)
        for page in list(PAGES.values())[1:]:
            time.sleep(THINK_SECONDS[0])  # the timer adds its wait for idleness
            step = time_menu_click(tab, page.key)
            if step.failure:
                results.errors.append(f"Chromium, {page.name}: {step.failure}")
            elif page.key != "models":
                results.browser.append(step.first_chart_seconds)
            if tab.locator("[data-testid=stException], [data-testid=stAlertContentError]").count():
                results.errors.append(f"Chromium: an error on {page.name}")
            if owners := find_ticker_owners(tab.content().encode()):
                results.errors.append(f"Chromium received the tickers of {owners}")


def run_round(
    url: str, results: LoadResults, browser: Browser, round_index: int, roles: list[str]
) -> None:
    def record_failure(simulate: Callable[..., None], *args: Any) -> None:
        try:
            simulate(url, results, *args)
        except Exception as error:
            results.errors.append(f"{simulate.__name__} {args}: {error!r}")

    with ThreadPoolExecutor(len(roles)) as pool:
        for user_id, role in enumerate(roles, round_index * len(roles)):
            pool.submit(record_failure, simulate_user, user_id, role)
        record_failure(simulate_browser_user, browser)


def print_latencies(results: LoadResults, floor_seconds: float) -> None:
    light = [latency for latencies in results.light.values() for latency in latencies]
    rows = {"light, in Chromium": results.browser, "light, all websockets": light}
    rows |= {f"light, {kind}": latencies for kind, latencies in results.light.items()}
    rows |= {f"heavy, {kind}": latencies for kind, latencies in results.heavy.items()}
    print(
        f"Floor interaction {floor_seconds:.3f} s. Target: 95% of light within {MAX_FLOOR_RATIO}×."
    )
    print("WebSocket latencies exclude the browser's rendering, which the floor includes.")
    for name, latencies in rows.items():
        if latencies:
            median, percentile_95 = np.percentile(latencies, [50, 95])
            print(
                f"{name:22} n={len(latencies):<4} "
                f"median {median:6.2f} s ({median / floor_seconds:5.1f}×)"
                f"   95th {percentile_95:6.2f} s ({percentile_95 / floor_seconds:5.1f}×)"
            )
    print(f"Interactions that were queued: {dict(results.queued_counts)}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 11))
    parser.add_argument(
        "--compile-umap", action="store_true", help="also measure UMAP's compilation"
    )


def main(args: argparse.Namespace) -> None:
    results, peaks = LoadResults(), []
    with web.launch_chromium() as browser:
        _, floor_seconds = measure_floor(browser)
        with (
            web.start_server() as url,
            ServerMemory(find_server_process(url), interval_seconds=0.1) as memory,
        ):
            with connect_client(url) as client:
                for page in PAGES:
                    results.errors += client.open_page(page).errors
            print(f"One user: peak {memory.reset_peak():.0f} MB", flush=True)
            sample_results = LoadResults()
            run_round(url, sample_results, browser, 0, len(ROLES) * ["sample"])
            results.errors += sample_results.errors
            print(f"All 30 on the sample: peak {memory.reset_peak():.0f} MB")
            print_latencies(sample_results, floor_seconds)
            for round_index in range(args.rounds):
                start = time.perf_counter()
                run_round(url, results, browser, round_index, ROLES)
                peaks.append(memory.reset_peak())
                print(
                    f"Round {round_index + 1}: peak {peaks[-1]:.0f} MB, "
                    f"{memory.current_mb:.0f} MB at its end, "
                    f"{time.perf_counter() - start:.0f} s, {len(results.errors)} errors so far",
                    flush=True,
                )
    print(f"Peak {max(peaks):.0f} MB (limit {MAX_MB})")
    if memory.umap_compiler_mb:
        print(f"UMAP's first compilation, not included: {memory.umap_compiler_mb:.0f} MB")
    elif args.compile_umap:
        peak_mb, seconds = measure_umap_compilation()
        print(f"UMAP's first compilation, not included: {peak_mb:.0f} MB, {seconds:.0f} s")
    print_latencies(results, floor_seconds)
    if max(peaks) > MAX_MB:
        results.errors.append(f"Memory exceeded {MAX_MB} MB")
    if (
        args.rounds > 2 and peaks[-1] > MAX_PEAK_GROWTH * peaks[-2]
    ):  # the first round fills the cache
        results.errors.append("Memory was still growing in the last round")
    if not results.queued_counts:
        results.errors.append("No interaction reported a queued job")
    if results.errors:
        raise SystemExit("\n".join(dict.fromkeys(results.errors)))
    print("No errors, and no user received another user's tickers.")

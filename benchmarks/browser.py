"""Time the floor app and the launch in Chromium, and operate the dashboard's controls."""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Error, Page

from finml_app.page_registry import PAGES
from tests import browser as web

MAIN_SELECTOR = "[data-testid=stMain]"
# Timing runs in the page, from the last input event, to exclude Playwright's actionability checks
# and the wait for idleness. Without a new chart, the first-chart time is the end of the script run.
_TIMER_SCRIPT = """scope => {
  const query = selector => document.querySelector(selector);
  const queryAll = selector => [...document.querySelectorAll(selector)];
  const app = query('[data-testid=stApp]');
  const isRunning = () => app.dataset.testScriptState != 'notRunning';
  const getChartData = () =>
    queryAll(`${scope} .js-plotly-plot`).find(element => element.offsetParent)?.data;
  window.timing?.stop();
  let data = getChartData(), hasRun = isRunning();
  const getText = () => queryAll(scope).findLast(element => element.offsetParent)?.textContent;
  const initialText = getText();
  const initialData = JSON.stringify(data);
  const timing = window.timing = {start: performance.now()};
  const observer = new MutationObserver(() => { hasRun = true; timing.done = null; });
  observer.observe(app, {attributeFilter: ['data-test-script-state']});
  const onInput = () => { if (!hasRun) timing.start = performance.now(); };
  const eventTypes = ['pointerdown', 'keydown', 'change'];
  eventTypes.forEach(type => addEventListener(type, onInput, true));
  const timer = setInterval(() => {
    const now = performance.now() - timing.start;
    if (!timing.first && getChartData() && getChartData() !== data) {
      data = getChartData();
      if (JSON.stringify(data) != initialData) timing.first = now;
      hasRun ||= timing.first > 0;  // a short run may never be reported as running
    }
    hasRun ||= Boolean(getText()) && getText() != initialText && scope.includes('tabpanel');
    const isBusy = !hasRun || isRunning() || query('[data-testid=stSkeleton]') ||
      queryAll('[data-testid=stPlotlyChart]').some(chart => !chart.querySelector('.main-svg'));
    timing.done = isBusy ? null : timing.done ?? now;
    if (isBusy || now < timing.done + 200) return;
    timing.stop();
    timing.result = [
      (timing.first ?? timing.done) / 1000, Math.max(timing.done, timing.first ?? 0) / 1000,
      query('[data-testid=stException]')?.innerText ?? '',
      query(`${scope} [data-testid=stAlert]`)?.innerText ?? '',
    ];
  }, 10);
  timing.stop = () => {
    clearInterval(timer);
    observer.disconnect();
    eventTypes.forEach(type => removeEventListener(type, onInput, true));
  };
  return true;
}"""

_IS_COMPLETE_SCRIPT = """() => {
  const charts = [...document.querySelectorAll('[data-testid=stPlotlyChart]')];
  return charts.length && charts.every(chart => chart.querySelector('.main-svg')) &&
    !document.querySelector('[data-testid=stSkeleton]') &&
    document.querySelector('[data-testid=stApp][data-test-script-state=notRunning]');
}"""


@dataclass(frozen=True)
class StepTiming:
    name: str
    first_chart_seconds: float = 0.0
    complete_seconds: float = 0.0
    failure: str = ""
    message: str = ""


def time_step(
    tab: Page, name: str, action: Callable[[], object], scope: str = MAIN_SELECTOR
) -> StepTiming:
    try:
        # Unlike `evaluate`, this times out on a frozen page.
        tab.wait_for_function(_TIMER_SCRIPT, arg=scope)
        action()
        result = tab.wait_for_function("window.timing.result", polling=50)
        return StepTiming(name, *result.json_value())
    except Error as error:
        return StepTiming(name, failure=error.message)


class LaunchTiming(NamedTuple):
    """Seconds to the complete view: from the command, and in a new browser on the warm server."""

    launch_seconds: float
    new_tab_seconds: float


@contextmanager
def open_app(
    browser: Browser, command: Sequence[str] = web.FINML, cwd: Path = web.ROOT
) -> Iterator[tuple[Page, LaunchTiming]]:
    """Start a server, and open it in two browser contexts in turn. Yield the second tab."""
    with ExitStack() as stack:
        tabs = [web.open_tab(browser) for _ in range(2)]
        start, durations = time.perf_counter(), []
        url = stack.enter_context(web.start_server(command, cwd=cwd))
        for tab in tabs:
            stack.enter_context(tab.context)
            tab.goto(url)
            tab.wait_for_function(_IS_COMPLETE_SCRIPT, polling=20)
            durations.append(time.perf_counter() - start)
            tab.wait_for_timeout(1500)
            start = time.perf_counter()
        yield tab, LaunchTiming(*durations)


def measure_floor(browser: Browser) -> tuple[LaunchTiming, float]:
    """Time the floor app's launch and its median interaction, with Streamlit's default settings."""
    command = [sys.executable, "-m", "streamlit", "run", "floor.py", "--server.address=127.0.0.1"]
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(Path(__file__).with_name("floor.py"), directory)
        command.append("--browser.gatherUsageStats=false")
        with open_app(browser, command, Path(directory)) as (tab, launch):
            tab.get_by_role("slider").focus()
            steps = []
            for _ in range(9):
                tab.wait_for_timeout(500)  # the slider debounces its input
                steps.append(time_step(tab, "floor", partial(tab.keyboard.press, "ArrowRight")))
    return launch, statistics.median(step.complete_seconds for step in steps)


def move_end_date(tab: Page, key: str) -> None:
    """Change the year of the sidebar's end date, so that no page finds its results cached."""
    tab.locator(".st-key-end").get_by_role("spinbutton").first.focus()
    tab.keyboard.press(key)
    tab.mouse.click(150, 750)


def time_menu_click(tab: Page, key: str) -> StepTiming:
    return time_step(tab, PAGES[key].name, lambda: web.open_from_menu(tab, key))


def upload_file(tab: Page, path: Path) -> None:
    tab.locator("[data-testid=stSidebar] input[type=file]").first.set_input_files(path)


def focus_slider(tab: Page) -> tuple[str, str]:
    """Focus the page's first slider, and return the keys that move it away and back."""
    slider = tab.get_by_test_id("stMain").get_by_role("slider").first
    slider.focus()
    is_at_maximum = slider.evaluate("thumb => +thumb.value + 2 * thumb.step > +thumb.max")
    return ("ArrowLeft", "ArrowRight") if is_at_maximum else ("ArrowRight", "ArrowLeft")

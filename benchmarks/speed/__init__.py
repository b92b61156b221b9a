"""Time core functions against their peers, and print the ratios as a Markdown table."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from benchmarks.common import add_area_argument, print_header, print_row

_MAX_CALLS = 7
_BUDGET_SECONDS = 5  # no further call starts once the earlier ones took this long


@dataclass(frozen=True)
class Comparison:
    """One row of the table. Each area's ``iter_comparisons`` yields them.

    Attributes
    ----------
    work, peer
        The task with the size of its data, and the peer's name.
    run, run_peer
        The timed calls. A peer that runs in another interpreter returns its own ``Timing``.
    describe_results
        Takes the results of both calls, and returns text that shows how well they agree.
    peer_module
        An optional library, which is imported before the timing. Without it the row is skipped.
    """

    work: str
    peer: str
    run: Callable[[], Any]
    run_peer: Callable[[], Any]
    describe_results: Callable[[Any, Any], str] | None = None
    peer_module: str | None = None


@dataclass(frozen=True)
class Timing:
    seconds: float
    result: Any


def measure_fastest_call(function: Callable[[], Any], clock: Callable[[], float]) -> Timing:
    """Call ``function`` repeatedly, and return its minimum time, which has the least noise."""
    durations: list[float] = []
    while len(durations) < _MAX_CALLS and sum(durations) < _BUDGET_SECONDS:
        start = clock()
        result = function()
        if isinstance(result, Timing):
            return result
        durations.append(clock() - start)
    return Timing(min(durations), result)


def print_comparison(comparison: Comparison, clock: Callable[[], float]) -> None:
    timing = measure_fastest_call(comparison.run, clock)
    cells = comparison.work, comparison.peer, f"{timing.seconds:.3g}"
    try:
        if comparison.peer_module:
            import_module(comparison.peer_module)
        peer = measure_fastest_call(comparison.run_peer, clock)
    except ModuleNotFoundError as error:
        print_row(*cells, "", "", f"Skipped: {error}")
        return
    describe = comparison.describe_results
    results = describe(timing.result, peer.result) if describe else ""
    print_row(*cells, f"{peer.seconds:.3g}", f"{peer.seconds / timing.seconds:.1f}", results)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_area_argument(parser, __path__)
    parser.add_argument("--match", default="", help="only rows whose work or peer has this text")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall-clock time")


def main(args: argparse.Namespace) -> None:
    print_header("Work", "Peer", "Seconds", "Peer's seconds", "× the peer's speed", "Results")
    for area in args.areas:
        for comparison in import_module(f"{__name__}.{area}").iter_comparisons():
            if args.match.lower() in f"{comparison.work} {comparison.peer}".lower():
                print_comparison(comparison, time.process_time if args.cpu else time.perf_counter)

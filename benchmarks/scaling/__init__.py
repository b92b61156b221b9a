"""Measure the time and peak memory of every public function, each size in a fresh process."""

import argparse
import inspect
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import psutil

import finml_core as fm
from benchmarks.datasets import SIZES
from benchmarks.memory import PeakMemory, release_memory
from benchmarks.scaling.calls import CALLS, UNTIMED
from benchmarks.scaling.inputs import Inputs

_MAX_GROWTH_RATIO = 20  # of the cost, for ten times the data
_MIN_REPORTED_SECONDS, _MIN_REPORTED_MB = 1.0, 500  # growth below these may be noise
_SLOWEST_COUNT = 10


@dataclass(frozen=True)
class Measurement:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    added_mb: float = 0.0
    peak_mb: float = 0.0
    error: str = ""  # why there is no timing

    def __str__(self) -> str:
        return self.error or (
            f"{self.seconds:7.3f} s {self.cpu_seconds:7.3f} s CPU "
            f"{self.added_mb:+6.0f} MB, peak {self.peak_mb:5.0f}"
        )


_get_inputs = cache(Inputs)


def _measure_call(name: str, size: str, directory: Path) -> Measurement:
    try:
        # Warm up on separate inputs, to import libraries without filling any input's cache.
        CALLS[name](_get_inputs("sample", directory / "warm"))()
        function = CALLS[name](_get_inputs(size, directory))
        release_memory()
        with PeakMemory(psutil.Process()) as memory:
            start, start_cpu = time.perf_counter(), time.process_time()
            function()
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    except fm.InputError as error:
        return Measurement(error=f"InputError: {error}")
    except Exception as error:  # report the failure, and continue with the next function
        return Measurement(error=f"FAILED: {error!r}")
    return Measurement(seconds, cpu_seconds, memory.peak_mb - memory.start_mb, memory.peak_mb)


def _measure_calls(names: list[str], size: str, timeout_seconds: float) -> Iterator[Measurement]:
    """Measure each function in a worker process, which is replaced after a timeout or a crash."""
    remaining_names = iter(names)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "warm").mkdir()
        while True:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                worker = psutil.Process(pool.submit(os.getpid).result())
                try:
                    for name in remaining_names:
                        future = pool.submit(_measure_call, name, size, Path(directory))
                        yield future.result(timeout_seconds)
                    return
                except TimeoutError:
                    worker.kill()
                    yield Measurement(error=f"FAILED: over {timeout_seconds:g} s, with its inputs")
                except BrokenProcessPool:
                    yield Measurement(error="FAILED: the process died")


def describe_superlinear_growth(large: Measurement, tenfold: Measurement) -> str:
    """Describe the costs that grew much faster than the data, or return an empty string.

    >>> large = Measurement(cpu_seconds=1, added_mb=100)
    >>> describe_superlinear_growth(large, Measurement(cpu_seconds=13, added_mb=1300))
    ''
    >>> describe_superlinear_growth(large, Measurement(cpu_seconds=100, added_mb=10_000))
    'CPU 1.00 to 100.00, memory 100.00 to 10,000.00'
    >>> describe_superlinear_growth(Measurement(cpu_seconds=0.001), Measurement(cpu_seconds=0.1))
    ''
    """
    if large.error or tenfold.error:
        return ""
    measures = (
        ("CPU", large.cpu_seconds, tenfold.cpu_seconds, _MIN_REPORTED_SECONDS),
        ("memory", large.added_mb, tenfold.added_mb, _MIN_REPORTED_MB),
    )
    return ", ".join(
        f"{resource} {before:,.2f} to {after:,.2f}"
        for resource, before, after, threshold in measures
        # Small allocations reuse memory and measure as zero, so `before` has a lower bound.
        if after > _MAX_GROWTH_RATIO * max(before, threshold / 10)
    )


def check_coverage() -> None:
    """Exit with an error unless ``CALLS`` and ``UNTIMED`` list exactly the public functions."""
    exports = {name: getattr(fm, name) for name in fm.__all__}
    functions = {
        name for name, value in exports.items() if callable(value) and not inspect.isclass(value)
    }
    if missing := functions - {*CALLS, *UNTIMED}:
        sys.exit(f"Add {sorted(missing)} to CALLS in benchmarks/scaling/calls.py.")
    if unknown := {*CALLS, *UNTIMED} - functions:
        sys.exit(f"benchmarks/scaling/calls.py lists {sorted(unknown)}, which are not public.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "functions",
        nargs="*",
        choices=CALLS,
        default=list(CALLS),
        metavar="FUNCTION",
        help="(default: all)",
    )
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--timeout", type=float, default=180, help="seconds allowed for a call")
    parser.add_argument(
        "--check", action="store_true", help="only check that every public function is listed"
    )


def main(args: argparse.Namespace) -> None:
    check_coverage()
    if args.check:
        return
    measurements: dict[str, dict[str, Measurement]] = {size: {} for size in args.sizes}
    gaps = []
    for size, by_name in measurements.items():
        print(f"\n{SIZES[size]}")
        results = _measure_calls(args.functions, size, args.timeout)
        for name, measurement in zip(args.functions, results, strict=True):
            by_name[name] = measurement
            print(f"{name:30}{measurement}", flush=True)
            if measurement.error.startswith("FAILED"):
                gaps.append(f"{name}, {size}: {measurement}")
        slowest = sorted(by_name.items(), key=lambda item: -item[1].cpu_seconds)[:_SLOWEST_COUNT]
        print("Slowest:", ", ".join(name for name, _ in slowest))
    if {"large", "tenfold"} <= measurements.keys():
        for name, large in measurements["large"].items():
            if growth := describe_superlinear_growth(large, measurements["tenfold"][name]):
                gaps.append(f"{name} grows faster than the data: {growth}")
    print("\nFailures and superlinear growth", *(gaps or ["None."]), sep="\n")

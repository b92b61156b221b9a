"""Print the rejection rate of each scenario of a significance test, as a Markdown table."""

import argparse
from importlib import import_module

import numpy as np

from benchmarks.common import add_area_argument, print_header, print_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_area_argument(parser, __path__, exclude=["scenario"])
    parser.add_argument("--runs", type=int, default=100, help="runs of each null")
    parser.add_argument("--power-runs", type=int, default=40, help="runs of each planted effect")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--match", default="", help="only scenarios whose name has this text")


def main(args: argparse.Namespace) -> None:
    print_header("Check", "Data", "Size", "Power", "Runs")
    for area in args.areas:
        for scenario in import_module(f"{__name__}.{area}").SCENARIOS:
            if args.match.lower() not in f"{scenario.check} {scenario.data}".lower():
                continue
            run_count = args.power_runs if scenario.has_effect else args.runs
            seeds = range(args.first_seed, args.first_seed + run_count)
            rejections = [scenario.run_trial(np.random.default_rng(seed)) for seed in seeds]
            rate = f"{np.mean(rejections):.0%}"
            size, power = ("", rate) if scenario.has_effect else (rate, "")
            print_row(scenario.check, scenario.data, size, power, run_count)

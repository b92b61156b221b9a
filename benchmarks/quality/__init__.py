"""Reproduce the accuracy figures in docs/methods. An area is a chapter."""

import argparse
from importlib import import_module

from benchmarks.common import add_area_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_area_argument(parser, __path__)
    parser.add_argument("--match", default="", help="only reports whose function has this text")


def main(args: argparse.Namespace) -> None:
    for area in args.areas:
        for print_report in import_module(f"{__name__}.{area}").REPORTS:
            if args.match.lower() in print_report.__name__:
                print(f"\n== {area}: {print_report.__name__} ==", flush=True)
                print_report()

"""Selection of areas and printing of tables, for the commands that have a module per area."""

import argparse
import pkgutil
from collections.abc import Collection, Iterable


def add_area_argument(
    parser: argparse.ArgumentParser, package_path: Iterable[str], exclude: Collection[str] = ()
) -> None:
    """Add ``areas``, whose choices and default are the public modules in ``package_path``."""
    names = [module.name for module in pkgutil.iter_modules(package_path)]
    areas = [name for name in names if not name.startswith("_") and name not in exclude]
    parser.add_argument(
        "areas",
        nargs="*",
        choices=areas,
        default=areas,
        metavar="AREA",
        help="any of %(choices)s (default: all)",
    )


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headings: str) -> None:
    print_row(*headings)
    print("|---" * len(headings) + "|")

"""The file readers against ``pandas.read_csv``, and the pivot that a user would write."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

import finml_core as fm
from benchmarks.speed import Comparison


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write dated rows as ``DataFrame.to_csv`` does, in a fraction of its time."""
    rows = pa.table(table.reset_index().astype({"date": "date32[pyarrow]"}))
    csv.write_csv(rows, path, csv.WriteOptions(quoting_style="none", quoting_header="none"))


def read_wide_with_pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, parse_dates=True)


def read_long_with_pandas(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, parse_dates=["date"])
    return rows.pivot(index="date", columns="ticker", values="close")


def iter_market_comparisons(path: Path) -> Iterator[Comparison]:
    for asset_count, decimals in ((20, 4), (500, 4), (500, 15), (3000, 4)):
        prices = fm.simulate_market(asset_count, 5000, ohlcv=False).frame.round(decimals)
        prices = prices.rename_axis(index="date", columns="ticker")
        long_table = pd.Series(prices.stack(), name="close").to_frame()
        for layout, table, peer, read_with_peer in (
            ("wide", prices, "`read_csv`", read_wide_with_pandas),
            ("long", long_table, "`read_csv` and `pivot`", read_long_with_pandas),
        ):
            write_csv(table, path)
            yield Comparison(
                f"`read_market`, {layout}, {asset_count:,} × 5,000, {decimals} decimals",
                peer,
                partial(fm.read_market, path),
                partial(read_with_peer, path),
            )


def iter_table_comparisons(path: Path) -> Iterator[Comparison]:
    tables = {
        "mostly text": fm.load_table("german_credit"),
        "numbers": fm.load_table("households"),
    }
    for content, table in tables.items():
        table.sample(100_000, replace=True, random_state=0).to_csv(path, index=False)
        yield Comparison(
            f"`read_table`, 100,000 × {table.shape[1]}, {content}",
            "`read_csv`",
            partial(fm.read_table, path),
            partial(pd.read_csv, path),
        )


def iter_comparisons() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as directory:
        yield from iter_market_comparisons(Path(directory, "prices.csv"))
        yield from iter_table_comparisons(Path(directory, "table.csv"))

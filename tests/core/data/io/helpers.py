"""Generators of data files, and assertions on how they are read."""

import io

import numpy as np
import pandas as pd

import finml_core as fm


def make_dates(row_count, freq="B", start="2021-01-04"):
    return pd.date_range(start, periods=row_count, freq=freq, name="Date")


def make_prices(row_count, start=100.0, seed=0, sigma=0.015, decimals=2):
    return (start * np.exp(np.random.default_rng(seed).normal(0, sigma, row_count).cumsum())).round(
        decimals
    )


def make_noise(row_count, mean=0.0, sigma=0.01, seed=0, decimals=4):
    return np.random.default_rng(seed).normal(mean, sigma, row_count).round(decimals)


def make_volume(row_count, seed=0):
    return np.random.default_rng(seed).integers(100_000, 900_000, row_count)


def make_bars(row_count, seed=0, start=100.0):
    rng, close = np.random.default_rng(seed + 99), make_prices(row_count, start, seed)
    opening = (np.r_[start, close[:-1]] * (1 + rng.normal(0, 0.003, row_count))).round(2)
    high = (np.fmax(opening, close) * (1 + rng.uniform(0, 0.01, row_count))).round(2)
    low = (np.fmin(opening, close) * (1 - rng.uniform(0, 0.01, row_count))).round(2)
    return opening, high, low, close


def make_file(content, name="data.csv", **csv_options):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, **csv_options)
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    stream.name = name
    return stream


def make_wide(columns, name="data.csv", freq="B", start="2021-01-04", **csv_options):
    frame = pd.DataFrame(columns)
    frame.insert(0, "Date", make_dates(len(frame), freq, start))
    return make_file(frame, name, **csv_options)


def make_long(assets, name="data.csv", key="Ticker", freq="B"):
    parts = [
        pd.DataFrame({"Date": make_dates(len(next(iter(c.values()))), freq), key: a, **c})
        for a, c in assets.items()
    ]
    return make_file(pd.concat(parts), name)


def make_workbook(sheets, name="book.xlsx"):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream) as writer:
        for sheet_name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=sheet_name, index=False)
    return make_file(stream.getvalue(), name)


def assert_market(
    source, kind=None, assets=None, values=None, first_date=None, may_ask=False, **options
):
    """Assert the reading of `source`. `values` is the expected first column of the frame."""
    try:
        reading = fm.read_data(source, **options)
    except fm.AmbiguousError:
        if may_ask:
            return None
        raise
    assert reading.shape == "market", f"shape={reading.shape} notes={reading.notes}"
    market = reading.data
    summary = f"{market!r} {reading.notes}"
    assert kind is None or market.kind == kind, summary
    if assets is not None:
        assert (
            (len(market.assets) == assets)
            if isinstance(assets, int)
            else (set(market.assets) == set(assets))
        ), summary
    if values is not None:
        actual = market.frame.iloc[:, 0].dropna().to_numpy()
        assert len(actual) == len(values) and np.allclose(actual, values), summary
    assert first_date is None or str(market.dates[0]).startswith(first_date), summary
    return reading


def assert_table(source, row_count=None, columns=None, **options):
    reading = fm.read_data(source, **options)
    assert reading.shape == "table", f"{reading.data!r} notes={reading.notes}"
    summary = f"{list(reading.data)} {reading.dropped}"
    assert row_count is None or len(reading.data) == row_count, summary
    assert columns is None or list(reading.data) == columns, summary
    return reading.data

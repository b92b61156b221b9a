"""Generators of tables whose rows are not independent. Columns are unrelated unless stated."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

COLUMNS = list("abcd")


def simulate_autoregression(
    rng: np.random.Generator, shape: tuple[int, ...], persistence: float
) -> np.ndarray:
    """Simulate Gaussian AR(1) series of unit variance along the first axis."""
    shocks = rng.standard_normal(shape)
    shocks[1:] *= np.sqrt(1 - persistence**2)
    return lfilter([1], [1, -persistence], shocks, axis=0)


def make_panel(
    rng: np.random.Generator,
    firm_count: int = 50,
    date_count: int = 40,
    *,
    persistence: float = 0.98,
    date_persistence: float | None = None,
) -> pd.DataFrame:
    """Make a firm × quarter panel. ``date_persistence`` adds a common effect to each column."""
    values = simulate_autoregression(rng, (date_count, firm_count, 4), persistence)
    if date_persistence is not None:
        values += simulate_autoregression(rng, (date_count, 1, 4), date_persistence)
    return pd.DataFrame(values.reshape(-1, 4), columns=COLUMNS).assign(
        date=pd.date_range("1950-03-31", periods=date_count, freq="QE").repeat(firm_count),
        firm=[f"F{index}" for index in range(firm_count)] * date_count,
    )


def make_customers(rng: np.random.Generator, *, has_id: bool = True) -> pd.DataFrame:
    """Make 150 customers with 1 to about 25 rows each. Only column d varies within a customer."""
    owners = rng.permutation(np.arange(150).repeat(rng.geometric(0.2, 150)))
    table = pd.DataFrame(rng.standard_normal((150, 4))[owners], columns=COLUMNS)
    table["d"] = rng.standard_normal(len(owners))
    return table.assign(Kunde=owners + 1000) if has_id else table


def make_independent_rows(rng: np.random.Generator, row_count: int = 300) -> pd.DataFrame:
    return pd.DataFrame(rng.standard_normal((row_count, 4)), columns=COLUMNS)


def make_duplicates(rng: np.random.Generator) -> pd.DataFrame:
    """Make three copies of 150 rows, with a row identifier."""
    return pd.concat([make_independent_rows(rng, 150)] * 3).assign(row=np.arange(450))


def make_series(rng: np.random.Generator, persistence: float = 0.9) -> pd.DataFrame:
    values = simulate_autoregression(rng, (400, 4), persistence)
    return pd.DataFrame(values, pd.date_range("1980-01-31", periods=400, freq="ME"), COLUMNS)

"""Features of quotes and trades, each declared once. A value uses nothing after its bar's end."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.orderbook.book import Bars, OrderBook, require_book
from finml_core.formatting import format_count
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter


def compute_relative_spread(bid: pd.Series, ask: pd.Series) -> pd.Series:
    """The bid–ask spread, as a fraction of the mid-price."""
    return 2 * (ask - bid) / (ask + bid)


def compute_imbalance(
    bid_sizes: pd.DataFrame, ask_sizes: pd.DataFrame, levels: int = 1
) -> pd.Series:
    """Bid size minus ask size, divided by their sum, over the best ``levels`` levels."""
    depth = min(bid_sizes.shape[1], ask_sizes.shape[1])
    if not 1 <= levels <= depth:
        raise InputError(f"levels is {levels}, and the book has {format_count(depth, 'level')}.")
    bid, ask = (sizes.iloc[:, :levels].sum(axis=1, min_count=1) for sizes in (bid_sizes, ask_sizes))
    return (bid - ask) / (bid + ask)


def compute_kyle_lambda(mid_change: pd.Series, flow: pd.Series, window: int = 100) -> pd.Series:
    """The slope of ``mid_change`` on the signed volume ``flow``, over the last ``window`` bars.

    It is in price per unit traded. NaN if over half of the window is missing, or ``flow`` is
    constant.
    """
    is_paired = (mid_change.notna() & flow.notna()).to_numpy()
    x, y = (np.where(is_paired, values, 0.0) for values in (flow, mid_change))
    # Each window is summed separately: a running sum would retain a block trade's rounding error.
    n, sum_x, sum_y, sum_xx, sum_xy = (
        np.convolve(values, np.ones(window))[: len(x)] for values in (is_paired, x, y, x * x, x * y)
    )
    denominator = n * sum_xx - sum_x**2
    is_valid = (
        (np.arange(len(x)) >= window - 1) & (2 * n >= window) & (denominator > 1e-10 * n * sum_xx)
    )
    return pd.Series(
        (n * sum_xy - sum_x * sum_y) / np.where(is_valid, denominator, np.nan), mid_change.index
    )


@dataclass(frozen=True, kw_only=True)
class BookFeature(MethodSpec):
    inputs: tuple[str, ...]  # the fields of ``Bars`` that the function takes, in order
    requirement: str  # the data that it needs, for error messages
    unit: str

    def supports_bars(self, bars: Bars) -> bool:
        return all(getattr(bars, name) is not None for name in self.inputs)

    def compute_series(self, bars: Bars, **options: int) -> pd.Series:
        """Compute the feature on ``bars``, ignoring ``options`` that it does not declare."""
        if not self.supports_bars(bars):
            raise InputError(f"{self.label} needs {self.requirement}, and this book has none.")
        settings = {param.key: options.get(param.key) for param in self.params}
        return self(*(getattr(bars, name) for name in self.inputs), **settings).rename(self.key)


LEVELS = NumberParameter(
    "levels", "Levels", 1, 1, 200, help="How deep the imbalance counts the book."
)
WINDOW = NumberParameter("window", "Lambda's window", 100, 10, 1000, 10, "In bars.")

BOOK_FEATURES = MethodRegistry(
    "feature",
    "Feature",
    BookFeature(
        "relative_spread",
        "Relative spread",
        compute_relative_spread,
        "What buying and selling again at once would cost, as a share of the mid-price.",
        inputs=("bid", "ask"),
        requirement="quotes",
        unit="share of the mid-price",
    ),
    BookFeature(
        "imbalance",
        "Order-book imbalance",
        compute_imbalance,
        "From −1, when all the waiting size is for sale, to 1, when all of it is bid.",
        (LEVELS,),
        inputs=("bid_sizes", "ask_sizes"),
        requirement="bid and ask sizes",
        unit="bid less ask size, over both",
    ),
    BookFeature(
        "kyle_lambda",
        "Kyle's lambda",
        compute_kyle_lambda,
        "How far the mid-price moves for each unit of net buying. A thin market has a high one.",
        (WINDOW,),
        inputs=("mid_change", "flow"),
        requirement="trades",
        unit="price per unit bought",
    ),
)


def book_features(
    book: OrderBook,
    *,
    names: Iterable[str] | None = None,
    bar: float = 10,
    levels: int = 1,
    window: int = 100,
) -> pd.DataFrame:
    """Compute the mid-price and order-book features on bars.

    Parameters
    ----------
    book
        The result of ``read_book`` or ``simulate_book``.
    names
        Any of "relative_spread", "imbalance" and "kyle_lambda". None is all that the book supports.
    bar
        Bar length, in seconds.
    levels
        Number of price levels in the imbalance.
    window
        Number of bars in the rolling estimate of Kyle's lambda.

    Returns
    -------
    pandas.DataFrame
        Bars × (``mid`` and ``names``), indexed by each bar's end and using no later event. The
        spread is a fraction of the mid-price, the imbalance is from −1 to 1, and lambda is in price
        per unit traded.
    """
    bars = require_book(book, "Measuring quotes and trades").bars(bar)
    if names is None:
        names = [key for key, row in BOOK_FEATURES.items() if row.supports_bars(bars)]
    values = [
        BOOK_FEATURES.get_method(name).compute_series(bars, levels=levels, window=window)
        for name in names
    ]
    return pd.concat([bars.mid, *values], axis=1)

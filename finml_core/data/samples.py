"""The bundled data sets. ``data_samples/README.md`` gives each one's origin and terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from finml_core.data.baskets import Baskets
from finml_core.data.market import Market
from finml_core.data.simulate import simulate_market
from finml_core.errors import InputError
from finml_core.formatting import format_list


@dataclass(frozen=True)
class Sample:
    """One bundled data set."""

    key: str
    label: str
    kind: str  # a Market's kind, "table" or "baskets"
    caveat: str
    sectors: Mapping[str, str] = field(default_factory=dict)  # sector → its assets
    benchmark: str | None = None
    opens_on: str | None = None  # first date that the dashboard shows
    target: str | None = None  # the column that models predict

    @property
    def shape(self) -> str:
        return self.kind if self.kind in {"table", "baskets"} else "market"


_RETAIL_CAVEAT = "Its publisher calls this data simulated; the original source (84.51°) does not."
SAMPLES = {
    sample.key: sample
    for sample in (
        Sample(
            "us_stocks",
            "20 US stocks",
            "prices",
            "Survivors only, so past growth flatters. RRC's prices are poor before 2001.",
            sectors={
                "Technology": "AAPL AMD MSFT",
                "Health care": "JNJ LLY MRK PFE UNH",
                "Staples": "KO PEP PG WMT",
                "Energy": "CVX RRC XOM",
                "Financials": "BAC JPM",
                "Discretionary": "BBY HD",
                "Industrials": "GE",
            },
            benchmark="S&P 500",
            opens_on="2005-01-01",
        ),
        Sample(
            "etfs",
            "23 country, sector and bond funds",
            "prices",
            "Not adjusted for dividends, so growth is understated, most of all for bonds.",
            sectors={
                "Bonds": "TIP IEF LQD TLT BND CSJ",
                "US equity": "XLB XLE XLF XLK XLU SPY DIA",
                "Europe": "EWG EWQ EWU VGK EFA",
                "Asia-Pacific and emerging": "EEM EWJ EPP FXI VPL",
            },
            benchmark="SPY",
        ),
        Sample(
            "tech_ohlcv",
            "6 technology stocks, daily bars",
            "prices",
            "Survivors only: six winners, chosen after the fact.",
        ),
        Sample(
            "nasdaq_ohlcv", "NASDAQ Composite, daily bars", "prices", "A price index: no dividends."
        ),
        Sample(
            "treasury_yields",
            "US Treasury yields",
            "levels",
            "Yields as decimals. The 1-month, 20-year and 30-year tenors have long gaps.",
        ),
        Sample(
            "industries",
            "US industries and styles, monthly",
            "returns",
            "The factors are long–short or excess returns, and RF is the bill rate: none is held.",
            sectors={
                "Factors": "MktRF SMB HML Mom RF",
                "Industries": "NoDur Durbl Manuf Enrgy Chems BusEq "
                "Telcm Utils Shops Hlth Money Other",
                "Size and value": "S1V1 S1V3 S1V5 S3V1 S3V3 S3V5 S5V1 S5V3 S5V5",
                "Size and momentum": "S1M1 S1M3 S1M5 S3M1 S3M3 S3M5 S5M1 S5M3 S5M5",
            },
        ),
        Sample(
            "us_macro",
            "US economy, quarterly",
            "levels",
            "Revised figures in mixed units, not what was known at the time.",
        ),
        Sample(
            "simulated",
            "200 simulated stocks",
            "prices",
            "Simulated: 8 sectors, fat tails, planted shocks, and no predictable returns.",
        ),
        Sample(
            "credit_default",
            "Credit card default (simulated)",
            "table",
            "Simulated by the authors of An Introduction to Statistical Learning.",
            target="default",
        ),
        Sample(
            "german_credit",
            "German credit",
            "table",
            "Bad loans are 30% of the rows, far more than in a real loan book.",
            target="creditability",
        ),
        Sample("households", "Household spending", "table", _RETAIL_CAVEAT),
        Sample("grocery_baskets", "Grocery baskets", "baskets", _RETAIL_CAVEAT),
    )
}
_LOADERS = {"market": "load_sample", "table": "load_table", "baskets": "load_baskets"}


def load_sample(name: str = "us_stocks") -> Market:
    """Load a bundled market, with its whole history.

    Parameters
    ----------
    name
        "us_stocks", "etfs", "tech_ohlcv", "nasdaq_ohlcv", "treasury_yields", "industries",
        "us_macro" or "simulated".

    Returns
    -------
    Market
        With the sample's sectors, benchmark and fields, if it has any. ``notes`` holds its caveat.

    Examples
    --------
    >>> load_sample("us_stocks")
    <Market: 20 assets, daily prices, 1990-01-02 to 2022-12-28>
    """
    sample = _get_sample(name, "market")
    if name == "simulated":
        return simulate_market(200, n_sectors=8, drift=0.07, late_listings=0.1, shock_rate=0.001)
    frame = _read_sample_file(name)
    fields = {}
    if frame.columns.nlevels == 2:
        fields = {name: pd.DataFrame(frame[name]) for name in frame.columns.unique(0)}
        frame = fields.pop("close")
    sectors = {asset: sector for sector, names in sample.sectors.items() for asset in names.split()}
    benchmark = frame[sample.benchmark] if sample.benchmark else None
    return Market(
        frame[[asset for asset in frame if asset in sectors]] if sectors else frame,
        sample.kind,
        fields,
        sectors or None,
        benchmark,
        notes=[sample.caveat],
    )


def load_table(name: str = "credit_default") -> pd.DataFrame:
    """Load a bundled table.

    Parameters
    ----------
    name
        "credit_default", "german_credit", "households", or the name of a bundled market.

    Returns
    -------
    pandas.DataFrame
        One row per observation; dates × assets for a market.
    """
    if name in SAMPLES and SAMPLES[name].shape == "market":
        return load_sample(name).frame
    return _read_sample_file(_get_sample(name, "table").key)


def load_baskets(name: str = "grocery_baskets") -> Baskets:
    """Load bundled transactions.

    Parameters
    ----------
    name
        "grocery_baskets".

    Returns
    -------
    Baskets
        One basket per purchase.
    """
    pairs = _read_sample_file(_get_sample(name, "baskets").key)
    return Baskets.from_pairs(pairs["basket"], pairs["item"])


SAMPLE_LOADERS: dict[str, Callable[[str], Market | pd.DataFrame | Baskets]] = {
    "market": load_sample,
    "table": load_table,
    "baskets": load_baskets,
}
"""The function that loads a sample, by its ``shape``."""


def _get_sample(name: str, shape: str) -> Sample:
    sample = SAMPLES.get(name)
    if sample is None:
        valid_keys = [key for key, candidate in SAMPLES.items() if candidate.shape == shape]
        raise InputError(
            f"There is no sample {name!r}. Try {format_list(valid_keys, max_count=20)}."
        )
    if sample.shape != shape:
        raise InputError(f"Load {name!r} with {_LOADERS[sample.shape]}, not {_LOADERS[shape]}.")
    return sample


def _read_sample_file(name: str) -> pd.DataFrame:
    package = Path(__file__).parents[1]
    installed = package / "_samples"
    directory = installed if installed.is_dir() else package.parent / "data_samples"
    return pd.read_parquet(directory / f"{name}.parquet")

"""Predefined ticker lists, their sector labels, and a parser for typed tickers.

The labels are a fixed table, because a sector takes three requests to Yahoo per ticker.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from finml_core.errors import InputError
from finml_core.formatting import format_list

_STOCKS = {
    "Communication": "GOOGL META NFLX DIS TMUS VZ T CMCSA TTWO OMC",
    "Discretionary": "AMZN TSLA HD MCD BKNG TJX LOW SBUX NKE MAR",
    "Energy": "XOM CVX COP WMB EOG SLB KMI MPC PSX VLO",
    "Financials": "BRK-B JPM V MA BAC WFC GS MS AXP TRV",
    "Health care": "LLY JNJ ABBV UNH MRK ABT TMO AMGN PFE GILD",
    "Industrials": "GE CAT RTX BA HON UNP DE LMT UPS MMM",
    "Materials": "LIN SHW NEM ECL FCX APD NUE VMC MLM PPG",
    "Real estate": "WELL PLD AMT EQIX SPG DLR O PSA CCI VTR",
    "Staples": "WMT COST PG KO PEP PM MO MDLZ CL KR",
    "Technology": "NVDA AAPL MSFT AVGO ORCL AMD CSCO IBM CRM INTC",
    "Utilities": "NEE SO DUK AEP SRE EXC XEL ED PEG WEC",
}
_SECTOR_FUNDS = {
    "Communication": "XLC",
    "Discretionary": "XLY",
    "Energy": "XLE",
    "Financials": "XLF",
    "Health care": "XLV",
    "Industrials": "XLI",
    "Materials": "XLB",
    "Real estate": "XLRE",
    "Staples": "XLP",
    "Technology": "XLK",
    "Utilities": "XLU",
}
# All trade in New York, in dollars, so that their closes are simultaneous.
_ASSET_CLASSES = {
    "US equity": "SPY QQQ IWM",
    "Europe": "VGK EWU EWG",
    "Asia-Pacific and emerging": "EWJ EEM FXI",
    "Bonds": "SHY IEF TLT TIP LQD HYG EMB",
    "Real estate": "VNQ",
    "Commodities": "GLD SLV USO DBC",
    "Currencies": "UUP FXE FXY",
}
_DOW = (
    "AAPL AMGN AMZN AXP BA CAT CRM CSCO CVX DIS GOOGL GS HD HON IBM "
    "JNJ JPM KO MCD MMM MRK MSFT NKE NVDA PG SHW TRV UNH V WMT"
)
_SYMBOL = re.compile(r"\^?[A-Z0-9][A-Z0-9.&=_-]{0,24}")
# No exchange has the suffix .A, .B or .C, whereas .L, .T, .V and .F are exchanges.
_SHARE_CLASS = re.compile(r"(?<=[A-Z])[./]([ABC])(?=$|\.)")


@dataclass(frozen=True)
class TickerList:
    key: str
    label: str
    symbols: tuple[str, ...]
    caveat: str


def _map_symbols_to_labels(groups: Mapping[str, str]) -> dict[str, str]:
    return {symbol: label for label, symbols in groups.items() for symbol in symbols.split()}


SECTORS = (
    _map_symbols_to_labels(_STOCKS)
    | _map_symbols_to_labels(_SECTOR_FUNDS)
    | _map_symbols_to_labels(_ASSET_CLASSES)
)
TICKER_LISTS = {
    ticker_list.key: ticker_list
    for ticker_list in (
        TickerList(
            "dow30",
            "Dow 30",
            tuple(_DOW.split()),
            "The Dow's members as of 29 June 2026. They are survivors, so past growth flatters.",
        ),
        TickerList(
            "large_stocks",
            "110 large US stocks",
            tuple(_map_symbols_to_labels(_STOCKS)),
            "Ten of today's large stocks a sector. They are survivors, so past growth flatters.",
        ),
        TickerList(
            "sector_funds",
            "11 US sector funds",
            tuple(_map_symbols_to_labels(_SECTOR_FUNDS)),
            "XLRE starts in 2015 and XLC in 2018, each with stocks taken from the other funds.",
        ),
        TickerList(
            "cross_asset",
            "24 cross-asset funds",
            tuple(_map_symbols_to_labels(_ASSET_CLASSES)),
            "USO, DBC and UUP hold futures, so their returns differ from those of spot prices.",
        ),
    )
}


def parse_tickers(tickers: str | Iterable[str]) -> list[str]:
    """Return unique tickers in Yahoo's spelling, in order. Expand keys of ``TICKER_LISTS``."""
    if not isinstance(tickers, Iterable):
        raise InputError(f"tickers is {tickers!r}. Give a list, or text such as 'AAPL, MSFT'.")
    text = tickers if isinstance(tickers, str) else " ".join(map(str, tickers))
    symbols: list[str] = []
    for word in re.findall(r"""[^\s,;|$'"‘’“”()\[\]\ufeff\u200b]+""", text):
        if ticker_list := TICKER_LISTS.get(word.lower()):
            symbols += ticker_list.symbols
        elif word := word.rstrip("."):
            symbols.append(_SHARE_CLASS.sub(r"-\1", word.upper()))
    if not symbols:
        raise InputError(
            "No tickers were given. Type some, such as AAPL, MSFT, or name a ready list: "
            f"{format_list(TICKER_LISTS)}."
        )
    return list(dict.fromkeys(symbols))


def is_symbol(word: str) -> bool:
    """Return whether ``word`` is a well-formed ticker, and therefore safe to put in a URL."""
    return bool(_SYMBOL.fullmatch(word))

"""Convert between a market and a dated table."""

import pandas as pd

from finml_core.data.io.grid import File
from finml_core.data.market import Market
from finml_core.data.readers.reading import read_market
from finml_core.data.steps.lineage import get_lineage
from finml_core.data.table_index import flatten_index
from finml_core.errors import InputError
from finml_core.formatting import format_list


def market_to_table(market: Market) -> pd.DataFrame:
    """Convert a market to a table that ``transform_table`` and ``table_task`` accept.

    Parameters
    ----------
    market
        Its fields, sectors and benchmark are left out.

    Returns
    -------
    pandas.DataFrame
        A row per date: the column "date", then each asset's prices, returns or levels.
    """
    name = "date (index)" if "date" in market.assets else "date"
    return market.frame.rename_axis(index=name, columns=None).reset_index()


def table_to_market(
    table: pd.DataFrame, *, kind: str | None = None, source: Market | None = None
) -> Market:
    """Convert a dated table to a market, as ``read_market`` would read it from a file.

    Parameters
    ----------
    table
        A column per asset, or a row per asset and date.
    kind
        "prices", "returns" or "levels". None infers it from the values.
    source
        The market that the table was made from. The result keeps its benchmark, and the sectors and
        characteristics of its assets. It keeps their fields wherever the value is unchanged, and
        the kind if no column is new.

    Returns
    -------
    Market
        Without the columns made by a lead, because their values were not known on their dates.
    """
    table = flatten_index(table)
    outcomes = [name for name in get_lineage(table).outcomes if name in table]
    table = table.drop(columns=outcomes)
    table = table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], "str"))
    if source is not None and table.select_dtypes("number").columns.isin(source.assets).all():
        kind = kind or source.kind
    try:
        market = read_market(File("The table", table.to_parquet(index=False)), kind=kind)
    except InputError as error:
        raise InputError(f"The table cannot be used as a market. {error}") from error
    if source is not None:
        market = _restore_attributes(market, source)
    if not outcomes:
        return market
    note = f"Left out {format_list(outcomes)}: not known on the row's date."
    return market.replace(notes=(*market.notes, note))


def _restore_attributes(market: Market, source: Market) -> Market:
    """Add to ``market`` what ``market_to_table`` left out of ``source``."""
    if not market.assets.isin(source.assets).any():
        return market
    is_unchanged = market.frame == source.frame.reindex_like(market.frame)
    fields = {
        name: field.reindex_like(market.frame).where(is_unchanged)
        for name, field in source.fields.items()
    }
    has_benchmark = source.benchmark is not None and market.kind == source.kind
    return market.replace(
        fields=fields | dict(market.fields),
        sectors=source.sectors if market.sectors is None else market.sectors,
        benchmark=source.benchmark if has_benchmark else market.benchmark,
        characteristics=market.characteristics or source.characteristics,
    )

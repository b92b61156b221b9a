"""A result table as a grid, with the declared headings and number formats."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from finml_app.columns import NO_COLUMNS, OTHER_COLUMNS, Column, Columns, get_column, label_values
from finml_app.formatting import MIN_P_VALUE

_MAX_SAMPLED_CELLS = 500
_MEASURED_ROWS = 10  # the grid sizes a column by its first rows
_PIXELS_PER_CHARACTER, _MAX_INDEX_PIXELS = 7, 320


def render_table(
    table: pd.DataFrame,
    columns: Columns = NO_COLUMNS,
    *,
    max_rows: int | None = None,
    column_config: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Render ``table``, and return the result of ``st.dataframe``, which takes ``options``.

    A caption says so if ``max_rows`` shortens the table. ``column_config`` overrides the
    declarations, for columns of bars or sparklines.
    """
    shown, config = label_values(table.iloc[:max_rows], columns), dict(column_config or {})
    for index, (key, values) in enumerate(list(shown.items())):
        if str(key) in config:
            continue
        column = get_column(columns, key)
        if _has_only_dates(values):
            config[str(key)] = st.column_config.DateColumn(column.label, help=column.help or None)
        elif key in columns or OTHER_COLUMNS in columns:
            cells, config[str(key)] = _configure_column(column, values)
            if cells is not values:
                shown.isetitem(index, cells.array)
    if _has_only_dates(shown.index):
        config.setdefault("_index", st.column_config.DateColumn())
    elif width := _measure_index(shown.index):
        config.setdefault("_index", st.column_config.Column(width=width))
    if any(name in columns for name in shown.index.names):
        shown.index = shown.index.set_names(
            [get_column(columns, name, is_index=True).label for name in shown.index.names]
        )
    event = st.dataframe(shown, column_config=config, **{"placeholder": "", **options})
    if len(shown) < len(table):
        st.caption(f"The first {len(shown):,} of {len(table):,} rows. Downloads has them all.")
    return event


def _measure_index(index: pd.Index) -> int | None:
    """Return the pixels that text labels need, if the grid's own measurement would cut one off."""
    if index.inferred_type != "string" or len(index) <= _MEASURED_ROWS:
        return None
    lengths = index[:_MAX_SAMPLED_CELLS].astype(str).str.len()
    if lengths.max() <= max(lengths[:_MEASURED_ROWS].max(), len(str(index.name))):
        return None
    return min(_PIXELS_PER_CHARACTER * int(lengths.max() + 3), _MAX_INDEX_PIXELS)


def _has_only_dates(values: pd.Series | pd.Index) -> bool:
    """Whether ``values`` are timestamps that are all at midnight."""
    if values.dtype.kind != "M":
        return False
    return bool(pd.DatetimeIndex(values).dropna().is_normalized)


def _configure_column(column: Column, values: pd.Series) -> tuple[pd.Series, Any]:
    """Return the cells to send for ``values``, and their ``column_config``."""
    label, help_text = column.label, column.help or None
    if not (values.dtype.kind == "f" or (values.dtype.kind in "iu" and column.format != "auto")):
        return values, st.column_config.Column(label, help=help_text)
    if column.format == "p_value" and (values < MIN_P_VALUE).any():
        # No printf format gives "< 0.001". The grid sorts that text before any number.
        texts = pd.Series(column.format_cells(values))
        return texts, st.column_config.TextColumn(label, help=help_text, alignment="right")
    step = max(1, len(values) // _MAX_SAMPLED_CELLS)
    decimals = column.choose_decimals(values.iloc[::step].tolist())
    if decimals is None:
        return values, st.column_config.NumberColumn(label, help=help_text, format="%.3g")
    number_format = f"%,.{decimals}f"
    if column.format == "percent":  # Streamlit's own "percent" format truncates
        values, number_format = 100 * values, f"{number_format}%%"
    if (is_negative_zero := values.between(-0.5 * 10**-decimals, 0, "neither")).any():
        values = values.mask(is_negative_zero, 0)
    return values, st.column_config.NumberColumn(label, help=help_text, format=number_format)

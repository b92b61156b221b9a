"""The declaration of a result column, which grids, reports and downloads all read."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
import pandas as pd

from finml_app.formatting import (
    MIN_P_VALUE,
    format_fixed,
    format_label,
    format_number,
    format_percent,
)

_DEFAULT_DECIMALS = {"percent": 1, "fixed": 2, "integer": 0, "p_value": 3}
_MAX_DECIMALS = 6


@dataclass(frozen=True)
class Column:
    """A column's heading, unit and number format. Cells that are not numbers ignore the format.

    Attributes
    ----------
    heading
        The textbook term, without the unit.
    format
        "percent" shows 0.31157 as 31.2%. "auto" shows three significant digits of the column's
        median, and "significant" three of each cell. "p_value" shows three decimals.
    decimals
        Overrides the format's default: 1 for "percent", and 2 for "fixed".
    unit
        Follows the heading in parentheses, such as "days" or "basis points".
    help
        A Markdown sentence that the grid shows over the heading.
    value_labels
        What to show for cells that are keys, such as "hrp". CSV keeps the keys.
    """

    heading: str
    format: Literal["auto", "percent", "fixed", "integer", "significant", "p_value"] = "auto"
    decimals: int | None = None
    unit: str = ""
    help: str = ""
    value_labels: Mapping[Any, str] = field(default_factory=dict, hash=False)

    @property
    def label(self) -> str:
        return f"{self.heading} ({self.unit})" if self.unit else self.heading

    def choose_decimals(self, cells: Iterable[Any]) -> int | None:
        """Return the decimals with which to show ``cells``, or None for significant digits."""
        if self.decimals is not None:
            return self.decimals
        if self.format != "auto":
            return _DEFAULT_DECIMALS.get(self.format)
        magnitudes = [abs(cell) for cell in cells if _is_number(cell) and math.isfinite(cell)]
        if all(float(value).is_integer() for value in magnitudes):
            return 0
        typical = median([value for value in magnitudes if value > 1e-12] or [1])
        decimals = max(2 - math.floor(math.log10(typical)), 1)
        return decimals if decimals <= _MAX_DECIMALS else None

    def format_cells(self, values: Iterable[Any]) -> list[str]:
        """Format ``values`` as plain text, with one number of decimals for all."""
        cells = [to_scalar(value) for value in values]
        decimals = self.choose_decimals(cells)
        return [self._format_cell(cell, decimals) for cell in cells]

    def _format_cell(self, cell: Any, decimals: int | None) -> str:
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        # An integer with no declared format may be a year or an identifier.
        if not _is_number(cell) or (isinstance(cell, int) and self.format == "auto"):
            return " ".join(format_label(cell).split())
        if math.isinf(cell):
            return "∞" if cell > 0 else "−∞"
        if self.format == "p_value" and cell < MIN_P_VALUE:
            return f"< {MIN_P_VALUE}"
        if decimals is not None and self.format == "percent":
            return format_percent(cell, decimals)
        if decimals is None or (
            self.format == "auto" and (abs(cell) >= 1e12 or 0 < abs(cell) < 10**-decimals)
        ):
            return format_number(cell, 2 if abs(cell) < 1 and self.format == "auto" else 3)
        return format_fixed(cell, decimals)


type Columns = Mapping[Any, Column]
"""Declarations by column key or index name. Other columns, such as a user's, keep their names."""

NO_COLUMNS: Columns = MappingProxyType({})
OTHER_COLUMNS = ...
"""The key whose format applies to every undeclared column, such as the assets of a matrix."""


def get_column(columns: Columns, key: Hashable, *, is_index: bool = False) -> Column:
    """Return the declaration of the column or index level ``key``."""
    if key in columns:
        return columns[key]
    if isinstance(key, tuple):
        parts = [get_column(columns, part) for part in key]
        declared = next((columns[part] for part in key if part in columns), parts[-1])
        return replace(declared, heading=" ".join(filter(None, (part.heading for part in parts))))
    default = Column("") if is_index else columns.get(OTHER_COLUMNS, Column(""))
    return replace(default, heading=format_label(key))


def label_values(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Return ``table`` with the ``value_labels`` of its columns and index levels applied."""
    table = table.copy(deep=False)
    for key, column in columns.items():
        if column.value_labels and key in table.index.names:
            table = table.rename(index=dict(column.value_labels), level=key)
        elif column.value_labels and key in table.columns:
            table[key] = table[key].astype(object).replace(dict(column.value_labels))
    return table


def flatten_table(table: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, list[Column]]:
    """Return ``table`` with string keys and its index as columns, and each column's declaration.

    An unnamed range index holds only positions, and is dropped.
    """
    flat = table.set_axis([format_label(key) for key in table.columns], axis=1)
    declarations = [get_column(columns, key) for key in table.columns]
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        return flat, declarations
    names = table.index.names
    return (
        flat.reset_index(names=[format_label(name) for name in names], allow_duplicates=True),
        [*(get_column(columns, name, is_index=True) for name in names), *declarations],
    )


def to_scalar(value: Any) -> Any:
    """Convert a cell to a Python scalar: None if missing, and a string if it is a sequence."""
    if isinstance(value, tuple | list | frozenset | np.ndarray):
        return " & ".join(map(str, value))
    if pd.isna(value):
        return None
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)

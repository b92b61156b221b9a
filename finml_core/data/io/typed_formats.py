"""Open the formats that store column names and types: Parquet, Feather and Stata."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.grid import File, Grid, get_stem
from finml_core.data.limits import get_limits
from finml_core.errors import InputError

# Arrow IPC puts a buffer's uncompressed size, as 8 bytes, before its LZ4 or Zstandard frame.
_COMPRESSED_FRAME = re.compile(rb"\x00\x00(?:\x04\x22\x4d\x18|\x28\xb5\x2f\xfd)")


def open_parquet(file: File) -> Grid:
    from pyarrow import parquet

    with _report_damage(file, "Parquet"):
        metadata = parquet.read_metadata(pa.BufferReader(file.data))
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        get_limits().check_bytes(sum(group.total_byte_size for group in groups), file.name)
        leaves = [metadata.schema.column(j) for j in range(metadata.num_columns)]
        decoded_size = 0
        for j, leaf in enumerate(leaves):
            value_count = metadata.num_rows
            if leaf.max_repetition_level:
                value_count = sum(group.column(j).num_values for group in groups)
            decoded_size += value_count * max(leaf.length or 0, 8)
        get_limits().check_bytes(decoded_size, file.name)
        # Text stays dictionary-encoded until its decoded size has been checked.
        paths = [leaf.path for leaf in leaves]
        reader = parquet.ParquetFile(pa.BufferReader(file.data), read_dictionary=paths)
        return _make_grid(file, reader.read())


def open_feather(file: File) -> Grid:
    frames = _COMPRESSED_FRAME.finditer(file.data)
    sizes = (int.from_bytes(file.data[m.start() - 6 : m.start()], "little") for m in frames)
    get_limits().check_bytes(sum(sizes), file.name)
    with _report_damage(file, "Feather"):
        table = pa.ipc.open_file(pa.BufferReader(file.data)).read_all()
        get_limits().check_bytes(8 * table.num_rows * table.num_columns, file.name)
        return _make_grid(file, table)


def open_stata(file: File) -> Grid:
    with _report_damage(file, "Stata"):
        frame = pd.read_stata(io.BytesIO(file.data), order_categoricals=False)
        # Value labels may cover only some of a column's numbers.
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.rename_categories(str)
        return _make_grid(file, pa.Table.from_pandas(frame, preserve_index=False))


@contextmanager
def _report_damage(file: File, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception:  # These parsers raise a different type for nearly every kind of damage.
        raise InputError(f"{file.name} is a damaged {format_name} file. Save it again.") from None


def _make_grid(file: File, table: pa.Table) -> Grid:
    table.validate(full=True)
    chunks = (chunk for column in table.columns for chunk in column.chunks)
    get_limits().check_bytes(sum(map(_measure_decoded_size, chunks)), file.name)
    # pandas stores its index last, and a date belongs first.
    index_names = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    table = table.select(sorted(range(len(names)), key=lambda j: names[j] not in index_names))
    return Grid(file.name, get_stem(file), table=table)


def _measure_decoded_size(array: pa.Array) -> int:
    """Return the bytes that ``array`` takes once its dictionaries are expanded."""
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        lengths = pc.binary_length(array.dictionary).cast(pa.int64())
        return pc.sum(lengths.take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_measure_decoded_size, array.flatten()))
    if pa.types.is_nested(array.type) and hasattr(array, "values"):
        return _measure_decoded_size(array.values)
    return array.nbytes

"""Open delimited text, a spreadsheet, a Parquet file or a DataFrame as named columns."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from catfit.errors import InputError
from catfit.storage.tables.cells import Cells, to_label
from catfit.storage.tables.delimited import open_delimited_text
from catfit.storage.tables.layout import normalize_column_name
from catfit.storage.tables.source import (
    MAX_BYTES,
    MAX_SPREADSHEET_BYTES,
    TableFormat,
    TableSource,
    translate_read_errors,
    validate_row_count,
)
from catfit.storage.tables.spreadsheets import open_spreadsheet

PARQUET_SUFFIXES = (".parquet", ".pq")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(
    table: Any, table_format: TableFormat, expected_names: Collection[str] = ()
) -> TableSource:
    """Open a table without reading its rows, where the format allows that.

    Args:
        table: A `Path`, whose suffix selects the reader, a DataFrame or an Arrow table.
        table_format: The user's settings for the file.
        expected_names: Column names by which to recognize the header, delimiter and sheet.

    Raises:
        InputError: The table cannot be read, or exceeds a size limit.
    """
    if not isinstance(table, Path):
        return _open_frame(table, table_format)
    suffix = table.suffix.lower()
    max_bytes = MAX_SPREADSHEET_BYTES if suffix in _SPREADSHEET_SUFFIXES else MAX_BYTES
    with translate_read_errors(table):
        if table.stat().st_size > max_bytes:
            raise InputError(f"{table} exceeds the limit of {max_bytes / 1e6:,.0f} MB")
        if suffix in PARQUET_SUFFIXES:
            return _open_parquet(table, table_format)
        if suffix in _SPREADSHEET_SUFFIXES:
            return open_spreadsheet(table, table_format, expected_names)
        return open_delimited_text(table, table_format, expected_names)


def _open_frame(frame: Any, table_format: TableFormat) -> TableSource:
    # Test the module name, since isinstance would require importing pandas.
    is_pandas = type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")
    if not is_pandas:
        try:
            frame = pa.table(frame)
        except TypeError, ValueError:
            raise InputError("data must be a path, a DataFrame or an Arrow table") from None
    validate_row_count(len(frame), "the table")
    if is_pandas:
        frame = _reset_named_index(frame)
    header = [str(name) for name in (frame.columns if is_pandas else frame.column_names)]

    def read_column(index: int) -> pa.ChunkedArray:
        if not is_pandas:
            return frame.column(index)
        series = frame.iloc[:, index]
        try:
            return pa.chunked_array([pa.array(series, from_pandas=True)])
        except pa.ArrowException:  # the column mixes text and numbers
            return pa.chunked_array([list(map(to_label, series.where(series.notna(), "")))])

    def read_columns(indices: list[int]) -> Cells:
        columns = {header[index]: read_column(index) for index in indices}
        return Cells(columns, np.arange(len(frame)) + 1, table_format.decimal)

    return TableSource("the table", header, read_columns)


def _reset_named_index(frame: Any) -> Any:
    """Turn the named index levels into columns, unless a column has the same name."""
    name_counts = Counter(map(normalize_column_name, [*frame.index.names, *frame.columns]))
    levels = [
        name for name in frame.index.names if name and name_counts[normalize_column_name(name)] == 1
    ]
    return frame.reset_index(levels) if levels else frame


def _open_parquet(path: Path, table_format: TableFormat) -> TableSource:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    validate_row_count(file.metadata.num_rows, path)
    header = file.schema_arrow.names

    def read_columns(indices: list[int]) -> Cells:
        with translate_read_errors(path):
            table = file.read([header[index] for index in indices])
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return Cells(columns, np.arange(len(table), dtype=np.int32) + 1, table_format.decimal)

    nested_columns = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    return TableSource(path.name, header, read_columns, nested_columns)

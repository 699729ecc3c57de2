"""Open a DataFrame or an Arrow table, which is also what several file readers produce."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from catfit.errors import InputError
from catfit.storage.tables.cells import Cells, to_label
from catfit.storage.tables.layout import normalize_column_name
from catfit.storage.tables.source import TableFormat, TableSource, validate_row_count


def open_frame(frame: Any, table_format: TableFormat, name: str = "the table") -> TableSource:
    """Open a DataFrame, or whatever `pyarrow.table` accepts. Messages call it `name`.

    Raises:
        InputError: `frame` is no table, or has too many rows.
    """
    # Test the module name, since isinstance would require importing pandas.
    is_pandas = type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")
    if not is_pandas:
        try:
            frame = pa.table(frame)
        except TypeError, ValueError:
            raise InputError("the trials must be a path, a DataFrame or a table") from None
    validate_row_count(len(frame), name)
    if is_pandas:
        frame = _reset_named_index(frame)
    header = [str(column) for column in (frame.columns if is_pandas else frame.column_names)]

    def read_columns(indices: list[int]) -> Cells:
        columns = {
            header[index]: _convert_series(frame.iloc[:, index]) if is_pandas else frame[index]
            for index in indices
        }
        return Cells(columns, np.arange(len(frame)) + 1, table_format.decimal)

    fields = () if is_pandas else frame.schema
    nested_columns = [field.name for field in fields if pa.types.is_nested(field.type)]
    return TableSource(name, header, read_columns, nested_columns=nested_columns)


def _convert_series(series: Any) -> pa.ChunkedArray:
    try:
        column = pa.chunked_array([pa.array(series, from_pandas=True)])
        if not pa.types.is_nested(column.type):
            return column
    except pa.ArrowException, OverflowError:
        pass
    # The column mixes text and numbers, or holds lists, as a survey's answers in JSON do.
    labels = map(to_label, series.astype(object).where(series.notna(), ""))
    return pa.chunked_array([list(labels)], pa.string())


def _reset_named_index(frame: Any) -> Any:
    """Turn the named index levels into columns, unless a column has the same name."""
    name_counts = Counter(map(normalize_column_name, [*frame.index.names, *frame.columns]))
    levels = [
        name for name in frame.index.names if name and name_counts[normalize_column_name(name)] == 1
    ]
    return frame.reset_index(levels) if levels else frame

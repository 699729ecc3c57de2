"""Write trial tables, and tables for spreadsheets."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from catfit.errors import InputError
from catfit.storage.files import write_atomically

_WRITERS = {".csv": csv.CSVWriter, ".parquet": parquet.ParquetWriter}


def write_trials(path: Path, chunks: Iterable[Mapping[str, Any]]) -> None:
    """Write `chunks` of columns sequentially, so that memory does not grow with the table.

    Raises:
        InputError: The suffix of `path` is unknown, or the path is unusable.
    """
    if not (writer_type := _WRITERS.get(path.suffix.lower())):
        raise InputError(f"the trial table {path} must end in {' or '.join(_WRITERS)}")
    tables = map(pa.table, chunks)
    first_table = next(tables)
    with write_atomically(path) as file, writer_type(str(file), first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def to_csv(table: pa.Table) -> bytes:
    """Return CSV in which no text is a spreadsheet formula. Nested columns are omitted."""
    table = table.select(
        [index for index, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
    )
    columns = [
        _escape_formulas(column.cast(pa.string())) if _is_text(column.type) else column
        for column in table.columns
    ]
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.table(columns, names), sink)
    return bytes(sink.getvalue())


def _escape_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")


def _is_text(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a string type, or a dictionary of one, as pandas produces."""
    if pa.types.is_dictionary(data_type):
        return _is_text(data_type.value_type)
    return data_type in (pa.string(), pa.large_string(), pa.string_view())

"""Build, split and serialise Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def build_table(columns: Mapping[str, Any]) -> pa.Table:
    """Build a table from arrays or lists by name. NaN in a NumPy array becomes null."""
    return pa.table({name: _to_arrow_array(values) for name, values in columns.items()})


def build_table_from_rows(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Build a table from rows. A column that a row lacks is null there."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in names})


def stack_columns(table: pa.Table, names: Iterable[str]) -> NDArray[np.float64]:
    """Return numeric columns as an array of shape (rows, columns)."""
    return np.column_stack([table[name].to_numpy() for name in names])


def split_by_fit(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """Yield each `fit_id` with its rows, from a table that is sorted by that column."""
    fit_ids, offsets, counts = np.unique(
        table["fit_id"].to_numpy(), return_index=True, return_counts=True
    )
    for fit_id, offset, count in zip(fit_ids.tolist(), offsets, counts, strict=True):
        yield fit_id, table.slice(offset, count)


def serialize_table(table: pa.Table) -> bytes:
    """Return the table as an IPC stream. Ray's serialisation works column by column, slowly."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def deserialize_table(content: bytes) -> pa.Table:
    """Invert `serialize_table`."""
    return pa.ipc.open_stream(content).read_all()


def _to_arrow_array(values: Any) -> pa.Array:
    # An explicit mask, because `from_pandas=True` would import pandas.
    is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    return pa.array(values, mask=np.isnan(values) if is_float else None)

"""Read the structs, vectors and matrices that MATLAB has saved. No code in the file is run."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from catfit.errors import InputError
from catfit.storage.tables.cells import Cells
from catfit.storage.tables.frames import open_frame
from catfit.storage.tables.layout import find_matching_tables, select_table
from catfit.storage.tables.source import TableFormat, TableSource, translate_parser_errors

_EXPORT_ADVICE = "export the trials with writetable, or save them as a struct with -v7"


class _Table(NamedTuple):
    columns: dict[str, Any]  # vectors of one length
    constants: dict[str, Any]  # the scalars, strings and objects in the same struct


def open_matlab(
    path: Path, table_format: TableFormat, expected_names: Collection[str]
) -> TableSource:
    """Open a struct array, a matrix, or the vectors of one length in a struct or the workspace.

    Raises:
        InputError: The file is corrupt or of version 7.3, has no or several candidate tables, or
            disagrees with `data.names`.
    """
    import pandas as pd
    from scipy.io import loadmat

    with translate_parser_errors(path, "MATLAB", _EXPORT_ADVICE):
        contents = loadmat(path, simplify_cells=True)
    variables = {name: value for name, value in contents.items() if not name.startswith("__")}
    tables = dict(_find_tables("workspace", variables, ""))
    headers = {name: [list(table.columns)] for name, table in tables.items()}
    is_located = (
        table_format.sheet or table_format.names or find_matching_tables(headers, expected_names)
    )
    if not is_located and any(map(_is_object, variables.values())):
        raise InputError(
            f"{path} holds a class such as table, which cannot be read; {_EXPORT_ADVICE}"
        )
    if not tables:
        raise InputError(f"{path} holds no struct array, vector or matrix; {_EXPORT_ADVICE}")
    table = tables[select_table(headers, table_format.sheet, expected_names, path, "table")]
    columns = table.columns
    if names := table_format.names:
        if len(names) != len(columns):
            raise InputError(
                f"data.names lists {len(names)} names, but {path} has {len(columns)} columns"
            )
        columns = dict(zip(names, columns.values(), strict=True))
    objects = [name for name, value in table.constants.items() if _is_object(value)]
    frame = pd.DataFrame(table.constants | dict.fromkeys(objects) | columns)
    source = open_frame(frame, table_format, path.name)

    def read_columns(indices: list[int]) -> Cells:
        if unreadable := [source.header[i] for i in indices if source.header[i] in objects]:
            raise InputError(
                f"{unreadable[0]!r} in {path} is of a class such as string or categorical, which "
                "cannot be read; convert it with cellstr"
            )
        return source.read_columns(indices)

    return replace(source, read_columns=read_columns, nested_columns=objects)


def _find_tables(name: str, fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, _Table]]:
    """Yield the tables in the struct `name`. The names of nested ones start with `prefix`."""
    vectors: dict[int, dict[str, Any]] = defaultdict(dict)
    constants = {}
    for field, value in fields.items():
        if isinstance(value, dict):
            yield from _find_tables(prefix + field, value, f"{prefix}{field}.")
        elif isinstance(value, list):
            if value and all(isinstance(record, dict) for record in value):
                yield prefix + field, _convert_struct_array(value)
        elif np.isscalar(value) or _is_object(value):
            constants[field] = value
        elif np.ndim(value) == 1 and len(value):
            vectors[len(value)][field] = _convert_vector(value)
        elif np.ndim(value) == 2 and isinstance(value, np.ndarray):
            columns = {
                f"column{number}": _convert_vector(column)
                for number, column in enumerate(value.T, 1)
            }
            yield prefix + field, _Table(columns, {})
    for length, columns in vectors.items():
        yield f"{name}({length})" if len(vectors) > 1 else name, _Table(columns, constants)


def _convert_struct_array(records: list[dict[str, Any]]) -> _Table:
    fields = dict.fromkeys(field for record in records for field in record)
    columns = {field: [record.get(field) for record in records] for field in fields}
    objects = {
        field: value for field, values in columns.items() for value in values if _is_object(value)
    }
    return _Table(
        {
            field: _convert_vector(values)
            for field, values in columns.items()
            if field not in objects
        },
        objects,
    )


def _convert_vector(values: Any) -> Any:
    """Replace each empty cell, [] or '', by None."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.astype(values.dtype.newbyteorder("="))
    return [None if isinstance(cell, np.ndarray) and not cell.size else cell for cell in values]


def _is_object(value: Any) -> bool:
    """Return whether `value` is an instance of a MATLAB class, which SciPy leaves undecoded."""
    from scipy.io.matlab import MatlabOpaque

    return isinstance(value, MatlabOpaque)

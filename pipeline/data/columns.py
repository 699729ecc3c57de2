"""Open a study's table, and resolve the study's column names to those of its header."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from catfit.config.base import to_list
from catfit.config.data import Data
from catfit.data.file_patterns import open_files
from catfit.errors import InputError
from catfit.storage.tables.layout import mask_numbers, normalize_column_name
from catfit.storage.tables.source import TableFormat, TableSource

_MAX_LISTED_COLUMNS, _MAX_CLOSEST_COLUMNS, _MAX_NAME_LENGTH = 40, 10, 30
_EXPLICIT_ROLES = ("session", "problem", "response_time")  # read only if the study names them


def open_source(data: Data, table: Any, extra_columns: Sequence[str] = ()) -> TableSource:
    """Open `table`, or `data.file` if that is None. `extra_columns` help to locate the header."""
    if table is None:
        if data.file is None:
            raise InputError("data.file is missing")
        table = Path(data.file)
    table_format = TableFormat(data.names, data.delimiter, data.decimal, data.encoding, data.sheet)
    role_names = [
        name
        for role, names in data.columns
        if names or role not in _EXPLICIT_ROLES
        for name in to_list(names or role)
    ]
    return open_files(table, table_format, [*role_names, *extra_columns])


def find_column_indices(source: TableSource, name: str) -> list[int]:
    """Return the indices of the columns spelled `name`, or else of those that normalize to it."""
    key = normalize_column_name(name)
    return [index for index, column in enumerate(source.header) if column == name] or [
        index for index, column in enumerate(source.header) if normalize_column_name(column) == key
    ]


def resolve_column(source: TableSource, name: str, advice: str = "") -> str:
    """Return the header's spelling of `name`.

    Raises:
        InputError: The column is ambiguous, is missing from one of the files, or does not exist,
            in which case the message ends with `advice`.
    """
    indices = find_column_indices(source, name)
    if len(indices) > 1:
        raise InputError(f"{source.name} has {len(indices)} columns named {name!r}")
    if not indices:
        header_summary = _format_header(source.header, name)
        raise InputError(f"{source.name} has no column {name!r}{header_summary}{advice}")
    column = source.header[indices[0]]
    if file := source.incomplete_files.get(column):
        raise InputError(
            f"{file} has no column {name!r}, though other files do; if it is of an aborted "
            "session, move it to another directory"
        )
    return column


def _format_header(header: list[str], name: str) -> str:
    """List a short `header` in full, and of a long one the columns that are closest to `name`."""
    if len(header) <= _MAX_LISTED_COLUMNS:
        return f", only {', '.join(column[:_MAX_NAME_LENGTH] for column in header)}"
    key = normalize_column_name(name)
    ranked_columns = sorted(
        header,
        key=lambda column: -SequenceMatcher(None, key, normalize_column_name(column)).ratio(),
    )
    # One column represents a numbered series, such as screen1 to screen40.
    by_template: dict[str, str] = {}
    for column in ranked_columns:
        by_template.setdefault(mask_numbers(column), column[:_MAX_NAME_LENGTH])
    column_list = ", ".join([*by_template.values()][:_MAX_CLOSEST_COLUMNS])
    return f"; the closest of its {len(header):,} columns are {column_list}"


def resolve_roles(source: TableSource, data: Data, requires_trial: bool) -> dict[str, list[str]]:
    """Return the header's names for each role of `[data.columns]` that the table has.

    Raises:
        InputError: A column that is required, or that the study names, cannot be resolved.
    """
    required_roles = {"participant", "target", "response"}
    if requires_trial:
        required_roles.add("trial")
    if data.has_axes_by_set or data.has_labels_by_set:
        required_roles.add("set")
    columns = {}
    for role, name in data.columns:
        if name:
            columns[role] = [resolve_column(source, part) for part in to_list(name)]
        elif name == "" and role not in ("target", "response"):
            continue
        elif role in required_roles or (
            role not in ("set", *_EXPLICIT_ROLES) and find_column_indices(source, role)
        ):
            advice = "; name it under [data.columns], or see catfit init"
            columns[role] = [resolve_column(source, role, advice)]
    return columns

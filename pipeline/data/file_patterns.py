"""Read many files as one table, as when an experiment saves one file for each participant."""

import glob
import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from catfit.data.labels import get_natural_sort_key
from catfit.errors import InputError
from catfit.storage.tables.cells import Cells
from catfit.storage.tables.layout import normalize_column_name
from catfit.storage.tables.readers import LOCK_FILE_PREFIX, open_table
from catfit.storage.tables.source import (
    MAX_BYTES,
    TableFormat,
    TableSource,
    get_path_advice,
    validate_row_count,
)
from catfit.storage.tables.streams import strip_compression_suffix

MAX_FILES = 20_000

# A column's normalized name, and the number of earlier columns with that name.
type ColumnKey = tuple[str, int]


def open_files(
    table: Any, table_format: TableFormat, expected_names: Collection[str] = ()
) -> TableSource:
    """Open `table` as `open_table` does, but let a * in a path match any text within a name.

    The table of a pattern has an additional last column, which names each row's file.

    Raises:
        InputError: No file matches, all are empty, or they exceed a limit.
    """
    if not _is_pattern(table):
        return open_table(table, table_format, expected_names)
    base_directory, pattern = _split_pattern(table)
    paths = {name: base_directory / name for name in _list_matches(base_directory, pattern)}
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(f"the files {table} exceed the limit of {MAX_BYTES / 1e6:,.0f} MB")
    sources = {
        name: open_table(path, table_format, expected_names)
        for name, path in paths.items()
        if sizes[name]
    }
    if not sources:
        raise InputError(f"the files {table} are empty")

    # The files may differ in the order and spelling of their columns. The first spelling is used.
    indices_by_file = {name: _index_columns(source.header) for name, source in sources.items()}
    spellings: dict[ColumnKey, str] = {}
    for name, source in sources.items():
        for key, index in indices_by_file[name].items():
            spellings.setdefault(key, source.header[index])
    keys, file_column = list(spellings), "file"
    while (file_column, 0) in spellings:
        file_column = f"source_{file_column}"
    stems = [strip_compression_suffix(Path(name)).with_suffix("").as_posix() for name in paths]
    file_labels = stems if len(set(stems)) == len(stems) else list(paths)

    def read_columns(indices: list[int]) -> Cells:
        stored_keys, row_count = [keys[index] for index in indices if index < len(keys)], 0
        cells_by_file = dict.fromkeys(paths, Cells({}, np.empty(0, np.int32), table_format.decimal))
        for name, source in sources.items():
            file_indices = indices_by_file[name]
            columns = {
                spellings[key]: file_indices[key] for key in stored_keys if key in file_indices
            }
            cells_by_file[name] = cells = source.read_columns(list(columns.values()))
            cells.rename_columns(
                {column: source.header[index] for column, index in columns.items()}
            )
            row_count += len(cells)
            validate_row_count(row_count, table)
        constants = {file_column: file_labels} if len(keys) in indices else {}
        names = [spellings[key] for key in stored_keys]
        return Cells.concatenate_files(cells_by_file, names, constants)

    return TableSource(
        name=f"{pattern} ({len(paths):,} {'files' if len(paths) > 1 else 'file'})",
        header=[*spellings.values(), file_column],
        read_columns=read_columns,
        nested_columns={column for source in sources.values() for column in source.nested_columns},
        metadata_row_count=sum(source.metadata_row_count for source in sources.values()),
        incomplete_files={
            spellings[key]: name
            for name in reversed(sources)
            for key in keys
            if key not in indices_by_file[name]
        },
        identical_files=_group_identical_files(paths, sizes),
        notes=sorted({note for source in sources.values() for note in source.notes}),
    )


def find_first_file(table: Any) -> Any:
    """Return the first non-empty file if `table` is a pattern, and otherwise `table` itself."""
    if not _is_pattern(table):
        return table
    base_directory, pattern = _split_pattern(table)
    matches = (base_directory / name for name in _list_matches(base_directory, pattern))
    return next((match for match in matches if match.stat().st_size), table)


def _is_pattern(table: Any) -> bool:
    return isinstance(table, Path) and "*" in str(table) and not table.exists()


def _split_pattern(path: Path) -> tuple[Path, str]:
    base_directory = next(parent for parent in path.parents if "*" not in str(parent))
    return base_directory, str(path.relative_to(base_directory))


def _group_identical_files(paths: Mapping[str, Path], sizes: Mapping[str, int]) -> list[list[str]]:
    """Return the names of files with the same bytes. Only files of equal size are read."""
    size_counts, groups = Counter(sizes.values()), defaultdict(list)
    for name, path in paths.items():
        if sizes[name] and size_counts[sizes[name]] > 1:
            with path.open("rb") as file:
                groups[hashlib.file_digest(file, "sha256").digest()].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _list_matches(base_directory: Path, pattern: str) -> list[str]:
    escaped = "*".join(map(glob.escape, pattern.split("*")))
    # Unlike Path.glob, this skips hidden files.
    matches = glob.glob(escaped, root_dir=base_directory)  # noqa: PTH207
    names = [
        name
        for name in matches
        if (base_directory / name).is_file() and not Path(name).name.startswith(LOCK_FILE_PREFIX)
    ]
    if not names:
        path = base_directory / pattern
        raise InputError(f"no file matches {path}{get_path_advice(path)}")
    if len(names) > MAX_FILES:
        raise InputError(f"{len(names):,} files exceed the limit of {MAX_FILES:,}")
    return sorted(names, key=get_natural_sort_key)


def _index_columns(header: list[str]) -> dict[ColumnKey, int]:
    names = list(map(normalize_column_name, header))
    return {(name, names[:index].count(name)): index for index, name in enumerate(names)}

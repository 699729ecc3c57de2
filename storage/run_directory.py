"""A run's directory: the record from which its report and its MLflow run can be rebuilt."""

import json
import logging
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catfit.errors import InputError, describe_differences
from catfit.storage.arrow import build_table, build_table_from_rows, stack_columns
from catfit.storage.files import open_files
from catfit.storage.run_layout import MANIFEST, PARTITIONED_TABLES, ROW_KEYS, TRIAL_PREDICTIONS

FORMAT_VERSION = 1
_FLUSH_INTERVAL_SECONDS = 1.0
_OTHER_RUN_ADVICE = "choose another directory, or give --overwrite"

logger = logging.getLogger(__name__)


class CorruptFileError(InputError):
    """A stored file cannot be decoded."""


class Replacement(Protocol):
    """A rule under which a new run may replace the one in a directory."""

    def applies_to(self, manifest: Mapping[str, Any]) -> bool:
        """Return whether the run with this manifest is to be replaced."""

    def clear(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> dict[str, Any]:
        """Delete what the new run cannot reuse, and return the manifest entries it inherits."""


class RunDirectory:
    """Reads and writes the files of one run, at a path or an S3 address.

    A table is either one Parquet file or a directory of Parquet parts. Writing needs `claim` or
    `lock_for_writing`; reading needs neither.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = open_files(location)
        self.location = self.files.location
        self._buffers: dict[str, list[pa.Table]] = defaultdict(list)
        self._last_flush_time = time.monotonic()

    @contextmanager
    def claim(
        self,
        command: str,
        settings: Mapping[str, Any],
        versions: Mapping[str, str],
        replacement: Replacement | None = None,
    ) -> Iterator[None]:
        """Become the only writer of a new run, or of the stored run with the same `settings`.

        A run to which `replacement` applies is replaced by a new one, with a new id.

        Raises:
            InputError: The directory holds another run or other files, or is locked.
        """
        self._validate_contents(command, settings, replacement)
        with self.lock_for_writing():
            # Another process may have written since the first check.
            self._validate_contents(command, settings, replacement)
            manifest = {"format_version": FORMAT_VERSION, "run_id": uuid.uuid4().hex}
            manifest |= {"command": command, "versions": versions, "study": settings}
            if not self._has_manifest():
                self.write_json(MANIFEST, manifest)
            elif replacement and replacement.applies_to(stored := self.read_manifest()):
                self.write_json(MANIFEST, manifest | replacement.clear(self, stored))
            yield

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Hold the lock, and flush on exit. This suffices for a subdirectory of a claimed run."""
        with self.files.lock():
            try:
                yield
            finally:
                self.flush()

    def read_manifest(self) -> dict[str, Any]:
        """Return the manifest, or raise an `InputError` if it is absent or of a newer format."""
        manifest = self.read_json(MANIFEST) if self._has_manifest() else {}
        if not manifest.keys() >= {"format_version", "run_id", "command", "study"}:
            raise InputError(f"{self.location} holds no catfit run")
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.location} was written by a newer catfit; upgrade to open it")
        return manifest

    def read_json(self, name: str) -> dict[str, Any]:
        """Return the object in a JSON file, or raise a `CorruptFileError`."""
        try:
            return dict(json.loads(self.files.read(name)))
        except (ValueError, TypeError) as error:
            raise CorruptFileError(f"{name} in {self.location} is corrupt: {error}") from None

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        """Write a JSON file atomically."""
        self.files.write(name, json.dumps(content, indent=2, allow_nan=False).encode())

    def write_table(self, name: str, table: pa.Table | Mapping[str, Any]) -> None:
        """Write a table, or columns by name, as the single file `name.parquet`."""
        table = table if isinstance(table, pa.Table) else build_table(table)
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            # A search's floating-point values neither repeat nor compress.
            use_dictionary=[
                column.name for column in table.schema if not pa.types.is_floating(column.type)
            ],
            compression="none",
            write_statistics=[key for key in ("fit_id", "start") if key in table.column_names],
            write_page_checksum=True,
        )
        self.files.write(f"{name}.parquet", sink.getvalue())

    def write_rows(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write rows as the single file `name.parquet`, unless there are none."""
        if rows:
            self.write_table(name, build_table_from_rows(rows))

    def append_rows(self, table_name: str, rows: pa.Table) -> None:
        """Buffer rows of a partitioned table until the next `flush`."""
        self._buffers[table_name].append(rows)

    def flush(self, only_if_due: bool = False) -> None:
        """Write each table's buffered rows as a new part."""
        if only_if_due and time.monotonic() - self._last_flush_time < _FLUSH_INTERVAL_SECONDS:
            return
        while self._buffers:
            # Pop before writing: rows that an interrupt loses are recomputed, never duplicated.
            table_name = min(self._buffers)
            rows = pa.concat_tables(self._buffers.pop(table_name))
            self.write_table(f"{table_name}/part-{time.time_ns()}-{uuid.uuid4().hex[:8]}", rows)
        self._last_flush_time = time.monotonic()

    def list_tables(self) -> list[str]:
        """Return the names of the partitioned tables that have parts, then of the single files."""
        files = (name for name in self.files.list_names() if name.endswith(".parquet"))
        single_tables = [name.removesuffix(".parquet") for name in files]
        return [*filter(self.list_parts, PARTITIONED_TABLES), *single_tables]

    def list_parts(self, table_name: str) -> list[str]:
        """Return the paths of a table's parts, oldest first."""
        # A copy's stem extends the stem of its original, which must sort first.
        names = sorted(self.files.list_names(table_name), key=lambda n: n.removesuffix(".parquet"))
        # Predictions have too many rows to deduplicate by key, so exclude copies by file name.
        pattern = r"part-\d+\.parquet" if table_name == TRIAL_PREDICTIONS else "part-.*"
        return [f"{table_name}/{name}" for name in names if re.fullmatch(pattern, name)]

    def read_part(self, part: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Return the rows of one Parquet file, or raise a `CorruptFileError`."""
        content = pa.BufferReader(self.files.read(part))
        try:
            file = pq.ParquetFile(content, page_checksum_verification=True)
            return file.read(columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise CorruptFileError(
                f"{part} in {self.location} is corrupt; the same command repairs it"
            ) from error

    def read_table(self, name: str) -> pa.Table:
        """Return a whole table, with parts sorted by `ROW_KEYS`. An absent table has no columns.

        A part that duplicates other parts' rows is ignored, with a warning.
        """
        if self.files.has_file(f"{name}.parquet"):
            return self.read_part(f"{name}.parquet")
        if not (parts := {part: self.read_part(part) for part in self.list_parts(name)}):
            return pa.table({})
        table = _merge_parts(parts.values())
        keys = stack_columns(table, (key for key in ROW_KEYS if key in table.column_names))
        if np.diff(keys, axis=0).any(axis=1).all():
            return table
        index = _RowIndex()
        for part in [part for part, rows in parts.items() if not index.add(rows)]:
            logger.warning("%s repeats other parts' rows, and is ignored.", part)
            del parts[part]
        return _merge_parts(parts.values())

    def iter_valid_parts(self, table_name: str) -> Iterator[pa.Table]:
        """Yield each part's rows. A corrupt or duplicate part is quarantined, as if missing."""
        index = _RowIndex()
        for part in self.list_parts(table_name):
            try:
                rows = self.read_part(part)
            except CorruptFileError:
                self._quarantine_part(part, "is corrupt")
                continue
            if index.add(rows):
                yield rows
            else:
                self._quarantine_part(part, "repeats other parts' rows")

    def _has_manifest(self) -> bool:
        """Treat an empty manifest as absent: an interrupted S3 upload in 0.1.0 could leave one."""
        return self.files.has_file(MANIFEST) and bool(self.files.read(MANIFEST))

    def _quarantine_part(self, part: str, reason: str) -> None:
        logger.warning("%s %s. It is quarantined, and missing rows are recomputed.", part, reason)
        self.files.rename(part, part.replace("/part-", "/.set-aside-").removesuffix(".parquet"))

    def _validate_contents(
        self, command: str, settings: Mapping[str, Any], replacement: Replacement | None
    ) -> None:
        if not self._has_manifest():
            if any(name[0] != "." and name != MANIFEST for name in self.files.list_names()):
                raise InputError(
                    f"{self.location} is not empty and holds no catfit run; choose another "
                    "directory"
                )
            return
        manifest = self.read_manifest()
        if replacement and replacement.applies_to(manifest):
            return
        if manifest["command"] != command:
            raise InputError(
                f"{self.location} holds a run of {manifest['command']}; {_OTHER_RUN_ADVICE}"
            )
        if difference := next(describe_differences(manifest["study"], settings), None):
            raise InputError(
                f"{self.location} holds a different study ({difference}); {_OTHER_RUN_ADVICE}"
            )


class _RowIndex:
    """The keys of the rows seen so far: for each fit and start, a bit mask of row numbers."""

    def __init__(self) -> None:
        self._masks: dict[tuple[int, int], int] = defaultdict(int)

    def add(self, rows: pa.Table) -> bool:
        """Add the keys of `rows`, unless one was seen before. Return whether they were added."""
        masks: dict[tuple[int, int], int] = defaultdict(int)
        numbers = rows["number"].to_pylist() if "number" in rows.column_names else repeat(0)
        keys = zip(rows["fit_id"].to_pylist(), rows["start"].to_pylist(), strict=True)
        for key, number in zip(keys, numbers, strict=False):
            masks[key] |= 1 << number
        if any(self._masks[key] & mask for key, mask in masks.items()):
            return False
        for key, mask in masks.items():
            self._masks[key] |= mask
        return True


def _merge_parts(parts: Iterable[pa.Table]) -> pa.Table:
    # A run that another version began may lack some columns in its first parts.
    table = pa.concat_tables(parts, promote_options="default")
    return table.sort_by([(key, "ascending") for key in ROW_KEYS if key in table.column_names])

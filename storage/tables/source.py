"""What the readers of all file formats share: their settings, result, limits and errors."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from catfit.errors import InputError
from catfit.storage.tables.cells import Cells

MAX_ROWS = 50_000_000
MAX_BYTES = 5 * 10**9
MAX_ARCHIVE_BYTES = 2 * 10**8  # on disk, for the formats that their library decompresses
MAX_PARSED_BYTES = 5 * 10**8  # for the formats that are parsed whole, into Python objects


class TableFormat(NamedTuple):
    """The user's settings for a file. `names` replaces a missing header."""

    names: Sequence[str] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


@dataclass(frozen=True)
class TableSource:
    """An opened table, whose columns are read on demand.

    Attributes:
        name: The name of the table in messages and reports.
        header: The column names, as the file spells them.
        read_columns: Reads the columns at the indices in `header` that it is passed.
        accepts_names: Whether the first row may be a trial, so that `names` can replace it.
        nested_columns: The columns of lists or records, which cannot be read.
        metadata_row_count: The number of rows above the header that resemble trials.
        incomplete_files: For a pattern of files, by column, the first file that lacks it.
        identical_files: For a pattern of files, the groups of files with the same bytes.
        notes: Sentences for the report, on what the reader assumed.
    """

    name: str
    header: list[str]
    read_columns: Callable[[list[int]], Cells]
    accepts_names: bool = False
    nested_columns: Collection[str] = ()
    metadata_row_count: int = 0
    incomplete_files: Mapping[str, str] = field(default_factory=dict)
    identical_files: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Turn errors of decoding, parsing and the file system into an `InputError` about `path`."""
    try:
        yield
    except (UnicodeError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(
                f"{path} is not text in the expected encoding; name its encoding under [data], or "
                "to catfit init with --encoding. If it is in another format, export it as CSV"
            ) from None
        raise InputError(f"cannot read {path}: {error}") from None
    except OSError as error:
        cause = f"{error.strerror or error}{get_path_advice(path)}"
        raise InputError(f"cannot read {path}: {cause}") from None


def get_path_advice(path: Path) -> str:
    """Return advice if `path` has backslashes or control characters (TOML escapes), else ""."""
    if re.search(r"[\\\x00-\x1f]", path.as_posix()):
        return "; separate directories with /, since a backslash starts an escape in a study file"
    return ""


@contextmanager
def translate_parser_errors(path: Path, program: str, advice: str) -> Iterator[None]:
    """Turn any error of a parser for the files of `program` into an `InputError` with `advice`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about classes that have no converter
            yield
    except InputError:
        raise
    except Exception as error:  # the parsers have no exception type for a corrupt file
        cause = str(error) or type(error).__name__
        raise InputError(f"cannot read {path} as {program} data ({cause}); {advice}") from None


def validate_byte_count(byte_count: int, max_bytes: int, path: Path) -> None:
    """Raise `InputError` if the `byte_count` of `path`, once decompressed, exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes / 1e6:,.0f} MB")


def validate_row_count(row_count: int, table_name: object) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(f"{table_name} has more than the limit of {MAX_ROWS:,} rows")

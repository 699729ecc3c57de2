"""The cells of a table, read as labels or as numbers. An ambiguous number is an error."""

import re
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from catfit.errors import InputError

type Mask = NDArray[np.bool_]

# How R, pandas, MATLAB and spreadsheets write a missing value, in lower case.
MISSING_LABELS = ("", "na", "n/a", "nan", "#n/a", "null", "<na>")
UNCALCULATED = "#UNCALCULATED!"  # the label of a formula that has no stored value
# The error values of Excel and LibreOffice. #N/A is a missing value instead.
_CELL_ERROR = re.compile(r"#[A-Z][A-Z/0_]+[!?]|#GETTING_DATA|Err:\d{3}")
_MIN_PARALLEL_ROWS = 100_000
_MAX_LISTED_ROWS = 5
_NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_THOUSANDS_PATTERN = r"^[+-]?[1-9]\d{0,2}[,.]\d{3}$"  # 1,234 or 1.234
_HUNDREDS_PATTERN = r"^[+-]?[1-9]\d\d$"


class Labels(NamedTuple):
    """A dictionary-encoded column: `codes`, of shape (rows,), indexes `names`."""

    codes: NDArray[np.int32]
    names: list[str]

    def select_rows(self, is_selected: Collection[bool]) -> Mask:
        """Expand `is_selected`, which has an entry for each name, to a mask of the rows."""
        return np.fromiter(is_selected, np.bool_, len(self.names))[self.codes]

    @property
    def is_missing(self) -> Mask:
        """The mask of the rows that hold a missing value."""
        return self.select_rows([name.lower() in MISSING_LABELS for name in self.names])

    def filter_rows(self, mask: Mask) -> Labels:
        """Return the rows of `mask`, without the names that no longer occur."""
        codes = self.codes[mask]
        is_used = np.bincount(codes, minlength=len(self.names)) > 0
        names = [self.names[code] for code in np.flatnonzero(is_used).tolist()]
        return Labels((np.cumsum(is_used, dtype=np.int32) - 1)[codes], names)

    def fill_missing(self, fallback_rows: NDArray[np.intp] | None) -> Labels:
        """Replace a missing value in row i by the label of row `fallback_rows[i]`, if not None."""
        if fallback_rows is None:
            return self
        codes = np.where(self.is_missing, self.codes[fallback_rows], self.codes)
        return Labels(codes, self.names).filter_rows(np.ones(len(codes), np.bool_))


def to_label(value: object) -> str:
    """Convert a cell's value to trimmed NFC text. None and NaN give the empty label."""
    # Spreadsheets, and integer columns with a missing value, store the label 3 as 3.0.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_missing = value is None or (isinstance(value, float | np.floating) and np.isnan(value))
    return "" if is_missing else normalize("NFC", str(value).strip())


def is_cell_error(label: str) -> bool:
    """Return whether `label` is a spreadsheet's error value, such as `#REF!`."""
    return label.startswith(("#", "Err:")) and bool(_CELL_ERROR.fullmatch(label))


def get_cell_error_advice(label: str) -> str:
    """Return the advice for the spreadsheet error `label`."""
    if label == UNCALCULATED:
        return "those formulas were never calculated, so open and save the file in a spreadsheet"
    return "that is a spreadsheet's error value, so correct the formulas of those cells"


def format_row_numbers(row_numbers: NDArray[np.integer]) -> str:
    """List the lowest row numbers for a message, as in `rows 2, 3, 4, 5, 6 and 7 more`."""
    number_list = ", ".join(map(str, np.sort(row_numbers)[:_MAX_LISTED_ROWS].tolist()))
    omitted_count = len(row_numbers) - _MAX_LISTED_ROWS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"{'rows' if len(row_numbers) > 1 else 'row'} {number_list}{suffix}"


def _to_trimmed_text(chunk: pa.Array) -> pa.Array:
    """Return `chunk` itself if nothing changes, so that a large table is not held twice."""
    try:
        text = chunk.cast(pa.string())
    except pa.ArrowException:  # types without a cast, such as UUIDs and intervals
        text = pa.array(map(to_label, chunk.to_pylist()), pa.string())
    text = text.fill_null("") if text.null_count else text
    trimmed = pc.utf8_trim_whitespace(text)
    return text if trimmed.equals(text) else trimmed


def _map_chunks(function: Callable[[pa.Array], Any], column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply `function` on a thread pool: Arrow's kernels use one core, but release the GIL."""
    if len(column) < _MIN_PARALLEL_ROWS:
        return pa.chunked_array([function(column.combine_chunks())])
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        return pa.chunked_array(executor.map(function, column.chunks))


def _normalize_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert `column` to integers, floats or trimmed text."""
    if pa.types.is_dictionary(column.type) and pa.types.is_primitive(column.type.value_type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        raise InputError(f"the column {name!r} holds lists or records, not single values")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    return _map_chunks(_to_trimmed_text, column)


def _match_pattern(text: pa.ChunkedArray, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False).to_numpy())


class Cells:
    """The columns that were read from a table, by their names in its header, without blank rows.

    Attributes:
        row_numbers: Each row's number in the file, from 1. Across concatenated files, the numbers
            continue from one file to the next.
        file_offsets: For concatenated files, the last row number before each file, by its name.
        blank_row_count: The number of rows that were dropped because they are empty.
        footer_row_count: The number of comment rows that were dropped below the last trial.
    """

    def __init__(
        self,
        columns: Mapping[str, pa.ChunkedArray],
        row_numbers: NDArray[np.integer],
        decimal: str | None = None,
        blank_row_count: int = 0,
        footer_row_count: int = 0,
    ) -> None:
        self.row_numbers, self.footer_row_count = row_numbers, footer_row_count
        self.file_offsets: dict[str, int] = {}
        self._decimal = decimal
        self._columns = {name: _normalize_column(name, column) for name, column in columns.items()}
        has_value = np.zeros(len(row_numbers), np.bool_)
        for column in self._columns.values():
            is_text = pa.types.is_string(column.type)
            has_value |= (pc.not_equal(column, "") if is_text else column.is_valid()).to_numpy()
        self.blank_row_count = blank_row_count + len(row_numbers) - int(has_value.sum())
        self.filter_rows(has_value)

    def __len__(self) -> int:
        return len(self.row_numbers)

    @staticmethod
    def concatenate_files(
        cells_by_file: Mapping[str, Cells], names: list[str], constants: Mapping[str, list[str]]
    ) -> Cells:
        """Stack the rows of several files.

        Args:
            cells_by_file: The cells of each file, by its name.
            names: The columns to stack. A column that a file lacks is empty in its rows.
            constants: Additional columns, with one label for each file.
        """
        parts, columns = list(cells_by_file.values()), {}
        for name in names:
            part_columns = [
                part._columns.get(name, pa.chunked_array([pa.nulls(len(part))])) for part in parts
            ]
            chunks = [chunk for column in part_columns for chunk in column.chunks]
            if len(data_types := {column.type for column in part_columns}) > 1:
                chunks, data_types = list(map(_to_trimmed_text, chunks)), {pa.string()}
            columns[name] = pa.chunked_array(chunks, data_types.pop())
        for name, labels in constants.items():
            columns[name] = pa.chunked_array(map(pa.repeat, labels, map(len, parts), strict=True))
        last_numbers = (int(part.row_numbers.max(initial=0)) for part in parts[:-1])
        offsets = np.cumsum([0, *last_numbers], dtype=np.int32)
        cells = Cells(
            columns,
            np.concatenate(
                [part.row_numbers + offset for part, offset in zip(parts, offsets, strict=True)]
            ),
            parts[0]._decimal,
            sum(part.blank_row_count for part in parts),
            sum(part.footer_row_count for part in parts),
        )
        cells.file_offsets = dict(zip(cells_by_file, offsets.tolist(), strict=True))
        return cells

    def rename_columns(self, old_by_new: Mapping[str, str]) -> None:
        """Rename the columns in `old_by_new`, and drop the others."""
        self._columns = {new: self._columns[old] for new, old in old_by_new.items()}

    def find_file_indices(self, row_numbers: NDArray[np.integer]) -> NDArray[np.intp]:
        """Return the index in `file_offsets` of the file that holds each of `row_numbers`."""
        return np.searchsorted([*self.file_offsets.values()][1:], row_numbers)

    def format_location(self, row_numbers: NDArray[np.integer]) -> str:
        """Describe `row_numbers` for a message, counting from the top of each file."""
        if not self.file_offsets:
            return format_row_numbers(row_numbers)
        file_indices, files = self.find_file_indices(row_numbers), list(self.file_offsets.items())
        listed_indices, omitted_indices = np.split(np.unique(file_indices), [2])
        locations = []
        for index in listed_indices:
            name, offset = files[index]
            local_numbers = row_numbers[file_indices == index] - offset
            locations.append(f"{format_row_numbers(local_numbers)} of {name}")
        suffix = f", and in {len(omitted_indices):,} more files" if len(omitted_indices) else ""
        return " and ".join(locations) + suffix

    def filter_rows(self, mask: Mask) -> None:
        """Keep only the rows of `mask`."""
        if not mask.all():
            self.row_numbers = self.row_numbers[mask]
            for name, column in self._columns.items():
                self._columns[name] = column.filter(mask)

    def select_column(self, name: str, mask: Mask) -> Cells:
        """Return the rows of `mask` in the column `name`, blank ones included."""
        selected = copy(self)
        selected._columns = {name: self._columns[name]}
        selected.filter_rows(mask)
        return selected

    def release_columns(self, keep: Collection[str] = ()) -> None:
        """Free the memory of every column that is not in `keep`. The row numbers remain."""
        self._columns = {name: column for name, column in self._columns.items() if name in keep}
        pa.default_memory_pool().release_unused()

    def read_first_labels(self, name: str, row_count: int) -> list[str]:
        """Return the labels in the first `row_count` rows of the column `name`."""
        return [to_label(value) for value in self._columns[name][:row_count].to_pylist()]

    def read_labels(self, name: str) -> Labels:
        """Return the column `name` as labels. Null and NaN both give the empty label."""
        encoded = _map_chunks(pc.dictionary_encode, self._columns[name]).combine_chunks()
        values, indices = encoded.dictionary.to_pylist(), encoded.indices
        if indices.null_count:
            values, indices = [*values, None], indices.fill_null(len(values))
        names, codes = np.unique(np.array(list(map(to_label, values)), object), return_inverse=True)
        return Labels(codes.astype(np.int32)[indices.to_numpy()], names.tolist())

    def read_numbers(
        self, name: str, invalid: Collection[str] | None = None
    ) -> NDArray[np.float64]:
        """Return the column `name` as numbers, with NaN for missing values and `invalid` labels.

        Raises:
            InputError: A cell is infinite, is not a number, or has an ambiguous decimal mark.
        """
        column = self._columns[name]
        if pa.types.is_string(column.type):
            column = self._parse_numbers(name, column, invalid)
        values: NDArray[np.float64] = column.cast(pa.float64(), safe=False).to_numpy()
        stored_type = np.float32 if column.type == pa.float32() else np.float64
        for label in invalid or ():
            with suppress(ValueError):
                values = np.where(values == stored_type(label), np.nan, values)
        self.reject_rows(np.isinf(values), f"the column {name!r} holds an infinite number")
        return values

    def reject_rows(self, mask: Mask, problem: str, advice: str = "") -> None:
        """Raise `InputError` with `problem`, the rows of `mask` and `advice`, if there are any."""
        if mask.any():
            message = f"{problem} in {self.format_location(self.row_numbers[mask])}"
            raise InputError(f"{message}; {advice}" if advice else message)

    def _parse_numbers(
        self, name: str, text: pa.ChunkedArray, invalid: Collection[str] | None
    ) -> pa.ChunkedArray:
        null_labels = pa.array([*MISSING_LABELS, *(label.lower() for label in invalid or ())])
        text = _map_chunks(
            lambda chunk: pc.if_else(pc.is_in(pc.ascii_lower(chunk), null_labels), None, chunk),
            text,
        )
        if not self._decimal:
            self._validate_decimal_points(name, text)
        if self._decimal != ",":
            with suppress(pa.ArrowInvalid):
                return _map_chunks(lambda chunk: chunk.cast(pa.float64()), text)

        text = pc.replace_substring(self._replace_decimal_commas(name, text), "−", "-")
        is_text = text.is_valid().to_numpy() & ~_match_pattern(text, _NUMBER_PATTERN)
        if is_text.any():
            example = self._columns[name][int(is_text.argmax())].as_py()
            advice = ""
            if is_cell_error(example):
                advice = get_cell_error_advice(example)
            elif invalid is not None:
                advice = "list any label that marks no response as invalid under [data]"
            problem = f"the column {name!r} holds text such as {example!r}, not a number,"
            self.reject_rows(is_text, problem, advice)
        return text.cast(pa.float64())

    def _validate_decimal_points(self, name: str, text: pa.ChunkedArray) -> None:
        """Reject points that could all be thousands separators, as in 1.120 beside 950."""
        # For most columns the first 1,000 rows are conclusive, which avoids a full scan.
        for sample in (text[:1000], text):
            has_point = _match_pattern(sample, r"\.")
            if (
                has_point.any()
                and not (has_point <= _match_pattern(sample, _THOUSANDS_PATTERN)).all()
            ):
                return
        if has_point.any() and _match_pattern(text, _HUNDREDS_PATTERN).any():
            self.reject_rows(
                has_point,
                f"the column {name!r} may have decimal points or thousands separators",
                'if they are decimal, set decimal = "." under [data]',
            )

    def _replace_decimal_commas(self, name: str, text: pa.ChunkedArray) -> pa.ChunkedArray:
        has_comma, has_point = _match_pattern(text, ","), _match_pattern(text, r"\.")
        if not has_comma.any() or self._decimal == ".":
            if self._decimal == ",":
                problem = f"decimal commas are expected, but the column {name!r} has a point"
                self.reject_rows(has_point, problem)
            return text
        if self.file_offsets and not self._decimal:  # each file may have its own decimal mark
            file_indices = self.find_file_indices(self.row_numbers)
            has_point = has_point & np.isin(file_indices, np.unique(file_indices[has_comma]))
        if has_point.sum() > has_comma.sum():
            self.reject_rows(has_comma, f"the column {name!r} has decimal points, but a comma")
        self.reject_rows(has_point, f"the column {name!r} has decimal commas, but a point")
        if not self._decimal and (has_comma <= _match_pattern(text, _THOUSANDS_PATTERN)).all():
            self.reject_rows(
                has_comma,
                f"the column {name!r} may have decimal commas or thousands separators",
                'if they are decimal, set decimal = "," under [data]',
            )
        return pc.replace_substring(text, ",", ".")

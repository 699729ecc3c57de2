"""Detect a table's delimiter, header and first trial from a sample of its first rows."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from catfit.errors import InputError, require_known
from catfit.storage.tables.cells import format_row_numbers, to_label
from catfit.storage.tables.source import TableFormat

SAMPLE_ROW_COUNT = 200
# In order of precedence: the later ones also occur inside numbers and words.
_DELIMITERS = "\t;|, "
_MAX_METADATA_ROWS = 2  # rows above the header that may resemble trials

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole mouse trajectory


class Layout(NamedTuple):
    """The position of the trials in a file."""

    header: list[str]
    first_trial_index: int  # the number of rows above the first trial
    metadata_row_count: int = 0  # rows above the header that resemble trials


def normalize_column_name(name: object) -> str:
    """Remove differences of letter case, and of spaces and punctuation between words."""
    return re.sub(r"[\s_.-]+", "_", to_label(name).casefold())


def count_matching_names(rows: list[list[str]], names: Collection[str]) -> list[int]:
    """Return, for each row, how many of the column `names` it holds."""
    normalized_names = set(map(normalize_column_name, names))
    # Most cells are numbers, and skipping them makes a pattern of many files much faster to open.
    digits = set("0123456789") - {name[:1] for name in normalized_names}
    return [
        len(
            normalized_names
            & {normalize_column_name(cell) for cell in row if cell[:1] not in digits}
        )
        for row in rows
    ]


def find_matching_tables(
    first_rows: Mapping[str, list[list[str]]], expected_names: Collection[str]
) -> list[str]:
    """Return the names of the tables in which one of `first_rows` has two of `expected_names`."""
    return [
        name
        for name, rows in first_rows.items()
        if max(count_matching_names(rows, expected_names)) >= 2
    ]


def select_table(
    first_rows: Mapping[str, list[list[str]]],
    sheet: str | None,
    expected_names: Collection[str],
    path: Path,
    kind: str,
) -> str:
    """Return `sheet`, or else the name of the only table in `path` that has `expected_names`.

    Args:
        first_rows: By the name of each table, the rows that may be its header.
        sheet: The user's choice.
        expected_names: Column names, of which a table of trials has at least two.
        path: The file, for messages.
        kind: What the file's format calls a table, for messages.

    Raises:
        InputError: `sheet` is unknown, or is None while several tables could hold the trials.
    """
    if sheet:
        require_known(sheet, first_rows, f"{kind} of {path}")
        return sheet
    candidates = find_matching_tables(first_rows, expected_names) or list(first_rows)
    if len(candidates) > 1:
        raise InputError(
            f"{path} has the {kind}s {', '.join(candidates)}; choose one with sheet under [data], "
            "or for catfit init with --sheet"
        )
    return candidates[0]


def mask_numbers(cell: str) -> str:
    """Replace every number by 0. The cells of one column tend to share the resulting template."""
    return re.sub(r"[+-]?\d+([.,]\d+)?(e[+-]?\d+)?", "0", cell.strip())


def resembles_trial(
    row: Sequence[str], templates: Collection[tuple[int, str]], min_match_count: int = 1
) -> bool:
    """Return whether most non-empty cells of `row` have a template that occurs in their column.

    Args:
        row: The cells to test.
        templates: The pairs of column index and `mask_numbers(cell)` in the rows of trials.
        min_match_count: The matches required. In a row with fewer cells, all and at least two.
    """
    matches = [
        (index, mask_numbers(cell)) in templates for index, cell in enumerate(row) if cell.strip()
    ]
    required_count = min(min_match_count, max(len(matches), 2))
    return sum(matches) > len(matches) / 2 and sum(matches) >= required_count


def find_header(
    rows: list[list[str]], table_format: TableFormat, expected_names: Collection[str], path: Path
) -> Layout:
    """Locate the header and the first trial in `rows`, the first rows of the file at `path`.

    The header is the row with most of `expected_names`, or else the first full row.

    Raises:
        InputError: The file is empty, has trials above its header, or disagrees with `data.names`.
    """
    names = table_format.names
    value_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(value_counts):
        raise InputError(f"{path} is empty")
    width = _estimate_width(rows)
    # A delimiter at the end of each line adds an empty column, which needs no name.
    if names and (
        len(names) > width or any(any(row[len(names) :]) for row in rows if len(row) == width)
    ):
        raise InputError(f"data.names lists {len(names)} names, but {path} has {width} columns")
    match_counts, trial_indices = count_matching_names(rows, names or expected_names), []
    if max(match_counts) >= (len(names) if names else 2):
        header_index = match_counts.index(max(match_counts))
        trial_indices = _find_trials_above(rows, header_index, width)
        if len(trial_indices) > _MAX_METADATA_ROWS:
            raise InputError(
                f"{path} seems to have trials in {format_row_numbers(np.add(trial_indices, 1))}, "
                f"above its header in row {header_index + 1}; move the header up, or delete the "
                "rows that are not trials"
            )
    else:
        # A title fills fewer cells than a header, which may leave an index column unnamed.
        full_indices = [
            index
            for index, row in enumerate(rows)
            if len(row) == width and value_counts[index] > width // 2
        ]
        if full_indices and not names:
            max_count = max(value_counts[index] for index in full_indices)
            full_indices = [index for index in full_indices if value_counts[index] >= max_count - 1]
        header_index = full_indices[0] if full_indices else value_counts.index(max(value_counts))
        header_index = min(_find_trials_above(rows, header_index, width), default=header_index)
        if names:
            return Layout([*names, *[""] * (width - len(names))], header_index)
    header = [cell.strip() for cell in rows[header_index]]
    return Layout(header, header_index + 1, len(trial_indices))


def find_text_layout(
    lines: list[str], table_format: TableFormat, expected_names: Collection[str], path: Path
) -> tuple[str, Layout]:
    """Return the delimiter, and a layout that counts lines and names every cell of a trial.

    Raises:
        InputError: As `find_header`, or no delimiter fits, or the header is one name short.
    """
    delimiter = table_format.delimiter or _detect_delimiter(
        lines, table_format, expected_names, path
    )
    rows = _split_lines(lines, delimiter)
    layout = find_header(rows, table_format, expected_names, path)
    header, first_index = layout.header, layout.first_trial_index
    if table_format.names or not (trials := [row for row in rows[first_index:] if any(row)]):
        return delimiter, layout
    width = _estimate_width(trials)
    first_index += sum(name.count("\n") for name in rows[first_index - 1])  # multi-line names
    has_row_names = width == len(header) + 1 and len({row[0] for row in trials}) == len(trials)
    if has_row_names and re.match(r'"\d+"', lines[first_index]):
        header = ["", *header]  # R's write.table gives its row names no heading
    elif not any(header[width:]) and not any(any(row[len(header) :]) for row in trials):
        header = (header + [""] * width)[:width]  # trailing delimiters in the header or the trials
    elif has_row_names:
        raise InputError(
            f"the header of {path} has {len(header)} names for {width} columns; if the first "
            "holds R's row names, give it a name too"
        )
    return delimiter, Layout(header, first_index, layout.metadata_row_count)


def validate_quotes(lines: Iterable[str], delimiter: str, width: int, path: Path) -> None:
    """Raise `InputError` if a quoted cell spans lines that are whole rows of `width` cells."""
    record_lines: list[str] = []
    row_number = 1

    def are_similar_rows(*pair: str) -> bool:
        first, second = _split_lines([line.replace('"', "") for line in pair], delimiter)
        match_count = sum(
            mask_numbers(left) == mask_numbers(right) != ""
            for left, right in zip(first, second, strict=False)
        )
        return min(len(first), len(second)) >= width and match_count >= 2

    def iter_validated_lines() -> Iterator[str]:
        for line in lines:
            if record_lines and are_similar_rows(record_lines[0], line):
                raise InputError(
                    f"a quotation mark in row {row_number} of {path} is not closed, so its cell "
                    f"includes the rows below it: {record_lines[0].strip()[:80]!r}"
                )
            record_lines.append(line)
            yield line

    for _ in csv.reader(iter_validated_lines(), delimiter=delimiter):
        record_lines.clear()
        row_number += 1


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Return one row for each line. The continuation lines of a multi-line cell give []."""
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    rows: list[list[str]] = []
    has_multiline_cells = False
    while remaining := lines[len(rows) :]:
        reader = csv.reader((f"{line}\n" for line in remaining), delimiter=delimiter, strict=True)
        try:
            row = next(reader)
        except csv.Error:
            if has_multiline_cells and reader.line_num == len(remaining):
                return rows + [[]] * len(remaining)  # the sample ends inside a cell
            rows += csv.reader(remaining[:1], delimiter=delimiter)
        else:
            has_multiline_cells |= reader.line_num > 1
            rows += [row] + [[]] * (reader.line_num - 1)
    return rows


def _estimate_width(rows: list[list[str]]) -> int:
    """Return the median number of cells in the lower half of the non-empty rows."""
    widths = [len(row) for row in rows if any(cell.strip() for cell in row)]
    return int(np.median(widths[len(widths) // 2 :])) if widths else 0


def _detect_delimiter(
    lines: list[str], table_format: TableFormat, expected_names: Collection[str], path: Path
) -> str:
    """`csv.Sniffer` is unsuitable: it misreads decimal commas as delimiters, titles as rows."""
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty")
    fits_header = {}
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        rows = _split_lines(lines, delimiter)
        if (width := _estimate_width(rows)) >= 2:
            # Another delimiter may occur in every trial, as semicolons do in HTML.
            candidates = [row for row in rows if abs(len(row) - width) <= 1]
            has_names = max(count_matching_names(candidates, expected_names), default=0) >= 2
            names = table_format.names
            fits_header[delimiter] = len(names) == width if names else has_names
    if not fits_header:
        raise InputError(f"{path} has no columns separated by commas, semicolons, tabs or spaces")
    return max(fits_header, key=fits_header.__getitem__)


def _find_trials_above(rows: list[list[str]], header_index: int, width: int) -> list[int]:
    """Return the indices of the rows above `header_index` that resemble those below it."""
    if not header_index:
        return []
    templates = {
        (index, mask_numbers(cell))
        for row in rows[header_index + 1 :]
        for index, cell in enumerate(row)
    }
    return [
        index
        for index, row in enumerate(rows[:header_index])
        if len(row) == width and resembles_trial(row, templates, min_match_count=3)
    ]

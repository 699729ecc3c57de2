"""Read Excel and OpenDocument spreadsheets."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from catfit.errors import InputError, require_known
from catfit.storage.tables.cells import UNCALCULATED, Cells, to_label
from catfit.storage.tables.formulas import find_uncalculated_cells
from catfit.storage.tables.layout import SAMPLE_ROW_COUNT, find_header, select_table
from catfit.storage.tables.source import TableFormat, TableSource


def open_spreadsheet(
    path: Path, table_format: TableFormat, expected_names: Collection[str]
) -> TableSource:
    """Open the sheet that `table_format` names, or the only one with `expected_names`.

    An error value reads as its text, such as `#REF!`, as it would in an exported CSV file.

    Raises:
        InputError: The file is corrupt or empty, or several sheets could hold the trials.
    """
    suffix = path.suffix.lower()
    has_merged_ranges = suffix != ".ods"  # Calamine does not report them for OpenDocument
    sheets = _load_sheets(path, table_format.sheet, has_merged_ranges)
    if not has_merged_ranges:
        _validate_no_merged_rows(path)
    sheet = _select_sheet(sheets, expected_names, path)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if suffix in (".xlsx", ".xlsm"):
        _mark_uncalculated_cells(rows, find_uncalculated_cells(path, sheet.name))
    header, first_index, metadata_row_count = find_header(
        _read_sample(sheet), table_format, expected_names, path
    )
    # Only the top cell of a merged range stores its value.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else ():
        if first_index <= top < len(rows) and left < len(header):
            for row in rows[top : bottom + 1]:
                if any(cell != "" for cell in row):
                    row[left] = rows[top][left]

    def read_columns(indices: list[int]) -> Cells:
        columns = {
            header[index]: _to_column([row[index] for row in rows[first_index:]])
            for index in indices
        }
        return Cells(columns, np.arange(first_index, len(rows)) + 1, table_format.decimal)

    return TableSource(
        path.name, header, read_columns, accepts_names=True, metadata_row_count=metadata_row_count
    )


def _load_sheets(
    path: Path, sheet_name: str | None, with_merged_ranges: bool
) -> list[CalamineSheet]:
    try:
        workbook = CalamineWorkbook.from_path(path)
        if sheet_name:
            require_known(sheet_name, workbook.sheet_names, f"sheet of {path}")
        return [
            workbook.get_sheet_by_name(name, load_merged_cells=with_merged_ranges)
            for name in ([sheet_name] if sheet_name else workbook.sheet_names)
        ]
    except CalamineError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _select_sheet(
    sheets: list[CalamineSheet], expected_names: Collection[str], path: Path
) -> CalamineSheet:
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise InputError(f"{path} is empty")
    samples = {sheet.name: _read_sample(sheet) for sheet in sheets}
    name = select_table(samples, None, expected_names, path, "sheet")
    return next(sheet for sheet in sheets if sheet.name == name)


def _read_sample(sheet: CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=SAMPLE_ROW_COUNT)
    return [[to_label(cell) for cell in row] for row in rows]


def _mark_uncalculated_cells(rows: list[list[Any]], coordinates: list[tuple[int, int]]) -> None:
    width = len(rows[0])
    for row_index, column_index in coordinates:
        # Calamine omits trailing rows and columns that have no value.
        rows += [[""] * width for _ in range(row_index + 1 - len(rows))]
        if column_index < width:
            rows[row_index][column_index] = UNCALCULATED


def _to_column(cells: list[Any]) -> pa.ChunkedArray:
    """Keep a numeric column numeric, so that the `decimal` setting does not apply to it."""
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.chunked_array([[None if cell == "" else cell for cell in cells]], pa.float64())
    labels = [cell.value if isinstance(cell, CellError) else to_label(cell) for cell in cells]
    return pa.chunked_array([labels], pa.string())


def _validate_no_merged_rows(path: Path) -> None:
    """Reject merged rows in an OpenDocument file: all but the first would read as empty."""
    with ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{path} has cells that are merged over rows; save it as .xlsx")

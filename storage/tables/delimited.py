"""Read text whose columns are separated by a delimiter, or aligned with spaces."""

import re
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from catfit.errors import InputError
from catfit.storage.tables.cells import Cells
from catfit.storage.tables.layout import SAMPLE_ROW_COUNT, Layout, find_text_layout, validate_quotes
from catfit.storage.tables.source import (
    TableFormat,
    TableSource,
    translate_read_errors,
    validate_row_count,
)
from catfit.storage.tables.streams import (
    list_encoding_notes,
    open_bytes,
    open_text,
    resolve_encoding,
)

_SAMPLE_CHARACTER_COUNT = 2**20
_BLOCK_BYTES = 2**23
_FOOTER = re.compile(r'"?[A-Za-z ]+"?')  # such as the END OF FILE that ends Gorilla's exports


def open_delimited_text(
    path: Path, table_format: TableFormat, expected_names: Collection[str]
) -> TableSource:
    """Detect the delimiter and header of the file at `path` from its first lines.

    Raises:
        InputError: The file is empty, or its layout cannot be determined.
    """
    encoding = resolve_encoding(path, table_format.encoding)
    notes = list_encoding_notes(table_format.encoding, encoding)
    table_format = table_format._replace(encoding=encoding)
    with open_text(path, encoding) as file:
        sample = file.read(_SAMPLE_CHARACTER_COUNT)
    is_truncated = len(sample) == _SAMPLE_CHARACTER_COUNT
    lines = sample.removeprefix("\ufeff").split("\n")
    lines = (lines[:-1] if is_truncated else lines)[:SAMPLE_ROW_COUNT]
    delimiter, layout = find_text_layout(lines, table_format, expected_names, path)
    trial_lines = lines[layout.first_trial_index :]
    reader = _DelimitedReader(
        path,
        table_format,
        layout,
        delimiter,
        is_aligned=delimiter == " " and any(line != " ".join(line.split()) for line in trial_lines),
        ends_at_header=len(lines) == layout.first_trial_index < SAMPLE_ROW_COUNT
        and not is_truncated,
    )
    return TableSource(
        path.name,
        layout.header,
        reader.read_columns,
        accepts_names=True,
        metadata_row_count=layout.metadata_row_count,
        notes=notes,
    )


@dataclass(frozen=True)
class _DelimitedReader:
    path: Path
    table_format: TableFormat
    layout: Layout
    delimiter: str
    is_aligned: bool  # runs of spaces separate the columns
    ends_at_header: bool

    def read_columns(self, indices: list[int]) -> Cells:
        header, first_index = self.layout.header, self.layout.first_trial_index
        decimal = self.table_format.decimal
        if self.ends_at_header:  # Arrow rejects such a file
            columns = {header[index]: pa.chunked_array([], pa.string()) for index in indices}
            return Cells(columns, np.empty(0, np.int32), decimal)

        blank_numbers: list[int] = []
        malformed_rows: list[pyarrow.csv.InvalidRow] = []

        def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f'{self.delimiter} \t"'):
                blank_numbers.append(row.number)
                return "skip"
            malformed_rows.append(row)
            return "skip" if len(malformed_rows) == 1 and _FOOTER.fullmatch(row.text) else "error"

        with translate_read_errors(self.path), ThreadPoolExecutor(1) as executor:
            line_count = executor.submit(self._count_lines)
            try:
                batches = self._read_batches(indices, handle_invalid_row)
            except pa.ArrowInvalid:
                self._validate_quotes()
                if malformed_rows:
                    raise self._build_width_error(malformed_rows[0]) from None
                raise
            skipped_numbers = [*blank_numbers, *(row.number for row in malformed_rows)]
            last_number = first_index + sum(map(len, batches)) + len(skipped_numbers)
            if line_count.result() > last_number:  # some cell spans lines
                self._validate_quotes()
        columns = {
            header[index]: pa.chunked_array([batch[str(index)] for batch in batches], pa.string())
            for index in indices
        }
        row_numbers = np.delete(
            np.arange(first_index + 1, last_number + 1, dtype=np.int32),
            np.array(skipped_numbers, int) - first_index - 1,
        )
        cells = Cells(columns, row_numbers, decimal, len(blank_numbers), len(malformed_rows))
        if malformed_rows and malformed_rows[0].number < cells.row_numbers.max(initial=0):
            self._validate_quotes()
            raise self._build_width_error(malformed_rows[0])  # trials follow it, so it is no footer
        return cells

    def _read_batches(
        self, indices: list[int], handle_invalid_row: Callable[[pyarrow.csv.InvalidRow], str]
    ) -> list[pa.RecordBatch]:
        """Read the columns at `indices` as text. The batches name each column by its index."""
        stream, encoding = open_bytes(self.path), self.table_format.encoding
        if self.is_aligned:
            with open_text(self.path, encoding) as file:
                text = "\n".join(" ".join(line.split()) for line in file) + "\n"
            stream, encoding = pa.BufferReader(text.encode()), "utf-8"
        names, batches, row_count = list(map(str, indices)), [], 0
        for batch in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # with threads, Arrow does not report an invalid row's number
                skip_rows=self.layout.first_trial_index,
                column_names=[str(index) for index in range(len(self.layout.header))],
                encoding=encoding,
                block_size=_BLOCK_BYTES,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.string())
            ),
        ):
            batches.append(batch)
            row_count += len(batch)
            validate_row_count(row_count, self.path)
        return batches

    def _count_lines(self) -> int:
        line_count, last_character = 0, "\n"
        with open_text(self.path, self.table_format.encoding, "replace") as file:
            while text := file.read(_SAMPLE_CHARACTER_COUNT):
                line_count, last_character = line_count + text.count("\n"), text[-1]
        return line_count + (last_character != "\n")

    def _validate_quotes(self) -> None:
        first_index = self.layout.first_trial_index
        # Only the columns that are read must be decodable.
        with open_text(self.path, self.table_format.encoding, "replace") as file:
            lines = ("\n" if index < first_index else line for index, line in enumerate(file))
            validate_quotes(lines, self.delimiter, len(self.layout.header), self.path)

    def _build_width_error(self, row: pyarrow.csv.InvalidRow) -> InputError:
        return InputError(
            f"row {row.number} of {self.path} has {row.actual_columns} cells, not "
            f"{len(self.layout.header)}: {row.text[:80]!r}; correct it, or delete it if it is not "
            "a trial"
        )

"""Read JSON and JSON Lines, in which each trial is an object."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from catfit.errors import InputError
from catfit.storage.tables.frames import open_frame
from catfit.storage.tables.layout import select_table
from catfit.storage.tables.source import TableFormat, TableSource
from catfit.storage.tables.streams import open_text, resolve_encoding


def open_json(
    path: Path, table_format: TableFormat, expected_names: Collection[str]
) -> TableSource:
    """Open an array of objects, which may be a member of the top-level object.

    Raises:
        InputError: The file is not JSON, or has no or several arrays that could hold the trials.
    """
    document = _parse_json(_read_text(path, table_format), path)
    members = document if isinstance(document, dict) else {path.stem: document}
    frames = {name: _build_frame(value) for name, value in members.items() if _is_table(value)}
    if not frames:
        raise InputError(
            f"{path} holds no array of objects; save each trial as an object, as pandas' to_json "
            'does with orient="records"'
        )
    headers = {name: [list(frame.columns)] for name, frame in frames.items()}
    name = select_table(headers, table_format.sheet, expected_names, path, "array")
    return open_frame(frames[name], table_format, path.name)


def open_json_lines(
    path: Path, table_format: TableFormat, expected_names: Collection[str]
) -> TableSource:
    """Open a file in which each line is an object, or an array of objects as JATOS exports them.

    Raises:
        InputError: A line holds anything else.
    """
    records = []
    for number, line in enumerate(_read_text(path, table_format).split("\n"), 1):
        value = _parse_json(line, path, number) if line.strip() else []
        line_records = value if isinstance(value, list) else [value]
        if line_records and not _is_table(line_records):
            raise InputError(
                f"line {number} of {path} is not a JSON object; correct it, or delete it"
            )
        records += line_records
    if not records:
        raise InputError(f"{path} is empty")
    return open_frame(_build_frame(records), table_format, path.name)


def _read_text(path: Path, table_format: TableFormat) -> str:
    with open_text(path, resolve_encoding(path, table_format.encoding)) as file:
        return file.read().removeprefix("\ufeff")


def _parse_json(text: str, path: Path, first_line_number: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        advice = "; if each line is a JSON value, end the file's name in .jsonl"
        raise InputError(
            f"{path} is not valid JSON in line {first_line_number + error.lineno - 1}, column "
            f"{error.colno} ({error.msg}){advice if error.lineno > 1 else ''}"
        ) from None
    except (RecursionError, ValueError) as error:  # Python's limits on nesting and on digits
        raise InputError(f"cannot read {path}: {error}") from None


def _is_table(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _build_frame(records: list[dict[str, Any]]) -> Any:
    import pandas as pd

    return pd.DataFrame(records, dtype=object)  # inferred types would round long integer ids

"""Draft a study for a table of trials."""

import os
from pathlib import Path
from typing import Any

from catfit.config.paths import expand_user
from catfit.data.draft import draft_study
from catfit.errors import InputError
from catfit.storage.files import write_atomically
from catfit.storage.tables.streams import strip_compression_suffix


def init(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Path:
    """Write a commented study for a table, and return its path.

    The "catfit" logger gets a warning for each setting that is left for the user to fill in.

    Args:
        data: The path of the table, a pattern of files with a *, a DataFrame or an Arrow table.
        out: The path of the study. By default it is in the working directory, and is the table's
            name with the suffix .toml, or study.toml if it has no single name.
        encoding: The encoding of a text file.
        sheet: The sheet, or other table, to read in a file that has several.

    Raises:
        InputError: The study exists already, or the table cannot be read.
    """
    table = expand_user(data) if isinstance(data, str | os.PathLike) else data
    is_path = isinstance(table, Path)
    name = strip_compression_suffix(table).stem if is_path and "*" not in table.name else "study"
    study_path = expand_user(out) if out else Path(f"{name}.toml")
    if study_path.exists():
        raise InputError(f"{study_path} exists already; choose another name with --out")
    file = os.path.relpath(table.absolute(), study_path.resolve().parent) if is_path else None
    text = draft_study(table, file, encoding, sheet)
    with write_atomically(study_path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return study_path

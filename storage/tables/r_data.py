"""Read the tables among the variables that R has saved. No code in the file is run."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from catfit.errors import InputError
from catfit.storage.tables.frames import open_frame
from catfit.storage.tables.layout import select_table
from catfit.storage.tables.source import (
    MAX_PARSED_BYTES,
    TableFormat,
    TableSource,
    translate_parser_errors,
    validate_byte_count,
)

# The compressions of R's save(), by the first two bytes of the file.
_R_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def open_r_data(
    path: Path, table_format: TableFormat, expected_names: Collection[str]
) -> TableSource:
    """Open a data frame in an .rda, .RData or .rds file.

    Raises:
        InputError: The file is corrupt or too large, or has no or several candidate data frames.
    """
    import pandas as pd
    import rdata

    with path.open("rb") as file:
        open_file = _R_OPENERS.get(file.read(2), open)
    with translate_parser_errors(path, "R", "export the trials with write.csv"):
        with open_file(path, "rb") as file:  # rdata would decompress without a limit
            content = file.read(MAX_PARSED_BYTES + 1)
        validate_byte_count(len(content), MAX_PARSED_BYTES, path)
        value = rdata.conversion.convert(rdata.parser.parse_data(content))
    variables = value if isinstance(value, Mapping) else {path.stem: value}
    frames = {
        str(name): frame for name, frame in variables.items() if isinstance(frame, pd.DataFrame)
    }
    if not frames:
        raise InputError(f"{path} holds no data frame; convert the trials with as.data.frame")
    headers = {name: [list(map(str, frame.columns))] for name, frame in frames.items()}
    name = select_table(headers, table_format.sheet, expected_names, path, "data frame")
    return open_frame(frames[name], table_format, path.name)

"""The in-memory forms of a table."""

from typing import Any

type Columns = dict[str, Any]  # arrays or lists of equal length, by column name
type Row = dict[str, Any]  # values by column name

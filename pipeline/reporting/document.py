"""A result's text, independent of whether it is rendered for a terminal or as HTML."""

from collections.abc import Sequence
from typing import NamedTuple

from catfit.config.data import DataReport

MISSING_CELL = "–"


class Table(NamedTuple):
    """Formatted cells. A table that is not `in_terminal` appears only in the HTML report."""

    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    note: str = ""
    in_terminal: bool = True

    def drop_empty_columns(self) -> Table:
        """Return the table without the columns in which every cell is missing."""
        indices = [
            index
            for index in range(len(self.header))
            if any(row[index] != MISSING_CELL for row in self.rows)
        ]
        header, *rows = (tuple(row[i] for i in indices) for row in (self.header, *self.rows))
        return self._replace(header=header, rows=rows)


class Document(NamedTuple):
    """`headline` and `methods` are lists of sentences."""

    title: str
    headline: list[str]
    tables: list[Table]
    methods: list[str]


def format_number(value: float | None, spec: str = "z.3f") -> str:
    """Format `value` with the format `spec`, and None as a missing cell."""
    return MISSING_CELL if value is None else f"{value:{spec}}"


def format_with_error(value: float | None, error: float | None, spec: str = "z.4f") -> str:
    """Format `value ±error`, leaving out an error of None."""
    if value is None:
        return "undefined"
    spec = spec if abs(value) < 1e6 else ".3g"
    return f"{value:{spec}}" if error is None else f"{value:{spec}} ±{error:{spec}}"


def format_range(bounds: tuple[float, float] | None) -> str:
    """Format the range of a parameter, or "fixed" for None."""
    return f"{bounds[0]:g} to {bounds[1]:g}" if bounds else "fixed"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, in the regular plural unless the count is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def join_names(names: Sequence[str]) -> str:
    """Join one or more names as "a, b and c"."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def describe_data(data: DataReport | None) -> list[str]:
    """Return sentences on how many rows of a table were read, dropped and scored."""
    if data is None:
        return []
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in data.dropped.items())
    marked = ", ".join(f"{count:,} {name}" for name, count in data.marked.items())
    counts = (
        f"Read {data.rows:,} rows of {data.source}, and dropped {dropped or 'none'}. "
        f"{format_count(data.participants, 'participant')} gave {data.scored:,} responses."
    )
    return [f"{counts} Trials: {marked}." if marked else counts, *data.notes]

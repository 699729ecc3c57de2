"""Render text and tables for a terminal."""

import rich.table
from rich import box
from rich.console import Console

from catfit.reporting.document import Table
from catfit.reporting.results import RunResult
from catfit.storage.run_layout import REPORT

_NON_TERMINAL_WIDTH = 160  # numbers are easier to read in a long line than wrapped


def print_run_result(result: RunResult) -> None:
    """Print a result's tables, headline and findings, and where its report is."""
    document = result.build_document()
    for table in document.tables:
        if table.in_terminal:
            print_table(table)
    for line in document.headline:
        print_text(line, "bold")
    for finding in result.findings:
        print_text(f"• {finding}")
    if result.folder is None:
        print_text(
            "\n--out DIR also writes a report with figures, Parquet tables and an MLflow run."
        )
        return
    from catfit.storage.files import format_location

    print_text(f"\nReport: {format_location(result.folder)}/{REPORT}")
    print_text("`catfit ui` gives the link to the run in MLflow.")


def print_text(text: str, style: str | None = None) -> None:
    """Print `text` literally, with an optional Rich style."""
    _create_console().print(text, style=style, soft_wrap=True)


def print_table(table: Table) -> None:
    """Print a table with its title and note."""
    grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    grid.add_column(table.header[0], no_wrap=all(" " not in row[0] for row in table.rows))
    for name in table.header[1:]:
        grid.add_column(name, overflow="fold")
    for row in table.rows:
        grid.add_row(*row)
    if table.title:
        print_text(table.title, "bold")
    console = _create_console()
    console.width = console.width if console.is_terminal else _NON_TERMINAL_WIDTH
    grid.padding = (0, 1 if console.width >= 90 else 0, 0, 0)
    console.print(grid)
    print_text(f"{table.note}\n" if table.note else "")


def _create_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)

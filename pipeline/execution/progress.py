"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_LOG_INTERVAL_SECONDS = 10.0


class ProgressState(NamedTuple):
    """`unit` is a plural noun. An infinite `best_loss` is not shown."""

    completed: int
    total: int
    unit: str
    best_loss: float = math.inf


@contextmanager
def display_progress(
    initial: ProgressState, is_enabled: bool
) -> Iterator[Callable[[ProgressState], None]]:
    """Provide a function that updates the display."""
    console, (completed, total, unit, _) = Console(stderr=True), initial
    is_interactive = console.is_terminal or console.is_jupyter
    bar = Progress(
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        f"{unit}{{task.description}} ·",
        TimeRemainingColumn(),
        "left",
        console=console,
        disable=not (is_enabled and is_interactive and completed < total),
        refresh_per_second=4,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=total, completed=completed)
    last_log_time = time.monotonic()

    def update(state: ProgressState) -> None:
        nonlocal last_log_time
        loss_text = f", best loss {state.best_loss:.4g}" if state.best_loss < math.inf else ""
        bar.update(task, completed=state.completed, description=loss_text)
        is_log_due = time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS
        if is_enabled and not is_interactive and is_log_due:
            remaining = bar.tasks[0].time_remaining
            estimate = "" if remaining is None else f", {remaining:.0f} s left"
            console.print(f"{state.completed}/{total} {unit}{loss_text}{estimate}", highlight=False)
            last_log_time = time.monotonic()

    if is_enabled and completed:
        console.print(f"Resuming after {completed:,} of {total:,} {unit}.", highlight=False)
    with bar:
        yield update

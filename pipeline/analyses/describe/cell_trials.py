"""Split a dataset's trials by cell, so that each is accumulated once."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.data.conditions import Cells
from catfit.models.core.trials import RecordedTrials


class CellTrials(NamedTuple):
    """One cell's trials, with the dataset's index of each trial and of each sequence."""

    trials: RecordedTrials
    rows: NDArray[np.intp]
    sequences: NDArray[np.intp]


def iter_cell_trials(
    trials: RecordedTrials, cells: Cells, keeps_positions: bool
) -> Iterator[CellTrials]:
    """Yield the trials of each cell. Trials that were not adjacent do not become a pair.

    Args:
        keeps_positions: Whether to keep whole sequences, with the other cells' trials not valid,
            as users' statistics expect. Otherwise only the first trial of each such run is kept.
    """
    for cell in cells:
        is_in_cell = cell.build_trial_mask()
        if keeps_positions:
            is_used = np.logical_or.reduceat(is_in_cell, trials.starts[:-1])
            is_kept = np.repeat(is_used, trials.lengths)
        else:
            follows_cell = np.roll(is_in_cell, 1)
            follows_cell[trials.starts[:-1]] = False
            is_kept = is_in_cell | follows_cell
        rows = np.flatnonzero(is_kept)
        yield _select_rows(trials, rows, is_in_cell.take(rows))


def _select_rows(
    trials: RecordedTrials, rows: NDArray[np.intp], is_in_cell: NDArray[np.bool_]
) -> CellTrials:
    """Select the ascending `rows`."""
    edges = np.searchsorted(rows, trials.starts)
    sequences = np.flatnonzero(np.diff(edges))
    columns = {field.name: getattr(trials, field.name) for field in fields(trials)[1:]}
    selected: dict[str, Any] = {
        name: column.take(rows, axis=0)
        for name, column in columns.items()
        if isinstance(column, np.ndarray)
    }
    selected["valid"] &= is_in_cell
    starts = np.append(edges[sequences], len(rows))
    return CellTrials(replace(trials, starts=starts, **selected), rows, sequences)

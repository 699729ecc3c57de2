"""Shared code for tasks on ordered categories: targets, stimuli, and the reader interface."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import CENTRES, MAX_CATEGORIES, get_label_lists
from catfit.data.axis import RowAxes
from catfit.data.labels import deduplicate_labels, join_truncated, match_labels, parse_number
from catfit.data.order import TrialOrder
from catfit.data.rows import Rows
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid
from catfit.storage.tables.cells import Labels, Mask

_MAX_LISTED_LABELS = 15
_CATEGORIZATION_ADVICE = (
    'For accuracy alone, which needs neither stimuli nor an order, set task = "categorization"'
)


class OrderedTable(NamedTuple):
    """A table of ordered categories, before its responses are read. Arrays are in file order."""

    rows: Rows
    participants: Labels
    order: TrialOrder
    categories: list[str]  # the labels, from lowest to highest
    target: NDArray[np.uint8]  # from 1; 0 for a transfer item
    has_category: Mask  # false for a transfer item
    axes: RowAxes


class NumericColumns:
    """The stimuli and responses in the user's units, with NaN where they are missing or invalid."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.stimulus: Array = np.full(len(rows), np.nan)
        if rows.has_column("stimulus"):
            # A code for no response, such as 99, may be a valid stimulus.
            column = rows.get_column_name("stimulus")
            is_shared = column == rows.get_column_name("response")
            self.stimulus = rows.cells.read_numbers(
                column, rows.data.invalid if is_shared else None
            )

    @cached_property
    def response(self) -> Array:
        """Parsed on first use, since the responses of a classification need not be numbers."""
        rows = self._rows
        return rows.cells.read_numbers(rows.get_column_name("response"), rows.data.invalid)


class TaskColumns(NamedTuple):
    """The columns that depend on the task, as positions and in file order."""

    stimulus: Array  # NaN where none was presented
    response: Array  # NaN where there is no valid one
    is_shown: Mask  # a labelled exemplar was shown, and no response was made
    repeat_keys: tuple[NDArray[Any], ...]  # a correction trial repeats these columns
    bins: Array | None  # shape (rows, 2): the responses that would be recorded as this one
    grid: Grid | None = None


class TaskReader(NamedTuple):
    """How one task reads an `OrderedTable`.

    Attributes:
        allows_transfer: Whether a trial without feedback may have no category.
        read_columns: Reads stimuli and responses. Its last argument says whether to compute bins.
        validate_design: Raises `InputError` if the responses, or those of the mask of scored rows,
            contradict the study.
    """

    allows_transfer: bool
    read_columns: Callable[[OrderedTable, NumericColumns, bool], TaskColumns]
    validate_design: Callable[[OrderedTable, Array, Mask], None]


def read_ordered_targets(
    rows: Rows, allows_transfer: bool
) -> tuple[NDArray[np.uint8], list[str], Array | None]:
    """Read each row's category, from 1. A transfer item gets 0.

    Returns:
        The categories of the rows, the categories' labels and, if those are consecutive numbers,
        the borders that they imply.

    Raises:
        InputError: A target is unknown, or the order or number of the categories is unusable.
    """
    labels, is_transfer = rows.read_targets(allows_transfer)
    is_main, column = rows.is_main, rows.get_column_name("target")
    is_transfer &= is_main
    categories = next(iter(get_label_lists(rows.data.categories)), None) or _sort_numeric_labels(
        rows, labels, is_main & ~is_transfer
    )
    if not 2 <= len(categories) <= MAX_CATEGORIES:
        advice = (
            f"; if {column!r} varies continuously, add a column that groups its values into "
            "categories, name that as target under [data.columns], and give their borders"
        )
        raise InputError(
            f"there must be 2 to {MAX_CATEGORIES} categories, not {len(categories):,}"
            f"{advice if len(categories) > MAX_CATEGORIES else ''}"
        )
    rows.note_similar_labels(column, categories)
    numbers = np.array([parse_number(label) for label in categories], float)
    target, default_borders = rows.match_setting(labels, "categories", categories) + 1, None
    is_known = is_transfer | (target > 0)
    if (np.diff(numbers) == 1).all() and not isinstance(rows.data.categories, dict):
        default_borders = np.append(numbers, numbers[-1] + 1)
        # Practice may show the two out-of-bounds categories.
        outer_indices = match_labels(labels, [f"{numbers[0] - 1:g}", f"{numbers[-1] + 1:g}"])
        target[outer_indices == 1] = len(categories) + 1
        is_known |= ~is_main & (outer_indices >= 0)
    rows.reject_targets(labels, ~is_known, categories)
    return (target * ~is_transfer).astype(np.uint8), categories, default_borders


def convert_stimuli(table: OrderedTable, values: Array, is_presented: Mask) -> Array:
    """Return the position of the stimulus in the rows of `is_presented`, and NaN in the others.

    `values` is the stimulus column. Without such a column, `data.stimuli` applies.

    Raises:
        InputError: A stimulus is missing, or the study does not state the stimuli at all.
    """
    rows = table.rows
    if not is_presented.any():
        return np.full(len(rows), np.nan)
    if not rows.has_column("stimulus"):
        if not rows.data.stimuli:
            raise InputError(
                "the stimuli are not stated: name their column as stimulus under [data.columns]. "
                "If each category has a single stimulus, list those values as stimuli under "
                f'[data], or set stimuli = "{CENTRES}" there to use the centres of the categories. '
                f"{_CATEGORIZATION_ADVICE}"
            )
        if rows.data.stimuli == CENTRES:
            rows.notes.append("Each stimulus is taken to be the centre of its category.")
            return np.where(is_presented, table.target + 0.5, np.nan)
        values = table.axes.get_category_stimuli(table.target)
    problem = f"the column {rows.get_column_name('stimulus')!r} has a missing value"
    rows.cells.reject_rows(is_presented & np.isnan(values), problem)
    positions = table.axes.convert_column(np.where(is_presented, values, np.nan), "stimulus")
    positions[~is_presented] = np.nan  # the hash depends on the bit pattern of a NaN
    return positions


def _sort_numeric_labels(rows: Rows, targets: Labels, mask: Mask) -> list[str]:
    """Sort the distinct `targets` in the rows of `mask`, which must be equally spaced numbers."""
    selected = targets.filter_rows(mask)
    labels = deduplicate_labels(selected.names)
    numbers = np.array([parse_number(label) for label in labels], float)
    steps = np.diff(np.sort(numbers))
    if len(labels) > MAX_CATEGORIES or (np.isclose(steps, steps[:1]) & (steps > 0)).all():
        return [labels[index] for index in np.argsort(numbers)]
    message = (
        f"the order of the labels in {rows.get_column_name('target')!r} is not evident "
        f"({join_truncated(labels, _MAX_LISTED_LABELS)}); list them from lowest to highest under "
        '[data], as categories = ["lowest", …, "highest"]'
    )
    if (is_single := selected.select_rows((np.bincount(selected.codes) == 1).tolist())).any():
        location = rows.cells.format_location(rows.cells.row_numbers[mask][is_single])
        message += (
            f". The targets in {location} occur nowhere else; select any row that is no trial, "
            "such as a total, as not_trials under [data]"
        )
    raise InputError(f"{message}. {_CATEGORIZATION_ADVICE}")

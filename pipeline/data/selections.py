"""Evaluate the settings of a study that select rows, such as `keep` and `practice`."""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from catfit.config.data import Data, Range, Selection, get_label_lists
from catfit.data.labels import match_labels, parse_indices, parse_number
from catfit.errors import InputError, format_unknown_name
from catfit.models.core.estimates import Array
from catfit.storage.tables.cells import (
    MISSING_LABELS,
    Cells,
    Labels,
    Mask,
    get_cell_error_advice,
    is_cell_error,
)

_SETTINGS = ("keep", "drop", "not_trials", "practice", "study_only", "no_feedback")
_MAX_LISTED_LABELS = 20


class RowMasks(NamedTuple):
    """The outcome of a study's selections. Each mask has shape (rows,)."""

    is_trial: Mask  # not selected by `not_trials`
    is_kept: Mask  # selected by `keep`, and not by `drop`
    is_practice: Mask
    is_study_only: Mask
    has_no_feedback: Mask
    is_out_of_range: Mask  # excluded by a range of `keep` or `drop` alone, and not practice


def collect_selections(data: Data, has_phase_column: bool) -> dict[str, Selection]:
    """Return the selections of `data` by setting, with the default for `practice` filled in."""
    selections = {setting: getattr(data, setting) for setting in _SETTINGS}
    if data.practice is None:
        selections["practice"] = {"phase": ["practice"]} if has_phase_column else {}
    return selections


def evaluate_selections(
    data: Data, selections: Mapping[str, Selection], cells: Cells, header_names: Mapping[str, str]
) -> RowMasks:
    """Evaluate every selection. Labels are matched against all rows, before any filtering.

    Args:
        data: The study's settings.
        selections: The result of `collect_selections`.
        cells: The rows of the table.
        header_names: The header's spelling of each column that a selection names.

    Raises:
        InputError: A selected label never occurs, a range is applied to text, or a cell is a
            spreadsheet error.
    """
    listed_labels: dict[str, list[str]] = {}
    for selection in selections.values():
        for name, condition in selection.items():
            if not isinstance(condition, Range):
                listed_labels.setdefault(name, []).extend(condition)
    columns = {name: cells.read_labels(header_names[name]) for name in listed_labels}

    def evaluate_selection(setting: str, candidates: Mask, uses_ranges: bool = True) -> Mask:
        mask = candidates & bool(selections[setting])
        ranges = {}
        for name, condition in selections[setting].items():
            if not isinstance(condition, Range):
                mask &= _select_labels(data, setting, name, condition, columns[name], cells)
            elif uses_ranges:
                ranges[name] = condition.inclusive_bounds
        for name, (lower, upper) in ranges.items():  # last, so that other rows may hold text
            values = _read_numbers(data, setting, cells, header_names[name], mask)
            mask[mask.copy()] = (lower <= values) & (values <= upper)
        return mask

    is_trial = ~evaluate_selection("not_trials", np.ones(len(cells), np.bool_))
    is_retained = is_trial & ~evaluate_selection("drop", is_trial)
    is_kept = evaluate_selection("keep", is_retained) if data.keep else is_retained
    for name, labels in columns.items():
        # An error in a column of `keep` would itself filter out its row.
        is_relevant = is_retained if name in data.keep else is_kept
        validate_no_cell_errors(cells, labels, header_names[name], listed_labels[name], is_relevant)
    has_drop_range = any(isinstance(condition, Range) for condition in data.drop.values())
    is_kept_by_labels = is_trial if has_drop_range else is_retained
    if data.keep:
        is_kept_by_labels = evaluate_selection("keep", is_kept_by_labels, uses_ranges=False)
    is_practice = evaluate_selection("practice", is_trial)
    return RowMasks(
        is_trial,
        is_kept,
        is_practice,
        evaluate_selection("study_only", is_kept),
        evaluate_selection("no_feedback", is_kept),
        is_kept_by_labels & ~is_kept & ~is_practice,
    )


def _select_labels(
    data: Data, setting: str, name: str, selected: list[str], labels: Labels, cells: Cells
) -> Mask:
    """Return the rows whose label is in `selected`, in which "" stands for every missing value."""
    distinct = Labels(np.arange(len(labels.names), dtype=np.int32), labels.names)
    indices = match_labels(distinct, selected)
    is_selected, matched_labels = indices >= 0, {selected[index] for index in indices if index >= 0}
    if "" in selected:
        responses = list(chain.from_iterable(get_label_lists(data.responses)))
        is_missing = distinct.is_missing & (match_labels(distinct, responses) < 0)
        is_selected |= is_missing
        if is_missing.any() or cells.blank_row_count:  # blank rows are already dropped
            matched_labels.add("")
    unmatched_labels = [label for label in selected if label not in matched_labels]
    if unmatched_labels and getattr(data, setting):  # the default of `practice` need not occur
        examples = [label or '""' for label in labels.names[:_MAX_LISTED_LABELS]]
        message = format_unknown_name(unmatched_labels[0], examples, f"label of {name!r}")
        if unmatched_labels[0].lower() in MISSING_LABELS and distinct.is_missing.any():
            message = (
                f'the column {name!r} has no {unmatched_labels[0]!r}; select missing values with ""'
            )
        raise InputError(f"data.{setting}: {message}")
    return labels.select_rows(is_selected)


def _read_numbers(data: Data, setting: str, cells: Cells, column: str, mask: Mask) -> Array:
    """Return the numbers in the rows of `mask`, or those within labels such as trl007.

    A missing value gives NaN, as does text that is listed as `invalid`.
    """
    cells = cells.select_column(column, mask)
    # A numeric code for no response, such as 9, may be a valid number in this column.
    invalid = [label for label in data.invalid if parse_number(label) is None]
    try:
        return cells.read_numbers(column, invalid)
    except InputError as error:
        labels = cells.read_labels(column)
        has_value = ~labels.is_missing & (match_labels(labels, invalid) < 0)
        labels = labels.filter_rows(has_value)
        indices = parse_indices(labels.names)
        if None in indices or any(parse_number(label) is not None for label in labels.names):
            raise InputError(f"data.{setting} has a range, but {error}") from None
    values = np.full(len(cells), np.nan)
    values[has_value] = np.array(indices)[labels.codes]
    return values


def validate_no_cell_errors(
    cells: Cells,
    labels: Labels,
    column: str,
    allowed: Collection[str] = (),
    mask: Mask | bool = True,
) -> None:
    """Raise `InputError` for a spreadsheet error in the rows of `mask`, unless it is `allowed`."""
    for code, label in enumerate(labels.names):
        if is_cell_error(label) and label not in allowed:
            problem = f"the column {column!r} holds {label!r}"
            cells.reject_rows((labels.codes == code) & mask, problem, get_cell_error_advice(label))

"""Read production trials, in which the participant produces an exemplar of a category."""

import numpy as np

from catfit.data.design_checks import validate_production_offset
from catfit.data.labels import parse_number
from catfit.data.missing_codes import find_missing_code
from catfit.data.ordered_table import (
    NumericColumns,
    OrderedTable,
    TaskColumns,
    TaskReader,
    convert_stimuli,
)
from catfit.data.response_bins import compute_bins_and_grid
from catfit.data.rows import Rows
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.storage.tables.cells import Mask


def _read_columns(table: OrderedTable, values: NumericColumns, with_bins: bool) -> TaskColumns:
    rows = table.rows
    if rows.data.unknown_responses:
        raise InputError(
            "unknown_responses applies to labels, not to productions; list their codes as invalid, "
            'or set task = "classification"'
        )
    _use_targets_as_stimuli(rows, table.categories)
    rows.cells.reject_rows(~table.has_category, "a production needs a target, but there is none")
    # A practice trial with a response and no stimulus was itself a production.
    is_produced = np.isnan(values.stimulus) & ~np.isnan(values.response)
    is_shown = ~rows.is_main & ~is_produced
    rows.cells.release_columns()
    stimulus = convert_stimuli(table, values.stimulus, is_shown)
    response_values = np.where(is_shown, np.nan, values.response)
    advice = "if the value is a code for no response, list it as invalid under [data]"
    response = table.axes.convert_column(response_values, "response", advice)
    _validate_range(table, response_values, response)
    bins, grid = compute_bins_and_grid(rows, table.axes, response_values, response, with_bins)
    return TaskColumns(stimulus, response, is_shown, (table.target,), bins, grid)


def _use_targets_as_stimuli(rows: Rows, categories: list[str]) -> None:
    """Default `data.stimuli` to targets such as 600, 900 and 1200, which imply no other borders."""
    data, numbers = rows.data, np.array(list(map(parse_number, categories)), float)
    steps = np.diff(numbers)
    is_configured = data.borders or data.stimuli or isinstance(data.categories, dict)
    if not is_configured and (steps > 0).all() and (steps != 1).any():
        rows.data = data.derive(stimuli=numbers)
        rows.notes.append(
            "The targets are taken to be the stimuli's values, in the units of the responses, with "
            "borders midway between them."
        )


def _validate_range(table: OrderedTable, values: Array, positions: Array) -> None:
    """Reject responses in the wrong units, codes for no response, and extreme outliers."""
    rows, category_count = table.rows, len(table.categories)
    distance = abs(positions - (category_count + 2) / 2)  # from the centre of all categories
    is_far = distance > category_count / 2 + 1
    advice = "check borders under [data], or list the value as invalid"
    if np.count_nonzero(is_far) > np.count_nonzero(~np.isnan(values)) / 2:
        rows.cells.reject_rows(is_far, "most responses lie far outside the borders:", advice)
    code = (
        None
        if rows.data.choices
        else find_missing_code(values, positions, table.target, category_count)
    )
    if code is not None:
        rows.cells.reject_rows(
            values == code,
            f"the response {code:.15g} lies outside the borders and recurs whatever the target,",
            f"if it is a code for no response, set invalid = [{code:.15g}] under [data]; if it is "
            "a value of the response scale, list the scale's values as choices",
        )
    problem = "the response lies very far outside the borders"
    rows.cells.reject_rows(distance > 10 * category_count, problem, advice)


def _validate_design(table: OrderedTable, response: Array, is_scored: Mask) -> None:
    validate_production_offset(table.rows, table.target, response, is_scored)


PRODUCTION_READER = TaskReader(
    allows_transfer=False, read_columns=_read_columns, validate_design=_validate_design
)

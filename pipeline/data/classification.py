"""Read classification trials, in which the participant names the category of a stimulus."""

import numpy as np

from catfit.data.design_checks import validate_shared_categories
from catfit.data.ordered_table import (
    NumericColumns,
    OrderedTable,
    TaskColumns,
    TaskReader,
    convert_stimuli,
)
from catfit.data.recorded import read_category_responses
from catfit.models.core.estimates import Array
from catfit.storage.tables.cells import Mask


def _read_columns(table: OrderedTable, values: NumericColumns, with_bins: bool) -> TaskColumns:
    rows = table.rows
    response = read_category_responses(rows, table.categories)
    if not rows.has_column("stimulus"):
        problem = "there is no stimulus column for the transfer items"
        rows.cells.reject_rows(~table.has_category, problem)
    rows.cells.release_columns()
    stimulus = convert_stimuli(table, values.stimulus, np.ones(len(rows), np.bool_))
    bins = np.column_stack([response, response + 1]) if with_bins else None
    return TaskColumns(stimulus, response, ~rows.is_main, (table.target, stimulus), bins)


def _validate_design(table: OrderedTable, response: Array, is_scored: Mask) -> None:
    validate_shared_categories(
        table.participants, table.target, response, table.categories, table.rows.sequence_noun
    )


CLASSIFICATION_READER = TaskReader(
    allows_transfer=True, read_columns=_read_columns, validate_design=_validate_design
)

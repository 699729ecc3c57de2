"""Load a table of production or classification on ordered categories."""

from typing import Any

import numpy as np

from catfit.config.data import Data
from catfit.data.axis import RowAxes
from catfit.data.classification import CLASSIFICATION_READER
from catfit.data.corrections import find_correction_trials
from catfit.data.dataset import Dataset, build_dataset
from catfit.data.design_checks import validate_response_mapping, validate_stimuli
from catfit.data.hashing import hash_ordered_trials
from catfit.data.labels import match_labels, parse_number
from catfit.data.order import sort_trials
from catfit.data.ordered_table import (
    NumericColumns,
    OrderedTable,
    TaskColumns,
    read_ordered_targets,
)
from catfit.data.participants import note_identical_participants, read_participants
from catfit.data.production import PRODUCTION_READER
from catfit.data.recorded import TrialLayout
from catfit.data.rows import Rows
from catfit.errors import InputError
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.storage.tables.cells import Mask

_READERS = {"classification": CLASSIFICATION_READER, "production": PRODUCTION_READER}
# Proportions of the responses that equal a category label. Between the two, the task is ambiguous.
_MAX_PRODUCTION_LABEL_RATE, _MIN_CLASSIFICATION_LABEL_RATE = 0.25, 0.9


def load_ordered_trials(
    data: Data, table: Any = None, task: str | None = None, with_bins: bool = False
) -> Dataset[OrderedTrials]:
    """Read, validate and sort the trials of a study.

    Args:
        data: The study's `[data]` section.
        table: A DataFrame or an Arrow table that replaces `data.file`.
        task: "classification" or "production". By default it is inferred from the table.
        with_bins: Whether to compute the response bins, which a likelihood needs.

    Raises:
        InputError: The table cannot be read, or contradicts `data`.
    """
    rows = Rows(data, table)
    participants = read_participants(rows)
    order = sort_trials(rows, participants)
    allows_transfer = not task or _READERS[task].allows_transfer
    target, categories, default_borders = read_ordered_targets(rows, allows_transfer)
    values = NumericColumns(rows)
    task = task or _infer_task(rows, values, categories)
    reader = _READERS[task]

    has_category = ~rows.is_main | (target > 0)
    axes = RowAxes(rows, len(categories), default_borders)
    ordered_table = OrderedTable(rows, participants, order, categories, target, has_category, axes)
    layout = TrialLayout(rows, order, categories, has_category)
    annotations = layout.read_annotations()
    columns = reader.read_columns(ordered_table, values, with_bins)
    del values  # frees two columns of a large table

    response = columns.response
    is_scored = layout.find_scored_rows(response)
    validate_stimuli(
        rows, participants, order, target, np.where(has_category, columns.stimulus, np.nan)
    )
    validate_response_mapping(rows, participants, target, response, is_scored & has_category)
    reader.validate_design(ordered_table, response, is_scored)
    is_correct = np.floor(response) == target
    is_correction = find_correction_trials(
        rows, order, columns.repeat_keys, is_correct, ~np.isnan(response)
    )

    recording = _build_trials(ordered_table, layout, columns, is_scored & ~is_correction)
    note_identical_participants(rows, recording, annotations.people)
    masks = layout.build_report_masks(response, is_correction)
    sha256 = hash_ordered_trials(recording, participants.names)
    return build_dataset(rows, recording, participants.names, annotations, task, sha256, masks)


def _infer_task(rows: Rows, values: NumericColumns, categories: list[str]) -> str:
    """Infer classification if responses come with a stimulus or are labels, else production."""
    data = rows.data
    if data.choices or data.resolution:
        return "production"
    if (
        data.responses
        or data.unknown_responses
        or (~np.isnan(values.stimulus) & rows.is_main).any()
    ):
        return "classification"
    numbers = [parse_number(label) for label in categories]
    if None in numbers and (
        not data.borders
        or (match_labels(rows.read_labels("response"), categories) >= 0).mean() > 0.5
    ):
        return "classification"
    is_label = np.isin(values.response, np.array(numbers, float))
    label_rate = is_label.sum() / max(np.isfinite(values.response).sum(), 1)
    if _MAX_PRODUCTION_LABEL_RATE < label_rate <= _MIN_CLASSIFICATION_LABEL_RATE:
        example = values.response[np.isfinite(values.response) & ~is_label][0]
        raise InputError(
            f"{label_rate:.0%} of the responses are category labels, but others such as "
            f'{example:g} are not; set task to "classification" or "production", and list any '
            "code for no response as invalid under [data]"
        )
    return "classification" if label_rate > _MIN_CLASSIFICATION_LABEL_RATE else "production"


def _build_trials(
    table: OrderedTable, layout: TrialLayout, columns: TaskColumns, is_scored: Mask
) -> OrderedTrials:
    rows, sort_column = table.rows, layout.sort_column
    # The learner needs an exemplar: the stimulus, or else the participant's own production.
    has_exemplar = ~(np.isnan(columns.stimulus) & np.isnan(columns.response))
    has_grid_by_set = columns.grid is not None and rows.data.has_axes_by_set
    return OrderedTrials(
        **layout.build_fields(table.target, is_scored),
        feedback=sort_column(~rows.has_no_feedback & has_exemplar, False),
        stimulus=sort_column(columns.stimulus, np.nan),
        response=sort_column(columns.response, np.nan),
        shown=sort_column(columns.is_shown, False),
        bins=None if columns.bins is None else sort_column(columns.bins, np.nan),
        grid=columns.grid,
        sets=sort_column(table.axes.sets.codes, 0) if has_grid_by_set else None,
    )

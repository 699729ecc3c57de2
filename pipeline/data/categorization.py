"""Load a table of responses to unordered categories. Stimuli are read only as labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import MAX_CATEGORIES, Data, get_label_lists
from catfit.data.corrections import find_correction_trials
from catfit.data.dataset import Dataset, build_dataset
from catfit.data.design_checks import validate_response_mapping
from catfit.data.feature_checks import validate_no_typos, validate_single_problem
from catfit.data.hashing import hash_ordered_trials
from catfit.data.labels import deduplicate_labels
from catfit.data.order import sort_trials
from catfit.data.participants import note_identical_participants, read_participants
from catfit.data.recorded import TrialLayout, read_category_responses
from catfit.data.rows import Rows
from catfit.errors import InputError
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.models.core.trials import RecordedTrials

_AXIS_SETTINGS = ("borders", "stimuli", "choices", "resolution")


def load_categorization_trials(data: Data, table: Any = None) -> Dataset[RecordedTrials]:
    """Read, validate and sort the trials of a study.

    Args:
        data: The study's `[data]` section.
        table: A DataFrame or an Arrow table that replaces `data.file`.

    Raises:
        InputError: The table cannot be read, or contradicts `data`.
    """
    if name := next((name for name in _AXIS_SETTINGS if getattr(data, name)), None):
        raise InputError(f"data.{name} has no effect in the categorization task; remove it")
    rows = Rows(data, table, requires_trial=False)
    participants = read_participants(rows)
    order = sort_trials(rows, participants)
    target, categories = _read_targets(rows)
    layout = TrialLayout(rows, order, categories, has_category=~rows.is_main | (target > 0))
    annotations = layout.read_annotations()
    response = read_category_responses(rows, categories)
    is_scored = layout.find_scored_rows(response)
    validate_response_mapping(rows, participants, target, response, is_scored & layout.has_category)
    stimuli = [rows.read_labels("stimulus").codes] if rows.has_column("stimulus") else []
    if stimuli:
        features = stimuli[0][order.row_indices, None]
        validate_single_problem(
            rows, order.row_indices, participants, features, target, allows_reversal=True
        )
    is_correction = find_correction_trials(
        rows, order, [target, *stimuli], response == target, ~np.isnan(response)
    )
    fields = layout.build_fields(target, is_scored & ~is_correction)
    fields |= {
        "feedback": layout.sort_column(~rows.has_no_feedback, False),
        "stimulus": np.full(len(fields["target"]), np.nan),
        "response": layout.sort_column(response, np.nan),
        "shown": layout.sort_column(~rows.is_main, False),
    }
    trials = RecordedTrials(**fields)
    note_identical_participants(rows, trials, annotations.people)
    sha256 = hash_ordered_trials(OrderedTrials(**fields), participants.names)
    masks = layout.build_report_masks(response, is_correction)
    return build_dataset(
        rows, trials, participants.names, annotations, "categorization", sha256, masks
    )


def _read_targets(rows: Rows) -> tuple[NDArray[np.uint8], list[str]]:
    """Return each row's category from 1, or 0 for a transfer item, and the categories' labels."""
    labels, is_transfer = rows.read_targets(allows_transfer=True)
    column, is_categorized = rows.get_column_name("target"), rows.is_main & ~is_transfer
    categories = next(iter(get_label_lists(rows.data.categories)), None) or deduplicate_labels(
        labels.filter_rows(is_categorized).names
    )
    if not 2 <= len(categories) <= MAX_CATEGORIES:
        raise InputError(f"there must be 2 to {MAX_CATEGORIES} categories, not {len(categories):,}")
    if not rows.data.categories:
        validate_no_typos(rows, labels, column, "list the categories under [data]", is_categorized)
    target = rows.match_setting(labels, "categories", categories) + 1
    rows.reject_targets(labels, (target == 0) & ~is_transfer, categories)
    return np.where(is_transfer, 0, target).astype(np.uint8), categories

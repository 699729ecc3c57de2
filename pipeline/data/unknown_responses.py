"""Handle responses that name no category, such as accidental key presses."""

import numpy as np

from catfit.data.labels import join_truncated, sort_labels
from catfit.data.rows import Rows
from catfit.storage.tables.cells import Labels, Mask

_MAX_LISTED_LABELS = 40


def validate_responses(
    rows: Rows, labels: Labels, is_required: Mask, is_known: Mask, advice: str
) -> None:
    """Reject unknown responses, or add a note on them if `data.unknown_responses` allows them.

    Args:
        rows: The rows of the table.
        labels: Their responses.
        is_required: The mask of the rows whose response should name a category.
        is_known: The mask of the rows whose response does.
        advice: The remedy for the error message.

    Raises:
        InputError: A required response is unknown. The message lists all such labels.
    """
    is_unknown, has_known = is_required & ~is_known, (is_required & is_known).any()
    if not is_unknown.any():
        return
    names = sort_labels(labels.filter_rows(is_unknown)).names
    labels_text = join_truncated(list(map(repr, names)), _MAX_LISTED_LABELS)
    if rows.data.unknown_responses and has_known:
        rows.notes.append(
            f"Responses that name no category count as invalid ({np.count_nonzero(is_unknown):,} "
            f"in all): {labels_text}."
        )
        return
    if has_known:
        advice += ', or set unknown_responses = "invalid" there'
    subject = f"{len(names):,} unknown labels" if len(names) > 1 else "unknown label"
    problem = f"the column {rows.get_column_name('response')!r} has the {subject} {labels_text}"
    rows.cells.reject_rows(is_unknown, problem, advice)

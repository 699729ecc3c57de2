"""Find correction trials, which repeat a trial after an error until the response is correct."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.data.order import TrialOrder
from catfit.data.rows import Rows
from catfit.storage.tables.cells import Mask

# Proportions of trials that are repeated. With two stimuli, the chance level is 0.5.
_MIN_RATE_AFTER_ERRORS, _MAX_RATE_AFTER_CORRECT = 0.9, 0.6
_MIN_RATE_DIFFERENCE = 0.1
_Z_THRESHOLD = 4


def find_correction_trials(
    rows: Rows, order: TrialOrder, keys: Sequence[NDArray[Any]], is_correct: Mask, is_answered: Mask
) -> Mask:
    """Mark the rows that repeat a trial which was not answered correctly.

    Unless `data.correction_trials` is set, this applies only if repeats are significantly more
    frequent after errors, and only to participants who nearly always have them.

    Args:
        rows: The table. All arrays have shape (rows,) and are in its order.
        order: Its trial order.
        keys: The columns in which a repeat equals the trial before it.
        is_correct: Whether the response is in the target category.
        is_answered: Whether there is a valid response.
    """
    is_correction = np.zeros(len(rows), np.bool_)
    if rows.data.correction_trials is False:
        return is_correction
    # From here on, each entry represents a pair of consecutive trials.
    is_main, first_indices = rows.is_main[order.row_indices], order.row_indices[:-1]
    is_paired = is_main[:-1] & is_main[1:] & ~rows.has_no_feedback[first_indices]
    is_paired &= ~order.is_after_gap[1:]
    is_paired[order.starts[1:-1] - 1] = False
    is_repeat = is_paired.copy()
    for sorted_key in (key[order.row_indices] for key in keys):
        is_repeat &= sorted_key[1:] == sorted_key[:-1]
    was_correct = is_correct[first_indices]
    repeats_error = is_repeat & ~was_correct
    if rows.data.correction_trials is None:
        was_error = (
            is_paired & ~was_correct & is_answered[first_indices] & ~_shift_mask(repeats_error)
        )
        # In runs of one category, trials also repeat after a correction, or after a first success.
        controls = (
            is_paired & was_correct & _shift_mask(repeats_error),
            is_paired & was_correct & ~_shift_mask(is_repeat),
        )
        if not all(_has_more_repeats(is_repeat[was_error], is_repeat[mask]) for mask in controls):
            return is_correction
        participant_indices = np.searchsorted(order.starts, np.flatnonzero(was_error), "right") - 1
        surplus = np.bincount(
            participant_indices,
            is_repeat[was_error] - _MIN_RATE_AFTER_ERRORS,
            len(order.starts) - 1,
        )
        repeats_error &= np.repeat(surplus >= 0, np.diff(order.starts))[:-1]
        rows.notes.append(
            f"Errors were often followed by the same trial again, and for {(surplus > 0).sum():,} "
            f"of {len(surplus):,} participants nearly always. Their repeats are learned from and "
            "not scored; correction_trials under [data] decides that for all."
        )
    is_correction[order.row_indices[1:]] = repeats_error
    return is_correction


def _shift_mask(mask: Mask) -> Mask:
    """Mark the entries that follow one of `mask`."""
    return np.append(False, mask)[:-1]


def _has_more_repeats(after_errors: Mask, after_correct: Mask) -> bool:
    if not (len(after_errors) and len(after_correct)):
        return False
    if after_correct.mean() > _MAX_RATE_AFTER_CORRECT:
        return False
    max_standard_error = 0.5 * (1 / len(after_errors) + 1 / len(after_correct)) ** 0.5
    threshold = max(_Z_THRESHOLD * max_standard_error, _MIN_RATE_DIFFERENCE)
    return bool(after_errors.mean() - after_correct.mean() > threshold)

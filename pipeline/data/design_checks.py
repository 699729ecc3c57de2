"""Detect that an experiment's design is not the one that its study describes.

Each mismatch would give plausible but wrong results. Arrays have shape (rows,), in file order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.data.labels import join_truncated
from catfit.data.order import TrialOrder
from catfit.data.rows import Rows
from catfit.data.sorting import rank_within_groups
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.storage.tables.cells import Labels, Mask

_Z_THRESHOLD = 4
_MIN_TRIALS = 20  # for estimating a proportion
_CHUNK_ROWS = 2**18
_MAX_LISTED_PARTICIPANTS = 5
_BY_SET_ADVICE = "by set under [data], and name the column that identifies the group as set"
_DEFAULT_BORDERS = "without borders, the label c is assumed to cover [c, c + 1)"
_BORDERS_ADVICE = "give borders under [data]"


def validate_stimuli(
    rows: Rows, participants: Labels, order: TrialOrder, target: NDArray[np.uint8], stimulus: Array
) -> None:
    """Check that stimuli lie within their targets' borders, and add a note on those that do not.

    `stimulus` holds positions, and NaN where there is no stimulus or no category.

    Raises:
        InputError: The default borders do not fit, the categories are listed in reverse, or most
            stimuli lie outside their borders from the first trials on.
    """
    has_stimulus = ~np.isnan(stimulus)
    # The upper border itself may be a stimulus of the category below it.
    is_outside = abs(stimulus - (target + 0.5)) > 0.5
    if not (outside_count := int(is_outside.sum())):
        return
    if outside_count > has_stimulus.sum() / 20 and _uses_default_borders(rows):
        problem = f"{_DEFAULT_BORDERS}, but the stimuli lie outside that"
        rows.cells.reject_rows(is_outside, problem, _BORDERS_ADVICE)
    # Labels that are reversed only after the first trials are part of the design.
    is_early = has_stimulus.copy()
    ranks = rank_within_groups(has_stimulus[order.row_indices], order.starts)
    is_early[order.row_indices] &= ranks < _MIN_TRIALS
    del ranks
    reversed_codes = np.intersect1d(
        _find_negative_correlations(participants, target, stimulus, has_stimulus),
        _find_negative_correlations(participants, target, stimulus, is_early, z_threshold=0),
    )
    if len(reversed_codes):
        raise InputError(
            "the stimuli decrease as the categories increase for "
            f"{_format_sequences(participants, reversed_codes, rows.sequence_noun)}; list the "
            "categories from lowest to highest. If groups differ in that, give them "
            f"{_BY_SET_ADVICE}"
        )
    if outside_count > has_stimulus.sum() / 2 and is_outside[is_early].mean() > 0.5:
        problem = "most stimuli lie outside their target's borders, as"
        rows.cells.reject_rows(is_outside, problem, "check borders and categories under [data]")
    rows.notes.append(f"{outside_count:,} stimuli lie outside their target's borders.")


def validate_production_offset(
    rows: Rows, target: NDArray[np.uint8], response: Array, is_scored: Mask
) -> None:
    """Raise `InputError` if productions centre on the label c, where c + 0.5 is assumed."""
    if _uses_default_borders(rows) and (scored_count := is_scored.sum()) >= _MIN_TRIALS:
        offsets = np.clip(response[is_scored] - target[is_scored], -3, 3)
        if abs(offsets.mean()) < min(0.15, 0.5 - _Z_THRESHOLD * offsets.std() / scored_count**0.5):
            raise InputError(
                f"{_DEFAULT_BORDERS}, but the responses are centred on c; {_BORDERS_ADVICE}"
            )


def validate_response_mapping(
    rows: Rows, participants: Labels, target: NDArray[Any], response: NDArray[Any], is_scored: Mask
) -> None:
    """Add a note on participants whose responses correlate negatively with the targets.

    Raises:
        InputError: At least a quarter of `participants` do, as with counterbalanced keys.
    """
    codes = _find_negative_correlations(participants, target, response, is_scored)
    if not len(codes):
        return
    sequence_list = _format_sequences(participants, codes, rows.sequence_noun)
    problem = f"responses correlate negatively with the targets for {sequence_list}"
    if len(codes) >= max(len(participants.names) / 4, 2) and not rows.data.has_labels_by_set:
        raise InputError(
            f"the {problem}; if keys or labels were counterbalanced, give responses or categories "
            f"{_BY_SET_ADVICE}. If not, correct their order, or drop those participants"
        )
    rows.notes.append(f"The {problem}, as if keys were swapped.")


def validate_shared_categories(
    participants: Labels,
    target: NDArray[np.uint8],
    response: Array,
    categories: Sequence[str],
    sequence_noun: str = "participant",
) -> None:
    """Raise `InputError` if some participants lack a category that is frequent for others.

    A classification model would assign probability to a response that was unavailable to them.
    """
    bin_count, trial_counts = len(categories) + 2, np.bincount(participants.codes)
    tested_codes = np.flatnonzero(trial_counts >= 2 * bin_count)
    offsets = np.zeros(len(trial_counts), np.int32)  # untested participants share the first row
    offsets[tested_codes] = np.arange(1, len(tested_codes) + 1) * bin_count

    def count_by_category(category: NDArray[np.uint8]) -> NDArray[np.intp]:
        bins = offsets[participants.codes] + category
        counts = np.bincount(bins, minlength=(len(tested_codes) + 1) * bin_count)
        return counts.reshape(-1, bin_count)[1:, 1:-1]

    target_counts = count_by_category(target)
    response_counts = count_by_category(np.nan_to_num(response).astype(np.uint8))
    rates = target_counts.sum(axis=0) / np.maximum(
        trial_counts[tested_codes] @ (target_counts > 0), 1
    )
    expected_counts = np.outer(trial_counts[tested_codes], rates)
    is_absent = (target_counts + response_counts == 0) & (expected_counts > _MIN_TRIALS)
    if is_absent.any():
        index = int(is_absent.any(axis=0).argmax())
        sequence_list = _format_sequences(
            participants, tested_codes[is_absent[:, index]], sequence_noun
        )
        raise InputError(
            f"the category {categories[index]!r} is never shown to, or named by, "
            f"{sequence_list}; under "
            "[data], keep one group with the same categories at a time, and list only those"
        )


def _uses_default_borders(rows: Rows) -> bool:
    return not (rows.data.borders or rows.data.stimulus_values)


def _find_negative_correlations(
    participants: Labels,
    x: NDArray[Any],
    y: NDArray[Any],
    mask: Mask,
    z_threshold: float = _Z_THRESHOLD,
) -> NDArray[np.intp]:
    """Return the participants whose correlation is `z_threshold` standard errors below zero."""
    sums = np.zeros((6, len(participants.names)))
    for start in range(0, len(mask), _CHUNK_ROWS):
        indices = start + np.flatnonzero(mask[start : start + _CHUNK_ROWS])
        x_chunk, y_chunk = x[indices].astype(float), y[indices].astype(float)
        codes = participants.codes[indices].astype(np.intp)
        terms = (None, x_chunk, y_chunk, x_chunk**2, y_chunk**2, x_chunk * y_chunk)
        for total, weights in zip(sums, terms, strict=True):
            total += np.bincount(codes, weights, len(total))
    row_count, sum_x, sum_y, sum_xx, sum_yy, sum_xy = sums
    # The covariance and the variances are scaled by `row_count` squared.
    covariance = row_count * sum_xy - sum_x * sum_y
    variance_x, variance_y = row_count * sum_xx - sum_x**2, row_count * sum_yy - sum_y**2
    is_significant = row_count * covariance**2 > z_threshold**2 * (variance_x * variance_y)
    return np.flatnonzero(is_significant & (covariance < -1e-9 * row_count**2))


def _format_sequences(participants: Labels, codes: NDArray[np.intp], noun: str) -> str:
    names = [repr(participants.names[code]) for code in codes]
    sequence_list = join_truncated(names, _MAX_LISTED_PARTICIPANTS)
    return f"{len(codes):,} of {len(participants.names):,} {noun}s ({sequence_list})"

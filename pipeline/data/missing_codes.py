"""Detect a numeric code for "no response", such as -1 or 99, among produced responses.

A code recurs outside the category borders whatever the target is. Real responses also recur there,
at the end of a scale or on a coarse grid, but they come mostly from the nearest categories, or,
if they are lapses, are spread over the neighbouring values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array

_MIN_OCCURRENCES = 3
_ISOLATION_GAP, _CONTIGUITY_GAP = 1.5, 0.25  # category widths without any response
_MIN_RELATIVE_RATE = 1 / 3  # of a code among distant targets, relative to its overall rate
_SIGNIFICANCE_LEVEL = 1e-3


class _Tail(NamedTuple):
    """The responses in or beyond one of the two outer categories."""

    values: Array  # in the user's units
    excess: Array  # category widths beyond the outer border; from -1 to 0 inside the category
    has_distant_target: NDArray[np.bool_]  # the target is in the other half of the categories


def find_missing_code(
    values: Array, positions: Array, target: NDArray[np.uint8], category_count: int
) -> float | None:
    """Return a recurring out-of-bounds value that appears to code a missing response, or None.

    Args:
        values: The responses in the user's units, shape (rows,). NaN marks a missing response.
        positions: The same responses in model units, where category c covers [c, c + 1).
        target: The category of each row, from 1.
        category_count: The number of categories.
    """
    centre = (category_count + 1) / 2
    for direction, border, is_in_tail, has_distant_target in (
        (-1, 1, positions < 2, target > centre),
        (1, category_count + 1, positions >= category_count, target < centre),
    ):
        indices = np.flatnonzero(is_in_tail)
        excess = direction * (positions[indices] - border)
        tail = _Tail(values[indices], excess, has_distant_target[indices])
        for candidate in _list_candidates(tail, direction):
            if _is_missing_code(
                tail, candidate, np.count_nonzero(has_distant_target) / len(target)
            ):
                return candidate
    return None


def _list_candidates(tail: _Tail, direction: int) -> list[float]:
    """Return the most frequent and the outermost of the recurring out-of-bounds values."""
    distinct, counts = np.unique(tail.values[tail.excess > 0], return_counts=True)
    recurring = distinct[counts >= _MIN_OCCURRENCES]
    if not len(recurring):
        return []
    return [float(distinct[counts.argmax()]), float(recurring[np.argmax(direction * recurring)])]


def _is_missing_code(tail: _Tail, candidate: float, distant_proportion: float) -> bool:
    """Test `candidate`. `distant_proportion` is the proportion of rows with a distant target."""
    is_candidate = tail.values == candidate
    occurrence_count = np.count_nonzero(is_candidate)
    distant_count = np.count_nonzero(is_candidate & tail.has_distant_target)
    if distant_count <= _MIN_RELATIVE_RATE * distant_proportion * occurrence_count:
        return False

    excess = tail.excess[is_candidate].max()
    gap = np.diff(
        np.sort(tail.excess[(tail.excess > 0) & (tail.excess <= excess)]), prepend=0
    ).max()
    if gap > _ISOLATION_GAP:
        return True
    if excess < 1 and gap < _CONTIGUITY_GAP:  # the end of a scale, which responses reach up to
        return False

    from scipy.special import bdtrc  # slow to import, and most tables never get here

    # Null hypotheses: its targets are distant as often as those of the tail's other responses, and
    # responses to distant targets are uniform over the tail's values. A code violates both.
    tail_distant_count = np.count_nonzero(tail.has_distant_target)
    other_rate = (tail_distant_count - distant_count + 1) / (
        len(tail.values) - occurrence_count + 2
    )
    p_values = (
        bdtrc(distant_count - 1, occurrence_count, other_rate),
        bdtrc(distant_count - 1, tail_distant_count, 1 / len(np.unique(tail.values))),
    )
    return bool(max(p_values) < _SIGNIFICANCE_LEVEL)

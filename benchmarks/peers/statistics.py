"""Reduce simulated trials to sums, and sums to pooled statistics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.peers.design import (
    BLOCK_COUNT,
    BLOCK_SIZE,
    CATEGORY_COUNT,
    CENTER,
    DIVERGENCE_DISTANCE,
    TRIAL_COUNT,
    Array,
)

PUSH_TABLE_SHAPE = (2, CATEGORY_COUNT, CATEGORY_COUNT)  # half, target, previous target


class TargetIndex(NamedTuple):
    """Arrays derived from the targets. Trials are flattened, with replications innermost."""

    center: Array  # of each trial's target
    neighbor_count: Array  # of each trial's target
    cell: Array  # of each trial that has a predecessor, in the push table
    repeats: Array  # the trials whose target is repeated on the next trial

    @classmethod
    def from_targets(cls, target: Array) -> TargetIndex:
        """`target` has shape (trials, replications), without practice."""
        half = np.arange(1, TRIAL_COUNT)[:, None] >= TRIAL_COUNT // 2
        return cls(
            (target + 0.5 - CENTER).astype(np.float32).ravel(),
            ((target > 1) * 1 + (target < CATEGORY_COUNT)).astype(np.float32).ravel(),
            np.ravel_multi_index((half, target[1:] - 1, target[:-1] - 1), PUSH_TABLE_SHAPE).ravel(),
            np.flatnonzero(target[1:] == target[:-1]),
        )


class Sums(NamedTuple):
    """Sums over replications, with candidates on the first axis."""

    correct: Array  # by block
    deviations: Array  # by half
    squares: Array  # by half
    pairs: Array  # after a correct trial, by cell
    pair_deviations: Array  # by cell
    # On repeats after a correct trial, x is the earlier deviation and y the later.
    x: Array
    xx: Array
    xy: Array
    yy: Array
    abs_deviation_after_correct: Array
    abs_deviation_after_error: Array
    repeats_after_error: Array
    pull: Array
    push: Array
    neighbor_count: Array
    max_distance: Array  # not a sum: each replication's maximum over responses and prototypes


def compute_sums(
    xp: Any,
    compute_push_table: Callable[[Array, Array], tuple[Array, Array]],
    target_index: TargetIndex,
    response: Array,
    correct: Array,
    pull: Array,
    push: Array,
    max_distance: Array,
) -> Sums:
    """Return the sums, computed with the array library `xp`.

    `response` and `correct` have shape (candidates, trials, replications). `pull`, `push` and
    `max_distance` have shape (candidates, replications); the first two are sums over correct
    trials. `compute_push_table` maps the flattened `correct` and deviations to `pairs` and
    `pair_deviations`.
    """

    def sum_last_axis(values: Array) -> Array:
        return xp.einsum("...i->...", values)  # faster than NumPy's `sum`

    candidate_count, _, replication_count = response.shape
    deviation = response.reshape(candidate_count, -1) - target_index.center
    weight = correct.reshape(candidate_count, -1).astype(np.float32)
    halves = deviation.reshape(candidate_count, 2, -1)
    is_after_correct = weight.take(target_index.repeats, axis=1, mode="clip")
    x = deviation.take(target_index.repeats, axis=1, mode="clip") * is_after_correct
    y = deviation.take(target_index.repeats + replication_count, axis=1, mode="clip")
    abs_deviation, is_after_error = abs(y), 1 - is_after_correct
    return Sums(
        sum_last_axis(weight.reshape(candidate_count, BLOCK_COUNT, -1)),
        sum_last_axis(halves),
        xp.vecdot(halves, halves),
        *compute_push_table(weight, deviation),
        x=sum_last_axis(x),
        xx=xp.vecdot(x, x),
        xy=xp.vecdot(x, y),
        yy=xp.vecdot(is_after_correct * y, y),
        abs_deviation_after_correct=xp.vecdot(is_after_correct, abs_deviation),
        abs_deviation_after_error=xp.vecdot(is_after_error, abs_deviation),
        repeats_after_error=sum_last_axis(is_after_error),
        pull=sum_last_axis(pull),
        push=sum_last_axis(push),
        neighbor_count=xp.vecdot(weight, target_index.neighbor_count),
        max_distance=xp.maximum(max_distance, abs(response).max(axis=1)),
    )


@np.errstate(all="ignore")
def compute_statistics(sums: Sums) -> list[dict[str, float]]:
    """Return each candidate's statistics."""
    sums = Sums(*(np.asarray(value, np.float64) for value in sums))
    candidate_count, replication_count = sums.max_distance.shape
    accuracy = sums.correct / (BLOCK_SIZE * replication_count)
    half_size = TRIAL_COUNT // 2 * replication_count
    sd = np.sqrt((sums.squares - sums.deviations**2 / half_size) / (half_size - 1))
    pairs, table = (
        sums.pairs.reshape(candidate_count, *PUSH_TABLE_SHAPE),
        sums.pair_deviations.reshape(candidate_count, *PUSH_TABLE_SHAPE),
    )
    repeat_count, y = np.einsum("chtt->c", pairs), np.einsum("chtt->c", table)
    sum_of_squares_product = (sums.xx - sums.x**2 / repeat_count) * (sums.yy - y**2 / repeat_count)
    slope_by_half = _compute_slope(table, pairs)
    columns = {
        "accuracy_first_block": accuracy[:, 0],
        "accuracy_last_block": accuracy[:, -1],
        "sd_first_half": sd[:, 0],
        "sd_second_half": sd[:, 1],
        "repeat_correlation": (sums.xy - sums.x * y / repeat_count)
        / np.sqrt(sum_of_squares_product),
        "push_slope": _compute_slope(table.sum(axis=1), pairs.sum(axis=1)),
        "push_slope_first_half": slope_by_half[:, 0],
        "push_slope_second_half": slope_by_half[:, 1],
        "deviation_after_error": sums.abs_deviation_after_error / sums.repeats_after_error,
        "deviation_after_correct": sums.abs_deviation_after_correct / repeat_count,
        "prototype_pull": sums.pull / sums.correct.sum(axis=1),
        "neighbour_push": sums.push / sums.neighbor_count,
        # The negated comparison counts NaN as a divergence.
        "divergence_count": (~(sums.max_distance <= DIVERGENCE_DISTANCE)).sum(axis=1),
    }
    return [
        {name: float(column[i]) for name, column in columns.items()} for i in range(candidate_count)
    ]


def _compute_slope(sums: Array, pairs: Array) -> Array:
    """Return the least-squares slope of each row's non-empty cells, averaged over rows."""
    is_nonempty = pairs > 0
    previous_target = np.arange(CATEGORY_COUNT)
    cell_counts = is_nonempty.sum(axis=-1, keepdims=True)
    centered = is_nonempty * (
        previous_target - (is_nonempty * previous_target).sum(axis=-1, keepdims=True) / cell_counts
    )
    row_slopes = np.vecdot(centered, sums / np.maximum(pairs, 1)) / np.vecdot(centered, centered)
    has_slope = cell_counts[..., 0] > 1
    return np.where(has_slope, row_slopes, 0).sum(axis=-1) / has_slope.sum(axis=-1)

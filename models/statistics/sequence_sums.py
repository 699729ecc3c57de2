"""The compiled sums of deviations on ordered categories, by segment and by pair of trials."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.core.statistic import PackedTrials
from catfit.models.kernels.compilation import compile_cached, inlined
from catfit.models.kernels.lanes import (
    Lanes,
    Mask,
    only,
    scatter_add_pairs,
    view_rows,
    where,
    zeros_like,
)
from catfit.models.kernels.per_lane import find_span


class Totals(NamedTuple):
    """Sums over the whole experiment.

    x and y are the earlier and later deviation of a repeated target after a correct trial.
    """

    repeats_after_correct: Any
    x: Any
    y: Any
    xx: Any
    yy: Any
    xy: Any
    magnitude_after_correct: Any
    repeats_after_error: Any
    magnitude_after_error: Any
    pull: Any
    push: Any
    neighbour_count: Any


TOTAL_COUNT = len(Totals._fields)
SUMS_PER_SEGMENT = 4  # trials, correct trials, deviations, squared deviations
# Sums are float64. At most this many terms are first added in the trials' precision.
_MAX_RUN_LENGTH = 64


def add_sequence_sums(
    trials: PackedTrials, first_late: int, category_count: int, table_start: int, sums: Array
) -> None:
    """Add `trials` to `sums`, of shape (packs or 1, size, lanes).

    The rows are the `Totals`, then `SUMS_PER_SEGMENT` for each segment. From `table_start` on they
    are pairs of a count and a deviation, by half, target and previous target. The last pair sums
    the excluded trials, which is faster than a branch.
    """
    deviation, pull, push = (trials.columns[name] for name in ("deviation", "pull", "push"))
    arrays = trials.target, trials.valid, trials.correct, deviation, pull, push
    kernel = _compile_kernel(deviation.dtype)
    kernel(*arrays, trials.segment_edges, first_late, category_count, table_start, sums)


@cache
def _compile_kernel(precision: np.dtype[Any]) -> Callable[..., None]:
    return compile_cached(_add_sums, variant=precision.name)


@inlined
def _restrict_to_segment(valid: Mask, t: int, is_aligned: bool, begin: Lanes, end: Lanes) -> Mask:
    return valid if is_aligned else valid & (begin <= t) & (end > t)


def _add_sums(
    targets: NDArray[np.uint8],
    valids: NDArray[np.bool_],
    corrects: NDArray[np.bool_],
    deviations: NDArray[Any],
    pulls: NDArray[Any],
    pushes: NDArray[Any],
    segment_edges: NDArray[np.float32],
    first_late: int,
    category_count: int,
    table_start: int,
    sums: Array,
) -> None:
    excluded_cell = sums.shape[1] // 2 - 1
    for pack in range(len(targets)):
        out, edges = view_rows(sums[pack % len(sums)]), segment_edges[pack % len(segment_edges)]
        target, valid = view_rows(targets[pack]), view_rows(valids[pack])
        correct, deviation = view_rows(corrects[pack]), view_rows(deviations[pack])
        pull, push = view_rows(pulls[pack]), view_rows(pushes[pack])
        zero = zeros_like(deviation[0])
        unit = zero + 1
        for segment in range(len(edges) - 1):
            begin, end = view_rows(edges)[segment], view_rows(edges)[segment + 1]
            start, stop, is_aligned = find_span(edges, segment, targets.shape[1])
            for first in range(start, stop, _MAX_RUN_LENGTH):
                last, first_pair = min(first + _MAX_RUN_LENGTH, stop), max(first, 1)

                trial_count = hits = total = squares = pull_sum = push_sum = inner_hits = zero
                for t in range(first, last):
                    included = _restrict_to_segment(valid[t], t, is_aligned, begin, end)
                    y, hit = only(included, deviation[t]), included & correct[t]
                    trial_count += only(included, unit)
                    hits += only(hit, unit)
                    total += y
                    squares += y * y
                    pull_sum += only(hit, pull[t])
                    push_sum += only(hit, push[t])
                    inner_hits += only(hit & (target[t] > 1) & (target[t] < category_count), unit)
                for row, value in enumerate((trial_count, hits, total, squares)):
                    out[TOTAL_COUNT + SUMS_PER_SEGMENT * segment + row] += value

                n = sx = sy = sxx = syy = sxy = sum_abs = error_count = error_sum_abs = zero
                for t in range(first_pair, last):
                    pair = _restrict_to_segment(valid[t], t, is_aligned, begin, end) & valid[t - 1]
                    repeat = pair & (target[t] == target[t - 1])
                    after_correct, after_error = repeat & correct[t - 1], repeat & ~correct[t - 1]
                    x = only(after_correct, deviation[t - 1])
                    y = only(after_correct, deviation[t])
                    n += only(after_correct, unit)
                    sx, sy, sxx, syy, sxy = sx + x, sy + y, sxx + x * x, syy + y * y, sxy + x * y
                    sum_abs += abs(y)
                    error_count += only(after_error, unit)
                    error_sum_abs += only(after_error, abs(deviation[t]))
                repeats = (n, sx, sy, sxx, syy, sxy, sum_abs, error_count, error_sum_abs)
                moves = (pull_sum, push_sum, hits + inner_hits)
                for row, value in enumerate(repeats + moves):
                    out[row] += value

                # Targets start at 1, so this is the cell that (0, 0) would have.
                half_offset = (segment >= first_late) * category_count**2
                origin = table_start // 2 + half_offset - category_count - 1
                for t in range(first_pair, last):
                    pair = _restrict_to_segment(valid[t], t, is_aligned, begin, end) & valid[t - 1]
                    cell = origin + target[t] * category_count + target[t - 1]
                    cell = where(pair & correct[t - 1], cell, excluded_cell)
                    scatter_add_pairs(out, cell, deviation[t])

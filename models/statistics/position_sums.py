"""The statistics of classification that depend on a stimulus's position within its category."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.core.statistic import PackedTrials
from catfit.models.kernels.compilation import compile_cached
from catfit.models.kernels.lanes import floor, minimum, only, view_rows, where, zeros_like

# With uniform stimuli, one within _BORDER_MARGIN of a border is preceded equally often by either
# category at each distance in this range. The distances therefore match without reweighting.
_BORDER_MARGIN, _MIN_DISTANCE, _MAX_DISTANCE = 0.25, 0.25, 0.75
# Equally spaced stimuli lie exactly on the edges of these ranges, where rounding must not matter.
_EDGE_TOLERANCE = 1e-5

# Each is a pair of rows, a count and a total. The five fifths come last.
_ERRORS_AFTER_REPEAT, _ERRORS_AFTER_NEIGHBOUR, _OUTWARD_SHIFT, _FIRST_FIFTH = range(4)
SIZE = 2 * (_FIRST_FIFTH + 5)


def add_position_sums(
    trials: PackedTrials, first_late: int, category_count: int, first_row: int, sums: Array
) -> None:
    """Add `trials` to `SIZE` rows of `sums`, which has shape (packs or 1, rows, lanes)."""
    stimulus, prototype = trials.stimulus[:, :, 0], trials.columns["prototype_mean"]
    arrays = trials.target, trials.valid, trials.correct, stimulus, prototype
    kernel = _compile_kernel(stimulus.dtype, prototype.dtype)
    kernel(*arrays, trials.segment_edges, first_late, category_count, first_row, sums)


def compute_position_statistics(sums: Array) -> dict[str, Array]:
    """Return the statistics from `sums` of shape (..., `SIZE`)."""
    means = sums[..., 1::2] / sums[..., ::2]
    after_repeat = means[..., _ERRORS_AFTER_REPEAT]
    after_neighbour = means[..., _ERRORS_AFTER_NEIGHBOUR]
    by_fifth = means[..., _FIRST_FIFTH:]
    return {
        "border_errors_after_repeat": after_repeat,
        "border_errors_after_neighbour": after_neighbour,
        "border_excess": after_repeat - after_neighbour,
        "peak_shift": by_fifth[..., 4] - by_fifth[..., 2],
        "prototype_shift": means[..., _OUTWARD_SHIFT],
        "accuracy_by_position": by_fifth,
    }


@cache
def _compile_kernel(*precisions: np.dtype[Any]) -> Callable[..., None]:
    return compile_cached(_add_sums, variant=" ".join(dtype.name for dtype in precisions))


def _add_sums(
    targets: NDArray[np.uint8],
    valids: NDArray[np.bool_],
    corrects: NDArray[np.bool_],
    stimuli: NDArray[Any],
    prototypes: NDArray[Any],
    segment_edges: NDArray[np.float32],
    first_late: int,
    category_count: int,
    first_row: int,
    sums: Array,
) -> None:
    for pack in range(len(targets)):
        target, valid = view_rows(targets[pack]), view_rows(valids[pack])
        correct, stimulus = view_rows(corrects[pack]), view_rows(stimuli[pack])
        prototype, out = view_rows(prototypes[pack]), view_rows(sums[pack % len(sums), first_row:])
        edges = segment_edges[pack % len(segment_edges)]
        zero = zeros_like(target[0])  # float32 counts exactly up to 16 million
        unit = zero + 1

        repeats = repeat_errors = changes = change_errors = zero
        for t in range(1, targets.shape[1]):
            offset = stimulus[t] - (target[t] + 0.5)
            neighbour = target[t] + where(offset > 0, unit, -unit)
            distance = abs(stimulus[t] - stimulus[t - 1]) + _EDGE_TOLERANCE
            is_matched = (distance >= _MIN_DISTANCE) & (distance < _MAX_DISTANCE)
            depth = 0.5 + _EDGE_TOLERANCE - abs(offset)  # negative where categories overlap
            is_near = (depth >= 0) & (depth < _BORDER_MARGIN)
            is_inner = (neighbour >= 1) & (neighbour <= category_count)
            included = valid[t] & valid[t - 1] & is_matched & is_near & is_inner
            repeat = only(included & (target[t - 1] == target[t]), unit)
            change = only(included & (target[t - 1] == neighbour), unit)
            repeats, repeat_errors = repeats + repeat, repeat_errors + only(~correct[t], repeat)
            changes, change_errors = changes + change, change_errors + only(~correct[t], change)
        for row, value in enumerate((repeats, repeat_errors, changes, change_errors)):
            out[row] += value

        second_half = view_rows(edges)[first_late]
        for t in range(int(edges[first_late].min()), targets.shape[1]):
            is_outer = (target[t] == 1) | (target[t] == category_count)
            included = valid[t] & (second_half <= t) & is_outer
            outward, centre = where(target[t] == 1, -unit, unit), target[t] + 0.5
            out[2 * _OUTWARD_SHIFT] += only(included, unit)
            out[2 * _OUTWARD_SHIFT + 1] += only(included, outward * (prototype[t] - centre))
            position = outward * (stimulus[t] - centre) + (0.5 + _EDGE_TOLERANCE)
            fifth = minimum(floor(5 * position), 4)
            for index in range(5):
                count = only(included & (fifth == index), unit)
                out[2 * (_FIRST_FIFTH + index)] += count
                out[2 * (_FIRST_FIFTH + index) + 1] += only(correct[t], count)

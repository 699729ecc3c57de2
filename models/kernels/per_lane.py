"""Scalar loops over each lane's trials. Arrays have shape (packs, trials, lanes)."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.models.kernels.compilation import compile_cached, inlined
from catfit.models.kernels.lanes import WIDTH


@compile_cached
def shuffle_spans(
    order: NDArray[np.intp], edges: NDArray[np.int64], uniform: NDArray[np.float32]
) -> None:
    """Shuffle `order` in place between each pair of adjacent `edges`, by Fisher and Yates."""
    for pack in range(len(order)):
        indices, draws = order[pack], uniform[pack]
        for span in range(len(edges) - 1):
            start = edges[span]
            for t in range(start + 1, edges[span + 1]):
                for lane in range(WIDTH):
                    swap = np.uint64(start + int(draws[t, lane] * (t - start + 1.0)))
                    indices[t, lane], indices[swap, lane] = indices[swap, lane], indices[t, lane]


@compile_cached
def shuffle_valid(
    order: NDArray[np.intp], valid: NDArray[np.bool_], uniform: NDArray[np.float32]
) -> None:
    """Shuffle the `valid` entries of `order` in place, leaving invalid entries unchanged."""
    valid_trials = np.empty(order.shape[1:], np.uint64)
    for pack in range(len(order)):
        indices, counts = order[pack], np.zeros(WIDTH, np.int64)
        for t in range(len(indices)):
            for lane in range(WIDTH):
                if valid[pack, t, lane]:
                    valid_trials[counts[lane], lane] = t
                    counts[lane] += 1
                    swap = valid_trials[int(uniform[pack, t, lane] * float(counts[lane])), lane]
                    indices[t, lane], indices[swap, lane] = indices[swap, lane], indices[t, lane]


def subtract_group_means(
    values: NDArray[Any], groups: NDArray[np.uint8], valid: NDArray[np.bool_]
) -> NDArray[Any]:
    """Return `values` minus the mean of the `valid` trials with the same lane and group."""
    centred = values.copy()
    _compile_centring(values.dtype)(centred, groups, valid)
    return centred


@cache
def _compile_centring(precision: np.dtype[Any]) -> Callable[..., None]:
    return compile_cached(_centre_in_place, variant=precision.name)


def _centre_in_place(
    values: NDArray[Any], groups: NDArray[np.uint8], valid: NDArray[np.bool_]
) -> None:
    group_count = int(groups.max()) + 1
    for pack in range(len(groups)):
        totals, counts = np.zeros((group_count, WIDTH)), np.zeros((group_count, WIDTH))
        for t in range(groups.shape[1]):
            for lane in range(WIDTH):
                if valid[pack, t, lane]:
                    totals[groups[pack, t, lane], lane] += values[pack, t, lane]
                    counts[groups[pack, t, lane], lane] += 1
        means = totals / counts
        for t in range(groups.shape[1]):
            for lane in range(WIDTH):
                values[pack, t, lane] -= means[groups[pack, t, lane], lane]


@inlined
def find_span(edges: NDArray[np.float32], span: int, trial_count: int) -> tuple[int, int, bool]:
    """Return the range that covers `span` in all lanes, and whether it is the same in each.

    `edges` has shape (spans + 1, lanes).
    """
    start, stop, is_aligned = trial_count, 0, True
    for lane in range(WIDTH):
        low, high = edges[span, lane], edges[span + 1, lane]
        is_aligned &= low == edges[span, 0] and high == edges[span + 1, 0]
        if low < high:
            start, stop = min(start, int(low)), max(stop, int(high))
    return start, stop, is_aligned

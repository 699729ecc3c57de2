"""Trials to criterion, and efficiency with its bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.kernels.compilation import compile_cached, inlined


class Criterion(NamedTuple):
    """`block_count` consecutive blocks of `block_length` trials that average over `threshold`."""

    block_length: int
    block_count: int
    threshold: float


@inlined
def update_streak(streak: int, score: float, criterion: Criterion) -> int:
    """Return the number of consecutive passed blocks, after a block with the summed `score`."""
    # The tolerance prevents a score equal to the threshold from passing by rounding error.
    return streak + 1 if score > (criterion.threshold + 1e-12) * criterion.block_length else 0


@compile_cached
def compute_trials_to_criterion(
    score: Array, starts: NDArray[np.int64], criterion: Criterion
) -> NDArray[np.float64]:
    """Return each participant's trial count at criterion, or NaN. Partial blocks are ignored."""
    trial_counts, length = np.full(len(starts) - 1, np.nan), criterion.block_length
    for participant in range(len(trial_counts)):
        first, streak = starts[participant], 0
        for end in range(first + length, starts[participant + 1] + 1, length):
            streak = update_streak(streak, score[end - length : end].sum(), criterion)
            if streak == criterion.block_count:
                trial_counts[participant] = end - first
                break
    return trial_counts


def compute_efficiency_bounds(
    observer: Array, human: Array, lengths: NDArray[np.int64], block_length: int
) -> tuple[Array, Array]:
    """Return the bounds on the ratio of `observer` to `human` trials to criterion.

    NaN marks a censored count, which lies between the end of the next block and infinity. The
    bounds are equal where neither count is censored.
    """
    next_block_end = (lengths // block_length + 1.0) * block_length
    observer_low, human_low = (np.where(np.isnan(n), next_block_end, n) for n in (observer, human))
    observer_high, human_high = (np.where(np.isnan(n), np.inf, n) for n in (observer, human))
    return observer_low / human_high, observer_high / human_low

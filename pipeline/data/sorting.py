"""Sort and rank rows by integer keys."""

import numpy as np
from numpy.typing import NDArray

from catfit.storage.tables.cells import Mask


def sort_by_keys(*keys: NDArray[np.integer]) -> tuple[NDArray[np.intp], Mask]:
    """Sort stably by non-negative `keys` of shape (rows,), the most significant first.

    Returns:
        The permutation, and a mask of shape (rows - 1,) that marks the sorted rows whose keys equal
        those of the next row.
    """
    # Sorting integers that end in the row index is several times as fast as an argsort.
    row_count = len(keys[0])
    packed = np.zeros(row_count, np.int64)
    for key in (*keys, np.arange(row_count, dtype=np.int32)):
        if (int(packed.max()) + 1) * (radix := int(key.max()) + 1) >= 2**63:
            packed = np.unique(packed, return_inverse=True)[1]
        packed *= radix
        packed += key
    packed.sort()
    permutation = packed % row_count
    packed -= permutation
    return permutation, packed[1:] == packed[:-1]


def rank_within_groups(mask: Mask, starts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return each row's rank, from 0, among the rows of `mask` in its group.

    Args:
        mask: Shape (rows,). A row outside it gets the rank of the last row before it, or -1.
        starts: Each group's first row, then the row count; shape (groups + 1,).
    """
    running_counts = np.cumsum(mask, dtype=np.int32)
    offsets = running_counts[starts[:-1]] - mask[starts[:-1]]
    return np.asarray(running_counts - 1 - np.repeat(offsets, np.diff(starts)), np.int32)


def find_second_half(mask: Mask, starts: NDArray[np.int64]) -> Mask:
    """Mark the trials from the median of each participant's trials in `mask` on."""
    ranks = rank_within_groups(mask, starts)
    return np.asarray(ranks >= np.repeat((ranks[starts[1:] - 1] + 1) // 2, np.diff(starts)))

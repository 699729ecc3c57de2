"""Assign sorted trials to blocks, and find the blocks that end early."""

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import MAX_TRIALS
from catfit.data.rows import Indices, Rows
from catfit.data.sorting import rank_within_groups
from catfit.errors import InputError
from catfit.storage.tables.cells import Mask

_MAX_BLOCKS = MAX_TRIALS // 10
_DEFAULT_BLOCK_COUNT = 10
# A block length is part of the design if this many sessions, and this proportion, have it.
_MIN_AGREEING_SESSIONS, _MIN_AGREEING_PROPORTION = 3, 0.25


def assign_blocks(
    rows: Rows,
    row_indices: NDArray[np.intp],
    starts: NDArray[np.int64],
    block_numbers: Indices | None,
    trial_ranks: Indices,
    uses_blocks: bool,
) -> Indices:
    """Return each sorted trial's block index, from 0. Practice belongs to the preceding block.

    Args:
        rows: The table.
        row_indices: The permutation that sorts its rows; shape (trials,).
        starts: Each participant's first trial, then the trial count.
        block_numbers: The table's block of each sorted trial, from 1, or None if it has none.
        trial_ranks: The rank of each unfiltered row's trial number, or -1 if it has none.
        uses_blocks: Whether to add a note where the default block size applies.

    Raises:
        InputError: All trials are practice, block numbers decrease, or there are too many blocks.
    """
    is_not_practice = ~rows.is_practice[row_indices]
    if not is_not_practice.any():
        raise InputError("every trial is marked as practice")
    if block_numbers is None or rows.data.block_size:
        ranks = rank_within_groups(is_not_practice, starts)
        if uses_blocks and rows.is_out_of_range.any():
            ranks += _count_out_of_range_trials(rows, row_indices, starts, trial_ranks)
            ranks -= 0 if rows.data.block_size else ranks[is_not_practice].min()
        block_size = rows.data.block_size or -(-(int(ranks.max()) + 1) // _DEFAULT_BLOCK_COUNT)
        if not rows.data.block_size and uses_blocks:
            rows.notes.append(f"There is no block column, so a block is {block_size} trials.")
        block = np.maximum(ranks, 0) // block_size
        block = np.maximum(np.cumsum(np.bincount(block[is_not_practice]) > 0) - 1, 0)[block]
    else:
        is_used = np.bincount(block_numbers[is_not_practice]) > 0
        ranks = np.maximum(np.cumsum(is_used) - 1, 0)[block_numbers]
        offsets = np.repeat(np.arange(len(starts) - 1) * (ranks.max() + 1), np.diff(starts))
        block = np.maximum.accumulate(ranks + offsets) - offsets
        is_decreasing = np.zeros(len(row_indices), np.bool_)
        is_decreasing[row_indices] = is_not_practice & (ranks < block)
        advice = (
            "if blocks restart in each problem or session, name that column as problem or session "
            "under [data.columns]"
        )
        rows.cells.reject_rows(is_decreasing, "the block is lower than an earlier trial's", advice)
    if block.max() >= _MAX_BLOCKS:
        raise InputError(f"{block.max() + 1:,} blocks exceed the limit of {_MAX_BLOCKS:,}")
    return np.asarray(block, np.int32)


def _count_out_of_range_trials(
    rows: Rows, row_indices: NDArray[np.intp], starts: NDArray[np.int64], trial_ranks: Indices
) -> Indices:
    """Count, for each sorted trial, the earlier trials of its sequence that a range excluded.

    They are located by their trial numbers, or by their rows where those numbers restart.
    """
    labels, is_not_practice = rows.unfiltered_labels.get("sequence"), ~rows.is_practice[row_indices]
    sequences = labels.codes if labels else np.zeros_like(trial_ranks)
    kept_rows = np.flatnonzero(rows.is_kept)[row_indices][is_not_practice]
    omitted_rows = np.flatnonzero(rows.is_out_of_range & (trial_ranks >= 0))
    is_same_sequence = np.diff(sequences[kept_rows]) == 0
    for positions in (trial_ranks, np.arange(len(trial_ranks))):
        offsets = sequences * (np.int64(positions.max()) + 1)
        keys = offsets + positions
        kept_keys, omitted_keys = keys[kept_rows], np.sort(keys[omitted_rows])
        is_increasing = (np.diff(kept_keys) > 0)[is_same_sequence].all()
        if is_increasing and np.diff(np.sort(np.append(kept_keys, omitted_keys))).all():
            first_indices = omitted_keys.searchsorted(offsets[kept_rows])
            counts = np.append(omitted_keys.searchsorted(kept_keys) - first_indices, 0)
            # Practice has the count of the preceding trial of its sequence, or else 0.
            has_predecessor = rank_within_groups(is_not_practice, starts) >= 0
            indices = np.where(has_predecessor, np.cumsum(is_not_practice) - 1, -1)
            return np.asarray(counts[indices], np.int32)
    raise InputError(
        "the trial numbers restart and the rows are out of order, so the blocks of the trials "
        "outside a range of keep or drop are unknown; sort the rows, or use a block column"
    )


def renumber_across_sessions(
    block_numbers: Indices, is_session_start: Mask, starts: NDArray[np.int64]
) -> Indices:
    """Continue block numbers that restart in a participant's later sessions. 0 marks practice."""
    session, is_block = rank_within_groups(is_session_start, starts), block_numbers > 0
    if is_block.any() and (block_numbers[session > 0] == block_numbers[is_block].min()).any():
        return np.asarray((block_numbers + session * (block_numbers.max() + 1)) * is_block)
    return block_numbers


def find_complete_blocks(block: Indices, last_trial: Indices, last_dropped_trial: Indices) -> Mask:
    """Mark the blocks that do not end early, where trial numbers restart in each block.

    A block is complete if many sessions end it on the same trial, or if it is as long as in any
    other session and no shorter than the median block.

    Args:
        block: The block number, for each block of each session.
        last_trial: The last trial number of each of those.
        last_dropped_trial: The highest trial number among the filtered rows, by block number.
    """
    if not len(block):
        return np.zeros(0, np.bool_)
    session_counts = np.bincount(block)
    max_lengths = np.zeros(len(session_counts), np.int32)
    np.maximum.at(max_lengths, block, last_trial)
    median = np.quantile(max_lengths[session_counts > 0], 0.5, method="higher")
    keys = block * np.int64(last_trial.max() + 1) + last_trial
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    min_session_counts = np.maximum(
        _MIN_AGREEING_SESSIONS, _MIN_AGREEING_PROPORTION * session_counts[block]
    )
    is_planned = (counts[inverse] >= min_session_counts) | (
        last_trial >= np.maximum(max_lengths[block], median)
    )
    return np.asarray(is_planned & (last_trial >= last_dropped_trial[block]))

"""Sort a table's trials, and find the gaps between them.

Here `session` is a key that is unique to one session of one participant. A mask named
`is_consecutive` has an entry for each sorted row but the last, and marks those that the next row
follows without a gap.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import MAX_TRIALS
from catfit.data.blocks import assign_blocks, find_complete_blocks, renumber_across_sessions
from catfit.data.numbering import read_block_ranks, read_session_ranks, read_trial_ranks
from catfit.data.rows import Indices, Rows
from catfit.data.sorting import rank_within_groups, sort_by_keys
from catfit.errors import InputError
from catfit.storage.tables.cells import Labels, Mask

AFTER_GAP_KEY = "after a gap"  # a key of `DataReport.marked`

type Permutation = NDArray[np.intp]


class TrialOrder(NamedTuple):
    """The rows in trial order, which `block` and `is_after_gap`, of shape (trials,), follow."""

    row_indices: Permutation
    starts: NDArray[np.int64]  # each participant's first trial, then the trial count
    block: Indices
    is_after_gap: Mask


def sort_trials(rows: Rows, participants: Labels, uses_blocks: bool = True) -> TrialOrder:
    """Sort `rows` by participant and trial.

    Trial numbers may be continuous, or restart in each session, in each block or after practice.
    `uses_blocks` says whether to add a note where the default block size applies.

    Raises:
        InputError: A trial is duplicated, the position of practice is ambiguous, or a participant
            has too many trials.
    """
    is_not_practice, session = ~rows.is_practice, participants.codes
    block_ranks = read_block_ranks(rows) if rows.has_column("block") else None
    trial_ranks = read_trial_ranks(rows)
    block = None if block_ranks is None else block_ranks[rows.is_kept] + 1
    if rows.has_column("session"):
        session_ranks = read_session_ranks(rows)
        session = session * np.int64(session_ranks.max() + 1) + session_ranks

    trial = trial_ranks[rows.is_kept]
    permutation, is_duplicate = sort_by_keys(session, trial)
    if is_duplicate.any():
        permutation, is_consecutive = _sort_with_restarts(rows, session, block_ranks, trial_ranks)
    else:
        is_consecutive = np.diff(trial[permutation]) == 1
    is_same_session = np.diff(session[permutation]) == 0
    is_consecutive &= is_same_session
    if block is not None:
        involves_practice = ~(is_not_practice[permutation[:-1]] & is_not_practice[permutation[1:]])
        is_consecutive &= (np.diff(block[permutation]) < 2) | involves_practice
    if rows.is_dropped_practice.any() and _is_file_in_order(rows, session, permutation):
        is_consecutive &= ~_find_dropped_practice_gaps(rows, permutation)

    is_same_participant = np.diff(participants.codes[permutation]) == 0
    starts = np.concatenate([[0], np.flatnonzero(~is_same_participant) + 1, [len(permutation)]])
    if (max_length := int(np.diff(starts).max())) > MAX_TRIALS:
        raise InputError(
            f"a {rows.sequence_noun} has {max_length:,} trials; the limit is {MAX_TRIALS:,}"
        )
    is_after_gap = np.append(False, is_same_participant & ~is_consecutive)
    if is_after_gap.mean() > 0.5:
        rows.notes.append(
            "Most trials follow a gap, so few are paired. If no trial lay between them, select any "
            'rows there as not_trials under [data], and set trial = "" under [data.columns].'
        )
    block_numbers = None if block is None else (block * is_not_practice)[permutation]
    if block_numbers is not None and rows.has_column("session"):
        is_session_start = np.append(True, ~is_same_session)
        block_numbers = renumber_across_sessions(block_numbers, is_session_start, starts)
    block_indices = assign_blocks(
        rows, permutation, starts, block_numbers, trial_ranks, uses_blocks
    )
    return TrialOrder(permutation, starts, block_indices, is_after_gap)


def _sort_with_restarts(
    rows: Rows, session: Indices, block_ranks: Indices | None, trial_ranks: Indices
) -> tuple[Permutation, Mask]:
    """Return the permutation and `is_consecutive`. The ranks are those of the unfiltered rows."""
    unsorted_trial = trial_ranks[rows.is_kept]
    permutation, stage = _sort_by_stage(rows, session, block_ranks, unsorted_trial)
    trial, stage = unsorted_trial[permutation], stage[permutation]
    is_practice = rows.is_practice[permutation]
    is_same_session = np.diff(session[permutation]) == 0
    is_stage_end, step = is_same_session & (stage[1:] != stage[:-1]), np.diff(trial)
    is_practice_end, is_block_end = (
        is_stage_end & is_practice[:-1],
        is_stage_end & ~is_practice[:-1],
    )

    def has_restarts(mask: Mask, default: bool) -> bool:
        return bool(np.mean(step[mask] <= 0) >= 0.5) if mask.any() else default

    restarts_after_practice = has_restarts(is_practice_end & ~is_practice[1:], False)
    # Practice is never paired, so it does not matter whether it ends early.
    is_consecutive: Mask = (step == 1) | (is_practice_end & (trial[1:] == 0))
    restarts_after_block = has_restarts(is_block_end, restarts_after_practice)
    if not has_restarts(is_block_end & ~is_practice[1:], restarts_after_block):
        # Where the numbers are mostly continuous, a repeated one is a duplicate, not a restart.
        practice_stage = np.empty_like(stage)
        practice_stage[permutation] = (stage + 1) * (is_practice & restarts_after_practice)
        _reject_duplicates(rows, *sort_by_keys(session, practice_stage, unsorted_trial))
        return permutation, is_consecutive

    last_dropped_trial = np.zeros(stage.max() + 1, np.int32)
    if block_ranks is not None:
        is_dropped = _find_filtered_trials(rows) & (block_ranks >= 0) & (block_ranks < stage.max())
        np.maximum.at(last_dropped_trial, block_ranks[is_dropped] + 1, trial_ranks[is_dropped])
    is_last = np.append(is_stage_end | ~is_same_session, True) & ~is_practice
    is_complete = np.zeros(len(permutation), np.bool_)
    is_complete[is_last] = find_complete_blocks(stage[is_last], trial[is_last], last_dropped_trial)
    is_contiguous = is_complete[:-1] & (np.diff(stage) == 1) & (trial[1:] == 0)
    return permutation, np.where(is_block_end, is_contiguous, is_consecutive)


def _sort_by_stage(
    rows: Rows, session: Indices, block_ranks: Indices | None, trial: Indices
) -> tuple[Permutation, Indices]:
    """Return the permutation, and each row's stage: its block, or 0 for initial practice."""
    is_not_practice = ~rows.is_practice
    stage, is_ambiguous = is_not_practice.astype(np.int32), np.zeros_like(is_not_practice)
    block = None
    if block_ranks is not None and is_not_practice.any():
        block = block_ranks[rows.is_kept] + 1
        # A block number far beyond the last, such as 99, is only a code for practice.
        dropped_blocks = block_ranks[~rows.is_kept & ~rows.is_dropped_practice] + 1
        stage = block * (block <= dropped_blocks.max(initial=block[is_not_practice].max()) + 1)
    permutation, is_duplicate = sort_by_keys(session, stage, trial)
    if is_duplicate.any() and block is not None:
        is_ambiguous = rows.is_practice & (stage > block[is_not_practice].min())
        stage = block * is_not_practice
        permutation, is_duplicate = sort_by_keys(session, stage, trial)
    _reject_duplicates(rows, permutation, is_duplicate)
    if rows.is_practice.any() and _is_file_in_order(rows, session, permutation):
        is_ambiguous = _find_moved_practice(rows, session, trial, permutation, is_ambiguous)
    rows.cells.reject_rows(
        is_ambiguous,
        "the trial numbers restart, and don't show when the practice was given,",
        'if the rows are in order, set trial = "" under [data.columns]',
    )
    return permutation, stage


def _is_file_in_order(rows: Rows, session: Indices, permutation: Permutation) -> bool:
    """Return whether `permutation` keeps the file order within each session, practice aside."""
    indices = permutation[~rows.is_practice[permutation]]
    return bool(np.all((np.diff(indices) > 0) | (np.diff(session[indices]) != 0)))


def _find_filtered_trials(rows: Rows) -> Mask:
    """Mark the unfiltered rows that are dropped although their participant is kept."""
    if participants := rows.unfiltered_labels.get("sequence"):
        has_kept_rows = np.bincount(participants.codes, rows.is_kept) > 0
        return ~rows.is_kept & participants.select_rows(has_kept_rows)
    return ~rows.is_kept


def _find_dropped_practice_gaps(rows: Rows, permutation: Permutation) -> Mask:
    """Mark the sorted rows that only dropped practice separates from the next row in the file.

    Practice may be numbered separately, so the trial numbers do not show such a gap.
    """
    file_indices = np.flatnonzero(rows.is_kept)[permutation]
    practice_counts = np.diff(np.cumsum(rows.is_dropped_practice)[file_indices])
    return np.asarray((practice_counts > 0) & (practice_counts == np.diff(file_indices) - 1))


def _find_moved_practice(
    rows: Rows, session: Indices, trial: Indices, permutation: Permutation, default: Mask
) -> Mask:
    """Mark the practice that `permutation` moves from its position in an ordered file.

    Where the file's order is uninformative, the entry of `default` applies.
    """
    file_order = np.argsort(session, kind="stable")
    is_tied = np.diff(trial[file_order], prepend=-1, append=-1) == 0
    if (is_tied[:-1] | is_tied[1:])[rows.is_practice[file_order]].all():
        return default  # the file was sorted by trial number
    starts = np.flatnonzero(np.diff(session[file_order], prepend=-1, append=-1))
    sorted_ranks, file_ranks, last_ranks = np.empty((3, len(permutation)), np.int32)
    for ranks, indices in ((sorted_ranks, permutation), (file_ranks, file_order)):
        ranks[indices] = rank_within_groups(~rows.is_practice[indices], starts)
    last_ranks[file_order] = np.repeat(file_ranks[file_order[starts[1:] - 1]], np.diff(starts))
    # Practice at the end of a session was either sorted there, or has no effect.
    return np.where(file_ranks < last_ranks, file_ranks != sorted_ranks, default)


def _reject_duplicates(rows: Rows, permutation: Permutation, is_duplicate: Mask) -> None:
    if not is_duplicate.any():
        return
    first_index, other_count = int(is_duplicate.argmax()), int(is_duplicate.sum()) - 1
    row_numbers = rows.cells.row_numbers[permutation[first_index : first_index + 2]]
    message = (
        f"{rows.cells.format_location(row_numbers)} are duplicates: the same trial of the same "
        "participant"
    )
    if other_count:
        message += (
            f", and {other_count:,} more rows duplicate others. If the numbers restart in each "
            "problem, name its column as problem under [data.columns]; if in each session, name "
            "that column as session there; if in each phase, or if "
            'a trial was repeated until correct, and the rows are in order, set trial = "" there'
        )
    raise InputError(message)

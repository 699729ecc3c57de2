"""Sums of trials by sequence and block, from which accuracy and response times are derived."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.criterion import TrainingCriterion
from catfit.models.core.estimates import Array
from catfit.models.core.trials import RecordedTrials
from catfit.storage.tables.cells import Mask

type Ratio = tuple[Array, Array]  # numerators and denominators


@dataclass(frozen=True)
class BlockSums:
    """One row for each run of scored trials with the same sequence, block and phase, in order.

    Attributes:
        is_test: Whether the run has no feedback.
        accuracy: The correct trials, and all scored trials.
        response_times: By the name of the statistic, the total time and the timed trials.
    """

    sequence: NDArray[np.intp]
    block: NDArray[np.int32]
    is_test: Mask
    accuracy: Ratio
    response_times: dict[str, Ratio]

    def select_accuracy(self, is_selected: Mask) -> Ratio:
        """Return `accuracy`, with zeros in the other rows."""
        return self.accuracy[0] * is_selected, self.accuracy[1] * is_selected

    def find_last_blocks(self, is_selected: Mask) -> Mask:
        """Mark the selected rows that lie in the last selected block of their sequence."""
        last_blocks = np.full(self.sequence[-1] + 1, -1, np.int32)
        np.maximum.at(last_blocks, self.sequence[is_selected], self.block[is_selected])
        return np.asarray(is_selected & (self.block == last_blocks[self.sequence]))

    def merge_training_runs(self) -> BlockSums:
        """Return one row for each sequence's training in each block, without response times."""
        rows = np.flatnonzero(~self.is_test)
        sequence, block = self.sequence[rows], self.block[rows]
        run_starts = np.flatnonzero(np.diff(sequence, prepend=-1) | np.diff(block, prepend=-1))
        correct, counts = (np.add.reduceat(sums[rows], run_starts) for sums in self.accuracy)
        is_test = np.zeros(len(run_starts), np.bool_)
        return BlockSums(sequence[run_starts], block[run_starts], is_test, (correct, counts), {})


def sum_blocks(
    trials: RecordedTrials, response_times: Array | None, sequences: NDArray[np.intp]
) -> BlockSums:
    """Reduce `trials` in one pass.

    Args:
        response_times: By trial, NaN where missing.
        sequences: The dataset's index of each sequence of `trials`.
    """
    is_scored, is_correct = trials.in_statistics, _find_correct_trials(trials)
    is_changed = (np.diff(trials.block) != 0) | np.diff(trials.feedback)
    is_first = np.append(True, is_changed)
    is_first[trials.starts[:-1]] = True
    run_starts = np.flatnonzero(is_first)
    is_used = np.logical_or.reduceat(is_scored, run_starts)

    def sum_runs(values: NDArray[Any]) -> Array:
        return np.asarray(np.add.reduceat(values, run_starts, dtype=np.float64)[is_used])

    times = {}
    if response_times is not None:
        for name, mask in (("response_time", is_scored), ("response_time_correct", is_correct)):
            is_timed = mask & ~np.isnan(response_times)
            times[name] = sum_runs(np.where(is_timed, response_times, 0)), sum_runs(is_timed)
    used_starts = run_starts[is_used]
    return BlockSums(
        sequence=sequences[np.searchsorted(trials.starts, used_starts, "right") - 1],
        block=trials.block[used_starts],
        is_test=~trials.feedback[used_starts],
        accuracy=(sum_runs(is_correct), sum_runs(is_scored)),
        response_times=times,
    )


@np.errstate(all="ignore")
def compute_criterion_accuracy(
    trials: RecordedTrials, training: BlockSums, criterion: TrainingCriterion
) -> Array:
    """Return each sequence's accuracy in its final training, or NaN if it fails `criterion`.

    Args:
        training: The result of `merge_training_runs` for all of `trials`.
    """
    if criterion.trials:
        rows = np.flatnonzero(trials.in_statistics & trials.feedback)
        sequence, length = trials.participant_indices[rows], criterion.trials
        correct, counts = _find_correct_trials(trials)[rows].astype(float), np.ones(len(rows))
        is_passed = np.ones(len(rows), np.bool_)
    else:
        sequence, length = training.sequence, criterion.blocks or 1
        correct, counts = training.accuracy
        is_passed = correct / counts >= criterion.accuracy
    ends = np.searchsorted(sequence, np.arange(trials.participant_count), "right")
    is_final = np.arange(len(sequence)) >= (ends - length)[sequence]
    passed_count, final_correct, final_count = (
        np.bincount(sequence[is_final], values[is_final], trials.participant_count)
        for values in (is_passed, correct, counts)
    )
    accuracy = final_correct / final_count
    return np.where((passed_count == length) & (accuracy >= criterion.accuracy), accuracy, np.nan)


def carry_forward(training: BlockSums, criterion_accuracy: Array, block_sizes: Array) -> BlockSums:
    """Append the trials that sequences would have had after reaching the criterion.

    Args:
        training: A result of `merge_training_runs`. The appended rows are out of its order.
        criterion_accuracy: By sequence; NaN for one that is not continued.
        block_sizes: By block, the maximum number of training trials in any sequence of the dataset.
    """
    correct, counts = training.accuracy
    is_last = np.diff(training.sequence, append=-1) != 0
    last_rows = np.flatnonzero(is_last & ~np.isnan(criterion_accuracy[training.sequence]))
    indices, block = np.nonzero(np.arange(len(block_sizes)) >= training.block[last_rows, None])
    rows = last_rows[indices]
    # A cell may have shorter blocks than the others, and training may end within a block.
    sizes = np.minimum(block_sizes, counts.max(initial=0))[block]
    added_counts = sizes - np.where(block == training.block[rows], counts[rows], 0)
    sequence = training.sequence[rows]
    return BlockSums(
        sequence=np.append(training.sequence, sequence),
        block=np.append(training.block, block),
        is_test=np.zeros(len(counts) + len(rows), np.bool_),
        accuracy=(
            np.append(correct, added_counts * criterion_accuracy[sequence]),
            np.append(counts, added_counts),
        ),
        response_times={},
    )


def _find_correct_trials(trials: RecordedTrials) -> Mask:
    return np.asarray(trials.in_statistics & (np.floor(trials.response) == trials.target))

"""The statistics of recorded trials, with a bootstrap over participants."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.chunks import CHUNK_SIZE, PACKS_PER_CHUNK
from catfit.models.core.estimates import Array, concatenate_by_name
from catfit.models.core.recorded_design import RecordedDesign, locate_trials
from catfit.models.core.statistic import (
    Accumulator,
    CustomStatistic,
    PackedTrials,
    draw_shuffle,
    split_into_groups,
)
from catfit.models.core.task import LearningTask
from catfit.models.core.trials import RecordedTrials
from catfit.models.kernels.packing import allocate_packed, build_lane_indices, pack_lanes

RESAMPLE_COUNT = 1000
# A resample contains a particular participant at most 75% of the time, and one of two at least 86%.
_MIN_DEFINED_PROPORTION = 0.8
# Participants beyond this many chunks are resampled in groups, which estimates the same variance.
_MAX_CHUNK_COUNT = 8
_MAX_SUM_ENTRIES, _MAX_BATCH_ENTRIES = 2**24, 2**22


class TrialDescription:
    """The statistics and curves of human trials.

    Args:
        people: By sequence of `trials`, the index of its person. A person's sequences are
            resampled together. By default each sequence is a person.

    Attributes:
        values: By name, in the shapes of a single candidate's `Estimates`.
        standard_errors: From the bootstrap. NaN where a statistic depends on one participant.
        group_count: The number of participants, or groups of them, that are resampled.
    """

    def __init__(
        self,
        trials: RecordedTrials,
        task: LearningTask[Any],
        custom_statistics: Mapping[str, CustomStatistic],
        rng: np.random.Generator,
        people: NDArray[np.integer] | None = None,
    ) -> None:
        self._accumulator = task.create_accumulator(RecordedDesign(trials, 0), custom_statistics)
        self._groups = _accumulate_people(trials, task, self._accumulator, people, rng)
        self.values = self._accumulator.compute_statistics(self._groups.sum(axis=0, keepdims=True))
        group_count = self.group_count = len(self._groups)
        # The bootstrap underestimates the variance by the factor (n - 1) / n, for n groups.
        correction = math.sqrt(group_count / (group_count - 1)) if group_count > 1 else np.nan
        self.standard_errors = {
            name: correction * _compute_bootstrap_sd(resamples)[None] + 0 * self.values[name]
            for name, resamples in self.resample_statistics(RESAMPLE_COUNT, rng).items()
        }

    def resample_statistics(
        self, resample_count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Return the statistics of resampled participants, with the resamples on axis 0."""
        group_count = self.group_count
        weights = rng.multinomial(
            group_count, np.full(group_count, 1 / group_count), resample_count
        ).astype(float)
        batch_count = math.ceil(resample_count * self._groups[0].size / _MAX_BATCH_ENTRIES)
        return concatenate_by_name(
            [
                self._accumulator.compute_statistics(np.tensordot(batch, self._groups, 1))
                for batch in np.array_split(weights, batch_count)
            ]
        )


def _compute_bootstrap_sd(resamples: Array) -> Array:
    sd = np.ma.masked_invalid(resamples).std(axis=0, ddof=1, keepdims=True).filled(np.nan)[0]
    return np.where(np.isfinite(resamples).mean(axis=0) > _MIN_DEFINED_PROPORTION, sd, np.nan)


def get_max_group_count(accumulator: Accumulator) -> int:
    """Return the number of groups whose sums fit in memory, a multiple of `CHUNK_SIZE`."""
    chunk_entries = (1 + accumulator.control_count) * accumulator.size * CHUNK_SIZE
    return CHUNK_SIZE * max(min(_MAX_CHUNK_COUNT, _MAX_SUM_ENTRIES // chunk_entries), 1)


def accumulate_groups(
    trials: RecordedTrials,
    task: LearningTask[Any],
    accumulator: Accumulator,
    groups: NDArray[np.integer],
    rng: np.random.Generator,
) -> Array:
    """Return the sums of each group of sequences, as shape (groups, versions, size).

    Args:
        groups: By sequence, the index of its group, or -1 to omit it.
    """
    group_count = max(int(groups.max()) + 1, 1)
    order = np.lexsort((trials.lengths, groups))[np.count_nonzero(groups < 0) :]
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    layout = np.full((ranks.max(initial=0) + 1, CHUNK_SIZE * -(-group_count // CHUNK_SIZE)), -1)
    layout[ranks, groups[order]] = order
    return _accumulate_layout(trials, task, accumulator, layout.ravel(), group_count, rng)


def _accumulate_people(
    trials: RecordedTrials,
    task: LearningTask[Any],
    accumulator: Accumulator,
    people: NDArray[np.integer] | None,
    rng: np.random.Generator,
) -> Array:
    """Return the sums of each person, or group of people, as shape (groups, versions, size)."""
    sequences = np.flatnonzero(np.logical_or.reduceat(trials.in_statistics, trials.starts[:-1]))
    max_group_count = get_max_group_count(accumulator)
    person_indices = sequences if people is None else people[sequences]
    unique_people, codes = np.unique(person_indices, return_inverse=True)
    if len(unique_people) == len(sequences):
        group_count = max(min(len(sequences), max_group_count), 1)
        layout = _assign_groups(sequences, trials.lengths, group_count, rng)
        return _accumulate_layout(trials, task, accumulator, layout, group_count, rng)
    groups = np.full(trials.participant_count, -1)
    groups[sequences] = (rng.permutation(len(unique_people)) % max_group_count)[codes]
    return accumulate_groups(trials, task, accumulator, groups, rng)


def _accumulate_layout(
    trials: RecordedTrials,
    task: LearningTask[Any],
    accumulator: Accumulator,
    layout: NDArray[np.intp],
    group_count: int,
    rng: np.random.Generator,
) -> Array:
    """Add the sequences of `layout`, where -1 is none, to the groups in rotation.

    The period of the rotation is `group_count`, rounded up to whole chunks.
    """
    chunk_count, version_count = math.ceil(group_count / CHUNK_SIZE), 1 + accumulator.control_count
    shape = (chunk_count, version_count, PACKS_PER_CHUNK, accumulator.size)
    sums = allocate_packed(shape, np.float64)
    for index, first in enumerate(range(0, len(layout), CHUNK_SIZE)):
        sequences = np.trim_zeros(layout[first : first + CHUNK_SIZE] + 1, "b") - 1
        if len(sequences):
            packed, chunk_sums = _pack_trials(trials, task, sequences), sums[index % chunk_count]
            accumulator.add_trials(packed, chunk_sums[0])
            accumulator.add_controls(packed, draw_shuffle(packed.valid, rng), chunk_sums[1:])
    groups = split_into_groups(accumulator, sums).swapaxes(0, 1)
    return groups.reshape(-1, *groups.shape[2:])[:group_count]


def _assign_groups(
    participants: NDArray[np.intp],
    lengths: NDArray[np.int64],
    group_count: int,
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """Order `participants` so that those `group_count` apart form one group.

    The groups are random, since round-robin groups of a sorted table would vary too little. Within
    a group, participants are sorted by length, which reduces the padding of a chunk.
    """
    if len(participants) <= group_count:
        return participants[np.argsort(lengths[participants], kind="stable")]
    shuffled, groups = rng.permutation(participants), np.arange(len(participants)) % group_count
    ordered = np.empty_like(shuffled)
    ordered[np.argsort(groups, kind="stable")] = shuffled[np.lexsort((lengths[shuffled], groups))]
    return ordered


def _pack_trials(
    trials: RecordedTrials, task: LearningTask[Any], participants: NDArray[np.intp]
) -> PackedTrials:
    """Pack the sequences `participants`. The lane of a -1, which is never last, is inactive."""
    is_active = pack_lanes(participants >= 0)
    is_active &= build_lane_indices(len(participants)) < len(participants)
    participants = np.where(participants < 0, participants[-1], participants)
    trial_count = int(trials.lengths[participants].max())
    rows, is_present, segment_edges = locate_trials(trials, pack_lanes(participants), trial_count)
    target, response = trials.target.take(rows), trials.response.take(rows)
    stimulus = trials.stimulus_vectors.take(rows, axis=0)
    return PackedTrials(
        target=target,
        valid=trials.in_statistics.take(rows) & is_present & is_active[:, None],
        correct=np.floor(response) == target,
        # In float32, as in a simulation, so that a stimulus on an edge falls on the same side.
        stimulus=np.ascontiguousarray(stimulus.swapaxes(2, 3), np.float32),
        segment_edges=segment_edges,
        columns=task.compute_observed_columns(target, response),
        extra=trials.select_extra_columns(rows),
    )

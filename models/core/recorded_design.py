"""A design that replays recorded participants' trial sequences to a learner."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.design import ScheduleBatch
from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid
from catfit.models.core.response import ResponseModel
from catfit.models.core.trials import RecordedTrials, Segments
from catfit.models.kernels.simulation import Schedule


class TrialColumns(NamedTuple):
    """A learner's input on each trial: the assumed practice, then all recorded trials.

    Simulation and likelihood both read these columns. The fields are those of a `Schedule`.
    """

    target: NDArray[np.uint8]
    stimulus: Array  # (trials, dimensions)
    practice: NDArray[np.bool_]
    shown: NDArray[np.bool_]
    feedback: NDArray[np.bool_]
    missing: NDArray[np.bool_]
    extra: Array  # (trials, columns); 0 in the assumed practice


class TrialIndices(NamedTuple):
    """The recorded trials of each lane. Shorter participants are padded with their last trial."""

    rows: NDArray[np.int64]  # (packs, trials, lanes)
    is_present: NDArray[np.bool_]  # false in the padding
    segment_edges: NDArray[np.float32]  # (packs, segments + 1, lanes)


@dataclass(frozen=True, eq=False)
class RecordedDesign:
    """A `Design` whose replications cycle through the participants of `trials`.

    Each replication begins with `practice_count` assumed exemplars of each category.
    """

    trials: RecordedTrials
    practice_count: int

    @property
    def category_count(self) -> int:
        return self.trials.category_count

    @property
    def dimension_count(self) -> int:
        return int(self.trials.stimulus_vectors.shape[1])

    @property
    def extra_names(self) -> tuple[str, ...]:
        return self.trials.extra_names

    @property
    def grid(self) -> Grid | None:
        return self.trials.get_grid()

    @property
    def segments(self) -> Segments:
        return self.trials.segments

    @cached_property
    def recorded_length(self) -> int:
        return self.trials.max_length

    @cached_property
    def assumed_trial_count(self) -> int:
        return len(self.trials.build_assumed_practice(self.practice_count)[0])

    @property
    def trial_count(self) -> int:
        return self.assumed_trial_count + self.recorded_length

    @cached_property
    def columns(self) -> TrialColumns:
        trials = self.trials
        target, stimulus = trials.build_assumed_practice(self.practice_count)
        all_true = np.ones(len(target), np.bool_)
        extra = list(trials.select_extra_columns(slice(None)).values())
        zeros = np.zeros((len(target), len(extra)))
        assumed = TrialColumns(
            target, stimulus, all_true, all_true, all_true, missing=~all_true, extra=zeros
        )

        missing = ~trials.shown & np.isnan(trials.response)
        # A missing production leaves no exemplar to learn from.
        has_exemplar = ~(missing & np.isnan(trials.stimulus_vectors).any(axis=1))
        recorded = TrialColumns(
            target=trials.target,
            stimulus=trials.fill_stimuli(),
            practice=trials.practice,
            shown=trials.shown,
            feedback=trials.feedback & has_exemplar,
            missing=missing,
            extra=np.reshape(extra, (len(extra), len(missing))).T,
        )
        return TrialColumns._make(
            np.concatenate([assumed[i], recorded[i]]) for i in range(len(assumed))
        )

    @cached_property
    def _participant_order(self) -> NDArray[np.intp]:
        """Shuffled, so that a few replications are representative of a table sorted by group."""
        return np.random.default_rng(0).permutation(self.trials.participant_count)

    def draw_batch(
        self,
        first_replication: int,
        is_active: NDArray[np.bool_],
        response: ResponseModel,
        rng: np.random.Generator,
    ) -> ScheduleBatch:
        # Without the offset, a lane could get the same few participants in every batch, and their
        # differences would count as Monte Carlo error.
        positions = first_replication + np.arange(is_active.size).reshape(is_active.shape)
        positions += positions // math.lcm(is_active.size, self.trials.participant_count)
        participants = self._participant_order.take(positions, mode="wrap")
        rows, is_present, edges = locate_trials(self.trials, participants, self.recorded_length)

        assumed_count, columns = self.assumed_trial_count, self.columns
        padding = ((0, 0), (assumed_count, 0), (0, 0))
        indices = np.pad(rows + assumed_count, padding)
        indices[:, :assumed_count] = np.arange(assumed_count)[:, None]
        valid = self.trials.in_statistics[rows] & is_present & is_active[:, None]
        schedule = Schedule(
            target=columns.target[indices],
            stimulus=np.ascontiguousarray(columns.stimulus[indices].swapaxes(2, 3), np.float32),
            noise=np.pad(response.draw_noise(rows.shape, rng), padding),
            uniform=np.pad(rng.random(rows.shape, np.float32), padding),
            practice=columns.practice[indices],
            shown=columns.shown[indices],
            feedback=columns.feedback[indices] & np.pad(is_present, padding, constant_values=True),
            missing=columns.missing[indices],
            valid=np.pad(valid, padding),
            extra=np.ascontiguousarray(columns.extra[indices].swapaxes(2, 3)),
        )
        return ScheduleBatch(schedule, edges + np.float32(assumed_count), participants)


def locate_trials(
    trials: RecordedTrials, participants: NDArray[np.intp], trial_count: int
) -> TrialIndices:
    """Lay out the trials of `participants`, of shape (packs, lanes), padded to `trial_count`."""
    lengths = trials.lengths[participants][:, None]
    trial_numbers = np.arange(trial_count)[:, None]
    rows = trials.starts[participants][:, None] + np.minimum(trial_numbers, lengths - 1)
    is_present = trial_numbers < lengths

    edge_count = len(trials.segments.indices) + 1
    first_cells = edge_count * np.arange(participants.size).reshape(lengths.shape)
    cells = (first_cells + 1 + trials.segment_numbers[rows])[is_present]
    counts = np.bincount(cells, minlength=participants.size * edge_count)
    edges = counts.reshape(*participants.shape, edge_count).cumsum(axis=2).swapaxes(1, 2)
    return TrialIndices(rows, is_present, np.ascontiguousarray(edges, np.float32))

"""Generated trials on ordered categories: practice, then shuffled blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.design import ScheduleBatch
from catfit.models.core.grid import Grid
from catfit.models.core.response import ResponseModel
from catfit.models.core.trials import Segments
from catfit.models.kernels.packing import broadcast_to_lanes
from catfit.models.kernels.per_lane import shuffle_spans
from catfit.models.kernels.simulation import Schedule


@dataclass(frozen=True)
class BlockDesign:
    """A `Design` whose stimuli are uniform within their categories.

    Attributes:
        trial_counts: `trial_counts[b][c - 1]` trials of block b have the target c.
        practice_count: The practice exemplars of each category, the out-of-bounds ones included.
        grid: The values to which productions are rounded, if any.
    """

    trial_counts: tuple[tuple[int, ...], ...]
    practice_count: int
    grid: Grid | None = None

    dimension_count = 1
    recorded_length = None

    @property
    def category_count(self) -> int:
        return len(self.trial_counts[0])

    @property
    def practice_trial_count(self) -> int:
        return self.practice_count * (self.category_count + 2)

    @cached_property
    def trial_count(self) -> int:
        return self.practice_trial_count + sum(map(sum, self.trial_counts))

    @cached_property
    def block_edges(self) -> NDArray[np.int64]:
        """The first trial of each block, then the length."""
        return np.cumsum([self.practice_trial_count, *map(sum, self.trial_counts)], dtype=np.int64)

    @cached_property
    def segment_edges(self) -> NDArray[np.float32]:
        """The first trial of each segment, then the length, as shape (1, segments + 1, lanes)."""
        edges = np.union1d(self.block_edges, [self._middle_trial]).astype(np.float32)
        return broadcast_to_lanes(edges[None])

    @cached_property
    def segments(self) -> Segments:
        starts, block_count = self.segment_edges[0, :-1, 0], len(self.trial_counts)
        blocks = np.searchsorted(self.block_edges, starts, side="right") - 1
        indices = blocks + block_count * (starts >= self._middle_trial)
        is_final = blocks == block_count - 1
        return Segments(block_count, tuple(indices.tolist()), tuple(is_final.tolist()))

    @property
    def extra_names(self) -> tuple[str, ...]:
        return ()

    @property
    def _middle_trial(self) -> int:
        return (self.practice_trial_count + self.trial_count) // 2

    def draw_batch(
        self,
        first_replication: int,
        is_active: NDArray[np.bool_],
        response: ResponseModel,
        rng: np.random.Generator,
    ) -> ScheduleBatch:
        pack_count, lane_count = is_active.shape
        shape = (pack_count, self.trial_count, lane_count)
        labels = np.arange(self.category_count + 2, dtype=np.uint8)
        main_labels = np.tile(labels[1:-1], len(self.trial_counts))
        sorted_targets = np.concatenate(
            [
                np.repeat(labels, self.practice_count),
                np.repeat(main_labels, np.ravel(self.trial_counts)),
            ]
        )
        order = np.empty(shape, np.intp)
        order[:] = np.arange(self.trial_count)[:, None]
        shuffle_spans(order, np.append(0, self.block_edges), rng.random(shape, np.float32))
        target = sorted_targets.take(order)

        stimulus = np.zeros(shape, np.float32)
        presented_count = (
            self.trial_count if response.presents_stimuli else self.practice_trial_count
        )
        offsets = rng.random((pack_count, presented_count, lane_count), np.float32)
        stimulus[:, :presented_count] = target[:, :presented_count] + offsets
        practice = np.zeros(shape, np.bool_)
        practice[:, : self.practice_trial_count] = True
        schedule = Schedule(
            target=target,
            stimulus=stimulus[:, :, None],
            noise=response.draw_noise(shape, rng),
            uniform=rng.random(shape, np.float32),
            practice=practice,
            shown=practice,
            feedback=np.ones(shape, np.bool_),
            missing=np.zeros(shape, np.bool_),
            valid=~practice & is_active[:, None],
            extra=np.empty((pack_count, self.trial_count, 0, lane_count)),
        )
        return ScheduleBatch(schedule, self.segment_edges, np.zeros(is_active.shape, np.intp))

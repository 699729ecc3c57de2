"""Accuracy by block, which every paradigm reports."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.design import Design
from catfit.models.core.estimates import Array
from catfit.models.core.statistic import CustomStatistic, PackedTrials
from catfit.models.core.trials import Segments
from catfit.models.statistics.custom import CustomSums


class SegmentLayout:
    """Regroups sums by segment into blocks and halves.

    Attributes:
        count: The number of segments.
        first_late: The position of the first segment in the second half.
    """

    def __init__(self, segments: Segments) -> None:
        self._block_count, self._indices = segments.block_count, np.array(segments.indices)
        self._is_final = np.array(segments.is_final)
        self.count = len(self._indices)
        self.first_late = int(np.count_nonzero(self._indices < self._block_count))

    def group_by_half_and_block(self, sums: Array) -> Array:
        """Convert shape (..., segments) to (..., 2, blocks)."""
        is_final = self._is_final
        grouped = np.zeros((*sums.shape[:-1], 2 * self._block_count))
        grouped[..., self._indices[~is_final]] = sums[..., ~is_final]
        grouped[..., self._indices[is_final]] += sums[..., is_final]
        return grouped.reshape(*sums.shape[:-1], 2, self._block_count)

    def sum_last_blocks(self, sums: Array) -> Array:
        """Sum shape (..., segments) over the last block of each replication."""
        return np.asarray(sums[..., self._is_final].sum(axis=-1))


class AccuracyAccumulator:
    """An `Accumulator` of accuracy and the user's statistics, for unordered categories.

    Its sums are the valid trials of each segment, the correct ones, and the `CustomSums`.
    """

    control_count = 0

    def __init__(self, design: Design, custom_statistics: Mapping[str, CustomStatistic]) -> None:
        self._segments = SegmentLayout(design.segments)
        self._custom = CustomSums(custom_statistics, design.recorded_length)
        self.needs_detail = bool(custom_statistics)  # they may read the responses
        self._custom_start = 2 * self._segments.count
        self.size = self._custom_start + self._custom.size

    def add_trials(self, trials: PackedTrials, sums: Array) -> None:
        flags = np.stack([trials.valid, trials.valid & trials.correct], axis=1)
        cumulative = np.pad(flags.cumsum(axis=2), ((0, 0), (0, 0), (1, 0), (0, 0)))
        edges = trials.segment_edges[:, None].astype(np.intp)
        counts = np.diff(np.take_along_axis(cumulative, edges, axis=2), axis=2)
        for pack, pack_counts in enumerate(counts):
            sums[pack % len(sums), : self._custom_start] += np.concatenate(pack_counts)
        self._custom.add_trials(trials, sums[:, self._custom_start :])

    def add_controls(self, trials: PackedTrials, shuffle: NDArray[np.intp], sums: Array) -> None:
        """Add nothing, since accuracy has no controls."""

    def unpack_sums(self, sums: Array) -> Array:
        return sums.swapaxes(-1, -2)

    @np.errstate(all="ignore")
    def compute_statistics(self, sums: Array) -> dict[str, Array]:
        counts = np.stack(np.split(sums[..., 0, : self._custom_start], 2, axis=-1))
        trials, correct = self._segments.group_by_half_and_block(counts).sum(axis=-2)
        last_trials, last_correct = self._segments.sum_last_blocks(counts)
        return replace_infinities(
            {
                "accuracy_first_block": correct[..., 0] / trials[..., 0],
                "accuracy_last_block": last_correct / last_trials,
                "accuracy_by_block": correct / trials,
                **self._custom.compute_statistics(sums[..., 0, self._custom_start :]),
            }
        )


def replace_infinities(values: Mapping[str, Array]) -> dict[str, Array]:
    """Return `values` with NaN, which marks an undefined statistic, in place of infinity."""
    return {name: np.where(np.isfinite(value), value, np.nan) for name, value in values.items()}

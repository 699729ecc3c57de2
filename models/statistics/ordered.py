"""The accumulators of the one-dimensional paradigm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.design import Design
from catfit.models.core.estimates import Array
from catfit.models.core.statistic import CustomStatistic, PackedTrials, Statistic
from catfit.models.kernels.packing import unpack_pairs
from catfit.models.kernels.per_lane import subtract_group_means
from catfit.models.statistics import definitions, position_sums
from catfit.models.statistics.accuracy import SegmentLayout, replace_infinities
from catfit.models.statistics.custom import CustomSums
from catfit.models.statistics.push import compute_masked_mean, compute_push_curve, compute_slope
from catfit.models.statistics.sequence_sums import (
    SUMS_PER_SEGMENT,
    TOTAL_COUNT,
    Totals,
    add_sequence_sums,
)


class OrderedAccumulator(ABC):
    """An `Accumulator` of deviations on ordered categories.

    Its sums are the `Totals`, the segments, `extra_size` sums of the subclass, the `CustomSums`,
    and the table of deviations by target and previous target.
    """

    control_count = len(definitions.CONTROLS)
    needs_detail: bool
    statistics: ClassVar[Mapping[str, Statistic]]
    slope_name: ClassVar[str]
    extra_size: ClassVar[int]

    def __init__(self, design: Design, custom_statistics: Mapping[str, CustomStatistic]) -> None:
        self._category_count = design.category_count
        self._segments = SegmentLayout(design.segments)
        self._custom = CustomSums(custom_statistics, design.recorded_length)
        self.needs_detail |= bool(custom_statistics)  # they may read the responses
        self._extra_start = TOTAL_COUNT + SUMS_PER_SEGMENT * self._segments.count
        self._custom_start = self._extra_start + self.extra_size
        self._table_start = self._custom_start + self._custom.size
        self.size = self._table_start + 2 * (2 * self._category_count**2 + 1)

    @abstractmethod
    def add_trials(self, trials: PackedTrials, sums: Array) -> None: ...

    def add_controls(self, trials: PackedTrials, shuffle: NDArray[np.intp], sums: Array) -> None:
        deviation = trials.columns["deviation"]
        centred = subtract_group_means(deviation, trials.target, trials.valid)
        self._add_sequence_sums(
            trials._replace(columns={**trials.columns, "deviation": centred}), sums[0]
        )
        # Pull, push and prototypes have no shuffled statistic, and keep their order.
        shuffled = trials._replace(
            target=trials.target.take(shuffle),
            correct=trials.correct.take(shuffle),
            columns={**trials.columns, "deviation": deviation.take(shuffle)},
        )
        self._add_shuffled(shuffled, shuffle, sums[1])

    def unpack_sums(self, sums: Array) -> Array:
        moments, table = np.split(sums, [self._table_start], axis=-2)
        return np.concatenate([moments.swapaxes(-1, -2), unpack_pairs(table)], axis=-1)

    @np.errstate(all="ignore")
    def compute_statistics(self, sums: Array) -> dict[str, Array]:
        values = self._compute_version(sums[..., 0, :])
        for version, control in zip(range(1, sums.shape[-2]), definitions.CONTROLS, strict=False):
            values |= {
                f"{name}_{control}": value
                for name, value in self._compute_version(sums[..., version, :]).items()
                if name in self.statistics and control in self.statistics[name].controls
            }
        custom_sums = sums[..., 0, self._custom_start : self._table_start]
        return replace_infinities(values | self._custom.compute_statistics(custom_sums))

    def _add_sequence_sums(self, trials: PackedTrials, sums: Array) -> None:
        first_late = self._segments.first_late
        add_sequence_sums(trials, first_late, self._category_count, self._table_start, sums)

    def _add_shuffled(self, trials: PackedTrials, shuffle: NDArray[np.intp], sums: Array) -> None:
        """Add `trials`, which are shuffled except for their stimuli."""
        self._add_sequence_sums(trials, sums)

    def _compute_repeat_statistics(self, totals: Totals) -> dict[str, Array]:
        return {}

    @abstractmethod
    def _compute_extra_statistics(
        self, extra_sums: Array, table: Array, is_filled: NDArray[np.bool_]
    ) -> dict[str, Array]:
        """Return the subclass's statistics. `table` holds the mean deviations of pairs."""

    def _compute_version(self, sums: Array) -> dict[str, Array]:
        shape = sums.shape[:-1]
        totals = Totals(*np.moveaxis(sums[..., :TOTAL_COUNT], -1, 0))
        by_segment = sums[..., TOTAL_COUNT : self._extra_start].reshape(
            *shape, -1, SUMS_PER_SEGMENT
        )
        by_segment = np.moveaxis(by_segment, -1, 0)
        by_half_and_block = self._segments.group_by_half_and_block(by_segment)
        block_trials, block_correct = by_half_and_block[:2].sum(axis=-2)
        accuracy = block_correct / block_trials
        last_trials, last_correct = self._segments.sum_last_blocks(by_segment[:2])
        half_trials, _, deviations, squares = by_half_and_block.sum(axis=-1)
        sd = np.sqrt(np.maximum(squares - deviations**2 / half_trials, 0) / (half_trials - 1))

        table_shape = (*shape, 2, self._category_count, self._category_count, 2)
        cells = sums[..., self._table_start : -2].reshape(table_shape)
        pair_counts, pair_deviations = np.moveaxis(cells, -1, 0)
        slope_by_half = compute_slope(pair_deviations / pair_counts, pair_counts > 0)
        pair_counts = pair_counts.sum(axis=-3)
        table, is_filled = pair_deviations.sum(axis=-3) / pair_counts, pair_counts > 0
        after_error = totals.magnitude_after_error / totals.repeats_after_error
        after_correct = totals.magnitude_after_correct / totals.repeats_after_correct
        extra_sums = sums[..., self._extra_start : self._custom_start]
        return {
            "accuracy_first_block": accuracy[..., 0],
            "accuracy_last_block": last_correct / last_trials,
            "sd_first_half": sd[..., 0],
            "sd_second_half": sd[..., 1],
            **self._compute_repeat_statistics(totals),
            self.slope_name: compute_slope(table, is_filled),
            f"{self.slope_name}_first_half": slope_by_half[..., 0],
            f"{self.slope_name}_second_half": slope_by_half[..., 1],
            "deviation_after_error": after_error,
            "deviation_after_correct": after_correct,
            "snap_back": after_correct - after_error,
            "prototype_pull": totals.pull / block_correct.sum(axis=-1),
            "neighbour_push": totals.push / totals.neighbour_count,
            "accuracy_by_block": accuracy,
            "push_table": table - compute_masked_mean(table, is_filled)[..., None],
            **self._compute_extra_statistics(extra_sums, table, is_filled),
        }


class ProductionAccumulator(OrderedAccumulator):
    """Adds the correlation of repeats and push by distance."""

    needs_detail = False
    statistics = definitions.PRODUCTION
    slope_name = "push_slope"
    extra_size = 0

    def add_trials(self, trials: PackedTrials, sums: Array) -> None:
        self._add_sequence_sums(trials, sums)
        self._custom.add_trials(trials, sums[:, self._custom_start : self._table_start])

    def _compute_repeat_statistics(self, totals: Totals) -> dict[str, Array]:
        repeat_count = totals.repeats_after_correct
        cross_product = totals.xy - totals.x * totals.y / repeat_count
        x_squares = _centre_squares(totals.xx, totals.x, repeat_count)
        y_squares = _centre_squares(totals.yy, totals.y, repeat_count)
        return {
            "repeat_correlation": np.clip(cross_product / np.sqrt(x_squares * y_squares), -1, 1)
        }

    def _compute_extra_statistics(
        self, extra_sums: Array, table: Array, is_filled: NDArray[np.bool_]
    ) -> dict[str, Array]:
        by_distance = compute_push_curve(table, is_filled)
        nearest, farthest = by_distance[..., 0], by_distance[..., -1]
        has_growth = self._category_count >= self.statistics["push_growth"].min_category_count
        return {
            "push_nearest": nearest,
            "push_farthest": farthest,
            "push_growth": farthest - nearest + (0 if has_growth else np.nan),
            "push_by_distance": by_distance,
        }


class ClassificationAccumulator(OrderedAccumulator):
    """Adds the statistics that depend on a stimulus's position within its category."""

    needs_detail = True
    statistics = definitions.CLASSIFICATION
    slope_name = "assimilation_slope"
    extra_size = position_sums.SIZE

    def add_trials(self, trials: PackedTrials, sums: Array) -> None:
        self._add_built_in_sums(trials, sums)
        custom_sums = sums[:, self._custom_start : self._table_start]
        self._custom.add_trials(trials, custom_sums, stimulus=trials.stimulus[:, :, 0])

    def _add_shuffled(self, trials: PackedTrials, shuffle: NDArray[np.intp], sums: Array) -> None:
        stimulus = trials.stimulus.take(shuffle)[:, :, None]
        self._add_built_in_sums(trials._replace(stimulus=stimulus), sums)

    def _add_built_in_sums(self, trials: PackedTrials, sums: Array) -> None:
        self._add_sequence_sums(trials, sums)
        position_sums.add_position_sums(
            trials, self._segments.first_late, self._category_count, self._extra_start, sums
        )

    def _compute_extra_statistics(
        self, extra_sums: Array, table: Array, is_filled: NDArray[np.bool_]
    ) -> dict[str, Array]:
        return position_sums.compute_position_statistics(extra_sums)


def _centre_squares(squares: Array, total: Array, count: Array) -> Array:
    """Return the sum of squares about the mean, or NaN where it is only rounding error."""
    centred = squares - total**2 / count
    return np.where(centred > 2e-5 * squares, centred, np.nan)

"""Describe all trials together, and those of each cell, with people as the sample."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.analyses.describe.block_sums import BlockSums, compute_criterion_accuracy, sum_blocks
from catfit.analyses.describe.cell_trials import CellTrials, iter_cell_trials
from catfit.analyses.describe.measures import CarriedCriterion, Measures
from catfit.analyses.describe.result import Group
from catfit.data.conditions import find_cells
from catfit.data.dataset import Dataset
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.statistic import CustomStatistic
from catfit.models.core.task import LearningTask
from catfit.models.core.trials import RecordedTrials
from catfit.models.statistics.description import accumulate_groups, get_max_group_count
from catfit.models.statistics.jackknife import Jackknife
from catfit.reporting.contrasts import Contrast, compute_contrasts
from catfit.reporting.results import Curve, to_json_value


class CellDescriptions(NamedTuple):
    """`groups` and `sums` have one entry per cell."""

    groups: list[Group]
    sums: list[BlockSums]
    contrasts: list[Contrast]


class GroupEstimator:
    """Estimates a description's values other than the task's pooled statistics.

    Attributes:
        sums: The block sums of all trials.

    Raises:
        InputError: There are too many cells, or `data.criterion` cannot apply.
    """

    def __init__(
        self,
        dataset: Dataset[RecordedTrials],
        task: LearningTask[Any],
        custom_statistics: Mapping[str, CustomStatistic],
        seed: int,
    ) -> None:
        self._dataset, self._task, self._custom_statistics = dataset, task, custom_statistics
        self._rng = np.random.default_rng(seed)
        trials, annotations = dataset.trials, dataset.annotations
        self._cells = find_cells(annotations, trials.in_statistics)
        sequences = np.arange(trials.participant_count)
        self.sums = sum_blocks(trials, annotations.response_times, sequences)
        self.measures = Measures(
            people=annotations.people.codes,
            units=self._assign_units(),
            block_count=trials.block_count,
            has_test=bool(self.sums.is_test.any()),
            criterion=self._build_carried_criterion(),
        )

    @cached_property
    def criterion_accuracy(self) -> Array | None:
        """By sequence, NaN if it failed the criterion; None if the study has no criterion."""
        if not (criterion := self._dataset.settings.criterion):
            return None
        if self.sums.is_test.all():
            raise InputError("data.criterion applies to training, but no scored trial has feedback")
        training = self.sums.merge_training_runs()
        return compute_criterion_accuracy(self._dataset.trials, training, criterion)

    def describe_all_trials(self) -> Group:
        """Return the accuracy and response times of all trials."""
        return self._build_group({}, self.sums, *self.measures.estimate_statistics(self.sums), {})

    def describe_cells(self, task_names: Sequence[str]) -> CellDescriptions:
        """Describe each cell, including the task's statistics `task_names`, and contrast them."""
        if not self._dataset.annotations.conditions:
            return CellDescriptions([], [], [])
        response_times = self._dataset.annotations.response_times
        cell_trials = iter_cell_trials(
            self._dataset.trials, self._cells, keeps_positions=bool(self._custom_statistics)
        )
        groups, cell_sums, samples = [], [], []
        for levels, cell in zip(self._cells.levels, cell_trials, strict=True):
            times = None if response_times is None else response_times[cell.rows]
            sums = sum_blocks(cell.trials, times, cell.sequences)
            names, sample = self.measures.estimate_statistics(sums)
            if conflicts := set(names) & set(task_names):
                raise InputError(f"statistics: by adds a built-in {min(conflicts)}; rename yours")
            task_sample, curves = self._estimate_task_statistics(cell, sample.units, task_names)
            names, sample = [*names, *task_names], sample.append_estimates(task_sample)
            groups.append(self._build_group(levels, sums, names, sample, curves))
            cell_sums.append(sums)
            samples.append(sample)
        people = [self.measures.find_people(sums) for sums in cell_sums]
        contrasts = compute_contrasts(self._cells.levels, people, samples, names)
        return CellDescriptions(groups, cell_sums, contrasts)

    def _assign_units(self) -> NDArray[np.intp]:
        """Return each person's unit. Too many people are grouped at random, stratified by cell."""
        trials, people = self._dataset.trials, self._dataset.annotations.people
        accumulator = self._task.create_accumulator(
            RecordedDesign(trials, 0), self._custom_statistics
        )
        first_cells = np.zeros(len(people.names), np.uint8)
        first_cells[people.codes] = self._cells.codes[trials.starts[:-1]]
        order = np.lexsort((self._rng.random(len(first_cells)), first_cells))
        return np.argsort(order) % get_max_group_count(accumulator)

    def _build_carried_criterion(self) -> CarriedCriterion | None:
        criterion, annotations = self._dataset.settings.criterion, self._dataset.annotations
        if not (criterion and criterion.carry_forward):
            return None
        if varying := annotations.conditions.keys() - annotations.find_sequence_conditions():
            raise InputError(
                f"data.criterion.carry_forward: the condition {min(varying)!r} changes from trial "
                "to trial, so it is unknown after the criterion; remove one of the two settings"
            )
        assert self.criterion_accuracy is not None
        training = self.sums.merge_training_runs()
        block_sizes = np.zeros(self._dataset.trials.block_count)
        np.maximum.at(block_sizes, training.block, training.accuracy[1])
        return CarriedCriterion(self.criterion_accuracy, block_sizes)

    def _estimate_task_statistics(
        self, cell: CellTrials, units: NDArray[np.intp], names: Sequence[str]
    ) -> tuple[Jackknife, dict[str, Curve]]:
        """Return the statistics `names`, and the task's curves other than the learning curve."""
        trials = cell.trials
        accumulator = self._task.create_accumulator(
            RecordedDesign(trials, 0), self._custom_statistics
        )
        is_scored = np.logical_or.reduceat(trials.in_statistics, trials.starts[:-1])
        sequence_units = self.measures.units[self.measures.people[cell.sequences]]
        groups = np.where(is_scored, np.searchsorted(units, sequence_units), -1)
        sums = accumulate_groups(trials, self._task, accumulator, groups, self._rng)
        total = sums.sum(axis=0, keepdims=True)
        values = accumulator.compute_statistics(total)
        replicates = accumulator.compute_statistics(total - sums)
        curves = {}
        for name in self._task.curves.keys() - {"accuracy_by_block"}:
            curve = Jackknife.from_replicates(
                values[name].ravel(), units, replicates[name].reshape(len(units), -1)
            )
            curves[name] = _build_curve(curve, values[name].shape[1:])
        sample = Jackknife.from_replicates(
            np.concatenate([values[name] for name in names]),
            units,
            np.column_stack([replicates[name] for name in names]),
        )
        return sample, dict(sorted(curves.items()))

    def _build_group(
        self,
        levels: dict[str, str],
        sums: BlockSums,
        names: Sequence[str],
        sample: Jackknife,
        task_curves: dict[str, Curve],
    ) -> Group:
        curves = self.measures.estimate_curves(sums)
        reached_count = None
        if self.criterion_accuracy is not None:
            reached_count = np.isfinite(self.criterion_accuracy[np.unique(sums.sequence)]).sum()
        return Group(
            levels=levels,
            statistics=dict(zip(names, to_json_value(sample.values), strict=True)),
            standard_errors=dict(zip(names, to_json_value(sample.standard_errors), strict=True)),
            curves={name: _build_curve(curve) for name, curve in curves.items()} | task_curves,
            participants=len(self.measures.find_people(sums)),
            trials=int(sums.accuracy[1].sum()),
            participants_by_block=self.measures.count_people_by_block(sums),
            reached_criterion=reached_count,
        )


def _build_curve(sample: Jackknife, shape: tuple[int, ...] = (-1,)) -> Curve:
    return Curve(
        values=to_json_value(sample.values.reshape(shape)),
        standard_errors=to_json_value(sample.standard_errors.reshape(shape)),
    )

"""One model in every cell of a design at once, with some parameters free by condition."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from catfit.config.cell_names import add_cell, format_cell, merge_cells
from catfit.config.study import Target
from catfit.errors import InputError
from catfit.models.core.estimates import Array, Estimates, Estimator, IntArray, Replications
from catfit.models.core.parameters import ModelSpec
from catfit.models.core.statistic import Statistic
from catfit.models.core.trials import RecordedTrials
from catfit.paradigms.base import BoundModel
from catfit.paradigms.cell_description import DescriptionByCell
from catfit.paradigms.recorded import BoundTask

if TYPE_CHECKING:
    from catfit.data.conditions import Cell, Cells


class CellModel(NamedTuple):
    """The model of one cell.

    Attributes:
        model: Bound to the whole of each sequence with a scored trial in the cell. The learner
            runs through the other cells' trials too, but they are not valid.
        sequence_indices: The dataset's indices of those sequences.
        parameter_names: For each parameter of `model`, its name in the model of all cells.
    """

    levels: dict[str, str]
    model: BoundTask
    sequence_indices: IntArray
    parameter_names: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class ModelByCell(BoundModel):
    """A model whose statistics are those of `base` in each cell, named as by `add_cell`.

    Attributes:
        base: The model on all `trials`.
        sequence_conditions: The conditions that never change within a sequence.
        varied_names: The parameters of `base` with a value for each combination of those.
    """

    base: BoundTask
    cells: Cells
    sequence_conditions: tuple[str, ...]
    varied_names: tuple[str, ...]

    def __post_init__(self) -> None:
        label, count = Counter(map(format_cell, self.cells.levels)).most_common(1)[0]
        if count > 1:
            raise InputError(f"by: two cells would be named {label!r}; recode levels with commas")

    @cached_property
    def cell_models(self) -> list[CellModel]:
        """The model of each cell."""
        return [self._bind_cell(cell) for cell in self.cells]

    @cached_property
    def spec(self) -> ModelSpec:
        spec = self.base.spec
        parameters = tuple(
            replace(parameter, name=name, searched=parameter.searched or name != parameter.name)
            for parameter in spec.parameters
            for name in self.expand_parameter_names([parameter.name])
        )
        return ModelSpec(
            name=spec.name,
            description=spec.description,
            parameters=parameters,
            options=spec.options,
        )

    @cached_property
    def statistics(self) -> Mapping[str, Statistic]:
        return {
            add_cell(name, levels): statistic
            for name, statistic in self.base.statistics.items()
            for levels in self.cells.levels
        }

    @property
    def inactive_parameters(self) -> set[str]:
        return self.base.inactive_parameters

    @property
    def extra_free_parameters(self) -> set[str]:
        return self.base.extra_free_parameters

    def expand_parameter_names(self, names: Iterable[str]) -> list[str]:
        """Return `names`, with each varied parameter replaced by its name in every cell."""
        expanded = (self._name_parameter(n, levels) for n in names for levels in self.cells.levels)
        return list(dict.fromkeys(expanded))

    def select_targets(self, targets: dict[str, Target], are_explicit: bool) -> dict[str, Target]:
        kept_names = set()
        for cell in self.cell_models:
            names = {name: add_cell(name, cell.levels) for name in self.base.statistics}
            cell_targets = {name: targets[key] for name, key in names.items() if key in targets}
            kept_names |= {names[n] for n in cell.model.select_targets(cell_targets, are_explicit)}
        return {name: target for name, target in targets.items() if name in kept_names}

    def build_simulator(self) -> Estimator:
        names = [*self.spec.parameter_names, *(option.name for option in self.spec.options)]
        option_indices = list(range(len(self.spec.parameters), len(names)))
        return _SimulatorByCell(
            [
                _CellSimulator(
                    cell.levels,
                    cell.model.build_simulator(),
                    [*map(names.index, cell.parameter_names.values()), *option_indices],
                )
                for cell in self.cell_models
            ]
        )

    def get_simulation_budget(self, free_count: int) -> dict[str, int]:
        budgets = [cell.model.get_simulation_budget(free_count) for cell in self.cell_models]
        return {key: max(budget[key] for budget in budgets) for key in budgets[0]}

    def describe_trials(self, seed: int, people: IntArray | None = None) -> DescriptionByCell:
        indices = [cell.sequence_indices for cell in self.cell_models]
        return DescriptionByCell(
            self.cells.levels,
            [cell.model for cell in self.cell_models],
            indices if people is None else list(map(people.take, indices)),
            seed,
        )

    def _name_parameter(self, name: str, levels: Mapping[str, str]) -> str:
        if name not in self.varied_names:
            return name
        return add_cell(name, {column: levels[column] for column in self.sequence_conditions})

    def _bind_cell(self, cell: Cell) -> CellModel:
        trials = cast(RecordedTrials, self.base.get_trials())
        trials = replace(trials, valid=trials.valid & cell.build_trial_mask())
        indices = np.flatnonzero(np.logical_or.reduceat(trials.in_statistics, trials.starts[:-1]))
        model = replace(self.base, trials=trials.select_participants(indices))
        names = {n: self._name_parameter(n, cell.levels) for n in self.base.spec.parameter_names}
        return CellModel(cell.levels, model, indices, names)


class _CellSimulator(NamedTuple):
    """`columns` select the cell's parameters and options from a candidate of all cells."""

    levels: dict[str, str]
    simulator: Estimator
    columns: list[int]


class _SimulatorByCell:
    """An `Estimator` that simulates every cell on independent replications."""

    def __init__(self, cells: list[_CellSimulator]) -> None:
        self._cells = cells

    def estimate_cost(self, replication_count: int) -> float:
        return sum(cell.simulator.estimate_cost(replication_count) for cell in self._cells)

    def estimate_statistics(
        self,
        candidates: Array,
        replications: Replications,
        with_standard_errors: bool = True,
        with_controls: bool = True,
    ) -> Estimates:
        estimates = [
            cell.simulator.estimate_statistics(
                candidates.take(cell.columns, axis=1),
                _derive_replications(replications, index),
                with_standard_errors,
                with_controls,
            )
            for index, cell in enumerate(self._cells)
        ]
        levels = [cell.levels for cell in self._cells]
        return Estimates(
            merge_cells(levels, [item.values for item in estimates]),
            merge_cells(levels, [item.standard_errors for item in estimates]),
            np.sum([item.divergence_counts for item in estimates], axis=0),
        )

    def estimate_by_replication(
        self, candidate: Array, replications: Replications
    ) -> dict[str, Array]:
        values = [
            cell.simulator.estimate_by_replication(
                candidate[cell.columns], _derive_replications(replications, index)
            )
            for index, cell in enumerate(self._cells)
        ]
        return merge_cells([cell.levels for cell in self._cells], values)


def _derive_replications(replications: Replications, cell_index: int) -> Replications:
    return replace(replications, stream=(*replications.stream, cell_index))

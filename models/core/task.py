"""Tasks: the statistics of an experiment, and how a learner responds in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.core.design import MAX_DIMENSION_COUNT, Design
from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid
from catfit.models.core.learner import LearnerSpec, Sizes
from catfit.models.core.parameters import Parameter
from catfit.models.core.response import ResponseModel
from catfit.models.core.statistic import Accumulator, CustomStatistic, Statistic
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, max_abs, only
from catfit.models.kernels.program import Cursor, Monitor, Outcome, Program


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """The statistics and curves that an estimator reports.

    Attributes:
        name: Its name in a study.
        statistics: The scalar statistics other than controls, in the order of reports.
        curves: The names of each curve's axes.
        controls: The statistics of centred or shuffled trials.
    """

    name: str
    statistics: Mapping[str, Statistic]
    curves: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    controls: Mapping[str, Statistic] = field(default_factory=dict)

    @cached_property
    def all_statistics(self) -> dict[str, Statistic]:
        return {**self.statistics, **self.controls}


@dataclass(frozen=True, eq=False, kw_only=True)
class LearningTask[M: LearnerSpec](Task):
    """A task that a learner of type `M` performs trial by trial.

    A paradigm that measures or bounds the learner's state overrides `build_monitor`.

    Attributes:
        response: The response model.
        create_accumulator: Returns the `Accumulator` for a design and the user's statistics.
        table_columns: The monitor's columns that the trial table includes.
    """

    response: ResponseModel
    create_accumulator: Callable[[Design, Mapping[str, CustomStatistic]], Accumulator]
    table_columns: tuple[str, ...] = ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.response.parameters

    def count_learned_categories(self, category_count: int) -> int:
        """Return `Sizes.category_count` for a design with `category_count` targets."""
        return category_count

    def build_monitor(self, model: M, sizes: Sizes, traced: bool) -> Monitor:
        """Return the paradigm's measurements. `traced` adds those that slow down the kernel."""
        return _DEFAULT_MONITOR

    def compute_observed_columns(
        self, target: NDArray[np.uint8], response: Array
    ) -> dict[str, Array]:
        """Return the monitor's columns for human trials, with NaN in the unobservable ones."""
        return {"response": response}

    def add_task_parameters(self, model: M, category_count: int, dimension_count: int = 1) -> M:
        """Return `model` with the response parameters, scaled ranges and flattened vectors.

        Raises:
            InputError: If `model` cannot perform this task, or `dimension_count` is too large.
        """
        self.response.validate_learner(model.to_learner())
        if not 1 <= dimension_count <= MAX_DIMENSION_COUNT:
            raise InputError(
                f"stimuli must have 1 to {MAX_DIMENSION_COUNT} dimensions, not {dimension_count}"
            )
        learned_count = self.count_learned_categories(category_count)
        parameters = [
            parameter.scale_range(learned_count)
            if parameter.task in (None, self.name)
            else replace(parameter, searched=False)
            for parameter in model.parameters
        ]
        parameters += (p for p in self.parameters if p.name not in model.parameter_names)
        lengths = {"category": category_count, "dimension": dimension_count}
        vectors = {p.name: lengths[p.shape] for p in parameters if p.shape in lengths}
        return replace(model, parameters=tuple(parameters)).flatten_vectors(vectors)

    def build_program(self, model: M, design: Design, traced: bool = False) -> Program:
        """Return the kernel `Program` for `model`, a result of `add_task_parameters`.

        Raises:
            InputError: If `model` reads an extra column that `design` lacks.
        """
        for name in model.extra_names:
            if name not in design.extra_names:
                raise InputError(
                    f"{model.name} reads the column {name!r}, so it needs a table of trials with "
                    f'extra = ["{name}"] under [data]'
                )
        extra_names = design.extra_names if model.extra_names else ()
        category_count = self.count_learned_categories(design.category_count)
        return _build_program(
            self, model, category_count, design.dimension_count, design.grid, extra_names, traced
        )


@cache
def _build_program(
    task: LearningTask[Any],
    model: LearnerSpec,
    category_count: int,
    dimension_count: int,
    grid: Grid | None,
    extra_names: tuple[str, ...],
    traced: bool,
) -> Program:
    learner = model.to_learner()
    sizes = Sizes(category_count, dimension_count, learner.capacity)
    names = [*model.parameter_names, *(option.name for option in model.options)]
    vectors = {name: model.list_vector_rows(name) for name in model.split}
    elements = [element for rows in vectors.values() for element in rows]
    scalars = [name for name in names if name not in elements]
    return Program(
        key=f"{model.name} {model.version} {task.name} {grid} {traced}",
        sizes=sizes,
        precision=model.precision,
        parameter_rows=dict.fromkeys(scalars) | {name: len(rows) for name, rows in vectors.items()},
        parameter_sources=np.array([names.index(name) for name in scalars + elements]),
        state_rows={**learner.state(sizes), **({"item_count": None} if sizes.capacity else {})},
        initialize=learner.initialize,
        update=learner.update,
        response=task.response.build_functions(learner, sizes, grid),
        monitor=task.build_monitor(model, sizes, traced),
        reads_columns=bool(model.columns),
        extra_names=extra_names,
    )


@inlined
def _skip_start(state: Fields, p: Fields, scratch: Fields) -> None:
    pass


@inlined
def _track_response(
    state: Fields, p: Fields, outcome: Outcome, cursor: Cursor, extent: Lanes
) -> Lanes:
    return max_abs(extent, only(~outcome.shown, outcome.response))


@inlined
def _skip_update(
    state: Fields, p: Fields, scratch: Fields, outcome: Outcome, cursor: Cursor, extent: Lanes
) -> Lanes:
    return extent


@inlined
def _skip_state(state: Fields, p: Fields, extent: Lanes) -> Lanes:
    return extent


# Only a response or probability that is not finite counts as a divergence.
_DEFAULT_MONITOR = Monitor(
    columns={},
    detail_columns={},
    scratch={},
    limit=float(np.finfo(np.float32).max),
    start=_skip_start,
    record_response=_track_response,
    record_update=_skip_update,
    measure_state=_skip_state,
)

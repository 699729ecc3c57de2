"""The simulation loop: a learner responds to scheduled trials and learns from them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.kernels.lanes import (
    reduce_all,
    reduce_max,
    view_constants,
    view_fields,
    view_rows,
    where,
    zeros_like,
)
from catfit.models.kernels.packing import allocate_packed
from catfit.models.kernels.program import Cursor, Example, Outcome, Program, detect_error
from catfit.models.kernels.workspace import Workspace, compile_kernel, validate_item_count


class Schedule(NamedTuple):
    """The trials of each lane, generated or recorded, as arrays of shape (packs, trials, lanes)."""

    target: NDArray[np.uint8]
    stimulus: NDArray[np.float32]  # (packs, trials, dimensions, lanes)
    noise: NDArray[np.float32]  # standard normal, for the response
    uniform: NDArray[np.float32]  # on [0, 1), for the response
    practice: NDArray[np.bool_]
    shown: NDArray[np.bool_]  # the stimulus is presented with its label, without a response
    feedback: NDArray[np.bool_]  # the learner is updated
    missing: NDArray[np.bool_]  # the participant gave no response, which counts as an error
    valid: NDArray[np.bool_]  # the statistics include the trial
    extra: NDArray[np.float64]  # the table's extra columns: (packs, trials, columns, lanes)


class SimulationOutput(NamedTuple):
    """The results of a schedule.

    Attributes:
        correct: Shape (packs, trials, lanes).
        diverged: Shape (packs, lanes).
        columns: The monitor's outputs, of shape (packs, trials, [rows,] lanes). A detailed run
            adds `response`.
    """

    correct: NDArray[np.bool_]
    diverged: NDArray[np.bool_]
    columns: dict[str, NDArray[np.floating]]


class SimulationKernel:
    """Runs a program on schedules of `trial_count` trials and at most `pack_count` packs."""

    def __init__(
        self, program: Program, pack_count: int, trial_count: int, is_detailed: bool = False
    ) -> None:
        self.workspace = Workspace(program, pack_count)
        self._program, self._kernel = program, _compile_simulation(program)
        self._correct = allocate_packed((pack_count, trial_count), np.bool_)
        self._diverged = allocate_packed((pack_count,), np.bool_)

        row_counts = dict(program.monitor.columns)
        if is_detailed:
            row_counts |= {**program.monitor.detail_columns, "response": None}
        edges = np.cumsum([0, *(row_count or 1 for row_count in row_counts.values())])
        buffer = allocate_packed((int(edges[-1]), pack_count, trial_count), program.precision)
        self._columns = {
            name: np.moveaxis(buffer[start : start + length], 0, 2) if length else buffer[start]
            for (name, length), start in zip(row_counts.items(), edges, strict=False)
        }
        self._outputs = (self._correct, self._diverged, buffer, is_detailed)

    def run_schedule(self, parameters: NDArray[np.float64], schedule: Schedule) -> SimulationOutput:
        """Simulate `schedule`. The next call overwrites the returned arrays.

        Args:
            parameters: Candidates of shape ([packs,] values, lanes or 1).
            schedule: The trials and their random numbers.

        Raises:
            ValueError: If `schedule` does not have the shape that the kernel was created for.
            CapacityError: If the learner exceeds its capacity in any lane.
        """
        pack_count = len(schedule.target)
        correct = self._correct[:pack_count]
        shapes = [correct.shape] * len(schedule)
        shapes[1] = (*correct.shape[:2], self._program.sizes.dimension_count, correct.shape[2])
        extra_count = len(self._program.extra_names) or schedule.extra.shape[2]
        shapes[-1] = (*correct.shape[:2], extra_count, correct.shape[2])
        if (actual := [array.shape for array in schedule]) != shapes:
            raise ValueError(f"the schedule has the shapes {actual}; expected {shapes}")
        self.workspace.load_parameters(parameters)
        item_count = self._kernel(self.workspace.arrays, tuple(schedule), self._outputs)
        validate_item_count(self._program, item_count)
        columns = {name: column[:pack_count] for name, column in self._columns.items()}
        return SimulationOutput(correct, self._diverged[:pack_count], columns)


@cache
def _compile_simulation(program: Program) -> Callable[..., float]:
    sizes, initialize, update = program.sizes, program.initialize, program.update
    dimension_count, stores_items = sizes.dimension_count, sizes.capacity > 0
    reads_columns, extra_count = program.reads_columns, len(program.extra_names)
    _, sample, _, _, derive_label, derive_coordinate = program.response
    _, _, _, limit, start_monitor, record_response, record_update, _ = program.monitor

    def simulate_packs(workspace: Any, schedule: Any, outputs: Any) -> float:
        parameters, states, state_array, saved_array, scratches = workspace[:5]
        extra, extra_rows = view_constants(workspace[5][0]), view_rows(workspace[6])
        targets, stimuli, noise, uniform, practice, shown, feedback, missing, _, extras = schedule
        correct, diverged, columns, is_detailed = outputs
        state, scratch = view_fields(states[0]), view_fields(scratches[0])
        inputs = view_constants(scratches[0])
        state_rows, saved_rows = view_rows(state_array), view_rows(saved_array)
        trial_count, item_count = targets.shape[1], 0.0
        stride = columns.shape[1] * trial_count
        for pack in range(len(targets)):
            p = view_constants(parameters[pack])
            state_array[:] = 0
            initialize(state, p, sizes)
            start_monitor(state, p, scratch)
            zero = extent = zeros_like(state_rows[0])

            for t in range(pack * trial_count, (pack + 1) * trial_count):
                target, is_shown = view_rows(targets)[t] + zero, view_rows(shown)[t]
                for d in range(dimension_count):
                    scratch.stimulus[d] = view_rows(stimuli)[t * dimension_count + d]
                draws = view_rows(noise)[t], view_rows(uniform)[t]
                response = sample(state, p, scratch, target, inputs.stimulus, draws[0], draws[1])
                category, is_correct = derive_label(target, response, is_shown)
                error = detect_error(is_correct, is_shown, view_rows(missing)[t])
                for d in range(dimension_count):
                    scratch.exemplar[d] = derive_coordinate(inputs.stimulus[d], response, is_shown)

                outcome = Outcome(target, response, is_shown, inputs.exemplar)
                cursor = Cursor(view_rows(columns), t, stride, is_detailed)
                extent = record_response(state, p, outcome, cursor, extent)
                view_rows(correct)[t] = is_correct
                if is_detailed:
                    view_rows(columns)[(len(columns) - 1) * stride + t] = response

                # An update applies to all lanes, so those without feedback are restored after it.
                all_learn = reduce_all(view_rows(feedback)[t])
                if not all_learn:
                    for row in range(len(state_array)):
                        saved_rows[row] = state_rows[row]
                if reads_columns:
                    response = where(is_shown | view_rows(missing)[t], np.nan, response)
                for column in range(extra_count):
                    extra_rows[column] = view_rows(extras)[t * extra_count + column]
                is_practice = view_rows(practice)[t]
                example = Example(inputs.exemplar, category, is_practice, error, response, extra)
                update(state, p, sizes, example)
                if not all_learn:
                    for row in range(len(state_array)):
                        learns = view_rows(feedback)[t]
                        state_rows[row] = where(learns, state_rows[row], saved_rows[row])
                extent = record_update(state, p, scratch, outcome, cursor, extent)

            view_rows(diverged)[pack] = ~(extent <= limit)
            if stores_items:
                item_count = max(item_count, reduce_max(state.item_count))
        return item_count

    return compile_kernel(program, simulate_packs)

"""The one-dimensional paradigm: out-of-bounds categories, pull, push and prototype divergence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.core.learner import Sizes
from catfit.models.core.ordered_learner import Model
from catfit.models.core.task import LearningTask
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import (
    Fields,
    Lanes,
    max_abs,
    multiply_by_sign,
    only,
    sqrt,
    where,
    zeros_like,
)
from catfit.models.kernels.program import Cursor, Monitor, Outcome, write_column

# A response or prototype has diverged beyond this multiple of the category count from the centre.
DIVERGENCE_DISTANCE = 10

_COLUMNS = ("deviation", "pull", "push")
_DETAIL_COLUMNS = ("prototype_mean", "prototype_sd", "exemplar")
_TRACE_COLUMNS = ("category_mean", "category_variance", "category_evidence")
_DEVIATION, _PULL, _PUSH, _PROTOTYPE_MEAN, _PROTOTYPE_SD, _EXEMPLAR, _FIRST_TRACE = range(7)


@dataclass(frozen=True, eq=False, kw_only=True)
class OrderedTask(LearningTask[Model]):
    """A task on N categories that divide one dimension. The learner has N + 2, from 0 to N + 1.

    Its monitor records these columns:

    - `deviation`: the response minus the target minus `target_offset`;
    - `pull`: the move of the target's prototype toward the exemplar;
    - `push`: the summed moves of its neighbours within 1 to N away from the exemplar;
    - in detail, the `exemplar`, and the target's `prototype_mean` and `prototype_sd` before it;
    - if traced, `category_mean`, `category_variance` and `category_evidence` for every category.
      The evidence is 0 for a learner that cannot classify.
    """

    target_offset: float
    table_columns: tuple[str, ...] = ("prototype_mean", "prototype_sd")

    def count_learned_categories(self, category_count: int) -> int:
        return category_count + 2

    def compute_observed_columns(
        self, target: NDArray[np.uint8], response: Array
    ) -> dict[str, Array]:
        columns = dict.fromkeys((*_COLUMNS, *_DETAIL_COLUMNS), np.full(response.shape, np.nan))
        deviation = response - (target + self.target_offset)
        return columns | {"deviation": deviation, "response": response}

    def build_monitor(self, model: Model, sizes: Sizes, traced: bool) -> Monitor:
        predict, count, target_offset = model.predict, sizes.category_count, self.target_offset
        compute_evidence = (model.get_evidence_function() or _return_zero) if traced else None

        @inlined
        def start(state: Fields, p: Fields, scratch: Fields) -> None:
            for k in range(count):
                scratch.previous_mean[k] = predict(state, p, count, k)[0]

        @inlined
        def record_response(
            state: Fields, p: Fields, outcome: Outcome, cursor: Cursor, extent: Lanes
        ) -> Lanes:
            target, response, exemplar = outcome.target, outcome.response, outcome.exemplar[0]
            write_column(cursor, _DEVIATION, response - (target + target_offset))
            if cursor.is_detailed:
                mean, variance = predict(state, p, count, target)
                write_column(cursor, _PROTOTYPE_MEAN, mean)
                write_column(cursor, _PROTOTYPE_SD, sqrt(variance))
                write_column(cursor, _EXEMPLAR, exemplar)
            if compute_evidence is not None:
                for k in range(count if cursor.is_detailed else 0):
                    mean, variance = predict(state, p, count, k)
                    evidence = compute_evidence(state, p, count, k, exemplar)
                    write_column(cursor, _FIRST_TRACE + k, mean)
                    write_column(cursor, _FIRST_TRACE + count + k, variance)
                    write_column(cursor, _FIRST_TRACE + 2 * count + k, evidence)
            return max_abs(extent, where(outcome.shown, exemplar, response) - count / 2)

        @inlined
        def record_update(
            state: Fields,
            p: Fields,
            scratch: Fields,
            outcome: Outcome,
            cursor: Cursor,
            extent: Lanes,
        ) -> Lanes:
            target, exemplar = outcome.target, outcome.exemplar[0]
            pull = neighbour_pull = lower_move = zeros_like(extent)
            for k in range(count):
                mean = predict(state, p, count, k)[0]
                extent = max_abs(extent, mean - count / 2)
                if 1 <= k < count - 1:
                    previous = scratch.previous_mean[k]
                    move = multiply_by_sign(mean - previous, exemplar - previous)
                    scratch.previous_mean[k] = mean
                    pull += only(target == k, move)
                    if k > 1:
                        neighbour_pull += only(target == k - 1, move) + only(
                            target == k, lower_move
                        )
                    lower_move = move
            write_column(cursor, _PULL, pull)
            write_column(cursor, _PUSH, -neighbour_pull)
            return extent

        @inlined
        def measure_state(state: Fields, p: Fields, extent: Lanes) -> Lanes:
            for k in range(count):
                extent = max_abs(extent, predict(state, p, count, k)[0] - count / 2)
            return extent

        trace_columns = dict.fromkeys(_TRACE_COLUMNS if traced else (), count)
        return Monitor(
            columns=dict.fromkeys(_COLUMNS),
            detail_columns={**dict.fromkeys(_DETAIL_COLUMNS), **trace_columns},
            scratch={"previous_mean": count},
            limit=DIVERGENCE_DISTANCE * (count - 2),
            start=start,
            record_response=record_response,
            record_update=record_update,
            measure_state=measure_state,
        )


@inlined
def _return_zero(state: Fields, p: Fields, count: int, k: int, stimulus: Lanes) -> Lanes:
    return zeros_like(stimulus)

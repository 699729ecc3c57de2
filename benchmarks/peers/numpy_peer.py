"""The production task in NumPy: a Python loop over trials, vectorised over lanes."""

from typing import Any

import numpy as np

from benchmarks.peers.design import CENTER, PRACTICE_TRIAL_COUNT, TRIAL_COUNT, Array, Simulator
from benchmarks.peers.learners import LEARNERS
from benchmarks.peers.statistics import (
    PUSH_TABLE_SHAPE,
    TargetIndex,
    compute_statistics,
    compute_sums,
)


class _Backend:
    xp = np

    def __init__(self, lane_count: int, precision: type[np.floating]) -> None:
        self._lane_count, self._precision = lane_count, precision
        self._center_indices = (np.arange(lane_count) + CENTER * lane_count).astype(np.float32)
        self._bounds: dict[tuple[Any, ...], Array] = {}

    def compute_indices(self, edge: Array) -> Array:
        return (edge * self._lane_count + self._center_indices).astype(np.intp)

    def gather(self, rows: Array, indices: Array) -> Array:
        return rows.take(indices, mode="clip")  # a NaN's index is arbitrary

    def scatter(self, rows: Array, indices: Array, values: Array) -> Array:
        rows.put(indices, values, mode="clip")
        return rows

    def multiply_matrix(self, matrix: Array, rows: Array) -> Array:
        return matrix @ rows

    def reduce_rows(self, operation: Any, rows: Array) -> Array:
        return operation.reduce(rows)

    def stack_rows(self, rows: list[Array]) -> Array:
        return np.array(rows)

    def clip_below(self, values: Array, bound: float) -> Array:
        # `maximum` is several times faster against an array than against a scalar.
        key = values.shape, bound
        if key not in self._bounds:
            self._bounds[key] = np.full(values.shape, bound, self._precision)
        return np.maximum(values, self._bounds[key])


class BatchSimulator:
    """Simulates a fixed number of candidates at once, on the same random numbers."""

    def __init__(
        self, model: str, target: Array, stimulus: Array, noise: Array, candidate_count: int = 1
    ) -> None:
        self._learner = LEARNERS[model]
        self._shape = candidate_count, target.shape[1]
        precision = self._learner.precision
        edge, stimulus, noise = (
            np.tile(array.astype(precision), candidate_count)
            for array in (target - CENTER, stimulus - CENTER, noise)
        )
        self._backend = _Backend(edge.shape[1], precision)
        indices = self._backend.compute_indices(edge)
        self._practice = list(
            zip(edge[:PRACTICE_TRIAL_COUNT], indices[:PRACTICE_TRIAL_COUNT], stimulus, strict=True)
        )
        self._trials = list(
            zip(
                edge[PRACTICE_TRIAL_COUNT:],
                indices[PRACTICE_TRIAL_COUNT:],
                noise[PRACTICE_TRIAL_COUNT:],
                strict=True,
            )
        )
        self._target_index = TargetIndex.from_targets(target[PRACTICE_TRIAL_COUNT:])
        trials_by_cell = [
            np.flatnonzero(self._target_index.cell == cell)
            for cell in range(np.prod(PUSH_TABLE_SHAPE))
        ]
        self._pairs = [(trials, trials + target.shape[1]) for trials in trials_by_cell]
        self._response = np.empty((candidate_count, TRIAL_COUNT, target.shape[1]), np.float32)
        self._correct = np.empty(self._response.shape, np.bool_)

    def __call__(self, candidates: list[dict[str, float]]) -> list[dict[str, float]]:
        shape, precision = self._shape, self._learner.precision
        parameters = {
            name: np.repeat(
                np.array([candidate[name] for candidate in candidates], precision), shape[1]
            )
            if len(candidates) > 1
            else precision(value)
            for name, value in candidates[0].items()
        }
        learner = self._learner(self._backend, parameters)
        max_distance, pulls, pushes = np.zeros((3, shape[0] * shape[1]), precision)
        state = learner.initialize_state(len(max_distance))
        with np.errstate(all="ignore"):
            for trial in self._practice:
                state, max_distance = learner.run_practice_trial(state, max_distance, *trial)
            for trial_index, trial in enumerate(self._trials):
                state, max_distance, (response, correct, pull, push) = learner.run_production_trial(
                    state, max_distance, *trial
                )
                self._response[:, trial_index] = response.reshape(shape)
                self._correct[:, trial_index] = correct.reshape(shape)
                weight = correct.astype(precision)
                pulls += pull * weight
                pushes += push * weight
            totals = (array.reshape(shape) for array in (pulls, pushes, max_distance))
            sums = compute_sums(
                np,
                self._compute_push_table,
                self._target_index,
                self._response,
                self._correct,
                *totals,
            )
        return compute_statistics(sums)

    def _compute_push_table(self, correct: Array, deviation: Array) -> tuple[Array, Array]:
        pairs, deviations = np.empty((2, len(correct), len(self._pairs)))
        for cell, (trials, next_trials) in enumerate(self._pairs):
            is_after_correct = correct.take(trials, axis=1, mode="clip")
            pairs[:, cell] = np.einsum("ci->c", is_after_correct)
            deviations[:, cell] = np.vecdot(
                is_after_correct, deviation.take(next_trials, axis=1, mode="clip")
            )
        return pairs, deviations


def build_simulator(model: str, target: Array, stimulus: Array, noise: Array) -> Simulator:
    """Return a function from a parameter set to its pooled statistics on these random numbers."""
    simulator = BatchSimulator(model, target, stimulus, noise)
    return lambda parameters: simulator([parameters])[0]

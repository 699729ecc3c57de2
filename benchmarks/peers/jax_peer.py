"""The production task in JAX: one compiled scan over trials, with lanes innermost."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers.design import CENTER, PRACTICE_TRIAL_COUNT, Array, Simulator
from benchmarks.peers.learners import LEARNERS, Learner
from benchmarks.peers.statistics import (
    PUSH_TABLE_SHAPE,
    Sums,
    TargetIndex,
    compute_statistics,
    compute_sums,
)

_REDUCTIONS: dict[Any, Any] = {jnp.add: jnp.sum, jnp.minimum: jnp.min, jnp.maximum: jnp.max}


class _Backend:
    """Products and reductions are not unrolled: XLA would fuse them, and recompute their inputs."""

    xp = jnp

    def compute_indices(self, edge: Array) -> Array:
        return edge

    def gather(self, rows: Array, indices: Array) -> Array:
        row = (indices + CENTER).astype(jnp.int32)
        return jnp.take_along_axis(rows, row[None], axis=0, mode="clip")[0]

    def scatter(self, rows: Array, indices: Array, values: Array) -> Array:
        return jnp.where(indices == jnp.arange(-CENTER, CENTER)[:, None], values, rows)

    def multiply_matrix(self, matrix: Array, rows: Array) -> Array:
        return jnp.asarray(matrix) @ rows

    def reduce_rows(self, operation: Any, rows: Array) -> Array:
        return _REDUCTIONS[operation](rows, axis=0)

    def stack_rows(self, rows: list[Array]) -> Array:
        return jnp.stack(rows)

    def clip_below(self, values: Array, bound: float) -> Array:
        return jnp.maximum(values, bound)


def _simulate(
    model: type[Learner],
    parameters: dict[str, Array],
    target_index: TargetIndex,
    edge: Array,
    stimulus: Array,
    noise: Array,
) -> Sums:
    learner = model(_Backend(), parameters)
    zero = jnp.zeros(edge.shape[1], model.precision)

    def run_practice_trial(carry: Any, trial: Any) -> tuple[Any, None]:
        state, max_distance = carry
        edge, stimulus = trial
        return learner.run_practice_trial(state, max_distance, edge, edge, stimulus), None

    def run_production_trial(carry: Any, trial: Any) -> tuple[Any, Any]:
        state, max_distance, pulls, pushes = carry
        edge, noise = trial
        state, max_distance, (response, correct, pull, push) = learner.run_production_trial(
            state, max_distance, edge, edge, noise
        )
        carry = state, max_distance, pulls + pull * correct, pushes + push * correct
        return carry, (response.astype(jnp.float32), correct)

    carry, _ = jax.lax.scan(
        run_practice_trial,
        (learner.initialize_state(len(zero)), zero),
        (edge[:PRACTICE_TRIAL_COUNT], stimulus),
    )
    (_, max_distance, pulls, pushes), history = jax.lax.scan(
        run_production_trial,
        (*carry, zero, zero),
        (edge[PRACTICE_TRIAL_COUNT:], noise[PRACTICE_TRIAL_COUNT:]),
    )

    def compute_push_table(correct: Array, deviation: Array) -> tuple[Array, Array]:
        is_after_correct, next_deviation = correct[0, : -len(zero)], deviation[0, len(zero) :]
        sum_by_cell = partial(
            jax.ops.segment_sum,
            segment_ids=target_index.cell,
            num_segments=int(np.prod(PUSH_TABLE_SHAPE)),
            mode="promise_in_bounds",
        )
        return sum_by_cell(is_after_correct)[None], sum_by_cell(is_after_correct * next_deviation)[
            None
        ]

    return compute_sums(
        jnp,
        compute_push_table,
        target_index,
        *(array[None] for array in (*history, pulls, pushes, max_distance)),
    )


def build_simulator(model: str, target: Array, stimulus: Array, noise: Array) -> Simulator:
    """Return a function from a parameter set to its pooled statistics. Its first call compiles."""
    learner = LEARNERS[model]
    precision = learner.precision
    simulate = jax.jit(partial(_simulate, learner))
    target_index = jax.device_put(TargetIndex.from_targets(target[PRACTICE_TRIAL_COUNT:]))
    with jax.enable_x64(precision is np.float64):
        inputs = [
            jnp.asarray(array, precision) for array in (target - CENTER, stimulus - CENTER, noise)
        ]

    def simulate_parameters(parameters: dict[str, float]) -> dict[str, float]:
        with jax.enable_x64(precision is np.float64):
            sums = simulate(
                {name: precision(value) for name, value in parameters.items()},
                target_index,
                *inputs,
            )
        return compute_statistics(sums)[0]

    return simulate_parameters

"""The likelihood loop: each lane scores the same recorded responses with another candidate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import (
    WIDTH,
    Fields,
    Lanes,
    Rows,
    only,
    reduce_all,
    reduce_max,
    view_constants,
    view_fields,
    view_rows,
    where,
)
from catfit.models.kernels.packing import allocate_packed, pack_lanes, unpack_lanes
from catfit.models.kernels.program import Example, Program
from catfit.models.kernels.workspace import Workspace, compile_kernel, validate_item_count

# Candidates are scored in batches whose outputs have at most this many entries.
_MAX_BATCH_ENTRIES = 2**22
_NO_PREDICTIONS = np.empty((0, 0))


class LikelihoodInput(NamedTuple):
    """Recorded trials, as the likelihood loop reads them.

    The arrays from `target` to `feedback` begin with `starts[0]` trials that precede every
    participant's recorded trials. So do `response` and `extra`, which are empty unless the
    program reads them. The others cover the recorded trials only.
    """

    starts: NDArray[np.int64]  # the index of each participant's first trial, then the length
    target: NDArray[np.float64]
    stimulus: NDArray[np.float64]  # (trials, dimensions)
    exemplar: NDArray[np.float64]  # (trials, dimensions): the stimulus that is learned
    category: NDArray[np.float64]  # the label that is learned
    practice: NDArray[np.bool_]
    error: NDArray[np.bool_]
    feedback: NDArray[np.bool_]
    valid: NDArray[np.bool_]
    bins: NDArray[np.float64]  # (trials, 2): the interval of responses that was recorded
    lapse_probability: NDArray[np.float64]  # of that interval
    response: NDArray[np.float64]
    extra: NDArray[np.float64]  # (trials, columns)


class Predictor(NamedTuple):
    """How a response model describes the distribution of the next response.

    Attributes:
        size: The number of values in a description.
        write: `(state, p, scratch, target, stimulus, out)` stores them in the array `out`. It is
            `inlined`, and all lanes hold the same candidate.
    """

    size: int
    write: Callable[[Fields, Fields, Fields, Lanes, Rows, NDArray[np.float64]], None]


def sum_log_probabilities(
    program: Program,
    trials: LikelihoodInput,
    candidates: NDArray[np.float64],
    group_indices: NDArray[np.intp],
    group_count: int,
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Sum the log probabilities of the valid responses by group.

    After a divergence, a participant's responses have only their lapse probability.

    Args:
        program: The learner and response model.
        trials: The recorded trials.
        candidates: Shape (candidates, values).
        group_indices: For each recorded trial, a group below `group_count`, or a negative number
            to leave its response unscored. The loop does not check the upper bound.
        group_count: The number of groups.

    Returns:
        The log likelihoods, of shape (candidates, groups). Then, of shape (candidates,
        participants), the group of the first scored trial at whose end the learner has diverged,
        or -1.

    Raises:
        CapacityError: If the learner exceeds its capacity for any candidate.
    """
    kernel = _compile_likelihood(program, None)
    participant_count = len(trials.starts) - 1
    batch_size = WIDTH * max(1, _MAX_BATCH_ENTRIES // (WIDTH * (group_count + participant_count)))
    log_likelihoods = np.empty((len(candidates), group_count))
    divergence_groups = np.empty((len(candidates), participant_count), np.intp)
    for offset in range(0, len(candidates), batch_size):
        batch = slice(offset, offset + batch_size)
        parameters = pack_lanes(candidates[batch])
        workspace = Workspace(program, len(parameters))
        workspace.load_parameters(parameters)
        sums = allocate_packed((len(parameters), group_count), np.float64)
        divergences = np.full((len(parameters), participant_count, WIDTH), -1.0)
        outputs = sums, divergences, _NO_PREDICTIONS
        item_count = kernel(workspace.arrays, tuple(trials), group_indices, *outputs)
        validate_item_count(program, item_count)
        log_likelihoods[batch] = unpack_lanes(sums, len(candidates[batch]))
        divergence_groups[batch] = unpack_lanes(divergences, len(candidates[batch]))
    return log_likelihoods, divergence_groups


def compute_predictions(
    program: Program, predictor: Predictor, trials: LikelihoodInput, candidate: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Run one candidate, of shape (values,), through every recorded trial.

    Returns:
        The log probabilities, of shape (trials,), with 0 where there is no valid response. Then
        the predictions, of shape (trials, `predictor.size`), with NaN after a divergence.

    Raises:
        CapacityError: If the learner exceeds its capacity.
    """
    kernel, trial_count = _compile_likelihood(program, predictor), len(trials.valid)
    workspace = Workspace(program, 1)
    workspace.load_parameters(candidate[:, None])
    sums = allocate_packed((1, trial_count), np.float64)
    divergences = np.full((1, len(trials.starts) - 1, WIDTH), -1.0)
    predictions = np.full((trial_count, predictor.size), np.nan)
    outputs = sums, divergences, predictions
    item_count = kernel(workspace.arrays, tuple(trials), np.arange(trial_count), *outputs)
    validate_item_count(program, item_count)
    return sums[0, :, 0].copy(), predictions


@cache
def _compile_likelihood(program: Program, predictor: Predictor | None) -> Callable[..., float]:
    """Without a `predictor`, as in a search, the compiler removes the code for predictions."""
    sizes, initialize, update = program.sizes, program.initialize, program.update
    dimension_count, stores_items = sizes.dimension_count, sizes.capacity > 0
    _, _, compute_probability, compute_log_probability, _, _ = program.response
    reads_columns, extra_count = program.reads_columns, len(program.extra_names)
    writes_predictions = predictor is not None
    write_prediction = predictor.write if predictor else _skip_prediction
    limit, measure_state = program.monitor.limit, program.monitor.measure_state

    def score_trials(
        workspace: Any, trials: Any, groups: Any, sums: Any, divergences: Any, predictions: Any
    ) -> float:
        parameters, states, state_array, _, scratches, extra_records, extra_array = workspace
        starts, target, stimulus, exemplar, category, practice, error, feedback = trials[:8]
        valid, bins, lapse_probability, responses, extra_values = trials[8:]
        state, scratch = view_fields(states[0]), view_fields(scratches[0])
        inputs, extra = view_constants(scratches[0]), view_constants(extra_records[0])
        prefix_length, item_count = starts[0], 0.0
        for participant in range(len(starts) - 1):
            # Indices into the recorded trials. Those after the last scored one have no effect.
            start = starts[participant] - prefix_length
            stop = starts[participant + 1] - prefix_length
            if not writes_predictions:
                while stop > start and not (valid[stop - 1] and groups[stop - 1] >= 0):
                    stop -= 1

            for pack in range(len(sums) if stop > start else 0):
                p = view_constants(parameters[pack])
                log_likelihoods = view_rows(sums[pack])
                divergence_groups = view_rows(divergences[pack])
                # With a constant zero, LLVM compares labels as scalars and broadcasts the masks,
                # which is slower. Every response model has the parameter `lapse`.
                zero = extent = 0 * p.lapse
                all_stable = True
                state_array[:] = 0
                initialize(state, p, sizes)
                for index in range(start - prefix_length, stop):
                    # t indexes the arrays that have the prefix, and i those without it. Unsigned
                    # indices avoid Numba's check for negative ones.
                    is_recorded = index >= start
                    t = np.uint64(index + prefix_length - (0 if is_recorded else start))
                    i = np.uint64(index)
                    is_scored = is_recorded and valid[i] and groups[i] >= 0
                    if is_scored:
                        for d in range(dimension_count):
                            scratch.stimulus[d] = stimulus[t, d]
                        low, high = bins[i, 0], bins[i, 1]
                        probability = compute_probability(
                            state, p, scratch, zero + target[t], inputs.stimulus, low, high
                        )
                        if not (all_stable and reduce_all(probability >= 0)):
                            extent = where(probability >= 0, extent, np.inf)  # NaN is a divergence
                            probability, all_stable = only(extent <= limit, probability), False
                        log_likelihoods[groups[i]] += compute_log_probability(
                            p, probability, lapse_probability[i]
                        )
                    if writes_predictions and is_recorded and all_stable:
                        for d in range(dimension_count):
                            scratch.stimulus[d] = stimulus[t, d]
                        write_prediction(
                            state, p, scratch, zero + target[t], inputs.stimulus, predictions[i]
                        )
                    if feedback[t]:
                        for d in range(dimension_count):
                            scratch.exemplar[d] = exemplar[t, d]
                        for column in range(extra_count):
                            view_rows(extra_array)[column] = extra_values[t, column]
                        example = Example(
                            inputs.exemplar,
                            zero + category[t],
                            zero < int(practice[t]),
                            zero < int(error[t]),
                            zero + responses[t] if reads_columns else zero,
                            extra,
                        )
                        update(state, p, sizes, example)
                        extent = measure_state(state, p, extent)
                        all_stable = reduce_all(extent <= limit)
                    if is_scored and not all_stable:
                        group = divergence_groups[participant]
                        is_new = ~(extent <= limit) & (group < 0)
                        divergence_groups[participant] = where(is_new, groups[i], group)
                if stores_items:
                    item_count = max(item_count, reduce_max(state.item_count))
        return item_count

    variant = replace(program, key=f"{program.key} {writes_predictions=}")
    return compile_kernel(variant, score_trials)


@inlined
def _skip_prediction(
    state: Fields, p: Fields, scratch: Fields, target: Lanes, stimulus: Rows, out: Any
) -> None:
    pass

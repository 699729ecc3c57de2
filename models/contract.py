"""Checks of the contract that tasks and searches require a model to satisfy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.errors import require_known
from catfit.models.core.estimates import Array, Replications, create_generator
from catfit.models.core.learner import CapacityError, Learner, LearnerSpec
from catfit.models.core.likelihood import EXCLUDED, LearnerLikelihood, Likelihood
from catfit.models.core.ordered_learner import Model
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.models.core.parameters import ModelSpec
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.simulator import Simulator
from catfit.models.core.task import LearningTask
from catfit.models.core.trials import RecordedTrials
from catfit.models.observers.bounded import ObserverParameters, ObserverSpec
from catfit.models.observers.likelihood import ParticleLikelihood
from catfit.models.observers.simulation import simulate_responses
from catfit.models.observers.structure import FeatureStructure, FeatureTrials
from catfit.models.registry import TASKS
from catfit.models.responses.ordered import OrderedTask
from catfit.models.responses.tasks import UNORDERED_CLASSIFICATION

_PARTICIPANT_COUNT, _TRIALS_PER_CATEGORY, _DIMENSION_COUNT = 16, 6, 2
_SCORE_REPLICATIONS = Replications(512, seed=1)
_LAPSE, _MAX_Z_SCORE = 0.1, 5
_DIVERGES = "at its defaults, it diverges or gives values that are not finite"


def find_violations(
    model: ModelSpec,
    task_names: Sequence[str] | None = None,
    category_counts: Sequence[int] = (2, 5),
) -> list[str]:
    """Return one message per contract violation of `model`, or an empty list.

    Args:
        model: The model as declared, without a task's parameters.
        task_names: For a `Model`, names in `TASKS`. The default is all of them.
        category_counts: The numbers of categories to check.

    Raises:
        InputError: If a task is unknown, or the model is malformed or cannot perform a task.
    """
    for name in task_names or ():
        require_known(name, TASKS, "task")
    tasks = [TASKS[name] for name in (TASKS if task_names is None else task_names)]
    return list(_check_model(model, tasks, category_counts))


@singledispatch
def _check_model(
    model: ModelSpec, tasks: Sequence[OrderedTask], category_counts: Sequence[int]
) -> Iterator[str]:
    return _check_ranges(model)


@_check_model.register
def _check_ordered_learner(
    model: Model, tasks: Sequence[OrderedTask], category_counts: Sequence[int]
) -> Iterator[str]:
    model.validate()
    for task in tasks:
        for category_count in category_counts:
            task_model, trials = (
                task.add_task_parameters(model, category_count),
                _draw_trials(category_count, 1),
            )
            trials = _add_extra_columns(trials, model)
            # Bins this narrow approximate the density of a production, and identify a choice.
            bins = trials.response[:, None] + [0, 1e-6]
            columns: dict[str, Any] = vars(trials).copy()
            columns["stimulus"] = trials.target + trials.stimulus[:, 0]
            design = RecordedDesign(OrderedTrials(**columns, bins=bins), practice_count=2)
            violations = list(_check_learner(task_model, task, design))
            if _DIVERGES not in violations:
                violations += _check_prototypes(task_model, task, design)
            yield from (f"{task.name}, {category_count} categories: {text}" for text in violations)


@_check_model.register
def _check_general_learner(
    model: Learner, tasks: Sequence[OrderedTask], category_counts: Sequence[int]
) -> Iterator[str]:
    model.validate()
    task = UNORDERED_CLASSIFICATION
    for category_count in category_counts:
        task_model = task.add_task_parameters(model, category_count, _DIMENSION_COUNT)
        design = RecordedDesign(
            _add_extra_columns(_draw_trials(category_count, _DIMENSION_COUNT), model), 0
        )
        violations = [
            *_check_learner(task_model, task, design),
            *_check_capacity(task_model, task, design),
        ]
        yield from (f"{task.name}, {category_count} categories: {text}" for text in violations)


@_check_model.register
def _check_observer(
    model: ObserverSpec, tasks: Sequence[OrderedTask], category_counts: Sequence[int]
) -> Iterator[str]:
    yield from _check_ranges(model)
    values = {"lapse": _LAPSE, "temperature": 0.5, "forgetting": 0.05}
    parameters = ObserverParameters(*model.build_candidate(values).tolist())
    for category_count in category_counts:
        trials = _draw_trials(category_count, _DIMENSION_COUNT, _SCORE_REPLICATIONS.count)
        input_trials = FeatureTrials(
            trials.starts,
            trials.block,
            trials.feedback,
            trials.valid,
            FeatureStructure(category_count, (3, 3), ((), (0,))),
            features=(3 * trials.stimulus).astype(np.uint16),
            target=trials.target.astype(np.int16) - 1,
            response=np.full(len(trials.target), -1, np.int16),
        )
        simulated_trials = simulate_responses(input_trials, parameters, create_generator(0, 1), ())
        violations = _check_mean_score(model, values, ParticleLikelihood(simulated_trials, ()))
        yield from (f"features, {category_count} categories: {text}" for text in violations)


def _check_ranges(model: ModelSpec) -> Iterator[str]:
    for parameter in model.parameters:
        low, high = map(parameter.validate_value, (parameter.low, parameter.high))
        if not low < high:
            yield f"the range of {parameter.name}: low ({low:g}) must be less than high ({high:g})"


def _check_learner[M: LearnerSpec](
    model: M, task: LearningTask[M], design: RecordedDesign
) -> Iterator[str]:
    yield from _check_ranges(model)
    defaults = model.build_candidate({})
    arrays = _simulate_trials(model, task, design, defaults)
    if arrays["diverged"].any():
        yield _DIVERGES
        return

    mixed_candidates = np.tile(defaults, (_PARTICIPANT_COUNT, 1))
    mixed_candidates[1:, : len(model.parameters)] = [
        parameter.high for parameter in model.parameters
    ]
    is_first = arrays["participant"] == 0
    responses = (
        arrays["response"][is_first],
        _simulate_trials(model, task, design, mixed_candidates)["response"],
    )
    if not np.array_equal(responses[0], responses[1][is_first], equal_nan=True):
        yield "a lane depends on the other lanes"

    exact_model = replace(model, precision="float64")
    exact_arrays = _simulate_trials(exact_model, task, design, defaults)
    if not all(_are_close(exact_arrays[n], arrays[n]) for n in ("response", *task.table_columns)):
        yield 'float32 changes its results; use precision="float64"'

    values = {p.name: math.sqrt(p.low * p.high) for p in task.parameters} | {"lapse": _LAPSE}
    simulated_trials = Simulator(exact_model, task, design).simulate_responses(
        model.build_candidate(values), _SCORE_REPLICATIONS
    )
    likelihood = LearnerLikelihood(exact_model, task, replace(design, trials=simulated_trials))
    yield from _check_mean_score(model, values, likelihood)


def _check_prototypes(model: Model, task: OrderedTask, design: RecordedDesign) -> Iterator[str]:
    defaults = model.build_candidate({})
    traced = _simulate_trials(model, task, design, defaults, traced=True)
    mean, variance = traced["category_mean"], traced["category_variance"]
    if not np.isfinite(mean + variance).all() or np.isnan(traced["category_evidence"]).any():
        yield _DIVERGES
        return
    if (variance < 0).any():
        yield "predict gives a negative variance"
    target_mean = np.take_along_axis(mean, traced["target"][..., None].astype(np.intp), -1)
    if not _are_close(target_mean[..., 0], traced["prototype_mean"]):
        yield "predict differs between one category and lanes of categories"
    # A traced simulation calls both functions more often.
    untraced = _simulate_trials(model, task, design, defaults)
    if not all(_are_close(untraced[name], traced[name]) for name in ("response", "prototype_mean")):
        yield "predict or evidence changes the state"


def _check_capacity(
    model: Learner, task: LearningTask[Learner], design: RecordedDesign
) -> Iterator[str]:
    if model.capacity <= 1:
        return
    defaults = model.build_candidate({})
    expected = _simulate_trials(model, task, design, defaults)
    try:
        actual = _simulate_trials(replace(model, capacity=1), task, design, defaults)
    except CapacityError:
        return
    if not _are_close(actual["response"], expected["response"]):
        yield "it drops items at its capacity without reporting them; use allocate_item"


def _check_mean_score(
    model: ModelSpec, values: Mapping[str, float], likelihood: Likelihood
) -> Iterator[str]:
    """Check that the gradient by each of `values` has mean zero on trials simulated at them."""
    candidates = [
        model.build_candidate({**values, name: value * factor})
        for name, value in values.items()
        for factor in (1 + 1e-4, 1 - 1e-4)
    ]
    trials = likelihood.trials
    sums, divergence_groups = likelihood.score_groups(
        np.array(candidates), trials.participant_indices, trials.participant_count
    )
    stable_sums = sums[:, (divergence_groups == EXCLUDED).all(axis=0)]
    for name, scores in zip(values, stable_sums[::2] - stable_sums[1::2], strict=True):
        # The constant exceeds the rounding error of a parameter that has no effect.
        z_score = scores.sum() / (np.linalg.norm(scores) + 1e-9)
        if not (len(scores) and abs(z_score) < _MAX_Z_SCORE):
            yield (
                f"simulation and likelihood disagree: the mean score of {name} is {z_score:.1f} "
                f"standard errors from 0, in {len(scores)} participants"
            )


def _draw_trials(
    category_count: int, dimension_count: int, participant_count: int = _PARTICIPANT_COUNT
) -> RecordedTrials:
    """Draw balanced targets, with stimuli uniform on the unit cube and placeholder responses."""
    rng, length = create_generator(0), _TRIALS_PER_CATEGORY * category_count
    labels = np.tile(np.arange(length) % category_count + 1, (participant_count, 1))
    target = rng.permuted(labels, axis=1).ravel().astype(np.uint8)
    all_true = np.ones(len(target), np.bool_)
    return RecordedTrials(
        starts=np.arange(participant_count + 1) * length,
        block=np.zeros(len(target), np.int32),
        feedback=all_true,
        valid=all_true,
        category_count=category_count,
        block_count=1,
        target=target,
        stimulus=rng.random((len(target), dimension_count)),
        response=target.astype(np.float64),
        practice=~all_true,
        shown=~all_true,
        late=np.tile(np.arange(length) >= length // 2, participant_count),
    )


def _add_extra_columns(trials: RecordedTrials, model: LearnerSpec) -> RecordedTrials:
    """Return `trials` with the columns that `model` reads, uniform on [0, 1)."""
    if not (names := sorted(set(model.extra_names))):
        return trials
    values = create_generator(0, 2).random((len(trials.target), len(names)))
    return replace(trials, extra=values.view([(name, np.float64) for name in names])[:, 0])


def _simulate_trials[M: LearnerSpec](
    model: M, task: LearningTask[M], design: RecordedDesign, candidate: Array, traced: bool = False
) -> dict[str, NDArray[Any]]:
    replications = Replications(_PARTICIPANT_COUNT, seed=0)
    return next(Simulator(model, task, design).iter_trial_arrays(candidate, replications, traced))


def _are_close(first: Array, second: Array) -> bool:
    """Return whether over 98% of elements are close. Rounding error can change a choice."""
    return bool(np.isclose(first, second, rtol=1e-2, atol=1e-2, equal_nan=True).mean() > 0.98)

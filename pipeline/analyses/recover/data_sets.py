"""Simulate experiments with known parameters."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from catfit.errors import InputError
from catfit.fitting.method import FitMethod, SimulatedData
from catfit.fitting.problem import Problem
from catfit.fitting.streams import Stream
from catfit.models.core.estimates import Array, create_generator
from catfit.models.core.likelihood import HELD_OUT_RUNAWAYS

_MAX_ATTEMPTS = 300


class GeneratorSpec(NamedTuple):
    """How one model generates experiments of one size.

    Attributes:
        pool: True parameters to choose from, as (fits, free parameters). With None they are drawn
            uniformly from the ranges, on the scale searched.
        true_ranges: Ranges that replace either source for some parameters.
    """

    problem: Problem[Any]
    method: FitMethod
    pool: Array | None
    true_ranges: Mapping[str, tuple[float, float]]
    participant_count: int


class SimulatedExperiment(NamedTuple):
    """Simulated data, with the true parameters that generated them.

    Attributes:
        seed: The seed of its fits. With a shared seed, Monte Carlo error would look like bias.
        true_loss: The loss of `truth` on the replications that rank the finalists.
    """

    data: SimulatedData
    truth: dict[str, float]
    seed: int
    true_loss: float = math.nan

    def build_problem(self, problem: Problem[Any], **changes: Any) -> Problem[Any]:
        """Return `problem` with these data in place of the real ones."""
        model = replace(problem.model, trials=self.data.trials or problem.model.trials)
        return replace(problem, model=model, loss=self.data.loss, seed=self.seed, **changes)


def simulate_experiments(
    spec: GeneratorSpec, keys: Iterable[tuple[int, ...]]
) -> list[SimulatedExperiment]:
    """Return an experiment for each key, which selects its random numbers.

    Raises:
        InputError: `_MAX_ATTEMPTS` consecutive true parameter sets could not be simulated.
    """
    with spec.problem.model.code.translate_errors():
        return [_simulate_experiment(spec, key) for key in keys]


def _simulate_experiment(spec: GeneratorSpec, key: tuple[int, ...]) -> SimulatedExperiment:
    """Simulate one experiment, resampling parameters that diverge, as no fit can recover them."""
    problem, rng = spec.problem, create_generator(spec.problem.seed, Stream.TRUTHS, *key)
    seed = int(rng.integers(2**63))
    for attempt in range(_MAX_ATTEMPTS):
        candidate = _draw_true_candidate(spec, rng)
        participants = problem.create_replications(
            spec.participant_count, Stream.DATA_SETS, *key, attempt
        )
        parameters = problem.objective.expand_candidates(candidate[None])[0]
        if not (data := spec.method.simulate_data(problem, parameters, participants)):
            continue
        truth = dict(zip(problem.space.names, candidate.tolist(), strict=True))
        experiment = SimulatedExperiment(data, truth, seed)
        refit = experiment.build_problem(problem)
        evaluation = refit.evaluate(candidate[None], refit.create_finalist_replications())
        diverges_later = np.any(evaluation.statistics.get(HELD_OUT_RUNAWAYS, 0))
        if np.isfinite(evaluation.loss[0]) and not diverges_later:
            return experiment._replace(true_loss=float(evaluation.loss[0]))
    raise InputError(
        f"{_MAX_ATTEMPTS} true parameter sets of {problem.model.spec.name} in a row diverged or "
        "left a target undefined; give other ranges or true values"
    )


def _draw_true_candidate(spec: GeneratorSpec, rng: np.random.Generator) -> Array:
    space = spec.problem.space
    search_ranges = zip(space.names, space.low, space.high, strict=True)
    bounds = np.array(
        [spec.true_ranges.get(name, default_bounds) for name, *default_bounds in search_ranges]
    ).T
    low, high = space.to_unit(bounds)
    candidate: Array = space.from_unit(low + (high - low) * rng.random(len(low))).clip(*bounds)
    if spec.pool is None:
        return candidate
    is_overridden = [name in spec.true_ranges for name in space.names]
    return np.where(is_overridden, candidate, rng.choice(spec.pool))

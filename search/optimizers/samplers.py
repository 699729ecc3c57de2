"""The Optuna samplers. A generation's candidates depend only on the seed and the history."""

import warnings
from collections.abc import Callable
from typing import Any

import cmaes
import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, QMCSampler, TPESampler
from optuna.trial import FrozenTrial

from catfit.models.core.estimates import Array
from catfit.search.space import Space

# Many starts with a small population and step size find a narrow basin sooner than a few large
# starts, which all converge to the widest basin.
GENERATION_SIZE = 16
_INITIAL_STEP_SIZE = 0.1  # in the unit cube


class _ImmutableDistribution(FloatDistribution):
    """Skips the two deep copies that Optuna makes of each distribution for each trial."""

    def __deepcopy__(self, memo: object) -> _ImmutableDistribution:
        return self


def build_distributions(space: Space) -> dict[str, BaseDistribution]:
    """Return the Optuna distribution of each parameter of `space`, by name."""
    ranges = zip(space.names, space.low, space.high, space.is_logarithmic, strict=True)
    return {
        name: _ImmutableDistribution(float(low), float(high), bool(is_logarithmic))
        for name, low, high, is_logarithmic in ranges
    }


def create_sampler_factory(
    sampler_name: str, space: Space, seed: np.random.SeedSequence, start: int
) -> Callable[[int], BaseSampler]:
    """Return a function that maps a generation index to the sampler for that generation.

    Args:
        sampler_name: "cmaes", "tpe" or "qmc".
        space: The ranges of the free parameters.
        seed: The seed shared by all starts.
        start: The index of the start. CMA-ES begins at the centre of `space` if it is even.
    """

    def derive_seed(generation_index: int) -> int:
        key = (*seed.spawn_key, start, generation_index)
        return int(np.random.SeedSequence(seed.entropy, spawn_key=key).generate_state(1)[0])

    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
        if sampler_name == "tpe":
            return lambda generation_index: TPESampler(
                seed=derive_seed(generation_index),
                n_startup_trials=2 * GENERATION_SIZE,
                constant_liar=True,
            )
        sampler = (
            _SobolSampler(space, derive_seed(0))
            if sampler_name == "qmc"
            else _CmaEsSampler(space, derive_seed, start_at_centre=start % 2 == 0)
        )
    return lambda generation_index: sampler


class _SobolSampler(QMCSampler):
    """Has a fixed search space. `QMCSampler` samples at random until a trial has finished."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(scramble=True, seed=seed)
        self._distributions = build_distributions(space)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions


class _CmaEsSampler(BaseSampler):
    """CMA-ES from the centre of the space, or from the best point of a random first generation.

    Optuna's `CmaEsSampler` uses the same `cmaes` library, but can only start at the centre, and
    unpickles the optimizer for each trial, which takes as long as simulating the candidate.
    """

    def __init__(
        self, space: Space, derive_seed: Callable[[int], int], start_at_centre: bool
    ) -> None:
        self._space, self._derive_seed = space, derive_seed
        self._distributions = build_distributions(space)
        centre = np.full(len(space.names), 0.5)
        self._optimizer: Any = _create_optimizer(centre) if start_at_centre else None
        self._update_count = 0  # the generations that the optimizer has been updated with
        self._generation_candidates: list[list[float]] = []

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        generation_index, index = divmod(trial.number, GENERATION_SIZE)
        if index == 0:
            points = self._sample_generation(study, generation_index)
            self._generation_candidates = self._space.from_unit(points).tolist()
        return dict(zip(self._space.names, self._generation_candidates[index], strict=True))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        raise KeyError(f"parameter {param_name!r} is not in the search space")

    def _sample_generation(self, study: Study, generation_index: int) -> Array:
        seed = self._derive_seed(generation_index)
        if generation_index == 0 and self._optimizer is None:
            return np.random.default_rng(seed).random((GENERATION_SIZE, len(self._space.names)))
        trials = study.get_trials(deepcopy=False)
        for index in range(self._update_count, generation_index):
            self._update_optimizer(trials[index * GENERATION_SIZE : (index + 1) * GENERATION_SIZE])
        self._update_count = generation_index
        self._optimizer.reseed_rng(seed)
        return np.array([self._optimizer.ask() for _ in range(GENERATION_SIZE)])

    def _update_optimizer(self, trials: list[FrozenTrial]) -> None:
        candidates = [[trial.params[name] for name in self._space.names] for trial in trials]
        points = np.clip(self._space.to_unit(np.array(candidates)), 0, 1)
        losses = [trial.values[0] for trial in trials]
        if self._optimizer is None:
            self._optimizer = _create_optimizer(points[np.argmin(losses)])
        else:
            self._optimizer.tell(list(zip(points, losses, strict=True)))


def _create_optimizer(mean: Array) -> Any:
    bounds = np.tile([0.0, 1.0], (len(mean), 1))
    return cmaes.CMA(
        mean, _INITIAL_STEP_SIZE, bounds, n_max_resampling=10, population_size=GENERATION_SIZE
    )

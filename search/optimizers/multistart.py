"""Multistart maximization of an exact likelihood. Each candidate is the result of one BHHH run."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from catfit.models.core.estimates import Array, create_generator
from catfit.search.history import BatchEvaluator, EvaluatedBatch, History
from catfit.search.optimizers.bhhh import Tolerances, maximize_bhhh
from catfit.search.space import Space

_GENERATION_SIZE = 64
# This proportion of a start is initialized at random, and the rest near its best local maxima.
_EXPLORATION_PROPORTION = 0.25
_MIN_ELITE_COUNT, _MAX_ELITE_COUNT = 3, 24
_MIN_ELITE_LOSS_DIFFERENCE = 0.3
# Standard deviations in the unit cube. The range is wide, because local maxima vary in width.
_MIN_JITTER, _MAX_JITTER = 1e-4, 0.2
_WARM_START_JITTER = 0.05
_RUNS_PER_WARM_START = 4
_COARSE_TOLERANCES = Tolerances(finite_difference_step=3e-5, min_improvement=2e-3)
_FINE_TOLERANCES = Tolerances(finite_difference_step=1e-7, min_improvement=1e-5)


def run_multistart_bhhh(
    space: Space,
    seed: np.random.SeedSequence,
    start: int,
    history: History,
    evaluate: BatchEvaluator,
    compute_terms: Callable[[Array, bool], Array],
    warm_starts: Array | None = None,
) -> Iterator[EvaluatedBatch]:
    """Compute the unevaluated candidates of `history`, and yield each batch once it is stored.

    A generation depends only on `seed`, `start`, `warm_starts` and the earlier candidates.

    Args:
        space: The ranges of the free parameters.
        seed: The seed shared by all starts.
        start: The index of this start.
        history: Updated in place.
        evaluate: Computes the stored results of the optimized candidates.
        compute_terms: Maps candidates of shape (candidates, parameters) to log likelihood terms of
            shape (candidates, terms), NaN if diverged. Its second argument permits low precision.
        warm_starts: Other participants' best candidates, shape (candidates, parameters). The first
            runs begin near them, since maxima with small basins tend to recur between participants.
    """
    parameter_count = len(space.names)
    warm_points = (
        np.empty((0, parameter_count)) if warm_starts is None else space.to_unit(warm_starts)
    )

    def compute_unit_terms(low_precision: bool, points: Array) -> Array:
        return compute_terms(space.from_unit(points), low_precision)

    for first_number, numbers, missing_numbers in history.iter_generations(_GENERATION_SIZE):
        if not len(missing_numbers):
            continue
        rng = create_generator(seed.entropy, *seed.spawn_key, start, first_number)  # type: ignore[arg-type]
        elite = space.to_unit(history.candidates[_select_elite(history.loss[:first_number])])
        is_exploring = first_number < _EXPLORATION_PROPORTION * len(history.loss)
        if is_exploring or len(elite) < _MIN_ELITE_COUNT:
            points = rng.random((len(numbers), parameter_count))
            # Independent draws rarely make a parameter high, or low, in all categories at once.
            points[::2] = points[::2, _get_first_category_indices(space.names)]
            if len(warm_numbers := numbers[numbers < _RUNS_PER_WARM_START * len(warm_points)]):
                centres = warm_points[warm_numbers % len(warm_points)]
                jittered = rng.normal(centres, _WARM_START_JITTER)
                points[warm_numbers - first_number] = np.clip(jittered, 0, 1)
        else:
            points = _mutate_elite(elite, len(numbers), rng)

        best_loss = history.loss[:first_number].min(initial=np.inf)
        points, loss = maximize_bhhh(
            partial(compute_unit_terms, True), points, _COARSE_TOLERANCES, best_loss
        )
        if loss.min() < best_loss:
            best_row = [loss.argmin()]
            points[best_row], _ = maximize_bhhh(
                partial(compute_unit_terms, False), points[best_row], _FINE_TOLERANCES
            )
        candidates = space.from_unit(points[missing_numbers - first_number])
        yield from history.evaluate_candidates(missing_numbers, candidates, evaluate)


def _get_first_category_indices(names: Sequence[str]) -> list[int]:
    """For each name, return the index of the first name that is equal up to a `_NUMBER` suffix."""
    stems = [re.sub(r"_\d+$", "", name) for name in names]
    return [stems.index(stem) for stem in stems]


def _select_elite(loss: Array) -> list[int]:
    """Return the indices of the best distinct local maxima, best first.

    Maxima are distinguished by `loss`, not position: an inactive parameter can have any value.
    """
    order = np.argsort(loss, kind="stable")
    indices: list[int] = []
    sorted_loss, rank = loss[order], 0
    while rank < len(loss) and sorted_loss[rank] < np.inf and len(indices) < _MAX_ELITE_COUNT:
        indices.append(int(order[rank]))
        threshold = sorted_loss[rank] + _MIN_ELITE_LOSS_DIFFERENCE
        rank = int(np.searchsorted(sorted_loss, threshold, side="right"))
    return indices


def _mutate_elite(elite: Array, point_count: int, rng: np.random.Generator) -> Array:
    """Draw points by differential mutation of `elite`, favouring its first rows as the base."""
    base_indices = (rng.random(point_count) ** 2 * len(elite)).astype(int)
    origin, destination = rng.choice(elite, (2, point_count))
    offsets = rng.random((point_count, 1)) * (destination - origin)
    jitter = np.exp(rng.uniform(np.log(_MIN_JITTER), np.log(_MAX_JITTER), (point_count, 1)))
    return np.asarray(np.clip(rng.normal(elite[base_indices] + offsets, jitter), 0, 1))

"""Profile a loss: at each value of one parameter, minimize it over the others."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import differential_evolution

from catfit.models.core.estimates import Array
from catfit.search.history import MAX_LOSS

_POPULATION_SIZE, _GENERATIONS_PER_PARAMETER = 16, 6
_NEIGHBOUR_COUNT = 64
_JITTER = 0.08  # a standard deviation in the unit cube


def compute_profile(
    compute_loss: Callable[[Array], Array],
    seed_points: Array,
    parameter_index: int,
    grid: Array,
    rng: np.random.Generator,
) -> Array:
    """Minimize the loss in the unit cube with one parameter fixed at each value of `grid`.

    The grid is traversed outward from the best seed point. Each population is initialized from the
    previous minimum and from the seed points that are nearest in the fixed parameter.

    Args:
        compute_loss: Maps points of shape (points, parameters) to losses of shape (points,).
        seed_points: Points with a low loss, best first, shape (points, parameters).
        parameter_index: The column to fix.
        grid: Its values, in ascending order.
        rng: The source of all randomness.

    Returns:
        The minimizing points, shape (len(grid), parameters).
    """
    parameter_count = seed_points.shape[1]
    minima = np.repeat(grid[:, None], parameter_count, axis=1)
    if parameter_count == 1:
        return minima
    centre_index = int(np.abs(grid - seed_points[0, parameter_index]).argmin())
    for indices in (range(centre_index, len(grid)), range(centre_index - 1, -1, -1)):
        previous = seed_points[0] if indices.step > 0 else minima[centre_index]
        for index in indices:
            distances = np.abs(seed_points[:, parameter_index] - grid[index])
            nearest = np.argsort(distances, kind="stable")[:_NEIGHBOUR_COUNT]
            noise = rng.normal(0, _JITTER, (_POPULATION_SIZE // 2 - 1, parameter_count))
            neighbours = seed_points[rng.choice(nearest, _POPULATION_SIZE // 2)]
            population = np.vstack([previous, previous + noise, neighbours])
            previous = minima[index] = _minimize_with_fixed_parameter(
                compute_loss, population, parameter_index, grid[index], rng
            )
    return minima


def _minimize_with_fixed_parameter(
    compute_loss: Callable[[Array], Array],
    population: Array,
    parameter_index: int,
    fixed_value: float,
    rng: np.random.Generator,
) -> Array:
    def compute_finite_loss(free_values: Array) -> Array:
        points = np.insert(free_values.T, parameter_index, fixed_value, axis=1)
        return np.minimum(compute_loss(points), MAX_LOSS)

    free_population = np.delete(np.clip(population, 0, 1), parameter_index, axis=1)
    free_count = free_population.shape[1]
    result = differential_evolution(
        compute_finite_loss,
        [(0, 1)] * free_count,
        init=free_population,
        maxiter=_GENERATIONS_PER_PARAMETER * free_count,
        tol=0,
        atol=0.02,
        rng=rng,
        polish=False,
        updating="deferred",
        vectorized=True,
    )
    return np.insert(result.x, parameter_index, fixed_value)

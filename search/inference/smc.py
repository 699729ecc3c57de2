"""Sample exp(-energy) over the unit cube, by waste-free sequential Monte Carlo.

The inverse temperature rises from 0 to 1 in adaptive stages. Each stage resamples a few particles
and runs a Metropolis chain from each; every state of those chains is a particle of the next stage.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax
from scipy.stats import qmc

from catfit.models.core.estimates import Array

_CHAIN_COUNT = 64
_MAX_STAGE_COUNT = 60
_TARGET_EFFECTIVE_PROPORTION = 0.3  # effective sample size over particle count, in each stage
_TARGET_ACCEPTANCE_RATE = 0.3
_MODE_JUMP_PROBABILITY = 0.15  # of a proposal with scale 1, which can move between modes


class SmcSample(NamedTuple):
    """Equally weighted particles. There are none if all initial points had infinite energy.

    Attributes:
        points: Shape (particles, dimensions).
        energy: Shape (particles,).
        log_evidence: The log of the estimated integral of exp(-energy) over the unit cube.
    """

    points: Array
    energy: Array
    log_evidence: float


def sample_smc(
    compute_energy: Callable[[Array], Array], dimension_count: int, rng: np.random.Generator
) -> SmcSample:
    """Draw particles from the density proportional to exp(-energy) on the unit cube.

    Args:
        compute_energy: Maps points of shape (points, dimensions) to energies of shape (points,).
            An infinite energy means zero density.
        dimension_count: The dimension of the unit cube.
        rng: The source of all randomness.
    """
    chain_length = 4 * max(dimension_count, 2)
    initial_count = 2 ** int(np.ceil(np.log2(_CHAIN_COUNT * chain_length)))
    points = qmc.Sobol(dimension_count, rng=rng).random(initial_count)
    energy = compute_energy(points)
    is_finite = np.isfinite(energy)
    if not is_finite.any():
        return SmcSample(points[:0], energy[:0], -np.inf)
    points, energy, log_evidence = points[is_finite], energy[is_finite], np.log(is_finite.mean())
    inverse_temperature, proposal_scale = 0.0, 2.38 / np.sqrt(2 * dimension_count)
    for stage in range(1, _MAX_STAGE_COUNT + 1):
        remainder = 1 - inverse_temperature
        step = remainder if stage == _MAX_STAGE_COUNT else _find_tempering_step(energy, remainder)
        log_evidence += logsumexp(-step * energy) - np.log(len(energy))
        weights = softmax(-step * energy)
        inverse_temperature += step
        population = points[resample_systematic(weights, len(points), rng.random())]
        ancestors = resample_systematic(weights, _CHAIN_COUNT, rng.random())
        states = [(points[ancestors], energy[ancestors])]
        acceptance_rate = 0.0
        for _ in range(chain_length):
            states.append(
                _advance_chains(
                    *states[-1],
                    population,
                    proposal_scale,
                    inverse_temperature,
                    compute_energy,
                    rng,
                )
            )
            acceptance_rate += (states[-1][0] != states[-2][0]).any(axis=1).mean() / chain_length
        proposal_scale *= np.exp(2 * (acceptance_rate - _TARGET_ACCEPTANCE_RATE))
        points, energy = (np.concatenate(arrays) for arrays in zip(*states[1:], strict=True))
        if inverse_temperature > 1 - 1e-12:
            break
    return SmcSample(points, energy, float(log_evidence))


def resample_systematic(weights: Array, sample_count: int, offset: float) -> NDArray[np.intp]:
    """Draw indices by systematic resampling, which has less variance than independent draws.

    Args:
        weights: Probabilities that sum to 1, shape (particles,).
        sample_count: The number of indices.
        offset: The position of the first quantile within its stratum, in [0, 1).
    """
    quantiles = (np.arange(sample_count) + offset) / sample_count
    return np.minimum(np.searchsorted(np.cumsum(weights), quantiles), len(weights) - 1)


def _find_tempering_step(energy: Array, max_step: float) -> float:
    """Return the increase in inverse temperature that gives the target effective sample size."""

    def compute_excess_proportion(log_step: float) -> float:
        weights = softmax(-np.exp(log_step) * (energy - energy.min()))
        return float(1 / (weights**2).sum() / len(weights) - _TARGET_EFFECTIVE_PROPORTION)

    if compute_excess_proportion(np.log(max_step)) >= 0:
        return max_step
    return float(np.exp(brentq(compute_excess_proportion, -740, np.log(max_step), xtol=0.01)))


def _advance_chains(
    points: Array,
    energy: Array,
    population: Array,
    proposal_scale: float,
    inverse_temperature: float,
    compute_energy: Callable[[Array], Array],
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the points and energies after one differential-evolution Metropolis step.

    A proposal follows the difference of two rows of `population`, so it adapts to their covariance.
    """
    chain_count = len(points)
    first, second = population[rng.integers(len(population), size=(2, chain_count))]
    is_mode_jump = rng.random(chain_count) < _MODE_JUMP_PROBABILITY
    scales = np.where(is_mode_jump, 1, proposal_scale * rng.lognormal(0, 0.5, chain_count))
    proposals = points + scales[:, None] * (first - second) + rng.normal(0, 1e-5, points.shape)
    is_in_bounds = ((proposals >= 0) & (proposals <= 1)).all(axis=1)
    proposal_energy = np.full(chain_count, np.inf)
    if is_in_bounds.any():
        proposal_energy[is_in_bounds] = compute_energy(proposals[is_in_bounds])
    energy_increase = inverse_temperature * (proposal_energy - energy)
    is_accepted = rng.exponential(size=chain_count) > energy_increase
    return (
        np.where(is_accepted[:, None], proposals, points),
        np.where(is_accepted, proposal_energy, energy),
    )

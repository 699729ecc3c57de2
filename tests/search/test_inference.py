"""Sequential Monte Carlo and profiles, on densities with known integrals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from catfit.search.inference.profile import compute_profile
from catfit.search.inference.smc import sample_smc

MEAN = np.array([0.4, 0.6, 0.5])
COVARIANCE = 0.03**2 * np.array([[1, 0.95, 0], [0.95, 1, 0], [0, 0, 0.04]])


def compute_normal_energy(points):
    deviations = points - MEAN
    return (deviations * np.linalg.solve(COVARIANCE, deviations.T).T).sum(axis=1) / 2


def compute_mixture_energy(points):
    """Two modes with masses 1 and 6, of which the second is truncated at its centre."""
    energies = [((points - centre) ** 2).sum(axis=1) / (2 * 0.02**2) for centre in (0.2, 0.8)]
    energy = -np.logaddexp(-energies[0], np.log(6) - energies[1])
    return np.where(points[:, 0] > 0.8, np.inf, energy)


def draw_samples(compute_energy, dimension_count):
    rngs = map(np.random.default_rng, range(12))
    return [sample_smc(compute_energy, dimension_count, rng) for rng in rngs]


@pytest.fixture(scope="module")
def normal_samples():
    return draw_samples(compute_normal_energy, 3)


@pytest.fixture(scope="module")
def mixture_points():
    return np.vstack([result.points for result in draw_samples(compute_mixture_energy, 2)])


def test_particles_have_the_moments_of_a_correlated_normal(normal_samples):
    points = np.vstack([result.points for result in normal_samples])
    assert_allclose(points.mean(axis=0), MEAN, atol=0.003)
    assert_allclose(points.std(axis=0), np.sqrt(np.diag(COVARIANCE)), rtol=0.07)
    assert np.corrcoef(points.T)[0, 1] == pytest.approx(0.95, abs=0.01)


def test_evidence_equals_the_normalizing_constant(normal_samples):
    evidence = np.mean([np.exp(result.log_evidence) for result in normal_samples])
    assert evidence == pytest.approx(np.sqrt(np.linalg.det(2 * np.pi * COVARIANCE)), rel=0.2)


def test_modes_are_sampled_in_proportion_to_their_mass(mixture_points):
    assert (mixture_points[:, 0] > 0.5).mean() == pytest.approx(3 / 4, abs=0.05)


def test_points_with_infinite_energy_are_not_sampled(mixture_points):
    assert mixture_points[:, 0].max() <= 0.8


def test_infinite_energy_everywhere_gives_no_particles_and_zero_evidence():
    result = sample_smc(lambda points: np.full(len(points), np.inf), 2, np.random.default_rng(0))
    assert (len(result.points), result.log_evidence) == (0, -np.inf)


def test_profile_of_a_normal_equals_its_marginal_energy():
    rng, grid = np.random.default_rng(0), np.linspace(0.25, 0.55, 7)
    seed_points = np.vstack([MEAN, rng.multivariate_normal(MEAN, COVARIANCE, 100)])
    points = compute_profile(compute_normal_energy, seed_points, 0, grid, rng)
    assert_allclose(points[:, 0], grid)
    assert_allclose(compute_normal_energy(points), (grid - 0.4) ** 2 / (2 * 0.03**2), atol=0.3)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from catfit.search.optimizers.bhhh import Tolerances, maximize_bhhh
from tests.search.support import LINE_RANGES, build_space, compute_line_terms

INITIAL_POINTS = np.random.default_rng(1).random((50, 3))


def compute_unit_terms(points):
    return compute_line_terms(build_space(LINE_RANGES).from_unit(points))


def compute_loss(points):
    return -compute_unit_terms(points).sum(axis=1)


@pytest.fixture(scope="module")
def is_diverged():
    is_diverged = np.isnan(compute_loss(INITIAL_POINTS))
    assert 0 < is_diverged.sum() < len(INITIAL_POINTS)
    return is_diverged


@pytest.fixture(scope="module")
def result():
    return maximize_bhhh(compute_unit_terms, INITIAL_POINTS, Tolerances(1e-6, 1e-3))


def test_every_finite_loss_decreases(result, is_diverged):
    _, loss = result
    assert (loss < compute_loss(INITIAL_POINTS))[~is_diverged].all()


def test_returned_loss_is_that_of_the_returned_point(result, is_diverged):
    points, loss = result
    assert_allclose(loss[~is_diverged], compute_loss(points[~is_diverged]))


def test_diverged_point_is_unchanged_and_has_infinite_loss(result, is_diverged):
    points, loss = result
    assert_array_equal(points[is_diverged], INITIAL_POINTS[is_diverged])
    assert np.isinf(loss[is_diverged]).all()


def test_rank_deficient_information_at_a_discontinuity_is_handled():
    def compute_step_terms(points):
        height = 1e9 * np.tanh(1e4 * (points.sum(axis=1, keepdims=True) - 1))
        return height * np.linspace(0, 1, 128)

    _, loss = maximize_bhhh(compute_step_terms, np.array([[0.5, 0.5]]), Tolerances(1e-7, 1e-3))
    assert loss[0] < 0

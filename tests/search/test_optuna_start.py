"""One start with each Optuna sampler, on a loss with a known minimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from catfit.search.history import History
from catfit.search.objective import Evaluation
from catfit.search.optimizers.optuna_start import run_optuna_start
from tests.search.support import build_space, copy_history_without, get_best_candidate

SPACE = build_space({"a": (1e-4, 1), "b": (0, 10), "c": (0.01, 100)})
MINIMUM = np.array([0.003, 7.0, 20.0])
SAMPLER_NAMES = ["cmaes", "tpe", "qmc"]


def evaluate_quadratic(candidates):
    """Yield the squared distance from `MINIMUM` in batches. An `a` above 0.02 diverges."""
    for batch in np.array_split(candidates, min(3, len(candidates))):
        loss = ((SPACE.to_unit(batch) - SPACE.to_unit(MINIMUM)) ** 2).sum(axis=1)
        diverged_counts = np.where(batch[:, 0] > 0.02, 1 + (100 * batch[:, 0]).astype(int), 0)
        yield Evaluation(np.where(diverged_counts, np.inf, loss), diverged_counts, {}, {})


def complete_history(sampler_name, history, start=0, seed=0):
    """Run the sampler on `history`, and return the numbers of the candidates that it yields."""
    seed_sequence = np.random.SeedSequence(seed)
    batches = run_optuna_start(
        sampler_name, SPACE, seed_sequence, start, history, evaluate_quadratic
    )
    return [number for batch in batches for number in batch.numbers]


def run_start(sampler_name, candidate_count, **options):
    history = History.create_empty(candidate_count, SPACE)
    assert complete_history(sampler_name, history, **options) == list(range(candidate_count))
    return history


@pytest.mark.parametrize("start", [0, 1])
def test_cma_es_finds_the_minimum(start):
    assert_allclose(get_best_candidate(run_start("cmaes", 800, start=start)), MINIMUM, rtol=0.01)


def test_tpe_concentrates_near_the_minimum():
    history = run_start("tpe", 160)
    assert np.median(history.loss[-32:]) < np.median(history.loss[:32]) / 5


def test_qmc_is_stratified_from_the_first_candidate():
    points = SPACE.to_unit(run_start("qmc", 64).candidates)
    for column in points.T:
        assert sorted((column * 64).astype(int)) == list(range(64))


@pytest.mark.parametrize("sampler_name", SAMPLER_NAMES)
def test_candidates_depend_on_start_and_seed(sampler_name):
    histories = [
        run_start(sampler_name, 20, **options) for options in ({}, {"start": 2}, {"seed": 1})
    ]
    candidates = np.vstack([history.candidates for history in histories])
    assert len(np.unique(candidates, axis=0)) == 60


@pytest.mark.parametrize("sampler_name", SAMPLER_NAMES)
@pytest.mark.parametrize("start", [0, 1])
def test_candidates_are_within_the_ranges(sampler_name, start):
    candidates = run_start(sampler_name, 48, start=start).candidates
    assert np.all((candidates >= SPACE.low) & (candidates <= SPACE.high))


@pytest.mark.parametrize("sampler_name", SAMPLER_NAMES)
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    "missing", [range(0), range(48, 90), range(53, 90), range(5, 41), range(90)]
)
def test_resuming_reproduces_exactly_the_missing_candidates(sampler_name, start, missing):
    expected = run_start(sampler_name, 90, start=start)
    resumed = copy_history_without(expected, SPACE, missing)
    assert complete_history(sampler_name, resumed, start=start) == list(missing)
    assert_array_equal(resumed.candidates, expected.candidates)
    assert_array_equal(resumed.loss, expected.loss)

"""Multistart optimization of likelihoods with known maxima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from catfit.search.history import History
from catfit.search.objective import Evaluation
from catfit.search.optimizers.multistart import run_multistart_bhhh
from tests.search.support import (
    LINE_RANGES,
    LINE_X,
    LINE_Y,
    WAVE_RANGES,
    build_space,
    compute_line_terms,
    compute_wave_terms,
    copy_history_without,
    get_best_candidate,
)


def complete_history(compute_terms, space, history, start=0, seed=0, warm_starts=None):
    """Run the optimizer on `history`, and return the numbers of the candidates that it yields."""

    def evaluate_in_batches(candidates):
        for batch in np.array_split(candidates, min(3, len(candidates))):
            loss = np.nan_to_num(-compute_terms(batch).sum(axis=1), nan=np.inf)
            yield Evaluation(loss, np.isinf(loss).astype(int), {}, {})

    seed_sequence = np.random.SeedSequence(seed)
    batches = run_multistart_bhhh(
        space, seed_sequence, start, history, evaluate_in_batches, compute_terms, warm_starts
    )
    return [number for batch in batches for number in batch.numbers]


def run_start(compute_terms, ranges, candidate_count, **options):
    history = History.create_empty(candidate_count, build_space(ranges))
    numbers = complete_history(compute_terms, build_space(ranges), history, **options)
    assert numbers == list(range(candidate_count))
    return history


@pytest.mark.parametrize("seed", range(3))
def test_linear_regression_matches_least_squares(seed):
    slope, intercept = np.polyfit(LINE_X, LINE_Y, 1)
    expected = [intercept, slope, np.std(LINE_Y - intercept - slope * LINE_X)]
    history = run_start(compute_line_terms, LINE_RANGES, 8, seed=seed)
    assert_allclose(get_best_candidate(history), expected, rtol=2e-4)


def test_maximum_outside_the_range_gives_the_constrained_maximum():
    slope = LINE_X @ (LINE_Y - 1) / (LINE_X @ LINE_X)
    expected = [1, slope, np.std(LINE_Y - 1 - slope * LINE_X, mean=0)]
    history = run_start(compute_line_terms, LINE_RANGES | {"intercept": (0, 1)}, 8)
    assert_allclose(get_best_candidate(history), expected, rtol=1e-3)


def test_maximum_with_a_high_value_in_all_categories_is_found():
    def compute_terms(candidates, low_precision=False):
        is_high = (candidates > 0.8).all(axis=1, keepdims=True)
        squared_error = ((candidates - 0.1 - 0.8 * is_high) ** 2).mean(axis=1, keepdims=True)
        return np.repeat(is_high - squared_error, 128, axis=1)

    history = run_start(compute_terms, {f"v_c_{category}": (0, 1) for category in range(1, 13)}, 64)
    assert_allclose(get_best_candidate(history), 0.9, atol=0.01)


def test_global_maximum_with_a_small_basin_is_found():
    history = run_start(compute_wave_terms, WAVE_RANGES, 512)
    assert np.mean(abs(history.candidates[:128, 0] - 31) < 0.1) < 0.1
    assert history.loss.min() <= -compute_wave_terms(np.array([[31, 2, 0.3]])).sum()


def test_mutation_solves_rastrigin_where_random_initialization_fails():
    def compute_rastrigin_terms(candidates, low_precision=False):
        return -(candidates**2 + 20 * np.sin(np.pi * candidates) ** 2).repeat(2, axis=1) / 2

    history = run_start(compute_rastrigin_terms, dict.fromkeys("abcdefgh", (-8, 8)), 2048)
    assert history.loss[:512].min() > 3
    assert history.loss.min() < 0.01


def test_warm_starts_raise_the_success_rate_of_a_short_search():
    def count_successes(warm_starts):
        ranges = WAVE_RANGES | {"frequency": (20, 42)}
        histories = (
            run_start(compute_wave_terms, ranges, 8, seed=seed, warm_starts=warm_starts)
            for seed in range(20)
        )
        return sum(abs(get_best_candidate(history)[0] - 31) < 0.1 for history in histories)

    assert count_successes(np.array([[31.3, 1.8, 0.4], [30.8, 2.1, 1]])) >= 18
    assert count_successes(None) <= 10


def test_history_is_completed_when_every_candidate_diverges():
    history = run_start(compute_line_terms, LINE_RANGES | {"slope": (30, 100)}, 150)
    assert np.isinf(history.loss).all()


def test_candidates_depend_on_start_and_seed():
    histories = [
        run_start(compute_wave_terms, WAVE_RANGES, 8, **options)
        for options in ({}, {"start": 2}, {"seed": 1})
    ]
    assert len({tuple(history.candidates[3]) for history in histories}) == 3


@pytest.mark.parametrize("missing", [range(0), range(128, 150), range(70, 150), range(5, 81)])
def test_resuming_reproduces_exactly_the_missing_candidates(missing):
    expected = run_start(compute_wave_terms, WAVE_RANGES, 150)
    resumed = copy_history_without(expected, build_space(WAVE_RANGES), missing)
    assert complete_history(compute_wave_terms, build_space(WAVE_RANGES), resumed) == list(missing)
    assert_array_equal(resumed.candidates, expected.candidates)
    assert_array_equal(resumed.loss, expected.loss)

"""The ideal observer against exact fractions, the criterion, and Kittur's experiment."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from catfit.errors import InputError
from catfit.models.observers.criterion import (
    Criterion,
    compute_efficiency_bounds,
    compute_trials_to_criterion,
)
from catfit.models.observers.ideal import run_ideal_observer
from catfit.models.observers.kittur import CONDITIONS, KitturExperiment
from catfit.models.observers.structure import FeatureStructure
from tests.models.features import ReferenceObserver, draw_trials
from tests.models.support import MIN_P_VALUE, assert_close


def compute_exact_reference(trials, alpha=Fraction(1), prior=None):
    prior, posteriors, scores = prior or [1] * trials.structure.category_count, [], []
    for start, end in pairwise(trials.starts):
        observer = ReferenceObserver(trials.structure, alpha)
        for t in range(start, end):
            x, target = trials.features[t].tolist(), int(trials.target[t])
            odds = [
                Fraction(weight) * observer.compute_likelihood(x, c)
                for c, weight in enumerate(prior)
            ]
            max_odds, total = max(odds), sum(odds)
            best_categories = [
                c for c, value in enumerate(odds) if value == max_odds or not observer.has_seen_all
            ]
            posteriors.append([float(value / total) for value in odds])
            scores.append((target in best_categories) / len(best_categories))
            if trials.feedback[t]:
                observer.count_example(x, target)
    return np.array(posteriors), np.array(scores)


def assert_exact(trials, alpha=Fraction(1), prior=None):
    posterior, score = compute_exact_reference(trials, alpha, prior)
    actual = run_ideal_observer(trials, float(alpha), prior and [float(value) for value in prior])
    assert_array_equal(actual.score, score)
    assert_close(actual.posterior, posterior, rtol=1e-10, atol=1e-300)
    return posterior, score


@pytest.mark.parametrize("alpha", [Fraction(1), Fraction(1, 10), Fraction(7, 3)], ids=str)
@pytest.mark.parametrize(
    "prior", [None, (Fraction(1, 5), Fraction(2, 5), Fraction(2, 5))], ids=["equal", "unequal"]
)
def test_ideal_observer_is_exact_on_random_graphs(prior, alpha):
    rng, tie_count = np.random.default_rng(0), 0
    for _ in range(20):
        trials = draw_trials(rng, 3, rng.integers(1, 6), rng.integers(1, 25, 4).tolist())
        tie_count += np.count_nonzero(assert_exact(trials, alpha, prior)[1] == 0.5)
    assert tie_count > 5


def test_ideal_observer_is_exact_with_a_hundred_categories():
    trials = draw_trials(np.random.default_rng(1), 100, 2, [200], gap_rate=0)
    trials.target[:100] = np.arange(100)
    score = assert_exact(trials)[1]
    assert np.all(score[:100] == 0.01)
    assert np.any(score[100:] > 0.01)


def test_ideal_observer_is_exact_where_products_underflow():
    """The first two trials make the categories symmetric on the third, which is a tie."""
    trials = draw_trials(np.random.default_rng(2), 2, 600, [12], gap_rate=0)
    trials = replace(trials, structure=FeatureStructure(2, (9,) * 600, ((),) * 600))
    trials.target[:2], trials.features[:3] = (0, 1), [[0] * 600, [1] * 600, [0] * 300 + [1] * 300]
    assert assert_exact(trials)[1][2] == 0.5


def test_ideal_observer_distinguishes_a_near_tie_from_a_tie():
    """With `alpha` = 10**6, the categories often differ only after the twelfth digit."""
    trials = draw_trials(np.random.default_rng(3), 2, 4, [30] * 10, max_level_count=2)
    posterior, score = assert_exact(trials, Fraction(10**6))
    assert np.any((abs(posterior[:, 0] - 0.5) < 1e-11) & (score != 0.5))


def test_participants_are_independent_across_batches():
    trials = draw_trials(np.random.default_rng(4), 2, 3, [17, 30, 5])
    actual = run_ideal_observer(trials.select_participants(np.tile([0, 1, 2], 3000)))
    assert_array_equal(actual.score, np.tile(compute_exact_reference(trials)[1], 3000))


@pytest.mark.parametrize(
    "overrides",
    [
        *({"alpha": value} for value in (0, 1e-9, np.inf, np.nan)),
        *({"prior": value} for value in ([1], [1, 1, 1], [1, 0], [0, 0], [1, np.nan], [1, 1e-30])),
    ],
    ids=str,
)
def test_invalid_prior_is_rejected(overrides):
    with pytest.raises(InputError, match=next(iter(overrides))):
        run_ideal_observer(draw_trials(np.random.default_rng(5), 2, 2, [5]), **overrides)


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"a": ["a"]}, "cycle: a → a$"),
        ({"a": ["b"], "b": ["c"], "c": ["a"], "d": ["a"]}, "cycle: a → c → b → a$"),
        ({"a": ["z"]}, "unknown feature: 'z'"),
        ({"a": ["b", "c", "d"]}, "over the limit"),
    ],
)
def test_invalid_dependencies_are_rejected(parents, message):
    with pytest.raises(InputError, match=message):
        FeatureStructure.from_names(2, dict.fromkeys("abcd", 100), parents)


def test_trials_to_criterion_is_the_end_of_the_first_run_of_passing_blocks():
    rng, criterion = (
        np.random.default_rng(6),
        Criterion(block_length=3, block_count=2, threshold=2 / 3),
    )
    starts = np.cumsum([0, *rng.integers(0, 30, 300)])
    thirds, expected = rng.choice([0, 1, 2, 3, 3], starts[-1]), []
    for start, end in pairwise(starts):
        passed = [thirds[t : t + 3].sum() > 6 for t in range(start, end - 2, 3)]
        ends = [3 * (b + 2) for b, pair in enumerate(pairwise(passed)) if all(pair)]
        expected.append(ends[0] if ends else np.nan)
    assert 50 < np.isnan(expected).sum() < 250
    assert_array_equal(compute_trials_to_criterion(thirds / 3, starts, criterion), expected)


def test_efficiency_is_bounded_where_a_count_is_censored():
    observer, human = np.array([[16, 16, np.nan, np.nan], [32, np.nan, 32, np.nan]])
    low, high = compute_efficiency_bounds(
        observer, human, np.array([32, 43, 32, 40]), block_length=8
    )
    assert_close(low, [0.5, 0, 40 / 32, 0])
    assert_close(high, [0.5, 16 / 48, np.inf, np.inf])


@pytest.mark.parametrize("level_count", [4, 7])
@pytest.mark.parametrize(("kind", "structure"), CONDITIONS)
def test_kitturs_conditions_have_their_structure(kind, structure, level_count):
    trials = KitturExperiment(level_count, trial_count=200).draw_trials(
        (kind, structure), 40, np.random.default_rng(7)
    )
    x = trials.features.astype(int)
    octagon, square = x[:, [4, 6]], x[:, [5, 7]]
    assert trials.structure.parents == ((), (), (), (), (0,), (0,), (1,), (1,))
    assert np.all((x >= 0) & (x < trials.structure.level_counts))
    assert_array_equal(np.sign(octagon - square), 2 * x[:, :2] - 1)
    if kind == "relational":
        dimensions, free = x[:, :4], np.sort(x[:, 4:].reshape(-1, 2))
        combination_count = math.comb(level_count, 2)
    else:
        dimensions, free = x[:, 4:] - [level_count - 2, 0] * 2, np.c_[x[:, 2:4], trials.target]
        combination_count = 8
    assert np.isin(dimensions, (0, 1)).all()
    counts = np.unique(free, axis=0, return_counts=True)[1]
    assert len(counts) == combination_count
    assert stats.chisquare(counts).pvalue > MIN_P_VALUE

    is_exception = dimensions != trials.target[:, None]
    assert np.all(is_exception.sum(axis=1) == 1)
    types = is_exception.reshape(40, 200, 4).sum(axis=1)
    assert np.all((types == 0).sum(axis=1) == (structure == "deterministic"))
    assert stats.chisquare(types[types > 0], ddof=39).pvalue > MIN_P_VALUE

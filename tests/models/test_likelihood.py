"""Likelihoods of recorded responses against a trial-by-trial NumPy reference."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from catfit.models.core.estimates import Replications
from catfit.models.core.likelihood import EXCLUDED, LearnerLikelihood, LikelihoodEstimator
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION
from tests.models import reference
from tests.models.support import (
    assert_close,
    build_choice_grid,
    build_model,
    create_reference_learner,
    draw_recorded_trials,
)

MODELS = {task: build_model("mlga-distrib", task=task)[0] for task in (PRODUCTION, CLASSIFICATION)}
ASSUMED_EXEMPLARS = [
    category + offset for offset in (0.25, 0.75) for category in (0, 5, 1, 4, 2, 3)
]
parametrize_task = pytest.mark.parametrize("task", MODELS, ids=lambda task: task.name)


def create_likelihood(task, trials, practice_count=2):
    return LearnerLikelihood(MODELS[task], task, RecordedDesign(trials, practice_count))


def estimate_likelihood(task, trials, candidates, practice_count=2, first_held_out_block=99):
    likelihood = create_likelihood(task, trials, practice_count)
    estimator = LikelihoodEstimator(likelihood, first_held_out_block)
    return estimator.estimate_statistics(np.atleast_2d(candidates), Replications(1, seed=0))


def build_candidates(task, *overrides):
    return np.array([MODELS[task].build_candidate(values) for values in overrides])


def compute_production_probability(learner, p, target, low, high):
    sd = np.sqrt(learner.variances[:, target] + p["motor_sd"] ** 2)
    z_low, z_high = ((bound - learner.means[:, target]) / sd for bound in (low, high))
    upper_tail = stats.norm.sf(z_low) - stats.norm.sf(z_high)
    probability = np.where(z_low > 0, upper_tail, stats.norm.cdf(z_high) - stats.norm.cdf(z_low))
    width = (high - low) * (1 if 0 <= low < 6 else 1e-3)
    return (1 - p["lapse"]) * probability + p["lapse"] * width / 6


def compute_reference(task, trials, candidates, exemplars=ASSUMED_EXEMPLARS):
    """Return the log probability of each response, as shape (trials, candidates)."""
    p = dict(zip(MODELS[task].parameter_names, candidates.T, strict=False))
    probabilities = np.ones((len(trials.target), len(candidates)))
    ones = np.ones(len(candidates), int)
    for start, stop in pairwise(trials.starts):
        learner = create_reference_learner(MODELS[task], {}, 4, candidates)
        for x in exemplars:
            learner.learn_exemplar(x * ones, int(x) * ones, practice=True)
        for t in range(start, stop):
            label, x, response = int(trials.target[t]), trials.stimulus[t], trials.response[t]
            if trials.valid[t] and task is CLASSIFICATION:
                probabilities[t] = reference.compute_choice_probabilities(
                    learner, x * ones, p["response_exponent"], p["lapse"]
                )[:, int(response) - 1]
            elif trials.valid[t]:
                probabilities[t] = compute_production_probability(
                    learner, p, label, *trials.bins[t]
                )
            error = not trials.shown[t] and np.floor(response) != label
            if task is PRODUCTION and not trials.shown[t]:
                x, label = response, int(np.clip(np.nan_to_num(response), 0, 5))
            if trials.feedback[t] and not np.isnan(x):
                learner.learn_exemplar(x * ones, label * ones, trials.practice[t], error)
    return np.log(probabilities)


@parametrize_task
@pytest.mark.parametrize(("practice_count", "first_held_out_block"), [(0, 99), (2, 2)])
def test_fitted_and_held_out_sums_match_the_reference(practice_count, first_held_out_block, task):
    trials, rng = draw_recorded_trials([45, 3, 28], task), np.random.default_rng(1)
    assert (trials.valid & ~trials.feedback).any()
    assert (trials.shown & ~trials.practice).any()
    assert (trials.feedback & ~trials.shown & ~trials.valid).any()
    noise_parameter = task.parameters[0].name
    overrides = [
        {noise_parameter: rng.uniform(0, 1.2), "lapse": lapse, "error_gain": rng.uniform(1, 2)}
        for lapse in [0] * 9 + [0.1] * 9 + [1]
    ]
    candidates = build_candidates(task, *overrides)
    values, _, divergence_counts = estimate_likelihood(
        task, trials, candidates, practice_count, first_held_out_block
    )
    expected = compute_reference(task, trials, candidates, ASSUMED_EXEMPLARS[: 6 * practice_count])
    is_held_out = trials.block >= first_held_out_block
    assert np.isfinite(expected).all()
    assert_close(values["log_likelihood"], expected[~is_held_out].sum(axis=0), rtol=1e-8)
    assert_close(values["held_out_log_likelihood"], expected[is_held_out].sum(axis=0), rtol=1e-8)
    assert not divergence_counts.any()


@parametrize_task
def test_groups_may_be_single_trials(task):
    trials, candidates = draw_recorded_trials([25, 3, 18], task), build_candidates(task, {})
    actual = create_likelihood(task, trials).compute_log_likelihood(candidates, np.arange(46))
    assert_close(actual, compute_reference(task, trials, candidates).T, rtol=1e-8)


@parametrize_task
def test_groups_may_be_participants(task):
    trials, candidates = draw_recorded_trials([25, 2, 18], task), build_candidates(task, {})
    likelihood = create_likelihood(task, trials)
    actual = likelihood.compute_log_likelihood(candidates, trials.participant_indices)
    expected = np.add.reduceat(compute_reference(task, trials, candidates), trials.starts[:-1])
    assert_close(actual, expected.T, rtol=1e-8)


def test_excluded_trials_are_learned_from_but_not_scored():
    trials, candidates = draw_recorded_trials([40], PRODUCTION), build_candidates(PRODUCTION, {})
    groups = np.where(trials.block == 2, 0, EXCLUDED)
    actual = create_likelihood(PRODUCTION, trials).compute_log_likelihood(candidates, groups)
    assert_close(actual, [[compute_reference(PRODUCTION, trials, candidates)[20:30].sum()]])


def test_candidates_are_scored_identically_in_one_batch_and_in_several():
    """With a group for each of 70,000 trials, a batch holds only one pack of candidates."""
    trials = draw_recorded_trials([70] * 1000, CLASSIFICATION)
    likelihood = create_likelihood(CLASSIFICATION, trials)
    candidates = build_candidates(CLASSIFICATION, *({"lapse": i / 40} for i in range(1, 20)))
    by_trial = likelihood.compute_log_likelihood(candidates, np.arange(70_000))
    total = likelihood.compute_log_likelihood(candidates, np.zeros(70_000, int))
    assert_close(by_trial.sum(axis=1, keepdims=True), total)


@pytest.mark.parametrize("groups", [np.zeros(9, int), np.full(10, 2)], ids=["length", "bound"])
def test_invalid_group_indices_are_rejected(groups):
    likelihood = create_likelihood(PRODUCTION, draw_recorded_trials([10], PRODUCTION))
    with pytest.raises(ValueError, match="must hold 10 indices below 2"):
        likelihood.score_groups(build_candidates(PRODUCTION, {}), groups, 2)


@parametrize_task
@pytest.mark.parametrize(("native_precision", "tolerance"), [(False, 1e-5), (True, 1e-2)])
def test_partial_sums_match_the_total_even_with_narrow_bins(native_precision, tolerance, task):
    trials = draw_recorded_trials([200, 150], task)
    if task is PRODUCTION:
        trials.bins[:] = trials.response[:, None] + [-1e-8, 1e-8]
    candidates = build_candidates(task, {"lapse": 0.01}, {"lapse": 0.2, "v_c": 0.5})
    expected = compute_reference(task, trials, candidates)[trials.block < 3].sum(axis=0)
    estimator = LikelihoodEstimator(create_likelihood(task, trials), 3)
    sums = estimator.compute_partial_sums(candidates, native_precision)
    assert_close(sums.sum(axis=1), expected, rtol=0, atol=tolerance)


def test_partial_sums_of_a_diverging_candidate_are_nan():
    likelihood = create_likelihood(PRODUCTION, draw_recorded_trials([30], PRODUCTION))
    candidates = build_candidates(PRODUCTION, {"eps_practice": 1e3, "lapse": 0.1})
    assert np.isnan(
        LikelihoodEstimator(likelihood, 99).compute_partial_sums(candidates, False)
    ).all()


def compute_bin_probability(task, overrides, low, high, choices=()):
    """Return the probability that the response on trial 21 lies in [low, high)."""
    trials = draw_recorded_trials([21], task, block_length=20, gap_rate=0)
    trials.bins[-1], trials.feedback[-1] = (low, high), False
    trials = replace(trials, grid=build_choice_grid(choices))
    estimates = estimate_likelihood(task, trials, build_candidates(task, overrides), 0, 1)
    return np.exp(estimates.values["held_out_log_likelihood"][0])


@pytest.mark.parametrize("lapse", [0, 0.2])
@pytest.mark.parametrize(
    ("task", "edges", "choices"),
    [
        (CLASSIFICATION, [1, 2, 3, 4, 5], ()),
        (PRODUCTION, [-np.inf, 0.7, 2, 2.1, 3.5, 5.2, np.inf], ()),
        (PRODUCTION, [-np.inf, 2, 3.25, np.inf], (1.5, 2.5, 4.0)),
    ],
    ids=["classification", "unbounded bins", "choices"],
)
def test_probabilities_of_all_responses_sum_to_one(task, edges, choices, lapse):
    bins = pairwise(edges)
    total = sum(
        compute_bin_probability(task, {"lapse": lapse}, *bounds, choices) for bounds in bins
    )
    assert total == pytest.approx(1, abs=1e-12)


def test_lapses_outside_the_range_add_a_negligible_probability():
    bins = pairwise([-np.inf, *range(-3, 10), np.inf])
    total = sum(compute_bin_probability(PRODUCTION, {"lapse": 0.2}, *bounds) for bounds in bins)
    assert total == pytest.approx(1, abs=1e-3)


def test_deterministic_response_on_an_edge_is_split_between_the_bins():
    """Nothing is learned, so the prototype stays at 3 with no variance."""
    overrides = {p.name: 0 for p in MODELS[PRODUCTION].parameters if p.searched} | {"v_c": 1}
    actual = [compute_bin_probability(PRODUCTION, overrides, x, x + 1) for x in (1, 2, 2.5, 3)]
    assert_close(actual, [0, 0.5, 1, 0.5])


def test_divergences_are_counted_by_participant():
    trials = draw_recorded_trials([20, 30, 25], PRODUCTION)
    candidates = build_candidates(PRODUCTION, {"eps_practice": 1e3}, {})
    assert_array_equal(
        estimate_likelihood(PRODUCTION, trials, candidates).divergence_counts, [3, 0]
    )


def insert_outlier(trials, index):
    """Present an outlier exemplar at `index`, which makes the prototypes diverge."""
    trials.stimulus[index], trials.shown[index], trials.valid[index] = 1e6, True, False
    return trials


@parametrize_task
@pytest.mark.parametrize("index", [19, 24], ids=["unscored in a fitted block", "held out"])
def test_divergence_after_the_last_fitted_response_does_not_affect_the_fit(index, task):
    candidates, results = build_candidates(task, {"lapse": 0.1}), []
    stable, diverging = (draw_recorded_trials([30, 30], task, gap_rate=0) for _ in range(2))
    stable.valid[19] = diverging.valid[19] = False
    for trials in (stable, insert_outlier(diverging, index)):
        estimator = LikelihoodEstimator(create_likelihood(task, trials), 2)
        values, _, divergence_counts = estimator.estimate_statistics(candidates, Replications(1, 0))
        partial_sums = estimator.compute_partial_sums(candidates, False)
        results.append([values["log_likelihood"][0], *partial_sums[0]])
        assert divergence_counts[0] == 0
        assert values["held_out_runaways"][0] == (trials is diverging)
    assert_close(*results, rtol=0)


@parametrize_task
def test_responses_after_a_held_out_divergence_have_only_their_lapse_probability(task):
    candidates = build_candidates(task, {"lapse": 0.1}, {"lapse": 0})
    trials = draw_recorded_trials([30], task, gap_rate=0)
    pre_divergence_sum = compute_reference(task, trials, candidates[:1])[20:24].sum()
    actual = estimate_likelihood(task, insert_outlier(trials, 24), candidates, 2, 2)
    lapse_probability = 1 / 4 if task is CLASSIFICATION else 0.1 / 6
    expected = [pre_divergence_sum + 5 * np.log(0.1 * lapse_probability), -np.inf]
    assert_close(actual.values["held_out_log_likelihood"], expected)


def test_participant_without_fitted_responses_cannot_make_a_pooled_fit_diverge():
    trials = insert_outlier(draw_recorded_trials([30, 30], PRODUCTION, gap_rate=0), 35)
    candidates = build_candidates(PRODUCTION, {"lapse": 0.1})
    actual = estimate_likelihood(PRODUCTION, trials, candidates, 2, np.repeat([2, 0], 30))
    assert (actual.divergence_counts[0], actual.values["held_out_runaways"][0]) == (0, 1)


def test_fitted_divergence_is_not_counted_again_as_held_out():
    trials = insert_outlier(draw_recorded_trials([30, 30], PRODUCTION, gap_rate=0), 5)
    actual = estimate_likelihood(PRODUCTION, trials, build_candidates(PRODUCTION, {}), 2, 2)
    assert (actual.divergence_counts[0], actual.values["held_out_runaways"][0]) == (1, 0)

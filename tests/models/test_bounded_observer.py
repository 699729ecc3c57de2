"""The bounded observer against a reference and enumeration."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import stats

from catfit.models.core.estimates import Replications
from catfit.models.core.functions import FunctionSimulator
from catfit.models.core.likelihood import LikelihoodEstimator
from catfit.models.observers.bounded import BOUNDED_OBSERVER, ObserverParameters
from catfit.models.observers.criterion import (
    compute_trials_to_criterion,
)
from catfit.models.observers.ideal import run_ideal_observer
from catfit.models.observers.kittur import CONDITIONS, RELATION_INDICES, KitturExperiment
from catfit.models.observers.kittur_task import KITTUR, KitturFunction
from catfit.models.observers.likelihood import ParticleLikelihood
from catfit.models.observers.simulation import simulate_responses
from catfit.models.observers.structure import FeatureStructure
from tests.models.features import ReferenceObserver, draw_trials
from tests.models.support import MIN_P_VALUE, assert_close


def build_parameters(**overrides):
    return ObserverParameters(*BOUNDED_OBSERVER.build_candidate(overrides).tolist())


def compute_reference_probabilities(trials, parameters, latent=None):
    """Return the response probabilities, given each trial's attended inputs and update."""
    probabilities, category_count = [], trials.structure.category_count
    for start, end in pairwise(trials.starts):
        observer = ReferenceObserver(trials.structure, parameters.alpha)
        for t in range(start, end):
            *attended, learned = latent[t] if latent else [True] * (trials.features.shape[1] + 1)
            x = trials.features[t].tolist()
            odds = np.array(
                [observer.compute_likelihood(x, c, attended) for c in range(category_count)], float
            )
            odds /= odds.max()
            odds = (
                odds ** (1 / parameters.temperature) if parameters.temperature else odds > 1 - 1e-11
            )
            probabilities.append(
                (1 - parameters.lapse) * odds / odds.sum() + parameters.lapse / category_count
            )
            observer.decay_counts(parameters.forgetting)
            if trials.feedback[t] and learned:
                observer.count_example(x, int(trials.target[t]), attended)
    return np.array(probabilities)


def estimate_likelihoods(
    trials, parameters, particle_count=1, relation_indices=(), first_held_out_block=3
):
    estimator = LikelihoodEstimator(
        ParticleLikelihood(trials, relation_indices), first_held_out_block
    )
    values = estimator.estimate_statistics(
        np.array([parameters]), Replications(particle_count, seed=0)
    ).values
    return values["log_likelihood"][0], values["held_out_log_likelihood"][0]


def sum_reference_likelihoods(trials, probabilities):
    with np.errstate(divide="ignore"):
        log_probabilities = np.log(probabilities[np.arange(len(probabilities)), trials.response])
    return [
        log_probabilities[trials.valid & mask].sum()
        for mask in (trials.block < 3, trials.block >= 3)
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        {"lapse": 0.1},
        {"temperature": 1},
        {"temperature": 0.4, "forgetting": 0.1, "alpha": 0.3, "lapse": 0.05},
        {"temperature": 2, "forgetting": 0.9, "alpha": 0.01},  # the weights are rescaled
    ],
    ids=str,
)
def test_likelihood_is_exact_without_latent_events(overrides):
    trials, parameters = (
        draw_trials(np.random.default_rng(8), 3, 4, [350, 2, 40]),
        build_parameters(**overrides),
    )
    expected = sum_reference_likelihoods(
        trials, compute_reference_probabilities(trials, parameters)
    )
    for particle_count in (1, 10**9):
        assert_close(estimate_likelihoods(trials, parameters, particle_count), expected, rtol=1e-10)


@pytest.mark.parametrize("held_out", [False, True])
def test_impossible_response_does_not_affect_the_other_group(held_out):
    rng = np.random.default_rng(9)
    trials = simulate_responses(draw_trials(rng, 2, 2, [24] * 3), build_parameters(), rng, ())
    probabilities = compute_reference_probabilities(trials, build_parameters())
    impossible_index = np.flatnonzero(
        (probabilities.min(axis=1) == 0) & ((trials.block >= 3) == held_out)
    )[0]
    trials.response[impossible_index] = probabilities[impossible_index].argmin()
    expected = sum_reference_likelihoods(trials, probabilities)
    assert np.isinf(expected).tolist() == [not held_out, held_out]
    assert_close(estimate_likelihoods(trials, build_parameters()), expected)


def test_particle_likelihood_scores_single_trials():
    trials = draw_trials(np.random.default_rng(8), 3, 4, [30, 12])
    parameters = build_parameters(temperature=0.5, lapse=0.1)
    probabilities = compute_reference_probabilities(trials, parameters)[
        np.arange(42), trials.response
    ]
    groups = np.where(np.arange(42) < 5, -1, np.arange(42))
    actual = ParticleLikelihood(trials, ()).compute_log_likelihood(np.array([parameters]), groups)
    assert_close(actual[0], np.where(trials.valid & (groups >= 0), np.log(probabilities), 0))


def test_bounded_observer_with_defaults_equals_the_ideal_observer():
    rng = np.random.default_rng(10)
    trials = draw_trials(rng, 3, 3, [30] * 300)
    score, simulated = (
        run_ideal_observer(trials).score,
        simulate_responses(trials, build_parameters(), rng, ()),
    )
    correct = simulated.response == trials.target
    assert correct[score == 1].all()
    assert not correct[score == 0].any()
    for weight in (1 / 2, 1 / 3):
        tied = correct[score == weight]
        assert stats.binomtest(tied.sum(), len(tied), weight).pvalue > MIN_P_VALUE
    all_correct = replace(trials, response=trials.target, valid=score > 0)
    assert sum(estimate_likelihoods(all_correct, build_parameters())) == pytest.approx(
        np.log(score[score > 0]).sum()
    )


def test_latent_events_are_marginalised_as_by_enumeration():
    """Two features, of which the second is a relation, over four trials."""
    trials = replace(
        draw_trials(np.random.default_rng(11), 2, 2, [4], gap_rate=0),
        structure=FeatureStructure(2, (2, 2), ((), ())),
        features=np.array([[0, 0], [1, 1], [0, 0], [1, 1]], np.uint16),
        target=np.array([0, 1, 0, 1], np.int16),
    )
    parameters = build_parameters(
        attention=0.8, relation_attention=0.5, missed_updates=0.2, forgetting=0.2, temperature=0.1
    )
    odds, expected = np.array([0.8, 0.4, 0.8]), np.zeros((2, 2))
    for latent in product(product([True, False], repeat=3), repeat=4):
        *_, third, fourth = compute_reference_probabilities(trials, parameters, latent)
        expected += np.where(latent, odds, 1 - odds).prod() * np.outer(third, fourth)

    for responses in np.ndindex(2, 2):
        trials.response[2:] = responses
        actual = np.exp(estimate_likelihoods(trials, parameters, 50_000, relation_indices=(1,))[0])
        assert actual == pytest.approx(expected[responses] / 4, rel=0.03)
    simulated = simulate_responses(
        trials.select_participants([0] * 20_000), parameters, np.random.default_rng(12), (1,)
    )
    counts = np.bincount(2 * simulated.response[2::4] + simulated.response[3::4])
    assert stats.chisquare(counts, 20_000 * expected.ravel()).pvalue > MIN_P_VALUE


def test_simulated_learners_reach_criterion_as_their_responses_do():
    experiment, rng = KitturExperiment(trial_count=80), np.random.default_rng(13)
    simulator = FunctionSimulator(BOUNDED_OBSERVER, KitturFunction(experiment))
    actual = simulator.estimate_statistics(
        np.array([build_parameters(lapse=0.2)]), Replications(1000, seed=0)
    )
    assert set(actual.values) == set(KITTUR.statistics)
    for condition in CONDITIONS:
        trials = simulate_responses(
            experiment.draw_trials(condition, 1000, rng),
            build_parameters(lapse=0.2),
            rng,
            RELATION_INDICES,
        )
        score = (trials.response == trials.target).astype(float)
        trials_to_criterion = compute_trials_to_criterion(
            score, trials.starts, experiment.criterion
        )
        expected = {
            "failure": np.isnan(trials_to_criterion),
            "trials": np.nan_to_num(trials_to_criterion, nan=81),
        }
        for kind, sample in expected.items():
            name = "_".join((kind, *condition))
            assert (
                abs(actual.values[name][0] - sample.mean()) < 5 * actual.standard_errors[name][0]
            ), name

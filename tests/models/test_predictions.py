"""Trial-level predictions against NumPy references, and against the likelihood of a search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from catfit.models.core.estimates import Replications
from catfit.models.core.likelihood import LearnerLikelihood
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.observers.likelihood import ParticleLikelihood
from catfit.models.registry import LEARNERS
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION, UNORDERED_CLASSIFICATION
from tests.models import features, multidimensional
from tests.models.support import assert_close, build_model, draw_recorded_trials
from tests.models.test_bounded_observer import build_parameters, compute_reference_probabilities
from tests.models.test_likelihood import (
    build_candidates,
    compute_reference,
    create_likelihood,
    parametrize_task,
)

LATENT_PARAMETERS = np.array(
    build_parameters(attention=0.7, missed_updates=0.2, temperature=0.5, lapse=0.1)
)


def predict(task, **values):
    trials, candidates = draw_recorded_trials([40, 3, 25], task), build_candidates(task, values)
    return trials, candidates, create_likelihood(task, trials).predict_trials(candidates[0])


def create_particle_likelihood(trials):
    return ParticleLikelihood(trials, ()).with_replications(Replications(64, seed=3))


@parametrize_task
def test_log_probabilities_match_the_reference(task):
    trials, candidates, predictions = predict(task, lapse=0.05)
    expected = np.where(trials.valid, compute_reference(task, trials, candidates)[:, 0], np.nan)
    assert_allclose(predictions.log_probability, expected, rtol=1e-9)


def test_choice_probabilities_include_lapses():
    trials, _, (log_probability, distribution) = predict(CLASSIFICATION, lapse=0.05)
    chosen = distribution[trials.valid, trials.response[trials.valid].astype(int) - 1]
    assert_close(np.log(chosen), log_probability[trials.valid], atol=1e-12)
    assert_close(distribution.sum(axis=1), 1)


def test_mean_and_sd_give_the_probability_of_a_production():
    trials, _, (log_probability, distribution) = predict(PRODUCTION, motor_sd=0.8)
    cumulative = stats.norm.cdf(trials.bins, distribution[:, :1], distribution[:, 1:])
    assert_close(np.diff(cumulative)[trials.valid, 0], np.exp(log_probability[trials.valid]))


def test_there_is_no_prediction_after_a_divergence():
    trials = draw_recorded_trials([30, 30], PRODUCTION, gap_rate=0)
    trials.response[10] = 1e6
    candidate = build_candidates(PRODUCTION, {"lapse": 0.06})[0]
    predictions = create_likelihood(PRODUCTION, trials).predict_trials(candidate)
    has_diverged = np.isnan(predictions.distribution).any(axis=1)
    assert_array_equal(np.flatnonzero(has_diverged), np.arange(11, 30))
    assert_close(predictions.log_probability[has_diverged], np.log(0.06 * 0.1 / 6))


def test_general_learner_matches_the_reference_on_vector_stimuli():
    task, trials = UNORDERED_CLASSIFICATION, multidimensional.draw_trials([30, 12], 3, 2)
    model = task.add_task_parameters(multidimensional.EXEMPLAR_LEARNER, 3, 2)
    values = model.resolve_values({"lapse": 0.1, "bias_2": 0.4, "attention_1": 0.9})
    likelihood = LearnerLikelihood(model, task, RecordedDesign(trials, 0))
    predictions = likelihood.predict_trials(model.build_candidate(values))
    assert_close(predictions.distribution, multidimensional.compute_reference(trials, values)[0])


def test_observer_without_latent_events_matches_the_reference():
    trials = features.draw_trials(np.random.default_rng(8), 3, 4, [30, 12])
    parameters = build_parameters(temperature=0.5, lapse=0.1)
    predictions = ParticleLikelihood(trials, ()).predict_trials(np.array(parameters))
    assert_close(predictions.distribution, compute_reference_probabilities(trials, parameters))


def test_particle_predictions_are_the_terms_of_the_likelihood():
    trials = features.draw_trials(np.random.default_rng(8), 3, 4, [30, 12])
    likelihood = create_particle_likelihood(trials)
    expected = likelihood.compute_log_likelihood(LATENT_PARAMETERS[None], np.arange(42))[0]
    log_probability, distribution = likelihood.predict_trials(LATENT_PARAMETERS)
    assert_array_equal(np.nan_to_num(log_probability), expected)
    assert_close(np.log(distribution[np.arange(42), trials.response]) * trials.valid, expected)


def test_particle_predictions_do_not_depend_on_the_batch():
    trials = features.draw_trials(np.random.default_rng(8), 3, 4, [30, 12, 20])
    expected = create_particle_likelihood(trials).predict_trials(LATENT_PARAMETERS).distribution
    likelihood = create_particle_likelihood(trials.select_participants([1]))
    actual = likelihood.predict_trials(LATENT_PARAMETERS, first_participant=1).distribution
    assert_array_equal(actual, expected[30:42])


@pytest.mark.slow
@parametrize_task
@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_predicts_the_terms_of_its_likelihood(name, task):
    model, trials = build_model(name, task=task)[0], draw_recorded_trials([40, 25], task)
    likelihood = LearnerLikelihood(model, task, RecordedDesign(trials, 2))
    candidate = model.build_candidate({"lapse": 0.05})
    expected = likelihood.compute_log_likelihood(candidate[None], np.arange(65))[0]
    log_probability, distribution = likelihood.predict_trials(candidate)
    assert_close(np.nan_to_num(log_probability), expected, atol=1e-12)
    assert np.isfinite(distribution).all()

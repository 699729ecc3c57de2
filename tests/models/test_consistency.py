"""Simulation on recorded trials and the likelihood describe the same distribution."""

from dataclasses import replace

import numpy as np
import pytest

from catfit.models.core.estimates import Replications
from catfit.models.core.grid import Grid
from catfit.models.core.likelihood import LearnerLikelihood
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.simulator import Simulator
from catfit.models.registry import LEARNERS, TASKS
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION
from tests.models.support import build_choice_grid, build_model, draw_recorded_trials

TRUE_VALUES = {"lapse": 0.05, "motor_sd": 0.1, "response_exponent": 1.5, "error_gain": 2}
# The number of assumed exemplars, and the head start.
STARTING_STATES = {"prior": (0, 0), "assumed practice": (2, 0), "head start": (0, 0.7)}
CASES = [
    pytest.param(name, task, state, marks=() if name == "mlga-distrib" else pytest.mark.slow)
    for name, model in LEARNERS.items()
    for task in TASKS
    for state in STARTING_STATES
    if state != "head start" or "head_start" in model.parameter_names
]
PARTICIPANT_COUNT, MAX_Z_SCORE = 5000, 4


def assert_zero_mean_score(name, task, trials, practice_count, overrides):
    """Check the gradient for each nonzero parameter, on data simulated at the true values."""
    model, _ = build_model(name, task=task)
    truth = model.build_candidate(
        {n: overrides[n] for n in overrides.keys() & model.parameter_names}
    )
    indices = np.flatnonzero(truth[: len(model.parameters)])
    steps = 1e-6 * np.diag(truth)[indices]
    simulator = Simulator(model, task, RecordedDesign(trials, practice_count))
    simulated = simulator.simulate_responses(truth, Replications(PARTICIPANT_COUNT, seed=0))
    likelihood = LearnerLikelihood(model, task, RecordedDesign(simulated, practice_count))
    sums = likelihood.compute_log_likelihood(
        np.vstack([truth + steps, truth - steps]), simulated.participant_indices
    )
    scores = np.subtract(*np.split(sums, 2))
    # A parameter that has no effect has a score of exactly zero.
    z_scores = scores.mean(axis=1) / (scores.std(axis=1) / np.sqrt(PARTICIPANT_COUNT) + 1e-14)
    by_name = {model.parameter_names[i]: z for i, z in zip(indices, z_scores, strict=True)}
    assert (abs(z_scores) < MAX_Z_SCORE).all(), by_name
    assert by_name["lapse"] != 0


def draw_trials(task):
    """Return trials with gaps, missing responses and study trials, and narrow production bins."""
    trials = draw_recorded_trials([24, 17, 30, 21], task, gap_rate=0.15)
    if task is CLASSIFICATION:
        return trials
    return replace(trials, bins=trials.response[:, None] + [-0.005, 0.005])


@pytest.mark.parametrize(("name", "task_name", "state"), CASES)
def test_mean_score_at_the_true_parameters_is_zero(name, task_name, state):
    task, (practice_count, head_start) = TASKS[task_name], STARTING_STATES[state]
    overrides = TRUE_VALUES | {"head_start": head_start}
    assert_zero_mean_score(name, task, draw_trials(task), practice_count, overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    "grid",
    [
        build_choice_grid((0.5, 1.2, 1.7, 2.5, 3.0, 4.4, 5.5)),
        Grid.from_arrays(np.arange(-1, 7.1, 0.5)[None], np.arange(-0.75, 7, 0.5)[None]),
    ],
    ids=["choices", "steps"],
)
def test_mean_score_is_zero_on_a_response_grid(grid):
    trials = replace(draw_trials(PRODUCTION), grid=grid)
    assert_zero_mean_score("relative", PRODUCTION, trials, 2, TRUE_VALUES)


def test_mean_score_is_zero_when_responses_fall_outside_the_range_of_lapses():
    overrides = TRUE_VALUES | {"sigma0": 0.001, "motor_sd": 2}
    assert_zero_mean_score("mlga-distrib", PRODUCTION, draw_trials(PRODUCTION), 0, overrides)


def test_missing_classification_response_is_an_error_in_simulation_too():
    trials = draw_recorded_trials([30] * 4, CLASSIFICATION, gap_rate=0)
    missing = ~trials.shown & (np.arange(120) % 30 < 20)
    trials.response[missing], trials.valid[missing] = np.nan, False
    overrides = TRUE_VALUES | {"head_start": 0.7, "eps_psi": 1e-3, "error_gain": 8}
    assert_zero_mean_score("mlga-distrib", CLASSIFICATION, trials, 0, overrides)

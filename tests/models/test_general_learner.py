"""Vector stimuli, unordered categories, vector parameters and a capacity, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from catfit.errors import InputError
from catfit.models.core.estimates import Replications
from catfit.models.core.learner import CapacityError
from catfit.models.core.likelihood import LearnerLikelihood
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.simulator import Simulator
from catfit.models.responses.tasks import PRODUCTION
from catfit.models.responses.tasks import UNORDERED_CLASSIFICATION as TASK
from catfit.models.statistics.description import TrialDescription
from tests.models.multidimensional import EXEMPLAR_LEARNER, compute_reference, draw_trials
from tests.models.support import assert_close, assert_statistics_close

LENGTHS = [30, 12, 25]
MODEL, TRIALS = TASK.add_task_parameters(EXEMPLAR_LEARNER, 3, 4), draw_trials(LENGTHS, 3, 4)
parametrize_sizes = pytest.mark.parametrize(
    ("category_count", "dimension_count"),
    [
        (3, 4),
        pytest.param(2, 1, marks=pytest.mark.slow),
        pytest.param(7, 16, marks=pytest.mark.slow),
    ],
)


def draw_values(model, seed):
    rng = np.random.default_rng(seed)
    return {p.name: rng.uniform(p.low, min(p.high, 3)) for p in model.parameters}


def compute_accuracies(trials):
    correct, included = trials.response == trials.target, trials.valid & (trials.target > 0)
    by_block = [correct[included & (trials.block == block)].mean() for block in range(3)]
    is_last = trials.block == np.repeat((trials.lengths - 1) // 10, trials.lengths)
    return {
        "accuracy_first_block": by_block[0],
        "accuracy_last_block": correct[included & is_last].mean(),
        "accuracy_by_block": by_block,
    }


def test_vector_parameters_are_flattened():
    assert MODEL.parameter_names == (
        *("specificity", "attention_1", "attention_2", "attention_3", "attention_4"),
        *("bias_1", "bias_2", "bias_3", "response_exponent", "lapse"),
    )


@parametrize_sizes
def test_likelihood_of_each_trial_matches_the_reference(category_count, dimension_count):
    model = TASK.add_task_parameters(EXEMPLAR_LEARNER, category_count, dimension_count)
    trials = draw_trials(LENGTHS, category_count, dimension_count)
    all_values = [draw_values(model, seed) for seed in range(19)]
    actual = LearnerLikelihood(model, TASK, RecordedDesign(trials, 0)).compute_log_likelihood(
        np.array([model.build_candidate(values) for values in all_values]), np.arange(sum(LENGTHS))
    )
    labels = trials.response[trials.valid].astype(int)
    for log_probabilities, values in zip(actual, all_values, strict=True):
        expected = compute_reference(trials, values)[0][trials.valid, labels - 1]
        assert_close(log_probabilities[trials.valid], np.log(expected), rtol=0, atol=1e-12)


@parametrize_sizes
def test_simulated_responses_match_the_reference(category_count, dimension_count):
    model = TASK.add_task_parameters(EXEMPLAR_LEARNER, category_count, dimension_count)
    trials, values = draw_trials(LENGTHS, category_count, dimension_count), draw_values(model, 0)
    simulator = Simulator(model, TASK, RecordedDesign(trials, 0))
    (arrays,) = simulator.iter_trial_arrays(model.build_candidate(values), Replications(37, seed=1))
    source_trials = trials.select_participants(arrays["participant"])
    is_present = np.arange(max(LENGTHS)) < source_trials.lengths[:, None]
    _, expected, item_counts = compute_reference(
        source_trials, values, arrays["uniform"][is_present]
    )
    assert len(set(item_counts)) > 5
    assert_array_equal(arrays["response"][is_present], expected)
    assert not arrays["diverged"].any()


@pytest.mark.parametrize("with_standard_errors", [True, False])
def test_simulated_accuracies_are_those_of_the_responses(with_standard_errors):
    simulator, replications = (
        Simulator(MODEL, TASK, RecordedDesign(TRIALS, 0)),
        Replications(150, 2),
    )
    candidate = MODEL.build_candidate({})
    actual = simulator.estimate_statistics(candidate[None], replications, with_standard_errors)
    expected = compute_accuracies(simulator.simulate_responses(candidate, replications))
    assert_statistics_close(actual.values, expected)


def test_description_has_the_accuracies_and_custom_statistics():
    custom = {"count": lambda trials: np.isfinite(trials.correct).sum(axis=1)}
    actual = TrialDescription(TRIALS, TASK, custom, np.random.default_rng(0))
    expected = compute_accuracies(TRIALS) | {"count": (TRIALS.valid & TRIALS.feedback).sum() / 3}
    assert_statistics_close(actual.values, expected)


def test_trial_table_has_a_column_for_each_dimension():
    trials = TRIALS.select_participants([0])
    simulator = Simulator(MODEL, TASK, RecordedDesign(trials, 0))
    (table,) = simulator.iter_trial_tables(MODEL.build_candidate({}), Replications(1, seed=0))
    stimuli = np.column_stack([table[f"stimulus_{d}"] for d in range(1, 5)])
    assert_close(stimuli, trials.stimulus[table["trial"] - 1], rtol=0)


def create_error_design(error_count):
    """Return trials on which the learner stores exactly one exemplar each."""
    trials = draw_trials([error_count], 3, 4)
    all_true = np.ones(error_count, bool)
    columns = {"feedback": all_true, "practice": all_true, "valid": all_true, "shown": ~all_true}
    ones = np.ones(error_count, np.uint8)
    return RecordedDesign(replace(trials, target=ones, response=ones + 1.0, **columns), 0)


def run_simulation(design):
    simulator = Simulator(MODEL, TASK, design)
    estimates = simulator.estimate_statistics(MODEL.build_candidate({})[None], Replications(4, 0))
    return estimates.values["accuracy_by_block"]


def run_likelihood(design):
    likelihood = LearnerLikelihood(MODEL, TASK, design)
    return likelihood.compute_log_likelihood(MODEL.build_candidate({})[None], design.trials.block)


@pytest.mark.parametrize("run_kernel", [run_simulation, run_likelihood])
def test_capacity_can_be_filled(run_kernel):
    assert np.isfinite(run_kernel(create_error_design(32))).all()


@pytest.mark.parametrize("run_kernel", [run_simulation, run_likelihood])
def test_overflow_of_the_capacity_is_an_error(run_kernel):
    with pytest.raises(CapacityError, match=r"at least 33 exemplars .* capacity is 32"):
        run_kernel(create_error_design(33))


def test_more_than_sixteen_dimensions_are_rejected():
    with pytest.raises(InputError, match="1 to 16 dimensions, not 17"):
        TASK.add_task_parameters(EXEMPLAR_LEARNER, 2, 17)


def test_production_needs_a_prototype():
    with pytest.raises(InputError, match="needs predict_prototype"):
        PRODUCTION.add_task_parameters(EXEMPLAR_LEARNER, 2)


def test_unordered_categories_have_no_assumed_practice():
    with pytest.raises(InputError, match="assumed_practice must be 0"):
        Simulator(MODEL, TASK, RecordedDesign(TRIALS, 2))

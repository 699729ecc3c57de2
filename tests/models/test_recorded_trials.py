"""Recorded trials: their statistics, and simulation on their orders, against the reference."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from catfit.errors import InputError
from catfit.models.core.chunks import CHUNK_SIZE, iter_chunks
from catfit.models.core.estimates import Replications
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.simulator import Simulator
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION
from catfit.models.statistics.description import TrialDescription
from tests.models import reference
from tests.models.support import (
    assert_close,
    assert_statistics_close,
    build_model,
    draw_recorded_trials,
)

parametrize_task = pytest.mark.parametrize(
    "task", [PRODUCTION, CLASSIFICATION], ids=lambda task: task.name
)
RAGGED_LENGTHS = np.random.default_rng(0).integers(3, 150, 37).tolist()
CUSTOM_STATISTICS = {
    "magnitude": lambda t: np.nansum(abs(t.deviation), axis=1) / (t.correct >= 0).sum(axis=1),
    "accuracy_1": lambda t: ((t.target == 1) & (t.correct == 1)).sum(1) / (t.target == 1).sum(1),
}


def describe_trials(trials, task=PRODUCTION, custom_statistics=None):
    return TrialDescription(trials, task, custom_statistics or {}, np.random.default_rng(1))


def centre_by_target(trials):
    return [
        t._replace(
            deviation=t.deviation - np.mean([u.deviation for u in trials if u.target == t.target])
        )
        for t in trials
    ]


def compute_reference(recorded, task, prototype=None):
    by_participant, stimuli, prototypes = [], {}, {}
    for participant, (start, stop) in enumerate(pairwise(recorded.starts)):
        by_participant.append([])
        for row in start + np.flatnonzero(recorded.valid[start:stop]):
            key, c, x = (
                (participant, row - start),
                int(recorded.target[row]),
                recorded.response[row],
            )
            segment = recorded.block[row], recorded.late[row]
            deviation = x - c - (0.5 if task is PRODUCTION else 0)
            by_participant[-1].append(reference.Trial(*key, *segment, c, deviation, c <= x < c + 1))
            stimuli[key] = recorded.stimulus[row]
            prototypes[key] = np.nan if prototype is None else prototype[row]

    def compute_statistics(trials):
        arguments = trials, recorded.block, recorded.category_count
        if task is PRODUCTION:
            return reference.compute_production_statistics(*arguments)
        return reference.compute_classification_statistics(*arguments, stimuli, prototypes)

    trials = [t for sequence in by_participant for t in sequence]
    centred = compute_statistics(
        [t for sequence in by_participant for t in centre_by_target(sequence)]
    )
    centred_names = [name for name, s in task.statistics.items() if "centred" in s.controls]
    magnitudes = [[abs(t.deviation) for t in sequence] for sequence in by_participant]
    scores = [[t.correct for t in sequence if t.target == 1] for sequence in by_participant]
    pairs = reference.list_pairs(trials)
    return compute_statistics(trials) | {
        **{f"{name}_centred": centred[name] for name in centred_names},
        "accuracy_by_block": reference.compute_accuracy_curve(trials, recorded.block),
        "push_table": reference.compute_push_table(pairs, recorded.category_count),
        "magnitude": reference.compute_mean(np.mean(x) for x in magnitudes if x),
        "accuracy_1": reference.compute_mean(np.mean(x) for x in scores if x),
    }


@parametrize_task
@pytest.mark.parametrize(
    ("lengths", "category_count", "max_undefined"),
    [
        (RAGGED_LENGTHS, 4, 1),
        ([90], 2, 6),
        ([2, 40, 2, 31], 3, 10),
        pytest.param([300, 200], 100, 14, marks=pytest.mark.slow),
        pytest.param([9, 12, 7] * 400, 2, 2, marks=pytest.mark.slow),
    ],
    ids=["ragged", "one participant", "only practice", "100 categories", "1200 participants"],
)
def test_description_matches_the_reference(lengths, category_count, max_undefined, task):
    trials = draw_recorded_trials(lengths, task, category_count=category_count)
    if category_count == 100:
        trials = replace(trials, target=np.where(trials.late, 100, trials.target))
    actual = describe_trials(trials, task, CUSTOM_STATISTICS)
    assert_statistics_close(
        actual.values, compute_reference(trials, task), max_undefined, atol=1e-9
    )
    assert all(actual.standard_errors[n].shape == x.shape for n, x in actual.values.items())


def test_one_participant_has_no_standard_errors():
    errors = describe_trials(draw_recorded_trials([90], PRODUCTION)).standard_errors
    assert all(np.isnan(error).all() for error in errors.values())


def test_every_statistic_is_undefined_without_valid_trials():
    actual = describe_trials(
        draw_recorded_trials([2, 2], PRODUCTION), PRODUCTION, CUSTOM_STATISTICS
    )
    assert all(np.isnan(value).all() for value in actual.values.values())


@pytest.mark.parametrize("participant_count", [8, 300, 2048, 2500])
def test_bootstrap_error_of_an_accuracy_is_that_of_a_mean(participant_count):
    """The table is sorted, with the accurate participants first."""
    trials = draw_recorded_trials([10] * participant_count, PRODUCTION, gap_rate=0)
    true_accuracy = np.where(np.arange(participant_count) < participant_count / 2, 0.9, 0.1)
    correct = np.random.default_rng(2).random((participant_count, 10)) < true_accuracy[:, None]
    trials = replace(trials, response=trials.target + np.where(correct.ravel(), 0.5, 1.5))
    accuracies, actual = correct[:, 2:].mean(axis=1), describe_trials(trials)
    assert actual.values["accuracy_first_block"][0] == pytest.approx(accuracies.mean())
    expected = accuracies.std(ddof=1) / np.sqrt(participant_count)
    assert actual.standard_errors["accuracy_first_block"][0] == pytest.approx(expected, rel=0.08)


def test_custom_statistic_must_return_a_number_for_each_participant():
    trials = draw_recorded_trials([20, 30], PRODUCTION)
    with pytest.raises(InputError, match="pooled must return one number for each of 2"):
        describe_trials(trials, PRODUCTION, {"pooled": lambda t: np.nanmean(t.correct)})


def test_selected_participants_keep_the_requested_order():
    trials = draw_recorded_trials([5, 3, 4], PRODUCTION)
    selected, rows = trials.select_participants([2, 0, 2]), np.r_[8:12, 0:5, 8:12]
    assert_array_equal(selected.starts, [0, 4, 9, 13])
    for name in ("target", "response", "bins", "late", "feedback"):
        assert_array_equal(getattr(selected, name), getattr(trials, name)[rows])


@pytest.mark.parametrize(
    ("category_count", "practice_count", "expected"),
    [
        (2, 2, [0.25, 3.25, 1.25, 2.25, 0.75, 3.75, 1.75, 2.75]),
        (3, 1, [0.5, 4.5, 1.5, 3.5, 2.5]),
        (2, 0, []),
    ],
)
def test_assumed_exemplars_are_equally_spaced_and_move_inward(
    category_count, practice_count, expected
):
    trials = draw_recorded_trials([5], PRODUCTION, category_count=category_count)
    target, stimulus = trials.build_assumed_practice(practice_count)
    assert stimulus[:, 0].tolist() == expected
    assert_array_equal(target, np.floor(expected))


class RecordedSimulation:
    """A simulated trial table, and the recorded trials that its rows correspond to."""

    def __init__(self, task, practice_count, replication_count):
        trials, model = (
            draw_recorded_trials(RAGGED_LENGTHS, task),
            build_model("mlga-distrib", task=task)[0],
        )
        design = RecordedDesign(trials, practice_count)
        self.task, self.simulator = task, Simulator(model, task, design, CUSTOM_STATISTICS)
        self.arguments = model.build_candidate({}), Replications(replication_count, seed=3)
        chunks = self.simulator.iter_trial_arrays(*self.arguments)
        self.participants = np.concatenate([arrays["participant"] for arrays in chunks])
        self.source_trials = trials.select_participants(self.participants)

        tables = list(self.simulator.iter_trial_tables(*self.arguments))
        table = {name: np.concatenate([np.asarray(t[name]) for t in tables]) for name in tables[0]}
        trial_indices = table["trial"] - 6 * practice_count - 1
        self.table = {name: column[trial_indices >= 0] for name, column in table.items()}
        self.rows = (self.source_trials.starts[table["participant"] - 1] + trial_indices)[
            trial_indices >= 0
        ]


@pytest.fixture(
    scope="module",
    params=[
        (task, *counts)
        for task in (PRODUCTION, CLASSIFICATION)
        for counts in ((0, 37), (2, CHUNK_SIZE + 19))
    ],
    ids=lambda case: f"{case[0].name}-{case[1]}-{case[2]}",
)
def simulation(request):
    return RecordedSimulation(*request.param)


def test_replications_are_distributed_uniformly_over_the_participants(simulation):
    counts = np.bincount(simulation.participants, minlength=37)
    assert np.ptp(counts) <= (counts.sum() % 37 > 0)


def test_simulated_table_follows_the_recorded_trials(simulation):
    source_trials, rows = simulation.source_trials, simulation.rows
    has_exemplar = ~np.isnan(source_trials.stimulus) | source_trials.valid
    assert_array_equal(
        rows, np.flatnonzero(source_trials.valid | (source_trials.feedback & has_exemplar))
    )
    assert_array_equal(simulation.table["target"], source_trials.target[rows])
    blocks = np.where(source_trials.practice, 0, source_trials.block + 1)
    assert_array_equal(simulation.table["block"], blocks[rows])


def test_simulated_statistics_match_the_reference(simulation):
    response, prototype = np.full((2, len(simulation.source_trials.target)), np.nan)
    response[simulation.rows] = simulation.table["response"]
    prototype[simulation.rows] = simulation.table["prototype_mean"]
    trials = replace(simulation.source_trials, response=response)
    expected = compute_reference(trials, simulation.task, prototype)
    candidate, replications = simulation.arguments
    for with_errors in (True, False):
        actual = simulation.simulator.estimate_statistics(
            candidate[None], replications, with_errors
        )
        assert_statistics_close(actual.values, expected, atol=1e-4)


def test_every_replication_starts_with_the_assumed_exemplars():
    trials, (model, _) = draw_recorded_trials([9, 5], PRODUCTION), build_model("kfu-local")
    simulator = Simulator(model, PRODUCTION, RecordedDesign(trials, 1))
    (arrays,) = simulator.iter_trial_arrays(model.build_candidate({}), Replications(5, seed=0))
    assert_close(arrays["exemplar"][:, :6], [[0.5, 5.5, 1.5, 4.5, 2.5, 3.5]] * 5)


def test_participants_may_have_different_parameters():
    """Without noise or learning, every response is the initial prototype."""
    trials, (model, _) = draw_recorded_trials([30] * 20, PRODUCTION), build_model("kfu-local")
    is_noisy = np.arange(20) % 3 == 0
    candidate = np.array(
        [model.build_candidate({"sigma0": 0, "motor_sd": int(x)}) for x in is_noisy]
    )
    simulator = Simulator(model, PRODUCTION, RecordedDesign(trials, 1))
    (arrays,) = simulator.iter_trial_arrays(candidate, Replications(50, seed=4))
    varies = ((arrays["response"] != 3) & arrays["valid"]).any(axis=1)
    assert_array_equal(varies, is_noisy[arrays["participant"]])


@pytest.mark.parametrize("participant_count", [4, 6, 81])
def test_every_jackknife_group_includes_every_participant(participant_count):
    """Otherwise differences between participants would count as Monte Carlo error."""
    design = RecordedDesign(draw_recorded_trials([5] * participant_count, PRODUCTION), 0)
    chunks = iter_chunks(
        design, PRODUCTION.response, Replications(participant_count * CHUNK_SIZE, 0)
    )
    by_group = np.sort([chunk.participants.ravel() for chunk in chunks], axis=0).T
    assert_array_equal(by_group, np.tile(np.arange(participant_count), (CHUNK_SIZE, 1)))

"""The simulator's outputs agree with the reference statistics and with each other."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from catfit.models.core.block_design import BlockDesign
from catfit.models.core.chunks import CHUNK_SIZE, iter_chunks
from catfit.models.core.estimates import Replications
from catfit.models.core.simulator import Simulator
from catfit.models.responses.tasks import PRODUCTION
from tests.models import reference
from tests.models.support import (
    assert_close,
    assert_statistics_close,
    build_model,
    create_reference_learner,
    list_blocks,
    run_reference,
)

STATISTICS = PRODUCTION.all_statistics
CENTRED = [name for name, s in PRODUCTION.statistics.items() if "centred" in s.controls]
MODEL = build_model("mlga-distrib")[0]
DEFAULT = MODEL.build_candidate({})
UNSTABLE = MODEL.build_candidate({"eps_practice": 0.06})  # diverges in some replications
DESIGN = BlockDesign(((9, 2, 5, 7), (0, 11, 4, 3), (8, 8, 8, 8)), practice_count=2)
BLOCKS = list_blocks(DESIGN)


def create_simulator():
    return Simulator(MODEL, PRODUCTION, DESIGN)


def simulate_table(candidate, replications):
    """Return each column of the trial table as shape (replications, trials)."""
    tables = list(create_simulator().iter_trial_tables(candidate, replications))
    return {
        name: np.ma.concatenate([table[name] for table in tables]).reshape(replications.count, -1)
        for name in tables[0]
    }


def simulate_main_trials(candidate, replications):
    columns = simulate_table(candidate, replications)
    return [columns[name].data[:, 12:] for name in ("target", "response")]


def compute_reference(targets, responses):
    original, centred = (
        reference.compute_production_statistics(
            reference.list_trials(targets, responses, BLOCKS, centred=is_centred), BLOCKS, 4
        )
        for is_centred in (False, True)
    )
    return original | {f"{name}_centred": centred[name] for name in CENTRED}


@pytest.mark.parametrize("with_standard_errors", [True, False])
@pytest.mark.parametrize("count", [1, 37, CHUNK_SIZE + 3])
def test_estimates_are_the_statistics_of_the_trial_table(count, with_standard_errors):
    replications = Replications(count, seed=1)
    actual = create_simulator().estimate_statistics(
        DEFAULT[None], replications, with_standard_errors
    )
    assert set(actual.values) == {*STATISTICS, *PRODUCTION.curves}
    expected = compute_reference(*simulate_main_trials(DEFAULT, replications))
    assert_statistics_close(actual.values, expected, max_undefined=2 * (count == 1), atol=1e-5)


def test_each_replication_has_the_statistics_of_its_trials():
    replications = Replications(CHUNK_SIZE + 3, seed=2)
    actual = create_simulator().estimate_by_replication(DEFAULT, replications)
    targets, responses = simulate_main_trials(DEFAULT, replications)
    assert {name: len(x) for name, x in actual.items()} == dict.fromkeys(STATISTICS, CHUNK_SIZE + 3)
    for index in range(0, CHUNK_SIZE + 3, 5):
        expected = compute_reference(targets[[index]], responses[[index]])
        values = {name: value[index] for name, value in actual.items()}
        assert_statistics_close(values, expected, max_undefined=6, atol=1e-4)


def test_standard_error_of_an_accuracy_is_that_of_a_mean():
    simulator, replications = create_simulator(), Replications(37, seed=3)
    accuracies = simulator.estimate_by_replication(DEFAULT, replications)["accuracy_last_block"]
    values, errors, _ = simulator.estimate_statistics(DEFAULT[None], replications)
    assert values["accuracy_last_block"][0] == pytest.approx(accuracies.mean())
    assert errors["accuracy_last_block"][0] == pytest.approx(accuracies.std(ddof=1) / 37**0.5)


def test_one_replication_has_no_standard_errors():
    _, errors, _ = create_simulator().estimate_statistics(DEFAULT[None], Replications(1, seed=3))
    assert all(np.isnan(errors[name]).all() for name in STATISTICS)


def test_trial_table_is_labelled_by_the_design():
    columns = simulate_table(DEFAULT, Replications(CHUNK_SIZE + 3, seed=4))
    participant, trial = np.indices((CHUNK_SIZE + 3, 85))
    assert_array_equal(columns["participant"], participant + 1)
    assert_array_equal(columns["trial"], trial + 1)
    assert_array_equal(columns["phase"].data, np.where(trial < 12, "practice", "main"))
    assert np.all(columns["block"] == np.repeat([0, 1, 2, 3], [12, 23, 18, 32]))


def test_trial_table_has_a_stimulus_in_practice_and_a_response_afterwards():
    columns = simulate_table(DEFAULT, Replications(5, seed=4))
    is_practice = columns["trial"] <= 12
    assert_array_equal(columns["response"].mask, is_practice)
    assert_array_equal(columns["stimulus"].mask, ~is_practice)
    assert_array_equal(np.floor(columns["stimulus"][:, :12]), columns["target"][:, :12])


@pytest.mark.parametrize("count", [5, CHUNK_SIZE + 1])
def test_longer_simulation_starts_with_the_replications_of_a_shorter_one(count):
    shorter, longer = Replications(count, seed=5), Replications(2 * CHUNK_SIZE + 9, seed=5)
    responses = [simulate_main_trials(DEFAULT, r)[1][:count] for r in (shorter, longer)]
    assert_close(*responses, rtol=0)
    actual = create_simulator().estimate_by_replication(DEFAULT, shorter)
    assert np.isfinite(actual["sd_first_half"]).all()
    for name, value in create_simulator().estimate_by_replication(DEFAULT, longer).items():
        assert_array_equal(actual[name], value[:count])


def test_seeds_and_streams_share_no_replications():
    keys = [(0, ()), (1, ()), (0, (0,)), (0, (1,)), (0, (0, 0)), (1, (0,))]
    responses = np.vstack(
        [simulate_main_trials(DEFAULT, Replications(2 * CHUNK_SIZE, *key))[1] for key in keys]
    )
    assert np.isfinite(responses).all()
    assert len(np.unique(responses, axis=0)) == len(responses)


def test_candidate_is_unaffected_by_others_in_its_batch():
    """These candidates need several batches, and the first leaves NaN in the workspace."""
    extreme = {p.name: 1e9 for p in MODEL.parameters if p.searched} | {"v_c": 1e-15}
    candidates = np.array([MODEL.build_candidate(extreme), DEFAULT, UNSTABLE])
    replications = Replications(37, seed=6)
    batched = create_simulator().estimate_statistics(np.tile(candidates, (100, 1)), replications)
    for index, candidate in enumerate(candidates):
        unbatched = create_simulator().estimate_statistics(candidate[None], replications)
        assert np.all(batched.divergence_counts[index::3] == unbatched.divergence_counts)
        for actual, expected in zip(batched[:2], unbatched[:2], strict=True):
            for name in STATISTICS:
                assert_close(actual[name][index::3], expected[name][0], 1e-9, equal_nan=index == 0)


def test_divergence_count_matches_the_reference():
    model, options = build_model("mlga-distrib psd", "float64")
    replications, expected = Replications(CHUNK_SIZE + 37, seed=7), 0
    for chunk in iter_chunks(DESIGN, PRODUCTION.response, replications):
        candidates = np.tile(UNSTABLE, (chunk.replication_count, 1))
        learner = create_reference_learner(model, options, 4, candidates)
        expected += run_reference(learner, DESIGN, chunk.schedule)[1].find_divergences().sum()
    assert 0 < expected < replications.count
    actual = Simulator(model, PRODUCTION, DESIGN).estimate_statistics(UNSTABLE[None], replications)
    assert actual.divergence_counts[0] == expected


def test_diverged_replications_stay_in_the_statistics():
    replications = Replications(CHUNK_SIZE + 37, seed=7)
    actual = create_simulator().estimate_statistics(UNSTABLE[None], replications)
    targets, responses = simulate_main_trials(UNSTABLE, replications)
    assert actual.divergence_counts[0] >= np.any(np.abs(responses - 3) > 40, axis=1).sum() > 0
    expected = compute_reference(targets, responses)
    assert_statistics_close(actual.values, expected, rtol=1e-4, atol=1e-5)

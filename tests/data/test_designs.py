"""Ordinary designs that differ from the paper's: each is read correctly, or rejected."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.api import Logit, add_constant

import catfit
from catfit.config.data import Data, Observer
from catfit.config.reading import read_study
from catfit.data.features import load_features
from catfit.errors import InputError
from catfit.fitting.methods.likelihood.scores import fit_baseline
from catfit.fitting.resolution import resolve_study
from catfit.models.core.estimates import Replications
from tests.data.support import load_trials

AXIS = {"categories": ["A", "B"], "borders": [0, 50, 100]}
THREE_CATEGORY_AXIS = {"categories": ["A", "B", "C"], "borders": [0, 50, 100, 150]}
LABELS_BY_SET = {0: ["A", "B"], 1: ["B", "A"]}
SWAP = {"A": "B", "B": "A"}


def build_experiment(participant_count=8, trial_count=200, sd=12, b_proportion=0.5, bias=0.0):
    """Simulate two overlapping categories, and participants who follow a fixed logistic rule."""
    rng = np.random.default_rng(0)
    participant, trial = np.divmod(np.arange(participant_count * trial_count), trial_count)
    is_b = rng.random(len(participant)) < b_proportion
    stimulus = rng.normal(np.where(is_b, 62, 38), sd)
    responds_b = rng.random(len(participant)) < expit((stimulus - 50) / 5 + bias)
    target, response = np.where([is_b, responds_b], "B", "A")
    columns = {
        "participant": participant,
        "trial": trial,
        "block": trial // 20,
        "set": participant % 2,
    }
    return pd.DataFrame({**columns, "target": target, "stimulus": stimulus, "response": response})


def swap_labels(table, *columns, mask=None):
    mask = table.set == 1 if mask is None else mask
    return table.assign(
        **{name: table[name].where(~mask, table[name].map(SWAP)) for name in columns}
    )


def assert_same_trials(actual, expected):
    assert actual.settings.sha256 == expected.settings.sha256


def test_undeclared_counterbalanced_keys_are_rejected():
    with pytest.raises(
        InputError, match=r"negatively with the targets for 4 of 8 participants \('1', '3'"
    ):
        load_trials(swap_labels(build_experiment(), "response"), **AXIS)


def test_responses_by_set_undo_counterbalanced_keys():
    dataset = load_trials(
        swap_labels(build_experiment(), "response"), **AXIS, responses=LABELS_BY_SET
    )
    assert_same_trials(dataset, load_trials(build_experiment(), **AXIS))


def test_set_without_responses_is_rejected():
    with pytest.raises(InputError, match=r"unknown label '1'.*data.responses is given for 0"):
        load_trials(swap_labels(build_experiment(), "response"), **AXIS, responses={0: ["A", "B"]})


def load_as_features(table, **data):
    observer = Observer.parse({"features": ["large"]})
    return load_features(
        Data.parse(data), observer, table.assign(large=table.stimulus > 50)
    ).dataset


def test_undeclared_counterbalanced_keys_are_rejected_for_features():
    with pytest.raises(InputError, match="counterbalanced"):
        load_as_features(swap_labels(build_experiment(), "response"))


def test_responses_by_set_undo_counterbalanced_keys_for_features():
    table = swap_labels(build_experiment(), "response")
    dataset = load_as_features(table, categories=["A", "B"], responses=LABELS_BY_SET)
    assert_same_trials(dataset, load_as_features(build_experiment()))


def test_single_participant_with_swapped_keys_is_named():
    table = build_experiment()
    dataset = load_trials(swap_labels(table, "response", mask=table.participant == 5), **AXIS)
    assert "1 of 8 participants ('5'), as if keys were swapped" in dataset.report.notes[-1]


def test_undeclared_reversed_labels_are_rejected():
    with pytest.raises(InputError, match="stimuli decrease as the categories increase for 4 of 8"):
        load_trials(swap_labels(build_experiment(), "target", "response"), **AXIS)


def test_categories_by_set_undo_reversed_labels():
    table = swap_labels(build_experiment(), "target", "response")
    assert_same_trials(
        load_trials(table, **AXIS | {"categories": LABELS_BY_SET}),
        load_trials(build_experiment(), **AXIS),
    )


def test_categories_by_set_require_responses_by_set():
    with pytest.raises(InputError, match="give responses by set too"):
        load_trials(build_experiment(), categories=LABELS_BY_SET, responses=["A", "B"])


def test_random_responses_are_not_reported_as_swapped():
    table = build_experiment(2000, 40)
    guesses = np.random.default_rng(1).choice(["A", "B"], len(table))
    assert not any(
        "swapped" in note
        for note in load_trials(table.assign(response=guesses), **AXIS).report.notes
    )


def build_morphs(task):
    """Build trials whose labels are 0 and 1, and whose values lie between 0 and 1."""
    target = np.resize([0, 1], 100)
    morph = 0.25 + target / 2 + np.linspace(-0.2, 0.2, 100)
    columns = (
        {"response": morph} if task == "production" else {"stimulus": morph, "response": target}
    )
    return pd.DataFrame({"participant": 1, "trial": range(100), "target": target, **columns})


@pytest.mark.parametrize("task", ["production", "classification"])
def test_values_outside_the_default_borders_are_rejected(task):
    with pytest.raises(InputError, match=r"without borders, the label c .* give borders"):
        load_trials(build_morphs(task))


@pytest.mark.parametrize("task", ["production", "classification"])
def test_stated_borders_replace_the_default_borders(task):
    assert not load_trials(build_morphs(task), borders=[0, 0.5, 1], block_size=10).report.notes


def build_third_category():
    """Give only the participants of set 1 a third category."""
    table = build_experiment()
    is_third_category = (table.set == 1) & (table.stimulus > 60)
    table.loc[is_third_category, ["target", "response", "stimulus"]] = "C", "C", 120
    return table


def test_groups_with_different_categories_are_rejected():
    with pytest.raises(InputError, match="'C' is never shown to, or named by, 4 of 8"):
        load_trials(build_third_category(), **THREE_CATEGORY_AXIS)


@pytest.mark.parametrize(
    "query", ["set == 1 or trial < 30", "set == 0"], ids=["few trials", "one group"]
)
def test_category_may_be_absent_by_chance_or_for_all_participants(query):
    assert (
        load_trials(
            build_third_category().query(query), **THREE_CATEGORY_AXIS
        ).trials.category_count
        == 3
    )


def test_corrections_that_share_a_trial_number_are_rejected():
    with pytest.raises(InputError, match="repeated until correct"):
        load_trials(insert_corrections(build_experiment()), **AXIS)


def test_corrections_are_learned_from_and_not_scored():
    first_attempts = build_experiment()
    table = insert_corrections(first_attempts)
    dataset = load_trials(table, **AXIS, columns={"trial": ""})
    assert dataset.trials.valid.tolist() == (table.attempt == 1).tolist()
    assert dataset.trials.feedback.all()
    assert dataset.report.marked == {"repeated after an error": len(table) - len(first_attempts)}


def insert_corrections(first_attempts, mask=True):
    corrections = first_attempts[(first_attempts.response != first_attempts.target) & mask].assign(
        response=lambda frame: frame.target
    )
    return pd.concat([first_attempts.assign(attempt=1), corrections.assign(attempt=2)]).sort_index(
        kind="stable"
    )


@pytest.mark.parametrize("design", ["one group", "a test at the end", "timeouts", "two stimuli"])
def test_repeats_are_found_in_a_part_of_the_table(design):
    first_attempts = build_experiment().assign(test=lambda frame: frame.trial >= 140)
    data, mask = AXIS | {"columns": {"trial": ""}}, True
    if design == "one group":
        mask = first_attempts.set == 1
    elif design == "a test at the end":
        mask, data["no_feedback"] = ~first_attempts.test, {"test": "true"}
    elif design == "timeouts":
        first_attempts.loc[::17, "response"] = None
    else:
        first_attempts, data["stimuli"] = first_attempts.drop(columns="stimulus"), "centres"
    table = insert_corrections(first_attempts, mask)
    expected = ((table.attempt == 1) & table.response.notna()).tolist()
    assert load_trials(table, **data).trials.valid.tolist() == expected
    assert load_trials(table, **data, correction_trials=True).trials.valid.tolist() == expected
    assert (
        load_trials(table, **data, correction_trials=False).report.scored == table.response.count()
    )


@pytest.mark.parametrize("run_lengths", [[25] * 4 + [1] * 200, [2] * 150])
def test_errors_early_in_runs_of_one_category_are_not_corrections(run_lengths):
    target = np.repeat(np.arange(len(run_lengths)) % 4 + 1, run_lengths)
    position = np.concatenate([np.arange(length) for length in run_lengths])
    is_error = (position < np.repeat(run_lengths, run_lengths) // 2) & (
        np.random.default_rng(0).random((8, 300)) < 0.6
    )
    participant, trial = np.divmod(np.arange(2400), 300)
    columns = {
        "target": target[trial],
        "response": np.where(is_error, target % 4 + 1, target).ravel(),
    }
    assert load_trials(
        pd.DataFrame({"participant": participant, "trial": trial, **columns}), stimuli="centres"
    ).trials.valid.all()


def test_labels_may_be_reversed_during_the_experiment():
    table = build_experiment()
    table = swap_labels(table, "target", "response", mask=table.block >= 2)
    assert (load_trials(table, **AXIS).trials.target == 1 + (table.target == "B")).all()


def test_numbered_categories_by_set_imply_no_borders():
    table = build_experiment().assign(target=lambda frame: frame.trial % 2 + 1 + frame.set)
    with pytest.raises(InputError, match="borders is missing"):
        load_trials(
            table.assign(response=table.target + 0.5),
            "production",
            categories={0: [1, 2], 1: [2, 3]},
        )


def test_blocked_training_has_no_correction_trials():
    table = build_experiment().drop(columns="stimulus").sort_values(["participant", "target"])
    assert load_trials(
        table, **AXIS, stimuli="centres", columns={"trial": "", "block": ""}
    ).trials.valid.all()


def build_transfer_design(label):
    """Return a table, the same table with `label` as its test targets, and their settings."""
    table = build_experiment().assign(test=lambda frame: (frame.trial >= 160) | (frame.trial < 10))
    data = AXIS | {"no_feedback": {"test": "true"}, "invalid": [label] if label else []}
    return table, table.assign(target=table.target.where(~table.test, label)), data


@pytest.mark.parametrize(("label", "setting"), [(None, "no_feedback"), ("transfer", "invalid")])
def test_undeclared_transfer_items_are_rejected(label, setting):
    _, transfer_table, data = build_transfer_design(label)
    del data[setting]
    with pytest.raises(InputError, match="transfer items"):
        load_trials(transfer_table, **data)


@pytest.mark.parametrize("label", [None, "transfer"])
def test_statistics_exclude_transfer_items(label):
    table, transfer_table, data = build_transfer_design(label)
    actual = catfit.describe({"data": data}, data=transfer_table)
    expected = catfit.describe({"data": AXIS}, data=table[~table.test])
    unshuffled_names = [name for name in actual.statistics if not name.endswith("_shuffled")]
    assert [actual.statistics[name] for name in unshuffled_names] == pytest.approx(
        [expected.statistics[name] for name in unshuffled_names]
    )
    assert actual.data.marked["without a category"] == table.test.sum()


@pytest.mark.parametrize("label", [None, "transfer"])
def test_likelihood_includes_transfer_items(label):
    table, transfer_table, data = build_transfer_design(label)
    settings = {"model": "kfu-local", "likelihood": {"pooled": True, "held_out_blocks": 0}}

    def compute_loss(trials):
        problem = resolve_study(read_study(settings | {"data": data}), trials).build_problem()
        centre = (problem.space.low + problem.space.high)[None] / 2
        return problem.objective.evaluate(centre, Replications(1, 0)).loss

    assert compute_loss(transfer_table) == compute_loss(table)


def build_sessions(labels):
    table = build_experiment()
    table = table.assign(day=np.array(labels)[table.trial // 100], trial=table.trial % 100)
    return table.sample(frac=1, random_state=0)


UNORDERED_SESSIONS = [["pre", "post"], ["2024-09-30 9:30 AM", "2024-09-30 2:30 PM"]]


@pytest.mark.parametrize(
    ("labels", "sessions"),
    [
        *zip(UNORDERED_SESSIONS, UNORDERED_SESSIONS, strict=True),
        (["2024-09-30_10h05", "2024-10-01_09h00"], None),
    ],
)
def test_sessions_may_be_listed_names_or_iso_dates(labels, sessions):
    data = AXIS | {"columns": {"session": "day"}}
    dataset = load_trials(build_sessions(labels), **data, sessions=sessions)
    assert_same_trials(dataset, load_trials(build_sessions([0, 1]), **data))


@pytest.mark.parametrize("labels", UNORDERED_SESSIONS)
def test_unlisted_session_names_are_rejected(labels):
    with pytest.raises(InputError, match="list them in order as sessions"):
        load_trials(build_sessions(labels), **AXIS, columns={"session": "day"})


def test_held_out_blocks_are_counted_per_participant():
    table = build_experiment(2, 400)
    table = table[(table.participant == 0) | (table.block < 8) | (table.block >= 18)]
    trials = load_trials(table, **AXIS).trials
    for blocks, expected in ((None, [16, 8]), (3, [17, 7]), (0, [20, 20]), (12, [8, 0])):
        assert trials.find_first_held_out_blocks(blocks)[trials.starts[:-1]].tolist() == expected


def test_block_of_one_participant_has_no_standard_error():
    table = build_experiment()
    table = table[table.block < 7 + (table.participant < 2) + (table.participant < 1)]
    errors = catfit.describe({"data": AXIS}, data=table).curves["accuracy_by_block"].standard_errors
    assert [error is None for error in errors] == [False] * 8 + [True]


def test_border_errors_count_only_stimuli_in_their_range():
    table = build_experiment(200, 400, b_proportion=0.2, bias=-1.4)
    statistics = catfit.describe({"data": AXIS}, data=table).statistics
    previous = table.groupby("participant").shift()
    border_distance = np.where(table.target == "A", 50 - table.stimulus, table.stimulus - 50)
    is_counted = (border_distance >= 0) & (border_distance < 12.5)
    is_counted &= abs(table.stimulus - previous.stimulus).between(12.5, 37.5)
    is_error = (table.response != table.target)[is_counted & (previous.target == table.target)]
    assert statistics["border_errors_after_repeat"] == pytest.approx(is_error.mean(), abs=1e-3)


def test_border_excess_without_memory_equals_its_shuffled_control():
    result = catfit.describe(
        {"data": AXIS}, data=build_experiment(200, 400, b_proportion=0.2, bias=-1.4)
    )
    excess, error = result.statistics["border_excess"], result.standard_errors["border_excess"]
    assert abs(excess) > 10 * error
    assert result.statistics["border_excess_shuffled"] == pytest.approx(excess, abs=4 * error)


@pytest.mark.usefixtures("in_process")
@pytest.mark.slow
def test_baseline_fits_unequal_base_rates():
    table = build_experiment(2, 400, b_proportion=0.2, bias=-1.4)
    study = {"data": AXIS, "model": "kfu-local", "likelihood": {"held_out_blocks": 0}}
    result = catfit.fit(study | {"search": {"starts": 1}}, data=table, progress=False)
    for fit, (_, frame) in zip(result.fits, table.groupby("participant"), strict=True):
        logistic = Logit(frame.response == "B", add_constant(frame.stimulus)).fit(disp=False)
        assert fit.baseline.free_parameters == 3
        assert logistic.llf - 0.1 < fit.baseline.log_likelihood < logistic.llf + 3
    assert "worse than the no-learning baseline" in result.findings[0]


@pytest.mark.slow
def test_pooled_baseline_fits_counterbalanced_base_rates():
    table = build_experiment(4, 400, b_proportion=0.2, bias=-1.4)
    mirrored_table = swap_labels(table, "target", "response")
    mirrored_table["stimulus"] = table.stimulus.where(table.set == 0, 100 - table.stimulus)
    study = read_study(data=AXIS, model="kfu-local", likelihood={"pooled": True})
    shared, separate = (
        fit_baseline(resolve_study(study, source).build_problem())
        for source in (table, mirrored_table)
    )
    assert (shared.free_parameters, separate.free_parameters) == (3, 6)
    assert 0 <= separate.log_likelihood - shared.log_likelihood < 6
    assert separate.held_out_log_likelihood == pytest.approx(shared.held_out_log_likelihood, abs=3)

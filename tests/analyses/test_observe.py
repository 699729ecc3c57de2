"""`observe` on synthetic participants whose trials to criterion are known."""

import json
import os
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import catfit
from catfit.cli.main import app
from catfit.config.reading import read_study
from catfit.fitting.resolution import resolve_study
from tests.support import REPOSITORY_ROOT, search_mlflow_runs

DATA_DIRECTORY = os.environ.get("CATFIT_DATA")
NOSOFSKY_TABLE = Path(DATA_DIRECTORY or "", "nosofsky1994_shj.csv").resolve()
MARKUP_LABEL = "=<b>$x^$</b>[link]"
OBSERVER_TRIAL_COUNT = 24  # it guesses twice in the first block of 8, then meets the criterion


def build_participant(name, error_block_count, block_count=None, **conditions):
    """Return blocks of 8 trials whose `shape` equals the category, with errors only at first."""
    trial = np.arange(8 * (block_count or error_block_count + 3))
    target = trial % 2
    response = np.where(trial < 8 * error_block_count, 1 - target, target)
    columns = {"trial": trial, "shape": target, "target": target, "response": response}
    return pd.DataFrame({"participant": name, **columns, **conditions})


def observe_shape(*tables, **settings):
    return catfit.observe(pd.concat(tables), features=["shape"], **settings)


@pytest.fixture(scope="module")
def factorial():
    """A 2 × 2 design with 5 participants per cell, and their trials to criterion."""
    cells = list(product(("a", MARKUP_LABEL), ("x", "y"), range(5)))
    error_block_counts = np.random.default_rng(0).integers(1, 6, len(cells))
    error_block_counts += [3 if form == "y" else 0 for _, form, _ in cells]
    table = pd.concat(
        build_participant(index, error_block_counts[index], kind=kind, form=form)
        for index, (kind, form, _) in enumerate(cells)
    )
    return SimpleNamespace(table=table, trial_counts=8.0 * error_block_counts + 16)


@pytest.fixture(scope="module")
def factorial_result(factorial):
    return observe_shape(factorial.table, by=["kind", "form"])


def test_trials_to_criterion_equal_the_closed_form(factorial, factorial_result):
    trial_counts = [participant.human_trials for participant in factorial_result.participants]
    assert trial_counts == factorial.trial_counts.tolist()


def test_efficiency_is_the_ratio_of_trials_to_criterion(factorial, factorial_result):
    efficiencies = [participant.efficiency for participant in factorial_result.participants]
    assert efficiencies == pytest.approx(OBSERVER_TRIAL_COUNT / factorial.trial_counts)


@pytest.mark.parametrize("measure", ["trials to criterion", "log efficiency"])
def test_anova_equals_the_squared_contrasts(factorial, factorial_result, measure):
    values = factorial.trial_counts.reshape(4, 5)
    if measure == "log efficiency":
        values = np.log(OBSERVER_TRIAL_COUNT / values)
    means, within_variance = values.mean(axis=1), values.var(axis=1, ddof=1).mean()
    contrasts = {"kind": [1, 1, -1, -1], "form": [1, -1, 1, -1], "kind × form": [1, -1, -1, 1]}
    expected = {
        effect: (means @ contrast) ** 2 * 5 / 4 / within_variance
        for effect, contrast in contrasts.items()
    }
    actual = {row.effect: row.f for row in factorial_result.anova if row.measure == measure}
    assert actual == pytest.approx(expected)


@pytest.fixture(scope="module")
def censored_result():
    return observe_shape(
        build_participant("fast", 0, 2),
        build_participant("failure", 9, 5).assign(response=0),
        build_participant("withdrawal", 9, 4).assign(response=0),
        max_trials=40,
    )


def get_participant(result, name):
    return {participant.participant: participant for participant in result.participants}[name]


def test_censored_observer_gives_a_lower_bound_on_efficiency(censored_result):
    fast = get_participant(censored_result, "fast")
    assert (fast.human_trials, fast.observer_trials, fast.efficiency) == (16, None, None)
    assert (fast.efficiency_low, fast.efficiency_high) == (24 / 16, None)


def test_failure_counts_as_one_more_than_max_trials(censored_result):
    failure = get_participant(censored_result, "failure")
    assert (failure.failed, failure.human_trials, failure.efficiency) == (True, 41, 24 / 41)


def test_withdrawal_gives_an_upper_bound_on_efficiency(censored_result):
    withdrawal = get_participant(censored_result, "withdrawal")
    assert (withdrawal.failed, withdrawal.human_trials) == (False, None)
    assert withdrawal.efficiency_high == 24 / 40


def test_censoring_is_counted_and_reported(censored_result):
    assert censored_result.conditions[0].censored == 1
    assert "censored" in censored_result.findings[0]


def test_failure_with_a_censored_observer_gives_no_bounds():
    table = build_participant("a", 9, 5).assign(shape=0)
    (failure,) = observe_shape(table, max_trials=40).participants
    assert (failure.failed, failure.efficiency_low, failure.efficiency_high) == (True, 0, None)


def test_max_trials_below_the_criterion_length_is_rejected():
    with pytest.raises(catfit.InputError, match="at least the 16 trials"):
        observe_shape(build_participant("a", 9, 5), max_trials=15)


def build_transfer_table(transfer_label):
    """Return 40 trials with feedback, among which are 6 transfer items."""
    table = build_participant("a", 2).assign(test=0).astype({"target": object})
    transfer_items = table[:6].assign(test=1, target=transfer_label)
    return pd.concat([table[:4], transfer_items, table[4:]]).drop(columns="trial")


def build_transfer_study(invalid_label=None):
    invalid = {"invalid": [invalid_label]} if invalid_label else {}
    return {"data": {"no_feedback": {"test": 1}, **invalid}, "observer": {"features": ["shape"]}}


def test_undeclared_transfer_label_is_rejected():
    with pytest.raises(catfit.InputError, match=r"'none' in rows 5, .* transfer items"):
        catfit.observe(build_transfer_study(), data=build_transfer_table("none"))


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("label", [None, "none"])
def test_transfer_items_are_stored_but_do_not_count_toward_the_criterion(label):
    study, table = build_transfer_study(label), build_transfer_table(label)
    result = catfit.observe(study, data=table, max_trials=40, out="run")
    (participant,) = result.participants
    assert participant.trials == 40
    assert (participant.human_trials, participant.observer_trials) == (32, 24)
    assert result.table("trials")["target"].null_count == 6


@pytest.mark.parametrize("label", [None, "none"])
def test_transfer_items_are_fitted(label):
    resolved = resolve_study(read_study(build_transfer_study(label)), build_transfer_table(label))
    assert resolved.model.trials.valid.sum() == 46


def build_three_category_participant():
    table = build_participant("b", 1)
    return table.assign(target=table.trial % 3)


def test_category_without_feedback_for_a_participant_is_rejected():
    with pytest.raises(catfit.InputError, match="'a' never gets feedback on the category '2'"):
        observe_shape(build_participant("a", 1), build_three_category_participant())


def test_category_with_late_first_feedback_is_noted():
    late_feedback_table = build_participant("c", 1, 9)
    late_feedback_table["target"] = late_feedback_table.trial % np.where(
        late_feedback_table.trial < 40, 2, 3
    )
    result = observe_shape(
        build_participant("a", 1, 1), build_three_category_participant(), late_feedback_table
    )
    expected = "For 1 participants, a category first gets feedback after up to 42"
    assert expected in result.data.notes[-1]


@pytest.fixture
def late_category_table():
    """The second category first occurs at trial 16, and participant b stops after 12 trials."""
    table = pd.concat([build_participant("a", 1), build_participant("b", 1)[:12]])
    return table.assign(target=table.trial // 16 % 2)


def test_participant_who_withdrew_before_the_last_category_is_kept(late_category_table):
    assert len(observe_shape(late_category_table).participants) == 2


def test_category_without_feedback_within_max_trials_is_rejected(late_category_table):
    with pytest.raises(catfit.InputError, match="category '1' within max_trials"):
        observe_shape(late_category_table, max_trials=16)


def test_practice_labels_do_not_become_categories():
    table = build_participant("a", 1).astype({"target": str})
    table["phase"] = np.where(table.trial < 4, "practice", "main")
    table.loc[:3, "target"] = ["X", "Y"] * 2
    with pytest.raises(catfit.InputError, match=r"unknown label 'X'.*practice was another task"):
        observe_shape(table)


def test_table_with_a_second_data_argument_is_rejected():
    with pytest.raises(catfit.InputError, match="two tables"):
        observe_shape(build_participant("a", 1), data={"no_feedback": {"test": 1}})


def test_feature_levels_after_max_trials_change_the_data_hash():
    table = build_participant("a", 1)
    study = {"observer": {"features": ["shape", "size"], "max_trials": 16}}
    tables = table.assign(size=0), table.assign(size=table.trial // 16)
    assert len({catfit.load_study(study, data=table).data.sha256 for table in tables}) == 2


def test_relation_attention_without_relations_is_rejected():
    study = {"observer": {"features": ["shape"]}, "ranges": {"relation_attention": [0.1, 1]}}
    with pytest.raises(catfit.InputError, match="needs relations"):
        catfit.load_study(study, data=build_participant("a", 1))


def resolve_unequal_lengths(**observer):
    """Resolve a fit of one participant with 5 blocks and one with 20."""
    table = pd.concat([build_participant("short", 1, 5), build_participant("long", 1, 20)])
    study = read_study(data={"block_size": 8}, observer={"features": ["shape", "size"], **observer})
    return resolve_study(study, table.assign(size=0))


def test_fit_holds_out_the_last_fifth_of_each_participant():
    resolved = resolve_unequal_lengths()
    trials, loss = resolved.model.trials, resolved.build_problem().loss
    is_fitted = loss.find_fitted_trials(resolved.model)
    first_held_out_blocks = [
        trials.block[~is_fitted & (trials.participant_indices == index)].min() for index in (0, 1)
    ]
    assert sorted(first_held_out_blocks) == [4, 16]


def test_fit_fixes_alpha_at_the_observer_setting():
    assert resolve_unequal_lengths(alpha=3).study.fixed["alpha"] == 3


def test_feature_dependencies_do_not_change_the_data_hash():
    dependent = resolve_unequal_lengths(parents={"size": "shape"})
    assert dependent.study.data.sha256 == resolve_unequal_lengths().study.data.sha256


@pytest.fixture(scope="module")
def command_run(factorial, module_directory):
    """The output of `catfit observe --json --out`, with the run's report and CSV tables."""
    factorial.table.to_csv("trials.csv", sep=";", index=False)
    arguments = ["observe", "trials.csv", "--features", "shape", "--by", "kind,form"]
    invocation = CliRunner().invoke(app, [*arguments, "--out", "run", "--json"])
    assert invocation.exit_code == 0, invocation.output
    directory = module_directory / "run"
    return SimpleNamespace(
        directory=directory, output=json.loads(invocation.stdout), result=catfit.report(directory)
    )


def test_command_prints_the_efficiency_of_each_participant(command_run):
    expected = {"participant", "human_trials", "observer_trials", "efficiency"}
    assert command_run.output["participants"][0].keys() >= expected


def test_run_stores_the_score_and_posterior_of_each_trial(command_run):
    trials = command_run.result.table("trials").to_pandas()
    assert trials.observer_score[:4].tolist() == [0.5, 0.5, 1, 1]
    assert trials.posterior_0[2] == pytest.approx(2 / 3)


def test_label_is_not_interpreted_as_html(command_run):
    assert "<b>" not in (command_run.directory / "report.html").read_text()


def test_label_is_not_interpreted_as_mathtext(command_run):
    assert "$x^$" in (command_run.directory / "figures/efficiency.svg").read_text()


def test_label_is_not_interpreted_as_a_spreadsheet_formula(command_run):
    assert f"'{MARKUP_LABEL}" in (command_run.directory / "tables/participants.csv").read_text()


def test_run_is_exported_to_mlflow_once(command_run):
    catfit.sync(command_run.directory)
    (run,) = search_mlflow_runs()[1]
    assert (run.data.tags["catfit.kind"], run.data.metrics["participants"]) == ("observe", 20)


@pytest.mark.skipif(
    not DATA_DIRECTORY, reason="set CATFIT_DATA to the directory of the published tables"
)
def test_nosofsky_example_gives_the_reference_trials_to_criterion():
    result = catfit.observe(REPOSITORY_ROOT / "examples/data/nosofsky.toml", data=NOSOFSKY_TABLE)
    summaries = [condition.human_reached for condition in result.conditions]
    expected = [(40, 44), (40, 85.4), (39, 114.5), (40, 127), (39, 127), (35, 159.1)]
    assert [(summary.count, round(summary.mean, 1)) for summary in summaries] == expected
    assert [condition.censored for condition in result.conditions] == [4, 0, 0, 0, 0, 0]

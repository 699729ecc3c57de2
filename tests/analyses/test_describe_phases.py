"""Attrition, training to criterion, and test phases in a description."""

import numpy as np
import pandas as pd
import pytest

import catfit
from catfit.analyses.describe.figures import build_figures
from catfit.errors import InputError

# By participant, whether each response is correct, in blocks of 4 trials.
TO_CRITERION = {
    "fast": "0011 1111 1111",
    "slow": "0001 0011 1111 1111",
    "never": "0001 0011 0011 0111 0011",
    "quits": "0011 0001 1111",
}


def build_table(outcomes):
    rows = [
        (participant, block, is_correct == "1")
        for participant, text in outcomes.items()
        for block, block_text in enumerate(text.split(), 1)
        for is_correct in block_text
    ]
    table = pd.DataFrame(rows, columns=["participant", "block", "correct"])
    table["trial"] = table.groupby("participant").cumcount()
    table["target"] = 1 + table.trial % 2
    return table.assign(response=np.where(table.correct, table.target, 3 - table.target))


def describe_table(table, **settings):
    return catfit.describe({"task": "categorization", "data": settings}, data=table)


def get_curve(summary, name="accuracy_by_block"):
    return summary.curves[name].values


def test_attrition_is_stated_with_the_participants_in_each_block():
    result = describe_table(build_table(TO_CRITERION))
    assert result.overall.participants_by_block == [4, 4, 4, 2, 1]
    assert "3 of 4 participants ended before block 5" in result.findings[0]
    (blocks,) = (table for table in result.build_document().tables if table.title == "By block")
    assert blocks.in_terminal
    assert blocks.rows[-1] == ("5", "1", "0.500")


def test_complete_data_have_no_findings():
    assert describe_table(build_table({"a": "0011 1111", "b": "0001 0111"})).findings == []


def test_only_participants_who_reached_the_criterion_are_carried_forward():
    criterion = {"blocks": 2, "carry_forward": True}
    result = describe_table(build_table(TO_CRITERION), criterion=criterion)
    assert get_curve(result)[3:] == pytest.approx([11 / 12, 10 / 12])
    assert get_curve(result.overall, "recorded_accuracy_by_block")[3:] == [7 / 8, 2 / 4]
    rows = result.table("participants").to_pandas().set_index("participant")
    assert set(rows.index[rows.reached_criterion]) == {"fast", "slow"}
    assert rows.accuracy_carried_forward["fast"] == 18 / 20
    assert "1 participant ended early without reaching the criterion" in result.findings[-1]


def test_carried_curve_is_labelled():
    result = describe_table(build_table(TO_CRITERION), criterion={"carry_forward": True})
    assert any("carried forward in accuracy_by_block" in finding for finding in result.findings)
    assert "carried forward" in build_figures(result)[0].caption


def test_criterion_alone_counts_but_changes_no_curve():
    table = build_table(TO_CRITERION)
    result = describe_table(table, criterion={"blocks": 2})
    assert result.overall.reached_criterion == 2
    assert get_curve(result) == pytest.approx(list(table.groupby("block").correct.mean()))


def test_criterion_below_one_carries_the_participants_own_accuracy():
    table = build_table({"a": "0001 0111 1111", "b": "0001 0001 0001 0001"})
    criterion = {"blocks": 2, "accuracy": 0.75, "carry_forward": True}
    assert get_curve(describe_table(table, criterion=criterion))[3] == (7 / 8 + 1 / 4) / 2


def test_criterion_in_trials_completes_a_block_that_ended_early():
    table = build_table({"a": "0111 11", "b": "0001 0001 0001", "c": "0011 11"})
    result = describe_table(table, criterion={"trials": 5, "carry_forward": True})
    assert get_curve(result)[1:] == [(4 + 1 + 2) / 10, (4 + 1) / 8]


def test_too_few_blocks_do_not_reach_the_criterion():
    table = build_table({"a": "1111", "b": "1111 1111"})
    assert describe_table(table, criterion={"blocks": 2}).overall.reached_criterion == 1


def test_carrying_forward_rejects_a_condition_that_changes_within_a_sequence():
    with pytest.raises(InputError, match="'half' changes from trial to trial"):
        describe_table(build_table(TO_CRITERION), by="half", criterion={"carry_forward": True})


def test_criterion_in_blocks_and_trials_is_rejected():
    with pytest.raises(InputError, match="blocks or trials"):
        describe_table(build_table(TO_CRITERION), criterion={"blocks": 1, "trials": 4})


@pytest.fixture
def table_with_test():
    """Each participant's last block is a test, which follows a different amount of training."""
    table = build_table({"a": "0011 1111 0011", "b": "0001 0011 0111 0001"})
    is_test = table.block == table.groupby("participant").block.transform("max")
    return table.assign(phase=np.where(is_test, "test", "train"))


def test_training_and_test_are_reported_separately(table_with_test):
    overall = describe_table(table_with_test, no_feedback={"phase": "test"}).overall
    assert overall.statistics["accuracy_training"] == (6 / 8 + 6 / 12) / 2
    assert overall.statistics["accuracy_last_training_block"] == (1 + 3 / 4) / 2
    assert overall.statistics["accuracy_test"] == (2 / 4 + 1 / 4) / 2
    assert get_curve(overall, "training_accuracy_by_block") == [3 / 8, 6 / 8, 3 / 4, None]
    assert get_curve(overall, "test_accuracy_by_block") == [None, None, 2 / 4, 1 / 4]


def test_last_block_of_test_trials_is_marked(table_with_test):
    result = describe_table(table_with_test, no_feedback={"phase": "test"})
    assert result.last_block_has_test
    assert "100% of its trials are test trials" in result.findings[-1]
    labels = [row[0] for row in result.build_document().tables[0].rows]
    assert "accuracy_last_block (includes test trials)" in labels


def test_criterion_applies_to_the_training_before_a_test(table_with_test):
    settings = {"no_feedback": {"phase": "test"}, "criterion": {"carry_forward": True}}
    result = describe_table(table_with_test, **settings)
    assert get_curve(result) == [3 / 8, 6 / 8, 7 / 8, None]


def test_phase_as_a_condition_has_its_contrast_on_the_terminal(table_with_test):
    result = describe_table(table_with_test, no_feedback={"phase": "test"}, by="phase")
    tables = {table.title: table for table in result.build_document().tables if table.in_terminal}
    assert tables["Contrasts of accuracy"].rows[0][:2] == ("phase: train − test", "0.250")


@pytest.mark.parametrize("layout", ["sorted", "shuffled", "restarting"])
@pytest.mark.parametrize(
    "selection", [{"keep": {"rt": {"below": 5}}}, {"drop": {"rt": {"min": 5}}}]
)
def test_range_leaves_the_other_trials_in_their_blocks(layout, selection):
    table = build_table({"a": "0011 0111 1111", "b": "0001 0011 1110"})
    table["rt"] = np.where(table.index.isin([0, 1, 6, 12, 19]), 9, 1)
    expected = list(table[table.rt < 5].groupby("block").correct.mean())
    if layout == "shuffled":
        table = table.sample(frac=1, random_state=0)
    elif layout == "restarting":
        table["trial"] %= 4
    assert get_curve(describe_table(table, block_size=4, **selection)) == pytest.approx(expected)


@pytest.mark.parametrize(("settings", "block_size"), [({"block_size": 5}, 5), ({}, 2)])
def test_range_of_trials_has_no_empty_blocks(settings, block_size):
    table = build_table({"a": "0011" * 10, "b": "0110111" * 5 + "00000"}).drop(columns="block")
    table["phase"] = np.where(table.trial.isin([0, 1, 2, 3, 4]), "practice", "main")
    keep = {"trial": {"min": 20}}
    expected = table[table.trial >= 20].groupby(table.trial // block_size).correct.mean()
    assert get_curve(describe_table(table, keep=keep, **settings)) == pytest.approx(list(expected))

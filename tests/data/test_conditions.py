"""The cells of a design, and the bootstrap over people."""

import numpy as np
import pandas as pd
import pytest

from catfit.config.data import Data
from catfit.data.conditions import find_cells
from catfit.data.ordered import load_ordered_trials
from catfit.errors import InputError
from catfit.models.registry import TASKS
from catfit.models.statistics.description import TrialDescription


def build_table(person_count=30, problem_count=3):
    """Return 20 trials for each person and problem. Accuracy differs between people."""
    rng = np.random.default_rng(0)
    axes = {"participant": range(person_count), "type": range(problem_count), "trial": range(20)}
    table = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    table["block"], table["target"] = 1, rng.integers(1, 3, len(table))
    is_correct = rng.random(len(table)) < rng.uniform(0.5, 1, person_count)[table.participant]
    table["response"] = np.where(is_correct, table.target, 3 - table.target)
    table["stimulus"] = table.target + rng.random(len(table))
    return table


def load_table(table, **settings):
    data = Data.parse({"columns": {"problem": "type"}, "borders": [1, 2, 3], **settings})
    return load_ordered_trials(data, table, "classification")


def find_table_cells(table, by):
    dataset = load_table(table, by=by)
    return find_cells(dataset.annotations, dataset.trials.in_statistics)


def test_cells_are_the_combinations_that_occur_in_natural_order():
    table = build_table()
    table["dose"] = np.where(table.type == 0, 10, np.where(table.trial % 2, 2, 10))
    cells = list(find_table_cells(table, ["type", "dose"]))
    expected = table.groupby(["type", "dose"]).size()
    assert [cell.label for cell in cells] == [f"type={a}, dose={b}" for a, b in expected.index]
    assert [cell.build_trial_mask().sum() for cell in cells] == expected.tolist()
    assert cells[1].find_sequences().tolist() == list(range(1, 90, 3))


def test_level_without_a_scored_trial_has_no_cell():
    table = build_table()
    table["probe"] = np.where(table.trial == 5, "a", "b")
    table["response"] = table.response.where(table.probe == "b")
    cells = find_table_cells(table, ["probe", "half"])
    assert cells.levels == [{"probe": "b", "half": half} for half in ("first", "second")]
    assert np.count_nonzero(cells.codes == len(cells)) == 90


def test_too_many_cells_are_rejected():
    with pytest.raises(InputError, match="participant, trial form more than 200 cells"):
        find_table_cells(build_table(), ["participant", "trial"])


@pytest.mark.parametrize("person_count", [30, 1100])
def test_bootstrap_resamples_people_with_all_their_problems(person_count):
    table = build_table(person_count)
    dataset, rng = load_table(table), np.random.default_rng(0)
    people = dataset.annotations.people.codes
    description = TrialDescription(dataset.trials, TASKS["classification"], {}, rng, people)
    accuracy = (table.response == table.target).groupby(table.participant).mean()
    assert description.values["accuracy_first_block"] == pytest.approx(accuracy.mean())
    error = description.standard_errors["accuracy_first_block"]
    assert error == pytest.approx(accuracy.sem(), rel=0.07)


def test_numeric_levels_are_in_numeric_order():
    table = build_table()
    table["delay"] = np.array([0.5, -1, 0.25, -2])[table.trial % 4]
    cells = find_table_cells(table, ["delay"])
    assert [levels["delay"] for levels in cells.levels] == ["-2", "-1", "0.25", "0.5"]
    assert cells.codes[:4].tolist() == [3, 1, 2, 0]

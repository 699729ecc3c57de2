"""The categorization task, whose categories have no order."""

import numpy as np
import pandas as pd
import pytest

import catfit
from catfit.config.reading import read_study
from catfit.errors import InputError
from catfit.paradigms.categorization import convert_to_categorization

STUDY = {"task": "categorization", "data": {}}


def build_table():
    rng, categories = np.random.default_rng(0), ["cat", "dog", "emu"]
    index = pd.MultiIndex.from_product([range(6), range(1, 4), range(1, 21)])
    table = index.to_frame(index=False, name=["participant", "block", "trial"])
    table["target"] = rng.choice(categories, len(table))
    guesses = rng.choice(categories, len(table))
    table["response"] = table.target.where(rng.random(len(table)) < table.block / 4, guesses)
    table["stimulus"] = [f"image{number}.png" for number in rng.integers(30, size=len(table))]
    return table


def compute_accuracy_by_block(table):
    return (table.target == table.response).groupby(table.block).mean().tolist()


def test_accuracy_by_block_equals_pandas():
    table = build_table()
    result = catfit.describe(STUDY, data=table.sample(frac=1, random_state=0))
    expected = compute_accuracy_by_block(table)
    assert result.curves["accuracy_by_block"].values == pytest.approx(expected)
    assert result.statistics["accuracy_last_block"] == pytest.approx(expected[-1])


def test_transfer_items_and_invalid_responses_are_not_in_accuracy():
    table = build_table().assign(phase="main")
    table.loc[table.trial == 3, ["phase", "target"]] = "transfer", None
    table.loc[table.trial == 5, "response"] = "timeout"
    settings = {"no_feedback": {"phase": "transfer"}, "invalid": "timeout"}
    result = catfit.describe(STUDY | {"data": settings}, data=table)
    expected = compute_accuracy_by_block(table[~table.trial.isin([3, 5])])
    assert result.curves["accuracy_by_block"].values == pytest.approx(expected)
    assert result.data.marked["without a category"] == 18


def test_misspelled_category_is_rejected():
    table = build_table()
    table.loc[7, "target"] = "dgo"
    with pytest.raises(InputError, match="rare label 'dgo'"):
        catfit.describe(STUDY, data=table)


def test_borders_are_rejected():
    with pytest.raises(InputError, match=r"data\.borders has no effect"):
        catfit.describe(STUDY | {"data": {"borders": [0, 1, 2, 3]}}, data=build_table())


@pytest.mark.parametrize("method", ["statistics", "likelihood"])
def test_fit_is_rejected(method):
    with pytest.raises(InputError, match="no model can do the categorization task"):
        catfit.fit(STUDY, data=build_table(), method=method)


def test_simulation_is_rejected():
    with pytest.raises(InputError, match="no model can do the categorization task"):
        catfit.simulate(task="categorization")


def test_observer_study_converts_with_its_conditions():
    study = read_study({"data": {}, "observer": {"features": ["colour"], "by": ["group"]}})
    converted = convert_to_categorization(study)
    assert (converted.task, converted.data.by) == ("categorization", ["group"])
    assert converted.observer is None

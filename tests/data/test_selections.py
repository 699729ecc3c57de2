"""Selections by missing value and by range."""

import json

import pandas as pd
import pytest

from catfit.config.data import Data
from catfit.data.rows import Rows
from catfit.errors import InputError
from tests.data.support import list_paired_responses, load_trials

TIMES = ["199", "200", "201", "NA", "4999", "5000", "", "5001"]


def build_table(**columns):
    trials = range(len(next(iter(columns.values()))))
    return pd.DataFrame({"participant": 1, "trial": trials, "target": 1, "response": 1} | columns)


def list_kept_indices(table, **settings):
    return (Rows(Data.parse(settings), table).cells.row_numbers - 1).tolist()


def test_empty_label_selects_every_missing_value():
    table = build_table(rt=["1", "NA", "", "nan", "#N/A", None, "NULL", "2"])
    assert list_kept_indices(table, drop={"rt": ""}) == [0, 7]


def test_empty_label_is_accepted_when_all_missing_values_are_na():
    assert list_kept_indices(build_table(rt=["1", "NA", "2"]), drop={"rt": ""}) == [0, 2]


def test_absent_spelling_of_a_missing_value_suggests_the_empty_label():
    with pytest.raises(InputError, match='select missing values with ""'):
        list_kept_indices(build_table(rt=[1.5, None]), drop={"rt": "NA"})


def test_empty_label_does_not_select_a_listed_response():
    table = build_table(response=["NA", "", "PA"])
    settings = {"categories": [1, 2], "responses": ["NA", "PA"], "drop": {"response": ""}}
    assert list_kept_indices(table, **settings) == [0, 2]


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ({"min": 200, "max": 5000}, [1, 2, 4, 5]),
        ({"above": 200, "below": 5000}, [2, 4]),
        ({"min": 200, "below": 5000}, [1, 2, 4]),
        ({"max": 200}, [0, 1]),
        ({"above": 5000}, [7]),
        ({"min": 201, "max": 201}, [2]),
    ],
)
def test_keep_selects_the_numbers_within_the_bounds(bounds, expected):
    assert list_kept_indices(build_table(rt=TIMES), keep={"rt": bounds}) == expected


def test_drop_by_range_retains_missing_values():
    assert list_kept_indices(build_table(rt=TIMES), drop={"rt": {"min": 201}}) == [0, 1, 3, 6]


@pytest.mark.parametrize(
    ("setting", "attribute"),
    [
        ("practice", "is_practice"),
        ("study_only", "is_study_only"),
        ("no_feedback", "has_no_feedback"),
    ],
)
def test_range_marks_trials(setting, attribute):
    rows = Rows(Data.parse({setting: {"trial": {"max": 1}}}), build_table(trial=range(4)))
    assert getattr(rows, attribute).tolist() == [True, True, False, False]


def test_range_selects_rows_that_are_not_trials():
    table = build_table(trial=[-1, 0, -1, 1])
    assert list_kept_indices(table, not_trials={"trial": {"below": 0}}) == [1, 3]


def test_range_compares_the_number_within_a_label():
    table = build_table(trial=["trl007", "trl008", "trl010", "trl100"])
    assert list_kept_indices(table, keep={"trial": {"min": 8, "max": 99}}) == [1, 2]


def test_range_reads_decimal_commas():
    table = build_table(rt=["0,15", "0,9", "1,25"])
    assert list_kept_indices(table, keep={"rt": {"above": 0.2, "below": 1}}) == [1]


def test_range_rejects_ambiguous_thousands():
    with pytest.raises(InputError, match="thousands separators"):
        list_kept_indices(build_table(rt=["950", "1,250"]), keep={"rt": {"above": 200}})


def test_range_rejects_text_and_names_its_row():
    with pytest.raises(InputError, match=r"data.keep has a range.*'slow'.*row 2.*invalid"):
        list_kept_indices(build_table(rt=["300", "slow"]), keep={"rt": {"above": 200}})


def test_text_listed_as_invalid_is_in_no_range():
    table = build_table(rt=["300", "slow"])
    assert list_kept_indices(table, keep={"rt": {"above": 200}}, invalid="slow") == [0]


def test_numeric_invalid_code_is_compared_as_a_number():
    table = build_table(trial=[8, 9, 10])
    assert list_kept_indices(table, keep={"trial": {"max": 9}}, invalid=9) == [0, 1]


@pytest.mark.parametrize("setting", ["not_trials", "drop"])
def test_range_ignores_text_in_excluded_rows(setting):
    table = build_table(rt=["none", "300", "100"], screen=["intro", "task", "task"])
    settings = {setting: {"screen": "intro"}, "keep": {"rt": {"above": 200}}}
    assert list_kept_indices(table, **settings) == [1]


def test_range_and_labels_must_both_hold():
    table = build_table(rt=[100, 100, 300, 300], group=["a", "b", "a", "b"])
    assert list_kept_indices(table, drop={"rt": {"max": 200}, "group": "a"}) == [1, 2, 3]


def test_trial_filtered_by_response_time_leaves_a_gap():
    responses = [1.1, 2.2, 1.3, 2.4, 1.5]
    table = build_table(target=[1, 2, 1, 2, 1], response=responses, rt=[500, 500, 90, 500, 500])
    dataset = load_trials(table, "production", keep={"rt": {"above": 200}}, block_size=5)
    assert list_paired_responses(dataset.trials) == {(1.1, 2.2), (2.4, 1.5)}


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({}, "needs min, max, above or below"),
        ({"min": 1, "above": 1}, "one of min and above"),
        ({"below": 200, "above": 5000}, "no number is within both bounds.*keep"),
        ({"above": 3, "max": 3}, "no number is within both bounds"),
        ({"mim": 1}, "did you mean 'min'"),
        ({"min": "trl007"}, "min: should be a valid number"),
    ],
)
def test_invalid_range_is_rejected(bounds, message):
    with pytest.raises(InputError, match=f"^drop.rt: .*{message}"):
        Data.parse({"drop": {"rt": bounds}})


def test_range_survives_serialization():
    data = Data.parse({"keep": {"rt": {"above": 200}, "group": "a"}})
    stored = json.loads(data.model_dump_json())
    assert stored["keep"] == {"rt": {"above": 200}, "group": ["a"]}
    assert Data.parse(stored).keep == data.derive(invalid="x").keep == data.keep

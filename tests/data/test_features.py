"""Tables of classification by discrete features."""

import numpy as np
import pandas as pd
import pytest

from catfit.config.data import Data, Observer
from catfit.data.features import load_features
from catfit.errors import InputError

TABLE = pd.DataFrame(
    {
        "participant": ["b", "a", "b", "a"],
        "item": ["011", "11", "11", "011"],
        "size": [10, 2, 2, 2],
        "group": ["y", "x", "y", "x"],
        "target": ["A", "B", "B", "A"],
        "response": ["A", "A", "B", "B"],
    }
)
RECODE = {"item": {"into": ["f", "g"], "values": {"011": [0, 1], "11": [1, 0]}}}


def load_feature_table(table=TABLE, data=None, **observer):
    return load_features(Data.parse(data or {}), Observer.parse(observer), table)


def test_features_and_recodings_become_level_indices():
    trials = load_feature_table(data={"recode": RECODE}, features=["size", "f", "g"]).dataset.trials
    assert trials.features.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 0]]


def test_targets_and_responses_become_category_indices():
    trials = load_feature_table(features=["size"]).dataset.trials
    assert (trials.target.tolist(), trials.response.tolist()) == ([1, 0, 0, 1], [0, 1, 0, 1])


def test_conditions_have_one_label_for_each_participant():
    assert load_feature_table(features=["size"], by=["group"]).conditions[
        "group"
    ].codes.tolist() == [0, 1]


def test_similar_levels_may_be_confirmed():
    result = load_feature_table(
        TABLE.assign(size=["S", "s", "s", "S"]), features=["size"], levels={"size": 2}
    )
    assert result.dataset.trials.features.tolist() == [[1], [0], [0], [1]]


def build_table_with_typo(column):
    table = pd.concat([TABLE] * 40, ignore_index=True).astype(str)
    table.loc[[6, 7], column] = "typo"
    return table


@pytest.mark.parametrize("column", ["size", "target"])
def test_rare_label_is_rejected(column):
    with pytest.raises(InputError, match=f"'{column}' has the rare label 'typo' in rows 7, 8"):
        load_feature_table(build_table_with_typo(column), features=["size"])


@pytest.mark.parametrize("column", ["size", "target"])
def test_rare_label_may_be_confirmed(column):
    table = build_table_with_typo(column)
    data = {"categories": sorted(set(table.target))}
    assert (
        load_feature_table(table, data, features=["size"], levels={"size": 3}).dataset.report.scored
        == 160
    )


def test_trials_past_max_trials_are_dropped_and_counted():
    dataset = load_feature_table(features=["size"], max_trials=1).dataset
    assert dataset.trials.starts.tolist() == [0, 1, 2]
    assert dataset.report.dropped == {"past max_trials": 2}


@pytest.mark.parametrize(
    ("changes", "observer", "message"),
    [
        ({}, {"parents": {"size": "item", "item": "size"}}, "cycle: size → item → size"),
        ({}, {"parents": {"size": "colour"}}, "unknown feature: 'colour'"),
        ({}, {"features": ["colour"]}, "no column 'colour'"),
        ({"size": [1, 2, None, 1]}, {}, "'size' has a missing value in row 3"),
        ({"response": ["A", "", "B", "B"]}, {}, "'response' has a missing value in row 2"),
        ({"response": ["A", "C", "B", "B"]}, {}, "unknown label 'C' in row 2"),
        ({"size": ["big", "Big.", "big", "small"]}, {}, "but also 'Big.' in row 2"),
        ({"target": ["A", "B", "b", "B"]}, {}, "but also 'b' in row 3"),
        ({}, {"by": ["size"]}, "'size' changes within a participant in row 3"),
        ({}, {"levels": {"size": 1}}, "'size' has 2 levels, over 1"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(changes, observer, message):
    with pytest.raises(InputError, match=message):
        load_feature_table(TABLE.assign(**changes), **{"features": ["size", "item"], **observer})


def build_sessions(second_rule, noise=0.0):
    """Six participants have two sessions of 64 trials. The first session's category is f1."""
    rng, index = np.random.default_rng(0), np.arange(6 * 128)
    f1, f2 = rng.integers(2, size=(2, len(index)))
    session = index // 64 % 2
    target = np.where(session, second_rule(f1, f2), f1) ^ (rng.random(len(index)) < noise)
    columns = {"participant": index // 128, "type": session + 1, "trial": index % 64}
    return pd.DataFrame({**columns, "f1": f1, "f2": f2, "target": target, "response": target})


def test_restarting_trial_numbers_suggest_problem():
    with pytest.raises(InputError, match=r"duplicates.* each problem, name its column as problem"):
        load_feature_table(build_sessions(np.bitwise_xor), features=["f1", "f2"])


@pytest.mark.parametrize("max_trials", [None, 64])
def test_sessions_of_different_problems_are_rejected(max_trials):
    data = {"columns": {"session": "type"}}
    with pytest.raises(InputError, match=r'different sessions.* problem = "type"'):
        load_feature_table(
            build_sessions(np.bitwise_xor), data, features=["f1", "f2"], max_trials=max_trials
        )


def test_keep_selects_one_problem():
    table = build_sessions(np.bitwise_xor)
    data = {"columns": {"session": "type"}, "keep": {"type": 2}}
    trials = load_feature_table(table, data, features=["f1", "f2"]).dataset.trials
    assert trials.target.tolist() == table.target[table.type == 2].tolist()


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("columns", [{"session": "type"}, {"trial": ""}])
def test_sessions_of_one_problem_are_read(columns, noise):
    table = build_sessions(lambda f1, f2: f1, noise)
    dataset = load_feature_table(table, {"columns": columns}, features=["f1", "f2"]).dataset
    assert dataset.trials.lengths.tolist() == [128] * 6
    assert not any("one problem" in note for note in dataset.report.notes)


def test_different_problems_in_file_order_are_named():
    table = build_sessions(np.bitwise_xor)
    dataset = load_feature_table(table, {"columns": {"trial": ""}}, features=["f1", "f2"]).dataset
    assert "treat those as one problem" in dataset.report.notes[-1]

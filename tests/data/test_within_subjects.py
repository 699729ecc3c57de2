"""People, problems, conditions, covariates and response times, in each loader."""

import numpy as np
import pandas as pd
import pytest

from catfit.config.data import Data, Observer
from catfit.data.categorization import load_categorization_trials
from catfit.data.features import load_features
from catfit.data.ordered import load_ordered_trials
from catfit.errors import InputError
from catfit.reporting.document import describe_data

PROBLEM = {"problem": "rule"}


def build_table():
    """Four people do two problems of three blocks of 16. Odd IDs do problem b first."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(1, 5), list("ab"), range(1, 4), range(1, 17)])
    table = index.to_frame(index=False, name=["participant", "rule", "block", "trial"])
    item = rng.integers(4, size=len(table))
    target = np.where(table.rule == "a", item // 2, item % 2)
    return table.assign(
        item=item,
        stimulus=item,
        target=target + 1,
        response=(target ^ (rng.random(len(table)) < 0.2)) + 1,
        position=((table.rule == "b") ^ (table.participant % 2 == 1)).astype(int),
        group=np.where(table.participant < 3, "young", "old"),
        age=table.participant * 10.5,
        rt=rng.integers(200, 2000, len(table)),
    )


def number_continuously(table):
    """Number trials and blocks through both problems, in the order of presentation."""
    block = table.block + 3 * table.position
    return table.assign(block=block, trial=table.trial + 16 * (block - 1))


def load_classification(table, **settings):
    data = Data.parse({"stimuli": "centres", **settings})
    return load_ordered_trials(data, table.drop(columns="stimulus"), "classification")


def load_categorization(table, **settings):
    return load_categorization_trials(Data.parse(settings), table)


def load_feature_table(table, **settings):
    return load_features(Data.parse(settings), Observer(features=["item"]), table).dataset


@pytest.fixture(params=[load_classification, load_categorization, load_feature_table])
def load(request):
    return request.param


def decode(labels):
    return [labels.names[code] for code in labels.codes]


def test_each_problem_is_a_sequence_of_its_person(load):
    dataset = load(build_table().sample(frac=1, random_state=0), columns=PROBLEM)
    assert dataset.trials.lengths.tolist() == [48] * 8
    assert dataset.annotations.build_sequence_columns() == {
        "participant": list("11223344"),
        "problem": list("abababab"),
    }
    assert dataset.report.marked == {}


def test_report_counts_people(load):
    lines = describe_data(load(build_table(), columns=PROBLEM).report)
    assert "4 participants gave 384 responses" in lines[0]
    assert "into 8 problems" in lines[-1]


def test_several_columns_identify_a_person(load):
    table = build_table()
    table["number"] = table.participant % 2
    dataset = load(table, columns={"participant": ["group", "number"], **PROBLEM})
    assert dataset.annotations.people.names == ["old / 0", "old / 1", "young / 0", "young / 1"]
    assert dataset.trials.lengths.tolist() == [48] * 8


def test_table_of_one_person_may_have_problems(load):
    table = build_table().query("participant == 1").drop(columns="participant")
    dataset = load(table, columns={"participant": "", **PROBLEM})
    assert (dataset.report.participants, dataset.participants) == (1, ["a", "b"])


@pytest.mark.parametrize("keep", [{}, {"rule": "b"}, {"block": [2, 3, 5, 6]}], ids=str)
def test_continuous_numbering_equals_restarting_numbering(load, keep):
    expected = load(
        build_table(), columns=PROBLEM, keep={"block": [2, 3]} if "block" in keep else keep
    )
    actual = load(number_continuously(build_table()), columns=PROBLEM, keep=keep)
    assert actual.settings.sha256 == expected.settings.sha256


def test_blocks_may_continue_within_each_session():
    first_session = number_continuously(build_table()).assign(day=1)
    table = pd.concat([first_session, first_session.assign(day=2, rule=first_session.rule + "2")])
    trials = load_categorization(table, columns={"session": "day", **PROBLEM}).trials
    assert trials.block.tolist() == np.tile(np.repeat([0, 1, 2], 16), 16).tolist()


def test_missing_first_block_does_not_shift_a_problem():
    table = build_table().iloc[16:]
    trials = load_categorization(table, columns=PROBLEM).trials
    assert trials.block.tolist() == (table.block - 1).tolist()


def test_conditions_and_response_times_follow_sorted_trials_around_gaps(load):
    table = build_table().drop([5, 70, 71])
    table["side"] = np.where(table.rt % 2, "left", "right")
    columns = {"response_time": "rt", **PROBLEM}
    dataset = load(table.sample(frac=1, random_state=0), columns=columns, by=["side", "rule"])
    annotations, is_recorded = dataset.annotations, dataset.annotations.is_recorded
    for name in ("side", "rule"):
        actual = np.array(decode(annotations.conditions[name]))[is_recorded]
        assert actual.tolist() == table[name].tolist()
    assert annotations.response_times[is_recorded].tolist() == table.rt.tolist()
    assert np.isnan(annotations.response_times[~is_recorded]).all()


def test_half_divides_each_problem_without_its_practice(load):
    table = build_table()
    table["phase"] = np.where(table.block == 1, "practice", "main")
    halves = load(table, columns=PROBLEM, by=["half"]).annotations.conditions["half"]
    assert decode(halves) == np.where(table.block == 3, "second", "first").tolist()


def test_column_named_half_takes_precedence(load):
    table = build_table().assign(half=lambda table: np.where(table.trial > 4, "y", "x"))
    halves = load(table, columns=PROBLEM, by=["half"]).annotations.conditions["half"]
    assert decode(halves) == table.half.tolist()


def test_condition_may_be_recoded(load):
    recode = {"rule": {"into": ["difficulty"], "values": {"a": "easy", "b": "hard"}}}
    dataset = load(build_table(), columns=PROBLEM, by=["difficulty"], recode=recode)
    assert dataset.annotations.build_sequence_columns()["difficulty"] == ["easy", "hard"] * 4


def test_covariates_are_numbers_or_text_and_may_be_missing(load):
    table = build_table()
    table.loc[table.participant == 2, "age"] = np.nan
    dataset = load(table, columns=PROBLEM, covariates=["age", "group"])
    columns = dataset.annotations.build_sequence_columns()
    assert columns["age"][::2] == [10.5, None, 31.5, 42]
    assert columns["group"][::2] == ["young", "young", "old", "old"]


def test_changing_covariate_is_rejected(load):
    with pytest.raises(InputError, match="the covariate 'rt' changes"):
        load(build_table(), columns=PROBLEM, covariates=["rt"])


@pytest.mark.parametrize("column", ["rule", "group"])
def test_missing_problem_or_condition_is_rejected(column):
    table = build_table()
    table.loc[3, column] = None
    with pytest.raises(InputError, match=f"'{column}' has a missing value in row 4"):
        load_categorization(table, columns=PROBLEM, by=["group"])


@pytest.mark.parametrize("changes", [{"group": "young"}, {"age": 1}, {"rt": 1}], ids=str)
def test_annotations_are_hashed(changes):
    settings = {"columns": {"response_time": "rt", **PROBLEM}, "by": "group", "covariates": "age"}
    tables = build_table(), build_table().assign(**changes)
    assert len({load_categorization(table, **settings).settings.sha256 for table in tables}) == 2


def test_person_with_another_spelling_in_one_problem_is_rejected():
    table = build_table().astype({"participant": str})
    table.loc[(table.participant == "1") & (table.rule == "b"), "participant"] = "01"
    with pytest.raises(InputError, match="'01' and '1' have similar labels"):
        load_categorization(table, columns=PROBLEM)


@pytest.mark.parametrize(("copied_rows", "is_noted"), [(48, False), (96, True)])
def test_people_are_identical_only_if_every_problem_is(copied_rows, is_noted):
    table, columns = build_table(), ["stimulus", "target", "response"]
    table.loc[96 : 95 + copied_rows, columns] = table[columns][:copied_rows].to_numpy()
    notes = " ".join(load_categorization(table, columns=PROBLEM).report.notes)
    assert ("identical" in notes, "participants '1' and '2'" in notes) == (is_noted, is_noted)


def test_similar_problem_labels_are_noted():
    table = build_table()
    table.loc[:47, "rule"] = "A"
    notes = load_categorization(table, columns=PROBLEM).report.notes
    assert "In the column 'rule', 'A' and 'a' count as different." in notes


def test_restarting_trials_suggest_problem(load):
    with pytest.raises(InputError, match=r"duplicates.* name its column as problem"):
        load(build_table())


def test_restarting_blocks_suggest_problem(load):
    table = number_continuously(build_table()).assign(block=build_table().block)
    with pytest.raises(InputError, match=r"block is lower.* as problem"):
        load(table)


def test_sessions_with_different_categories_suggest_problem():
    with pytest.raises(InputError, match='set problem = "position"'):
        load_feature_table(build_table(), columns={"session": "position"})


@pytest.mark.parametrize("load", [load_categorization, load_feature_table])
def test_continuously_numbered_problems_are_noted(load):
    notes = load(number_continuously(build_table())).report.notes
    assert any("name their column as problem" in note for note in notes)


@pytest.mark.parametrize("load", [load_categorization, load_feature_table])
def test_probabilistic_feedback_is_not_noted(load):
    table = build_table().query("rule == 'a'")
    table = table.assign(target=table.response, response=table.target)
    assert load(table).report.notes == []


def build_training_and_test():
    """Blocks 1 and 2 train. Block 3 is a longer test, whose last four trials are transfer items."""
    table = build_table().query("rule == 'a' and (block == 3 or trial <= 6)")
    table = table.assign(phase=np.where(table.block == 3, "test", "train"))
    return table.assign(target=table.target.mask(table.trial > 12))


def test_long_test_block_has_neither_gaps_nor_feedback(load):
    table = build_training_and_test().dropna()
    dataset = load(table, no_feedback={"phase": "test"})
    assert dataset.report.marked == {"without feedback": 48}
    assert dataset.trials.feedback.tolist() == (table.phase == "train").tolist()


@pytest.mark.parametrize("load", [load_categorization, load_feature_table])
def test_transfer_items_keep_their_responses(load):
    dataset = load(build_training_and_test(), no_feedback={"phase": "test"})
    assert dataset.report.marked == {"without feedback": 64, "without a category": 16}
    assert dataset.trials.valid.tolist() == [True] * 112


def test_test_trials_without_a_block_suggest_block_size(load):
    table = build_training_and_test().dropna()
    table["block"] = table.block.mask(table.phase == "test")
    with pytest.raises(InputError, match=r"'block' has a missing value.* block_size"):
        load(table, no_feedback={"phase": "test"})


def test_practice_without_a_condition_or_covariate_inherits_it_from_its_sequence(load):
    table = build_table()
    is_practice = (table.block != 2) & table.trial.isin([1, 2, 15, 16])
    table["phase"] = np.where(is_practice, "practice", "main")
    masked_table = table.assign(
        group=table.group.mask(is_practice), age=table.age.mask(is_practice)
    )
    settings = {"columns": PROBLEM, "by": ["group"], "covariates": ["age"]}
    columns = load(masked_table, **settings).annotations.build_sequence_columns()
    assert columns["group"] == ["young"] * 4 + ["old"] * 4
    assert columns["age"] == np.repeat([10.5, 21, 31.5, 42], 2).tolist()


def test_positive_invalid_code_is_a_valid_response_time(load):
    table = build_table()
    table.loc[:1, "rt"] = [999, -1]
    dataset = load(table, columns=PROBLEM | {"response_time": "rt"}, invalid=["999", "-1"])
    np.testing.assert_array_equal(dataset.annotations.response_times[:2], [999, np.nan])

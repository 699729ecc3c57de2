"""The order of trials, their blocks, and the gaps between them."""

import re
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from catfit.data.sorting import sort_by_keys
from catfit.errors import InputError
from tests.data.support import list_paired_responses, load_trials, write_table

SETTINGS = {"task": "production", "categories": [1, 2]}


def build_design(restarts, participant_count=2):
    """Build 3 blocks of 4 trials. Each trial has a unique response, which identifies it."""
    rows = [
        (f"p{participant}", block + 1, trial + 1 + 4 * block * (not restarts), 1 + trial % 2)
        for participant, block, trial in product(range(participant_count), range(3), range(4))
    ]
    table = pd.DataFrame(rows, columns=["participant", "block", "trial", "target"])
    return table.assign(response=1 + table.index / 32, use="yes")


def list_expected_pairs(table, removed):
    return {
        (table.response[first], table.response[second])
        for first, second in pairwise(table.index)
        if table.participant[first] == table.participant[second]
        and not {first, second} & set(removed)
    }


def remove_trials(table, removed, method):
    table = table.copy()
    if method == "missing":
        return table.drop(removed), {}
    if method == "invalid":
        table.loc[removed, "response"] = -1
        return table, {"invalid": [-1]}
    table.loc[removed, "use"] = "no"
    return table, {"keep": {"use": "yes"}} if method == "keep" else {"drop": {"use": "no"}}


REMOVED_INDICES = {
    "inside a block": [1],
    "a block's last": [3],
    "a block's first": [4],
    "a block": [4, 5, 6, 7],
    "everyone's second block": [4, 5, 6, 7, 16, 17, 18, 19],
    "everyone's fourth trial": [3, 15],
    "every block's first": list(range(0, 24, 4)),
}


@pytest.mark.parametrize("method", ["missing", "invalid", "keep", "drop"])
@pytest.mark.parametrize("restarts", [False, True])
def test_trials_are_not_paired_across_a_gap(restarts, method):
    table = build_design(restarts)
    # If the last trial of every block is missing, the gap is undetectable.
    last_trials = [] if method == "missing" else [list(range(3, 24, 4))]
    for removed in [*REMOVED_INDICES.values(), *last_trials]:
        modified, filters = remove_trials(table, removed, method)
        assert list_paired_responses(
            load_trials(modified, **SETTINGS, **filters).trials
        ) == list_expected_pairs(table, removed), removed


@pytest.mark.parametrize("participant_count", [1, 2])
def test_filter_leaves_a_gap_without_a_trial_column(participant_count):
    table = build_design(False, participant_count)
    modified, filters = remove_trials(table, [2, 7], "drop")
    columns = {"trial": ""} | ({"participant": ""} if participant_count == 1 else {})
    dataset = load_trials(modified.sort_values("trial"), columns=columns, **SETTINGS, **filters)
    assert list_paired_responses(dataset.trials) == list_expected_pairs(table, [2, 7])


def test_trials_may_restart_after_practice_without_blocks():
    table = build_design(False, 1).drop(columns="block")
    table = table.assign(phase=["practice"] * 4 + ["main"] * 8, trial=[1, 2, 3, 4, *range(1, 9)])
    assert list_paired_responses(
        load_trials(table[::-1], **SETTINGS).trials
    ) == list_expected_pairs(table, range(4))


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("code", [0, 1, 99, None])
def test_separately_numbered_practice_comes_first(restarts, code):
    table = build_design(restarts).assign(phase="main")
    practice = table.query("block == 1").assign(
        phase="practice", block=code, stimulus=1.5, target=1
    )
    dataset = load_trials(pd.concat([table, practice]).sample(frac=1, random_state=0), **SETTINGS)
    assert dataset.trials.practice.tolist() == ([True] * 4 + [False] * 12) * 2
    assert list_paired_responses(dataset.trials) == list_expected_pairs(table, [])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("practice", [[4, 5, 6, 7, 16, 17, 18, 19], list(range(0, 24, 4))])
def test_later_practice_keeps_its_position(restarts, practice):
    table = build_design(restarts).assign(phase="main")
    table.loc[practice, "phase"] = "practice"
    trials = load_trials(table[::-1], **SETTINGS).trials
    assert np.flatnonzero(trials.practice).tolist() == practice
    assert list_paired_responses(trials) == list_expected_pairs(table, practice)


def build_ambiguous_practice():
    table = build_design(True, 1).assign(phase="main")
    table.loc[4:7, ["phase", "block"]] = "practice", 3
    return table


def test_practice_that_repeats_the_numbers_of_its_block_is_rejected():
    with pytest.raises(InputError, match="when the practice was given, in rows 5, 6, 7, 8"):
        load_trials(build_ambiguous_practice(), **SETTINGS)


def test_file_order_resolves_ambiguous_practice():
    table = build_ambiguous_practice()
    dataset = load_trials(table, columns={"trial": ""}, **SETTINGS)
    assert list_paired_responses(dataset.trials) == list_expected_pairs(table, range(4, 8))


def convert_participants_to_days(table):
    return table.assign(participant="p", day=table.participant)[::-1]


@pytest.mark.parametrize("restarts", [False, True])
def test_undeclared_sessions_are_rejected(restarts):
    with pytest.raises(InputError, match=r"duplicates.* name that column as session"):
        load_trials(convert_participants_to_days(build_design(restarts)), **SETTINGS)


@pytest.mark.parametrize("restarts", [False, True])
def test_trials_are_not_paired_across_sessions(restarts):
    table = build_design(restarts)
    trials = load_trials(
        convert_participants_to_days(table), columns={"session": "day"}, **SETTINGS
    ).trials
    assert list_paired_responses(trials) == list_expected_pairs(table, [])


@pytest.mark.parametrize("restarts", [False, True])
def test_block_indices_continue_across_sessions(restarts):
    table = convert_participants_to_days(build_design(restarts))
    trials = load_trials(table, columns={"session": "day"}, **SETTINGS).trials
    assert trials.block[trials.valid].tolist() == np.repeat(range(6), 4).tolist()


def parse_history(runs):
    """`P2:1-3` is practice trials 1 to 3 of block 2, and `M_:4-6` main ones without a block."""
    rows = [
        ({"P": "practice", "M": "main"}[kind], block.strip("_"), trial)
        for kind, block, first, last in re.findall(r"([PM])(\w+):(\d+)-(\d+)", runs)
        for trial in range(int(first), int(last) + 1)
    ]
    table = pd.DataFrame(rows, columns=["phase", "block", "trial"])
    return table.assign(participant="p", target=1, response=1 + table.index / 32)


@pytest.mark.parametrize(
    "runs",
    ["P_:1-2 M1:1-3 P_:3-4 M2:4-6", "M1:1-3 P99:1-2 M2:4-6", "P1:101-102 M1:1-3 M2:1-3"],
)
def test_practice_that_contradicts_file_order_is_rejected(runs):
    with pytest.raises(InputError, match="when the practice was given"):
        load_trials(parse_history(runs), **SETTINGS)


def test_file_order_is_ignored_if_sorted_by_trial_number():
    table = parse_history("P0:1-2 M1:1-3 M2:4-6")
    trials = load_trials(table.sort_values("trial"), **SETTINGS).trials
    assert trials.response.tolist() == table.response.tolist()


@pytest.mark.parametrize("runs", ["M1:1-3 P2:1-2 M3:4-6", "M1:1-3 P2:1-2 M2:1-3"])
def test_dropped_practice_leaves_a_gap(runs):
    trials = load_trials(parse_history(runs), drop={"phase": "practice"}, **SETTINGS).trials
    assert list_paired_responses(trials) == list_expected_pairs(parse_history(runs), [3, 4])


def test_dropping_later_blocks_does_not_move_practice():
    table = parse_history("M1:1-3 M2:1-3 M3:1-3 P4:1-3 M5:1-3")
    trials = load_trials(table, drop={"block": [3, 5]}, **SETTINGS).trials
    assert trials.practice[-3:].all()


@pytest.mark.parametrize(
    ("days", "blocks"), [([1, 1, 2, 1, 2, 2], [1, 2, 3] * 2), (range(20240101, 20240107), [1] * 6)]
)
def test_blocks_are_aligned_across_participants_with_sessions(days, blocks):
    table = build_design(False).assign(day=np.repeat(days, 4), block=np.repeat(blocks, 4))
    trials = load_trials(table, columns={"session": "day"}, **SETTINGS).trials
    assert trials.block[trials.valid].tolist() == np.repeat([0, 1, 2] * 2, 4).tolist()


def insert_fixation_rows(table):
    fixations = table[["participant"]].assign(use="cross")
    return pd.concat([fixations, table]).sort_index(kind="stable").assign(trial=range(48))


def test_mostly_unpaired_trials_suggest_not_trials():
    dataset = load_trials(
        insert_fixation_rows(build_design(False)), keep={"use": "yes"}, **SETTINGS
    )
    assert "not_trials" in dataset.report.notes[0]


def test_not_trials_leave_no_gap():
    table, data = build_design(False), {"not_trials": {"use": "cross"}, "columns": {"trial": ""}}
    dataset = load_trials(insert_fixation_rows(table), **data, **SETTINGS)
    assert list_paired_responses(dataset.trials) == list_expected_pairs(table, [])
    assert dataset.report.dropped == {"not trials": 24}


def test_missing_block_is_a_gap_without_trial_numbers_but_a_blank_line_is_not():
    table, removed = build_design(False, 1), [4, 5, 6, 7]
    path = write_table(table.drop(removed).to_csv(index=False, lineterminator="\n\n"))
    dataset = load_trials(path, columns={"trial": "", "participant": ""}, **SETTINGS)
    assert list_paired_responses(dataset.trials) == list_expected_pairs(table, removed)


def test_duplicate_trial_number_is_not_a_restart():
    table = build_design(False)
    table.loc[4, "trial"] = 4
    with pytest.raises(InputError, match="rows 4, 5 are duplicates"):
        load_trials(table, **SETTINGS)


def test_report_counts_every_row():
    modified, filters = remove_trials(build_design(False), [2, 3], "drop")
    modified.loc[9, "response"] = np.nan
    report = load_trials(
        write_table(modified.to_csv(index=False) + "\n,,,,,\n"), **SETTINGS, **filters
    ).report
    assert (report.rows, report.scored) == (26, 21)
    assert report.dropped == {"empty": 2, "filtered out": 2}
    assert report.marked == {"with an invalid response": 1, "after a gap": 1}


def test_misspelt_filter_label_is_rejected():
    with pytest.raises(InputError, match=r"data\.drop: .*'yess'; did you mean 'yes'"):
        load_trials(build_design(False), drop={"use": "yess"})


def test_too_many_trials_are_rejected():
    table = pd.DataFrame({"participant": 1, "trial": range(50_001), "target": 1, "response": 1})
    with pytest.raises(InputError, match="the limit is 50,000"):
        load_trials(table)


def test_too_many_categories_are_rejected():
    table = pd.DataFrame(
        {"participant": 1, "trial": range(101), "target": range(101), "response": 1}
    )
    with pytest.raises(InputError, match="2 to 100 categories, not 101"):
        load_trials(table)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    restarts=st.booleans(),
    removed=st.lists(st.integers(0, 23), min_size=1, max_size=5, unique=True),
    method=st.sampled_from(["missing", "invalid", "keep", "drop"]),
    order=st.permutations(range(24)),
    separators=st.sampled_from([",.", ";,", "\t.", "\t,", "|.", " ."]),
    line_ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "Results\n"]),
)
def test_pairs_do_not_depend_on_format_or_row_order(
    restarts, removed, method, order, separators, line_ending, preamble
):
    table = build_design(restarts)
    modified, filters = remove_trials(table.loc[order], removed, method)
    text = modified.to_csv(
        index=False, sep=separators[0], decimal=separators[1], lineterminator=line_ending
    )
    dataset = load_trials(write_table(preamble + text), **SETTINGS, **filters)
    assert list_paired_responses(dataset.trials) == list_expected_pairs(table, removed)
    assert dataset.report.scored == 24 - len(removed)


@pytest.mark.parametrize("max_key", [3, 2**31 - 1])
def test_rows_are_sorted_by_keys_of_any_size(max_key):
    keys = np.random.default_rng(0).choice(np.array([0, 1, max_key], np.int32), (3, 200))
    permutation, is_duplicate = sort_by_keys(*keys)
    assert permutation.tolist() == np.lexsort(keys[::-1]).tolist()
    assert is_duplicate.tolist() == (np.diff(keys[:, permutation]) == 0).all(axis=0).tolist()


def build_blocks(lengths_by_participant):
    rows = [
        (participant, block + 1, trial + 1, 1 + trial % 2)
        for participant, lengths in enumerate(lengths_by_participant)
        for block, length in enumerate(lengths)
        for trial in range(length)
    ]
    table = pd.DataFrame(rows, columns=["participant", "block", "trial", "target"])
    return table.assign(response=1 + table.index / 256)


@pytest.mark.parametrize(
    "lengths",
    [[[4, 4, 12]], [[4, 4, 4, 12]] * 3, [[2, 6, 6]] * 3, [[4, 4]] * 3 + [[8, 8]] * 3],
    ids=["one participant", "long test block", "short first block", "two groups"],
)
def test_blocks_of_different_planned_lengths_have_no_gaps(lengths):
    table = build_blocks(lengths)
    dataset = load_trials(table, **SETTINGS)
    assert dataset.report.marked == {}
    assert len(list_paired_responses(dataset.trials)) == len(table) - len(lengths)


def test_truncated_block_is_a_gap_among_blocks_of_different_lengths():
    table = build_blocks([[4, 4, 12]] * 3 + [[4, 3, 12]])
    assert load_trials(table, **SETTINGS).report.marked == {"after a gap": 1}

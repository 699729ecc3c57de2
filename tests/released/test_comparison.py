"""The comparisons on which the other modules rely can fail."""

import pytest

from tests.released.comparison import collect_key_paths, find_differences

EXPECTED = {"fits": [{"loss": 1.0}]}


@pytest.mark.parametrize(
    "actual",
    [
        {},
        {"fits": None},
        {"fits": []},
        {"fits": [{"score": 1.0}]},
        {"fits": [{"loss": None}]},
        {"fits": [{"loss": 1.0 + 1e-12}]},
    ],
)
def test_removed_renamed_or_changed_value_is_a_difference(actual):
    assert len(find_differences(EXPECTED, actual)) == 1


def test_added_key_is_ignored():
    assert find_differences(EXPECTED, {"fits": [{"loss": 1.0, "rank": 1}], "seed": 0}) == []


def test_key_paths_descend_into_lists_but_not_into_skipped_keys():
    value = EXPECTED | {"example": {"loss": 2.0}}
    assert collect_key_paths(value, {"example"}) == {"/fits", "/fits/loss", "/example"}

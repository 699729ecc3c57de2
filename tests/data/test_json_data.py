"""Tables in JSON and JSON Lines."""

import json
from pathlib import Path

import pytest

from catfit.errors import InputError
from tests.data.support import assert_matches_table, build_standard_table, load_trials, write_table

TABLE = build_standard_table()
RECORDS = json.loads(TABLE.to_json(orient="records"))


@pytest.mark.parametrize("name", ["trials.json", "trials.jsonl", "t.NDJSON", "trials.jsonl.gz"])
def test_records_are_read(name):
    TABLE.to_json(name, orient="records", lines=name != "trials.json")
    assert_matches_table(load_trials(Path(name)), TABLE)


def test_array_may_be_a_member_of_an_object():
    document = {"version": 7, "events": [{"event": "blur"}], "trials": RECORDS}
    assert_matches_table(load_trials(write_table(json.dumps(document), "t.json")), TABLE)


def test_line_may_contain_an_array():
    text = f"{json.dumps(RECORDS[:17])}\r\n\r\n{json.dumps(RECORDS[17:])}\r\n"
    assert_matches_table(load_trials(write_table(text, "t.jsonl")), TABLE)


def test_survey_with_nested_responses_can_be_excluded():
    records = [{"response": {"age": 20}, "screen": "survey"}, {"response": ["a"]}, *RECORDS]
    path = write_table(json.dumps(records), "t.json")
    assert_matches_table(load_trials(path, not_trials={"trial": ""}), TABLE)


def test_long_integer_ids_stay_distinct_beside_missing_values():
    records = [row | {"participant": 2**53 + index // 17} for index, row in enumerate(RECORDS)]
    path = write_table(json.dumps([{"screen": "intro"}, *records]), "t.json")
    assert list(load_trials(path).participants) == [str(2**53 + index) for index in range(3)]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n', "t.json", r"line 2, .*end the file's name in \.jsonl"),
        ('{"a": 1}\n\n{"a": \n', "t.jsonl", "not valid JSON in line 3"),
        ('{"a": 1}\n3\n', "t.jsonl", "line 2 of t.jsonl is not a JSON object"),
        ('{"trial": [1, 2]}', "t.json", "no array of objects.*records"),
        ("\n", "t.jsonl", "is empty"),
    ],
)
def test_invalid_document_is_rejected(text, name, message):
    with pytest.raises(InputError, match=message):
        load_trials(write_table(text, name))

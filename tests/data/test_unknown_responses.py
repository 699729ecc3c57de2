"""Responses that name no category."""

import pandas as pd
import pytest

from catfit.config.data import Data, Observer
from catfit.data.features import load_features
from catfit.errors import InputError
from tests.data.support import build_standard_table, load_trials

TABLE = pd.DataFrame(
    {"participant": 1, "trial": range(8), "target": [1, 2] * 4, "response": list("12q219q2")}
)


def test_error_lists_every_unknown_label():
    with pytest.raises(InputError, match=r"'9', 'q' in rows 3, 6, 7; .*unknown_responses"):
        load_trials(TABLE, "classification", stimuli="centres")


def test_unknown_responses_equal_listed_invalid_responses():
    dataset = load_trials(TABLE, stimuli="centres", unknown_responses="invalid")
    assert dataset.trials.valid.tolist() == [label in "12" for label in TABLE.response]
    assert (
        dataset.settings.sha256
        == load_trials(TABLE, stimuli="centres", invalid=["q", 9]).settings.sha256
    )
    assert any("(3 in all): '9', 'q'" in note for note in dataset.report.notes)


def test_observer_counts_unknown_responses_as_listed_invalid_responses():
    table, observer = TABLE.assign(size=[0, 1] * 4), Observer(features=["size"])
    unknown, listed = (
        load_features(Data.parse(settings), observer, table).dataset
        for settings in ({"unknown_responses": "invalid"}, {"invalid": ["q", 9]})
    )
    assert (unknown.settings.sha256, unknown.report.marked) == (
        listed.settings.sha256,
        listed.report.marked,
    )


def test_responses_that_are_all_unknown_remain_an_error():
    with pytest.raises(InputError, match="give responses under"):
        load_trials(TABLE.assign(response="f"), stimuli="centres", unknown_responses="invalid")


def test_production_rejects_the_setting():
    with pytest.raises(InputError, match="applies to labels"):
        load_trials(build_standard_table(), "production", unknown_responses="invalid")

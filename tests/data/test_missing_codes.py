"""Numeric codes for no response among productions, and real responses that resemble them."""

import numpy as np
import pandas as pd
import pytest

from catfit.errors import InputError
from tests.data.support import load_trials


def build_productions(sd=0.3, lapse=0.0, category_count=4, trial_count=2400, seed=0):
    rng = np.random.default_rng(seed)
    target = rng.integers(1, category_count + 1, trial_count)
    response = np.where(
        rng.random(trial_count) < lapse,
        rng.uniform(0, category_count + 2, trial_count),
        rng.normal(target + 0.5, sd),
    )
    participant, trial = np.divmod(np.arange(trial_count), 400)
    columns = {"participant": participant, "trial": trial, "target": target, "response": response}
    return pd.DataFrame(columns)


def insert_code(table, code, count=15):
    return table.assign(response=table.response.mask(table.index < count, code))


@pytest.mark.parametrize("lapse", [0, 0.05])
@pytest.mark.parametrize("code", [-1, 0, 9, 99, -999])
def test_recurring_code_is_rejected_with_its_value_and_rows(code, lapse):
    table = insert_code(build_productions(lapse=lapse), code)
    message = rf"response {code} .* in rows 1, 2, 3, 4, 5 and 10 more; .* invalid = \[{code}\]"
    with pytest.raises(InputError, match=message):
        load_trials(table, "production")


def test_code_is_named_in_the_units_of_the_table():
    table = build_productions()
    table = insert_code(table.assign(response=100 * table.response + 200), 999)
    with pytest.raises(InputError, match=r"invalid = \[999\]"):
        load_trials(table, borders=[300, 400, 500, 600, 700])


def test_code_among_integer_ratings_is_rejected():
    table = insert_code(build_productions().round(), -1)
    with pytest.raises(InputError, match=r"invalid = \[-1\]"):
        load_trials(table, "production")


def test_code_on_a_log_scale_is_rejected_with_advice():
    table = insert_code(build_productions(), 0)
    with pytest.raises(InputError, match=r"not positive .* list it as invalid"):
        load_trials(table, borders=[1, 2, 3, 4, 5], scale="log")


def test_code_listed_as_invalid_equals_an_empty_cell():
    table = build_productions()
    coded, empty = (
        load_trials(insert_code(table, -1), invalid=[-1]),
        load_trials(insert_code(table, np.nan)),
    )
    assert coded.settings.sha256 == empty.settings.sha256


@pytest.mark.parametrize("step", [None, 0.1, 0.5, 1])
@pytest.mark.parametrize("margin", [0, 0.2, 1])
@pytest.mark.parametrize(("sd", "lapse"), [(0.3, 0), (0.3, 0.2), (1, 0.02), (3, 0)])
def test_responses_at_the_ends_of_a_scale_are_scored(sd, lapse, margin, step):
    for category_count, trial_count in ((2, 2400), (3, 100), (7, 2400)):
        table = build_productions(sd, lapse, category_count, trial_count)
        response = np.round(table.response / step) * step if step else table.response
        response = response.clip(1 - margin, category_count + 1 + margin)
        borders = list(range(1, category_count + 2))
        dataset = load_trials(table.assign(response=response), "production", borders=borders)
        assert dataset.report.scored == trial_count


def test_value_listed_in_choices_is_scored():
    table = insert_code(build_productions().round(), -1)
    assert load_trials(table, choices=list(range(-1, 7))).report.scored == len(table)

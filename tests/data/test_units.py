"""Conversion from the user's units to positions."""

import math

import numpy as np
import pandas as pd
import pytest

from catfit.errors import InputError
from tests.data.support import load_trials


def build_table(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(participant="a", trial=frame.index)


def test_linear_borders_may_be_unequally_spaced():
    trials = build_table(target=["s", "l", "l", "s"], response=[15, 20, 50, 5])
    dataset = load_trials(trials, categories=["s", "l"], borders=[10, 20, 60])
    assert dataset.trials.response.tolist() == [1.5, 2, 2.75, 0.5]


def test_log_borders_interpolate_logarithmically():
    dataset = load_trials(
        build_table(target=[1, 2], response=[10, 1000]), borders=[1, 100, 10_000], scale="log"
    )
    assert dataset.trials.response == pytest.approx([1.5, 2.5])


def test_zero_on_a_log_scale_is_rejected():
    with pytest.raises(InputError, match="not positive in row 2"):
        load_trials(
            build_table(target=[1, 2], response=[10, 0]), borders=[1, 100, 10_000], scale="log"
        )


TWO_SETS = build_table(
    target=[1, 2, 1], response=[1, 2, 2], stimulus=[5, 15, 5], set=["a", "a", "b"]
)


def test_borders_may_differ_by_set():
    dataset = load_trials(TWO_SETS, borders={"a": [0, 10, 20], "b": [0, 20, 40]})
    assert dataset.trials.stimulus.tolist() == [1.5, 2.5, 1.25]


def test_set_without_borders_is_rejected():
    with pytest.raises(InputError, match="unknown label 'b' in row 3"):
        load_trials(TWO_SETS, borders={"a": [0, 10, 20]})


def test_stimuli_imply_borders_midway():
    trials = build_table(target=[1, 2, 3], response=[1, 2, 3])
    dataset = load_trials(trials, stimuli=[1, 2, 16], scale="log")
    assert dataset.trials.stimulus == pytest.approx([1.5, 2.25, 3.5])


def test_values_in_other_units_need_borders():
    with pytest.raises(InputError, match="check borders"):
        load_trials(build_table(target=[1, 2], response=[150.5, 250.5]))


def test_order_of_word_labels_is_not_inferred():
    with pytest.raises(InputError, match="not evident"):
        load_trials(build_table(target=["small", "large"], response=["small", "large"]))


def test_leading_zeros_distinguish_labels():
    trials = build_table(target=["011", "101"], response=["011", "11"])
    with pytest.raises(InputError, match="unknown label '11' in row 2"):
        load_trials(trials, "classification", categories=["011", "101"])


@pytest.mark.parametrize(
    ("settings", "bins"),
    [
        ({"resolution": 2}, [[1.4, 1.6], [2.4, 2.6]]),
        ({"choices": [5, 9, 15]}, [[-math.inf, 1.7], [2.2, math.inf]]),
        ({}, [[1.495, 1.505], [2.495, 2.505]]),
    ],
)
def test_response_bins_follow_the_recording_settings(settings, bins):
    trials = build_table(target=[1, 2], response=[5, 15])
    dataset = load_trials(trials, "production", with_bins=True, borders=[0, 10, 20], **settings)
    np.testing.assert_allclose(dataset.trials.bins, bins)


def test_invalid_response_code_is_a_valid_stimulus():
    trials = build_table(target=[1, 2], stimulus=[99, 150], response=[99, 2])
    dataset = load_trials(trials, borders=[0, 100, 200], invalid=[99])
    assert dataset.trials.stimulus.tolist() == [1.99, 2.5]
    assert dataset.trials.valid.tolist() == [False, True]


def test_classification_without_stated_stimuli_is_rejected():
    with pytest.raises(InputError, match=r'stimuli are not stated.* stimuli = "centres"'):
        load_trials(build_table(target=[1, 2], response=[1, 2]))


def test_shown_exemplars_without_stated_stimuli_are_rejected():
    trials = build_table(
        target=[1, 1, 2], response=[None, 1.2, 2.7], phase=["practice", "main", "main"]
    )
    with pytest.raises(InputError, match="stimuli are not stated"):
        load_trials(trials, "production")


def test_stimuli_may_be_the_category_centres():
    dataset = load_trials(build_table(target=[1, 2], response=[1, 2]), stimuli="centres")
    assert dataset.trials.stimulus.tolist() == [1.5, 2.5]


def test_unknown_keyword_for_stimuli_is_rejected():
    with pytest.raises(InputError, match="stimuli: expected numbers or \"centres\", not 'middle'"):
        load_trials(build_table(target=[1, 2], response=[1, 2]), stimuli="middle")

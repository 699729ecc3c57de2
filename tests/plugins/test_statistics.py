"""Custom statistics, on human and simulated trials."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import catfit
from catfit.config.reading import read_study
from catfit.models.core.estimates import Replications
from catfit.paradigms.binding import bind_study

SOURCE = """
import numpy as np

def max_deviation(trials):
    return np.nanmax(abs(trials.deviation), axis=1)

def early_target(trials):
    return np.ma.masked_invalid(trials.target[:, :7]).mean(axis=1) + trials.target.shape[1]

def random_value(trials):
    return np.random.normal(size=len(trials.target))
"""
MAX_DEVIATION_STUDY = {
    "model": "no-learning",
    "data": {"file": "trials.csv"},
    "statistics": {"max_deviation": "user.py:max_deviation"},
    "targets": ["max_deviation"],
}


@pytest.fixture(autouse=True)
def _write_source(_use_empty_directory):
    Path("user.py").write_text(SOURCE)


@pytest.fixture
def trials():
    catfit.simulate("no-learning", {"variance": 0.04}, replications=40, out="trials.csv")
    return pd.read_csv("trials.csv")


@pytest.fixture
def ragged_table():
    """Correct responses in sessions of two lengths, with none on the second trial."""
    lengths = [30] * 130 + [60] * 126
    table = pd.DataFrame({"participant": np.repeat(range(256), lengths)})
    table["trial"] = table.groupby("participant").cumcount() + 1
    table["target"] = table["response"] = 1 + table.trial % 2 * (table.trial % 3 + 1)
    offsets = np.random.default_rng(0).choice([0.2, 0.4, 0.6, 0.8], len(table))
    table["stimulus"] = table.target + offsets
    table.loc[table.trial == 2, "response"] = np.nan
    return table


@pytest.mark.slow
def test_human_and_simulated_trials_have_same_columns_and_bins(ragged_table):
    study = {"model": "no-learning", "statistics": {"early": "user.py:early_target"}}
    bound = bind_study(read_study(study), ragged_table)
    parameters = {"variance": 0, "v_c": 0.01, "response_exponent": 30}
    candidates = bound.model.spec.build_candidate(parameters)[None]
    simulated = bound.model.build_simulator().estimate_statistics(candidates, Replications(256, 0))
    expected = ragged_table.query("trial <= 7 and trial != 2").target.mean() + 60
    for values in (bound.describe_trials().values, simulated.values):
        assert values["early"] == pytest.approx([expected])
        np.testing.assert_array_equal(values["accuracy_by_position"], [[np.nan, 1, 1, 1, 1]])


def test_describe_averages_statistic_over_participants(trials):
    rows = trials.query("phase == 'main'")
    expected = (rows.response - rows.target - 0.5).abs().groupby(rows.participant).max().mean()
    statistics = catfit.describe(MAX_DEVIATION_STUDY).statistics
    assert statistics["max_deviation"] == pytest.approx(expected)


@pytest.mark.slow
def test_fit_to_statistic_recovers_parameter(trials, in_process):
    search = {"starts": 2, "candidates": 160}
    search |= {"finalist_replications": 512, "report_replications": 4000}
    best = catfit.fit(MAX_DEVIATION_STUDY, search=search, progress=False).best
    assert best.parameters["variance"] == pytest.approx(0.04, rel=0.12)


def test_random_statistic_is_rejected_in_study():
    study = {"model": "kfu-local", "statistics": {"jitter": "user.py:random_value"}}
    with pytest.raises(catfit.InputError, match="different values of jitter"):
        catfit.load_study(study)


def test_random_statistic_is_rejected_by_describe(trials):
    with pytest.raises(catfit.InputError, match="different values of jitter"):
        catfit.describe({"statistics": {"jitter": "user.py:random_value"}}, data=trials)


@pytest.mark.parametrize("reference", ["math:pi", "string:digits", "user.py:np.absent", "sys:path"])
def test_statistic_that_is_not_a_function_is_rejected(reference):
    with pytest.raises(catfit.InputError):
        catfit.load_study({"model": "kfu-local", "statistics": {"a": reference}})

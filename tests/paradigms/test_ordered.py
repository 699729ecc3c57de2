"""Simulated trial tables and figures of the production and classification tasks."""

from pathlib import Path

import pandas as pd
import pytest

import catfit


@pytest.fixture(scope="module", params=["trials.csv", "new/trials.parquet"])
def simulation(request, tmp_path_factory):
    """A simulation's result, and the table that it wrote."""
    path = tmp_path_factory.mktemp("simulation") / request.param
    result = catfit.simulate("kfu-local", replications=130, out=path)
    return result, pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def test_trial_table_has_documented_columns_and_row_per_trial(simulation):
    _, trials = simulation
    assert list(trials) == [
        *("participant", "trial", "phase", "block", "target", "stimulus", "response"),
        *("prototype_mean", "prototype_sd"),
    ]
    assert len(trials) == 130 * 492


def test_only_practice_trials_lack_response(simulation):
    _, trials = simulation
    assert trials.response.isna().equals(trials.phase == "practice")


def test_trial_table_reproduces_statistics(simulation):
    result, trials = simulation
    first_half = trials[trials.block.between(1, 6)]
    standard_deviation = (first_half.response - first_half.target - 0.5).std()
    assert standard_deviation == pytest.approx(result.statistics["sd_first_half"], rel=1e-5)


def test_single_replication_has_no_standard_errors():
    assert set(catfit.simulate(replications=1).standard_errors.values()) == {None}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "slope_name", "direction"),
    [("production", "push_slope", "fall"), ("classification", "assimilation_slope", "rise")],
)
def test_push_table_caption_has_direction_of_pushing_model(in_process, task, slope_name, direction):
    catfit.simulate("mlga-distrib", task=task, replications=40, out="trials.csv")
    result = catfit.describe("trials.csv", out="run")
    assert (result.statistics[slope_name] > 0) == (direction == "rise")
    assert f"A {direction} with the previous target is push" in Path("run/report.html").read_text()

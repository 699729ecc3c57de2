"""Fits by likelihood, on simulated experiments whose true parameters are known."""

import math
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import catfit
from catfit.config.reading import read_study
from catfit.fitting.coordinator import SearchCoordinator
from catfit.fitting.resolution import resolve_study
from catfit.models.core.estimates import Replications
from catfit.models.observers.bounded import ObserverParameters
from catfit.models.observers.kittur import FEATURES, PARENTS, KitturExperiment
from catfit.models.observers.simulation import simulate_responses
from catfit.storage.run_directory import RunDirectory
from tests.fitting.support import SHORT_DESIGN, run_in_process
from tests.support import DELTA_RULE, assert_same_run, search_mlflow_runs

pytestmark = pytest.mark.usefixtures("in_process")

POOLED_STUDY = {"likelihood": {"pooled": True, "held_out_blocks": 0}}
SEPARATE_STUDY = {
    "model": "kfu-local",
    "method": "likelihood",
    "search": {"starts": 2, "candidates": 96},
}
NO_LEARNING_STUDY = {"method": "likelihood", "model": "no-learning", "search": {"candidates": 16}}


def compute_loss(parameters, result, table):
    problem = resolve_study(read_study(result.study), table).build_problem()
    candidate = np.array([[parameters[name] for name in result.study.ranges]])
    return problem.evaluate(candidate, Replications(1024, 0)).loss[0]


def simulate_table(model, parameters=None, **options):
    catfit.simulate(model, parameters, out="trials.csv", **options)
    return pd.read_csv("trials.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task", "noise_parameters"),
    [
        ("mlga-distrib", "classification", {"response_exponent": 1.5, "lapse": 0.03}),
        ("mlga-local", "production", {"motor_sd": 0.15, "lapse": 0.02}),
        ("kfu-distrib", "production", {"motor_sd": 0.2, "lapse": 0.01}),
    ],
)
def test_fit_of_long_experiment_is_at_least_as_likely_as_true_parameters(
    model, task, noise_parameters
):
    truth = catfit.simulate(
        model, noise_parameters, task=task, replications=5, seed=3, out="trials.parquet"
    )
    result = catfit.fit(POOLED_STUDY, data="trials.parquet", model=model, progress=False)
    assert result.study.task == task
    # Twice the log-likelihood ratio is approximately chi-squared, with 1 df per parameter.
    assert 0 <= compute_loss(truth.parameters, result, "trials.parquet") - result.best.loss < 15
    assert result.best.statistics["bic"] < result.baseline.bic
    expected = truth.statistics["sd_second_half"]
    assert result.predicted.statistics["sd_second_half"] == pytest.approx(expected, rel=0.15)


@pytest.mark.slow
def test_fit_of_bounded_observer_is_at_least_as_likely_as_true_parameters():
    rng, truth = np.random.default_rng(0), ObserverParameters(0.05, 0, 0.8, 1, 0.6, 0.05, 1)
    stimuli = KitturExperiment(4, 300).draw_trials(("featural", "family"), 2, rng)
    trials = simulate_responses(stimuli, truth, rng, ())
    table = pd.DataFrame(trials.features, columns=FEATURES).assign(
        participant=np.repeat([1, 2], 300), target=trials.target, response=trials.response
    )
    study = POOLED_STUDY | {"observer": {"features": FEATURES, "parents": PARENTS}}
    result = catfit.fit(
        study, data=table, fixed={"missed_updates": 0}, search={"candidates": 160}, progress=False
    )
    # The margin allows for the particle filter's Monte Carlo error.
    assert result.best.loss <= compute_loss(truth._asdict(), result, table) + 0.5
    assert result.baseline.log_likelihood == pytest.approx(600 * math.log(0.5))


@pytest.fixture(scope="module")
def separate_fits(tmp_path_factory, shared_tracking_uri):
    """A fit for each of three participants who do not learn."""
    with run_in_process(tmp_path_factory.mktemp("separate"), shared_tracking_uri) as experiment:
        table = simulate_table("no-learning", {"variance": 0.09}, replications=3)
        result = catfit.fit(SEPARATE_STUDY, data=table, out="run", progress=False)
    return SimpleNamespace(table=table, result=result, experiment=experiment)


def test_each_participant_has_a_stored_fit(separate_fits):
    assert [fit.participant for fit in separate_fits.result.fits] == ["1", "2", "3"]
    assert separate_fits.result.table("fits")["participant"].to_pylist() == ["1", "2", "3"]


def test_last_blocks_are_held_out(separate_fits):
    scores = [fit.score for fit in separate_fits.result.fits]
    assert {(score.trials, score.held_out_trials) for score in scores} == {(400, 80)}


def test_information_criteria_count_free_parameters_and_fitted_trials(separate_fits):
    for score in (fit.score for fit in separate_fits.result.fits):
        assert score.aic == pytest.approx(8 - 2 * score.log_likelihood)
        assert score.bic == pytest.approx(4 * math.log(400) - 2 * score.log_likelihood)


def test_baseline_matches_closed_form(separate_fits):
    for fit in separate_fits.result.fits:
        # The maximum likelihood of normal deviations in bins of width 0.01.
        rows = separate_fits.table.query(f"participant == {fit.participant} and 1 <= block <= 10")
        variance = ((rows.response - rows.target - 0.5) ** 2).mean()
        expected = 400 * (math.log(0.01) - 0.5 * math.log(2 * math.pi * math.e * variance))
        assert fit.baseline.log_likelihood == pytest.approx(expected, abs=1.5)


def test_model_worse_than_baseline_is_reported(separate_fits):
    assert "worse than the no-learning baseline" in separate_fits.result.findings[0]


def test_each_participant_has_mlflow_run(separate_fits):
    _, runs = search_mlflow_runs(experiment=separate_fits.experiment)
    assert sorted(run.data.tags["catfit.kind"] for run in runs) == ["fit", *["participant"] * 3]


@pytest.mark.slow
def test_corrupt_run_is_repaired_from_shuffled_table(separate_fits):
    shutil.copytree(separate_fits.result.folder, "run")
    os.truncate(min(Path("run/candidates").iterdir()), 100)
    shuffled = separate_fits.table.sample(frac=1, random_state=0)
    catfit.fit(SEPARATE_STUDY, data=shuffled, out="run", progress=False)
    assert_same_run("run", separate_fits.result.folder)


def test_resuming_with_different_data_is_rejected(separate_fits):
    with pytest.raises(catfit.InputError, match=r"different study \(data.sha256"):
        catfit.fit(SEPARATE_STUDY, data=separate_fits.table[:-1], out=separate_fits.result.folder)


def test_later_start_gets_independent_finalists_of_other_participants(separate_fits):
    result = separate_fits.result
    resolved = resolve_study(read_study(SEPARATE_STUDY), separate_fits.table)
    problems = resolved.method.build_problems(resolved)
    independent_count = resolved.method.count_independent_starts(resolved.study, 3, 2)
    coordinator = SearchCoordinator(RunDirectory(result.folder), problems, independent_count)
    finalists = result.table("finalists").to_pandas().query("start == 0 and fit_id != 1")
    expected = finalists[list(result.study.ranges)].to_numpy().tolist()
    assert coordinator.build_job(2).warm_starts is None
    assert sorted(coordinator.build_job(3).warm_starts.tolist()) == sorted(expected)


@pytest.mark.slow
def test_only_warm_starts_depend_on_other_participants(separate_fits):
    table, group_result = separate_fits.table.query("participant == 2"), separate_fits.result
    result = catfit.fit(SEPARATE_STUDY, data=table, progress=False)
    group_losses = group_result.table().to_pandas().query("fit_id == 1").loss.to_numpy()
    is_equal = result.table()["loss"].to_numpy() == group_losses
    assert is_equal[:96].all()
    assert not is_equal[96:].all()
    assert result.best.loss == pytest.approx(-group_result.fits[1].score.log_likelihood, abs=0.01)


@pytest.mark.slow
def test_extended_fit_equals_fresh_fit_despite_warm_starts():
    table = simulate_table("kfu-local", design=SHORT_DESIGN, replications=3)
    for start_count, directory in ((2, "run"), (4, "run"), (4, "fresh")):
        search = {"starts": start_count, "candidates": 16}
        catfit.fit(SEPARATE_STUDY, data=table, search=search, out=directory, progress=False)
    assert_same_run("run", "fresh")


def test_tie_with_baseline_is_reported():
    table = simulate_table("no-learning", {"variance": 0.001}, replications=2)
    ranges = {"motor_sd": (0.01, 30), "lapse": (1e-4, 1)}
    findings = catfit.fit(
        NO_LEARNING_STUDY, data=table, fixed={"variance": 0}, ranges=ranges, progress=False
    ).findings
    assert "tied with the no-learning baseline overall, and better in 0" in findings[0]
    assert findings[1].endswith("tied with the baseline.")


def test_impossible_held_out_response_is_reported():
    table = simulate_table("no-learning", {"variance": 0.001}, replications=2)
    table.loc[table.index[-1], "response"] += 2.5
    fixed = {"variance": 0, "lapse": 0}
    result = catfit.fit(NO_LEARNING_STUDY, data=table, fixed=fixed, progress=False)
    assert result.best.statistics["held_out_log_likelihood"] is None
    assert result.findings[1].endswith("a probability near 0; allow lapses. They include 2.")


@pytest.mark.slow
def test_divergence_in_held_out_trials_is_reported_and_does_not_change_fit():
    original = simulate_table("kfu-local", design=SHORT_DESIGN, replications=1)
    extreme = original.assign(response=original.response.mask(original.index == 62, 30.5))
    study = {"model": f"{DELTA_RULE}:DeltaRule", "method": "likelihood", "fixed": {"pull": 1.9}}
    study["search"] = {"starts": 1, "candidates": 16}
    first, second = (catfit.fit(study, data=table, progress=False) for table in (original, extreme))
    assert second.fits[0].parameters == first.fits[0].parameters
    assert (first.fits[0].held_out_runaways, second.fits[0].held_out_runaways) == (0, 1)
    assert any("diverges in the held-out trials" in finding for finding in second.findings)

"""Intervals and profiles, against closed forms."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import catfit
from catfit.config.reading import read_study
from catfit.fitting.methods.statistics.densities import StudentKernel
from catfit.fitting.resolution import resolve_study
from catfit.fitting.uncertainty.posterior import Draws
from catfit.models.core.estimates import Replications
from catfit.search.space import Space
from tests.analyses.support import build_linear_study, copy_as_interrupted
from tests.support import search_mlflow_runs

# The posterior is normal: a has mean 1 and SD 0.2, and b has mean 0 and SD 0.2 √2.
STUDY = build_linear_study("exact", ranges={"a": [-4, 4], "b": [-4, 4], "unused": [0.01, 100]})
HALF_WIDTH = 0.2 * stats.norm.ppf(0.95)


@pytest.fixture(scope="module")
def point_estimate(module_directory):
    return catfit.fit(STUDY, out=module_directory / "run", progress=False)


@pytest.fixture(scope="module")
def result(point_estimate):
    """The finished fit `point_estimate`, with intervals added."""
    return catfit.fit(STUDY, out=point_estimate.folder, uncertainty=True, progress=False)


@pytest.fixture
def posterior(result):
    (fit,) = result.uncertainty.fits
    return fit


def test_adding_intervals_keeps_the_best_fit(result, point_estimate):
    assert result.best == point_estimate.best


def test_intervals_equal_those_of_the_normal_posterior(posterior):
    a, b = posterior.parameters["a"], posterior.parameters["b"]
    assert (a.low, a.high) == pytest.approx((1 - HALF_WIDTH, 1 + HALF_WIDTH), abs=0.05)
    assert (b.low, b.high) == pytest.approx((-HALF_WIDTH * 2**0.5, HALF_WIDTH * 2**0.5), abs=0.08)


def test_correlation_equals_that_of_the_normal_posterior(posterior):
    assert posterior.correlations[0][1] == pytest.approx(-(0.5**0.5), abs=0.08)


def test_prediction_interval_follows_the_parameter_interval(posterior):
    expected = 2 * posterior.parameters["a"].high
    assert posterior.predictions["twice"].high == pytest.approx(expected, abs=0.1)


def test_islands_converge_on_a_normal_posterior(posterior):
    assert posterior.converged


def test_only_the_unused_parameter_is_unidentified(result, posterior):
    statuses = {name: interval.status for name, interval in posterior.parameters.items()}
    assert statuses == {"a": "identified", "b": "identified", "unused": "unidentified"}
    assert any(finding.startswith("Unidentified: unused.") for finding in result.findings)


def test_profile_equals_the_squared_standardized_residual(result):
    profile = result.table("profiles").to_pandas().query("profiled == 'a' and held_at > -3")
    assert len(profile)
    assert profile.loss.to_numpy() == pytest.approx(((profile.held_at - 1) / 0.2) ** 2, abs=1.5)


def test_intervals_are_exported_to_mlflow(result, posterior):
    runs = [run for run in search_mlflow_runs()[1] if run.data.tags["catfit.kind"] == "uncertainty"]
    assert [run.data.metrics["a_low"] for run in runs] == [posterior.parameters["a"].low]


@pytest.mark.usefixtures("any_executor")
def test_resuming_with_a_truncated_part_gives_the_same_intervals(result):
    directory = copy_as_interrupted(result, "draws")
    resumed = catfit.fit(STUDY, out=directory, uncertainty=True, progress=False)
    assert resumed.uncertainty == result.uncertainty


@pytest.mark.slow
@pytest.mark.usefixtures("in_process")
def test_changing_the_level_updates_exported_tables_and_figures(result):
    shutil.copytree(result.folder, "run")
    catfit.report("run")
    previous_figure = Path("run/figures/profiles.pdf").read_bytes()
    updated = catfit.fit(STUDY, out="run", uncertainty=True, level=0.5, progress=False)
    exported = pd.read_csv("run/tables/intervals.csv")
    assert exported.low.tolist() == pytest.approx(updated.table("intervals")["low"].to_pylist())
    assert Path("run/figures/profiles.pdf").read_bytes() != previous_figure


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_low_credible_level_does_not_identify_more_parameters(level):
    candidates = np.linspace([0, 0], [0.7, 0.3], 100)
    draws = Draws(candidates, np.full(100, 0.01), np.zeros(100), np.zeros(100))
    space = Space(dict.fromkeys("ab", (0, 1)), dict.fromkeys("ab", "linear"))
    assert draws.find_unidentified(space, level).tolist() == [True, False]


@pytest.mark.slow
@pytest.mark.usefixtures("in_process")
def test_likelihood_interval_of_a_variance_equals_the_chi_squared_interval():
    catfit.simulate("no-learning", {"variance": 0.09}, replications=2, out="trials.csv")
    study = {
        "model": "no-learning",
        "fixed": {"lapse": 0, "motor_sd": 0},
        "likelihood": {"held_out_blocks": 0},
    }
    result = catfit.fit(study, data="trials.csv", uncertainty=True, level=0.8, progress=False)
    participants = pd.read_csv("trials.csv").query("phase == 'main'").groupby("participant")
    for fit, (_, trials) in zip(result.uncertainty.fits, participants, strict=True):
        squared_error = ((trials.response - trials.target - 0.5) ** 2).sum()
        expected = squared_error / stats.chi2.ppf([0.9, 0.1], 480)
        variance = fit.parameters["variance"]
        assert (variance.low, variance.high) == pytest.approx(expected, rel=0.015)


def test_kernel_for_few_participants_is_a_product_of_t_densities():
    problem = resolve_study(read_study(build_linear_study("exact"))).build_problem()
    evaluation = problem.evaluate(np.array([[1, 0], [1.6, -0.2]]), Replications(1, 0))
    kernel = StudentKernel.from_samples(problem.loss.targets, {}, participant_count=3)
    energy = kernel.compute_energy(evaluation)
    expected = (stats.t.logpdf([3, 2], 2) - stats.t.logpdf(0, 2)).sum()
    assert energy[0] - energy[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"uncertainty": True, "level": 90}, "level must lie"),
        ({"search": {"sampler": "gradient"}}, "exact likelihood"),
    ],
)
def test_invalid_fit_is_rejected_before_writing(settings, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.fit(**settings)
    assert not Path("runs").exists()

"""Parameter and model recovery, and the experiments simulated for them."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catfit
from catfit.analyses.recover import refits
from catfit.analyses.recover.data_sets import GeneratorSpec, simulate_experiments
from catfit.config.reading import read_study
from catfit.fitting.resolution import resolve_study
from catfit.models.core.estimates import Replications
from tests.analyses.support import (
    SHORT_DESIGN,
    SMALL_BUDGET,
    build_linear_study,
    copy_as_interrupted,
    get_model_reference,
)


def recover_mean(output_directory):
    """Recover `a`, which is the mean of 50 normal values with unit variance: 25 each of x and y."""
    return catfit.recover(
        build_linear_study("flat", ranges={"a": [-4, 4]}, search=SMALL_BUDGET | {"candidates": 64}),
        data_sets=40,
        participants=25,
        true={"a": (-2, 2)},
        uncertainty=True,
        out=output_directory,
        progress=False,
    )


@pytest.fixture(scope="module")
def mean_result(module_directory):
    return recover_mean(module_directory / "run")


@pytest.mark.slow
def test_rms_error_equals_the_standard_error_of_a_mean(mean_result):
    (a,) = mean_result.parameters
    assert a.rms_error == pytest.approx(50**-0.5, rel=0.35)  # Monte Carlo error adds to it


@pytest.mark.slow
def test_recovered_values_correlate_with_the_true_values(mean_result):
    assert mean_result.parameters[0].correlation > 0.98


@pytest.mark.slow
def test_intervals_have_nominal_coverage(mean_result):
    coverage = mean_result.parameters[0].coverage
    assert coverage.low < 0.9 < coverage.high


@pytest.mark.slow
@pytest.mark.usefixtures("any_executor")
def test_resuming_with_a_truncated_part_gives_the_same_recovery(mean_result):
    resumed = recover_mean(copy_as_interrupted(mean_result, "fits/flat/candidates"))
    assert resumed.parameters == mean_result.parameters


def test_refits_of_other_simulated_data_are_not_reused(monkeypatch):
    study = build_linear_study("flat", ranges={"a": [-4, 4]}, search=SMALL_BUDGET)
    recover = partial(catfit.recover, study, data_sets=3, participants=25, progress=False)
    stored = recover(out="stored")

    def simulate_other_experiments(spec, keys):
        return simulate_experiments(spec, [(*key[:2], key[2] + 1000) for key in keys])

    monkeypatch.setattr(refits, "simulate_experiments", simulate_other_experiments)
    resumed = recover(out=copy_as_interrupted(stored, "fits/flat/candidates"))
    assert resumed.parameters == recover(out="fresh").parameters != stored.parameters


@pytest.fixture(scope="module")
def likelihood_result(module_directory):
    catfit.simulate(
        "kfu-local", {"motor_sd": 0.1}, design=SHORT_DESIGN, replications=3, out="trials.csv"
    )
    return catfit.recover(
        {"method": "likelihood", "search": {"starts": 1}, "ranges": {"sigma0": [0.1, 10]}},
        models=["no-learning", "kfu-local"],
        data="trials.csv",
        data_sets=6,
        participants=[1, 10],
        true={"motor_sd": (0.05, 0.1), "lapse": 0.001, "v_c": (1, 4)},
        out=module_directory / "likelihood",
        progress=False,
    )


@pytest.mark.slow
def test_bic_recovers_the_generating_model(likelihood_result):
    assert likelihood_result.matrices[-1].confusion["kfu-local"]["kfu-local"] == 1


@pytest.mark.slow
def test_refits_reach_the_likelihood_of_the_true_parameters(likelihood_result):
    fits = likelihood_result.table("fits").to_pandas().dropna(subset="true_loss")
    assert len(fits) == 12
    assert (fits.loss <= fits.true_loss + 0.1).all()


@pytest.mark.parametrize("task", ["production", "classification"])
def test_simulated_responses_equal_those_read_from_the_simulated_table(task):
    catfit.simulate("kfu-local", task=task, design=SHORT_DESIGN, replications=3, out="a.parquet")
    study = read_study(model="kfu-local", method="likelihood")
    model = resolve_study(study, pd.read_parquet("a.parquet")[:-7]).model
    simulator, replications = model.build_simulator(), Replications(5, 1)
    candidate = model.spec.build_candidate({"sigma0": 1, "v_c": 0.1})
    (columns,) = simulator.iter_trial_tables(candidate, replications)
    expected = resolve_study(study, pd.DataFrame(columns)).model.trials
    actual = simulator.simulate_responses(candidate, replications)
    for name in ("starts", "target", "valid", "response"):
        assert_array_equal(getattr(actual, name), getattr(expected, name))
    assert_allclose(actual.bins[actual.valid], expected.bins[expected.valid], atol=0.01)


@pytest.fixture(scope="module")
def pooled_experiments():
    """30 experiments with 20 participants each, and a true SD of 1."""
    study = read_study(
        model=get_model_reference("pooled"), ranges={"s": [0.1, 10]}, targets={"sd": 1, "mean": 0}
    )
    resolved = resolve_study(study)
    spec = GeneratorSpec(resolved.build_problem(), resolved.method, None, {"s": (1, 1)}, 20)
    return simulate_experiments(spec, [(index,) for index in range(30)])


def test_pooled_statistic_has_the_standard_error_of_the_experiment_size(pooled_experiments):
    tolerances = [experiment.data.loss.targets["sd"].tolerance for experiment in pooled_experiments]
    assert np.mean(tolerances) == pytest.approx((2 * 20) ** -0.5, rel=0.15)


def test_experiments_have_distinct_seeds(pooled_experiments):
    assert len({experiment.seed for experiment in pooled_experiments}) == 30


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"participants": 2}, "at least 3"),
        ({"true": {"v_c": 50}}, "within the range"),
        ({"data_sets": 10**5, "participants": [8, 16]}, "exceed the limit"),
    ],
)
def test_invalid_recovery_is_rejected_before_writing(settings, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.recover(**settings)
    assert not Path("runs").exists()

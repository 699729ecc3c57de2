"""Model comparison by statistics and by likelihood."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import catfit
from tests.analyses.support import SHORT_DESIGN, build_linear_study, get_model_reference
from tests.support import DELTA_RULE

POOLED_PARTICIPANT_COUNT = 5


@pytest.fixture(scope="module")
def statistics_result(module_directory):
    """In `flat`, x equals y, so each is at best 3 tolerances from its target."""
    targets = {"x": {"value": 0, "tolerance": 0.2}, "y": {"value": 1.2, "tolerance": 0.2}}
    study = build_linear_study("line", targets=targets)
    models = [get_model_reference("flat"), get_model_reference("line")]
    return catfit.compare(study, models=models, out=module_directory / "run", progress=False)


def test_best_model_is_first_and_acceptable_at_every_tolerance(statistics_result):
    line = statistics_result.models[0]
    assert (line.model, line.acceptable_at) == ("functions.py:line", {1: True, 2: True, 4: True})


def test_restricted_model_reports_its_missed_targets_and_tolerance(statistics_result):
    _, flat = statistics_result.models
    assert (flat.missed, flat.acceptable_at) == (["x", "y"], {1: False, 2: True, 4: True})


def test_restricted_model_has_the_least_squares_loss(statistics_result):
    assert statistics_result.models[1].loss == pytest.approx(2 * 3**2, rel=0.3)


def test_models_with_different_losses_are_distinguishable(statistics_result):
    assert statistics_result.indistinguishable == []


def test_assumed_tolerances_give_no_statistical_test(statistics_result):
    assert statistics_result.models[0].score is None
    assert any("no statistical test" in finding for finding in statistics_result.findings)


def test_report_rebuilds_a_moved_comparison(statistics_result):
    original = Path(statistics_result.folder)
    moved = original.rename(Path("moved").resolve())
    try:
        shutil.rmtree(moved / "figures")
        assert catfit.report(moved).models == statistics_result.models
        assert (moved / "figures/fit_and_predictions.pdf").read_bytes().startswith(b"%PDF")
        assert len(pd.read_csv(moved / "tables/statistics.csv")) == 4
    finally:
        moved.rename(original)


@pytest.fixture(scope="module")
def likelihood_result():
    catfit.simulate(
        "kfu-local", {"motor_sd": 0.1}, design=SHORT_DESIGN, replications=3, out="trials.csv"
    )
    study = {"method": "likelihood", "search": {"starts": 1}, "ranges": {"sigma0": [0.1, 10]}}
    models = ["no-learning", "kfu-local"]
    return catfit.compare(study, models=models, data="trials.csv", progress=False)


@pytest.mark.slow
def test_generating_model_is_best_for_every_participant(likelihood_result):
    best = likelihood_result.models[0]
    assert (best.model, best.best_for, best.bic_gap.size) == ("kfu-local", 3, 0)


@pytest.mark.slow
def test_bic_gap_is_the_difference_from_the_best_model(likelihood_result):
    best, other = likelihood_result.models
    assert other.bic_gap.size == pytest.approx(other.score.bic - best.score.bic)


@pytest.fixture(scope="module")
def pooled_table(module_directory):
    path = module_directory / "pooled.csv"
    catfit.simulate(
        "kfu-local", design=SHORT_DESIGN, replications=POOLED_PARTICIPANT_COUNT, out=path
    )
    return path


@pytest.fixture(scope="module")
def pooled_result(pooled_table):
    study = {"likelihood": {"pooled": True, "held_out_blocks": 0}, "search": {"starts": 1}}
    study |= {"ranges": {"v_c": [0.1, 1]}, "fixed": {"lapse": 0}}
    models = ["no-learning", "relative", "kfu-local"]
    return catfit.compare(study, models=models, data=pooled_table, progress=False)


def compute_participant_log_likelihoods(model, table):
    """Fit each participant separately, with all parameters fixed except a negligible lapse."""
    study = {
        "model": model.model,
        "fixed": {name: value for name, value in model.parameters.items() if name != "lapse"},
        "ranges": {"lapse": [1e-15, 1e-14]},
        "search": {"starts": 1},
        "likelihood": {"held_out_blocks": 0},
    }
    fits = catfit.fit(study, data=table, progress=False).fits
    return np.array([fit.score.log_likelihood for fit in fits])


@pytest.mark.slow
def test_inactive_parameters_are_not_searched(pooled_result):
    assert {model: list(study.ranges) for model, study in pooled_result.studies.items()} == {
        "no-learning": ["variance"],
        "relative": ["spacing", "repeat_variance", "step_variance"],
        "kfu-local": ["sigma0", "v_c", "motor_sd"],
    }


@pytest.mark.slow
def test_pooled_bic_gap_has_the_paired_standard_error_over_participants(
    pooled_result, pooled_table
):
    best, _, worst = pooled_result.models
    differences = 2 * (
        compute_participant_log_likelihoods(best, pooled_table)
        - compute_participant_log_likelihoods(worst, pooled_table)
    )
    expected_error = differences.std(ddof=1) * POOLED_PARTICIPANT_COUNT**0.5
    assert pooled_result.data.participants == POOLED_PARTICIPANT_COUNT
    assert worst.bic_gap.size == pytest.approx(worst.score.bic - best.score.bic)
    assert worst.bic_gap.standard_error == pytest.approx(expected_error, rel=1e-3)


@pytest.mark.slow
def test_plugins_with_the_same_label_are_rejected():
    for directory in ("a", "b"):
        Path(directory).mkdir()
        Path(directory, "m.py").write_text(DELTA_RULE.read_text().replace("delta-rule", directory))
    with pytest.raises(catfit.InputError, match=r"same name, m\.py:DeltaRule"):
        catfit.compare(models=["a/m.py:DeltaRule", "b/m.py:DeltaRule"])


def test_range_of_an_inactive_parameter_is_rejected_for_a_single_model():
    with pytest.raises(catfit.InputError, match="v_c is not searched in this task"):
        catfit.load_study(model="relative", ranges={"v_c": [1, 2]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": ["kfu-local", "KFU-local"]}, "same name"),
        ({"fixed": {"eps_pis": 1}}, "none of these models has"),
        (
            {"models": ["kfu-local", "no-learning"], "fixed": {"variance": 1}},
            "for no-learning: every parameter is fixed",
        ),
    ],
)
def test_invalid_comparison_is_rejected_before_writing(settings, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.compare(**settings)
    assert not Path("runs").exists()

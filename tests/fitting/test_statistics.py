"""Verdicts, intervals and true ranges in fits to statistics."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import catfit
from tests.fitting.support import LINE_STUDY, SHORT_DESIGN, SMALL_SEARCH

pytestmark = pytest.mark.usefixtures("function_models")

NORMAL_STUDY = {
    "model": "user.py:normal",
    "ranges": {"centre": [-3, 3], "width": [0.1, 10]},
    "targets": {"x": 1, "square": 2},
    "search": {"starts": 4},
}
TINY_SEARCH = SMALL_SEARCH | {"candidates": 48}


@pytest.mark.slow
def test_model_that_misses_targets_has_no_acceptable_fits():
    search = TINY_SEARCH | {"sampler": "tpe"}
    result = catfit.fit(model="kfu-distrib", search=search, progress=False)
    assert "can't meet the targets" in result.findings[0]
    expected = {"count": 0, "starts": 0, "parameters": {}, "statistics": {}}
    assert result.acceptable.model_dump() == expected


def test_search_in_which_every_candidate_diverges_has_no_best_fit():
    result = catfit.fit({"ranges": {"eps_psi": [500, 1000]}}, search=TINY_SEARCH, progress=False)
    assert (result.best, result.runaway_candidates) == (None, 96)
    assert "diverged" in Path(result.folder, "report.html").read_text()


@pytest.mark.slow
def test_design_with_30_categories_is_fitted_with_fixed_parameter():
    study = {"design": {"categories": 30, "blocks": 2, "repeats": 3}, "model": "kfu-local"}
    search = TINY_SEARCH | {"sampler": "qmc"}
    best = catfit.fit(study, search=search, fixed={"v_c": 1}, progress=False).best
    assert best.parameters["v_c"] == 1
    assert np.shape(best.curves["push_table"].values) == (30, 30)


@pytest.mark.slow
@pytest.mark.parametrize("category_count", [2, 12, 30])
def test_default_ranges_let_distributed_learner_learn(category_count):
    design = {"categories": category_count, "blocks": 6, "repeats": 120 // category_count}
    budget = {"starts": 6, "candidates": 320, "replications": 16}
    budget |= {"finalists": 1, "finalist_replications": 64, "report_replications": 128}
    study = {"design": design, "targets": {"accuracy_last_block": 0.8}, "search": budget}
    assert catfit.fit(study, progress=False).best.acceptable


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_replications_increase_until_noisy_model_meets_reachable_targets(seed):
    result = catfit.fit(NORMAL_STUDY, seed=seed, progress=False)
    assert "meets every target" in result.findings[0]
    assert result.best.standard_errors["square"] < 0.02 / 3
    centre, width = result.best.parameters.values()
    assert (centre, centre**2 + width**2) == pytest.approx((1, 2), abs=0.02)


@pytest.mark.slow
def test_verdict_is_undetermined_if_tolerance_is_below_attainable_monte_carlo_error():
    targets = {"x": 1, "square": {"value": 2, "tolerance": 1e-4}}
    result = catfit.fit(NORMAL_STUDY | {"targets": targets}, progress=False)
    assert result.verdict == "undetermined"
    assert "Monte Carlo error of square" in result.findings[0]


@pytest.mark.slow
def test_true_range_is_sampled_on_scale_of_parameter():
    result = catfit.recover(
        LINE_STUDY,
        data_sets=60,
        participants=5,
        true={"a": (0.01, 1)},
        search={"starts": 1, "candidates": 16},
        progress=False,
    )
    assert np.median(result.table("estimates")["true"]) == pytest.approx(0.505, abs=0.2)


@pytest.mark.slow
def test_interval_from_measured_tolerances_is_t_interval_of_mean():
    Path("variance.py").write_text(
        "import numpy as np\ndef square(trials):\n    return np.nanmean(trials.deviation**2, 1)"
    )
    catfit.simulate(
        "no-learning", {"variance": 0.09}, design=SHORT_DESIGN, replications=12, out="trials.csv"
    )
    study = {"model": "no-learning", "data": {"file": "trials.csv"}, "targets": ["square"]}
    study |= {"statistics": {"square": "variance.py:square"}, "search": SMALL_SEARCH}
    result = catfit.fit(study, uncertainty=True, progress=False)
    trials = pd.read_csv("trials.csv").query("phase == 'main'")
    squares = ((trials.response - trials.target - 0.5) ** 2).groupby(trials.participant).mean()
    half_width = 1.796 * squares.sem()  # Student's t with 11 degrees of freedom
    interval = result.uncertainty.fits[0].parameters["variance"]
    assert result.uncertainty.kernel == "measured"
    assert interval.median == pytest.approx(squares.mean(), abs=0.4 * half_width)
    assert interval.high - interval.low == pytest.approx(2 * half_width, rel=0.25)

"""Every learner in both tasks, trial by trial against the reference, with optional parameters."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from catfit.models.core.block_design import BlockDesign
from catfit.models.core.estimates import Replications
from catfit.models.core.simulator import Simulator
from catfit.models.kernels.packing import pack_lanes, unpack_lanes
from catfit.models.registry import LEARNERS
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION
from tests.models import reference
from tests.models.support import (
    assert_close,
    assert_statistics_close,
    build_choice_grid,
    build_model,
    build_uniform_design,
    create_kernel,
    create_reference_learner,
    draw_schedule,
    list_blocks,
    unpack_output,
)

LANE_COUNT = 21
LANES = np.arange(LANE_COUNT)
VARIED_RANGES = {
    "response_exponent": (0.3, 4),
    "lapse": (0, 0.5),
    "motor_sd": (0, 0.4),
    "error_gain": (1, 2),
    "transition": (0.98, 1.02),
    "process_noise": (0, 0.01),
    "recency": (0, 0.3),
    "spacing": (0.7, 1.2),
    **{f"v_c_{c}": (0.15, 0.6) for c in range(1, 5)},
}


def draw_candidates(model):
    """Return three default candidates, then random ones."""
    rng = np.random.default_rng(0)
    ranges = {
        name: bounds for name, bounds in VARIED_RANGES.items() if name in model.parameter_names
    }
    overrides = [{name: rng.uniform(*bounds) for name, bounds in ranges.items()} for _ in LANES[3:]]
    return np.array([model.build_candidate(values) for values in [{}] * 3 + overrides])


def sample_reference_response(task, learner, p, trial, choices):
    target, stimulus, noise, uniform = trial
    if task is CLASSIFICATION:
        probabilities = reference.compute_choice_probabilities(
            learner, stimulus, p["response_exponent"], p["lapse"]
        )
        return 1.0 + (uniform[:, None] >= probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    sd = np.sqrt(learner.variances[LANES, target] + p["motor_sd"] ** 2)
    response = learner.means[LANES, target] + sd * noise
    is_lapse = uniform < p["lapse"]
    quantile = np.divide(uniform, p["lapse"], out=np.zeros(LANE_COUNT), where=is_lapse)
    if not choices:
        return np.where(is_lapse, quantile * (learner.category_count + 2), response)
    nearest = np.abs(response[:, None] - choices).argmin(axis=1)
    return np.array(choices)[np.where(is_lapse, (quantile * len(choices)).astype(int), nearest)]


def assert_matches_reference(model, task, choices=(), traced=False):
    design, candidates = build_uniform_design(4, 2, 8), draw_candidates(model)
    schedule, grid = draw_schedule(design, LANE_COUNT, 1, task), build_choice_grid(choices)
    kernel = create_kernel(model, task, 4, schedule.target.shape, traced=traced, grid=grid)
    output = unpack_output(kernel.run_schedule(pack_lanes(candidates), schedule), LANE_COUNT)
    learner = create_reference_learner(model, {}, 4, candidates)
    p = dict(zip(model.parameter_names, candidates.T, strict=False))
    targets = unpack_lanes(schedule.target, LANE_COUNT).T.astype(int)
    inputs = schedule.stimulus[:, :, 0], schedule.noise, schedule.uniform
    draws = (unpack_lanes(array, LANE_COUNT).T.astype(float) for array in inputs)

    for t, trial in enumerate(zip(targets, *draws, strict=True)):
        (target, exemplar, *_), is_practice = trial, t < design.practice_trial_count
        expected = {
            "prototype_mean": learner.means[LANES, target],
            "prototype_sd": np.sqrt(learner.variances[LANES, target]),
        }
        label, correct = target, np.ones(LANE_COUNT, bool)
        if not is_practice:
            response = sample_reference_response(task, learner, p, trial, choices)
            correct = np.floor(response) == target
            assert_array_equal(output["correct"][:, t], correct)
            deviation = response - target - (0.5 if task is PRODUCTION else 0)
            expected |= {"response": response, "deviation": deviation}
            if task is PRODUCTION:
                exemplar, label = response, np.clip(response, 0, 5).astype(int)
        if traced:
            expected |= {"category_mean": learner.means, "category_variance": learner.variances}
            expected["category_evidence"] = reference.compute_evidence(learner, exemplar)
        for name, value in (expected | {"exemplar": exemplar}).items():
            assert_close(output[name][:, t], value, 1e-6, 1e-6, err_msg=f"{name}, trial {t}")
        learner.learn_exemplar(exemplar, label, is_practice, ~correct)
    assert 0.1 < output["correct"][:, design.practice_trial_count :].mean() < 0.95


@pytest.mark.parametrize("name", LEARNERS)
def test_production_matches_the_reference(name):
    assert_matches_reference(build_model(name, "float64")[0], PRODUCTION)


@pytest.mark.parametrize("name", LEARNERS)
def test_classification_matches_the_reference(name):
    model, _ = build_model(name, "float64", CLASSIFICATION)
    assert_matches_reference(model, CLASSIFICATION, traced=name in ("exemplar", "kfu-distrib"))


def test_production_among_choices_matches_the_reference():
    model, _ = build_model("relative", "float64")
    assert_matches_reference(model, PRODUCTION, choices=(0.5, 1.2, 1.7, 2.5, 3.0, 4.4, 5.5))


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("mlga-local", CLASSIFICATION),
        pytest.param("kfu-distrib", PRODUCTION, marks=pytest.mark.slow),
    ],
)
def test_variance_by_category_matches_the_reference(name, task):
    model = build_model(name, "float64", task)[0].split_by_category(["v_c"], 4)
    assert [n for n in model.parameter_names if "v_c" in n] == [f"v_c_{c}" for c in range(1, 5)]
    assert_matches_reference(model, task)


@pytest.mark.parametrize(
    ("name", "precision", "design"),
    [
        ("mlga-distrib", "float32", build_uniform_design(4, 3, 9)),
        pytest.param(
            "kfu-local", "float64", BlockDesign(((20, 11), (9, 25)), 0), marks=pytest.mark.slow
        ),
        pytest.param(
            "kfu-distrib",
            "float32",
            BlockDesign(((20, 20, *[1] * 96, 20, 20),) * 2, 2),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["4 categories", "2 without practice", "100 categories"],
)
def test_classification_statistics_match_the_reference(name, precision, design):
    model, _ = build_model(name, precision, CLASSIFICATION)
    simulator, candidate = Simulator(model, CLASSIFICATION, design), model.build_candidate({})
    replications = Replications(37, seed=2)
    actual = simulator.estimate_statistics(candidate[None], replications, False).values
    assert set(actual) == {*CLASSIFICATION.all_statistics, *CLASSIFICATION.curves}

    (table,), blocks = simulator.iter_trial_tables(candidate, replications), list_blocks(design)
    target, response, stimulus, prototype = (
        np.asarray(table[column]).reshape(37, -1)[:, design.practice_trial_count :]
        for column in ("target", "response", "stimulus", "prototype_mean")
    )
    trials = reference.list_trials(target, response + 0.5, blocks)
    expected = reference.compute_classification_statistics(
        trials, blocks, design.category_count, stimulus, prototype
    )
    assert_statistics_close(actual, expected, atol=1e-4)

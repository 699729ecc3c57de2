"""The simulator against values from a separate float64 implementation, and its standard errors."""

import numpy as np
import pytest

from catfit.models.core.estimates import Replications
from catfit.models.core.simulator import Simulator
from catfit.models.registry import LEARNERS, PAPER_MODELS
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION
from tests.models.support import PAPER_DESIGN, build_uniform_design

MODELS = {name: PRODUCTION.add_task_parameters(LEARNERS[name], 4) for name in PAPER_MODELS}
# Both implementations use this replication count, so their standard errors are equal.
REPLICATION_COUNT = 10_000
PUBLISHED = {
    "eps_psi": 0.0075,
    "eps_sigma_off": 1.5e-6,
    "eps_sigma_diag": 1.5e-7,
    "sigma0": 0.01,
    "v_c": 0.16,
    "eps_practice": 0.02,
}
# With pairwise, with psd, and the SD of an estimate from 100 replications.
REFERENCE_VALUES = {
    "accuracy_first_block": (0.614, 0.614, 0.007),
    "accuracy_last_block": (0.868, 0.819, 0.006),
    "sd_first_half": (0.516, 0.516, 0.003),
    "sd_second_half": (0.373, 0.389, 0.002),
    "repeat_correlation": (0.510, 0.494, 0.009),
    "push_slope_first_half": (-0.041, -0.041, 0.004),
    "push_slope_second_half": (-0.025, -0.031, 0.003),
    "deviation_after_error": (0.391, 0.388, 0.006),
    "deviation_after_correct": (0.323, 0.331, 0.003),
    "prototype_pull": (0.105, 0.118, None),
    "neighbour_push": (0.015, 0.017, None),
}
HUMAN = {
    "accuracy_first_block": 0.78,
    "accuracy_last_block": 0.91,
    "sd_first_half": 0.43,
    "sd_second_half": 0.33,
}
OTHER_MODELS = {
    "mlga-local": (
        {
            "eps_psi": 0.05,
            "eps_sigma_diag": 2.5e-4,
            "sigma0": 0.1,
            "v_c": 0.06,
            "eps_practice": 0.13,
        },
        ("0.777", "0.914", "0.44", "0.33", "0.173", "0.007"),
    ),
    "kfu-local": ({"sigma0": 2, "v_c": 2}, ("0.597", "0.997", "0.380", "0.188", "0.228", "0.001")),
    "kfu-distrib": (
        {"sigma0": 0.1, "v_c": 2},
        ("0.800", "0.999", "0.266", "0.171", "0.457", "0.001"),
    ),
}


def estimate_statistics(name, overrides, count=REPLICATION_COUNT, task=PRODUCTION):
    model = task.add_task_parameters(LEARNERS[name], 4)
    simulator, candidates = (
        Simulator(model, task, PAPER_DESIGN),
        model.build_candidate(overrides)[None],
    )
    return simulator.estimate_statistics(
        candidates, Replications(count, seed=0), with_controls=False
    )


def assert_within_error(actual, name, value, rounding=0.0005):
    tolerance = rounding + 3 * np.sqrt(2) * actual.standard_errors[name][0]
    assert actual.values[name][0] == pytest.approx(value, abs=tolerance), name


@pytest.mark.parametrize(("column", "constraint", "loss"), [(0, "pairwise", 97), (1, "psd", 117)])
def test_published_parameters_give_the_reference_values(column, constraint, loss):
    actual = estimate_statistics("mlga-distrib", PUBLISHED | {"constraint": constraint})
    assert actual.divergence_counts[0] == 0
    for name, expected in REFERENCE_VALUES.items():
        assert_within_error(actual, name, expected[column])
        if expected[2]:
            assert 10 * actual.standard_errors[name][0] == pytest.approx(expected[2], abs=0.0015), (
                name
            )
    terms = [((actual.values[name][0] - human) / 0.02) ** 2 for name, human in HUMAN.items()]
    # The loss has a standard error near 0.7 in each implementation.
    assert sum(terms) == pytest.approx(loss, abs=3)
    assert terms[0] == pytest.approx(69, abs=3)


@pytest.mark.parametrize("model", OTHER_MODELS)
def test_other_models_give_the_reference_values(model):
    overrides, expected = OTHER_MODELS[model]
    actual = estimate_statistics(model, overrides)
    for name, printed in zip((*HUMAN, "repeat_correlation", "push_slope"), expected, strict=True):
        assert_within_error(actual, name, float(printed), rounding=0.5 * 10.0 ** (2 - len(printed)))


def test_defaults_are_the_published_parameters():
    neutral = {"constraint": "psd", "error_gain": 1, "head_start": 0, "motor_sd": 0, "lapse": 0}
    assert MODELS["mlga-distrib"].resolve_values({}) == PUBLISHED | neutral


def test_classification_gives_the_reference_values():
    actual = estimate_statistics("mlga-distrib", PUBLISHED, task=CLASSIFICATION)
    assert actual.divergence_counts[0] == 0
    assert_within_error(actual, "accuracy_first_block", 0.625)
    assert_within_error(actual, "accuracy_last_block", 0.718)
    assert_within_error(actual, "assimilation_slope", 0.068)


def test_only_the_distributed_gradient_learner_has_positive_push_growth():
    for model in MODELS:
        actual = estimate_statistics(model, {}, count=2000)
        has_growth = actual.values["push_growth"][0] > 3 * actual.standard_errors["push_growth"][0]
        assert has_growth == (model == "mlga-distrib"), model


@pytest.mark.slow
@pytest.mark.parametrize("constraint", ["psd", "pairwise"])
def test_every_replication_is_inaccurate_with_thirty_categories(constraint):
    """Responses miss by several categories, which is less than the 10 N of a divergence."""
    model = MODELS["mlga-distrib"]
    candidate = model.build_candidate(PUBLISHED | {"constraint": constraint})
    simulator = Simulator(model, PRODUCTION, build_uniform_design(30, 12, 10))
    by_replication = simulator.estimate_by_replication(candidate, Replications(100, seed=0))
    assert by_replication["sd_second_half"].min() > 2
    assert by_replication["accuracy_last_block"].max() < 0.5


@pytest.mark.parametrize(
    "count", [20, *(pytest.param(n, marks=pytest.mark.slow) for n in (100, 200))]
)
def test_standard_errors_match_the_sd_over_seeds(count):
    model = MODELS["mlga-distrib"]
    simulator, candidates = (
        Simulator(model, PRODUCTION, PAPER_DESIGN),
        model.build_candidate({})[None],
    )
    runs = [
        simulator.estimate_statistics(candidates, Replications(count, seed)) for seed in range(120)
    ]
    for name in runs[0].values:
        sd = np.std([run.values[name] for run in runs], axis=0, ddof=1)
        error = np.sqrt(np.mean([run.standard_errors[name] ** 2 for run in runs], axis=0))
        # An SD from 120 values is itself uncertain by 6.5%.
        assert error == pytest.approx(sd, rel=0.28), name

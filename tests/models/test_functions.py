"""Models that are plain functions, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from catfit.errors import InputError
from catfit.models.core.estimates import Replications
from catfit.models.core.functions import FunctionSimulator
from catfit.models.core.parameters import ModelSpec, Option, Parameter
from tests.models.support import assert_close

MODEL = ModelSpec(
    name="normal",
    parameters=(Parameter("mean", "", 1, 0.1, 10),),
    options=(Option("spread", "", ("narrow", "wide")),),
)


def draw_normal(parameters, rng, count):
    draws = rng.normal(parameters["mean"], {"narrow": 1, "wide": 3}[parameters["spread"]], count)
    return {"sample": draws, "pooled": draws.mean()}


def estimate_statistics(function, count, seed=0, overrides=({},)):
    candidates = np.array([MODEL.build_candidate(values) for values in overrides])
    return FunctionSimulator(MODEL, function).estimate_statistics(
        candidates, Replications(count, seed)
    )


def test_candidates_use_the_same_random_numbers():
    actual = estimate_statistics(draw_normal, 50, overrides=[{}, {"mean": 4, "spread": "wide"}])
    z = Replications(50, seed=0).create_generator().standard_normal(50)
    for name in ("sample", "pooled"):
        assert_close(actual.values[name], [1 + z.mean(), 4 + 3 * z.mean()])
    assert_close(actual.standard_errors["sample"], np.array([1, 3]) * z.std(ddof=1) / np.sqrt(50))


def test_estimates_by_replication_omit_pooled_scalars():
    z = Replications(50, seed=0).create_generator().standard_normal(50)
    samples = FunctionSimulator(MODEL, draw_normal).estimate_by_replication(
        np.array([1, 0]), Replications(50, 0)
    )
    assert list(samples) == ["sample"]
    assert_close(samples["sample"], 1 + z)


@pytest.mark.parametrize("count", [4, 25, 400])
def test_pooled_scalar_has_the_standard_error_of_a_mean(count):
    variances = [
        estimate_statistics(draw_normal, count, seed).standard_errors["pooled"][0] ** 2
        for seed in range(60)
    ]
    assert np.mean(variances) == pytest.approx(1 / count, rel=0.15)


def test_nan_is_excluded_and_infinity_is_a_divergence_in_any_statistic():
    result = {
        "gaps": [1, np.nan, 3, np.nan],
        "none": [np.nan] * 4,
        "up": [np.inf, np.inf, 0, 0],
        "down": [0, -np.inf, -np.inf, 0],
    }
    actual = estimate_statistics(lambda *_: result, 4)
    assert_array_equal([actual.values[name][0] for name in result], [2, np.nan, np.nan, np.nan])
    assert_array_equal(
        [actual.standard_errors[name][0] for name in result], [1, np.nan, np.nan, np.nan]
    )
    assert actual.divergence_counts[0] == 3
    assert estimate_statistics(lambda *_: {"pooled": np.inf}, 4).divergence_counts[0] == 1


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (0.5, "dictionary"),
        ({}, "dictionary"),
        ({"x": [1, 2]}, r"x as one number, or one for each of 4 .* shape \(2,\)"),
        ({"x": "high"}, "must return numbers"),
    ],
)
def test_malformed_result_is_rejected(result, message):
    with pytest.raises(InputError, match=message):
        estimate_statistics(lambda *_: result, 4)

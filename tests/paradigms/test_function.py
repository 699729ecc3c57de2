"""A plain function as a model."""

from pathlib import Path

import numpy as np
import pytest

import catfit

SOURCE = """
import numpy as np

def faulty(parameters, rng, replications):
    return {"x": parameters["center"]}

def normal(parameters, rng, replications):
    values = rng.normal(parameters["centre"], parameters["width"], replications)
    return {"mean": values, "sd": values.std()}

def masked(parameters, rng, replications):
    values = rng.normal(size=replications)
    return {"x": np.ma.masked_less(values, 0), "fifth_largest": np.sort(values)[-5]}

def inconsistent(parameters, rng, replications):
    return {"x": 1} | ({"extra": 1} if parameters["centre"] > 1 else {})

def two_arguments(parameters, rng):
    return {"x": 1}

def global_normal(parameters, rng, replications):
    return {"x": np.random.normal(parameters["centre"], 1, replications)}

def global_permutation(parameters, rng, replications):
    return {"x": np.random.permutation(replications) % 2}

def with_error_column(parameters, rng, replications):
    return {"x": parameters["centre"], "x_se": 5.0}

def with_margin_column(parameters, rng, replications):
    return {"x": parameters["centre"], "high_margin": 5.0}

def with_head_start(parameters, rng, replications):
    return {"x": parameters["centre"] + parameters["head_start"]}
"""


@pytest.fixture(autouse=True)
def _write_source(_use_empty_directory, in_process):
    Path("user.py").write_text(SOURCE)


def build_study(function_name, **changes):
    study = {"model": f"user.py:{function_name}", "ranges": {"centre": [-3, 3]}}
    return study | {"targets": {"x": 1}, "search": {"starts": 1, "candidates": 96}} | changes


@pytest.mark.slow
def test_fit_recovers_parameters_and_standard_error():
    search = {"starts": 2, "candidates": 160, "replications": 4000}
    study = build_study(
        "normal",
        ranges={"centre": [-5, 5], "width": [0.1, 10]},
        targets={"mean": -2, "sd": 0.5},
        search=search | {"finalist_replications": 512, "report_replications": 4000},
    )
    best = catfit.fit(study, progress=False).best
    assert best.parameters == pytest.approx({"centre": -2, "width": 0.5}, abs=0.04)
    assert best.standard_errors["mean"] == pytest.approx(0.5 / np.sqrt(best.replications), rel=0.1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("user.py:faulty", r"user.py, line 5: KeyError: 'center'"),
        ("user.py:two_arguments", "must take parameters, rng and replications"),
        ("user.py:inconsistent", "extra inconsistently"),
        ("__main__:normal", "FILE.py:normal"),
        (len, "must take parameters"),
    ],
)
def test_invalid_function_is_rejected(model, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.fit(build_study("normal"), model=model, progress=False)


def test_function_may_mask_values_and_need_several_replications():
    assert catfit.load_study(build_study("masked")).task == "function"
    statistics = catfit.simulate("user.py:masked", {"centre": 0}, replications=40_000).statistics
    assert statistics["x"] == pytest.approx(np.sqrt(2 / np.pi), abs=0.02)


@pytest.mark.parametrize("function_name", ["global_normal", "global_permutation"])
def test_function_that_uses_global_generator_is_rejected_in_study(function_name):
    with pytest.raises(catfit.InputError, match="two equal calls gave different values of x"):
        catfit.load_study(build_study(function_name))


@pytest.mark.parametrize("function_name", ["global_normal", "global_permutation"])
def test_function_that_uses_global_generator_is_rejected_by_simulate(function_name):
    with pytest.raises(catfit.InputError, match="two equal calls"):
        catfit.simulate(f"user.py:{function_name}", {"centre": 0})


@pytest.mark.parametrize(
    ("function_name", "fixed", "message"),
    [
        ("with_error_column", {}, "statistic name 'x_se' conflicts with the standard error of 'x'"),
        ("with_margin_column", {"x_se": 1}, "parameter name 'x_se' conflicts"),
        ("with_margin_column", {"x": 1}, "statistic name 'x' conflicts with the parameter"),
    ],
)
def test_name_that_would_overwrite_column_is_rejected(function_name, fixed, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.load_study(build_study(function_name, fixed=fixed))


def test_statistic_named_like_pattern_margin_is_rejected():
    study = build_study("with_margin_column")
    with pytest.raises(catfit.InputError, match="'high_margin' conflicts"):
        catfit.map_patterns(study, patterns={"high": "high_margin > 1"}, candidates=8)


def test_function_receives_head_start_fixed_at_zero():
    study = catfit.load_study(build_study("with_head_start", fixed={"head_start": 0}))
    assert study.fixed == {"head_start": 0}

"""The scale of a range, from a study's `[scales]` or from a plug-in's `Parameter`."""

from pathlib import Path

import numpy as np
import pytest

import catfit
from catfit.config.identity import compute_identity
from catfit.fitting.problem import build_space
from tests.fitting.support import LINE_STUDY
from tests.support import DELTA_RULE

pytestmark = pytest.mark.usefixtures("function_models")

POSITIVE_RANGE_STUDY = LINE_STUDY | {"ranges": {"a": [0.01, 1]}}


def compute_midpoint(study, name):
    return build_space(study, [name]).from_unit(np.array([0.5]))[0]


@pytest.fixture
def linear_plugin():
    source = DELTA_RULE.read_text().replace("0.3, 0.001, 1)", '0.3, 0.001, 1, scale="linear")')
    Path("rule.py").write_text(source)
    return "rule.py:DeltaRule"


@pytest.mark.parametrize(("scales", "expected_median"), [(None, 0.1), ({"a": "linear"}, 0.505)])
def test_candidates_are_uniform_on_scale_of_range(scales, expected_median):
    study = POSITIVE_RANGE_STUDY | {"scales": scales}
    result = catfit.fit(study, search={"sampler": "qmc"}, progress=False)
    assert np.median(result.table()["a"]) == pytest.approx(expected_median, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "expected_median"), [("log", 0.1), ("linear", 0.505)])
def test_prior_is_uniform_on_scale_of_range(scale, expected_median):
    uninformative_targets = {"x": {"value": 0.5, "tolerance": 100}}
    study = POSITIVE_RANGE_STUDY | {"scales": {"a": scale}, "targets": uninformative_targets}
    intervals = catfit.fit(study, uncertainty=True, progress=False).uncertainty.fits[0]
    assert intervals.parameters["a"].median == pytest.approx(expected_median, rel=0.25)


def test_linear_plugin_parameter_with_positive_low_is_searched_linearly(linear_plugin):
    study = catfit.load_study(model=linear_plugin)
    assert study.scales == {"pull": "linear"}
    assert compute_midpoint(study, "pull") == pytest.approx(0.5005)
    assert compute_midpoint(study, "settle") == pytest.approx(0.1)


def test_linear_plugin_parameter_stays_linear_in_range_of_study(linear_plugin):
    study = catfit.load_study(model=linear_plugin, ranges={"pull": [0.1, 0.9]})
    assert compute_midpoint(study, "pull") == pytest.approx(0.5)


def test_scales_override_plugin_parameter(linear_plugin):
    study = catfit.load_study({"model": linear_plugin, "scales": {"pull": "log"}})
    assert compute_midpoint(study, "pull") == pytest.approx(0.001**0.5)


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ({"a": "log"}, r"scales\.a: a log scale needs a range whose low is above 0"),
        ({"b": "linear"}, r"unknown free parameter in \[scales\]: 'b'"),
        ({"a": "logit"}, r"scales\.a: should be 'linear' or 'log'"),
    ],
)
def test_invalid_scale_is_rejected(scales, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.load_study(LINE_STUDY | {"scales": scales})


def test_scale_changes_identity():
    default = compute_identity(catfit.load_study(POSITIVE_RANGE_STUDY))
    linear = compute_identity(catfit.load_study(POSITIVE_RANGE_STUDY | {"scales": {"a": "linear"}}))
    assert "scales" not in default
    assert linear == default | {"scales": {"a": "linear"}}

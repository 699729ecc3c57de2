"""A user-defined `[reference]`, and the identity of studies without one."""

from pathlib import Path

import pytest

import catfit
from catfit.config.identity import compute_identity
from tests.fitting.support import SMALL_SEARCH, run_in_process, write_function_models

REFERENCE = {
    "citation": "Values are from the pilot experiment.",
    "default_targets": {"x": 0.5},
    "human": {"x": 0.5, "slope": 0.3},
    "published_model": "user.py:signed",
    "published_settings": {"a": 0.8},
    "published_statistics": {"x": 0.8125},
}
BASE_STUDY = {"model": "user.py:signed", "ranges": {"a": [0, 1]}, "search": SMALL_SEARCH}
RELEASED_IDENTITY_KEYS = {
    *("model", "task", "method", "seed", "design", "data", "observer", "kittur", "likelihood"),
    *("statistics", "targets", "ranges", "fixed", "search", "plugins_sha256"),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory, shared_tracking_uri):
    with run_in_process(tmp_path_factory.mktemp("reference"), shared_tracking_uri):
        write_function_models()
        return catfit.fit(BASE_STUDY | {"reference": REFERENCE}, progress=False)


def test_default_targets_are_fitted(result):
    assert {name: target.value for name, target in result.study.targets.items()} == {"x": 0.5}
    assert result.best.parameters["a"] == pytest.approx(0.5, abs=0.01)


def test_missed_human_value_is_reported(result):
    assert "not fitted: slope (-0.50 for 0.3)" in " ".join(result.findings)


def test_published_settings_are_simulated(result):
    assert result.published.parameters == {"a": 0.8}
    assert result.published.statistics == pytest.approx({"x": 0.8, "slope": -0.2}, abs=0.01)
    assert not result.published.acceptable


@pytest.mark.parametrize("text", [REFERENCE["citation"], "0.8125"])
def test_report_shows_citation_and_published_statistics(result, text):
    assert text in Path(result.folder, "report.html").read_text()


def test_published_settings_of_another_model_are_not_simulated(in_process):
    write_function_models()
    study = BASE_STUDY | {"reference": REFERENCE, "model": "user.py:mirrored"}
    assert catfit.fit(study, progress=False).published is None


def test_comparison_names_model_that_contradicts_direction(in_process):
    write_function_models()
    study = BASE_STUDY | {"targets": {"x": 0.5}, "reference": {"directions": {"slope": "negative"}}}
    models = ["user.py:signed", "user.py:mirrored"]
    comparison = catfit.compare(study, models=models, progress=False)
    assert comparison.directions == {"slope": "negative"}
    (finding,) = (finding for finding in comparison.findings if "negative" in finding)
    assert "user.py:mirrored misses slope" in finding


def test_reference_replaces_built_in_default_targets():
    study = catfit.load_study({"reference": {"default_targets": {"sd_first_half": 0.7}}})
    assert {name: target.value for name, target in study.targets.items()} == {"sd_first_half": 0.7}


def test_identity_without_reference_or_scales_has_only_released_keys():
    assert compute_identity(catfit.load_study()).keys() == RELEASED_IDENTITY_KEYS


def test_reference_is_part_of_identity():
    study = {"targets": {"sd_first_half": 0.7}}
    identity = compute_identity(
        catfit.load_study(study | {"reference": {"human": {"snap_back": 1}}})
    )
    assert identity.pop("reference")["human"] == {"snap_back": 1}
    assert identity == compute_identity(catfit.load_study(study))

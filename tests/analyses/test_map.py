"""Pattern maps, against regions of known area."""

import json
from pathlib import Path

import pytest
from scipy import stats

import catfit
from catfit.analyses.map.patterns import PatternSet
from catfit.analyses.proportions import estimate_proportion
from tests.analyses.support import (
    SHORT_DESIGN,
    SMALL_BUDGET,
    build_linear_study,
    copy_as_interrupted,
    get_model_reference,
)

CANDIDATE_COUNT = 3000
PATTERNS = {"right": "x > 2", "corner": "x > 0 AND y > x", "never": "x < -5", "high": "x > 1"}


def map_linear_model(output_directory):
    """Map x = a and y = a + b, with a and b uniform from -4 to 4."""
    return catfit.map_patterns(
        build_linear_study("exact"),
        candidates=CANDIDATE_COUNT,
        patterns=PATTERNS,
        out=output_directory,
        progress=False,
    )


@pytest.fixture(scope="module")
def result(module_directory):
    return map_linear_model(module_directory / "run")


@pytest.fixture
def model_map(result):
    (model_map,) = result.models
    return model_map


@pytest.mark.parametrize(("name", "area"), [("right", 1 / 4), ("corner", 1 / 4), ("never", 0)])
def test_interval_contains_the_area_of_the_pattern(model_map, name, area):
    proportion = model_map.overall[name].shown
    assert proportion.low <= area <= proportion.high < area + 0.03


def test_absent_pattern_has_no_example(model_map):
    assert model_map.overall["never"].example is None


def test_example_satisfies_its_pattern(model_map):
    assert model_map.overall["right"].example.parameters["a"] > 2


def test_acceptable_count_is_proportional_to_the_acceptable_area(model_map):
    expected = CANDIDATE_COUNT * 0.8**2 / 8**2
    assert model_map.acceptable_candidates == pytest.approx(expected, rel=0.3)


def test_proportions_among_acceptable_fits_are_conditional_areas(model_map):
    assert model_map.among_acceptable["high"].shown.share == pytest.approx(0.5, abs=0.12)
    assert model_map.among_acceptable["right"].shown.share == 0


def test_every_candidate_is_stored(result):
    assert result.table("candidates").num_rows == CANDIDATE_COUNT


def test_summary_has_the_kind_map(result):
    assert json.loads(Path(result.folder, "summary.json").read_text())["kind"] == "map"


@pytest.mark.usefixtures("any_executor")
def test_resuming_with_a_truncated_part_gives_the_same_map(result):
    assert map_linear_model(copy_as_interrupted(result, "candidates")).models == result.models


@pytest.mark.slow
def test_monte_carlo_error_creates_no_pattern_without_learning():
    study = {"design": SHORT_DESIGN, "search": SMALL_BUDGET}
    result = catfit.map_patterns(study, models=["no-learning"], candidates=8 * 512, progress=False)
    patterns = result.models[0].overall
    assert patterns["no_push"].shown.share > 0.95
    assert [name for name, pattern in patterns.items() if pattern.example] == ["no_push"]


@pytest.mark.parametrize(("successes", "counts"), [(30, 100), ([15, 15], 50)])
def test_homogeneous_groups_have_the_wilson_interval(successes, counts):
    proportion = estimate_proportion(successes, counts)
    expected = stats.binomtest(30, 100).proportion_ci(method="wilson")
    assert (proportion.low, proportion.high) == pytest.approx(expected)


def test_heterogeneous_groups_widen_the_interval():
    wilson = stats.binomtest(30, 100).proportion_ci(method="wilson")
    assert estimate_proportion([0, 25, 0, 5], 25).high > wilson.high + 0.2


@pytest.mark.parametrize(
    ("condition", "message"),
    [("x <= 1", "must use < or >"), ("z > 1", "unknown statistic"), ("1 < 2", "two numbers")],
)
def test_invalid_condition_is_rejected(condition, message):
    with pytest.raises(catfit.InputError, match=message):
        PatternSet({}, {"custom": condition}, ["x"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {
                "models": [get_model_reference("exact")],
                "ranges": dict.fromkeys(["a", "b", "energy"], (1, 2)),
            },
            "conflicts",
        ),
        ({"candidates": 10**9}, "candidates"),
    ],
)
def test_invalid_map_is_rejected_before_writing(settings, message):
    with pytest.raises(catfit.InputError, match=message):
        catfit.map_patterns(**settings)
    assert not Path("runs").exists()

"""The properties that parameters and statistics declare."""

from dataclasses import replace

import numpy as np
import pytest

from catfit.errors import InputError
from catfit.models.core.parameters import Parameter
from catfit.models.registry import LEARNERS, PAPER_MODELS, STATISTICS, TASKS
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION
from catfit.models.statistics.description import TrialDescription
from tests.models.support import draw_recorded_trials


@pytest.mark.parametrize(("low", "expected"), [(0.1, "log"), (0, "linear"), (-1, "linear")])
def test_omitted_scale_is_log_for_a_positive_range(low, expected):
    assert Parameter("rate", "", 0.5, low, 1).scale == expected


def test_linear_scale_holds_for_a_positive_range():
    parameter = Parameter("rate", "", 0.5, 0.1, 1, scale="linear")
    assert (parameter.scale, parameter.get_scale(0.01)) == ("linear", "linear")


def test_log_parameter_is_linear_on_a_range_from_zero():
    parameter = Parameter("rate", "", 0.5, 0.1, 1, scale="log")
    assert (parameter.get_scale(0), replace(parameter, low=0).scale) == ("linear", "linear")


@pytest.mark.parametrize("field", ["scale", "shape"])
def test_unknown_scale_or_shape_is_rejected(field):
    with pytest.raises(InputError, match=f"unknown {field} of rate: 'logit'"):
        Parameter("rate", "", 0.5, 0.1, 1, **{field: "logit"})


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_ranges_are_unscaled_for_four_categories(name):
    model = CLASSIFICATION.add_task_parameters(LEARNERS[name], 4)
    assert model.parameters == LEARNERS[name].parameters + CLASSIFICATION.parameters


@pytest.mark.parametrize(("task", "expected"), [(PRODUCTION, "variance"), (CLASSIFICATION, "v_c")])
def test_parameter_of_another_task_is_not_searched(task, expected):
    model = task.add_task_parameters(LEARNERS["no-learning"], 4)
    assert [parameter.name for parameter in model.parameters if parameter.searched] == [expected]


def describe_trials(task, category_count):
    trials = draw_recorded_trials([400] * 6, task, category_count=category_count)
    return TrialDescription(trials, task, {}, np.random.default_rng(0)).values


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
@pytest.mark.parametrize("category_count", [2, 3])
def test_declarations_match_statistics_defined_on_human_trials(category_count, task):
    values = describe_trials(task, category_count)
    assert values.keys() == {*task.all_statistics, *task.curves}
    assert {name for name in task.all_statistics if np.isfinite(values[name][0])} == {
        name
        for name, statistic in task.all_statistics.items()
        if statistic.is_observable and statistic.min_category_count <= category_count
    }


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("accuracy_last_block", (0, 1)),
        ("failure_relational_family", (0, 1)),
        ("sd_first_half_centred", (0, np.inf)),
        ("deviation_after_error", (0, np.inf)),
        ("repeat_correlation_shuffled", (-1, 1)),
        ("push_slope", (-np.inf, np.inf)),
    ],
)
def test_statistic_declares_its_bounds(name, bounds):
    assert STATISTICS[name].bounds == bounds


def test_controls_are_the_centred_and_shuffled_statistics():
    controls = {name for name, statistic in STATISTICS.items() if statistic.is_control}
    assert controls == {name for name in STATISTICS if name.endswith(("_centred", "_shuffled"))}

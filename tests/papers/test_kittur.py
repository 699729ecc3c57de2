"""`catfit reproduce kittur`."""

import pytest

from tests.support import run_command_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("kittur")


@pytest.fixture(scope="module")
def result(working_directory):
    return run_command_json("reproduce", "kittur", "--out", "run", cwd=working_directory)


def test_observer_has_the_reference_trials_to_criterion(result):
    means = [condition["mean"] for condition in result["observer"].values()]
    assert means == pytest.approx([27, 34, 27, 47], abs=2.5)


def test_each_condition_has_24_simulated_learners(result):
    conditions = result["simulated_learners"]["conditions"]
    assert [condition["participants"] for condition in conditions] == [24] * 4


def test_learners_are_labelled_as_simulated(result):
    labels = [row["participant"] for row in result["simulated_learners"]["participants"]]
    assert [label.startswith("simulated") for label in labels] == [True] * 96


def test_anova_has_the_residual_degrees_of_freedom_of_the_design(result):
    rows = result["simulated_learners"]["anova"]
    assert {row["residual_df"] for row in rows if "trials" in row["measure"]} == {92}


@pytest.mark.usefixtures("result")
def test_run_has_the_efficiency_and_sensitivity_figures(working_directory):
    names = {path.name for path in (working_directory / "run/figures").iterdir()}
    assert {"efficiency_of_simulated_learners.pdf", "observer_sensitivity.svg"} <= names

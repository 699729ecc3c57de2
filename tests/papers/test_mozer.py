"""`catfit reproduce mozer`, against the values printed in Mozer, Jones and Shettel (2006)."""

import pyarrow.parquet as pq
import pytest

from tests.support import run_command, run_command_json

pytestmark = pytest.mark.slow

COMMAND = ("reproduce", "mozer", "--out", "run")
PUBLISHED_STATISTICS = {
    "sd_first_half": 0.51,
    "sd_second_half": 0.38,
    "repeat_correlation": 0.496,
    "push_slope_first_half": -0.042,
    "push_slope_second_half": -0.025,
    "deviation_after_error": 0.40,
    "deviation_after_correct": 0.32,
    "prototype_pull": 0.105,
    "neighbour_push": 0.017,
}


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("mozer")


@pytest.fixture(scope="module")
def result(working_directory):
    return run_command_json(*COMMAND, cwd=working_directory)


@pytest.fixture
def checks(result):
    return {claim["claim"]: claim["checks"] for claim in result["claims"]}


@pytest.mark.parametrize(("name", "expected"), PUBLISHED_STATISTICS.items())
def test_pairwise_constraint_reproduces_the_published_statistic(checks, name, expected):
    tolerance = 0.005 if "push" in name or "pull" in name else 0.02
    assert checks[name]["pairwise"]["value"] == pytest.approx(expected, abs=tolerance)
    assert checks[name]["pairwise"]["verdict"] == "reproduced"


def test_psd_constraint_does_not_reproduce_the_prototype_pull(checks):
    assert checks["prototype_pull"]["psd"]["verdict"] == "not reproduced"


def test_findings_state_that_agreement_is_calibration(result):
    assert any("calibration, not independent" in finding for finding in result["findings"])


def test_findings_list_a_claim_that_is_not_reproduced(result):
    assert "Not reproduced: Σ stays positive definite" in " ".join(result["findings"])


@pytest.mark.parametrize(("model", "max_loss"), [("kfu-local", 14), ("kfu-distrib", 38)])
def test_fit_reaches_the_known_loss(result, model, max_loss):
    assert result["losses"][model] < max_loss


def test_pull_by_trial_averages_to_the_pooled_statistic(checks, working_directory):
    table = pq.read_table(working_directory / "run/by_trial.parquet").to_pandas()
    trials = table.query("constraint == 'pairwise'")
    pull = (trials.pull * trials.correct).sum() / trials.correct.sum()
    assert pull == pytest.approx(checks["prototype_pull"]["pairwise"]["value"], abs=0.001)


@pytest.mark.usefixtures("result")
def test_run_has_six_figure_files(working_directory):
    assert len(list((working_directory / "run/figures").iterdir())) == 6


@pytest.mark.usefixtures("result")
def test_repeated_command_reuses_the_stored_result(working_directory):
    assert "finished already" in run_command(*COMMAND, cwd=working_directory)[1]

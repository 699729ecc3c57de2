"""`sync` publishes every stored run with the documented tags, metrics and artifacts."""

from contextlib import chdir
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

import catfit
from tests.released.cases import CASES, FINISHED_CASES, extract_run, list_files, read_json
from tests.released.comparison import dump_json

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture(scope="module")
def sync_run(module_directory):
    """Return a function that publishes a stored run once, and reads it back from MLflow."""

    @cache
    def sync_run(case_name):
        directory = extract_run(case_name, module_directory / "runs")
        with chdir(module_directory):
            result = catfit.sync(directory)
        client = MlflowClient(f"sqlite:///{module_directory}/runs/mlflow.db")
        parent = client.get_run(result.mlflow_run_id)
        return SimpleNamespace(directory=directory, result=result, client=client, parent=parent)

    return sync_run


def list_children(run, kind):
    condition = (
        f"tags.mlflow.parentRunId = '{run.result.mlflow_run_id}' and tags.catfit.kind = '{kind}'"
    )
    return run.client.search_runs([run.parent.info.experiment_id], condition)


def list_artifact_names(run, path=None):
    for artifact in run.client.list_artifacts(run.result.mlflow_run_id, path):
        if artifact.is_dir:
            yield from list_artifact_names(run, artifact.path)
        else:
            yield Path(artifact.path).name


@pytest.mark.parametrize("case_name", CASES)
def test_parent_is_tagged_with_the_command(sync_run, case_name):
    run = sync_run(case_name)
    assert run.parent.data.tags["catfit.kind"] == read_json(run.directory / "run.json")["command"]


@pytest.mark.parametrize("case_name", CASES)
def test_only_finished_runs_are_marked_finished(sync_run, case_name):
    run, is_finished = sync_run(case_name), case_name in FINISHED_CASES
    assert run.result.finished == is_finished
    assert (run.parent.info.status == "FINISHED") == is_finished


@pytest.mark.parametrize("case_name", FINISHED_CASES)
def test_parent_has_the_report_and_figures(sync_run, case_name):
    run = sync_run(case_name)
    expected = {"report.html", *list_files(run.directory / "figures", "*.svg")}
    assert expected <= set(list_artifact_names(run))


def test_sync_result_has_the_released_keys(sync_run):
    expected = {"mlflow_run_id", "tracking_uri", "finished"}
    assert expected <= dump_json(sync_run("fit-statistics").result).keys()


def test_runs_are_logged_to_the_catfit_experiment(sync_run):
    run = sync_run("fit-statistics")
    assert run.client.get_experiment(run.parent.info.experiment_id).name == "catfit"


def test_parent_has_the_best_fit(sync_run):
    run = sync_run("fit-statistics")
    best, metrics = read_json(run.directory / "summary.json")["best"], run.parent.data.metrics
    assert metrics["loss"] == best["loss"]
    assert metrics["sd_second_half"] == best["statistics"]["sd_second_half"]
    assert "best_loss_so_far" in metrics
    assert float(run.parent.data.params["v_c"]) == pytest.approx(best["parameters"]["v_c"])


def test_each_start_is_a_child_with_a_loss_curve(sync_run):
    children = list_children(sync_run("fit-statistics"), "start")
    assert len(children) == 2
    assert all(child.data.metrics.keys() >= {"loss", "best_loss_so_far"} for child in children)


def test_two_finalists_of_each_start_are_children(sync_run):
    children = list_children(sync_run("fit-statistics"), "finalist")
    assert len(children) == 4
    assert all("catfit.acceptable" in child.data.tags for child in children)


def test_each_participant_is_a_child_with_its_score(sync_run):
    run = sync_run("fit-likelihood-participants")
    fits = read_json(run.directory / "summary.json")["fits"]
    scores = [child.data.metrics["log_likelihood"] for child in list_children(run, "participant")]
    assert sorted(scores) == sorted(fit["score"]["log_likelihood"] for fit in fits)


@pytest.mark.parametrize("case_name", ["intervals-statistics", "intervals-likelihood"])
def test_intervals_are_a_child(sync_run, case_name):
    (child,) = list_children(sync_run(case_name), "uncertainty")
    assert any("v_c" in name for name in child.data.metrics)


def test_repeated_sync_adds_no_run(sync_run):
    run = sync_run("fit-statistics")
    experiment_ids = [run.parent.info.experiment_id]
    run_count = len(run.client.search_runs(experiment_ids))
    assert catfit.sync(run.directory).mlflow_run_id == run.result.mlflow_run_id
    assert len(run.client.search_runs(experiment_ids)) == run_count

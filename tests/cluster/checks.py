"""Assertions on an MLflow store."""

from collections import Counter

from tests.cluster.servers import PASSWORD
from tests.support import search_mlflow_runs

EXPECTED_RUN_COUNT = 31  # the parent, 10 starts and 20 finalists
EXPECTED_ARTIFACT_COUNT = 8


def count_run_summaries(client, runs):
    """Count the runs by name, status, loss and `best_loss_so_far` history."""
    summaries = Counter()
    for run in runs:
        history = client.get_metric_history(run.info.run_id, "best_loss_so_far")
        points = tuple(sorted((point.step, point.value) for point in history))
        summaries[run.info.run_name, run.info.status, run.data.metrics.get("loss"), points] += 1
    return summaries


def assert_exported_once(tracking_uri, reference_run):
    """Assert that the store has each MLflow run of `reference_run` once, and not the password."""
    client, runs = search_mlflow_runs(tracking_uri)
    reference_uri = f"sqlite:///{reference_run.working_directory}/runs/mlflow.db"
    expected = count_run_summaries(*search_mlflow_runs(reference_uri, "catfit"))

    assert len(runs) == EXPECTED_RUN_COUNT
    assert count_run_summaries(client, runs) == expected
    (parent_run,) = (run for run in runs if run.data.tags["catfit.kind"] == "fit")
    assert len(client.list_artifacts(parent_run.info.run_id)) == EXPECTED_ARTIFACT_COUNT
    assert PASSWORD not in repr(runs)

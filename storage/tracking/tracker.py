"""Publish records to MLflow idempotently."""

import logging
import math
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from catfit.errors import CatfitError
from catfit.storage.tracking.store import ARTIFACT_DIRECTORY_NAME, MLFLOW_OFFLINE_ENVIRONMENT, Store

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run

_DEFAULT_EXPERIMENT_NAME = "catfit"
_KEY_TAG, _PARENT_TAG = "catfit.key", "mlflow.parentRunId"
_MAX_KEY_LENGTH, _MAX_PARAMETER_LENGTH = 250, 5000
# The defaults that this process has put in the environment, as opposed to the user's values.
_applied_defaults: dict[str, str] = {}


@dataclass(frozen=True)
class Record:
    """The contents of one MLflow run.

    Attributes:
        key: Identifies the run in any store. A child's key is its parent's key, `-` and a suffix.
        series: The (step, value) points of each metric that has a history.
        artifacts: File contents by file name.
        status: The name of an MLflow `RunStatus`.
    """

    key: str
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    series: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)
    tags: Mapping[str, Any] = field(default_factory=dict)
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    status: str = "FINISHED"


class Tracker:
    """A connection to catfit's experiment in `store`. Both are created if necessary.

    Methods propagate the exceptions of MLflow and of its database and HTTP libraries.

    Args:
        store: The tracking store.
        wait_for_server: Retry a failed request for about 15 s, or as long as its `Retry-After`
            header asks. Otherwise retries end after about 3 s.
    """

    def __init__(self, store: Store, *, wait_for_server: bool = False) -> None:
        _configure_mlflow(wait_for_server)
        # These imports are slow, and must follow `_configure_mlflow`.
        from mlflow import MlflowClient

        from catfit.storage.tracking.database import prepare_database

        logging.getLogger("mlflow").setLevel(logging.ERROR)  # warnings include URIs with passwords
        prepare_database(store)
        self._client = MlflowClient(store.uri)
        self._published_run_ids: set[str] = set()
        self.experiment_id = self._get_or_create_experiment(store)

    def publish(self, record: Record, children: Iterable[Record] = ()) -> str:
        """Add what the store lacks of `record` and `children`, and return the parent's run id.

        Deleted runs are restored. Pass each child to a tracker only once, and create a new tracker
        after an exception.
        """
        parent = self._search_runs(f"= '{record.key}'").get(record.key)
        parent = parent or self._create_run(record, {})
        parent_id = str(parent.info.run_id)
        # Only another tracker can have created these children, so one search is enough.
        is_first_call = parent_id not in self._published_run_ids
        existing = self._search_runs(f"LIKE '{record.key}-%'", parent_id) if is_first_call else {}
        for run in existing.values():
            if run.data.tags.get(_PARENT_TAG) != parent_id:  # its parent was permanently deleted
                self._client.set_tag(run.info.run_id, _PARENT_TAG, parent_id)
        for child in children:
            run = existing.get(child.key) or self._create_run(child, {_PARENT_TAG: parent_id})
            self._update_run(run, child)
        self._update_run(parent, record)
        self._published_run_ids.add(parent_id)
        return parent_id

    def _get_or_create_experiment(self, store: Store) -> str:
        from mlflow.exceptions import MlflowException

        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _DEFAULT_EXPERIMENT_NAME)
        if experiment := self._client.get_experiment_by_name(name):
            if experiment.lifecycle_stage != "active":
                raise CatfitError(
                    f"experiment {name!r} was deleted; restore it with `mlflow experiments "
                    "restore`, or set MLFLOW_EXPERIMENT_NAME"
                )
            return str(experiment.experiment_id)
        root = (store.directory / ARTIFACT_DIRECTORY_NAME).as_uri() if store.directory else None
        try:
            return self._client.create_experiment(name, artifact_location=root)
        except MlflowException:
            if experiment := self._client.get_experiment_by_name(name):  # created concurrently
                return str(experiment.experiment_id)
            raise

    def _search_runs(self, key_condition: str, parent_id: str | None = None) -> dict[str, Run]:
        """Return one run for each key that satisfies `key_condition`, restored if it was deleted.

        Among runs with equal keys, an active one is preferred, then a child of `parent_id`.
        """
        from mlflow.entities import ViewType

        runs: list[Run] = []
        page_token = None
        while True:
            page = self._client.search_runs(
                [self.experiment_id],
                f"tags.`{_KEY_TAG}` {key_condition}",
                ViewType.ALL,
                page_token=page_token,
            )
            runs += page
            if not (page_token := page.token):
                break
        runs.sort(key=lambda run: (_is_active(run), run.data.tags.get(_PARENT_TAG) == parent_id))
        runs_by_key = {run.data.tags[_KEY_TAG]: run for run in runs}
        for run in runs_by_key.values():
            if not _is_active(run):
                self._client.restore_run(run.info.run_id)
        return runs_by_key

    def _create_run(self, record: Record, tags: Mapping[str, str]) -> Run:
        return self._client.create_run(
            self.experiment_id, tags={_KEY_TAG: record.key, **tags}, run_name=record.name
        )

    def _update_run(self, run: Run, record: Record) -> None:
        """Log what `run` lacks. The status is set last, so a finished run has all its values."""
        from mlflow.entities import Param, RunTag

        run_id = run.info.run_id
        if run.info.status == "FINISHED":
            self._upload_artifacts(run_id, record.artifacts)
            return
        parameters = {
            _sanitize_key(name): str(value)[:_MAX_PARAMETER_LENGTH]
            for name, value in record.parameters.items()
        }
        self._client.log_batch(
            run_id,
            self._build_new_metrics(run, record),
            [Param(name, value) for name, value in parameters.items()],
            [RunTag(name, str(value)) for name, value in record.tags.items()],
        )
        self._upload_artifacts(run_id, record.artifacts)
        if record.status != "RUNNING":
            self._client.set_terminated(run_id, record.status)
        elif run.info.status != "RUNNING":
            self._client.update_run(run_id, "RUNNING")

    def _build_new_metrics(self, run: Run, record: Record) -> list[Metric]:
        """Return the finite metric values of `record` at the steps that `run` lacks."""
        from mlflow.entities import Metric

        series = {name: [(0, value)] for name, value in record.metrics.items()} | {**record.series}
        timestamp, metrics = int(time.time() * 1000), []
        for key, points in {_sanitize_key(name): series[name] for name in series}.items():
            is_logged = key in run.data.metrics
            history = self._client.get_metric_history(run.info.run_id, key) if is_logged else []
            logged_steps = {metric.step for metric in history}
            # MLflow rejects None and stores infinity as 1.8e308.
            metrics += [
                Metric(key, value, timestamp, step)
                for step, value in points
                if step not in logged_steps and value is not None and math.isfinite(value)
            ]
        return metrics

    def _upload_artifacts(self, run_id: str, artifacts: Mapping[str, bytes]) -> None:
        """Upload the artifacts that are absent from the run or have another size there."""
        if not artifacts:
            return
        sizes = {entry.path: entry.file_size for entry in self._client.list_artifacts(run_id)}
        with tempfile.TemporaryDirectory() as directory:
            for name, content in artifacts.items():
                if sizes.get(name) != len(content):
                    Path(directory, name).write_bytes(content)
                    self._client.log_artifact(run_id, str(Path(directory, name)))


def _configure_mlflow(wait_for_server: bool) -> None:
    """Disable telemetry, and set the HTTP client's variables unless the user has set them."""
    os.environ.update(MLFLOW_OFFLINE_ENVIRONMENT)
    # MLflow's defaults retry for minutes. It repeats a request that creates a run only if the
    # server did not process it (connection refused, 408 or 429), so retries add no duplicates.
    defaults = {
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "4" if wait_for_server else "2",
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
        "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": str(wait_for_server).lower(),
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the URL may contain a password
    }
    for name, value in defaults.items():
        if os.environ.get(name) in (None, _applied_defaults.get(name)):
            os.environ[name] = _applied_defaults[name] = value


def _is_active(run: Run) -> bool:
    return bool(run.info.lifecycle_stage == "active")


def _sanitize_key(name: str) -> str:
    """Replace the characters that MLflow rejects in a metric or parameter key."""
    return re.sub(r"[^\w.-]|\.(?=\.)|^\.", "_", name)[:_MAX_KEY_LENGTH]

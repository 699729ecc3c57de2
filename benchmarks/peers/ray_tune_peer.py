"""Ray Tune with `OptunaSearch` and the MLflow callback, over the NumPy simulator."""

import logging
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import optuna
import ray
from mlflow.entities import Metric, Param
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.experiment import Trial
from ray.tune.search.optuna import OptunaSearch

from benchmarks.peers.design import draw_inputs
from benchmarks.peers.numpy_peer import build_simulator
from benchmarks.peers.objective import MODEL, SPACE, compute_loss
from benchmarks.peers.trace import Evaluation, SearchSettings, SearchTrace

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow is the only record
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer reporter ignores verbose=0
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


class _CandidateTrainable(tune.Trainable):
    """The class API avoids a thread for each candidate, and reuses the simulator."""

    def setup(self, config: dict[str, float], replication_count: int = 0, seed: int = 0) -> None:
        self._simulate = build_simulator(MODEL, *draw_inputs(replication_count, seed))

    def reset_config(self, new_config: dict[str, float]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        statistics = self._simulate({name: self.config[name] for name in SPACE})
        return {"statistics": statistics, "loss": compute_loss(statistics), "done": True}


class _TraceRecorder(tune.Callback, tune.Stopper):
    """Records results and enforces the timeout, measured from the first candidate's simulation."""

    def __init__(self, timeout_seconds: float) -> None:
        self.evaluations: list[Evaluation] = []
        self._timeout_seconds = timeout_seconds
        self._start_time: float | None = None

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        now = time.perf_counter()
        if self._start_time is None:
            self._start_time = now - result["time_this_iter_s"]
        self.evaluations.append(Evaluation(now - self._start_time, 0, trial.config, result["loss"]))

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return bool(self.evaluations) and self.evaluations[-1].seconds >= self._timeout_seconds


class _BatchedMlflowCallback(MLflowLoggerCallback):
    """Logs in batches. Ray's callback commits once for each value, which dominates its cost."""

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)  # type: ignore[no-untyped-call]
        mlflow_util: Any = self.mlflow_util
        client = mlflow_util._get_client()

        def log_params(run_id: str, params_to_log: dict[str, float]) -> None:
            params = [Param(key, str(value)) for key, value in params_to_log.items()]
            client.log_batch(run_id, params=params)

        def log_metrics(run_id: str, metrics_to_log: dict[str, Any], step: int) -> None:
            now = int(time.time() * 1000)
            values = {"loss": metrics_to_log["loss"], **metrics_to_log["statistics"]}
            client.log_batch(
                run_id, [Metric(key, value, now, step) for key, value in values.items()]
            )

        mlflow_util.log_params, mlflow_util.log_metrics = log_params, log_metrics


def run_search(settings: SearchSettings) -> SearchTrace:
    """Run one study. Ray must be initialised, with workers that can import this module."""
    if not ray.is_initialized():
        raise RuntimeError("Ray is not initialised, and Tune would start it with its defaults")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # This logger warns of every candidate's missing result file.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
    # Tune evaluates only hundreds of candidates a minute, where TPE outperforms CMA-ES.
    sampler = optuna.samplers.TPESampler(seed=settings.seed, multivariate=True, constant_liar=True)
    recorder = _TraceRecorder(settings.timeout_seconds)
    with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, _TUNE_SETTINGS):
        database_path = Path(directory) / "mlflow.db"
        with closing(sqlite3.connect(database_path)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")  # persistent; makes commits cheaper
        tracking_uri = f"sqlite:///{database_path}"
        tune.Tuner(
            tune.with_parameters(
                _CandidateTrainable,
                replication_count=settings.replication_count,
                seed=settings.seed,
            ),
            tune_config=tune.TuneConfig(
                search_alg=OptunaSearch(SPACE, metric="loss", mode="min", sampler=sampler),
                num_samples=-1,
                max_concurrent_trials=settings.worker_count,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=directory,
                stop=recorder,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[recorder, _BatchedMlflowCallback(tracking_uri, experiment_name="peer")],
            ),
        ).fit()
    return SearchTrace(recorder.evaluations, recorder.evaluations[-1].seconds)

"""MLflow tracking: locate a store, publish records to it and serve its UI."""

from catfit.storage.tracking.store import MLFLOW_OFFLINE_ENVIRONMENT, Store, build_runs_url
from catfit.storage.tracking.tracker import Record, Tracker

__all__ = ["MLFLOW_OFFLINE_ENVIRONMENT", "Record", "Store", "Tracker", "build_runs_url"]

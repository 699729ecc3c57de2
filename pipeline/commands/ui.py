"""Serve MLflow's UI on loopback."""

import os

from catfit.errors import InputError
from catfit.execution.cluster import check_platform
from catfit.storage.run_layout import RUNS_DIRECTORY
from catfit.storage.tracking.server import Server, start_server
from catfit.storage.tracking.store import DATABASE_NAME, Store


def ui(runs: str | os.PathLike[str] = RUNS_DIRECTORY, port: int | None = None) -> Server:
    """Serve the MLflow UI, and return once it responds.

    Use the result as a context manager, or call its `stop`. If `MLFLOW_TRACKING_URI` names a
    tracking server, no process is started.

    Args:
        runs: The directory of `mlflow.db`. `MLFLOW_TRACKING_URI` takes precedence.
        port: The loopback port. None selects 5000 if it is free, otherwise any free port.

    Raises:
        InputError: `runs` contains no store, or `port` is unavailable.
        CatfitError: The store cannot be opened or the server does not start.
    """
    check_platform()
    store = Store.from_environment(runs)
    if store.directory and not (store.directory / DATABASE_NAME).exists():
        raise InputError(f"{store.directory} holds no MLflow store; run catfit fit first")
    return start_server(store, port)

"""Serve the MLflow UI for a store on loopback."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from typing import Self

import psutil

from catfit.errors import CatfitError, InputError
from catfit.storage.tracking.store import MLFLOW_OFFLINE_ENVIRONMENT, Store, build_runs_url
from catfit.storage.tracking.tracker import Tracker
from catfit.watchdog import run_watchdog

_HOST, _DEFAULT_PORT = "127.0.0.1", 5000
_STARTUP_TIMEOUT_SECONDS = 120


class Server:
    """A running MLflow server. As a context manager, it stops the server on exit.

    Args:
        url: The URL of the run list; also an attribute.
        process: The server's process group leader, or None for an external server.
    """

    def __init__(self, url: str, process: subprocess.Popen[bytes] | None = None) -> None:
        self.url, self._process = url, process
        self._watchdog = ExitStack()
        if process:
            self._watchdog.enter_context(run_watchdog([psutil.Process(process.pid)]))
        atexit.register(self.stop)

    def wait(self) -> None:
        """Block until the server exits. Raise `CatfitError` if its exit status is not 0."""
        if self._process and (exit_status := self._process.wait()):
            raise CatfitError(f"the MLflow server stopped with exit status {exit_status}")

    def stop(self) -> None:
        """Kill the server and its workers. An external server is not affected."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            self._watchdog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def start_server(store: Store, port: int | None) -> Server:
    """Start a server for `store`, unless it is one, and return once it responds.

    Args:
        store: The tracking store.
        port: The loopback port. None selects 5000 if it is free, otherwise any free port.

    Raises:
        InputError: `port` is unavailable.
        CatfitError: The store cannot be opened or the server does not start.
    """
    try:
        # Also validates the schema, which the server would otherwise migrate.
        experiment_id = Tracker(store).experiment_id
    except Exception as error:  # MLflow propagates the errors of its database and HTTP libraries
        cause = store.redact_credentials(str(error))
        raise CatfitError(f"cannot open MLflow at {store.redacted_uri}: {cause}") from None
    if store.is_server:
        return Server(build_runs_url(store.redacted_uri, experiment_id))

    port = _select_port(port)
    environment = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # `ps` would show the password in an argument
        "MLFLOW_REGISTRY_STORE_URI": store.uri,  # the server would migrate an inherited one
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB and 15 s
    }
    options = ["--host", _HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    with tempfile.TemporaryFile("w+") as log_file:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlflow", "server", *options],
            env=os.environ | MLFLOW_OFFLINE_ENVIRONMENT | environment,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
        server = Server(build_runs_url(f"http://{_HOST}:{port}", experiment_id), process)
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while not _is_healthy(port):
            if process.poll() is not None or time.monotonic() > deadline:
                server.stop()
                log_file.seek(0)
                log_tail = store.redact_credentials(log_file.read())[-2000:]
                raise CatfitError(f"the MLflow server did not start:\n{log_tail}")
            time.sleep(0.1)
    return server


def _select_port(requested_port: int | None) -> int:
    for port in (_DEFAULT_PORT, 0) if requested_port is None else (requested_port,):
        with suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as listener:
            return int(listener.getsockname()[1])
    raise InputError(f"port {requested_port} is not free on {_HOST}; choose another")


def _is_healthy(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection(_HOST, port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False

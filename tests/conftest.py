import os
import socketserver
import threading
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import settings

from catfit.execution.executor import InProcessExecutor
from catfit.execution.options import use_executor
from catfit.storage.tracking import MLFLOW_OFFLINE_ENVIRONMENT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests must never reach the developer's MLflow or Ray.
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "RAY_ADDRESS"):
    os.environ.pop(name, None)
os.environ.update(MLFLOW_OFFLINE_ENVIRONMENT)


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared_tracking_uri(tmp_path_factory):
    """One MLflow database for many tests, because creating its schema takes seconds."""
    return f"sqlite:///{tmp_path_factory.mktemp('tracking')}/mlflow.db"


@pytest.fixture
def in_process(shared_tracking_uri, monkeypatch):
    """Run commands without Ray, and track them in a new experiment of the shared database."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_tracking_uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", uuid.uuid4().hex)
    with use_executor(InProcessExecutor()):
        yield


@pytest.fixture(scope="session")
def proxy():
    """A loopback proxy that records the first line of each request, and forwards nothing."""
    requests = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode(errors="replace").strip())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_address[1]}"
        variables = {f"{scheme}_proxy": address for scheme in ("http", "https", "all")}
        variables |= {"no_proxy": "127.0.0.1,localhost"}
        variables |= {name.upper(): value for name, value in variables.items()}
        # These disable MLflow's telemetry, which catfit itself must be seen to do.
        unset_names = ("CI", "GITHUB_ACTIONS", "PYTEST_CURRENT_TEST", "MLFLOW_DISABLE_TELEMETRY")
        yield SimpleNamespace(requests=requests, settings=variables, without=unset_names)
        server.shutdown()

import uuid

import pytest

from catfit.execution.cluster import connect
from catfit.execution.executor import InProcessExecutor
from catfit.execution.options import use_executor


@pytest.fixture(scope="module", autouse=True)
def module_directory(tmp_path_factory, shared_tracking_uri):
    """Run a module without Ray. Return the working directory of its module-scoped fixtures."""
    directory = tmp_path_factory.mktemp("analysis")
    with pytest.MonkeyPatch.context() as monkeypatch, use_executor(InProcessExecutor()):
        monkeypatch.chdir(directory)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_tracking_uri)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", uuid.uuid4().hex)
        yield directory


@pytest.fixture(params=["in-process", pytest.param("ray", marks=pytest.mark.slow)])
def any_executor(request, in_process):
    """Run a test once in this process, and once on two Ray workers."""
    if request.param == "in-process":
        yield
        return
    with connect(workers=2):
        from catfit.execution.ray_executor import RayExecutor

        with use_executor(RayExecutor()):
            yield

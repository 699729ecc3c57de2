import shutil

import pytest

import catfit
from tests.fitting.support import LINE_STUDY, run_in_process, write_function_models


@pytest.fixture
def function_models(in_process):
    write_function_models()


@pytest.fixture(scope="session")
def line_result(tmp_path_factory, shared_tracking_uri):
    """A finished fit of `LINE_STUDY`, which tests must not modify."""
    with run_in_process(tmp_path_factory.mktemp("line"), shared_tracking_uri):
        write_function_models()
        return catfit.fit(LINE_STUDY, out="run", progress=False)


@pytest.fixture
def finished_run(line_result, function_models):
    """Copy the finished fit of `LINE_STUDY` to the directory `run`."""
    shutil.copytree(line_result.folder, "run")

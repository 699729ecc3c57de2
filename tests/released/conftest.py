import shutil

import pytest

from catfit.execution.cluster import connect
from tests.released.cases import STORED_DIRECTORY


@pytest.fixture(scope="module")
def ray_cluster():
    """Share one embedded Ray between the tests of a module."""
    with connect():
        yield


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    """Return a copy of the stored inputs. A module's tests share the MLflow store under it."""
    directory = tmp_path_factory.mktemp("released")
    return shutil.copytree(STORED_DIRECTORY / "inputs", directory, dirs_exist_ok=True)


@pytest.fixture
def working_directory(module_directory, monkeypatch):
    monkeypatch.chdir(module_directory)
    return module_directory

import shutil
from pathlib import Path

import pytest

from tests.storage.support import STORED_RUN, create_database, install_database


@pytest.fixture(scope="session")
def current_database(tmp_path_factory):
    """An empty database with the current schema, to copy: running the migrations takes seconds."""
    return create_database(tmp_path_factory.mktemp("current") / "mlflow.db", "heads")


@pytest.fixture
def tracking_uri(current_database):
    """The URI of an empty embedded store in the working directory."""
    return install_database(current_database, Path("runs/mlflow.db"))


@pytest.fixture
def run_directory():
    """A copy of a finished fit."""
    return shutil.copytree(STORED_RUN, Path("run"))

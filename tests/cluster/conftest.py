import os
import secrets
from types import SimpleNamespace

import pytest

from tests.cluster.servers import (
    PASSWORD,
    build_mlflow_service,
    build_s3_service,
    configure_mlflow,
    create_bucket,
    run_postgres,
    run_ray_cluster,
    run_service,
)
from tests.support import run_command

# Set before the first use of Ray and the AWS SDK, whose defaults contact outside addresses.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="none",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_AUTH_TOKEN=secrets.token_hex(32),
    RAY_worker_niceness="0",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="tests",
    AWS_SECRET_ACCESS_KEY=PASSWORD,
    AWS_DEFAULT_REGION="us-east-1",
)

# The search takes about 20 s on two cores, which leaves time to inject faults.
STUDY = """
[search]
starts = 10
candidates = 400
replications = 1024
finalist_replications = 1024
report_replications = 2000
"""


@pytest.fixture(scope="session")
def reference_run(tmp_path_factory):
    """A fit of `STUDY` on an embedded Ray, which is the expected result of every cluster fit."""
    working_directory = tmp_path_factory.mktemp("reference")
    study_file = working_directory / "study.toml"
    study_file.write_text(STUDY)
    run_command("fit", study_file.name, "--out", "run", cwd=working_directory)
    return SimpleNamespace(
        working_directory=working_directory,
        study_file=study_file,
        run_directory=working_directory / "run",
    )


@pytest.fixture
def empty_cluster(monkeypatch):
    with run_ray_cluster(monkeypatch, worker_node_count=0) as ray_cluster:
        yield ray_cluster


@pytest.fixture
def cluster(monkeypatch):
    with run_ray_cluster(monkeypatch, worker_node_count=2) as ray_cluster:
        yield ray_cluster


@pytest.fixture(scope="session")
def database_uri():
    with run_postgres() as uri:
        yield uri


@pytest.fixture(scope="session")
def mlflow_service(database_uri, tmp_path_factory):
    artifact_directory = tmp_path_factory.mktemp("artifacts")
    with run_service(build_mlflow_service(database_uri, artifact_directory)) as service:
        yield service


@pytest.fixture
def mlflow(mlflow_service, monkeypatch):
    return configure_mlflow(monkeypatch, mlflow_service)


@pytest.fixture(scope="session")
def s3_service():
    with run_service(build_s3_service()) as service:
        yield service


@pytest.fixture
def bucket(s3_service, monkeypatch):
    return create_bucket(monkeypatch, s3_service)

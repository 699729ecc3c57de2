"""One fit on two Ray nodes, S3 and MLflow with PostgreSQL, whose driver is killed and restarted."""

import signal
from types import SimpleNamespace

import pytest

from catfit.storage.run_directory import RunDirectory
from tests.cluster.checks import assert_exported_once
from tests.cluster.servers import PASSWORD, configure_mlflow, create_bucket, run_ray_cluster
from tests.support import (
    assert_same_run,
    launch_command,
    run_command,
    run_command_json,
    wait_for_exit,
    wait_until,
)


@pytest.fixture(scope="module")
def resumed_fit(reference_run, mlflow_service, s3_service, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("full_stack"))
        mlflow = configure_mlflow(monkeypatch, mlflow_service)
        bucket = create_bucket(monkeypatch, s3_service)
        with run_ray_cluster(monkeypatch, worker_node_count=2) as cluster:
            command = ("fit", reference_run.study_file, "--address", cluster.address)
            command += ("--out", bucket.address)
            first_driver = launch_command(*command)
            try:
                wait_until(lambda: RunDirectory(bucket.address).list_parts("candidates"))
                _, concurrent_stderr = run_command(*command, code=2)
            finally:
                first_driver.kill()
            wait_for_exit(first_driver, -signal.SIGKILL)
            stdout, stderr = run_command(*command)
            yield SimpleNamespace(
                command=command,
                address=bucket.address,
                tracking_uri=mlflow.uri,
                run_directory=bucket.download_run("run"),
                concurrent_stderr=concurrent_stderr,
                stdout=stdout,
                stderr=stderr,
            )


def test_concurrent_writer_is_rejected(resumed_fit):
    assert "another process is writing" in resumed_fit.concurrent_stderr


def test_resumed_fit_equals_reference_run(resumed_fit, reference_run):
    assert "Resuming" in resumed_fit.stderr
    assert_same_run(resumed_fit.run_directory, reference_run.run_directory)


def test_resumed_fit_is_exported_once(resumed_fit, reference_run):
    assert_exported_once(resumed_fit.tracking_uri, reference_run)


def test_password_is_absent_from_output_and_files(resumed_fit):
    paths = [path for path in resumed_fit.run_directory.rglob("*") if path.is_file()]
    assert paths
    assert [path for path in paths if PASSWORD.encode() in path.read_bytes()] == []
    assert PASSWORD not in resumed_fit.stdout + resumed_fit.stderr


def test_output_links_to_mlflow_server(resumed_fit, mlflow_service):
    assert f"127.0.0.1:{mlflow_service.port}/#/experiments/" in resumed_fit.stderr


def test_different_study_at_same_address_is_rejected(resumed_fit):
    assert "different study" in run_command(*resumed_fit.command, "--seed", 1, code=2)[1]


def test_sync_of_exported_fit_adds_no_run(resumed_fit, reference_run):
    assert run_command_json("sync", resumed_fit.address)["finished"]
    assert_exported_once(resumed_fit.tracking_uri, reference_run)

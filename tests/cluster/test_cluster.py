"""Commands on an existing Ray cluster, an S3 bucket and an MLflow store in PostgreSQL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pyarrow import fs

import catfit
from catfit.storage.run_directory import RunDirectory
from tests.cluster.checks import assert_exported_once
from tests.cluster.servers import PASSWORD
from tests.support import (
    DELTA_RULE,
    assert_same_run,
    launch_command,
    run_command,
    run_command_json,
    snapshot_directory,
    wait_for_exit,
)


def test_recovery_stores_nested_tables_in_s3(cluster, bucket):
    command = ("recover", "--model", "kfu-local", "--data-sets", 3, "--candidates", 32)
    result = run_command_json(*command, "--address", cluster.address, "--out", bucket.address)
    assert [parameter["data_sets"] for parameter in result["parameters"]] == [3, 3]


def test_plugin_source_is_sent_to_workers(empty_cluster):
    plugin_file = Path(shutil.copy(DELTA_RULE, "."))
    command = ("fit", "--model", f"{plugin_file}:DeltaRule", "--starts", 2, "--candidates", 32)
    run_command(*command, "--out", "embedded")
    process = launch_command(*command, "--address", empty_cluster.address, "--out", "run")
    assert "waiting for a worker" in process.stderr.readline()
    plugin_file.unlink()
    empty_cluster.add_node()
    wait_for_exit(process)
    assert_same_run("run", "embedded")


def test_writer_cannot_write_after_losing_its_lease(bucket):
    run_directory = RunDirectory(bucket.address)
    with run_directory.claim("fit", {}, {}):
        file_system, root = fs.FileSystem.from_uri(bucket.address)
        file_system.delete_dir(f"{root}/.lock")
        with pytest.raises(catfit.CatfitError, match="taken over"):
            run_directory.write_json("late.json", {})
    assert not run_directory.files.has_file("late.json")


def test_credentials_in_s3_address_are_rejected_and_redacted(bucket):
    stderr = run_command(
        "fit", "--out", bucket.address.replace("//", f"//key:{PASSWORD}@"), code=2
    )[1]
    assert "AWS_SECRET_ACCESS_KEY" in stderr
    assert PASSWORD not in stderr


def test_sync_to_postgres_is_idempotent(reference_run, mlflow, database_uri):
    shutil.copytree(reference_run.run_directory, "run")
    initial_snapshot = snapshot_directory("run")
    results = [run_command("sync", "run", MLFLOW_TRACKING_URI=database_uri) for _ in range(2)]
    assert results[0] == results[1]
    assert PASSWORD not in "".join(results[0])
    assert snapshot_directory("run") == initial_snapshot
    assert_exported_once(database_uri, reference_run)


def test_sync_error_names_missing_database_without_password(reference_run, database_uri):
    shutil.copytree(reference_run.run_directory, "run")
    invalid_uri = database_uri.replace("/postgres", "/absent")
    stderr = run_command("sync", "run", code=1, MLFLOW_TRACKING_URI=invalid_uri)[1]
    assert "absent" in stderr
    assert PASSWORD not in stderr


def test_library_version_mismatch_on_node_is_reported(reference_run, empty_cluster):
    dist_info = Path("packages/optuna-0.1.dist-info").absolute()
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: optuna\nVersion: 0.1\n")
    empty_cluster.add_node(environment={"PYTHONPATH": str(dist_info.parent)})
    command = ("fit", reference_run.study_file, "--address", empty_cluster.address)
    stderr = run_command(*command, "--out", "run", code=1)[1]
    assert 'has different versions: optuna differs: "0.1" versus' in stderr
    assert "Traceback" not in stderr
    assert not Path("run/candidates").exists()


@pytest.mark.parametrize("is_auto", [False, True])
def test_ray_address_selects_cluster(empty_cluster, is_auto):
    # Without this file, `auto` could select another Ray on this machine.
    address_file = Path(os.environ["RAY_TMPDIR"], "ray/ray_current_cluster")
    assert address_file.read_text() == empty_cluster.address
    script = (
        "import ray; from catfit.execution.cluster import connect\n"
        "with connect(): print(ray.get_runtime_context().gcs_address)"
    )
    environment = os.environ | {"RAY_ADDRESS": "auto" if is_auto else empty_cluster.address}
    stdout = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert stdout.strip() == empty_cluster.address


def test_invalid_token_is_reported_without_traceback(empty_cluster):
    stderr = run_command("fit", "--address", empty_cluster.address, code=1, RAY_AUTH_TOKEN="wrong")[
        1
    ]
    assert "cannot join Ray" in stderr
    assert "Traceback" not in stderr


def test_address_of_non_ray_server_is_reported(s3_service):
    assert (
        "cannot join Ray"
        in run_command("fit", "--address", f"127.0.0.1:{s3_service.port}", code=1)[1]
    )

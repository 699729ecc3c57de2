"""Faults injected at random times. Every resulting run must equal the reference run."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.cluster.checks import assert_exported_once
from tests.cluster.servers import PASSWORD
from tests.support import (
    assert_same_run,
    filter_search_workers,
    launch_command,
    run_command,
    wait_for_exit,
    wait_until,
)


@pytest.fixture
def rng():
    return random.Random(0)


def list_part_files(run_directory="run"):
    return sorted(Path(run_directory, "candidates").glob("part-*"))


def wait_for_new_part(process, rng, run_directory="run"):
    """Wait until `process` stores a new part file or exits, then for a random 0 to 1 s."""
    initial_count = len(list_part_files(run_directory))
    wait_until(
        lambda: len(list_part_files(run_directory)) > initial_count or process.poll() is not None
    )
    time.sleep(rng.random())


def iter_busy_workers(cluster):
    for node in cluster.worker_nodes:
        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        yield from filter_search_workers(raylet.children())


def test_fit_completes_despite_overlapping_worker_node_and_mlflow_failures(
    reference_run, empty_cluster, mlflow, rng
):
    cluster = empty_cluster
    process = launch_command(
        "fit", reference_run.study_file, "--address", cluster.address, "--out", "run"
    )
    assert "waiting for a worker" in process.stderr.readline()
    first_node, _ = cluster.add_node(), cluster.add_node()
    for _ in range(2):
        wait_for_new_part(process, rng)
        wait_until(lambda: list(iter_busy_workers(cluster)))
        rng.choice(list(iter_busy_workers(cluster))).kill()
    wait_for_new_part(process, rng)
    mlflow.service.stop()
    try:
        wait_for_new_part(process, rng)
        cluster.kill_node(first_node)
        assert process.poll() is None
        cluster.add_node()
        stdout, stderr = wait_for_exit(process)
    finally:
        mlflow.service.start()
    assert stderr.count("a worker was lost") >= 2
    assert "catfit sync" in stderr
    assert PASSWORD not in stdout + stderr
    assert_same_run("run", reference_run.run_directory)
    for _ in range(2):
        run_command("sync", "run")
        assert_exported_once(mlflow.uri, reference_run)


def test_fit_resumes_after_repeated_driver_sigkill(reference_run, cluster, mlflow, rng):
    command = ("fit", reference_run.study_file, "--address", cluster.address, "--out", "run")
    for _ in range(20):
        process = launch_command(*command)
        # Half of the kills occur during startup or resumption. Near the end of the search, all use
        # a short delay, so that they interrupt the report and the MLflow export.
        is_search_ending = len(list(Path("run/starts").glob("part-*"))) >= 8
        if is_search_ending or rng.random() < 0.5:
            time.sleep(rng.uniform(0.3, 1 if Path("run/summary.json").exists() else 4))
        else:
            wait_for_new_part(process, rng)
        process.kill()
        wait_for_exit(process, -signal.SIGKILL)
    assert list_part_files()
    run_command(*command)
    assert_same_run("run", reference_run.run_directory)
    assert_exported_once(mlflow.uri, reference_run)


def test_fit_resumes_after_sigterm_with_truncated_part_file(reference_run, cluster, mlflow, rng):
    command = ("fit", reference_run.study_file, "--address", cluster.address, "--out", "run")
    for _ in range(2):
        process = launch_command(*command)
        wait_for_new_part(process, rng)
        process.terminate()
        assert "Traceback" not in wait_for_exit(process, 143)[1]
        part_file = rng.choice(list_part_files())
        os.truncate(part_file, rng.randrange(part_file.stat().st_size))
    assert "unfinished" in run_command("sync", "run")[0]
    assert "corrupt" in run_command(*command)[1]
    assert_same_run("run", reference_run.run_directory)
    assert_exported_once(mlflow.uri, reference_run)


@pytest.fixture
def small_disk():
    mount_point = Path("disk").absolute()
    mount_point.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", mount_point]).returncode:
        pytest.skip("mounting a tmpfs requires root")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_fit_resumes_after_full_disk(reference_run, cluster, mlflow, small_disk, rng):
    run_directory = small_disk / "run"
    command = ("fit", reference_run.study_file, "--address", cluster.address)
    command += ("--out", run_directory)
    process = launch_command(*command)
    wait_for_new_part(process, rng, run_directory)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**24))
    stderr = wait_for_exit(process, 1)[1]
    assert "No space left on device" in stderr
    assert "Traceback" not in stderr
    (small_disk / "filler").unlink()
    assert "Resuming" in run_command(*command)[1]
    assert_same_run(run_directory, reference_run.run_directory)
    assert_exported_once(mlflow.uri, reference_run)

"""A result depends on neither the worker count nor the signals that interrupted its run."""

import os
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import catfit
from tests.support import (
    assert_same_run,
    filter_search_workers,
    find_live_processes,
    launch_command,
    read_sorted_table,
    run_command,
    run_command_json,
    search_mlflow_runs,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.slow


def list_parts():
    return sorted(Path("run/candidates").glob("part-*"))


def launch_until_new_part(command):
    part_count, process = len(list_parts()), launch_command(*command, "--workers", 1)
    wait_until(lambda: len(list_parts()) > part_count)
    assert len(find_live_processes(process)) > 3
    return process


def assert_clean_exit(process, exit_code):
    assert "Traceback" not in wait_for_exit(process, exit_code)[1]
    wait_until(lambda: not find_live_processes(process), 30)


def test_second_writer_is_rejected(ray_fit):
    command = ("fit", ray_fit.study_file, "--out", "run")
    process = launch_until_new_part(command)
    try:
        process.send_signal(signal.SIGSTOP)
        assert "another process is writing" in run_command(*command, code=2)[1]
    finally:
        process.kill()
    assert_clean_exit(process, -signal.SIGKILL)


def test_killed_and_interrupted_run_resumes_on_more_workers_with_same_result(ray_fit):
    command = ("fit", ray_fit.study_file, "--out", "run")
    process = launch_until_new_part(command)
    process.kill()
    assert_clean_exit(process, -signal.SIGKILL)
    process = launch_until_new_part(command)
    os.killpg(process.pid, signal.SIGINT)  # a terminal sends Ctrl-C to the process group
    assert_clean_exit(process, 130)

    stored_count = read_sorted_table("run").num_rows
    assert 0 < stored_count < 600
    # With more workers than starts, each generation is split across several.
    assert run_command_json(*command, "--workers", 6)["resumed_candidates"] == stored_count
    assert_same_run("run", ray_fit.run_directory)
    assert len(search_mlflow_runs(f"sqlite:///{Path.cwd()}/runs/mlflow.db")[1]) == 10


def test_loss_of_worker_and_driver_during_warm_starts_does_not_change_result():
    catfit.simulate("mlga-local", task="classification", replications=6, out="trials.csv")
    command = ("fit", "--data", "trials.csv", "--model", "mlga-local", "--method", "likelihood")
    command += ("--starts", 2, "--candidates", 2048)
    run_command(*command, "--out", "uninterrupted")

    def count_warm_start_rows():
        return sum(pq.read_table(part)["start"].to_numpy().sum() for part in list_parts())

    def kill_search_workers():
        return [worker.kill() for worker in filter_search_workers(find_live_processes(process))]

    process = launch_command(*command, "--out", "run", "--workers", 1)
    wait_until(count_warm_start_rows)
    wait_until(kill_search_workers)
    assert any("a worker was lost" in line for line in process.stderr)
    row_count = count_warm_start_rows()
    wait_until(lambda: count_warm_start_rows() > row_count)
    process.kill()
    wait_for_exit(process, -signal.SIGKILL)
    assert count_warm_start_rows() < 6 * 2048
    run_command(*command, "--out", "run")
    assert_same_run("run", "uninterrupted")

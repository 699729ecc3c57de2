"""Run the real command line, and inspect the processes and files that it leaves."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

REPOSITORY_ROOT = Path(__file__).parents[1]
DELTA_RULE = REPOSITORY_ROOT / "examples/own/delta_rule.py"
CATFIT = Path(sys.executable).with_name("catfit")
# Small, but with enough work in a generation to be spread over workers.
SMALL_STUDY = """
[search]
starts = 3
candidates = 200
replications = 2048
finalist_replications = 512
report_replications = 1000
acceptable_within = 5
"""


def launch_command(*arguments, cwd=None, **environment):
    """Start catfit. Its descendants inherit a marker, by which `find_live_processes` finds them."""
    marker = os.urandom(8).hex()
    process = subprocess.Popen(
        [CATFIT, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment | {"CATFIT_TEST_MARK": marker},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # If the tests are a shell's background job, they inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.mark, process.seen = marker, set()
    return process


def find_live_processes(process):
    """Return the live processes of a launched command, including any that were re-parented."""
    for candidate in psutil.process_iter():
        with suppress(psutil.Error):
            # Ray's workers overwrite their environment with their process title.
            is_child = candidate.ppid() in {member.pid for member in process.seen}
            if is_child or candidate.environ().get("CATFIT_TEST_MARK") == process.mark:
                process.seen.add(candidate)
    live_processes = []
    for member in process.seen:
        with suppress(psutil.Error):
            if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                live_processes.append(member)
    return live_processes


def filter_search_workers(processes):
    """Yield the Ray workers that are running a start."""
    for process in processes:
        with suppress(psutil.Error):
            if "generate" in " ".join(process.cmdline()):
                yield process


def wait_for_exit(process, code=0):
    """Return stdout and stderr, after asserting the exit code."""
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == code, stderr
    return stdout, stderr


def run_command(*arguments, code=0, **options):
    return wait_for_exit(launch_command(*arguments, **options), code)


def run_command_json(*arguments, **options):
    return json.loads(run_command(*arguments, "--json", **options)[0])


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.05)


def read_sorted_table(directory, name="candidates"):
    table = pq.read_table(Path(directory, name))
    keys = [key for key in ("fit_id", "start", "number") if key in table.schema.names]
    return table.sort_by([(key, "ascending") for key in keys])


def assert_same_run(directory, expected_directory):
    directories = directory, expected_directory
    for name in ("candidates", "finalists", "starts"):
        rows, expected_rows = (read_sorted_table(path, name).to_pylist() for path in directories)
        assert len(rows) == len(expected_rows), name
        for row, expected_row in zip(rows, expected_rows, strict=True):
            assert row == expected_row, name
    summary, expected = (json.loads(Path(path, "summary.json").read_text()) for path in directories)
    for key in ("best", "acceptable", "fits", "findings", "candidates"):
        assert summary.get(key) == expected.get(key)


def snapshot_directory(directory):
    paths = [Path(directory), *Path(directory).rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def search_mlflow_runs(uri=None, experiment=None):
    """Return a client and every run of the experiment, by default in the test's tracking store."""
    from mlflow import MlflowClient

    client = MlflowClient(uri or os.environ["MLFLOW_TRACKING_URI"])
    name = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME", "catfit")
    return client, client.search_runs([client.get_experiment_by_name(name).experiment_id])

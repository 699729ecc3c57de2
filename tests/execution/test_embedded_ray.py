"""The environment, isolation and termination of a real embedded Ray."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.support import (
    REPOSITORY_ROOT,
    find_live_processes,
    launch_command,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.slow

# Prints the environment of a worker, then blocks in the call that its argument selects.
DRIVER_SCRIPT = """
import json, os, sys, time
import ray
from catfit import CatfitError
from catfit.execution.cluster import connect

try:
    with connect(workers=1):
        print(json.dumps(ray.get(ray.remote(lambda: dict(os.environ)).remote())), flush=True)
        if sys.argv[1] == "task":
            ray.get(ray.remote(lambda: time.sleep(300)).remote())
        if sys.argv[1] == "crashing_task":
            ray.get(ray.remote(max_retries=0)(lambda: os.kill(os.getpid(), 9)).remote())
        sys.stdin.readline()
        if sys.argv[1] == "head_request":
            ray.cluster_resources()
except CatfitError as error:
    sys.exit(f"CatfitError: {error}")
"""


def start_driver(blocking_call, **environment):
    """Return the running driver and the environment of its worker."""
    driver = subprocess.Popen(
        [sys.executable, "-c", DRIVER_SCRIPT, blocking_call],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    line = driver.stdout.readline()
    assert line, driver.communicate()[1]
    return driver, json.loads(line)


def list_descendants(driver):
    return psutil.Process(driver.pid).children(recursive=True)


def find_descendant(driver, program_name):
    for process in list_descendants(driver):
        with suppress(psutil.Error):
            if any(Path(argument).name == program_name for argument in process.cmdline()[:3]):
                return process
    return None


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def temporary_root():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory)


@pytest.fixture(scope="module")
def session(tmp_path_factory, proxy):
    """Observations of one embedded Ray that ran behind the recording proxy."""
    home = tmp_path_factory.mktemp("home")
    environment = proxy.settings | {"HOME": str(home), "STUDY_NOTE": "${HOME} é"}
    driver, worker_environment = start_driver("input", **environment)
    try:
        head_home = Path(find_descendant(driver, "dashboard.py").environ()["HOME"])
        # Ray logs this line after the point at which it would request cloud metadata.
        log_file = head_home / "session_latest/logs/dashboard.log"
        wait_until(lambda: "Usage reporting is disabled" in log_file.read_text(), 30)
        bound_addresses = {
            connection.laddr.ip.removeprefix("::ffff:")
            for process in [psutil.Process(driver.pid), *list_descendants(driver)]
            for connection in process.net_connections("inet")
        }
    finally:
        wait_for_exit(driver)
    return SimpleNamespace(
        home=home,
        head_home=head_home,
        driver_environment=os.environ | environment,
        worker_environment=worker_environment,
        bound_addresses=bound_addresses,
        requests=list(proxy.requests),
    )


def test_worker_has_user_home(session):
    assert session.worker_environment["HOME"] == str(session.home)


def test_worker_environment_differs_only_in_ray_and_thread_settings(session):
    changed_names = {
        name
        for name, _ in session.driver_environment.items() ^ session.worker_environment.items()
        if not name.startswith(("RAY_", "PYTEST_"))
    }
    assert changed_names <= {
        "OPENBLAS_NUM_THREADS",
        "OMP_NUM_THREADS",
        "PYTHONBREAKPOINT",
        "SPT_NOENV",
    }


def test_ray_writes_nothing_to_user_home(session):
    assert list(session.home.iterdir()) == []


def test_private_home_of_head_is_removed(session):
    assert not session.head_home.exists()


def test_ray_makes_no_outside_request(session):
    assert session.requests == []


def test_ray_binds_to_loopback_only(session):
    assert session.bound_addresses == {"127.0.0.1"}


def test_ray_starts_with_non_ascii_tmpdir(temporary_root):
    directory = temporary_root / "é 中"
    directory.mkdir()
    driver, worker_environment = start_driver("input", TMPDIR=str(directory))
    assert wait_for_exit(driver) == ("", "")
    assert worker_environment["TMPDIR"] == str(directory)


def test_unhandled_worker_crash_is_reported_in_one_line():
    driver, _ = start_driver("crashing_task")
    assert wait_for_exit(driver, 1) == (
        "",
        "CatfitError: Ray failed with WorkerCrashedError: "
        "The worker died unexpectedly while executing this task\n",
    )


@pytest.mark.parametrize(
    ("signal_number", "program_name", "expected_status"),
    [
        (signal.SIGTERM, "raylet", 143),
        (signal.SIGINT, "dashboard.py", 130),
        (signal.SIGKILL, "agent.py", -signal.SIGKILL),
    ],
)
def test_signal_during_startup_leaves_no_process_or_directory(
    signal_number, program_name, expected_status, temporary_root
):
    driver = launch_command(
        "fit", "--model", "kfu-local", "--workers", 1, TMPDIR=str(temporary_root)
    )
    try:
        wait_until(lambda: find_descendant(driver, program_name))
        find_live_processes(driver)  # records the processes that exist now
    finally:
        os.killpg(driver.pid, signal_number)
    assert "Traceback" not in wait_for_exit(driver, expected_status)[1]
    wait_until(lambda: not find_live_processes(driver), 5)
    assert list(temporary_root.glob("cf*")) == []


@pytest.mark.parametrize(
    ("program_name", "blocking_call", "prefix"),
    [
        ("gcs_server", "task", "CatfitError"),
        ("raylet", "task", "CatfitError"),
        ("gcs_server", "head_request", "Error"),
    ],
)
def test_head_process_exit_is_reported_with_process_name(program_name, blocking_call, prefix):
    driver, _ = start_driver(blocking_call)
    descendants = list_descendants(driver)
    head_process = find_descendant(driver, program_name)
    if blocking_call == "head_request":
        head_process.suspend()
        print(file=driver.stdin, flush=True)
        with pytest.raises(subprocess.TimeoutExpired):
            driver.wait(1)
    head_process.kill()
    stdout, stderr = wait_for_exit(driver, 1)
    # Ray's C++ core logs this when a task fails between the raylet's death and its detection.
    messages = [line for line in stderr.splitlines() if "Failed to push error" not in line]
    assert stdout == ""
    assert messages == [
        f"{prefix}: the embedded Ray's {program_name} process terminated with signal 9; "
        "repeat the command to resume"
    ]
    wait_until(lambda: not any(map(is_alive, descendants)), 5)


API_SCRIPT = """
import os, tempfile
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
import catfit, ray
from catfit.execution.cluster import connect
from tests.fitting.support import LINE_STUDY, write_function_models

write_function_models()
home = os.environ["HOME"]
result = catfit.fit(LINE_STUDY, progress=False)
assert not ray.is_initialized() and os.environ["HOME"] == home
with connect():
    catfit.fit(LINE_STUDY, seed=1, progress=False)
    assert ray.is_initialized()
os.chdir("..")
assert result.table().num_rows == 192
# The caller can still start Ray. These settings prevent outside requests.
with tempfile.TemporaryDirectory(dir="/tmp") as directory:
    open(f"{directory}/ray_bootstrap_config.yaml", "w").write("{}")
    os.environ.update(HOME=directory, RAY_USAGE_STATS_ENABLED="0")
    ray.init(num_cpus=1, include_dashboard=False, _temp_dir=directory)
    ray.shutdown()
"""


def test_python_api_restores_ray_state_of_caller():
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    process = subprocess.run(
        [sys.executable, "-c", API_SCRIPT], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr

"""The watchdog, on ordinary processes."""

import signal
import subprocess
from pathlib import Path

import psutil

from catfit.watchdog import run_watchdog


def test_listed_process_is_killed():
    process = subprocess.Popen(["sleep", "30"])
    with run_watchdog([psutil.Process(process.pid)]):
        assert process.poll() is None
    assert process.wait(5) == -signal.SIGKILL


def test_process_group_member_is_killed():
    with run_watchdog() as process_group:
        process = subprocess.Popen(["sleep", "30"], process_group=process_group)
    assert process.wait(5) == -signal.SIGKILL


def test_unrelated_child_process_survives():
    with run_watchdog():
        process = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    process.communicate()
    assert process.returncode == 0


def test_directory_is_removed():
    Path("session/logs").mkdir(parents=True)
    with run_watchdog(directory="session"):
        assert Path("session").exists()
    assert not Path("session").exists()

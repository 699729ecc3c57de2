import errno
import fcntl
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from catfit import CatfitError, InputError
from catfit.storage import locking
from catfit.storage.files import open_files
from catfit.storage.tracking import Store, Tracker

LEASE_TIMEOUT_SECONDS = 0.5
# Acquires a lock as a process on another host without `flock`, and exits without releasing it.
KILLED_JOB = f"""
import errno, fcntl, os, pathlib, socket, sys
def flock(*arguments):
    raise OSError(errno.ENOSYS, "flock")
fcntl.flock, socket.gethostname = flock, lambda: "other-{socket.gethostname()}"
from catfit.storage import locking
locking.LEASE_TIMEOUT_SECONDS, locking.HEARTBEAT_INTERVAL_SECONDS = {LEASE_TIMEOUT_SECONDS}, 0.1
with locking.PathLock(pathlib.Path(sys.argv[1])).hold(blocking=False):
    os._exit(0)
"""


def disable_flock(monkeypatch, error_number=errno.ENOSYS):
    def raise_os_error(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", raise_os_error)
    monkeypatch.setattr(locking, "LEASE_TIMEOUT_SECONDS", LEASE_TIMEOUT_SECONDS)
    monkeypatch.setattr(locking, "HEARTBEAT_INTERVAL_SECONDS", 0.1)


def abandon_lock(path):
    subprocess.run([sys.executable, "-c", KILLED_JOB, path], check=True)
    assert Path(f"{path}.lease").exists()


@pytest.mark.parametrize("error_number", [None, errno.ENOSYS, errno.ENOLCK])
def test_second_writer_is_rejected_while_the_first_is_alive(monkeypatch, error_number):
    if error_number:
        disable_flock(monkeypatch, error_number)
    with (
        open_files("run").lock(),
        pytest.raises(InputError, match="another process is writing"),
        open_files("run").lock(),
    ):
        pass


def test_run_lock_of_a_killed_job_on_another_host_expires(monkeypatch):
    disable_flock(monkeypatch)
    abandon_lock("run/.lock")
    files = open_files("run")
    with files.lock():
        files.write("run.json", b"{}")
    assert files.read("run.json") == b"{}"


def test_store_lock_of_a_killed_job_on_another_host_expires(tracking_uri, monkeypatch):
    disable_flock(monkeypatch)
    abandon_lock("runs/.mlflow.lock")
    assert Tracker(Store.from_environment("runs")).experiment_id == "1"


def test_writer_whose_lease_was_taken_over_cannot_write(monkeypatch):
    disable_flock(monkeypatch)
    files = open_files("run")
    with files.lock():
        Path("run/.lock.lease").unlink()
        abandon_lock("run/.lock")
        with pytest.raises(CatfitError, match="taken over"):
            files.write("run.json", b"{}")
    assert not files.has_file("run.json")

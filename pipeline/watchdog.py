"""A watchdog process that cleans up after the driver, even if the driver receives SIGKILL.

Without it, Ray's agents would outlive the driver by a minute, and Ray's temporary directory and
the MLflow server indefinitely. This file runs as a script, and cleans up on a newline or EOF from
the driver's pipe.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def run_watchdog(processes: Iterable[psutil.Process] = (), directory: str = "") -> Iterator[int]:
    """Kill processes and remove a directory when the block exits or this process dies.

    Args:
        processes: Running processes to kill, with their descendants.
        directory: A directory to remove afterwards, or "" for none.

    Yields:
        The id of the watchdog's process group. Its members are killed too, so a process started
        with this `process_group` is covered from its creation, and so are its orphans.
    """
    pids = [str(process.pid) for process in processes]
    command = [sys.executable, "-P", __file__, directory, *pids]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as watchdog:
        try:
            yield watchdog.pid
        finally:
            # Write a newline: a forked child may have inherited the pipe, so closing it would not
            # deliver EOF.
            watchdog.communicate(b"\n")


def _list_group_members() -> list[psutil.Process]:
    """Return the other live members of the process group that this process leads."""
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_member = os.getpgid(process.pid) == os.getpid() != process.pid
            if is_member and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def _kill_process_tree(process: psutil.Process) -> None:
    children = []
    with suppress(psutil.Error):
        process.suspend()  # prevents a fork between listing the children and the kill
        children = process.children()
        process.kill()
    for child in children:
        _kill_process_tree(child)


def _watch_driver(directory: str, *pids: str) -> None:
    # Slurm and systemd send SIGTERM to every process of a job.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # psutil records each creation time, so it never signals a later process with a reused pid.
    processes = []
    for pid in pids:
        with suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.readline()
    for process in processes + _list_group_members():
        _kill_process_tree(process)
    if directory:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    _watch_driver(*sys.argv[1:])

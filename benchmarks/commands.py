"""Wall time and peak memory of the commands."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.support import enter_temporary_directory, print_header, print_row

COMMANDS = (
    ("fit --seed 1", "first run: compiles, and creates the MLflow store"),
    ("fit --out run", ""),
    ("report run", ""),
    ("sync run", ""),
    ("fit --model kfu-local", "compiles"),
    ("simulate mlga-distrib", ""),
    ("simulate mlga-distrib --replications 100000", ""),
    ("reproduce mozer", "compiles"),
    ("reproduce kittur", "compiles"),
    ("models", ""),
    ("--help", ""),
)


def measure_command(command: str) -> tuple[float, int]:
    """Run `catfit COMMAND`, and return its wall time in seconds and its peak memory in bytes.

    Memory is the sum of the proportional set sizes of the process and its descendants.

    Raises:
        subprocess.CalledProcessError: If the command fails.
    """
    command_line = [str(Path(sys.executable).with_name("catfit")), *command.split()]
    start_time, peak_bytes = time.perf_counter(), 0
    process = subprocess.Popen(command_line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.returncode is None:
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            tree = [root, *root.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in tree))
        # Reading memory maps costs CPU time, so the sampling interval grows with the elapsed time.
        interval = min(1.0, (time.perf_counter() - start_time) / 4 + 0.01)
        deadline = time.perf_counter() + interval
        while process.poll() is None and time.perf_counter() < deadline:
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command_line)
    return time.perf_counter() - start_time, peak_bytes


def main(arguments: argparse.Namespace) -> None:
    print_header("command", "seconds", "peak memory, MB", "note")
    with enter_temporary_directory():
        os.environ["NUMBA_CACHE_DIR"] = str(Path("numba-cache").resolve())
        for command, note in COMMANDS:
            seconds, peak_bytes = measure_command(command)
            print_row(f"`catfit {command}`", f"{seconds:.2f}", f"{peak_bytes / 1e6:,.0f}", note)

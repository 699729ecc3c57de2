"""Run a private single-node Ray that listens on loopback only and makes no outside requests."""

import _thread
import os
import re
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from catfit.errors import CatfitError
from catfit.execution.ray_driver import init_driver, override_environment, summarize_error
from catfit.watchdog import run_watchdog

_NODE_ENVIRONMENT = {
    "RAY_USAGE_STATS_REPORT_URL": "none",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    "RAY_worker_niceness": "0",  # at the default of 15, any other busy process starves the workers
}
_OBJECT_STORE_BYTES = 100_000_000  # results are small, and the driver fetches them immediately
# Ray decodes its paths as ASCII, and its socket paths must fit in 103 bytes on macOS.
_SUPPORTED_TEMPORARY_ROOT = re.compile(r"[\w./-]{1,25}", re.ASCII)
_MIN_FREE_BYTES_AT_START, _MIN_FREE_BYTES_RUNNING = 10_000_000, 100_000
_RAYLET, _GCS_SERVER = "raylet", "gcs_server"
_POLL_INTERVAL_SECONDS = 0.05
_UNWIND_TIMEOUT_SECONDS = 20  # `ray.shutdown` takes about 8 s without a head


@contextmanager
def run_embedded_ray(cpu_count: int) -> Iterator[None]:
    """Start Ray with `cpu_count` workers, and leave no process or file when the block exits.

    Raises:
        CatfitError: If Ray cannot start, or its head exits or its disk fills inside the block.
    """
    import ray

    with ExitStack() as stack:
        directory = stack.enter_context(_create_temporary_directory())
        node = stack.enter_context(_Node(directory))
        process_group = stack.enter_context(run_watchdog(directory=directory))
        stack.callback(_reset_token_cache)
        stack.callback(ray.shutdown)
        stack.callback(node.stop_monitoring)
        node.start(cpu_count, process_group)
        yield


def _create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    root = "/tmp"
    try:
        if _SUPPORTED_TEMPORARY_ROOT.fullmatch(tempfile.gettempdir()):
            root = tempfile.gettempdir()
        if problem := _describe_disk_shortage(root, _MIN_FREE_BYTES_AT_START):
            raise CatfitError(f"cannot start Ray: {problem}")
        return tempfile.TemporaryDirectory(prefix="cf", dir=root, ignore_cleanup_errors=True)
    except OSError as error:
        raise CatfitError(
            f"cannot start Ray: {error}; set TMPDIR to a writable directory with a short ASCII path"
        ) from None


def _describe_disk_shortage(directory: str, min_free_bytes: int) -> str | None:
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes >= min_free_bytes:
        return None
    return (
        f"the temporary directory {directory} has {free_bytes / 1e6:.1f} MB free and Ray needs "
        f"{_MIN_FREE_BYTES_AT_START / 1e6:.0f} MB; free some space or set TMPDIR"
    )


def _reset_token_cache() -> None:
    """Clear Ray's process-wide token cache, since each embedded Ray has a new token."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()


class _Node:
    """The processes of an embedded Ray, and a thread that detects a dead head or a full disk.

    Ray itself would block for a minute, then terminate the driver and refer to its deleted logs.
    """

    def __init__(self, directory: str) -> None:
        self._directory, self._temporary_root = directory, str(Path(directory).parent)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._head_processes: list[tuple[str, subprocess.Popen[bytes]]] = []
        self._failure_message: str | None = None
        self._is_main_thread = threading.current_thread() is threading.main_thread()
        self._stopping, self._closed = threading.Event(), threading.Event()

    def __enter__(self) -> _Node:
        threading.Thread(target=self._monitor_node, daemon=True).start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stopping.set()
        self._closed.set()
        for process in self._processes:
            process.kill()
            process.wait()
        if self._failure_message:
            raise CatfitError(self._failure_message) from None

    def start(self, cpu_count: int, process_group: int) -> None:
        """Start Ray's processes in `process_group`, and connect this process as the driver."""
        from ray._private import ray_constants, services

        def spawn_process(command: list[str], env: dict[str, str], **options: Any) -> Any:
            name = Path(command[0]).name
            environment = env | self._get_environment_overrides(name)
            process = subprocess.Popen(
                command, env=environment, process_group=process_group, **options
            )
            self._processes.append(process)
            if name in (_RAYLET, _GCS_SERVER):
                self._head_processes.append((name, process))
            return process

        _reset_token_cache()
        try:
            # Without this file in its HOME, Ray's head requests cloud metadata addresses.
            Path(self._directory, "ray_bootstrap_config.yaml").write_text("{}")
            with (
                override_environment(_NODE_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}),
                # Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER into this constant on import.
                patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                patch.object(services, "ConsolePopen", spawn_process),
            ):
                init_driver(
                    "local",
                    num_cpus=cpu_count,
                    num_gpus=0,
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    _temp_dir=self._directory,
                )
        except Exception as error:  # Ray raises plain `Exception` for several startup failures
            cause = self._describe_failure() or summarize_error(error)
            raise CatfitError(f"cannot start Ray: {cause}") from None

    def stop_monitoring(self) -> None:
        """Treat later exits of Ray's processes as part of its shutdown."""
        self._stopping.set()

    def _get_environment_overrides(self, program_name: str) -> dict[str, str]:
        """Workers inherit the raylet's environment, so only the raylet keeps the user's HOME."""
        if program_name == _RAYLET:
            return {"OPENBLAS_NUM_THREADS": "1"}
        # `pip install --user` installs Ray under the user base, which defaults to HOME.
        return {"HOME": self._directory, "PYTHONUSERBASE": site.getuserbase()}

    def _describe_failure(self) -> str | None:
        """Return the reason that Ray cannot continue, or None. Workers crash on a full disk."""
        if shortage := _describe_disk_shortage(self._temporary_root, _MIN_FREE_BYTES_RUNNING):
            return shortage
        for name, process in self._head_processes:
            if (code := process.poll()) is not None:
                status = f"signal {-code}" if code < 0 else f"exit status {code}"
                return f"the embedded Ray's {name} process terminated with {status}"
        return None

    def _monitor_node(self) -> None:
        while not self._stopping.wait(_POLL_INTERVAL_SECONDS):
            if (failure := self._describe_failure()) and not self._stopping.is_set():
                self._abort_driver(failure)
                return

    def _abort_driver(self, failure: str) -> None:
        self._failure_message = f"{failure}; repeat the command to resume"
        if self._is_main_thread:
            _thread.interrupt_main()  # Ray's blocking calls propagate only KeyboardInterrupt
        # A request to a dead head is uninterruptible and never returns.
        if not self._closed.wait(_UNWIND_TIMEOUT_SECONDS):
            print(f"Error: {self._failure_message}", file=sys.stderr, flush=True)
            os._exit(1)

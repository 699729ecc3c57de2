"""Address resolution and validation. No test here starts Ray."""

import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from types import SimpleNamespace

import pytest

from catfit.errors import CatfitError, InputError
from catfit.execution.cluster import connect, validate_cluster_settings

CLUSTER_WORKER_COUNT = 50_000  # exceeds the limit of any single machine


class StartupBlockedError(BaseException):
    """Raised instead of starting or joining a Ray node."""


@pytest.fixture(autouse=True)
def _block_ray_startup(monkeypatch):
    def raise_blocked(*arguments, **options):
        raise StartupBlockedError

    monkeypatch.setattr("ray._private.node.Node.__init__", raise_blocked)


@pytest.fixture
def reserve_address():
    """Return a function that reserves a loopback address which refuses connections."""
    reserved_sockets = []

    def reserve():
        reserved_sockets.append(socket.socket())
        reserved_sockets[-1].bind(("127.0.0.1", 0))
        return f"127.0.0.1:{reserved_sockets[-1].getsockname()[1]}"

    yield reserve
    for reserved_socket in reserved_sockets:
        reserved_socket.close()


@pytest.mark.parametrize("address", [None, "auto"])
def test_ray_address_replaces_missing_or_auto_address(address, reserve_address, monkeypatch):
    expected = reserve_address()
    monkeypatch.setenv("RAY_ADDRESS", expected)
    with pytest.raises(CatfitError, match=f"cannot join Ray at {expected}:"), connect(address):
        pass


def test_explicit_address_overrides_ray_address(reserve_address, monkeypatch):
    expected = reserve_address()
    monkeypatch.setenv("RAY_ADDRESS", reserve_address())
    with pytest.raises(CatfitError, match=f"cannot join Ray at {expected}:"), connect(expected):
        pass


def test_auto_address_of_stopped_cluster_fails_without_retries(reserve_address, monkeypatch):
    stale_address = reserve_address()
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setattr(
        "ray._private.services.get_ray_address_from_environment", lambda *_: stale_address
    )
    with pytest.raises(CatfitError, match=f"cannot join Ray at {stale_address}:"), connect():
        pass


@pytest.mark.parametrize(
    ("address", "ray_address"),
    [(None, ""), (None, "local"), ("auto", "local"), ("local", "head:6379"), ("local", "ray://x")],
)
def test_embedded_ray_limits_worker_count(address, ray_address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", ray_address)
    with pytest.raises(InputError, match="exceeds the limit for this machine"):
        validate_cluster_settings(address, CLUSTER_WORKER_COUNT)


@pytest.mark.parametrize("ray_address", ["head:6379", "[::1]:6379", "auto"])
def test_cluster_in_ray_address_removes_local_worker_limit(ray_address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", ray_address)
    assert validate_cluster_settings(None, CLUSTER_WORKER_COUNT) is None


def test_existing_connection_ignores_ray_address_and_local_worker_limit(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://head:10001")
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    assert validate_cluster_settings(None, CLUSTER_WORKER_COUNT) is None


@pytest.mark.parametrize(
    "address", ["head", "head:0", "head:99999", "head:6379/", "head:6379#a", ":x@head:1", "a..b:1"]
)
def test_malformed_address_is_rejected(address):
    with pytest.raises(InputError, match=r"^address must be the Ray head's HOST:PORT"):
        validate_cluster_settings(address, None)


@pytest.mark.parametrize("url", ["ray://head:10001", "http://user:secret@head:8265"])
def test_url_in_ray_address_is_rejected_without_its_password(url, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", url)
    with pytest.raises(InputError, match=r"^RAY_ADDRESS must .* URLs are not supported") as error:
        validate_cluster_settings(None, None)
    assert "secret" not in str(error.value)


def test_native_windows_is_rejected_with_reference_to_wsl(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(CatfitError, match="WSL"):
            validate_cluster_settings(None, None)


def test_working_directory_is_not_uploaded_when_ray_was_imported_under_uv_run(monkeypatch):
    hook_calls = []
    hook_module = "ray._private.runtime_env.uv_runtime_env_hook"
    # The value that `import ray` assigns when the environment does not disable the hook.
    monkeypatch.setattr("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
    monkeypatch.setattr(f"{hook_module}._get_uv_run_cmdline", lambda: ["uv", "run", "fit.py"])
    monkeypatch.setattr(f"{hook_module}.hook", hook_calls.append)
    with pytest.raises(StartupBlockedError), connect():
        pass
    assert hook_calls == []


def test_driver_keeps_its_home_during_startup(monkeypatch):
    """Other threads, such as the MLflow export, read credentials from HOME at this time."""
    observed_homes = []

    def record_home(*arguments, **options):
        observed_homes.append(os.environ["HOME"])
        raise StartupBlockedError

    monkeypatch.setattr("ray._private.node.Node.__init__", record_home)
    with pytest.raises(StartupBlockedError), connect():
        pass
    assert observed_homes == [os.environ["HOME"]]


def test_full_temporary_directory_is_reported(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=200_000))
    with pytest.raises(CatfitError, match=r"/tmp has 0\.2 MB free.*TMPDIR"), connect():
        pass


def test_temporary_directory_that_fills_later_is_reported(monkeypatch, request):
    def fill_disk(*arguments, **options):
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        for _ in range(200):
            time.sleep(0.05)

    # A shell's background job ignores SIGINT, and so would this process.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    monkeypatch.setattr("ray._private.node.Node.__init__", fill_disk)
    with pytest.raises(CatfitError, match=r"has 0\.0 MB free.*TMPDIR.*resume"), connect():
        pass


def test_startup_failure_is_reported_without_temporary_log_path(monkeypatch):
    def raise_startup_error(self, ray_params, **options):
        raise RuntimeError(f"Failed to start GCS. Please check {ray_params.temp_dir}/logs")

    monkeypatch.setattr("ray._private.node.Node.__init__", raise_startup_error)
    with pytest.raises(CatfitError, match=r"^cannot start Ray: Failed to start GCS$"), connect():
        pass

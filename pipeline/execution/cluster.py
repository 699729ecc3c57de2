"""Connect to Ray: the caller's instance, an existing cluster, or an embedded one."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from urllib.parse import urlsplit

from catfit.errors import CatfitError, InputError
from catfit.execution.embedded_ray import run_embedded_ray
from catfit.execution.ray_driver import init_driver, summarize_error

MAX_WORKERS = 100_000
_LOCAL, _AUTO = "local", "auto"
_CONNECT_TIMEOUT_SECONDS = 5
_HANDSHAKE_TIMEOUT_SECONDS = 20


@contextmanager
def connect(address: str | None = None, workers: int | None = None) -> Iterator[None]:
    """Provide Ray inside the block. A Ray that is already initialised is used and left running.

    Args:
        address: "HOST:PORT", "auto", "local" or None; see `resolve_address`.
        workers: The CPU count of an embedded Ray; by default, every available core.

    Raises:
        InputError: If `validate_cluster_settings` rejects the arguments.
        CatfitError: If Ray cannot be started or joined, or fails inside the block. An exception
            raised by a task's own code propagates unchanged.
    """
    validate_cluster_settings(address, workers)
    from ray.exceptions import RayError, RayTaskError

    session: AbstractContextManager[None]
    if _is_connected():
        session = nullcontext()
    elif (address := resolve_address(address)) == _LOCAL:
        session = run_embedded_ray(workers or count_available_cores())
    else:
        session = _join_cluster(address)
    with session:
        try:
            yield
        except RayTaskError:
            raise
        except RayError as error:
            raise CatfitError(
                f"Ray failed with {type(error).__name__}: {summarize_error(error)}"
            ) from None


def check_platform() -> None:
    """Raise `CatfitError` on native Windows, which lacks process groups and POSIX signals."""
    if sys.platform == "win32":
        raise CatfitError(
            "native Windows is not supported; install and run catfit in WSL, "
            "the Windows Subsystem for Linux"
        )


def validate_cluster_settings(address: str | None, workers: int | None) -> None:
    """Validate the arguments of `connect`, without importing Ray.

    Raises:
        InputError: If the address is unusable, or `workers` is out of range. An embedded Ray
            allows two workers for each CPU, or 8 if that is more.
        CatfitError: On native Windows.
    """
    check_platform()
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be between 1 and {MAX_WORKERS:,}, not {workers}")
    if _is_connected():
        if address:
            raise InputError("address must be omitted: this process is already connected to Ray")
    elif resolve_address(address) == _LOCAL:
        max_local_workers = max(8, 2 * (os.cpu_count() or 1))
        if workers and workers > max_local_workers:
            raise InputError(
                f"workers ({workers}) exceeds the limit for this machine ({max_local_workers})"
            )


def resolve_address(address: str | None) -> str:
    """Return "local", "auto" or "HOST:PORT".

    As in `ray.init`, a non-empty RAY_ADDRESS replaces an `address` of None or "auto". With
    neither, the result is "local".

    Raises:
        InputError: If the address has any other form. The message omits it, since a URL may
            contain a password.
    """
    source = "address"
    if (not address or address == _AUTO) and os.environ.get("RAY_ADDRESS"):
        source, address = "RAY_ADDRESS", os.environ["RAY_ADDRESS"]
    if not address:
        return _LOCAL
    if address in (_LOCAL, _AUTO) or _parse_host_and_port(address):
        return address
    message = f"{source} must be the Ray head's HOST:PORT (usually port 6379), auto or local"
    if "://" in address:
        message += (
            "; Ray Client (ray://) and dashboard (http://) URLs are not supported, "
            "so run catfit on a node of the cluster"
        )
    raise InputError(message)


def count_available_cores() -> int:
    """Return the CPU count allowed by both the container's quota and the affinity mask (Slurm)."""
    from ray._private.utils import get_num_cpus

    return max(1, min(int(get_num_cpus()), os.process_cpu_count() or 1))


def _is_connected() -> bool:
    if "ray" not in sys.modules:
        return False
    import ray

    return bool(ray.is_initialized())


def _parse_host_and_port(address: str) -> tuple[str, int] | None:
    try:
        url = urlsplit(f"//{address}")
        if url.hostname and url.port and url.netloc == address and "@" not in address:
            url.hostname.encode("idna")  # as `socket` does; rejects empty and overlong labels
            return url.hostname, url.port
    except ValueError:
        pass
    return None


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    import ray
    from ray._private.services import get_ray_address_from_environment

    try:
        try:
            if address == _AUTO:
                address = get_ray_address_from_environment(_AUTO, None)
            _probe_head(address)
            init_driver(address)
        except (OSError, RuntimeError, ValueError) as error:
            raise CatfitError(f"cannot join Ray at {address}: {error}") from None
        yield
    finally:
        ray.shutdown()


def _probe_head(address: str) -> None:
    """Raise `OSError` unless a Ray head responds at `address`. `ray.init` retries for minutes."""
    if not (host_and_port := _parse_host_and_port(address)):
        raise ConnectionError("the address is not HOST:PORT")
    socket.create_connection(host_and_port, _CONNECT_TIMEOUT_SECONDS).close()
    # The handshake is uninterruptible, so it runs in a subprocess. Its exit status is ignored:
    # `ray.init` reports a rejected token.
    script = "import sys; from ray._raylet import GcsClient; GcsClient(address=sys.argv[1])"
    command = [sys.executable, "-P", "-c", script, address]
    try:
        subprocess.run(command, capture_output=True, timeout=_HANDSHAKE_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"no Ray head responded within {_HANDSHAKE_TIMEOUT_SECONDS} s; its port is usually 6379"
        ) from None

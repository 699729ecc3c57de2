"""Exclusive locks that a killed process cannot keep.

Where the operating system has no lock, the holder renews a lease. A contender measures on its own
clock how long the lease stays unchanged, so clocks need not agree.
"""

import errno
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
from pyarrow import fs

HEARTBEAT_INTERVAL_SECONDS = 2.0
LEASE_TIMEOUT_SECONDS = 10.0
# Lustre without the flock mount option gives ENOSYS, and NFS without a lock daemon gives ENOLCK.
_FLOCK_UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}


class PathLock:
    """An `flock` on `path`, or the lease `PATH.lease` on a file system without `flock`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lease: filelock.SoftFileLease | None = None

    @contextmanager
    def hold(self, *, blocking: bool) -> Iterator[None]:
        """Hold the lock. Unless `blocking`, raise `filelock.Timeout` if a live process has it."""
        with ExitStack() as stack:
            try:
                # filelock's default fallback is a marker that never expires for other hosts.
                lock = filelock.FileLock(self._path, fallback_to_soft=False)
                stack.enter_context(lock.acquire(blocking=blocking))
            except OSError as error:
                if error.errno not in _FLOCK_UNSUPPORTED_ERRNOS:
                    raise
                stack.enter_context(self._hold_lease(blocking))
            yield

    def is_lost(self) -> bool:
        """Return whether the lease was taken over, as happens to a suspended process."""
        return self._lease is not None and not self._lease.is_lock_held_by_us

    @contextmanager
    def _hold_lease(self, blocking: bool) -> Iterator[None]:
        lease = filelock.SoftFileLease(
            f"{self._path}.lease",
            lease_duration=LEASE_TIMEOUT_SECONDS,
            heartbeat_interval=HEARTBEAT_INTERVAL_SECONDS,
        )
        timeout = -1 if blocking else LEASE_TIMEOUT_SECONDS + HEARTBEAT_INTERVAL_SECONDS
        with lease.acquire(timeout):
            self._lease = lease
            try:
                yield
            finally:
                self._lease = None


class S3Lease:
    """A lease in an object store: each contender writes one object under `directory`."""

    def __init__(self, file_system: fs.FileSystem, directory: str) -> None:
        self._file_system, self._directory = file_system, directory
        self._path = f"{directory}/{uuid.uuid4().hex}"

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Hold the lease. Raise `filelock.Timeout` if a live process has it."""
        self._remove_expired_leases()
        with ExitStack() as stack:
            stack.callback(self._delete_lease)
            # Write before listing, so that of two simultaneous contenders at least one backs off.
            self._write_lease()
            if self._list_other_leases():
                raise filelock.Timeout(self._directory)
            stop_event = threading.Event()
            heartbeat_thread = threading.Thread(
                target=self._renew_lease, args=(stop_event,), daemon=True
            )
            heartbeat_thread.start()
            stack.callback(heartbeat_thread.join)
            stack.callback(stop_event.set)
            yield

    def is_lost(self) -> bool:
        """Return whether the lease object is absent, as after a takeover."""
        return not self._file_system.get_file_info(self._path).is_file

    def _list_other_leases(self) -> dict[str, int]:
        """Return the modification time in nanoseconds of each other lease, by path."""
        selector = fs.FileSelector(self._directory, allow_not_found=True)
        entries = self._file_system.get_file_info(selector)
        return {entry.path: entry.mtime_ns for entry in entries if entry.path != self._path}

    def _remove_expired_leases(self) -> None:
        """Wait until other leases expire. Raise `filelock.Timeout` once one is renewed."""
        leases = self._list_other_leases()
        deadline = time.monotonic() + LEASE_TIMEOUT_SECONDS
        while leases and time.monotonic() < deadline:
            time.sleep(HEARTBEAT_INTERVAL_SECONDS / 4)
            previous_leases, leases = leases, self._list_other_leases()
            if leases.items() - previous_leases.items():
                raise filelock.Timeout(self._directory)
        for path in leases:
            with suppress(FileNotFoundError):
                self._file_system.delete_file(path)

    def _write_lease(self) -> None:
        with self._file_system.open_output_stream(self._path) as stream:
            stream.write(b"writing")

    def _renew_lease(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress(OSError):  # the holder's next write reports an outage
                if not self.is_lost():
                    self._write_lease()

    def _delete_lease(self) -> None:
        with suppress(OSError):  # a lease that cannot be deleted expires
            self._file_system.delete_file(self._path)

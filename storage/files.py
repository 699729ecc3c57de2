"""Atomic access to the files of one directory, on a file system or in S3."""

import errno
import os
import re
import shutil
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from urllib.parse import parse_qs

import filelock
from pyarrow import ArrowInvalid, fs

from catfit.errors import CatfitError, InputError
from catfit.storage.locking import PathLock, S3Lease

_LOCK_NAME = ".lock"
_TEMPORARY_PREFIX = ".unfinished-"  # Parquet readers skip names that start with a dot
_S3_OPTIONS = {"endpoint_override", "region", "scheme"}
# Failures that the choice of path causes, as opposed to a full disk or an outage.
_INVALID_PATH_ERRNOS = {
    errno.EACCES,
    errno.EEXIST,
    errno.EILSEQ,
    errno.EINVAL,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}
# Arrow reports the S3 error code only in the message.
_INVALID_S3_PATH_PATTERN = re.compile(r"AWS Error (NO_SUCH_BUCKET|ACCESS_DENIED)")


class DirectoryLockedError(InputError):
    """Another process holds the directory's lock."""

    def __init__(self, location: Path | str) -> None:
        super().__init__(f"another process is writing to {location}")


def format_location(location: Path | str) -> str:
    """Format `location` as a prefix for file names: an S3 address loses its options."""
    return str(location) if isinstance(location, Path) else location.partition("?")[0].rstrip("/")


class Files(ABC):
    """The files of one directory. A file name is relative to it and uses `/` as separator.

    Every method raises `InputError` if the path is unusable, and `CatfitError` on other I/O errors.

    Attributes:
        location: The absolute path, or the S3 address with its options.
    """

    def __init__(self, location: Path | str, file_system: fs.FileSystem, root: str) -> None:
        self.location, self._file_system, self._root = location, file_system, root

    def get_subdirectory_location(self, name: str) -> str:
        """Return the location of the subdirectory `name`, with any S3 options."""
        prefix = format_location(self.location)
        return f"{prefix}/{name}{str(self.location).removeprefix(prefix).lstrip('/')}"

    def has_file(self, name: str) -> bool:
        """Return whether `name` exists and is a file."""
        with self._translate_errors("read", name):
            return bool(self._file_system.get_file_info(f"{self._root}/{name}").is_file)

    def list_names(self, subdirectory: str = "") -> list[str]:
        """Return the sorted base names in `subdirectory`, which may be absent."""
        selector = fs.FileSelector(f"{self._root}/{subdirectory}".rstrip("/"), allow_not_found=True)
        with self._translate_errors("list", subdirectory or "files"):
            return sorted(entry.base_name for entry in self._file_system.get_file_info(selector))

    def find_subdirectories(self, file_name: str) -> list[str]:
        """Return the sorted subdirectories, at any depth, that contain the file `file_name`."""
        selector = fs.FileSelector(self._root, allow_not_found=True, recursive=True)
        with self._translate_errors("list", "files"):
            entries = self._file_system.get_file_info(selector)
        names = (entry.path.removeprefix(f"{self._root}/") for entry in entries if entry.is_file)
        suffix = f"/{file_name}"
        return sorted(name.removesuffix(suffix) for name in names if name.endswith(suffix))

    def read(self, name: str) -> bytes:
        """Return the content of the file `name`."""
        path = f"{self._root}/{name}"
        with self._translate_errors("read", name), self._file_system.open_input_file(path) as file:
            return bytes(file.read())

    def rename(self, name: str, new_name: str) -> None:
        """Rename the file `name`, replacing any file `new_name`."""
        with self._translate_errors("write", new_name):
            self._file_system.move(f"{self._root}/{name}", f"{self._root}/{new_name}")

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """Create or replace the file `name` atomically. The caller holds `lock`."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove the file or the whole subdirectory `name`, if any. The caller holds `lock`."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Hold the directory's exclusive write lock, creating the directory if necessary.

        Raises:
            DirectoryLockedError: Another process holds the lock.
        """

    def _validate_lock(self, lock: PathLock | S3Lease) -> None:
        if lock.is_lost():
            raise CatfitError(f"another process has taken over the lock of {self.location}")

    def _translate_errors(self, operation: str, name: str) -> AbstractContextManager[None]:
        return _translate_os_errors(f"cannot {operation} {name} in {self.location}")


class _LocalFiles(Files):
    def __init__(self, path: Path) -> None:
        super().__init__(path, fs.LocalFileSystem(), path.as_posix())
        self._path, self._lock = path, PathLock(path / _LOCK_NAME)

    def write(self, name: str, content: bytes) -> None:
        self._validate_lock(self._lock)
        with write_atomically(self._path / name) as temporary_path:
            temporary_path.write_bytes(content)

    def delete(self, name: str) -> None:
        self._validate_lock(self._lock)
        path = self._path / name
        with self._translate_errors("delete", name):
            if path.is_dir(follow_symlinks=False):
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with ExitStack() as stack:
            with _translate_os_errors(f"cannot write to {self.location}"):
                self._path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(self._lock.hold(blocking=False))
                except filelock.Timeout:
                    raise DirectoryLockedError(self.location) from None
                for temporary_path in self._path.glob(f"**/{_TEMPORARY_PREFIX}*"):
                    temporary_path.unlink()
            yield


class _S3Files(Files):
    def __init__(self, address: str) -> None:
        bucket, prefix, query = _parse_s3_address(address)
        try:
            # Without the prefix, which Arrow would parse as a URL: it truncates at # and decodes %.
            file_system, _ = fs.FileSystem.from_uri(f"s3://{bucket}?{query}")
        except (OSError, ArrowInvalid) as error:
            raise InputError(f"cannot open {address}: {error}") from None
        super().__init__(address, file_system, f"{bucket}/{prefix}".rstrip("/"))
        self._lease = S3Lease(file_system, f"{self._root}/{_LOCK_NAME}")

    def write(self, name: str, content: bytes) -> None:
        def upload() -> None:
            path = f"{self._root}/{name}"
            with self._file_system.open_output_stream(path, compression=None) as stream:
                stream.write(content)

        # Closing a stream commits the object, even after an exception. Signal handlers raise only
        # in the main thread, so an upload in another thread is never committed without `content`.
        with self._translate_errors("write", name), ThreadPoolExecutor(1) as executor:
            self._validate_lock(self._lease)
            executor.submit(upload).result()

    def delete(self, name: str) -> None:
        path = f"{self._root}/{name}"
        with self._translate_errors("delete", name):
            self._validate_lock(self._lease)
            file_type = self._file_system.get_file_info(path).type
            if file_type == fs.FileType.Directory:
                self._file_system.delete_dir(path)
            elif file_type == fs.FileType.File:
                self._file_system.delete_file(path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with ExitStack() as stack:
            with _translate_os_errors(f"cannot write to {self.location}"):
                try:
                    stack.enter_context(self._lease.hold())
                except filelock.Timeout:
                    raise DirectoryLockedError(self.location) from None
            yield


def open_files(location: str | os.PathLike[str]) -> Files:
    """Open the directory at `location`, a path or `s3://BUCKET/PREFIX`. It need not exist.

    Raises:
        InputError: `location` cannot name a directory.
    """
    text = os.fspath(location)
    scheme, separator, _ = text.partition("://")
    if not separator:
        if text.startswith("s3:/"):  # pathlib collapses the two slashes
            raise InputError(f"{text} is no S3 address; pass s3://BUCKET/PREFIX as a string")
        return _LocalFiles(resolve_directory(text))
    if scheme != "s3":
        raise InputError(f"a run directory must be a path or an s3:// address, not {scheme}://")
    return _S3Files(text)


def resolve_directory(location: str | os.PathLike[str]) -> Path:
    """Return the absolute path of a local directory, with `~` expanded. It need not exist.

    Raises:
        InputError: `location` cannot name a directory.
    """
    try:
        path = Path(location).expanduser()
    except RuntimeError, ValueError:
        raise InputError(f"cannot expand ~ in {os.fspath(location)!r}: unknown user") from None
    with _translate_os_errors(f"cannot open directory {path}"):
        if (mode := _get_file_mode(path)) and not stat.S_ISDIR(mode):
            raise InputError(f"{path} is a file, not a directory")
        return path.resolve()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, then flush it and rename it to `path` atomically.

    Missing parent directories are created. After an exception, `path` is unchanged.

    Raises:
        InputError: `path` cannot name a writable regular file.
        CatfitError: Another I/O error occurred, such as a full disk.
    """
    temporary_path = path.parent / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    with _translate_os_errors(f"cannot write {path}"):
        if (mode := _get_file_mode(path)) and not stat.S_ISREG(mode):
            raise InputError(f"cannot write {path}: it exists and is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _get_file_mode(path: Path) -> int | None:
    """Return `st_mode`, or None if `path` is absent. Raise `InputError` for invalid characters."""
    try:
        str(path).encode()  # Arrow requires UTF-8
        return path.stat().st_mode
    except FileNotFoundError:
        return None
    except ValueError:
        raise InputError(f"path {str(path)!r} contains a NUL or is not valid UTF-8") from None


def _parse_s3_address(address: str) -> tuple[str, str, str]:
    """Split `s3://BUCKET/PREFIX?QUERY`. As in the AWS CLI, the prefix is literal text."""
    path, separator, query = address.removeprefix("s3://").partition("?")
    options = parse_qs(query, keep_blank_values=True).keys()
    if "@" in address or "#" in query or (separator and not (options and options <= _S3_OPTIONS)):
        # The message omits the address, which may contain a secret key.
        raise InputError(
            f"an S3 address accepts no @, and after ? only {', '.join(sorted(_S3_OPTIONS))}; "
            "set credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    bucket, _, prefix = path.rstrip("/").partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise InputError(f"invalid bucket name {bucket!r}; expected s3://BUCKET/PREFIX")
    if prefix and (not prefix.isprintable() or {"", ".", ".."} & set(prefix.split("/"))):
        raise InputError(
            f"invalid S3 prefix {prefix!r}: a segment is empty, '.', '..' or not printable"
        )
    return bucket, prefix, query


@contextmanager
def _translate_os_errors(context: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"{context}: {os.strerror(error.errno) if error.errno else error}"
        if error.errno in _INVALID_PATH_ERRNOS or _INVALID_S3_PATH_PATTERN.search(message):
            raise InputError(message) from error
        raise CatfitError(message) from error

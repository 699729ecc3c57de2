import errno
import os
from pathlib import Path

import pytest

from catfit import CatfitError, InputError
from catfit.storage.files import open_files, write_atomically

INVALID_PATHS = {
    "under a file": ("file/run", "Not a directory"),
    "name too long": ("x" * 300, "File name too long"),
    "name too long in a new directory": ("new/" + "x" * 300, "File name too long"),
    "NUL": ("a\0b", "NUL"),
    "not UTF-8": (os.fsdecode(b"\xff"), "UTF-8"),
    "symbolic link loop": ("loop/run", "symbolic links"),
}


@pytest.fixture(params=INVALID_PATHS.values(), ids=INVALID_PATHS)
def invalid_path(request):
    """A path that cannot be written, and the expected cause in the error message."""
    Path("file").touch()
    Path("loop").symlink_to("loop")
    return request.param


def lock_directory(location):
    with open_files(location).lock():
        pass


def write_file(path):
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_text("content")


def fail_with(error_number):
    def raise_os_error(*arguments, **options):
        raise OSError(error_number, os.strerror(error_number))

    return raise_os_error


@pytest.mark.parametrize("operation", [lock_directory, write_file])
def test_invalid_path_is_an_input_error(operation, invalid_path):
    path, expected_cause = invalid_path
    with pytest.raises(InputError, match=expected_cause):
        operation(path)


@pytest.mark.parametrize("operation", [lock_directory, write_file])
@pytest.mark.parametrize(
    ("error_number", "expected_type"),
    [(errno.EACCES, InputError), (errno.EROFS, InputError), (errno.ENOSPC, CatfitError)],
)
def test_error_type_depends_on_errno(operation, error_number, expected_type, monkeypatch):
    monkeypatch.setattr(os, "mkdir", fail_with(error_number))  # root ignores permission bits
    with pytest.raises(CatfitError, match=os.strerror(error_number)) as error:
        operation("new/run")
    assert error.type is expected_type


def test_home_directory_of_an_unknown_user_is_an_input_error():
    with pytest.raises(InputError, match=r"~no-such-user.*unknown user"):
        open_files("~no-such-user/run")


@pytest.mark.parametrize("path", [".", "directory"])
def test_writing_to_a_directory_is_an_input_error(path):
    Path("directory").mkdir()
    with pytest.raises(InputError, match="not a regular file"):
        write_file(path)


def test_full_disk_leaves_the_previous_file_and_no_temporary_file(tmp_path, monkeypatch):
    Path("table.csv").write_text("previous")
    monkeypatch.setattr(os, "fsync", fail_with(errno.ENOSPC))
    with pytest.raises(CatfitError, match="No space left"):
        write_file("table.csv")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"table.csv": "previous"}


@pytest.mark.parametrize(
    ("name", "expected"), [("a", ["ab"]), ("ab", ["a"]), ("absent", ["a", "ab"])]
)
def test_delete_removes_only_the_named_file_or_subdirectory(tmp_path, name, expected):
    files = open_files(tmp_path)
    files.write("a/b/c", b"1")
    files.write("ab", b"2")
    files.delete(name)
    assert files.list_names() == expected


def test_delete_keeps_the_target_of_a_symbolic_link():
    open_files("data").write("trials.csv", b"1")
    Path("link").symlink_to("data")
    open_files(".").delete("link")
    assert open_files(".").list_names() == ["data"]
    assert open_files("data").has_file("trials.csv")

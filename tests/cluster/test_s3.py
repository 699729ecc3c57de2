"""Run directories in S3, against moto on loopback."""

import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from pyarrow import fs

import catfit
from catfit.storage import locking
from catfit.storage.files import open_files
from tests.storage.support import STORED_RUN, STORED_RUN_MLFLOW_RUN_COUNT
from tests.support import search_mlflow_runs


@pytest.fixture
def bucket_name(bucket):
    return bucket.address.split("/")[2]


def list_keys(bucket_name):
    file_system = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"])
    entries = file_system.get_file_info(fs.FileSelector(bucket_name, recursive=True))
    return sorted(entry.path.removeprefix(f"{bucket_name}/") for entry in entries if entry.is_file)


@pytest.mark.parametrize("prefix", ["pilot#2", "pilot 2", "50%25", "100%", "a+b;c", "é/日本"])
@pytest.mark.parametrize("suffix", ["", "/?region=us-east-1"])
def test_prefix_is_literal(bucket_name, prefix, suffix):
    files = open_files(
        open_files(f"s3://{bucket_name}/{prefix}{suffix}").get_subdirectory_location("fits")
    )
    with files.lock():
        files.write("run.json", b"{}")
    assert list_keys(bucket_name) == [f"{prefix}/fits/run.json"]


@pytest.mark.parametrize(
    "suffix", ["/pilot?2", "/pilot?", "/a?region=x#2", ":9000/a", "#2/a", "/a/../b", "/a//b", "/\0"]
)
def test_ambiguous_address_is_rejected(bucket_name, suffix):
    with pytest.raises(catfit.InputError):
        open_files(f"s3://{bucket_name}{suffix}")


def test_address_converted_to_a_path_is_rejected(bucket):
    with pytest.raises(catfit.InputError, match="as a string"):
        open_files(Path(bucket.address))


def test_absent_bucket_is_an_input_error(bucket_name):
    files = open_files(f"s3://{bucket_name}-absent/run")
    with pytest.raises(catfit.InputError, match="NO_SUCH_BUCKET"), files.lock():
        pass


def test_second_writer_is_rejected_while_the_first_is_alive(bucket):
    with (
        open_files(bucket.address).lock(),
        pytest.raises(catfit.InputError, match="another process is writing"),
        open_files(bucket.address).lock(),
    ):
        pass


def test_lease_that_is_not_renewed_expires(bucket, bucket_name, monkeypatch):
    monkeypatch.setattr(locking, "LEASE_TIMEOUT_SECONDS", 0.5)
    file_system, root = fs.FileSystem.from_uri(bucket.address)
    file_system.open_output_stream(f"{root}/.lock/killed").close()
    files = open_files(bucket.address)
    with files.lock():
        files.write("run.json", b"{}")
    assert list_keys(bucket_name) == ["run/run.json"]


def test_signal_during_a_write_leaves_no_partial_object(bucket):
    files, signal_count = open_files(bucket.address), 30
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with files.lock():
            start_time = time.monotonic()
            files.write("uninterrupted", b"content")
            write_seconds = time.monotonic() - start_time
            for index in range(1, signal_count + 1):
                with suppress(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, write_seconds * index / signal_count)
                    files.write(f"interrupted/{index}", b"content")
                    time.sleep(60)  # until the signal, if the write finished first
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert {files.read(f"interrupted/{name}") for name in files.list_names("interrupted")} == {
        b"content"
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a", ["run/ab"]), ("ab", ["run/a/b/c"]), ("absent", ["run/a/b/c", "run/ab"])],
)
def test_delete_removes_only_the_named_file_or_subdirectory(bucket, bucket_name, name, expected):
    files = open_files(bucket.address)
    with files.lock():
        files.write("a/b/c", b"1")
        files.write("ab", b"2")
        files.delete(name)
    assert list_keys(bucket_name) == expected


def test_sync_publishes_a_nested_run(bucket):
    shutil.copytree(STORED_RUN, "run")
    nested_manifest = shutil.copytree(STORED_RUN, Path("run/fits/model")) / "run.json"
    nested_manifest.write_text(nested_manifest.read_text().replace('"run_id": "', '"run_id": "0'))
    fs.copy_files(str(Path("run").resolve()), bucket.address)
    assert catfit.sync(bucket.address).finished
    runs = search_mlflow_runs(f"sqlite:///{Path.cwd()}/runs/mlflow.db")[1]
    assert len(runs) == 2 * STORED_RUN_MLFLOW_RUN_COUNT

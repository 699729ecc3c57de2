"""docker/pack_study.py: the files and arguments that a containerised fit receives."""

import io
import sys
import tarfile
from pathlib import Path

import pytest

from catfit.plugins.imports import read_sources
from tests.deploy.hosts import PROJECT_ROOT, run_command

PACK_COMMAND = [sys.executable, "-S", PROJECT_ROOT / "docker/pack_study.py"]  # no site-packages


def write_files(contents_by_path):
    for path, contents in contents_by_path.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(contents)


def pack_study(*arguments):
    """Return the packed contents by path, and the arguments, relative to the working directory."""
    output = run_command(*PACK_COMMAND, *arguments, text=False).stdout
    with tarfile.open(fileobj=io.BytesIO(output)) as archive:
        assert all(member.isfile() for member in archive)
        files = {
            member.name.removeprefix(f"files{Path.cwd()}/"): archive.extractfile(member).read()
            for member in archive
        }
    packed_arguments = files.pop("arguments").decode().replace(f"/tmp/study/files{Path.cwd()}", "@")
    return files, packed_arguments.split("\0")[:-1]


def get_error_message(*arguments):
    result = run_command(*PACK_COMMAND, *arguments, expected_exit_code=2)
    assert result.stdout == ""
    return result.stderr


def test_default_fit_has_no_files_or_arguments():
    assert pack_study() == ({}, [])


def test_only_referenced_files_are_packed():
    referenced_files = {
        "study/a.toml": 'model = "m.py:M"\ndata.file = "../data/*/[a]*.csv"\n'
        'statistics.s = "../s.py:s"',
        "study/m.py": "",
        "s.py": "",
        "data/1/[a].csv": "",
        "data/2/[a] 2.csv": "",
    }
    other_files = ["study/.env", "study/credentials.py", "data/1/a.csv", "data/.old/[a].csv"]
    write_files(referenced_files | dict.fromkeys(other_files, ""))
    files, arguments = pack_study("study/a.toml", "--seed", "1")
    assert set(files) == set(referenced_files)
    assert arguments == ["@/study/a.toml", "--seed", "1"]


def test_modules_imported_by_plugin_are_packed_transitively():
    sources = {
        "model.py": "import numpy\ndef run():\n    from rules import update",
        "rules.py": "import model, package.module",
        "package/__init__.py": "from . import module",
        "package/module.py": "import importlib\nimportlib.import_module('constants')",
        "constants.py": "",
    }
    write_files(sources | {"unused.py": "", "package/token.txt": ""})
    files, arguments = pack_study("--model", "model.py:run")
    assert set(files) == set(sources) == set(read_sources(Path("model.py").absolute()))
    assert arguments == ["--model=@/model.py:run"]


def test_options_replace_files_named_in_study(tmp_path):
    write_files({"a.toml": 'model = "missing.py:M"\ndata.file = "/missing.csv"', "b.csv": ""})
    files, arguments = pack_study("a.toml", f"--data={tmp_path}/*.csv", "--model", "kfu-local")
    assert set(files) == {"a.toml", "b.csv"}
    assert arguments == ["@/a.toml", "--data=@/*.csv", "--model=kfu-local"]


def test_symbolic_links_are_replaced_by_their_targets():
    write_files({"disk/t.csv": "trials", "disk/m.py": "import rules", "disk/rules.py": "x = 1"})
    Path("data").symlink_to("disk")
    Path("m.py").symlink_to("disk/m.py")
    files, _ = pack_study("--data", "data/t.csv", "--model", "m.py:M")
    assert files == {"data/t.csv": b"trials", "m.py": b"import rules", "rules.py": b"x = 1"}


@pytest.mark.parametrize(
    ("key", "suffix"), [("data.file", ""), ("model", ":M"), ("statistics.s", ":s")]
)
def test_absolute_path_in_study_is_rejected_with_relative_path(tmp_path, key, suffix):
    write_files({"study/a.toml": f'{key} = "{tmp_path}/f.py{suffix}"', "f.py": ""})
    message = get_error_message("study/a.toml")
    assert f"{key} has the absolute path" in message
    assert "use the relative path ../f.py" in message


@pytest.mark.parametrize(
    ("study", "expected_message"),
    [
        ('data.file = "missing.csv"', "missing.csv does not exist"),
        ('data.file = "data/*.csv"', "no file matches"),
        ('model = "missing.py:M"', "missing.py"),
        ("model =", "not valid UTF-8 TOML"),
    ],
)
def test_invalid_input_is_named(study, expected_message):
    write_files({"a.toml": study})
    assert expected_message in get_error_message("a.toml")


@pytest.mark.parametrize("location", ["results", "/tmp/results", "runs/../results"])
def test_output_outside_runs_volume_is_rejected(location):
    assert "use runs/NAME" in get_error_message("--out", location)


@pytest.mark.parametrize("location", ["runs/a", "/work/runs/a", "s3://bucket/a"])
def test_persistent_output_is_passed_through(location):
    assert pack_study("--out", location) == ({}, [f"--out={location}"])


def test_plugin_path_is_resolved_through_linked_study_directory():
    write_files({"disk/study/a.toml": 'model = "../m.py:M"', "disk/m.py": "x = 1", "m.py": "x = 2"})
    Path("link").symlink_to("disk/study")
    assert pack_study("link/a.toml")[0]["m.py"] == b"x = 1"

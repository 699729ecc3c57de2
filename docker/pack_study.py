"""Write a tar archive of a fit's arguments and input files to standard output.

    python3 docker/pack_study.py [STUDY.toml] [OPTION OF FIT]...

`catfit-node fit` extracts the archive and runs it. Only the files that the fit reads are packed,
so other files in the same directories never reach a container or a cluster. Each file keeps its
absolute path under `files/`, which preserves relative paths such as `../data`.

This script runs on the host, where catfit need not be installed: use only the standard library.
"""

import argparse
import ast
import glob
import io
import os
import sys
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

CONTAINER_DIRECTORY = "/tmp/study"  # equals study_directory in catfit-node
RUNS_DIRECTORY = Path("/work/runs")  # the job's only persistent volume
SECRETS_DIRECTORY = Path(__file__).resolve().with_name("secrets")


class InputError(Exception):
    """An argument or a path in the study cannot be used in a container."""


def normalize_path(path: str | Path) -> Path:
    """Make `path` absolute and collapse `..` without following symbolic links, as catfit does."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def get_container_path(path: Path) -> str:
    return f"{CONTAINER_DIRECTORY}/files{path}"


def find_data_files(path: Path) -> list[Path]:
    """Return `path`, or the files that match it if it is a `*` pattern."""
    if "*" not in str(path) or path.exists():
        return [path]
    pattern = "*".join(map(glob.escape, str(path).split("*")))
    # Unlike Path.glob, glob.glob excludes hidden files, as catfit does.
    matches = [Path(match) for match in glob.glob(pattern)]  # noqa: PTH207
    if files := [match for match in matches if match.is_file()]:
        return files
    raise InputError(f"no file matches {path}")


def iter_imported_modules(source_file: Path) -> Iterator[str]:
    """Yield the absolute imports of `source_file`. A syntax error is left for catfit to report."""
    try:
        tree = ast.parse(source_file.read_bytes())
    except SyntaxError:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=str(module_name), level=0):
                yield module_name
            case ast.Call(func=function, args=[ast.Constant(value=str(module_name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield module_name


def find_plugin_files(plugin_file: Path) -> dict[Path, Path]:
    """Find a plug-in and the modules and packages that it imports from its directory.

    Returns the source file for each archived path. They differ if `plugin_file` has a symbolic
    link, because catfit resolves the links in a plug-in's path.
    """
    target, archived_plugin = plugin_file.resolve(), normalize_path(plugin_file)
    files, pending = {archived_plugin: target}, [target]
    while pending:
        names = {module.partition(".")[0] for module in iter_imported_modules(pending.pop())}
        for name in filter(str.isidentifier, names):
            for module in (
                *target.parent.glob(f"{name}.py"),
                *target.parent.glob(f"{name}/**/*.py"),
            ):
                archived_path = archived_plugin.parent / module.relative_to(target.parent)
                if archived_path not in files:
                    files[archived_path] = module
                    pending.append(module)
    return files


def parse_plugin_file(reference: Any) -> str | None:
    """Return FILE.py from `FILE.py:NAME`, and None for any other value."""
    file = reference.rpartition(":")[0] if isinstance(reference, str) else ""
    return file if file.endswith(".py") else None


def resolve_study_path(study_file: Path, key: str, value: str) -> Path:
    """Resolve a path in the study. It must be relative, since the study is packed unchanged."""
    if value.startswith(("/", "~")):
        relative_path = os.path.relpath(normalize_path(value), study_file.parent)
        raise InputError(
            f"{study_file.name}: {key} has the absolute path {value}, which does not exist in a "
            f"container; use the relative path {relative_path}"
        )
    return study_file.parent / value


def find_study_files(study_file: Path, include_data: bool, include_model: bool) -> dict[Path, Path]:
    """Return the source file for each archived path. Invalid settings are left to catfit."""
    try:
        settings = tomllib.loads(study_file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{study_file} is not valid UTF-8 TOML: {error}") from None
    files = {study_file: study_file}
    match settings:
        case {"data": {"file": str(data_file)}} if include_data:
            data_path = normalize_path(resolve_study_path(study_file, "data.file", data_file))
            files |= {file: file for file in find_data_files(data_path)}
    references = {"model": settings.get("model")} if include_model else {}
    if isinstance(statistics := settings.get("statistics"), dict):
        references |= {f"statistics.{name}": value for name, value in statistics.items()}
    for key, reference in references.items():
        if plugin_file := parse_plugin_file(reference):
            files |= find_plugin_files(resolve_study_path(study_file, key, plugin_file))
    return files


def validate_output_location(location: str) -> None:
    """Reject an `--out` directory that would be deleted with the container."""
    path = Path(os.path.normpath(RUNS_DIRECTORY.parent / location))
    if "://" not in location and not path.is_relative_to(RUNS_DIRECTORY):
        raise InputError(f"--out {location} would be deleted with the container; use runs/NAME")


def collect_inputs(arguments: list[str]) -> tuple[list[str], dict[Path, Path]]:
    """Return the arguments with container paths, and the source file for each archived path."""
    has_study = bool(arguments) and not arguments[0].startswith("-")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--data", "--model", "--out"):
        parser.add_argument(option)
    options, container_arguments = parser.parse_known_args(
        arguments[1:] if has_study else arguments
    )

    files: dict[Path, Path] = {}
    if has_study:
        study_file = normalize_path(arguments[0])
        files |= find_study_files(study_file, options.data is None, options.model is None)
        container_arguments.insert(0, get_container_path(study_file))
    if options.data is not None:
        data_path = normalize_path(options.data)
        files |= {file: file for file in find_data_files(data_path)}
        container_arguments.append(f"--data={get_container_path(data_path)}")
    if plugin_file := parse_plugin_file(options.model):
        plugin_path, attribute = normalize_path(plugin_file), options.model.rpartition(":")[2]
        files |= find_plugin_files(Path(plugin_file).expanduser())
        container_arguments.append(f"--model={get_container_path(plugin_path)}:{attribute}")
    elif options.model is not None:
        container_arguments.append(f"--model={options.model}")
    if options.out is not None:
        validate_output_location(options.out)
        container_arguments.append(f"--out={options.out}")
    return container_arguments, files


def validate_source_file(source_file: Path) -> None:
    if source_file.resolve().is_relative_to(SECRETS_DIRECTORY.resolve()):
        raise InputError(f"{source_file} is a secret of the Compose stack, and cannot be an input")
    if not source_file.is_file():
        raise InputError(f"{source_file} does not exist or is not a regular file")


def write_archive(arguments: list[str], files: dict[Path, Path], output: BinaryIO) -> None:
    """Write regular files only, without the host's owners and modes, then `arguments` last."""
    with tarfile.open(fileobj=output, mode="w|") as archive:
        for archived_path, source_file in sorted(files.items()):
            member = tarfile.TarInfo(f"files{archived_path}")
            member.size = source_file.stat().st_size
            with source_file.open("rb") as stream:
                archive.addfile(member, stream)
        encoded_arguments = b"".join(os.fsencode(argument) + b"\0" for argument in arguments)
        member = tarfile.TarInfo("arguments")
        member.size = len(encoded_arguments)
        archive.addfile(member, io.BytesIO(encoded_arguments))


def main() -> None:
    try:
        arguments, files = collect_inputs(sys.argv[1:])
        for source_file in files.values():
            validate_source_file(source_file)
        write_archive(arguments, files, sys.stdout.buffer)
    except (InputError, OSError) as error:
        print(f"pack_study.py: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()

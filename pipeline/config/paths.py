"""Resolve the paths that users write."""

import os
from pathlib import Path

from catfit.errors import InputError


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Expand `~` as a shell does: `~name` is left unchanged if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, because pathlib raises instead


def resolve_plugin_reference(reference: str, base_directory: Path) -> str:
    """Make the path in `FILE.py:NAME` absolute. Any other reference is returned unchanged."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        return reference
    return f"{(base_directory / expand_user(file)).resolve()}:{name}"


def resolve_output_file(out: str | os.PathLike[str], overwrite: bool) -> Path:
    """Return the local path `out`. Raise `InputError` for a URL, or a file without `overwrite`."""
    if "://" in os.fspath(out):
        raise InputError("out must be a file on this machine, not an address")
    if os.path.lexists(path := expand_user(out)) and not overwrite:
        raise InputError(f"{path} exists already; choose another name, or give --overwrite")
    return path

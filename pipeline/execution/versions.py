"""The versions of the code that a result depends on, and findings where they differ."""

import hashlib
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from catfit.errors import describe_differences

LATER_VERSIONS = "later_versions"  # a key of the manifest
_NUMERICAL_LIBRARIES = ("catfit", "cmaes", "numba", "numpy", "optuna", "scipy")
_OTHER_LIBRARIES = ("mlflow", "pyarrow", "ray")


@cache
def get_code_versions() -> dict[str, str]:
    """Return the versions on which every process that adds to a run must agree."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(source.read_text(encoding="utf-8").encode())
    versions = {name: version(name) for name in _NUMERICAL_LIBRARIES}
    return versions | {"catfit_source": digest.hexdigest()[:12]}


def get_all_versions() -> dict[str, str]:
    """Return the versions that a result records."""
    other_versions = {name: version(name) for name in _OTHER_LIBRARIES}
    return get_code_versions() | other_versions | {"python": platform.python_version()}


def get_writer_versions(manifest: Mapping[str, Any]) -> list[dict[str, str]]:
    """Return the versions that began a run, then those of later code that appended to it."""
    return [manifest["versions"], *manifest.get(LATER_VERSIONS, ())]


def describe_mixed_versions(manifest: Mapping[str, Any]) -> list[str]:
    """Return a finding if more than one version of the code added to a run."""
    first, *later = get_writer_versions(manifest)
    changes = dict.fromkeys(
        change for versions in later for change in describe_differences(first, versions)
    )
    finding = (
        f"This run was resumed with a different code version ({'; '.join(changes)}), so it mixes "
        "their results and its seed may not reproduce it. Use --overwrite for a result to publish."
    )
    return [finding] if changes else []


def describe_outdated_versions(stored_versions: Mapping[str, str]) -> list[str]:
    """Return a finding if this code differs from the code that computed a stored result."""
    current = get_code_versions()
    stored = {name: stored_versions.get(name) for name in current}
    changes = "; ".join(describe_differences(stored, current))
    finding = (
        f"A different code version computed this result ({changes}). --overwrite recomputes it."
    )
    return [finding] if changes else []

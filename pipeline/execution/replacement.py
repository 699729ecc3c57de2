"""Policies for replacing the run stored in a directory: overwrite it or extend it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from catfit.errors import InputError, describe_differences
from catfit.execution.versions import LATER_VERSIONS
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import FIGURES, SUMMARY, TABLES, list_run_contents

# These are computed around the best fit, which more starts may change.
_DERIVED_FROM_BEST_FIT = (
    SUMMARY,
    "profiles",
    "predictions",
    "intervals.parquet",
    *(f"{TABLES}/{name}.csv" for name in ("profiles", "predictions", "intervals")),
    *(
        f"{FIGURES}/{name}.{suffix}"
        for name in ("profiles", "trade_offs", "correlations")
        for suffix in ("svg", "pdf")
    ),
)


@dataclass(frozen=True)
class Overwrite:
    """Delete the stored run, whichever it is, and keep the user's files."""

    command: str
    settings: Mapping[str, Any]

    def applies_to(self, manifest: Mapping[str, Any]) -> bool:
        return True

    def clear(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> dict[str, Any]:
        stored_names = list_run_contents(manifest["command"], manifest["study"])
        user_names = set(directory.files.list_names()).difference(stored_names)
        if conflicts := user_names.intersection(list_run_contents(self.command, self.settings)):
            raise InputError(
                f"{self.command} would replace {min(conflicts)} in {directory.location}, which "
                "the stored run did not write; move it, or choose another directory"
            )
        for name in stored_names:
            directory.files.delete(name)
        return {}


@dataclass(frozen=True)
class Extension:
    """Reuse the starts of a run whose settings differ only by having fewer of them.

    `discard_starts(directory, stored_settings)` deletes any starts that can't be reused.
    """

    command: str
    settings: Mapping[str, Any]
    discard_starts: Callable[[RunDirectory, dict[str, Any]], None] | None

    def applies_to(self, manifest: Mapping[str, Any]) -> bool:
        stored = manifest["study"]
        return (
            manifest["command"] == self.command
            and any(describe_differences(stored, self.settings))
            and not any(
                describe_differences(_raise_start_counts(stored, self.settings), self.settings)
            )
        )

    def clear(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> dict[str, Any]:
        for name in _DERIVED_FROM_BEST_FIT:
            directory.files.delete(name)
        if self.discard_starts:
            self.discard_starts(directory, manifest["study"])
        return {key: manifest[key] for key in ("versions", LATER_VERSIONS) if key in manifest}


def _raise_start_counts(stored: Any, requested: Any, key: str = "") -> Any:
    """Return the `stored` settings with every `search.starts` raised to the requested one."""
    if not (isinstance(stored, dict) and isinstance(requested, dict)):
        return stored
    if key == "search" and "starts" in stored.keys() & requested.keys():
        return stored | {"starts": max(stored["starts"], requested["starts"])}
    return {
        name: _raise_start_counts(value, requested.get(name), name)
        for name, value in stored.items()
    }

"""Read a study from a TOML file or a mapping, and apply a call's overrides."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from catfit.config.base import Settings
from catfit.config.data import Data
from catfit.config.objects import (
    get_table,
    is_table,
    is_table_reference,
    register_function,
    register_model,
    register_table,
)
from catfit.config.paths import expand_user, resolve_plugin_reference
from catfit.config.study import Study
from catfit.errors import InputError
from catfit.models.core.parameters import ModelSpec

MAX_STUDY_BYTES = 1_000_000

type ModelSource = str | ModelSpec | Callable[..., Any]
type StudySource = Study | Mapping[str, Any] | str | os.PathLike[str] | None


class Overrides(TypedDict, total=False):
    """Keys of a study that a call may override. None keeps the study's value."""

    task: str | None
    method: str | None
    seed: int | None
    fixed: Mapping[str, Any] | None
    ranges: Mapping[str, Any] | None
    search: Mapping[str, Any] | None
    likelihood: Mapping[str, Any] | None


def read_study(source: StudySource = None, **overrides: Any) -> Study:
    """Return the study in `source`, with the `overrides` that are not None.

    Paths in a file are relative to its directory, and all others to the working directory. A
    model, statistic or table that is a Python object is replaced by a reference; see `objects`.

    Raises:
        InputError: The file is unreadable, or a setting is invalid.
    """
    if isinstance(source, str | os.PathLike):
        path = expand_user(source)
        settings = _resolve_paths(_read_toml(path), path.parent)
    elif isinstance(source, Study):
        settings = source.model_dump(exclude_unset=True)
    else:
        settings = dict(source or {})
    settings = _register_objects(_apply_overrides(settings, overrides))
    return Study.parse(_resolve_paths(settings, Path()))


def read_study_or_table(source: Any, table: Any, **overrides: Any) -> tuple[Study, Any]:
    """Return a study and any in-memory table, where `source` may be either a study or a table."""
    is_toml = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"
    if not (is_toml or isinstance(source, Study | Mapping)):
        if table is not None:
            raise InputError("two tables were given; the first argument must be a study")
        source, table = None, source
    study = read_study(source, **overrides)
    if table is None and not study.data:
        raise InputError("the study names no table of trials under [data]")
    return attach_table(study, table)


def override_conditions(study: Study, by: str | Sequence[str] | None) -> Study:
    """Return `study` with `by` in place of `data.by`. None keeps it, and [] unsets it."""
    return study if by is None else study.derive(data=(study.data or Data()).derive(by=by or None))


def attach_table(study: Study, table: Any) -> tuple[Study, Any]:
    """Return the study with `table` as its data, and `table` itself unless it is a path.

    If `table` is None, it defaults to any in-memory table that the study had as `data.file`.
    """
    if table is None and study.data and is_table_reference(study.data.file or ""):
        table = get_table(study.data.file or "")
    if table is None:
        return study, None
    is_path = isinstance(table, str | os.PathLike)
    file = str(expand_user(table).absolute()) if is_path else None
    return study.derive(data=(study.data or Data()).derive(file=file)), None if is_path else table


def _apply_overrides(settings: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge sections key by key. A section of the wrong type is left for validation to report."""
    settings, overridden_names = dict(settings), defaultdict[str, set[str]](set)
    for key, override in overrides.items():
        if not isinstance(override, Mapping):
            settings |= {} if override is None else {key: override}
        elif values := {name: value for name, value in override.items() if value is not None}:
            section = settings.get(key) or {}
            if isinstance(section, Settings):
                section = section.model_dump(exclude_unset=True)
            settings[key] = section | values if isinstance(section, dict) else section
            overridden_names[key] = set(values)
    # An override in `fixed` removes that parameter from the study's `ranges`, and vice versa.
    fixed_names = overridden_names["fixed"]
    range_names = overridden_names["ranges"] - fixed_names
    for key, removed_names in (("ranges", fixed_names), ("fixed", range_names)):
        if removed_names and isinstance(section := settings.get(key), dict):
            settings[key] = {name: section[name] for name in section if name not in removed_names}
    return settings


def _register_objects(settings: dict[str, Any]) -> dict[str, Any]:
    """Replace Python objects by references, so that the study holds only JSON values."""
    settings, data, statistics = dict(settings), settings.get("data"), settings.get("statistics")
    if not isinstance(model := settings.get("model", ""), str):
        settings["model"] = register_model(model)
    if isinstance(data, dict) and is_table(data.get("file")):
        settings["data"] = data | {"file": register_table(data["file"])}
    if isinstance(statistics, dict):
        settings["statistics"] = {
            name: register_function(statistic) if callable(statistic) else statistic
            for name, statistic in statistics.items()
        }
    return settings


def _resolve_paths(settings: dict[str, Any], base_directory: Path) -> dict[str, Any]:
    """Make paths absolute. A value of the wrong type is left for validation to report."""
    resolved, data, statistics = dict(settings), settings.get("data"), settings.get("statistics")
    if isinstance(settings.get("model"), str):
        resolved["model"] = resolve_plugin_reference(settings["model"], base_directory)
    file = data.get("file") if isinstance(data, dict) else None
    if isinstance(file, str | os.PathLike) and not is_table_reference(os.fspath(file)):
        path = os.path.abspath(base_directory / expand_user(file))  # noqa: PTH100
        resolved["data"] = settings["data"] | {"file": path}
    if isinstance(statistics, dict) and all(isinstance(text, str) for text in statistics.values()):
        resolved["statistics"] = {
            name: resolve_plugin_reference(reference, base_directory)
            for name, reference in statistics.items()
        }
    return resolved


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_STUDY_BYTES:
            raise InputError(f"{path} exceeds the limit of {MAX_STUDY_BYTES:,} bytes for a study")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the study file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        has_backslash = "\\" in error.doc.split("\n")[error.lineno - 1]
        advice = "; in a path, separate directories with / instead of \\" if has_backslash else ""
        raise InputError(f"{path} is not valid TOML: {error}{advice}") from None

"""The exception types that catfit raises. Every layer may import this module."""

import difflib
import json
from collections.abc import Collection, Iterator
from typing import Any


class CatfitError(Exception):
    """A failure that is not caused by the user's input. The message names the cause."""


class InputError(CatfitError, ValueError):
    """The user's input is invalid. The message names the cause."""


def format_unknown_name(name: str, known_names: Collection[str], kind: str) -> str:
    """Return a message that `name` is an unknown `kind`, with the closest name or all of them."""
    matches = difflib.get_close_matches(name.lower(), known_names, n=1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(known_names)}"
    return f"unknown {kind}: {name!r}; {hint}"


def require_known(name: str, known_names: Collection[str], kind: str) -> None:
    """Raise an `InputError` unless `name` is among `known_names`."""
    if name not in known_names:
        raise InputError(format_unknown_name(name, known_names, kind))


def describe_differences(stored: Any, current: Any, key_path: str = "") -> Iterator[str]:
    """Yield a phrase for each key at which two nested mappings differ."""
    if isinstance(stored, dict) and isinstance(current, dict):
        for key in {**stored, **current}:
            nested_path = f"{key_path}.{key}".lstrip(".")
            yield from describe_differences(stored.get(key), current.get(key), nested_path)
    elif stored != current:
        stored_text, current_text = (
            "not set" if v is None else json.dumps(v) for v in (stored, current)
        )
        yield f"{key_path} differs: {stored_text} versus {current_text}"

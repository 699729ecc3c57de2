"""Comparisons of JSON values that allow additions and detect removals, renames and changes."""

import json
import math


def dump_json(model):
    """Return a pydantic model as `--json` prints it."""
    return json.loads(model.model_dump_json())


def find_differences(expected, actual, relative_tolerance=0.0, path=""):
    """Return a message for each value of `expected` that `actual` lacks or changes.

    A mapping in `actual` may have further keys. Lists must have equal lengths.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        missing = [f"{path}/{key} is missing" for key in expected if key not in actual]
        shared_keys = [key for key in expected if key in actual]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        missing, shared_keys = [], range(len(expected))
    else:
        is_equal = expected == actual or (
            isinstance(expected, float)
            and isinstance(actual, float)
            and math.isclose(expected, actual, rel_tol=relative_tolerance)
        )
        return [] if is_equal else [f"{path} is {actual!r}, expected {expected!r}"]
    return missing + [
        message
        for key in shared_keys
        for message in find_differences(
            expected[key], actual[key], relative_tolerance, f"{path}/{key}"
        )
    ]


def collect_key_paths(value, skipped_keys=(), path=""):
    """Return the paths of all keys in `value`, without list indices or `skipped_keys`' contents."""
    if isinstance(value, list):
        return set().union(*(collect_key_paths(item, skipped_keys, path) for item in value))
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            paths.add(f"{path}/{key}")
            if key not in skipped_keys:
                paths |= collect_key_paths(item, skipped_keys, f"{path}/{key}")
    return paths

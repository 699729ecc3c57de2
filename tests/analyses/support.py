"""Small studies of the models in functions.py."""

import os
import shutil
from pathlib import Path

FUNCTIONS_FILE = Path(__file__).with_name("functions.py")
SMALL_BUDGET = {
    "starts": 1,
    "candidates": 160,
    "finalists": 1,
    "finalist_replications": 256,
    "report_replications": 256,
}
SHORT_DESIGN = {"blocks": 4, "repeats": 5}


def get_model_reference(function_name):
    return f"{FUNCTIONS_FILE}:{function_name}"


def build_linear_study(function_name, **overrides):
    """Return a study with the targets x = y = 1, each with a tolerance of 0.2."""
    return {
        "model": get_model_reference(function_name),
        "targets": {name: {"value": 1, "tolerance": 0.2} for name in "xy"},
        "ranges": {"a": [-4, 4], "b": [-4, 4]},
        "search": SMALL_BUDGET,
    } | overrides


def copy_as_interrupted(result, table_name):
    """Return a copy of a run that has no summary, and a truncated part file in `table_name`."""
    directory = shutil.copytree(result.folder, Path("copy"))
    (directory / "summary.json").unlink()
    os.truncate(min((directory / table_name).glob("part-*")), 100)
    return directory

"""Cheap studies, and in-process runs for fixtures whose scope is wider than a test."""

import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from catfit.execution.executor import InProcessExecutor
from catfit.execution.options import use_executor

FUNCTION_SOURCE = """
from offset import OFFSET

def line(p, rng, n):
    return {"x": p["a"] + OFFSET + 0.01 * rng.normal(size=n)}

def signed(p, rng, n):
    return line(p, rng, n) | {"slope": p["a"] - 1 + 0.01 * rng.normal(size=n)}

def mirrored(p, rng, n):
    return line(p, rng, n) | {"slope": 1 - p["a"] + 0.01 * rng.normal(size=n)}

def divergent(p, rng, n):
    return {"x": float("inf")}

def normal(p, rng, n):
    x = rng.normal(p["centre"], p["width"], n)
    return {"x": x, "square": x * x}
"""
SMALL_SEARCH = {
    "starts": 2,
    "candidates": 96,
    "finalist_replications": 64,
    "report_replications": 64,
}
LINE_STUDY = {
    "model": "user.py:line",
    "ranges": {"a": [0, 1]},
    "targets": {"x": 0.5},
    "search": SMALL_SEARCH,
}
SHORT_DESIGN = {"blocks": 5, "repeats": 3}


def write_function_models():
    """Write the models of `FUNCTION_SOURCE` to user.py in the working directory."""
    Path("user.py").write_text(FUNCTION_SOURCE)
    Path("offset.py").write_text("OFFSET = 0.0")


@contextmanager
def run_in_process(directory, tracking_uri):
    """Run commands in `directory` without Ray, and yield the name of their MLflow experiment."""
    experiment_name = uuid.uuid4().hex
    with pytest.MonkeyPatch.context() as patch, use_executor(InProcessExecutor()):
        patch.chdir(directory)
        patch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
        patch.setenv("MLFLOW_EXPERIMENT_NAME", experiment_name)
        yield experiment_name

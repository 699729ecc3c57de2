"""Output, timing and validation functions that the benchmarks share."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path

import catfit

REPOSITORY_ROOT = Path(__file__).parents[1]
GOAL_LOSS = 0.5
_VALIDATION_REPLICATION_COUNT = 10_000
_VALIDATION_SEED = 987_654_321  # no benchmarked search uses it


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*column_names: str) -> None:
    """Print the header of a Markdown table."""
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_min_seconds(
    functions: Mapping[str, Callable[[], object]], round_count: int
) -> dict[str, float]:
    """Return each function's minimum wall time. Calls are interleaved to equalise system noise."""
    min_seconds = dict.fromkeys(functions, math.inf)
    for _ in range(round_count):
        for name, function in functions.items():
            min_seconds[name] = min(min_seconds[name], measure_seconds(function))
    return min_seconds


def compute_validation_loss(parameters: Mapping[str, float]) -> float:
    """Return the default study's loss on independent replications; infinity if any diverges."""
    result = catfit.simulate(
        "mlga-distrib",
        parameters,
        replications=_VALIDATION_REPLICATION_COUNT,
        seed=_VALIDATION_SEED,
    )
    if result.runaways:
        return math.inf
    loss = 0.0
    for name, target in catfit.load_study().targets.items():
        if (value := result.statistics[name]) is None:
            return math.inf
        assert target.tolerance is not None
        loss += ((value - target.value) / target.tolerance) ** 2
    return loss


@contextmanager
def enter_temporary_directory() -> Iterator[None]:
    """Use an empty working directory, and therefore a new MLflow store."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield

"""Candidates a second, and the time to the first candidate that reaches the goal loss.

All searches use every core and the default fit's replications, and their times exclude Ray's
start-up. A candidate must reach the goal both in the search and on validation replications.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq

import catfit
from benchmarks.peers.trace import Evaluation, SearchSettings, SearchTrace
from benchmarks.support import (
    GOAL_LOSS,
    REPOSITORY_ROOT,
    compute_validation_loss,
    enter_temporary_directory,
    print_header,
    print_row,
)
from catfit.execution.cluster import connect, count_available_cores
from catfit.storage.tracking.store import MLFLOW_OFFLINE_ENVIRONMENT


def run_catfit(settings: SearchSettings) -> SearchTrace:
    """Run the default fit to completion. A candidate's time is when its part was written."""
    result = catfit.fit(seed=settings.seed, workers=settings.worker_count, progress=False)
    assert isinstance(result.folder, Path)
    write_times = {part: part.stat().st_mtime for part in result.folder.glob("*/part-*.parquet")}
    start_time = max(write_times.values()) - result.seconds.search
    evaluations = [
        Evaluation(
            write_time - start_time,
            row["start"],
            {name: row[name] for name in result.study.ranges},
            row["loss"],
        )
        for part, write_time in sorted(write_times.items())
        if part.parent.name == "candidates"
        for row in pq.read_table(part).to_pylist()
    ]
    return SearchTrace(evaluations, result.seconds.search)


def run_batched_optuna(settings: SearchSettings) -> SearchTrace:
    from benchmarks.peers import batched_optuna_peer

    return batched_optuna_peer.run_search(settings)


def run_ray_tune(settings: SearchSettings) -> SearchTrace:
    with connect(workers=settings.worker_count):
        from benchmarks.peers import ray_tune_peer

        return ray_tune_peer.run_search(settings)


SEARCHES: dict[str, Callable[[SearchSettings], SearchTrace]] = {
    "catfit": run_catfit,
    "Optuna's CMA-ES over batched NumPy": run_batched_optuna,
    "Ray Tune + OptunaSearch + MLflow": run_ray_tune,
}


def format_time_to_goal(trace: SearchTrace) -> str:
    for seconds, _, parameters, loss in trace.evaluations:
        if loss <= GOAL_LOSS and compute_validation_loss(parameters) <= GOAL_LOSS:
            return f"{seconds:.1f}"
    return f"over {trace.seconds:.0f}"


def main(arguments: argparse.Namespace) -> None:
    os.environ.update(MLFLOW_OFFLINE_ENVIRONMENT, PYTHONPATH=str(REPOSITORY_ROOT))
    replication_count = catfit.load_study().search.replications
    rates: dict[str, list[float]] = {name: [] for name in SEARCHES}
    times: dict[str, list[str]] = {name: [] for name in SEARCHES}
    with enter_temporary_directory():
        catfit.simulate(replications=1)  # compiles the kernel
        for seed in range(arguments.repeats):
            settings = SearchSettings(
                arguments.seconds, replication_count, seed, count_available_cores()
            )
            for name, run_search in SEARCHES.items():
                trace = run_search(settings)
                rates[name].append(len(trace.evaluations) / trace.seconds)
                times[name].append(format_time_to_goal(trace))
    print_header(
        "search", "candidates a second", "catfit is", f"seconds to loss ≤ {GOAL_LOSS}, by seed"
    )
    for name in SEARCHES:
        rate = statistics.median(rates[name])
        ratio = statistics.median(rates["catfit"]) / rate
        print_row(name, f"{rate:,.0f}", f"{ratio:.1f}×", ", ".join(times[name]))

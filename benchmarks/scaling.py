"""Two workers against one, the driver's load over a million candidates, and its peak throughput."""

import argparse
import os
import threading
import time
from collections.abc import Generator
from functools import cache, partial
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import catfit
from benchmarks.support import REPOSITORY_ROOT, enter_temporary_directory, print_header, print_row
from catfit.config.reading import read_study
from catfit.execution.executor import Executor, InProcessExecutor, StreamingTask
from catfit.execution.jobs import run_jobs
from catfit.execution.options import RunOptions
from catfit.fitting.coordinator import SearchCoordinator
from catfit.fitting.problem import Problem
from catfit.fitting.resolution import resolve_study
from catfit.fitting.worker import StartJob, run_starts
from catfit.storage.arrow import deserialize_table, serialize_table
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import SEARCH_TABLES

# Large enough to amortise the workers' imports and the export of the first 100 starts to MLflow.
SPEEDUP_START_COUNT = 200
# The default study's messages and rows, with a design that is faster to simulate.
MILLION_CANDIDATE_STUDY = {"design": {"blocks": 2}, "search": {"starts": 960}}
INTERVAL_COUNT = 5
SATURATION_START_COUNT = 2000
STARTS_PER_MESSAGE = 2  # about what a real worker sends


def measure_speedup() -> float:
    """Print the speed-up, and return a worker's seconds for one candidate of the default study."""
    print_header("workers", "search, seconds", "candidates a second", "speed-up")
    rates = []
    for worker_count in (1, 2):
        result = catfit.fit(
            search={"starts": SPEEDUP_START_COUNT},
            workers=worker_count,
            out=f"workers-{worker_count}",
            progress=False,
        )
        rates.append(result.candidates / result.seconds.search)
        print_row(
            worker_count,
            f"{result.seconds.search:.1f}",
            f"{rates[-1]:,.0f}",
            f"{rates[-1] / rates[0]:.2f}×",
        )
    return 1 / rates[0]


def measure_driver_load() -> None:
    """Print the throughput and the driver's memory and CPU time, by interval of a long search."""
    samples, stop_event = [], threading.Event()
    main_thread_clock = time.pthread_getcpuclockid(threading.get_ident())

    def sample_usage() -> None:
        while not stop_event.wait(0.5):
            cpu_times = time.clock_gettime(main_thread_clock), time.process_time()
            samples.append((time.time(), psutil.Process().memory_info().rss, *cpu_times))

    threading.Thread(target=sample_usage, daemon=True).start()
    result = catfit.fit(MILLION_CANDIDATE_STUDY, out="million", progress=False)
    stop_event.set()

    parts = sorted(Path("million/candidates").glob("part-*"))
    write_times = [part.stat().st_mtime for part in parts]
    row_counts = np.cumsum([pq.read_metadata(part).num_rows for part in parts])
    assert row_counts[-1] == result.candidates
    sample_times, *usage_series = np.transpose(samples)
    print_header(
        "candidates done",
        "candidates a second",
        "driver memory, MB",
        "µs a candidate: loop",
        "all threads",
    )
    for first, last in pairwise(np.linspace(0, len(parts) - 1, INTERVAL_COUNT + 1).astype(int)):
        candidate_count = row_counts[last] - row_counts[first]
        interval = [write_times[first], write_times[last]]
        memory, *clocks = (np.interp(interval, sample_times, series) for series in usage_series)
        print_row(
            f"{row_counts[last]:,}",
            f"{candidate_count / (interval[1] - interval[0]):,.0f}",
            f"{memory[1] / 1e6:.0f}",
            *(f"{(clock[1] - clock[0]) / candidate_count * 1e6:.1f}" for clock in clocks),
        )


@cache
def _compute_first_start(problem: Problem[Any]) -> dict[str, pa.Table]:
    messages = list(run_starts([StartJob(problem, 0)], InProcessExecutor()))
    return {
        name: pa.concat_tables(
            [deserialize_table(message[name]) for message in messages if name in message]
        ).combine_chunks()
        for name in SEARCH_TABLES
    }


def replay_first_start(jobs: list[StartJob]) -> Generator[dict[str, bytes]]:
    """Yield the rows of start 0, relabelled with each job's start, without simulating again."""
    tables = _compute_first_start(jobs[0].problem)
    for batch in batched(jobs, STARTS_PER_MESSAGE, strict=False):
        yield {
            name: serialize_table(
                pa.concat_tables(
                    rows.set_column(1, "start", pa.array(np.full(len(rows), job.start)))
                    for job in batch
                ).combine_chunks()
            )
            for name, rows in tables.items()
        }


class ReplayCoordinator(SearchCoordinator):
    """A coordinator whose workers send cached rows as fast as they can."""

    def build_task(self, job_ids: list[int], executor: Executor) -> StreamingTask:
        return partial(replay_first_start, [self.build_job(job_id) for job_id in job_ids])


def measure_saturated_driver(worker_seconds: float) -> None:
    """Print the driver's CPU time for a candidate. With real workers, idle ticks dominate it."""
    problem = resolve_study(read_study(search={"starts": SATURATION_START_COUNT})).build_problem()
    directory = RunDirectory("saturated")
    with directory.claim("fit", {}, {}), RunOptions().open_executor() as executor:
        coordinator = ReplayCoordinator(directory, [problem])
        thread_start, process_start = time.thread_time(), time.process_time()
        run_jobs(coordinator, executor, show_progress=False, on_tick=lambda: None)
        cpu_seconds = {
            "its loop": time.thread_time() - thread_start,
            "all its threads": time.process_time() - process_start,
        }
    print_header("driver", "µs a candidate", "cores that it could keep busy (a projection)")
    for name, seconds in cpu_seconds.items():
        driver_seconds = seconds / coordinator.candidate_count
        print_row(name, f"{driver_seconds * 1e6:.2f}", f"{worker_seconds / driver_seconds:,.0f}")


def main(arguments: argparse.Namespace) -> None:
    os.environ["PYTHONPATH"] = str(REPOSITORY_ROOT)  # workers import this module
    with enter_temporary_directory():
        catfit.fit(search={"starts": 1, "candidates": 16}, progress=False)  # compiles the kernel
        worker_seconds = measure_speedup()
        print(f"\nA worker takes {worker_seconds * 1e6:.0f} µs for a default study's candidate.\n")
        measure_driver_load()
        print("\nWith workers that send cached rows as fast as they can:\n")
        measure_saturated_driver(worker_seconds)

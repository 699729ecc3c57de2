"""Concurrency, laziness and reproducibility of `RayExecutor`, on a real Ray of several CPUs."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

import catfit
from catfit.execution.cluster import connect
from catfit.execution.executor import InProcessExecutor
from catfit.execution.options import RunOptions, use_executor
from catfit.execution.ray_executor import RayExecutor
from tests.execution.tasks import (
    build_nested_task,
    build_timed_task,
    measure_sleep,
    wait_for_peers,
)
from tests.fitting.support import LINE_STUDY, SHORT_DESIGN, write_function_models
from tests.support import REPOSITORY_ROOT, assert_same_run, read_sorted_table

pytestmark = pytest.mark.slow

CPU_COUNT = 3


@pytest.fixture(scope="module", autouse=True)
def _start_ray(tmp_path_factory):
    """Start every worker process, so that only a cap can prevent calls from overlapping."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))  # workers import tests.execution.tasks
        with connect(workers=CPU_COUNT):
            barrier = partial(wait_for_peers, tmp_path_factory.mktemp("barrier"), CPU_COUNT)
            list(RayExecutor().map(barrier, range(CPU_COUNT)))
            yield


def count_max_concurrency(intervals):
    return max(sum(start <= instant < end for start, end in intervals) for instant, _ in intervals)


def run_map(executor):
    return list(executor.map(measure_sleep, range(6)))


def run_stream(executor):
    return list(filter(None, executor.stream(range(6), 6, build_timed_task, 1)))


def run_nested_map(executor):
    return list(filter(None, executor.stream([0], 1, build_nested_task, 1)))


RUNNERS = [run_map, run_stream, run_nested_map]


@pytest.mark.parametrize("run_calls", RUNNERS)
def test_calls_never_overlap_with_one_worker(run_calls):
    with RunOptions(workers=1).open_executor() as executor:
        intervals = run_calls(executor)
    assert (len(intervals), count_max_concurrency(intervals)) == (6, 1)


@pytest.mark.parametrize("run_calls", RUNNERS)
def test_calls_overlap_without_cap(run_calls):
    assert count_max_concurrency(run_calls(RayExecutor())) > 1


@pytest.mark.parametrize("run_calls", RUNNERS)
def test_at_most_two_calls_overlap_with_two_workers(run_calls):
    assert count_max_concurrency(run_calls(RayExecutor(2))) <= 2


def test_nested_run_inherits_cap():
    with RunOptions(workers=1).open_executor(), RunOptions().open_executor() as nested_executor:
        assert count_max_concurrency(run_map(nested_executor)) == 1


def test_map_without_cap_submits_more_tasks_than_cpus():
    request_times = []

    def iter_items():
        for item in range(4 * CPU_COUNT):
            request_times.append(time.monotonic())
            yield item

    first_end = min(end for _, end in RayExecutor().map(measure_sleep, iter_items()))
    # An item is requested after the previous one was submitted.
    assert request_times[CPU_COUNT + 1] < first_end


def count_jobs_before_first_message(executor):
    """Return how many of a million job ids are consumed, and how many tasks are built."""
    job_ids, batches = iter(range(1_000_000)), []

    def build_task(batch, nested_executor):
        batches.append(batch)
        return build_timed_task(batch, nested_executor)

    with closing(executor.stream(job_ids, 1_000_000, build_task, 2)) as messages:
        next(filter(None, messages))
    return next(job_ids), len(batches)


def test_stream_without_cap_submits_more_tasks_than_cpus():
    _, task_count = count_jobs_before_first_message(RayExecutor())
    assert CPU_COUNT < task_count <= 2 * CPU_COUNT


@pytest.mark.parametrize("executor_type", [RayExecutor, InProcessExecutor])
def test_stream_consumes_job_ids_lazily(executor_type):
    job_count, task_count = count_jobs_before_first_message(executor_type())
    assert job_count == 2 * task_count <= 4 * CPU_COUNT


def fit_with_both_executors(study, **options):
    for directory, executor in (("local", InProcessExecutor()), ("ray", RayExecutor())):
        with use_executor(executor):
            catfit.fit(study, out=directory, progress=False, **options)


def test_executors_give_identical_fit_and_intervals(in_process):
    write_function_models()
    fit_with_both_executors(LINE_STUDY, uncertainty=True)
    assert_same_run("ray", "local")
    for name in ("draws", "profiles", "predictions"):
        assert read_sorted_table("ray", name).equals(read_sorted_table("local", name))


def test_executors_give_identical_likelihood_fit(in_process):
    catfit.simulate("kfu-local", design=SHORT_DESIGN, replications=3, out="trials.csv")
    study = {"model": "kfu-local", "method": "likelihood", "search": {"candidates": 16}}
    fit_with_both_executors(study, data=Path("trials.csv"))
    assert_same_run("ray", "local")

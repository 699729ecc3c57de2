"""The `Executor` on Ray, which survives the loss of workers."""

import logging
import math
import pickle
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

import ray
from ray import exceptions

from catfit.errors import CatfitError
from catfit.execution.executor import Executor, InProcessExecutor, StreamingTask
from catfit.execution.ray_driver import summarize_error
from catfit.execution.versions import get_code_versions

_WORKER_LOSS_ERRORS = (
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.LocalRayletDiedError,
)
_MAX_CONSECUTIVE_FAILURES = 5
_TICK_SECONDS = 0.25
_CPU_COUNT_INTERVAL_SECONDS = 1.0

logger = logging.getLogger(__name__)


class RayExecutor:
    """Runs functions as Ray tasks. Requires a connection to Ray.

    Args:
        max_workers: The maximum number of tasks in flight. If None, about two tasks are submitted
            per CPU of the cluster, so that an autoscaler detects the demand.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        self._max_workers = max_workers
        self._cpu_count, self._cpu_count_time = 1, -math.inf

    @property
    def worker_count(self) -> int:
        if time.monotonic() - self._cpu_count_time > _CPU_COUNT_INTERVAL_SECONDS:
            cpu_count = int(ray.cluster_resources().get("CPU", 0))  # nodes may join and leave
            if self._cpu_count and not cpu_count:
                logger.warning("the Ray cluster has no CPUs; waiting for a worker to join")
            self._cpu_count, self._cpu_count_time = cpu_count, time.monotonic()
        return max(1, min(self._cpu_count, self._max_workers or self._cpu_count))

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        ordered: deque[Any] = deque()
        unfinished: list[Any] = []
        try:
            for item in items:
                while len(unfinished) >= self._get_task_limit():
                    unfinished = ray.wait(unfinished)[1]
                while ordered and ordered[0] not in unfinished:
                    yield _get_result(ordered.popleft())
                ordered.append(_submit(_CALL_TASK, partial(function, item)))
                unfinished.append(ordered[-1])
            while ordered:
                yield _get_result(ordered.popleft())
        finally:
            for reference in ordered:
                ray.cancel(reference)

    def stream(
        self,
        job_ids: Iterable[int],
        job_count: int,
        build_task: Callable[[list[int], Executor], StreamingTask],
        max_batch_size: int,
    ) -> Generator[Any]:
        queue = _JobQueue(job_ids, job_count)
        batches: dict[Any, list[int]] = {}  # by the generator of each task in flight
        try:
            while queue.length or batches:
                workers_per_job = max(1, self.worker_count // (queue.length + len(batches)))
                while queue.length and len(batches) < self._get_task_limit():
                    # Batches shrink toward the end, so that the workers finish together.
                    batch_size = max(
                        1, min(max_batch_size, queue.length // (3 * self.worker_count))
                    )
                    batch = queue.pop_batch(batch_size)
                    nested = RayExecutor(workers_per_job) if workers_per_job > 1 else None
                    task = build_task(batch, nested or InProcessExecutor())
                    batches[_submit(_STREAM_TASK, task)] = batch
                ready: list[Any] = ray.wait(list(batches), num_returns=len(batches), timeout=0)[0]
                ready = ready or ray.wait(list(batches), timeout=_TICK_SECONDS)[0]
                for generator in ready:
                    try:
                        message = _get_result(next(generator))
                    except StopIteration:
                        del batches[generator]
                    except _WORKER_LOSS_ERRORS as error:
                        ray.cancel(generator)
                        queue.retry(batches.pop(generator), error)
                    else:
                        queue.record_progress(batches[generator])
                        yield message
                yield None
        finally:
            for generator in batches:
                ray.cancel(generator)

    def _get_task_limit(self) -> int:
        demand = 2 * self.worker_count
        return min(demand, self._max_workers or demand)


class _JobQueue:
    """The jobs that are not in flight. Memory does not grow with their number."""

    def __init__(self, job_ids: Iterable[int], job_count: int) -> None:
        self.length = job_count
        self._new_jobs = iter(job_ids)
        self._retries: deque[int] = deque()
        self._failure_counts: Counter[int] = Counter()  # by a batch's first job

    def pop_batch(self, size: int) -> list[int]:
        self.length -= size
        return [
            self._retries.popleft() if self._retries else next(self._new_jobs) for _ in range(size)
        ]

    def record_progress(self, batch: list[int]) -> None:
        del self._failure_counts[batch[0]]

    def retry(self, batch: list[int], error: Exception) -> None:
        self._failure_counts[batch[0]] += 1
        if self._failure_counts[batch[0]] >= _MAX_CONSECUTIVE_FAILURES:
            raise CatfitError(
                f"workers keep dying on job {batch[0]}: {summarize_error(error)}"
            ) from None
        logger.warning("a worker was lost; another takes over")
        self._retries.extendleft(reversed(batch))
        self.length += len(batch)


def _define_tasks() -> tuple[Any, Any]:
    """Local functions are pickled by value, so even a node without catfit can report that."""

    def call(expected_versions: dict[str, str], pickled_function: bytes) -> Any:
        try:
            from catfit.errors import describe_differences
            from catfit.execution.versions import get_code_versions

            mismatch = "; ".join(describe_differences(get_code_versions(), expected_versions))
        except ImportError as error:
            mismatch = str(error)
        if mismatch:
            host = socket.gethostname()
            raise ImportError(f"the worker on {host} has different versions: {mismatch}")
        return pickle.loads(pickled_function)()

    def generate(expected_versions: dict[str, str], pickled_function: bytes) -> Iterator[Any]:
        yield from call(expected_versions, pickled_function)

    # Ray would retry a generator from its beginning and skip as many messages as were delivered,
    # which is wrong for messages that are batched by time.
    with_retries = ray.remote(max_retries=_MAX_CONSECUTIVE_FAILURES)
    return with_retries(call), ray.remote(max_retries=0)(generate)


_CALL_TASK, _STREAM_TASK = _define_tasks()


def _submit(task: Any, function: Callable[[], Any]) -> Any:
    return task.remote(get_code_versions(), pickle.dumps(function))


def _get_result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except exceptions.RayTaskError as error:
        if isinstance(error.cause, ImportError):
            raise CatfitError(
                f"{error.cause}. Use one catfit everywhere, and restart Python if it changed."
            ) from None
        raise error.cause from error

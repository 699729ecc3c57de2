"""The interface to workers, and an implementation that runs everything in this process."""

import operator
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import batched
from typing import Any, Protocol

# A generator function that yields messages for the driver, with its arguments bound.
type StreamingTask = Callable[[], Generator[Any]]


class Executor(Protocol):
    """Runs picklable functions on workers, up to the user's concurrency limit."""

    @property
    def worker_count(self) -> int:
        """The maximum number of concurrent functions."""

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield `function(item)` for each item, in order. A function's exception is re-raised."""

    def stream(
        self,
        job_ids: Iterable[int],
        job_count: int,
        build_task: Callable[[list[int], Executor], StreamingTask],
        max_batch_size: int,
    ) -> Generator[Any]:
        """Yield the jobs' messages as they arrive, and None as a regular tick.

        Args:
            job_ids: The jobs, which are consumed lazily.
            job_count: The number of jobs.
            build_task: Returns the task for a batch of jobs, which may use the executor that it is
                given. After a worker is lost it is called again for that batch, and the new task
                must continue from the messages already yielded.
            max_batch_size: The maximum number of jobs per task.
        """


class InProcessExecutor:
    """An `Executor` that calls each function directly."""

    worker_count = 1

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map(function, items)

    def stream(
        self,
        job_ids: Iterable[int],
        job_count: int,
        build_task: Callable[[list[int], Executor], StreamingTask],
        max_batch_size: int,
    ) -> Generator[Any]:
        for batch in batched(job_ids, max(1, max_batch_size), strict=False):
            for message in build_task(list(batch), self)():
                yield from (message, None)


def call_all(executor: Executor, *functions: Callable[[], Any]) -> list[Any]:
    """Call functions without arguments on workers, concurrently, and return their results."""
    return list(executor.map(operator.call, functions))


def call_on_worker[**P, R](
    executor: Executor, function: Callable[P, R], *arguments: P.args, **keywords: P.kwargs
) -> R:
    """Call one function on a worker, and return its result."""
    result: R = call_all(executor, partial(function, *arguments, **keywords))[0]
    return result

"""The loop that runs resumable jobs, and jobs whose results are rows of a single table."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from catfit.execution.executor import Executor, StreamingTask
from catfit.execution.progress import ProgressState, display_progress
from catfit.models.core.columns import Columns
from catfit.storage.arrow import build_table, deserialize_table, serialize_table
from catfit.storage.run_directory import RunDirectory

type JobKey = tuple[int, int]  # stored as fit_id and start

_MAX_TABLE_JOBS_PER_TASK = 4


class JobGroup(NamedTuple):
    """Jobs that may run concurrently. `job_ids` is consumed lazily."""

    job_ids: Iterable[int]
    job_count: int


class ResumableJobs(Protocol):
    """Work whose results are appended to `directory`. Stored work is not repeated."""

    directory: RunDirectory

    @property
    def max_batch_size(self) -> int:
        """The maximum number of jobs per task."""

    def iter_pending_groups(self) -> Iterator[JobGroup]:
        """Yield the unfinished jobs. A group is requested once the one before it is stored."""

    def build_task(self, job_ids: list[int], executor: Executor) -> StreamingTask:
        """Return a task that computes the missing results of `job_ids`."""

    def store_message(self, message: Any) -> None:
        """Append the rows in one message of a task."""

    def get_progress(self) -> ProgressState:
        """Return the stored and total counts, for the progress display."""


def run_jobs(
    jobs: ResumableJobs, executor: Executor, show_progress: bool, on_tick: Callable[[], None]
) -> None:
    """Run and store all pending `jobs`, calling `on_tick` several times a second."""
    with display_progress(jobs.get_progress(), show_progress) as update_progress:
        for group in jobs.iter_pending_groups():
            with closing(executor.stream(*group, jobs.build_task, jobs.max_batch_size)) as messages:
                for message in messages:
                    if message is not None:
                        jobs.store_message(message)
                        continue
                    jobs.directory.flush(only_if_due=True)
                    update_progress(jobs.get_progress())
                    on_tick()
            jobs.directory.flush()


class TableJobs:
    """`ResumableJobs` that each return all their rows, at least one, in a single message.

    Args:
        directory: The run directory.
        table_name: The partitioned table.
        fit_ids: The fits that have jobs.
        jobs_per_fit: The number of jobs per fit. Their indices are stored as `start`.
        build_job: Given a fit id and a job index, returns a picklable function returning columns.
        unit: The plural noun for jobs in the progress display.
    """

    max_batch_size = _MAX_TABLE_JOBS_PER_TASK

    def __init__(
        self,
        directory: RunDirectory,
        table_name: str,
        fit_ids: Sequence[int],
        jobs_per_fit: int,
        build_job: Callable[[int, int], Callable[[], Columns]],
        unit: str,
    ) -> None:
        self.directory, self._table_name, self._unit = directory, table_name, unit
        self._fit_ids, self._jobs_per_fit, self._build_job = fit_ids, jobs_per_fit, build_job
        self._job_count = len(fit_ids) * jobs_per_fit
        self._stored_keys: set[JobKey] = {
            (rows["fit_id"][index].as_py(), rows["start"][index].as_py())
            for rows in directory.iter_valid_parts(table_name)
            for index in np.flatnonzero(rows["number"].to_numpy() == 0)
        }
        self._stored_count = self._job_count - sum(1 for _ in self._iter_pending_ids())

    def iter_pending_groups(self) -> Iterator[JobGroup]:
        yield JobGroup(self._iter_pending_ids(), self._job_count - self._stored_count)

    def build_task(self, job_ids: list[int], executor: Executor) -> StreamingTask:
        keys = [key for key in map(self._get_key, job_ids) if key not in self._stored_keys]
        return partial(_run_table_jobs, {key: self._build_job(*key) for key in keys})

    def store_message(self, message: tuple[JobKey, bytes]) -> None:
        key, content = message
        self._stored_keys.add(key)
        self._stored_count += 1
        self.directory.append_rows(self._table_name, deserialize_table(content))

    def get_progress(self) -> ProgressState:
        return ProgressState(self._stored_count, self._job_count, self._unit)

    def _get_key(self, job_id: int) -> JobKey:
        fit_index, job_index = divmod(job_id, self._jobs_per_fit)
        return self._fit_ids[fit_index], job_index

    def _iter_pending_ids(self) -> Iterator[int]:
        job_ids = range(self._job_count)
        return (job_id for job_id in job_ids if self._get_key(job_id) not in self._stored_keys)


def _run_table_jobs(
    jobs: Mapping[JobKey, Callable[[], Columns]],
) -> Generator[tuple[JobKey, bytes]]:
    for (fit_id, start), compute_columns in jobs.items():
        columns = compute_columns()
        row_count = len(next(iter(columns.values())))
        keys = {
            "fit_id": np.full(row_count, fit_id),
            "start": np.full(row_count, start),
            "number": np.arange(row_count),
        }
        yield (fit_id, start), serialize_table(build_table(keys | columns))

"""The driver's side of a search: track unfinished starts, and store the workers' results."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any

import numpy as np
import pyarrow as pa

from catfit.config.study import Search
from catfit.errors import InputError
from catfit.execution.executor import Executor, StreamingTask
from catfit.execution.jobs import JobGroup
from catfit.execution.progress import ProgressState
from catfit.execution.run import Run
from catfit.fitting.problem import Problem
from catfit.fitting.streams import Stream
from catfit.fitting.worker import StartJob, run_starts
from catfit.models.core.estimates import Array, create_generator
from catfit.search.history import History
from catfit.search.space import Space
from catfit.storage.arrow import deserialize_table, stack_columns
from catfit.storage.run_directory import CorruptFileError, RunDirectory
from catfit.storage.run_layout import ROW_KEYS, SEARCH_TABLES

MAX_TOTAL_STARTS, MAX_TOTAL_CANDIDATES = 2_000_000, 10_000_000_000
_BATCH_NANOSECONDS = 4e9
_SAMPLER_NANOSECONDS = 150_000  # per candidate
_GRADIENT_COST_FACTOR = 20  # of one local optimisation, against another sampler's candidate
_MAX_WARM_STARTS = 512


def validate_search_size(fit_count: int, budget: Search) -> None:
    """Raise an `InputError` if `fit_count` fits with this budget exceed the limits of one run."""
    start_count = fit_count * budget.starts
    for count, limit, unit in (
        (start_count, MAX_TOTAL_STARTS, "starts"),
        (start_count * budget.candidates, MAX_TOTAL_CANDIDATES, "candidates"),
    ):
        if count > limit:
            raise InputError(
                f"{fit_count:,} fits need {count:,} {unit} in all, over the limit of {limit:,}; "
                f"lower search.{unit}"
            )


def delete_starts(directory: RunDirectory, first_start: int) -> None:
    """Delete every part that holds a start from `first_start` on. A search recomputes its rows."""
    for part in (part for name in SEARCH_TABLES for part in directory.list_parts(name)):
        with suppress(CorruptFileError):  # such a part is quarantined when the search resumes
            if directory.read_part(part, ["start"])["start"].to_numpy().max() >= first_start:
                directory.files.delete(part)


class SearchCoordinator:
    """The `ResumableJobs` of a search. It keeps counts, never the candidates themselves.

    A job is one start, and its id is `fit_id * starts + start`.

    Args:
        directory: The run directory that contains the search tables.
        problems: The problems to fit. They share one budget, and each `fit_id` is its index.
        independent_start_count: Each fit's starts from this index on wait for all earlier ones, and
            get warm starts from the other fits. By default there are no such starts.
    """

    def __init__(
        self,
        directory: RunDirectory,
        problems: Sequence[Problem[Any]],
        independent_start_count: int | None = None,
    ) -> None:
        self.directory, self._problems, self._budget = directory, problems, problems[0].budget
        self._independent_start_count = independent_start_count or self._budget.starts
        self._row_counts: dict[str, Counter[int]] = {name: Counter() for name in SEARCH_TABLES}
        self._jobs_without_finalists: set[int] = set()
        self._parts_by_job: dict[int, list[str]] = defaultdict(list)
        self._indexed_parts: set[str] = set()
        self.candidate_count, self._best_loss = 0, math.inf
        for table_name in SEARCH_TABLES:
            for rows in directory.iter_valid_parts(table_name):
                self._count_rows(table_name, rows)

    @property
    def is_finished(self) -> bool:
        """Whether every start is stored."""
        return next(self._iter_pending_ids(range(self._budget.starts)), None) is None

    def search(self, run: Run, executor: Executor, model_label: str) -> None:
        """Run the unfinished starts, and write the table `fits`."""
        run.run_jobs(self, executor)
        names = ("fit_id", "participant", "data_set")
        columns = {name: [getattr(problem, name) for problem in self._problems] for name in names}
        self.directory.write_table("fits", columns | {"model": [model_label] * len(self._problems)})

    @property
    def max_batch_size(self) -> int:
        estimator, budget = self._problems[0].objective.estimator, self._budget
        cost = estimator.estimate_cost(budget.replications) + _SAMPLER_NANOSECONDS
        cost *= _GRADIENT_COST_FACTOR if budget.sampler == "gradient" else 1
        return int(_BATCH_NANOSECONDS / (budget.candidates * cost))

    def iter_pending_groups(self) -> Iterator[JobGroup]:
        boundary = self._independent_start_count
        for starts in (range(boundary), range(boundary, self._budget.starts)):
            job_count = sum(1 for _ in self._iter_pending_ids(starts))
            yield JobGroup(self._iter_pending_ids(starts), job_count)

    def build_task(self, job_ids: list[int], executor: Executor) -> StreamingTask:
        jobs = [self.build_job(job_id) for job_id in job_ids if not self._is_stored(job_id)]
        return partial(run_starts, jobs, executor)

    def build_job(self, job_id: int) -> StartJob:
        """Return a start, with its stored candidates and any warm starts."""
        fit_id, start = divmod(job_id, self._budget.starts)
        problem = self._problems[fit_id]
        has_history = self._row_counts["candidates"][job_id] > 0
        is_warm = start >= self._independent_start_count
        return StartJob(
            problem,
            start,
            self._read_history(job_id, problem.space) if has_history else None,
            self._select_warm_starts(job_id, problem) if is_warm else None,
        )

    def store_message(self, message: Mapping[str, bytes]) -> None:
        for table_name, content in message.items():
            rows = deserialize_table(content)
            if table_name != "candidates":
                # A start that is rerun for a missing part repeats its finalists and its summary.
                counts = self._row_counts[table_name]
                is_new = [not counts[job_id] for job_id in self._get_job_ids(rows).tolist()]
                rows = rows if all(is_new) else rows.filter(is_new)
            if len(rows):
                self.directory.append_rows(table_name, rows)
                self._count_rows(table_name, rows)

    def get_progress(self) -> ProgressState:
        total = len(self._problems) * self._budget.starts * self._budget.candidates
        best_loss = self._best_loss if len(self._problems) == 1 else math.inf
        return ProgressState(self.candidate_count, total, "candidates", best_loss)

    def _iter_pending_ids(self, starts: range) -> Iterator[int]:
        offsets = range(0, len(self._problems) * self._budget.starts, self._budget.starts)
        job_ids = (offset + start for offset in offsets for start in starts)
        return filterfalse(self._is_stored, job_ids)

    def _is_stored(self, job_id: int) -> bool:
        return bool(
            self._row_counts["candidates"][job_id] >= self._budget.candidates
            and self._row_counts["starts"][job_id]
            and (self._row_counts["finalists"][job_id] or job_id in self._jobs_without_finalists)
        )

    def _get_job_ids(self, rows: pa.Table) -> Any:
        return rows["fit_id"].to_numpy() * self._budget.starts + rows["start"].to_numpy()

    def _count_rows(self, table_name: str, rows: pa.Table) -> None:
        job_ids = self._get_job_ids(rows)
        unique_ids, counts = np.unique(job_ids, return_counts=True)
        self._row_counts[table_name].update(
            dict(zip(unique_ids.tolist(), counts.tolist(), strict=True))
        )
        if table_name == "candidates":
            self.candidate_count += len(rows)
            self._best_loss = min(self._best_loss, float(rows["loss"].to_numpy().min()))
        elif table_name == "starts":
            self._jobs_without_finalists.update(job_ids[rows["finalists"].to_numpy() == 0].tolist())

    def _select_warm_starts(self, job_id: int, problem: Problem[Any]) -> Array:
        """Excluding the fit's finalists keeps `starts_agreeing` a valid convergence check."""
        fit_ids, candidates = self._independent_finalists
        order = create_generator(problem.seed, Stream.BORROWING, job_id).permutation(len(fit_ids))
        return np.asarray(candidates[order[fit_ids[order] != problem.fit_id][:_MAX_WARM_STARTS]])

    @cached_property
    def _independent_finalists(self) -> tuple[Array, Array]:
        """The fit ids and free parameters of the finalists of all independent starts."""
        names, rows = self._problems[0].space.names, self.directory.read_table("finalists")
        if not len(rows):
            return np.empty(0), np.empty((0, len(names)))
        rows = rows.filter(rows["start"].to_numpy() < self._independent_start_count)
        return rows["fit_id"].to_numpy(), stack_columns(rows, names)

    def _read_history(self, job_id: int, space: Space) -> History:
        self.directory.flush()
        for part in set(self.directory.list_parts("candidates")) - self._indexed_parts:
            self._indexed_parts.add(part)
            keys = self.directory.read_part(part, ["fit_id", "start"])
            for stored_id in np.unique(self._get_job_ids(keys)).tolist():
                self._parts_by_job[stored_id].append(part)
        history = History.create_empty(self._budget.candidates, space)
        for part in self._parts_by_job[job_id]:
            rows = self.directory.read_part(part, [*ROW_KEYS, "loss", "runaways", *space.names])
            rows = rows.filter(self._get_job_ids(rows) == job_id)
            history.store_results(
                rows["number"].to_numpy(),
                stack_columns(rows, space.names),
                rows["loss"].to_numpy(),
                rows["runaways"].to_numpy(),
            )
        return history

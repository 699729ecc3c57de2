"""Worker functions of a search. Each depends only on its arguments, and writes no files."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from catfit.execution.executor import Executor, InProcessExecutor
from catfit.fitting.problem import Problem
from catfit.fitting.streams import Stream
from catfit.models.core.columns import Columns, Row
from catfit.models.core.estimates import Array, Replications, concatenate_by_name
from catfit.models.core.likelihood import LikelihoodEstimator
from catfit.search.history import EvaluatedBatch, History, find_improvement_indices, rank_finalists
from catfit.search.objective import Evaluation
from catfit.search.optimizers.multistart import run_multistart_bhhh
from catfit.storage.arrow import build_table, serialize_table

_MESSAGE_INTERVAL_SECONDS = 1.0  # per-message overhead dominates the driver's cost
# The minimum amortises task overhead; the maximum limits the work lost if a worker is killed.
_MIN_TASK_NANOSECONDS, _MAX_TASK_NANOSECONDS = 15e6, 750e6


class StartJob(NamedTuple):
    """One start of a problem.

    Attributes:
        history: The candidates that are stored already, if any.
        warm_starts: Other fits' best candidates, for the gradient sampler.
    """

    problem: Problem[Any]
    start: int
    history: History | None = None
    warm_starts: Array | None = None


def run_starts(jobs: Sequence[StartJob], executor: Executor) -> Generator[dict[str, bytes]]:
    """Run the starts, and yield serialised new rows by table name about once a second."""
    buffers: dict[str, list[Columns]] = defaultdict(list)
    last_message_time = time.monotonic()

    def drain_buffers() -> dict[str, bytes]:
        return {
            name: serialize_table(build_table(concatenate_by_name(buffers.pop(name))))
            for name in sorted(buffers)
        }

    for job in jobs:
        with job.problem.model.code.translate_errors():
            for table_name, columns in run_start(job, executor):
                buffers[table_name].append(columns)
                if time.monotonic() - last_message_time > _MESSAGE_INTERVAL_SECONDS:
                    yield drain_buffers()
                    last_message_time = time.monotonic()
    if buffers:
        yield drain_buffers()


def run_start(job: StartJob, executor: Executor) -> Iterator[tuple[str, Columns]]:
    """Yield a start's missing candidates, then its finalists, then its row of `starts`."""
    problem, budget = job.problem, job.problem.budget
    history = job.history or History.create_empty(budget.candidates, problem.space)
    replications = problem.create_replications(budget.replications, Stream.SEARCH, job.start)
    for batch in _search(job, history, replications, executor):
        yield "candidates", _build_candidate_columns(job, replications, *batch)

    numbers = history.select_finalists(
        problem.space, budget.finalists, problem.loss.promising_value
    )
    if len(numbers):
        replications, finalists = (
            problem.create_finalist_replications(),
            history.candidates[numbers],
        )
        evaluations = _evaluate_in_tasks(problem, executor, replications, True, finalists)
        evaluation = Evaluation.concatenate(list(evaluations))
        columns = _build_candidate_columns(job, replications, numbers, finalists, evaluation)
        columns["search_loss"] = history.loss[numbers]
        yield "finalists", columns | problem.loss.compute_finalist_columns(evaluation)

    yield "starts", _build_start_columns(job, history, len(numbers))


def find_best_finalist(problem: Problem[Any]) -> Row:
    """Run one start in this process, for a small problem whose candidates need not be stored."""
    finalists = dict(run_start(StartJob(problem, 0), InProcessExecutor()))["finalists"]
    return rank_finalists(build_table(finalists).to_pylist())[0]


def _search(
    job: StartJob, history: History, replications: Replications, executor: Executor
) -> Iterator[EvaluatedBatch]:
    problem = job.problem
    seed = np.random.SeedSequence(problem.seed, spawn_key=(Stream.SAMPLER,))
    evaluate = partial(_evaluate_in_tasks, problem, executor, replications, False)
    arguments = problem.space, seed, job.start, history, evaluate
    if problem.budget.sampler == "gradient":
        compute_partial_sums = partial(_compute_partial_sums_in_tasks, problem, executor)
        return run_multistart_bhhh(*arguments, compute_partial_sums, job.warm_starts)
    from catfit.search.optimizers.optuna_start import (
        run_optuna_start,  # only workers need Optuna, which is slow to import
    )

    return run_optuna_start(problem.budget.sampler, *arguments)


def _evaluate_without_curves(
    problem: Problem[Any], replications: Replications, with_standard_errors: bool, candidates: Array
) -> Evaluation:
    evaluation = problem.evaluate(candidates, replications, with_standard_errors)
    statistics, errors = (
        {name: values for name, values in columns.items() if values.ndim == 1}
        for columns in (evaluation.statistics, evaluation.standard_errors)
    )
    return evaluation._replace(statistics=statistics, standard_errors=errors)


def _evaluate_in_tasks(
    problem: Problem[Any],
    executor: Executor,
    replications: Replications,
    with_standard_errors: bool,
    candidates: Array,
) -> Iterator[Evaluation]:
    cost = problem.objective.estimator.estimate_cost(replications.count)
    evaluate = partial(_evaluate_without_curves, problem, replications, with_standard_errors)
    return _map_over_candidates(evaluate, candidates, cost, executor)


def _compute_partial_sums(
    problem: Problem[Any], native_precision: bool, candidates: Array
) -> Array:
    estimator = cast(LikelihoodEstimator, problem.objective.estimator)
    parameters = problem.objective.expand_candidates(candidates)
    return estimator.compute_partial_sums(parameters, native_precision)


def _compute_partial_sums_in_tasks(
    problem: Problem[Any], executor: Executor, candidates: Array, native_precision: bool
) -> Array:
    compute = partial(_compute_partial_sums, problem, native_precision)
    if executor.worker_count == 1:
        return compute(candidates)
    cost = problem.objective.estimator.estimate_cost(1)
    return np.concatenate(list(_map_over_candidates(compute, candidates, cost, executor)))


def _map_over_candidates[R](
    function: Callable[[Array], R], candidates: Array, cost: float, executor: Executor
) -> Iterator[R]:
    """Apply `function` to consecutive batches. `cost` is in nanoseconds per candidate."""
    total_cost = len(candidates) * cost
    batch_count = max(
        min(executor.worker_count, int(total_cost / _MIN_TASK_NANOSECONDS)),
        math.ceil(total_cost / _MAX_TASK_NANOSECONDS),
    )
    batches = np.array_split(candidates, min(batch_count, len(candidates)))
    return executor.map(function, batches) if len(batches) > 1 else map(function, batches)


def _build_candidate_columns(
    job: StartJob,
    replications: Replications,
    numbers: NDArray[np.intp],
    candidates: Array,
    evaluation: Evaluation,
) -> Columns:
    return {
        "fit_id": np.full(len(numbers), job.problem.fit_id),
        "start": np.full(len(numbers), job.start),
        "number": numbers,
        "status": evaluation.status,
        "replications": np.full(len(numbers), replications.count),
        "runaways": evaluation.divergence_counts,
        "loss": evaluation.loss,
        **job.problem.get_parameter_columns(candidates),
        **evaluation.statistics,
        **{f"{name}_se": errors for name, errors in evaluation.standard_errors.items()},
    }


def _build_start_columns(job: StartJob, history: History, finalist_count: int) -> Columns:
    has_diverged = history.divergence_counts > 0
    row = {
        "fit_id": job.problem.fit_id,
        "start": job.start,
        "candidates": len(history.loss),
        "runaway_candidates": np.count_nonzero(has_diverged),
        "undefined_candidates": np.count_nonzero(np.isinf(history.loss) & ~has_diverged),
        "finalists": finalist_count,
    }
    columns = {name: np.array([value]) for name, value in row.items()}
    numbers = find_improvement_indices(history.loss)
    for name, values in (("improved_at", numbers), ("improved_to", history.loss[numbers])):
        columns[name] = np.empty(1, object)  # one cell that holds a list
        columns[name][0] = values
    return columns

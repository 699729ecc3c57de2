"""Search a model's parameters against human targets or trials."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack, cast

from catfit.config.identity import compute_identity
from catfit.config.reading import (
    ModelSource,
    Overrides,
    StudySource,
    override_conditions,
    read_study,
)
from catfit.execution.executor import Executor
from catfit.execution.options import OutputLocation, RunOptions
from catfit.execution.run import open_run
from catfit.fitting.coordinator import SearchCoordinator, delete_starts, validate_search_size
from catfit.fitting.findings import describe_criterion
from catfit.fitting.method import FitInputs
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.methods.statistics.result import FitResult
from catfit.fitting.resolution import resolve_study
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.results import SearchResult
from catfit.fitting.uncertainty.result import resolve_level
from catfit.storage.run_directory import RunDirectory


def fit(
    study: StudySource = None,
    *,
    data: Any = None,
    model: ModelSource | None = None,
    by: str | Sequence[str] | None = None,
    vary: str | Sequence[str] | None = None,
    uncertainty: bool | None = None,
    level: float | None = None,
    out: OutputLocation = None,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
    **overrides: Unpack[Overrides],
) -> FitResult | LikelihoodResult:
    """Fit a study. The same call resumes an interrupted run, or returns a finished one.

    Args:
        study: A TOML file, a mapping with its keys, a `Study`, or None for the default study.
        data: A table of trials, as a path or a DataFrame, in place of the study's.
        model: A model's name, `FILE.py:NAME` or the object, in place of the study's.
        by: The columns of the conditions, in place of `data.by`; [] for none.
        vary: In a fit to statistics, the parameters that differ by condition; [] for none.
        uncertainty: Whether to add intervals, to a finished run too.
        level: The level of the intervals, 0.9 by default. Given alone, it requests them.
        out: The run directory or S3 address. By default it is under `runs`.
        overwrite: Whether to delete an existing run in the directory first.
        workers: The maximum number of cores; by default all.
        address: An existing Ray cluster.
        progress: Whether to show progress on stderr.
        **overrides: Keys of the study.

    Raises:
        InputError: An argument, the study, the model or the table is invalid.
        CatfitError: The run failed for another reason.
    """
    options = RunOptions(out, overwrite, workers, address, progress)
    level = resolve_level(uncertainty, level)
    user_study = read_study(study, model=model, vary=vary, **overrides)
    resolved = resolve_study(override_conditions(user_study, by), data)
    return cast(FitResult | LikelihoodResult, run_fit(resolved, options, level))


def run_fit(
    resolved: ResolvedStudy, options: RunOptions, level: float | None = None
) -> SearchResult:
    """Fit a resolved study, with intervals of `level` unless that is None."""
    study, method = resolved.study, resolved.method
    problems = method.build_problems(resolved)
    validate_search_size(len(problems), study.search)
    count_independent_starts = partial(method.count_independent_starts, study, len(problems))

    def delete_warm_started(directory: RunDirectory, stored_identity: dict[str, Any]) -> None:
        """Warm starts depend on the number of starts, so an extended run cannot reuse them."""
        start_count = stored_identity["search"]["starts"]
        if (reusable_count := count_independent_starts(start_count)) < start_count:
            delete_starts(directory, reusable_count)

    identity = compute_identity(study)
    with open_run("fit", identity, options, resolved.directory_name, delete_warm_started) as run:
        independent_count = count_independent_starts(study.search.starts)
        coordinator = SearchCoordinator(run.directory, problems, independent_count)
        stored = run.load_result(method.result_type)
        if (
            stored
            and coordinator.is_finished
            and level in (None, stored.interval_level)
            and method.has_current_tables(resolved, stored)
        ):
            return run.reuse_result(stored)
        level = level or (stored.interval_level if stored else None)

        def compute(executor: Executor) -> SearchResult:
            resumed_count, start_time = coordinator.candidate_count, time.monotonic()
            coordinator.search(run, executor, study.label)
            seconds = time.monotonic() - start_time
            inputs = FitInputs(resolved, problems, run, executor, resumed_count, seconds)
            result = method.conclude(inputs).add_findings(describe_criterion(study))
            return _add_intervals(result, inputs, level) if level else result

        return run.compute_result(compute, figure_formats=["svg"])


def _add_intervals(result: SearchResult, inputs: FitInputs, level: float) -> SearchResult:
    from catfit.fitting.uncertainty.intervals import compute_uncertainty  # SciPy is slow to import

    if not result.best_parameters_by_fit:
        return result
    uncertainty = compute_uncertainty(inputs, result.best_parameters_by_fit, level)
    return result.add_findings(uncertainty.findings).model_copy(update={"uncertainty": uncertainty})

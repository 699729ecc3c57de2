"""Build the result of a finished search: validate the best fit and write the report tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from catfit.config.references import find_design_reference
from catfit.config.study import Study
from catfit.execution.executor import call_all
from catfit.fitting.method import FitInputs, collect_search_fields, summarize_human_trials
from catfit.fitting.methods.statistics.cells import build_cell_curve_columns, summarize_cells
from catfit.fitting.methods.statistics.findings import build_fit_findings, summarize_acceptable_fits
from catfit.fitting.methods.statistics.precision import compute_replication_count, compute_verdict
from catfit.fitting.methods.statistics.result import BestFit, CellFit, FitResult, ScoredSummary
from catfit.fitting.methods.statistics.selection import (
    REFINEMENT_THRESHOLD,
    TargetProblem,
    Winner,
    refine_best_starts,
    repeat_selection,
    run_runoff,
)
from catfit.fitting.problem import build_space
from catfit.fitting.resolved import ResolvedStudy
from catfit.models.core.columns import Row
from catfit.paradigms.base import Paradigm
from catfit.reporting.results import split_options, to_json_value
from catfit.search.history import rank_finalists
from catfit.search.objective import Evaluation
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import ROW_KEYS

_MAX_REPORT_REPLICATIONS = 1_000_000


def conclude_statistics_fit(inputs: FitInputs) -> FitResult:
    """Return the result, after writing the tables of the run-off and the winner."""
    resolved, directory, executor = inputs.resolved, inputs.run.directory, inputs.executor
    study, (problem,) = resolved.study, inputs.problems
    finalists = directory.read_table("finalists").to_pylist()
    ranked = rank_finalists(finalists)
    candidates = np.array([[row[name] for name in problem.space.names] for row in ranked])
    runoff, published = call_all(
        executor,
        partial(run_runoff, problem, candidates),
        _build_published_task(resolved, problem),
    )
    winner: Winner | None = runoff.winner
    if winner and (loss := runoff.losses[winner.rank]) > REFINEMENT_THRESHOLD:
        starts = [row["start"] for row in ranked]
        winner = refine_best_starts(problem, candidates, starts, loss, executor) or winner
    if winner and (precise_problem := _increase_replications(study, problem, winner)):
        repeated, repeated_published = call_all(
            executor,
            partial(repeat_selection, precise_problem, winner),
            _build_published_task(resolved, precise_problem),
        )
        if repeated:
            problem, winner, published = precise_problem, repeated, repeated_published

    runoff_finalists = ranked[: len(runoff.losses)]
    keys = {key: [row[key] for row in runoff_finalists] for key in ROW_KEYS}
    directory.write_table("runoff", keys | {"loss": runoff.losses})
    best = _summarize_winner(problem, ranked[winner.rank], winner) if winner else None
    human = summarize_human_trials(resolved)
    cells = summarize_cells(resolved, human, best)
    if winner and best:
        _write_winner_tables(directory, resolved.paradigm, best, winner, cells)

    failed = [ranked[rank] for rank in runoff.failed_ranks]
    finalists = [row for row in finalists if row not in failed]
    acceptable = summarize_acceptable_fits(study, resolved.model.statistics, finalists, best)
    return FitResult(
        best=best,
        verdict=best and compute_verdict(study, best),
        findings=build_fit_findings(study, best, acceptable, finalists, human, len(failed)),
        acceptable=acceptable,
        published=published,
        passed_over=[(row["start"], row["number"]) for row in failed],
        groups=cells,
        **collect_search_fields(inputs, human),
    )


def _increase_replications(
    study: Study, problem: TargetProblem, winner: Winner
) -> TargetProblem | None:
    """Return the problem with enough replications for a conclusive verdict, or else None."""
    replication_count = compute_replication_count(
        study, winner.evaluation, problem.objective.estimator
    )
    if not replication_count:
        return None
    report_count = min(replication_count, _MAX_REPORT_REPLICATIONS)
    budget = problem.budget.derive(
        finalist_replications=replication_count, report_replications=report_count
    )
    return replace(problem, budget=budget)


def _build_published_task(
    resolved: ResolvedStudy, problem: TargetProblem
) -> Callable[[], ScoredSummary | None]:
    """Return a task that scores a reference's parameters, or returns None if none apply."""
    study, reference = resolved.study, find_design_reference(resolved.study)
    if reference.published_model != study.label:
        return partial(_score_published, None)
    settings = reference.published_settings
    published_study = study.derive(ranges={}, fixed=settings, vary=None)
    model = resolved.paradigm.bind_model(problem.model.code, published_study, problem.model.trials)
    model = resolved.method.bind_conditions(
        replace(resolved, study=published_study, model=model)
    ).model
    published = replace(problem, model=model, space=build_space(published_study), fixed=settings)
    return partial(_score_published, published)


def _score_published(problem: TargetProblem | None) -> ScoredSummary | None:
    if not problem:
        return None
    replications = problem.create_report_replications()
    evaluation = problem.evaluate(np.empty((1, 0)), replications, with_standard_errors=True)
    return _summarize(ScoredSummary, problem, {}, evaluation)


def _summarize_winner(problem: TargetProblem, finalist: Row, winner: Winner) -> BestFit:
    free_values = dict(zip(problem.space.names, winner.candidate.tolist(), strict=True))
    return _summarize(
        BestFit,
        problem,
        free_values,
        winner.evaluation,
        start=finalist["start"],
        number=finalist["number"],
        refined=any(finalist[name] != value for name, value in free_values.items()),
    )


def _summarize[S: ScoredSummary](
    summary_type: type[S],
    problem: TargetProblem,
    free_values: Mapping[str, float],
    evaluation: Evaluation,
    **other_fields: Any,
) -> S:
    return summary_type.from_estimates(
        problem.model.statistics,
        evaluation.statistics,
        evaluation.standard_errors,
        **split_options(problem.model.spec.resolve_values({**problem.fixed, **free_values})),
        replications=problem.budget.report_replications,
        runaways=int(evaluation.divergence_counts[0]),
        loss=to_json_value(evaluation.loss[0]),
        acceptable=bool(problem.loss.find_acceptable(evaluation)[0]),
        **other_fields,
    )


def _write_winner_tables(
    directory: RunDirectory,
    paradigm: Paradigm,
    best: BestFit,
    winner: Winner,
    cells: Sequence[CellFit],
) -> None:
    tables = {
        "replications": {"replication": np.arange(best.replications) + 1, **winner.by_replication},
        **(
            build_cell_curve_columns(cells, paradigm)
            if cells
            else best.build_curve_columns(paradigm.curves)
        ),
    }
    for name, columns in tables.items():
        row_count = len(next(iter(columns.values())))
        directory.write_table(f"winner_{name}", {"fit_id": np.zeros(row_count, int), **columns})

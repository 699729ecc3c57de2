"""Compute each participant's model and baseline scores from a finished search."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from catfit.data.trial_table import TrialLabeler, build_conflict_error
from catfit.execution.executor import call_on_worker
from catfit.fitting.method import FitInputs, collect_search_fields, summarize_human_trials
from catfit.fitting.methods.likelihood.findings import (
    AGREEMENT_TOLERANCE,
    describe_fits,
    describe_missing_fits,
    describe_predictions,
)
from catfit.fitting.methods.likelihood.predictions import (
    PredictionRequest,
    iter_predictions,
    list_prediction_columns,
    write_prediction_parts,
)
from catfit.fitting.methods.likelihood.result import LikelihoodResult, OverallFit, ParticipantFit
from catfit.fitting.methods.likelihood.scores import (
    LikelihoodProblem,
    compute_score,
    fit_baseline,
    sum_scores,
)
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.results import Score
from catfit.models.core.columns import Row
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.likelihood import HELD_OUT_RUNAWAYS, LIKELIHOOD
from catfit.paradigms.base import BoundModel
from catfit.paradigms.binding import BoundStudy
from catfit.reporting.results import Summary
from catfit.search.history import rank_finalists


def validate_variable_names(bound: BoundStudy) -> None:
    """Raise `InputError` if a condition or a covariate is named like a column of a table."""
    assert bound.dataset
    annotations = bound.dataset.annotations
    list_prediction_columns(TrialLabeler(bound.dataset))
    reserved_names = {
        "fit_id",
        "starts_agreeing",
        HELD_OUT_RUNAWAYS,
        *bound.model.spec.parameter_names,
        *(prefix + name for prefix in ("", "baseline_") for name in Score.model_fields),
        *(["participant", "problem"] if annotations.problems else ["participant"]),
    }
    conditions = annotations.find_sequence_conditions().keys() - annotations.role_conditions
    for kind, names in (("condition", conditions), ("covariate", annotations.covariates.keys())):
        if conflicts := names & reserved_names:
            raise build_conflict_error(kind, min(conflicts), "the table of participants")


def conclude_likelihood_fit(inputs: FitInputs) -> LikelihoodResult:
    """Return the result, after writing the tables `participants` and `trial_predictions`."""
    resolved, directory, executor = inputs.resolved, inputs.run.directory, inputs.executor
    assert resolved.dataset
    finalists: dict[int, list[Row]] = defaultdict(list)
    for row in rank_finalists(directory.read_table("finalists").to_pylist()):
        finalists[row["fit_id"]].append(row)
    fitted_problems = [problem for problem in inputs.problems if problem.fit_id in finalists]
    fits = [
        _summarize_fit(problem, finalists[problem.fit_id], baseline)
        for problem, baseline in zip(
            fitted_problems, executor.map(fit_baseline, fitted_problems), strict=True
        )
    ]
    directory.write_rows("participants", _build_participant_rows(resolved, fitted_problems, fits))
    labeler = TrialLabeler(resolved.dataset)
    requests = map(_build_prediction_request, fitted_problems, fits, strict=True)
    row_count = write_prediction_parts(directory, iter_predictions(labeler, requests, executor.map))

    unfitted = [
        problem.participant for problem in inputs.problems if problem.fit_id not in finalists
    ]
    human = summarize_human_trials(resolved)
    best = baseline = predicted = None
    divergence_count = 0
    if not unfitted:
        best, baseline = _summarize_overall(fits), sum_scores([fit.baseline for fit in fits])
        if human:
            simulate = _build_simulation_task(resolved, fitted_problems, fits)
            predicted, divergence_count = call_on_worker(executor, simulate)

    study, sequence_count = resolved.study, len(resolved.participants)
    return LikelihoodResult(
        best=best,
        baseline=baseline,
        fits=fits,
        unfitted=unfitted,
        predicted=predicted,
        categories=labeler.categories,
        prediction_rows=row_count,
        findings=[
            *describe_missing_fits(study, sequence_count, len(inputs.problems), unfitted),
            *describe_fits(study, fits),
            *describe_predictions(study, resolved.person_count, human, predicted, divergence_count),
        ],
        **collect_search_fields(inputs, human),
    )


def _summarize_fit(
    problem: LikelihoodProblem, finalists: Sequence[Row], baseline: Score
) -> ParticipantFit:
    best, free_count = finalists[0], len(problem.space.names)
    max_agreeing_loss = best["loss"] + AGREEMENT_TOLERANCE
    return ParticipantFit(
        fit_id=problem.fit_id,
        participant=problem.participant,
        parameters={name: best[name] for name in problem.model.spec.parameter_names},
        score=compute_score(problem, free_count, *(best[name] for name in LIKELIHOOD.statistics)),
        baseline=baseline,
        starts_agreeing=len(
            {row["start"] for row in finalists if row["loss"] <= max_agreeing_loss}
        ),
        held_out_runaways=int(best.get(HELD_OUT_RUNAWAYS) or 0),  # absent from earlier rows
    )


def _summarize_overall(fits: Sequence[ParticipantFit]) -> OverallFit:
    total = sum_scores([fit.score for fit in fits])
    medians = {
        name: float(np.median([fit.parameters[name] for fit in fits]))
        for name in fits[0].parameters
    }
    return OverallFit(parameters=medians, loss=-total.log_likelihood, statistics=dict(total))


def _build_prediction_request(problem: LikelihoodProblem, fit: ParticipantFit) -> PredictionRequest:
    return PredictionRequest(
        model=problem.model,
        loss=problem.loss,
        values={**problem.fixed, **fit.parameters},
        replications=problem.create_finalist_replications(),
        sequence_indices=problem.sequence_indices,
        fit_id=problem.fit_id,
    )


def _build_participant_rows(
    resolved: ResolvedStudy, problems: Sequence[LikelihoodProblem], fits: Sequence[ParticipantFit]
) -> list[Row]:
    """A sequence's fit gets its problem, conditions and covariates, and a cell's its conditions."""
    assert resolved.dataset
    study, columns = resolved.study, resolved.dataset.annotations.build_sequence_columns()
    names = [name for name in columns if study.has_individual_fits or name in study.conditions]
    return [
        {"fit_id": fit.fit_id, "participant": fit.participant}
        | {name: columns[name][problem.sequence_indices[0]] for name in names}
        | _build_score_row(fit)
        for problem, fit in zip(problems, fits, strict=True)
    ]


def _build_score_row(fit: ParticipantFit) -> Row:
    return {
        **fit.model_dump(include={"starts_agreeing", HELD_OUT_RUNAWAYS}),
        **fit.parameters,
        **dict(fit.score),
        **{f"baseline_{name}": value for name, value in fit.baseline if "trials" not in name},
    }


def _build_simulation_task(
    resolved: ResolvedStudy, problems: Sequence[LikelihoodProblem], fits: Sequence[ParticipantFit]
) -> Callable[[], tuple[Summary, int]]:
    """Return a task that simulates the fits on their participants' trial orders."""
    study, model = resolved.study, resolved.model
    parameters = np.array(
        [model.spec.build_candidate(study.fixed | fit.parameters) for fit in fits]
    )
    if study.has_separate_fits:
        indices = [problem.sequence_indices for problem in problems]
        model = model.select_participants(np.concatenate(indices))
        parameters = np.repeat(parameters, list(map(len, indices)), axis=0)
    else:
        parameters = parameters[0]
    replications = resolved.build_problem().create_report_replications()
    return partial(_simulate_fits, model, parameters, replications)


def _simulate_fits(
    model: BoundModel, parameters: Array, replications: Replications
) -> tuple[Summary, int]:
    """Return the statistics, and how many replications diverged."""
    with model.code.translate_errors():
        estimates = model.build_simulator().estimate_statistics(parameters[None], replications)
    summary = Summary.from_estimates(model.statistics, estimates.values, estimates.standard_errors)
    return summary, int(estimates.divergence_counts[0])

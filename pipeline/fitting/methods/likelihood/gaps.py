"""Paired differences between models' likelihood scores, with standard errors over people."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from catfit.execution.executor import Executor, call_all
from catfit.fitting.methods.likelihood.result import ParticipantFit
from catfit.fitting.methods.likelihood.scores import LikelihoodProblem
from catfit.fitting.results import Gap, ModelFit
from catfit.models.core.estimates import Array, IntArray


class Costs(NamedTuple):
    """A model's scores by sequence, where lower is better, and NaN without such responses.

    Attributes:
        held_out: Minus the held-out log likelihood; infinite where a response is impossible.
    """

    bic: Array
    held_out: Array


def compute_costs(fit: ModelFit, executor: Executor) -> Costs:
    """Return the costs of a model all of whose fits have a best candidate."""
    resolved, fits = fit.resolved, fit.result.fits
    problems = resolved.method.build_problems(resolved)
    costs = np.full((2, len(resolved.participants)), np.nan)
    if resolved.study.has_individual_fits:
        terms = [np.array(_get_totals(item))[:, None] for item in fits]
    else:
        tasks = [partial(_split_totals, problems[item.fit_id], item) for item in fits]
        terms = call_all(executor, *tasks)
    for item, fit_terms in zip(fits, terms, strict=True):
        costs[:, problems[item.fit_id].sequence_indices] = fit_terms
    return Costs(*costs)


def compute_gaps(costs: Mapping[str, Array], people: IntArray) -> dict[str, Gap]:
    """Return each model's distance from the best, for the models whose total is finite.

    Args:
        costs: By model label, one field of `Costs`.
        people: By sequence, its person.
    """
    by_person = {}
    for label, cost in costs.items():
        is_scored = ~np.isnan(cost)
        if is_scored.any() and not np.isinf(cost).any():
            person_indices = np.unique(people[is_scored], return_inverse=True)[1]
            by_person[label] = np.bincount(person_indices, cost[is_scored])
    gaps = {}
    for label, cost in by_person.items():
        differences = cost - min(by_person.values(), key=np.sum)
        error = differences.std(ddof=1) * np.sqrt(len(cost)) if len(cost) > 1 else None
        gaps[label] = Gap(size=differences.sum(), standard_error=error)
    return gaps


def _get_totals(fit: ParticipantFit) -> tuple[float, float]:
    score = fit.score
    if score.held_out_log_likelihood is None:
        return score.bic, np.inf if score.held_out_is_impossible else np.nan
    return score.bic, -score.held_out_log_likelihood


def _split_totals(problem: LikelihoodProblem, fit: ParticipantFit) -> Array:
    """Return a pooled fit's costs, of shape (2, sequences). They share its penalty equally."""
    model, trials = problem.model, problem.model.get_trials()
    sequence_count, is_held_out = trials.participant_count, ~problem.loss.find_fitted_trials(model)
    groups = trials.participant_indices + sequence_count * is_held_out
    likelihood = model.build_likelihood().with_replications(problem.create_finalist_replications())
    candidate = model.spec.build_candidate({**problem.fixed, **fit.parameters})
    sums = likelihood.score_groups(candidate[None], groups, 2 * sequence_count).log_likelihood[0]
    has_responses = np.bincount(groups[trials.valid], minlength=2 * sequence_count) > 0
    terms = np.where(has_responses, sums, np.nan).reshape(2, sequence_count) * [[-2], [-1]]
    for row, total in zip(terms, _get_totals(fit), strict=True):
        is_scored = ~np.isnan(row)
        if np.isfinite(total):
            row += (total - row[is_scored].sum()) / is_scored.sum()
        else:
            row[:] = total
    return np.asarray(terms)

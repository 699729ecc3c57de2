"""Select the best finalist on fresh replications, refine it, and measure it on further ones."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from catfit.execution.executor import Executor, call_on_worker
from catfit.fitting.methods.statistics.loss import TargetLoss
from catfit.fitting.problem import Problem
from catfit.fitting.streams import Stream
from catfit.models.core.estimates import Array, Replications
from catfit.search.objective import Evaluation

RUNOFF_SIZE = 8
REFINEMENT_THRESHOLD = 0.1  # a loss below this is not worth refining

type TargetProblem = Problem[TargetLoss]


class Winner(NamedTuple):
    """The selected candidate, evaluated on the report's replications.

    Attributes:
        rank: The index of its finalist in the ranked `finalists`.
        candidate: That finalist, or its refinement.
        by_replication: Each replication's statistics.
    """

    rank: int
    candidate: Array
    evaluation: Evaluation
    by_replication: dict[str, Array]


class Runoff(NamedTuple):
    """The losses of the leading finalists, the ranks of those that failed, and the winner."""

    losses: Array
    failed_ranks: list[int]
    winner: Winner | None


def run_runoff(problem: TargetProblem, finalists: Array) -> Runoff:
    """Rank the leading `finalists` again on more replications, and measure the best on others.

    A candidate near divergence can diverge in one replication of thousands, which the finalists'
    replications may lack. A finalist that fails on either later set is replaced by the next.
    """
    replications = _create_runoff_replications(problem)
    losses, failed_ranks = np.empty(0), []
    for offset in range(0, len(finalists), RUNOFF_SIZE):
        loss = problem.evaluate(finalists[offset : offset + RUNOFF_SIZE], replications).loss
        losses = np.append(losses, loss)
        failed_ranks += (offset + np.flatnonzero(np.isinf(loss))).tolist()
        for rank in (offset + np.argsort(loss, kind="stable")[: np.isfinite(loss).sum()]).tolist():
            if winner := _measure_winner(problem, rank, finalists[rank]):
                return Runoff(losses, failed_ranks, winner)
            failed_ranks.append(rank)
    return Runoff(losses, failed_ranks, None)


def refine_best_starts(
    problem: TargetProblem, finalists: Array, starts: Sequence[int], loss: float, executor: Executor
) -> Winner | None:
    """Return a refined winner that improves `loss` by `REFINEMENT_THRESHOLD / 2`, or None.

    Several starts are refined, because the top-ranked one may converge to a worse local minimum.

    Args:
        finalists: Ranked candidates, of shape (finalists, free parameters).
        starts: The start of each finalist.
    """
    ranks = np.sort(np.unique(starts, return_index=True)[1])[:RUNOFF_SIZE].tolist()
    refinements = executor.map(partial(_refine_candidate, problem), list(finalists[ranks]))
    losses, candidates = zip(*refinements, strict=True)
    if losses[best := int(np.argmin(losses))] > loss - REFINEMENT_THRESHOLD / 2:
        return None
    return call_on_worker(executor, _measure_winner, problem, ranks[best], candidates[best])


def repeat_selection(problem: TargetProblem, winner: Winner) -> Winner | None:
    """Refine and measure `winner` again, for a `problem` with more replications."""
    _, refined_candidate = _refine_candidate(problem, winner.candidate)
    repeated = run_runoff(problem, np.array([winner.candidate, refined_candidate])).winner
    return repeated and repeated._replace(rank=winner.rank)


def _measure_winner(problem: TargetProblem, rank: int, candidate: Array) -> Winner | None:
    objective, replications = problem.objective, problem.create_report_replications()
    evaluation = problem.evaluate(candidate[None], replications, with_standard_errors=True)
    if np.isinf(evaluation.loss[0]):
        return None
    parameters = objective.expand_candidates(candidate[None])[0]
    by_replication = objective.estimator.estimate_by_replication(parameters, replications)
    return Winner(rank, candidate, evaluation, by_replication)


def _refine_candidate(problem: TargetProblem, finalist: Array) -> tuple[float, Array]:
    """Fit a finalist to more replications. Return its run-off loss, and the new candidate."""
    from catfit.search.optimizers.refinement import refine_least_squares  # SciPy is slow to import

    space, replication_count = problem.space, problem.budget.finalist_replications
    replications = problem.create_replications(replication_count, Stream.REFINEMENT)

    def compute_residuals(points: Array) -> Array:
        evaluation = problem.evaluate(space.from_unit(points), replications)
        residuals = problem.loss.compute_residuals(evaluation.statistics)
        return np.where(evaluation.divergence_counts, np.nan, residuals)

    candidate = space.from_unit(refine_least_squares(compute_residuals, space.to_unit(finalist)))
    loss = problem.evaluate(candidate[None], _create_runoff_replications(problem)).loss[0]
    return float(loss), candidate


def _create_runoff_replications(problem: TargetProblem) -> Replications:
    return problem.create_replications(problem.budget.report_replications, Stream.RUNOFF)

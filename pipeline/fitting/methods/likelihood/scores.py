"""The likelihood as a loss, the scores of a fit, and those of its baseline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from catfit.config.study import Search
from catfit.fitting.problem import Loss, Problem
from catfit.fitting.results import Score
from catfit.fitting.uncertainty.density import DataDensity
from catfit.fitting.worker import find_best_finalist
from catfit.models.core.estimates import Array, Estimator
from catfit.models.core.likelihood import LIKELIHOOD, LikelihoodEstimator
from catfit.paradigms.base import Baseline, BoundModel
from catfit.reporting.results import to_json_value
from catfit.search.objective import Evaluation
from catfit.search.space import Space

_BASELINE_BUDGET = Search(
    sampler="gradient", candidates=16, replications=1, finalists=1, finalist_replications=1
)
_PREDICTION_REPLICATIONS = 256


@dataclass(frozen=True)
class NegativeLogLikelihood(Loss):
    """The negative log likelihood of the responses before each participant's held-out blocks.

    Attributes:
        held_out_blocks: The number of held-out blocks, or None for 20% of each participant's.
    """

    held_out_blocks: int | None

    def build_estimator(self, model: BoundModel) -> Estimator:
        first_held_out = model.get_trials().find_first_held_out_blocks(self.held_out_blocks)
        return LikelihoodEstimator(model.build_likelihood(), first_held_out)

    def compute(self, statistics: Mapping[str, Array]) -> Array:
        return 0 - statistics["log_likelihood"]

    def find_fitted_trials(self, model: BoundModel) -> NDArray[np.bool_]:
        """Return whether each trial precedes its participant's held-out blocks."""
        trials = model.get_trials()
        return trials.block < trials.find_first_held_out_blocks(self.held_out_blocks)

    def find_fitted_participants(self, model: BoundModel) -> NDArray[np.intp]:
        """Return the indices of the participants with a valid response in a fitted block."""
        trials = model.get_trials()
        is_scored = trials.valid & self.find_fitted_trials(model)
        return np.flatnonzero(np.logical_or.reduceat(is_scored, trials.starts[:-1]))

    def count_responses(self, model: BoundModel) -> tuple[int, int]:
        """Return the numbers of fitted and of held-out responses."""
        is_fitted = self.find_fitted_trials(model)[model.get_trials().valid]
        return int(is_fitted.sum()), int((~is_fitted).sum())


type LikelihoodProblem = Problem[NegativeLogLikelihood]


class LikelihoodDensity(DataDensity):
    """The likelihood itself, as the density from which intervals are sampled."""

    name = "likelihood"
    description = "the posterior under the likelihood of the fitted blocks"

    def compute_energy(self, evaluation: Evaluation) -> Array:
        return evaluation.loss

    def count_prediction_replications(self, budget: Search) -> int:
        return _PREDICTION_REPLICATIONS


def compute_score(
    problem: LikelihoodProblem, free_count: int, fitted: float, held_out: float | None
) -> Score:
    """Return the scores of a fit with these `fitted` and `held_out` log likelihoods."""
    fitted_count, held_out_count = problem.loss.count_responses(problem.model)
    return Score(
        trials=fitted_count,
        held_out_trials=held_out_count,
        free_parameters=free_count,
        log_likelihood=fitted,
        held_out_log_likelihood=to_json_value(held_out) if held_out_count else None,
        aic=2 * free_count - 2 * fitted,
        bic=free_count * math.log(fitted_count) - 2 * fitted,
    )


def sum_scores(scores: Sequence[Score]) -> Score:
    """Sum `scores`. The held-out log likelihood is None if any is -inf or none is defined."""
    totals = {
        name: sum(getattr(score, name) or 0 for score in scores) for name in Score.model_fields
    }
    if any(score.held_out_is_impossible for score in scores) or not totals["held_out_trials"]:
        return Score.model_validate(totals | {"held_out_log_likelihood": None})
    return Score.model_validate(totals)


def fit_baseline(problem: LikelihoodProblem) -> Score:
    """Return the scores of the paradigm's no-learning baseline with the lowest BIC."""
    scores = []
    for groups in problem.model.build_baselines(problem.loss.find_fitted_trials(problem.model)):
        rows = [_fit_baseline_group(problem, baseline) for baseline in groups]
        fitted, held_out = np.array(rows, float).sum(axis=0)
        free_count = sum(len(baseline.ranges) for baseline in groups)
        scores.append(compute_score(problem, free_count, fitted, held_out))
    return min(scores, key=lambda score: score.bic)


def _fit_baseline_group(problem: LikelihoodProblem, baseline: Baseline) -> list[float | None]:
    """Return the fitted and the held-out log likelihood."""
    space = Space(baseline.ranges, dict.fromkeys(baseline.ranges, "log"))
    problem = replace(
        problem, model=baseline.model, space=space, fixed=baseline.fixed, budget=_BASELINE_BUDGET
    )
    if baseline.ranges:
        finalist = find_best_finalist(problem)
        return [finalist[name] for name in LIKELIHOOD.statistics]
    evaluation = problem.evaluate(np.empty((1, 0)), problem.create_finalist_replications())
    return [float(evaluation.statistics[name][0]) for name in LIKELIHOOD.statistics]

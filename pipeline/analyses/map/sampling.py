"""The worker tasks of a map: sample candidates, classify them, and confirm examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from catfit.analyses.map.patterns import MARGIN_THRESHOLD, PatternSet
from catfit.analyses.map.result import PatternExample
from catfit.fitting.methods.statistics.loss import TargetLoss
from catfit.fitting.methods.statistics.selection import TargetProblem
from catfit.fitting.streams import Stream
from catfit.fitting.uncertainty.density import DataDensity
from catfit.fitting.uncertainty.posterior import Posterior
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Replications, create_generator
from catfit.reporting.results import to_json_value
from catfit.search.objective import Evaluation

BLOCK_SIZE = 512  # candidates that share a Sobol sequence and a set of replications
MIN_ACCEPTABLE_REPLICATIONS = 512
_ACCEPTABLE_DRAWS_PER_ISLAND = 128
_EDGE_WIDTH = 0.5  # in tolerances; the region's boundary is soft to allow for Monte Carlo error


class MapPlan(NamedTuple):
    """`parameter_names` are those of all models, so that their rows fit into one table."""

    patterns: PatternSet
    parameter_names: list[str]
    candidate_count: int


@dataclass(frozen=True)
class _AcceptableRegion(DataDensity):
    """The energy is 0 within the region, so the draws are uniform there."""

    loss: TargetLoss

    def compute_energy(self, evaluation: Evaluation) -> Array:
        distances = abs(self.loss.compute_residuals(evaluation.statistics))
        excess = np.maximum(distances - self.loss.acceptable_within, 0) / _EDGE_WIDTH
        return np.where(np.isfinite(evaluation.loss), (excess**2).sum(axis=0) / 2, np.inf)


def sample_block(problem: TargetProblem, plan: MapPlan, block: int) -> Columns:
    """Return one block of the uniform sample, classified."""
    rng = create_generator(problem.seed, Stream.MAP, 1, block)
    points = qmc.Sobol(len(problem.space.names), rng=rng).random(BLOCK_SIZE)
    candidates = problem.space.from_unit(points[: plan.candidate_count - block * BLOCK_SIZE])
    replications = _create_replications(problem, problem.budget.replications, 0, block)
    return _classify(problem, plan, candidates, replications)


def sample_acceptable_island(problem: TargetProblem, plan: MapPlan, island: int) -> Columns:
    """Return classified draws of the acceptable region, which a uniform sample rarely hits."""
    posterior = Posterior(problem, _AcceptableRegion(problem.loss))
    draws = posterior.sample_island(island, _ACCEPTABLE_DRAWS_PER_ISLAND)
    candidates = np.column_stack([draws[name] for name in problem.space.names])
    replication_count = max(MIN_ACCEPTABLE_REPLICATIONS, problem.budget.replications)
    columns = _classify(
        problem, plan, candidates, _create_replications(problem, replication_count, 2, island)
    )
    return columns | {"log_evidence": draws["log_evidence"]}


def confirm_examples(
    problem: TargetProblem, patterns: PatternSet, candidates_by_pattern: Mapping[str, Array]
) -> dict[str, PatternExample]:
    """Return each pattern's first candidate that shows it again on fresh replications."""
    replications = _create_replications(problem, problem.budget.finalist_replications, 3)
    examples = {}
    for name, candidates in candidates_by_pattern.items():
        for candidate in candidates:
            evaluation = problem.evaluate(candidate[None], replications, with_standard_errors=True)
            if patterns.compute_margins(evaluation, replications.count)[name][0] > MARGIN_THRESHOLD:
                examples[name] = PatternExample(
                    parameters=dict(zip(problem.space.names, candidate.tolist(), strict=True)),
                    loss=to_json_value(_get_reported_loss(problem, evaluation)[0]),
                    statistics={
                        statistic: to_json_value(evaluation.statistics[statistic][0])
                        for statistic in patterns.list_statistics(name)
                    },
                )
                break
    return examples


def _create_replications(problem: TargetProblem, count: int, *key: int) -> Replications:
    return replace(problem.create_replications(count, Stream.MAP, *key), coarse=True)


def _get_reported_loss(problem: TargetProblem, evaluation: Evaluation) -> Array:
    """Return the loss, or NaN if the study has no targets."""
    return evaluation.loss if problem.loss.targets else np.full(len(evaluation.loss), np.nan)


def _classify(
    problem: TargetProblem, plan: MapPlan, candidates: Array, replications: Replications
) -> Columns:
    evaluation = problem.evaluate(candidates, replications, with_standard_errors=True)
    parameters, loss = (
        problem.get_parameter_columns(candidates),
        _get_reported_loss(problem, evaluation),
    )
    statistic_names, missing = plan.patterns.list_statistics(), np.full(len(candidates), np.nan)
    margins = plan.patterns.compute_margins(evaluation, replications.count)
    return {
        "status": evaluation.status,
        "replications": np.full(len(candidates), replications.count),
        "loss": loss,
        "acceptable": problem.loss.find_acceptable(evaluation) & ~np.isnan(loss),
        **{name: parameters.get(name, missing) for name in plan.parameter_names},
        **{name: evaluation.statistics[name] for name in (*problem.loss.targets, *statistic_names)},
        **{f"{name}_se": evaluation.standard_errors[name] for name in statistic_names},
        **{f"{name}_margin": margin for name, margin in margins.items()},
    }

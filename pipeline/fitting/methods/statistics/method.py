"""The `FitMethod` of fits to statistics."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from catfit.config.study import Search, Study, Target
from catfit.errors import InputError
from catfit.execution.executor import Executor
from catfit.fitting.method import (
    GRADIENT_SAMPLER_MESSAGE,
    FitInputs,
    FitMethod,
    SimulatedData,
    count_default_candidates,
)
from catfit.fitting.methods.statistics.cells import bind_cells, split_targets_by_sample
from catfit.fitting.methods.statistics.comparison import display_losses, rank_by_targets
from catfit.fitting.methods.statistics.conclusion import conclude_statistics_fit
from catfit.fitting.methods.statistics.densities import NormalKernel, ProductKernel, StudentKernel
from catfit.fitting.methods.statistics.loss import TargetLoss
from catfit.fitting.methods.statistics.report import describe_target_search
from catfit.fitting.methods.statistics.result import FitResult
from catfit.fitting.methods.statistics.targets import resolve_targets
from catfit.fitting.problem import Problem
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.results import ModelFit, ModelRanking, ScoreDisplay
from catfit.fitting.uncertainty.density import DataDensity, describe_intervals
from catfit.models.core.estimates import MIN_STANDARD_ERROR, Array, Replications
from catfit.models.statistics.description import RESAMPLE_COUNT
from catfit.paradigms.base import BoundModel
from catfit.paradigms.binding import BoundStudy
from catfit.reporting.document import join_names

_MIN_RECOVERY_PARTICIPANTS = 3
_MAX_RECOVERY_REPLICATIONS = 512
_MAX_TARGET_MAGNITUDE = 1e9


class StatisticsMethod(FitMethod):
    """See "The search" in docs/science.md."""

    name = "statistics"
    result_type = FitResult
    density_descriptions = MappingProxyType(
        {kernel.name: kernel.description for kernel in (NormalKernel, StudentKernel)}
    )

    def validate_study(self, bound: BoundStudy) -> None:
        if bound.study.likelihood:
            raise InputError('[likelihood] needs method = "likelihood"')
        if not bound.model.statistics:
            raise InputError(
                f"{bound.study.label} has no statistics to fit or map on these trials; use "
                'method = "likelihood", or remove [data]'
            )

    def bind_conditions(self, bound: BoundStudy) -> BoundStudy:
        return bind_cells(bound)

    def get_default_budget(self, bound: BoundStudy, free_count: int) -> dict[str, Any]:
        if (sampler := bound.study.search.sampler) == "gradient":
            raise InputError(GRADIENT_SAMPLER_MESSAGE)
        budget = bound.model.get_simulation_budget(free_count)
        candidate_count = count_default_candidates(sampler, free_count)
        return budget | {"candidates": min(candidate_count, budget.get("candidates", math.inf))}

    def resolve_settings(self, bound: BoundStudy, needs_targets: bool) -> dict[str, Any]:
        targets = resolve_targets(bound, needs_targets)
        return {"targets": targets} if targets else {}

    def build_loss(self, study: Study, model: BoundModel) -> TargetLoss:
        needs_controls = any(model.statistics[name].is_control for name in study.targets)
        return TargetLoss(study.targets, study.search.acceptable_within, needs_controls)

    def conclude(self, inputs: FitInputs) -> FitResult:
        return conclude_statistics_fit(inputs)

    def describe_procedure(self, study: Study) -> list[str]:
        return describe_target_search(study)

    def build_density(self, resolved: ResolvedStudy) -> DataDensity:
        study = resolved.study
        if not (study.has_measured_tolerances and (human := resolved.describe_trials())):
            return NormalKernel(study.targets)
        samples = human.resample_statistics(RESAMPLE_COUNT, np.random.default_rng(study.seed))
        if not study.conditions:
            return StudentKernel.from_samples(study.targets, samples, human.group_count)
        return ProductKernel(
            [
                StudentKernel.from_samples(targets, samples, person_count)
                for targets, person_count in split_targets_by_sample(resolved)
            ]
        )

    def compute_selection_score(self, problem: Problem[Any], loss: float) -> float:
        return loss

    def rank_models(self, fits: Mapping[str, ModelFit], executor: Executor) -> ModelRanking:
        return rank_by_targets(fits)

    def build_score_display(self, study: Study, ranking: ModelRanking) -> ScoreDisplay:
        return display_losses(ranking)

    def get_recovery_budget(self, budget: Search, participant_count: int) -> dict[str, int]:
        required = min(2 * participant_count, _MAX_RECOVERY_REPLICATIONS)
        return {"replications": max(budget.replications, required)}

    def validate_recovery(
        self, model: BoundModel, participant_counts: Sequence[int], repeat_count: int
    ) -> None:
        if min(participant_counts) < _MIN_RECOVERY_PARTICIPANTS:
            raise InputError(
                f"standard errors for the targets need at least {_MIN_RECOVERY_PARTICIPANTS} "
                "participants"
            )

    def simulate_data(
        self, problem: Problem[TargetLoss], parameters: Array, participants: Replications
    ) -> SimulatedData | None:
        estimator, loss, targets = problem.objective.estimator, problem.loss, {}
        estimates = estimator.estimate_statistics(parameters[None], participants)
        for name, real_target in loss.targets.items():
            value = float(estimates.values[name][0])
            error = float(estimates.standard_errors[name][0])
            if estimates.divergence_counts[0] or not abs(value) < _MAX_TARGET_MAGNITUDE:
                return None
            # Where every participant has the same value, as at ceiling, the error is 0.
            is_measured = error > MIN_STANDARD_ERROR
            tolerance = error if is_measured else real_target.tolerance
            targets[name] = Target(value=value, tolerance=tolerance, measured=is_measured)
        samples = estimator.estimate_by_replication(parameters, participants)
        return SimulatedData(
            TargetLoss(targets, loss.acceptable_within, loss.needs_controls),
            None,
            StudentKernel.from_samples(targets, samples, participants.count),
            has_assumed_tolerance=not all(target.measured for target in targets.values()),
        )

    def describe_recovery(self, study: Study, level: float | None) -> list[str]:
        return [
            f"Each data set's {join_names(list(study.targets))} were the targets, with its "
            "standard errors as tolerances. The model with the lowest loss counts as the best.",
            *([describe_intervals(StudentKernel.description, level)] if level else []),
        ]

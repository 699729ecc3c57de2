"""The `FitMethod` of fits by maximum likelihood."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from catfit.config.study import LikelihoodSettings, Study
from catfit.data.conditions import format_levels
from catfit.errors import InputError
from catfit.execution.executor import Executor
from catfit.fitting.method import (
    GRADIENT_SAMPLER_MESSAGE,
    MAX_TRIALS_PER_FIT,
    FitInputs,
    FitMethod,
    SimulatedData,
    count_default_candidates,
    validate_trial_count,
)
from catfit.fitting.methods.likelihood.cell_summary import add_cell_summaries
from catfit.fitting.methods.likelihood.cells import find_changing_conditions, find_sequence_cells
from catfit.fitting.methods.likelihood.comparison import (
    display_likelihood_scores,
    rank_by_likelihood,
)
from catfit.fitting.methods.likelihood.conclusion import (
    conclude_likelihood_fit,
    validate_variable_names,
)
from catfit.fitting.methods.likelihood.predictions import has_current_predictions
from catfit.fitting.methods.likelihood.report import describe_likelihood_search, uses_warm_starts
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.methods.likelihood.scores import (
    LikelihoodDensity,
    LikelihoodProblem,
    NegativeLogLikelihood,
    compute_score,
)
from catfit.fitting.problem import Problem
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.results import ModelFit, ModelRanking, Score, ScoreDisplay, SearchResult
from catfit.fitting.uncertainty.density import DataDensity, describe_intervals
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.likelihood import HELD_OUT_RUNAWAYS
from catfit.paradigms.base import BoundModel
from catfit.paradigms.binding import BoundStudy

MAX_SEPARATE_FITS = 20_000
_MAX_SIMULATED_TRIALS = 100_000_000  # over all the data sets of a recovery
_EXACT_BUDGET = {"starts": 4, "finalists": 1, "replications": 1, "finalist_replications": 1}
# A replication is a particle.
_PARTICLE_BUDGET = {"starts": 2, "finalists": 2, "replications": 32, "finalist_replications": 1024}
_SCORE_NAMES = (*Score.model_fields, HELD_OUT_RUNAWAYS)


class LikelihoodMethod(FitMethod):
    """See "Fitting by likelihood" in docs/science.md."""

    name = "likelihood"
    section = "likelihood"
    result_type = LikelihoodResult
    needs_response_bins = True
    reserved_columns = (
        "starts_agreeing",
        *(form.format(name) for form in ("{}", "{}_se", "baseline_{}") for name in _SCORE_NAMES),
    )
    loss_per_chi_square = 0.5
    density_descriptions = MappingProxyType({LikelihoodDensity.name: LikelihoodDensity.description})

    def validate_study(self, bound: BoundStudy) -> None:
        if not bound.dataset:
            raise InputError("a likelihood needs a table of trials under [data]")
        if bound.study.targets or bound.study.statistics:
            raise InputError("a likelihood fit has no [targets] or [statistics]; remove them")
        if bound.study.vary:
            raise InputError(
                "vary applies to a fit to statistics; by likelihood each participant, or with "
                "--pooled each cell, has all its own parameters, so remove vary"
            )
        if bound.study.has_cell_fits and (names := find_changing_conditions(bound.dataset)):
            raise InputError(
                f"by: {names[0]} changes within a participant's trials, which a pooled likelihood "
                "fit cannot divide between cells; leave it out of by, fit to statistics, or if "
                "learning starts afresh in each condition, name it as problem under [data.columns]"
            )
        validate_variable_names(bound)

    def get_extra_free_parameters(self, model: BoundModel) -> set[str]:
        return model.response_parameters

    def get_default_budget(self, bound: BoundStudy, free_count: int) -> dict[str, Any]:
        is_exact = bound.model.has_exact_likelihood
        explicit = bound.study.search.get_explicit_values()
        sampler = explicit.get("sampler", "gradient" if is_exact else "cmaes")
        if sampler != "gradient":
            candidate_count = count_default_candidates(sampler, free_count)
        elif is_exact:
            candidate_count = min(max(2 * free_count**3, 256), 2048)
        else:
            raise InputError(GRADIENT_SAMPLER_MESSAGE)
        budget = _EXACT_BUDGET if is_exact else _PARTICLE_BUDGET
        return {**budget, "sampler": sampler, "candidates": candidate_count}

    def resolve_settings(self, bound: BoundStudy, needs_targets: bool) -> dict[str, Any]:
        settings = bound.study.likelihood or LikelihoodSettings()
        loss = NegativeLogLikelihood(settings.held_out_blocks)
        if not len(loss.find_fitted_participants(bound.model)):
            raise InputError("held_out_blocks leaves no response to fit")
        if settings.pooled:
            validate_trial_count(bound.model)
        return {"likelihood": settings}

    def derive_statistics_study(self, study: Study) -> Study:
        """Keep the ranges and the trial orders. The data's statistics become the targets."""
        search: dict[str, Any] = {"acceptable_within": study.search.acceptable_within}
        if study.search.replications > 1:
            search["replications"] = study.search.replications
        excluded_keys = ("likelihood", "targets", "patterns")
        settings = {
            key: value
            for key, value in study.get_explicit_values().items()
            if key not in excluded_keys
        }
        return Study.parse(settings | {"method": "statistics", "search": search})

    def build_loss(self, study: Study, model: BoundModel) -> NegativeLogLikelihood:
        assert study.likelihood
        return NegativeLogLikelihood(study.likelihood.held_out_blocks)

    def build_problems(self, resolved: ResolvedStudy) -> list[Problem[Any]]:
        """Return one problem per sequence or cell with a fitted response, or a single one."""
        problem = resolved.build_problem()
        if resolved.study.has_cell_fits:
            assert resolved.dataset
            fitted_indices = problem.loss.find_fitted_participants(problem.model)
            cells = [
                cell
                for cell in find_sequence_cells(resolved.dataset)
                if np.isin(cell.sequence_indices, fitted_indices).any()
            ]
            return [
                problem.select_sequences(cell.sequence_indices, fit_id, format_levels(cell.levels))
                for fit_id, cell in enumerate(cells)
            ]
        if not resolved.study.has_individual_fits:
            return [problem]
        if len(resolved.participants) > MAX_SEPARATE_FITS:
            raise InputError(f"at most {MAX_SEPARATE_FITS:,} participants can be fitted separately")
        return [
            problem.select_sequences(np.array([index]), fit_id, resolved.participants[index])
            for fit_id, index in enumerate(problem.loss.find_fitted_participants(problem.model))
        ]

    def count_independent_starts(self, study: Study, problem_count: int, start_count: int) -> int:
        has_warm_starts = problem_count > 1 and uses_warm_starts(study)
        return math.ceil(start_count / 2) if has_warm_starts else start_count

    def conclude(self, inputs: FitInputs) -> LikelihoodResult:
        return add_cell_summaries(conclude_likelihood_fit(inputs), inputs)

    def has_current_tables(self, resolved: ResolvedStudy, stored: SearchResult) -> bool:
        assert resolved.dataset
        result, problems = cast(LikelihoodResult, stored), self.build_problems(resolved)
        indices = (index for fit in result.fits for index in problems[fit.fit_id].sequence_indices)
        return has_current_predictions(result, resolved.dataset, indices)

    def describe_procedure(self, study: Study) -> list[str]:
        return describe_likelihood_search(study)

    def build_density(self, resolved: ResolvedStudy) -> DataDensity:
        return LikelihoodDensity()

    def compute_selection_score(self, problem: LikelihoodProblem, loss: float) -> float:
        return compute_score(problem, len(problem.space.names), -loss, None).bic

    def rank_models(self, fits: Mapping[str, ModelFit], executor: Executor) -> ModelRanking:
        return rank_by_likelihood(fits, executor)

    def build_score_display(self, study: Study, ranking: ModelRanking) -> ScoreDisplay:
        return display_likelihood_scores(ranking)

    def validate_recovery(
        self, model: BoundModel, participant_counts: Sequence[int], repeat_count: int
    ) -> None:
        mean_length = int(model.get_trials().lengths.mean())
        if (
            mean_length * max(participant_counts) > MAX_TRIALS_PER_FIT
            or mean_length * sum(participant_counts) * repeat_count > _MAX_SIMULATED_TRIALS
        ):
            raise InputError(
                f"the simulated trials exceed the limit of {MAX_TRIALS_PER_FIT:,} in one data "
                f"set, or {_MAX_SIMULATED_TRIALS:,} in all"
            )

    def simulate_data(
        self, problem: LikelihoodProblem, parameters: Array, participants: Replications
    ) -> SimulatedData | None:
        """Replace the responses in a random sample of the real trial orders."""
        rng = participants.create_generator(0, 0)
        order = rng.permutation(problem.loss.find_fitted_participants(problem.model))
        model = problem.model.select_participants(np.resize(order, participants.count))
        trials = model.simulate_responses(parameters, participants, rng)
        return SimulatedData(problem.loss, trials, LikelihoodDensity())

    def describe_recovery(self, study: Study, level: float | None) -> list[str]:
        return [
            "Each data set was fitted by likelihood, and the lowest BIC counts as the best.",
            *([describe_intervals(LikelihoodDensity.description, level)] if level else []),
        ]
